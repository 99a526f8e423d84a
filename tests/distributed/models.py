"""A project with every kind of input, for comparing a cluster's run with one machine's."""

import re

import numpy as np
import pytest

from tests.command import NUMBER, read_parameter, run_command

PROVIDER = """\
import os
import numpy as np
from paddle.trainer.PyDataProvider2 import *

TYPES = {
    "x": dense_vector(6),
    "image": dense_vector(32),
    "words": integer_value_sequence(40),
    "text": integer_value_sub_sequence(40),
    "item": integer_value(300),
    "tags": sparse_binary_vector(500),
    "label": integer_value(2),
    "number": integer_value(1000),
}

def begin(settings, slots, file_list, options, **_):
    settings.input_types = {name: TYPES[name] for name in slots}
    settings.should_shuffle = options.get("shuffle", False)
    settings.pool_size = options.get("pool", -1)
    settings.can_over_batch_size = options.get("overfill", True)
    if options.get("weigh"):
        settings.calc_batch_size = lambda sample: len(sample[slots.index("words")])

def samples(entry):
    first, count = map(int, entry.split("+"))
    for number in range(first, first + count):
        rng = np.random.default_rng(number)
        ids = lambda limit, most: rng.integers(limit, size=rng.integers(most)).tolist()
        yield {
            "x": rng.normal(size=6),
            "image": rng.normal(size=32),
            "words": ids(40, 7),
            "text": [[1, *ids(40, 4)] for _ in range(rng.integers(1, 4))],
            "item": int(rng.integers(-1, 12)) if number % 2 else int(rng.integers(300)),
            "tags": ids(500, 4),
            "label": number % 2,
            "number": number,
        }

@provider(init_hook=begin)
def process(settings, entry):
    for sample in samples(entry):
        yield {name: sample[name] for name in settings.input_types}
"""

CONFIG = """\
from paddle.trainer_config_helpers import *

SLOTS = {slots}
define_py_data_sources2(
    {train}, {test}, "reader", "process", args={{"slots": SLOTS, "options": {options}}}
)
settings(batch_size={batch_size}, {settings})
sizes = dict(x=6, image=32, words=40, text=40, item=300, tags=500, label=2, number=1000)
for name in SLOTS:
    globals()[name] = data_layer(name, sizes[name])
inputs(*(globals()[name] for name in SLOTS))

def classify(*features):
    out = fc_layer(list(features), 2, act=SoftmaxActivation(), name="out")
    outputs(classification_cost(out, label))
    return out

{body}
"""

_SLOTS = ("x", "image", "words", "text", "item", "tags", "label", "number")
_RESULTS = re.compile(
    r"\] +((?:Batch|Pass|Test(?! data:)|Averaged|layer|\S+ +avg_abs_val)[= ].*(?:\n[^IW\n].*)*)"
)


def write(folder, body, *, settings="learning_rate=0.02", batch_size=7, **options):
    """By default the last batch has one sample, so two of three ranks have nothing to do."""
    slots = [name for name in _SLOTS if name == "label" or re.search(rf"\b{name}\b", body)]
    lists = {"train": options.pop("train", ["0+22"]), "test": options.pop("test", ["900+9"])}
    parts = {"slots": slots, "options": options, "batch_size": batch_size, "settings": settings}
    (folder / "config.py").write_text(CONFIG.format(body=body, **lists, **parts))
    (folder / "reader.py").write_text(PROVIDER)


def train(command, folder, save_dir, *flags, **options):
    fixed = "--config=config.py", "--num_passes=2", "--log_period=2", "--dot_period=0"
    return command(folder, "train", *fixed, f"--save_dir={save_dir}", *flags, **options)


def compare(ranks, folder, *flags, tuning=None):
    """Train on one machine and on the ranks. Gives the log of the ranks."""
    alone = train(run_command, folder, "alone", *flags, tuning=tuning)
    together = train(ranks.run, folder, "together", *flags, tuning=tuning)
    assert_same_text(results(together), results(alone))
    assert_same_model(folder / "together/latest", folder / "alone/latest")
    return together


def results(log):
    return "\n".join(_RESULTS.findall(log))


def assert_same_text(text, expected):
    assert expected
    assert NUMBER.sub("#", text).split() == NUMBER.sub("#", expected).split()
    found, wanted = ([float(x) for x in NUMBER.findall(each)] for each in (text, expected))
    assert found == pytest.approx(wanted, rel=2e-4, abs=2e-5)


def assert_same_model(folder, expected):
    assert {x.name for x in folder.iterdir()} == {x.name for x in expected.iterdir()}
    names = [path.name for path in expected.glob("_*")]
    assert names
    for name in names:
        values, wanted = read_parameter(folder / name), read_parameter(expected / name)
        np.testing.assert_allclose(values, wanted, rtol=1e-4, atol=1e-5, err_msg=name)


def files(folder):
    """Every byte that training decides. The manifest also has the time of day."""
    return {x.name: x.read_bytes() for x in folder.iterdir() if x.name != "checkpoint.json"}
