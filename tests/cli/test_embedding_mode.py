import numpy as np
import pytest

from tests.command import logged_metrics, read_parameter

CONFIG = """\
from paddle.trainer_config_helpers import *

define_py_data_sources2(["data"], None, "reader", "process")
settings(batch_size=1, learning_rate=0.25, learning_method=MomentumOptimizer())
ids = data_layer("id", 2)

def table(name, value, mode=None, **options):
    attr = ParamAttr(name=name, initial_mean=value, initial_std=0, **options)
    return embedding_layer(ids, 1, param_attr=attr, mode=mode)

projected = ParamAttr(name="projected", initial_mean=8, initial_std=0)
rows = [
    table("plain", 1),
    table("frozen", 2, "inference"),
    table("muted", 4, "backward_pass_only"),
    mixed_layer(1, table_projection(ids, param_attr=projected)),
    table("static", 16, is_static=True),
]
outputs(sum_cost(addto_layer(rows, bias_attr=True)))
"""
PROVIDER = """\
from paddle.trainer.PyDataProvider2 import *

@provider(input_types={"id": integer_value(2)})
def process(settings, file_name):
    yield {"id": 0}
"""
STARTS = {"plain": 1, "frozen": 2, "muted": 4, "projected": 8, "static": 16}
TRAINABLE = {"plain", "frozen", "muted", "projected"}


@pytest.fixture
def tables(project):
    project.write("config.py", CONFIG)
    project.write("reader.py", PROVIDER)
    return project


@pytest.mark.parametrize(
    ("flags", "read", "updated"),
    [
        ([], set(STARTS) - {"muted"}, TRAINABLE - {"frozen"}),
        (["--embedding_mode=unspecified"], set(STARTS) - {"muted"}, TRAINABLE - {"frozen"}),
        (["--embedding_mode=training"], set(STARTS), TRAINABLE),
        (["--embedding_mode=inference"], set(STARTS), set()),
        (["--embedding_mode=backward_pass_only"], set(), TRAINABLE),
    ],
)
def test_the_flag_decides_which_tables_are_read_and_updated(tables, flags, read, updated):
    log = tables.run(*flags)
    [logged] = logged_metrics(log)
    assert logged["AvgCost"] == sum(STARTS[name] for name in read)
    for name, start in STARTS.items():
        saved = read_parameter(tables.folder / "out/pass-00000" / name)
        np.testing.assert_array_equal(saved, [start - 0.25 * (name in updated), start])
        assert f"Table {name} (2 x 1): {'dense' if name in updated else 'no'} updates" in log


def test_an_unknown_mode_is_refused_with_the_choices(tables):
    assert "backward_pass_only" in tables.run("--embedding_mode=frozen", status=2)
