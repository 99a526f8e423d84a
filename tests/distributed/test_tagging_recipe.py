"""Ranks train the tagger that `init` writes."""

import pytest

import paddlish
from tests.command import logged_metrics, run_command
from tests.project.corpora import entities, write_conll


def test_the_figures_are_one_machines(three, tmp_path):
    paddlish.init(tmp_path, write_conll(tmp_path / "in.conll", entities(60)))
    train = tmp_path, "train", "--config=config.yaml", "--num_passes=2"
    alone, together = run_command(*train, "--save_dir=alone"), three.run(*train)
    assert logged_metrics(together)[-1] == pytest.approx(logged_metrics(alone)[-1], 1e-3)
