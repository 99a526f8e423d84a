"""`paddlish.load`, against NumPy, and the one file of `merge_model`."""

import itertools
import shutil
import zipfile
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import paddlish
from paddlish.errors import ConfigError, DataError, ModelFileError, PaddlishError
from paddlish.inference.predictor import Predictor
from paddlish.trainer.PyDataProvider2 import dense_vector_sequence
from tests.command import read_parameter, write_parameter
from tests.scratch_project import Project

XS = np.random.default_rng(0).normal(size=(50, 3)).astype(np.float32)
SAMPLES = [{"x": x} for x in XS.tolist()]


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("trained"))
    project.run()
    return project.folder


@pytest.fixture
def paddle_model(trained, tmp_path):
    """The model as Paddle would have saved it."""
    folder = shutil.copytree(trained / "out" / "latest", tmp_path / "pass-00000")
    for name in ("model.yaml", "checkpoint.json", "state.bin"):
        (folder / name).unlink()
    return folder


def expected(trained):
    w, b = (read_parameter(trained / "out/latest" / x) for x in ("_out.w0", "_out.wbias"))
    scores = np.exp(XS @ w.reshape(3, 2) + b)
    return scores / scores.sum(1, keepdims=True)


def build_model(folder, layers, types, **parameters):
    """A model with the given parameters, which never trained."""
    text = f"from paddle.trainer_config_helpers import *\nsettings(batch_size=2)\n{layers}\n"
    (folder / "c.py").write_text(text)
    for name, values in parameters.items():
        write_parameter(folder / name, values)
    return paddlish.load(folder, config=folder / "c.py", input_types=types)


def test_a_classifier_gives_labels_ranks_and_values(trained):
    model, p = paddlish.load(trained / "out/best", labels=["no", "yes"]), expected(trained)
    assert (list(model.inputs), model.labels) == (["x"], ["no", "yes"])
    best = model.predict(SAMPLES)
    assert [x["label"] for x in best] == [model.labels[i] for i in p.argmax(1)]
    assert [x["probability"] for x in best] == pytest.approx(p.max(1), rel=1e-5)
    ranked = model.predict(([x] for x in XS), top_k=5)
    assert [x["top"][0] for x in ranked] == best
    assert [x["top"][1]["probability"] for x in ranked] == pytest.approx(p.min(1), rel=1e-5)
    both = model.predict(SAMPLES[:1], layers=["out", "x"])
    assert both == [{"out": {"values": pytest.approx(p[0])}, "x": {"values": SAMPLES[0]["x"]}}]
    np.testing.assert_allclose(model.forward(SAMPLES)[0].values, p, rtol=1e-5)
    assert model.predict([]) == []


def batch_sizes(monkeypatch, model, samples):
    sizes, request_for = [], Predictor.request_for

    def recording_request_for(self, collated, start, stop):
        sizes.append(stop - start)
        return request_for(self, collated, start, stop)

    monkeypatch.setattr(Predictor, "request_for", recording_request_for)
    assert len(model.predict(samples)) == sum(sizes) == len(samples)
    return sizes


def test_long_samples_among_short_ones_go_in_small_batches(tmp_path, monkeypatch):
    monkeypatch.setattr("paddlish.inference.session._BATCH_VALUES", 100)
    model = build_model(
        tmp_path, "outputs(last_seq(data_layer('x', 1)))", {"x": dense_vector_sequence(1)}
    )
    samples = [[[[1.0]]]] * 200 + [[[[1.0]] * 60]] * 4
    assert batch_sizes(monkeypatch, model, samples) == [100, 100, 2, 2]


def test_a_step_that_sees_whole_sequences_keeps_to_the_batch_size(tmp_path, monkeypatch):
    layers = (
        "x = data_layer('x', 1)\n"
        "step = lambda now, every: addto_layer([now, last_seq(every)])\n"
        "outputs(recurrent_group(step, [x, StaticInput(x, is_seq=True)]))"
    )
    model = build_model(tmp_path, layers, {"x": dense_vector_sequence(1)})
    assert batch_sizes(monkeypatch, model, [[[[1.0]] * 3]] * 5) == [2, 2, 1]


def test_many_samples_keep_their_order_across_batches(trained):
    results = paddlish.load(trained / "out/best").predict(SAMPLES * 200, layers="out")
    wanted = np.tile(expected(trained), (200, 1))
    np.testing.assert_allclose([x["values"] for x in results], wanted, rtol=1e-5)


def test_threads_share_several_models(trained, tmp_path):
    other = build_model(tmp_path, "outputs(2 * data_layer('x', 3))", {"x": "dense_vector"})
    jobs = list(itertools.product(SAMPLES, [paddlish.load(trained / "out/best"), other]))
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(lambda job: job[1].predict([job[0]]), jobs))
    assert together == [model.predict([sample]) for sample, model in jobs]


def test_a_crf_is_decoded_to_its_best_path(tmp_path):
    w = np.random.default_rng(1).normal(size=(5, 3))
    layers = "outputs(crf_layer(data_layer('x', 3), data_layer('y', 3), 3, None, ParamAttr('w')))"
    model = build_model(tmp_path, layers, {"x": "dense_vector_sequence"}, w=w)

    def best(x):
        def score(path):
            transitions = sum(w[2 + i, j] for i, j in itertools.pairwise(path))
            return w[0, path[0]] + w[1, path[-1]] + transitions + x[range(len(x)), path].sum()

        return list(max(itertools.product(range(3), repeat=len(x)), key=score)) if len(x) else []

    sequences = [XS[:4], XS[:0], XS[4:5], XS[5:10]]
    assert model.predict([[x] for x in sequences]) == [{"labels": best(x)} for x in sequences]


@pytest.mark.parametrize(
    ("cost", "result"),
    [
        ("mse_cost(a, y)", {"values": [0.25, 0.75, 1.0]}),
        ("sum_cost(2 * mse_cost(a, y))", {"values": [0.25, 0.75, 1.0]}),
        ("multi_binary_label_cross_entropy(a, y)", {"labels": [2, 1], "probabilities": [1, 0.75]}),
        ("cross_entropy(a, y)", {"label": 2, "probability": 1.0}),
        ("maxid_layer(a)", {"label": 2}),
        ("[mse_cost(a, y), sum_cost(b)]", {"a": {"values": [0.25, 0.75, 1]}, "b": {"value": 4}}),
        ("rank_cost(b, data_layer('c', 1), y)", {"b": {"value": 4.0}, "c": {"value": 5.0}}),
    ],
)
def test_the_default_head_is_what_feeds_each_cost(tmp_path, cost, result):
    layers = (
        f"a, b, y = data_layer('a', 3), data_layer('b', 1), data_layer('y', 3)\noutputs({cost})"
    )
    types = dict.fromkeys("abc" if "'c'" in cost else "ab", "dense_vector")
    got = build_model(tmp_path, layers, types).predict([{"a": [0.25, 0.75, 1], "b": [4], "c": [5]}])
    assert got == [result]


GENERATOR = """
def step(x, last):
    return mixed_layer(input=identity_projection(last), act=SoftmaxActivation())

given = [StaticInput(data_layer("x", 1)), GeneratedInput(3, "table", 3)]
found = beam_search(step, given, bos_id=0, eos_id=2, beam_size=3, max_length=4)
seqtext_printer_evaluator(found, "unused.txt", dict_file="words.txt")
outputs(found)
"""


def test_generation_gives_ranked_words_and_survives_merging(tmp_path):
    (tmp_path / "words.txt").write_text("<s>\r\nhi\r\n<e>\r\n")
    table = np.log([[0.01, 0.69, 0.3], [0.01, 0.09, 0.9], [0.3, 0.3, 0.4]])
    model = build_model(tmp_path, GENERATOR, {"x": "dense_vector"}, table=table)
    first = {"labels": ["hi", "<e>"], "score": pytest.approx(np.log(0.69 * 0.9), rel=1e-5)}
    second = {"labels": ["<e>"], "score": pytest.approx(np.log(0.3), rel=1e-5)}
    assert model.predict([[[0]]] * 3) == [first] * 3
    model.save(tmp_path / "one.zip")
    merged = paddlish.load(tmp_path / "one.zip")
    assert merged.predict([[[0]]] * 3, top_k=2) == [{"top": [first, second]}] * 3


def test_a_model_of_paddles_takes_its_types_from_the_provider(trained, paddle_model):
    with pytest.raises(ModelFileError, match=r"name its config with --config.*config\.py"):
        paddlish.load(paddle_model)
    wanted = paddlish.load(trained / "out/best").predict(SAMPLES)
    assert paddlish.load(paddle_model, config=trained / "config.py").predict(SAMPLES) == wanted

    with pytest.raises(ConfigError, match=r"(?s)types of 'x'.*no module 'reader'.*x=TYPE"):
        paddlish.load(paddle_model, config=paddle_model / "config.py")
    typed = paddlish.load(
        paddle_model, config=paddle_model / "config.py", input_types={"x": "dense_vector"}
    )
    assert typed.predict(SAMPLES) == wanted


def test_a_config_needs_no_provider_if_the_model_has_its_types(trained):
    best = trained / "out/best"
    model = paddlish.load(best, config=best / "config.py", config_args={"is_predict": 1})
    labels = [x["__maxid_layer_0__"]["label"] for x in model.predict(SAMPLES)]
    assert labels == expected(trained).argmax(1).tolist()


def test_mistakes_are_named_and_leave_the_model_usable(trained):
    best = trained / "out/best"
    model = paddlish.load(best)
    for mistake, message in [
        (lambda: model.predict([SAMPLES[0], {"x": [1, 2]}]), "sample 2, slot 'x'"),
        (lambda: model.predict(SAMPLES[0]), "in place of a list of samples"),
        (lambda: model.predict(["text"], raw=True), "needs a model that was trained with a built"),
        (lambda: model.predict(SAMPLES, layers="ot"), "did you mean 'out'"),
        (lambda: model.predict(SAMPLES, layers="out", top_k=2), "needs the probabilities"),
        (lambda: paddlish.load(best, labels="abc"), "3 names, but the model has 2 classes"),
        (lambda: paddlish.load(best, config_args="a=1"), "--config_args needs --config"),
        (lambda: paddlish.load(trained / "out"), "holds several models"),
        (lambda: paddlish.load(trained / "none"), "there is no model folder or file"),
        (lambda: model.save(trained / "config.py"), "exists and is no merged model"),
    ]:
        with pytest.raises(PaddlishError, match=message):
            mistake()
    assert len(model.predict(SAMPLES)) == len(SAMPLES)


def test_raw_rows_are_scaled_as_in_training(tmp_path):
    (tmp_path / "t.csv").write_text("age,city,y\n10,Rome,a\n30,Oslo,b\n")
    (tmp_path / "c.yaml").write_text(
        "data: {train_list: t.csv, test_list: null, module: paddlish, obj: csv,\n"
        "  args: {slots: {city: category, age: number, y: label}}}\n"
        "settings: {batch_size: 2}\n"
        "layers: {age: {data: }, city: {data: }, y: {data: },\n"
        "  e: {embedding: city, size: 2},\n"
        "  p: {fc: [age, e], size: 2, act: softmax}, cost: {classification_cost: p, label: y}}\n"
        "outputs: cost\n"
    )
    result = paddlish.train(tmp_path / "c.yaml", save_dir=tmp_path, num_passes=1)
    paddlish.load(result.latest).save(tmp_path / "m.zip")
    (tmp_path / "t.csv").unlink()
    for config in ("", tmp_path / "c.yaml"):
        model = paddlish.load(tmp_path / "m.zip", config=config)
        results = model.predict([{"city": "Oslo", "age": 40}, ["40", "Oslo"]])
        assert results == model.predict([{"city": 2, "age": [2]}], raw=False) * 2
        assert results[0]["label"] in "ab"
    with pytest.raises(DataError, match="sample 2, column 'age'"):
        model.predict([[1, "Oslo"], ["old", "Oslo"]])
    with pytest.raises(DataError, match="the input: it has no column 'city'"):
        model.predict([{"age": 1}])


def test_a_merged_file_is_a_plain_zip_and_always_the_same(trained, tmp_path):
    model = paddlish.load(trained / "out/best")
    model.save(tmp_path / "a.zip")
    paddlish.load(tmp_path / "a.zip").save(tmp_path / "b.zip")
    assert (tmp_path / "a.zip").read_bytes() == (tmp_path / "b.zip").read_bytes()
    assert paddlish.load(tmp_path / "b.zip").predict(SAMPLES) == model.predict(SAMPLES)
    with zipfile.ZipFile(tmp_path / "a.zip") as file:
        assert file.namelist() == ["model.yaml", "parameters/_out.w0", "parameters/_out.wbias"]


def test_no_damage_to_a_merged_file_goes_unnoticed(trained, tmp_path):
    model, path = paddlish.load(trained / "out/best"), tmp_path / "a.zip"
    model.save(path)
    original, refusals = path.read_bytes(), 0
    for at in range(0, len(original), 7):
        for damaged in (
            original[:at],
            original[:at] + bytes([original[at] ^ 0x41]) + original[at + 1 :],
        ):
            path.write_bytes(damaged)
            try:
                values = paddlish.load(path).saved.values
            except ModelFileError:
                refusals += 1
            else:
                np.testing.assert_equal(values, model.saved.values)
    assert refusals > len(original) // 7


@pytest.mark.parametrize(
    ("old", "new", "method", "message"),
    [
        (b"", b"", zipfile.ZIP_DEFLATED, "is compressed"),
        (b"size: 2", b"size: 2000000000", zipfile.ZIP_STORED, "does not hold 3 x 2000000000"),
        (b"size: 2", b"size: !!python/name:len", zipfile.ZIP_STORED, "model.yaml"),
    ],
)
def test_a_file_that_was_made_otherwise_is_refused(trained, tmp_path, old, new, method, message):
    paddlish.load(trained / "out/best").save(tmp_path / "a.zip")
    with (
        zipfile.ZipFile(tmp_path / "a.zip") as source,
        zipfile.ZipFile(tmp_path / "b.zip", "w", method) as target,
    ):
        for name in source.namelist():
            target.writestr(name, source.read(name).replace(old, new))
    with pytest.raises(ModelFileError, match=message):
        paddlish.load(tmp_path / "b.zip")


@pytest.mark.parametrize(
    ("cost", "wanted"),
    [
        ("ctc_layer(x, y)", [["a", "a", "b"], [], ["b"], []]),
        ("warp_ctc_layer(x, y, blank=1)", [["a", 2, "a"], [], [], [2]]),
    ],
)
def test_ctc_gives_labels_without_repeats_and_blanks(tmp_path, cost, wanted):
    layers = f"x, y = data_layer('x', 3), data_layer('y', 2)\nx = addto_layer(x)\noutputs({cost})"
    types = {"x": "dense_vector_sequence", "y": "integer_value_sequence"}
    build_model(tmp_path, layers, types).save(tmp_path / "model.zip")
    model = paddlish.load(tmp_path / "model.zip", labels=["a", "b"])
    samples = [[np.eye(3)[frames].tolist()] for frames in ([0, 0, 2, 0, 1], [], [1, 1], [2])]
    assert [x["labels"] for x in model.predict(samples)] == wanted


def test_counts_must_be_integers(trained):
    with pytest.raises(PaddlishError, match=r"threads must be from 1 to \d+; got '2'"):
        paddlish.load(trained / "out/best", threads="2")
    with pytest.raises(PaddlishError, match=r"top_k must be an integer of at least 1; got 1\.5"):
        paddlish.load(trained / "out/best").predict(SAMPLES, top_k=1.5)
