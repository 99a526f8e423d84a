"""Small data for each task, and the models that `init` makes of it."""

import json
import random
from functools import cache

import paddlish

TOPICS = {"billing": "invoice refund", "delivery": "courier parcel", "fault": "broken stuck"}


def ticket(rng, *topics):
    """A tenth are about something else."""
    topics = [x if rng.random() < 0.9 else rng.choice(list(TOPICS)) for x in topics]
    words = [rng.choice(TOPICS[topic].split()) for topic in topics]
    return " ".join(words + rng.sample(["my", "is", "the", "it", "again"], 3))


def table(rng):
    yield "Plan,size,noise,ticket id,label"
    for number in range(300):
        plan, size = rng.choice(["basic", "plus"]), rng.uniform(0, 10)
        label = "high" if size + 2 * (plan == "plus") + rng.gauss(0, 1) > 6 else "low"
        yield f"{plan},{size:.2f},{rng.random():.2f},t{number * 7919 % 1009},{label}"


def regression(rng):
    yield "size,noise,price"
    for size in (rng.uniform(50, 300) for _ in range(300)):
        yield f"{size:.1f},{rng.random():.2f},{3000 * size + rng.gauss(0, 9000):.1f}"


def text(rng):
    yield "message,topic"
    yield from (f"{ticket(rng, x)},{x}" for x in rng.choices(list(TOPICS), k=300))


def multilabel(rng):
    for topics in (rng.sample(list(TOPICS), rng.randint(1, 2)) for _ in range(300)):
        yield json.dumps({"text": ticket(rng, *topics), "labels": topics})


def libsvm(rng):
    for label in rng.choices(range(3), k=300):
        yield f"{label} {label + 1 if rng.random() < 0.9 else 4}:2 {rng.randint(5, 6)}:0.5"


def tagging(rng):
    for _ in range(200):
        name, town = rng.choice(["Ana", "Omar", "Li"]), rng.choice(["Lima", "Oslo", "New York"])
        first, *rest = town.split()
        yield from (f"{name}\t{'B-PER' if rng.random() < 0.9 else 'O'}", "left\tO")
        yield from (f"{first}\tB-LOC", *(f"{x}\tI-LOC" for x in rest), ".\tO", "")


FILES = {
    "table": ("data.csv", table, {"columns": {"ticket id": "category"}}),
    "regression": ("data.csv", regression, {}),
    "text": ("data.csv", text, {}),
    "multilabel": ("data.jsonl", multilabel, {}),
    "libsvm": ("data.svm", libsvm, {}),
    "tagging": ("data.conll", tagging, {}),
}


@cache
def _trained(root, kind):
    name, lines, options = FILES[kind]
    folder = root / f"init-{kind}"
    folder.mkdir()
    (folder / name).write_text("".join(f"{line}\n" for line in lines(random.Random(0))))
    paddlish.init(folder, folder / name, **options)
    result = paddlish.train(folder / "config.yaml", save_dir=folder / "out", num_passes=8)
    return result, next(folder.glob("test-split.*"))


def trained(tmp_path_factory, kind):
    """The result of training, and the held-out file. Each kind is trained once."""
    return _trained(tmp_path_factory.getbasetemp(), kind)
