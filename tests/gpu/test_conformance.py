"""Paddle's recorded runs, through the command: all on a real GPU, and some on the simulator."""

from contextlib import closing

import pytest

from paddlish.runtime.options import Tuning
from tests.command import run_command
from tests.conformance.test_cases import CASES, replay
from tests.distributed import ranks
from tests.gpu.devices import has_real_gpu

ONE_OF_EACH_FOLDER = {
    "core/quick_start_lr": "default",
    "image/net_img_conv_bn_pool": "default",
    "provider/sub_sequence_types": "default",
    "sequence/prev_batch_state_lstm": "default",
    "structured/generate_beam": "default",
    "training/idle_rows_adam": "lazy",
}
TUNINGS = {"default": Tuning(), "lazy": Tuning(always_lazy=True)}
PATHS = {f"{path.parent.name}/{path.stem}": path for path in CASES}
EVERY_CASE = [(name, tuning) for name in PATHS for tuning in TUNINGS]


@pytest.mark.parametrize(
    ("name", "tuning"), EVERY_CASE if has_real_gpu() else ONE_OF_EACH_FOLDER.items()
)
def test_case(name, tuning, tmp_path, any_gpu):
    replay(PATHS[name], tmp_path, run_command, ["--use_gpu=true"], TUNINGS[tuning])


def test_every_folder_has_a_case():
    assert {x.split("/")[0] for x in ONE_OF_EACH_FOLDER} == {x.split("/")[0] for x in PATHS}


@pytest.fixture(scope="module")
def two_simulated_gpus(tmp_path_factory):
    with (
        pytest.MonkeyPatch.context() as patch,
        closing(ranks.Ranks(2, tmp_path_factory.mktemp("ranks"))) as pair,
    ):
        patch.setitem(ranks.ENVIRONMENT, "NUMBA_ENABLE_CUDASIM", "1")
        yield pair


@pytest.mark.parametrize(
    ("name", "shards"),
    [
        ("image/batch_norm_flat", "none"),
        ("sequence/prev_batch_state_lstm", "none"),
        ("training/idle_rows_adam", "none"),
        ("training/idle_rows_adam", "all"),
    ],
)
def test_case_on_two_ranks(name, shards, tmp_path, two_simulated_gpus):
    flags = ["--use_gpu=true", f"--shard_tables={shards}"]
    replay(PATHS[name], tmp_path, two_simulated_gpus.run, flags, TUNINGS["lazy"])
