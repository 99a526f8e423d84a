"""A loaded model can be pickled and copied, and then needs none of its files."""

import copy
import pickle
import shutil
import sys
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from operator import methodcaller

import numpy as np
import pytest

import paddlish
from tests.command import run_command, working_in

SAMPLES = [[[0, 1, -3]], [[1, -2, 1]]]
TEXTS = ["I was charged twice", "smoke comes out of my lamp"]
COPIERS = [copy.copy, copy.deepcopy, lambda model: pickle.loads(pickle.dumps(model))]
LEAKY = """\
from paddlish.extend import *

class LeakyActivation(BaseActivation):
    def value(self, x):
        return where(x < 0, 0.5 * x, x)

    def backward(self, dy, x):
        return where(x < 0, 0.5 * dy, dy)
"""
LEAKY_LAYER = "x = fc_layer(x, 3, act=LeakyActivation())\n"


def load(project, **options):
    with working_in(project.folder):
        return paddlish.load("out/latest", **options)


@pytest.fixture
def text_model(tmp_path):
    run_command(tmp_path, "init", "demo")
    run_command(tmp_path / "demo", "train", "--config=config.yaml", "--num_passes=1")
    model = paddlish.load(tmp_path / "demo/output/model/best")
    shutil.rmtree(tmp_path / "demo")
    return model


def test_copies_keep_the_vocabulary_before_and_after_a_prediction(text_model):
    copies = [make(text_model) for make in COPIERS]
    expected = text_model.predict(TEXTS)
    copies += [make(x) for x in (text_model, copies[-1]) for make in COPIERS]
    assert [x["label"] for x in expected] == ["billing", "fault"]
    assert [x.predict(TEXTS) for x in copies] == [expected] * len(copies)


def test_only_a_shallow_copy_shares_the_parameters(text_model):
    for name, values in text_model.saved.values.items():
        shared = [np.shares_memory(make(text_model).saved.values[name], values) for make in COPIERS]
        assert shared == [True, False, False]


@pytest.mark.parametrize("make", COPIERS)
def test_a_copy_keeps_the_config_and_the_options(project, make):
    project.run()
    project.edit("config.py", "maxid_layer(out)", "sampling_id_layer(out)")
    options = {"config": "config.py", "config_args": "is_predict=1", "labels": ["no", "yes"]}
    model, other_seed = (load(project, seed=seed, threads=2, **options) for seed in (7, 8))
    shutil.rmtree(project.folder / "out")
    (project.folder / "config.py").unlink()

    twin, samples = make(model), [[[0, 0, 0]]] * 40
    assert twin.predict(samples) == model.predict(samples) != other_seed.predict(samples)
    assert (twin.labels, twin.inputs, twin._options["threads"]) == (["no", "yes"], model.inputs, 2)


def test_a_spawned_worker_predicts_the_same(project, text_model):
    project.write("leaky.py", LEAKY)
    project.edit("config.py", "out = ", f"from leaky import *\n{LEAKY_LAYER}out = ")
    project.run()
    with_config = load(project, config="config.py")
    with working_in(project.folder):
        with_plugin = paddlish.load("out/latest", plugins="leaky.py")
        pickled = pickle.dumps(with_plugin)
    assert "leaky" not in sys.modules
    shutil.rmtree(project.folder / "out")

    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        assert pool.submit(text_model.predict, TEXTS).result() == text_model.predict(TEXTS)
        with working_in(project.folder.parent):
            models = pickle.loads(pickled), with_config
            found = list(pool.map(methodcaller("predict", SAMPLES), models))
        assert found == [with_plugin.predict(SAMPLES)] * 2
        with pytest.raises(paddlish.PaddlishError, match="no layer called 'none'"):
            pool.submit(text_model.predict, TEXTS, layers="none").result()


@pytest.mark.parametrize(
    "code",
    [LEAKY + LEAKY_LAYER, "x = fc_layer(x, 3)\nx.num_filters = 3\n"],
    ids=["a class of its own", "a changed layer"],
)
def test_a_config_runs_again_for_what_no_description_holds(project, code):
    project.edit("config.py", "out = ", f"{code}out = ")
    project.run()
    model = load(project, config="config.py")
    pickled = pickle.dumps(pickle.loads(pickle.dumps(model)))
    assert pickle.loads(pickled).predict(SAMPLES) == model.predict(SAMPLES)

    project.edit("config.py", "fc_layer(x, 3", "fc_layer(x, 4")
    with pytest.raises(paddlish.PaddlishError, match=r"config\.py has changed"):
        pickle.loads(pickled)
    assert copy.deepcopy(model).predict(SAMPLES) == model.predict(SAMPLES)


def test_parameters_that_no_longer_fit_the_code_are_refused(project):
    project.write("sizes.py", "HIDDEN = 3\n")
    code = f"import sizes\n{LEAKY}x = fc_layer(x, sizes.HIDDEN, act=LeakyActivation())\n"
    project.edit("config.py", "out = ", f"{code}out = ")
    project.run()
    pickled = pickle.dumps(load(project, config="config.py"))
    project.write("sizes.py", "HIDDEN = 300\n")
    with pytest.raises(paddlish.PaddlishError, match=r"code that defines parameter .* has changed"):
        pickle.loads(pickled)
