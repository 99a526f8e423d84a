"""A slice of what scripts/check_bad_input.py runs."""

import random

import pytest

from tests.generated.bad_configs import bad_config, callers, projects, public_functions
from tests.generated.bad_samples import bad_sample
from tests.generated.trials import Trial, judge


def failures(trials, allowed):
    verdicts = ((trial.about, judge(trial)) for trial in trials)
    return [(about, verdict) for about, verdict in verdicts if verdict not in allowed]


def test_bad_samples_are_refused_by_number():
    assert failures(map(bad_sample, range(240)), {"refused"}) == []


def test_changed_configs_are_refused_or_valid():
    assert failures(map(bad_config, range(300)), {"refused", "ran"}) == []


def test_every_public_function_is_tried():
    assert [x.__name__ for x in public_functions() if x not in callers()] == []


def test_the_added_projects_work_until_they_are_changed():
    added = (each for each in projects() if each.name == "more")
    trials = (each.trial(random.Random(0), each.config.splitlines()[-1], {}) for each in added)
    assert failures(trials, {"ran"}) == []


@pytest.mark.parametrize(
    ("line", "verdict"),
    [
        ("print('The faulty line ran')", "accepted"),
        (
            "import paddlish.layers.core.arguments as a; a.float_arg(1, '', None)",
            "passed on TypeError",
        ),
        ("from paddlish.errors import *; raise ConfigError('no', 'nowhere')", "named no place"),
    ],
)
def test_the_judge_notices(line, verdict):
    files = projects()[0].files()
    files["config.py"] += line
    assert judge(Trial(line, files, "config.py", is_bad=True)).startswith(verdict)
