from functools import partial

import pytest

import paddlish
from tests.inference import models


@pytest.fixture
def from_init(tmp_path_factory):
    return partial(models.trained, tmp_path_factory)


@pytest.fixture
def load(from_init):
    return lambda kind: paddlish.load(from_init(kind)[0].latest)
