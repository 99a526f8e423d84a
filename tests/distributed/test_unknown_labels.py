"""Ranks sum the figures of test labels that training lacks."""

import pytest

from tests.command import logged_metrics, run_command
from tests.providers.unknown_labels import CASES, TRAIN, write


@pytest.mark.parametrize("case", CASES)
def test_the_figures_are_one_machines(three, tmp_path, case):
    write(tmp_path, case)
    alone = run_command(tmp_path, *TRAIN, "--num_passes=2", "--save_dir=alone")
    together = three.run(tmp_path, *TRAIN, "--num_passes=2")
    assert logged_metrics(together)[-1] == pytest.approx(logged_metrics(alone)[-1], 1e-4)
    assert together.count(CASES[case]["warning"]) == 1
