"""Synthetic data with a learnable signal, for a project that has no file yet."""

import json
from collections.abc import Iterator
from random import Random

_REMARKS = {
    "billing": ("I was charged twice for", "please refund", "the invoice is wrong for"),
    "delivery": ("I am still waiting for", "the courier has lost", "when will you send"),
    "fault": ("there is a crack in", "I cannot switch on", "smoke comes out of"),
}
_GOODS = ("the kettle", "my lamp", "this radio", "our new printer", "the heater", "my order")
_PLACES = ("Oslo", "Lima", "New Delhi", "Cape Town", "Kyoto", "San Juan", "Perth", "Accra")
_DAYS = ("Monday", "Friday", "next week", "tomorrow", "4 May", "21 June")


def _text(random: Random) -> Iterator[str]:
    for _ in range(600):
        topic = random.choice(list(_REMARKS))
        opening, ending = random.choice(("Hello,", "Sadly", "")), random.choice(("!", ", thanks"))
        yield f"{topic}\t{opening} {random.choice(_REMARKS[topic])} {random.choice(_GOODS)}{ending}"


def _tabular(random: Random) -> Iterator[str]:
    yield "months,monthly_fee,complaints,plan,label"
    for _ in range(1000):
        months, fee, complaints = random.randint(1, 60), random.uniform(10, 90), random.randrange(4)
        plan = random.choice(("monthly", "yearly", "family"))
        logit = (
            fee / 20 - months / 12 + complaints + 2 * (plan == "monthly") + random.gauss(-2, 0.5)
        )
        yield f"{months},{fee:.2f},{complaints},{plan},{'leaves' if logit > 0 else 'stays'}"


def _tagging(random: Random) -> Iterator[str]:
    for _ in range(400):
        parts = [("from", "PLACE", _PLACES), ("to", "PLACE", _PLACES), ("for", "DATE", _DAYS)]
        yield f"{random.choice(('Flights', 'Trains', 'Tickets'))} O"
        for word, entity_type, names in random.sample(parts, random.randint(1, 3)):
            yield f"{word} O"
            for position, token in enumerate(random.choice(names).split()):
                yield f"{token} {'I' if position else 'B'}-{entity_type}"
        yield ""


def _click(random: Random) -> Iterator[str]:
    yield "user_id,ad_id,device,position,click"
    users, ads = ([random.gauss(0, 1) for _ in range(count)] for count in (200, 50))
    for _ in range(8000):
        user, ad, position = random.randrange(200), random.randrange(50), random.randint(1, 5)
        device = random.choice(("phone", "tablet", "desktop"))
        logit = users[user] + ads[ad] - 0.4 * position + (device == "phone") + random.gauss(0, 1)
        yield f"u{user},a{ad},{device},{position},{int(logit > 0)}"


def _multilabel(random: Random) -> Iterator[str]:
    for _ in range(600):
        topics = random.sample(list(_REMARKS), random.randint(1, 2))
        parts = (f"{random.choice(_REMARKS[topic])} {random.choice(_GOODS)}" for topic in topics)
        yield json.dumps({"text": ", and ".join(parts), "labels": topics})


def _regression(random: Random) -> Iterator[str]:
    yield "area,rooms,town,price"
    premiums = {town: random.uniform(0, 80) for town in _PLACES}
    for _ in range(1000):
        area, rooms, town = random.uniform(30, 200), random.randint(1, 6), random.choice(_PLACES)
        price = 1000 * (2 * area + 5 * rooms + premiums[town] + random.gauss(0, 10))
        yield f"{area:.1f},{rooms},{town},{price:.0f}"


def synthetic_data(task: str) -> str:
    make = {
        "text": _text,
        "tabular": _tabular,
        "classification": _tabular,
        "multilabel": _multilabel,
        "regression": _regression,
        "tagging": _tagging,
        "click": _click,
    }[task]
    return "".join(f"{line}\n" for line in make(Random(0)))
