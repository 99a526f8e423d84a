"""The runs recorded from PaddlePaddle, on three ranks."""

import pytest

from paddlish.runtime.options import Tuning
from tests.conformance.test_cases import CASES, replay


@pytest.mark.parametrize("path", CASES, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_case(path, three, tmp_path_factory):
    logs = []

    def run(*args, **options):
        logs.append(three.run(*args, **options))
        return logs[-1]

    def replay_with(sharding, tuning):
        replay(path, tmp_path_factory.mktemp(sharding), run, [f"--shard_tables={sharding}"], tuning)

    replay_with("all", Tuning())
    if not any("is sharded" in log for log in logs):
        return  # Its tables, if it has any, were replicated.
    replay_with("none", Tuning())
    if path.parent.name == "training":  # These tables are too small to be lazy by themselves.
        replay_with("all", Tuning(always_lazy=True))
        replay_with("none", Tuning(always_lazy=True))
