"""Attention layers, positions and Transformers: values, gradients, generation and ONNX."""

import math
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose

from paddlish.config.loading import load_config
from paddlish.config.yaml_writing import check_same_model, dump_config
from paddlish.errors import ConfigError, DataError
from paddlish.runtime.options import Tuning
from paddlish.trainer.PyDataProvider2 import *
from paddlish.trainer_config_helpers import *
from tests.export.onnx_running import Exported, run
from tests.harness import FORCED, UNREWRITTEN, Input, Trial, check_gradients, trainable

TOKENS = dense_vector_sequence(6)
PAIR = {"x": TOKENS, "source": Input(dense_vector_sequence(4), own_lengths=True)}
VOCABULARY, BOS, EOS = 7, 0, 1


def sinusoids(length, size):
    angles = np.arange(length)[:, None] / 10000 ** (np.arange(size) // 2 * 2 / size)
    return np.where(np.arange(size) % 2, np.cos(angles), np.sin(angles))


def plain_transformer(values, x, source, *, causal, norm_first, positions):
    """Two blocks of two heads, on one sample."""
    w = {name.removeprefix("_t_"): value for name, value in values.items()}

    def norm(x, part):
        z = (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + 1e-5)
        return z * w[f"{part}.w0"] + w[f"{part}.wbias"]

    def attention(x, part):
        seen = source if "cross" in part else x
        q = x @ w[f"{part}.wquery"] + w[f"{part}.wquery_bias"]
        k, v = seen @ w[f"{part}.wkey"], seen @ w[f"{part}.wvalue"] + w[f"{part}.wvalue_bias"]
        heads = []
        for columns in (slice(0, 3), slice(3, 6)):
            p = np.exp(q[:, columns] @ k[:, columns].T / math.sqrt(3))
            p = np.tril(p) if causal and seen is x else p
            heads.append(p / p.sum(1, keepdims=True) @ v[:, columns])
        return np.hstack(heads) @ w[f"{part}.woutput"] + w[f"{part}.woutput_bias"]

    def feed_forward(x, part):
        z = x @ w[f"{part}_in.w0"] + w[f"{part}_in.wbias"]
        gelu = z * (1 + np.vectorize(math.erf, [float])(z / math.sqrt(2))) / 2
        return gelu @ w[f"{part}_out.w0"] + w[f"{part}_out.wbias"]

    x = x + (w["positions.w0"][: len(x)] if positions == "learned" else sinusoids(*x.shape))
    for block in range(2):
        for part in ["attention", *["cross_attention"] * causal, "feed_forward"]:
            sublayer, part = attention if "attention" in part else feed_forward, f"{block}_{part}"
            if norm_first:
                x = x + sublayer(norm(x, f"{part}_norm"), part)
            else:
                x = norm(x + sublayer(x, part), f"{part}_norm")
    return norm(x, "norm") if norm_first else x


@pytest.mark.parametrize("causal", [False, True], ids=["encoder", "decoder"])
@pytest.mark.parametrize(("norm_first", "positions"), [(True, "learned"), (False, "sinusoidal")])
def test_values(causal, norm_first, positions):
    options = {"norm_first": norm_first, "positions": positions}

    def build(x, source):
        shared = {"num_layers": 2, "num_heads": 2, "name": "t", **options}
        return (
            transformer_decoder(x, source, **shared) if causal else transformer_encoder(x, **shared)
        )

    with Trial(build, PAIR) as trial:
        samples = trial.samples([3, 0, 40, 1, 5, 2, 6, 4])
        (y,) = trial.predict(samples)
    assert any(x and not source for x, source in samples)
    expected = [
        plain_transformer(
            trial.values,
            np.float32(x).reshape(-1, 6),
            np.float32(source).reshape(-1, 4),
            causal=causal,
            **options,
        )
        for x, source in samples
    ]
    assert_allclose(y, np.vstack(expected), 0, 1e-5)


def test_sinusoids_are_exact_at_late_positions():
    with Trial(lambda x: sinusoidal_position_layer(x), {"x": dense_vector_sequence(5)}) as trial:
        (y,) = trial.predict([[np.zeros((length, 5)).tolist()] for length in (2, 9000)])
    assert_allclose(y, np.vstack([sinusoids(2, 5), sinusoids(9000, 5)]), 0, 1e-9)


def translator(x, source):
    encoded = transformer_encoder(source, 1, 2, 3, norm_first=False, positions="sinusoidal")
    decoded = transformer_decoder(x, encoded, num_layers=1, num_heads=3, max_length=40)
    return [decoded, cross_attention_layer(first_seq(x), source, 1, 0.2, bias_attr=False)]


def attentive_rnn(x, source):
    def step(token, source):
        focus = cross_attention_layer(memory("state", 6), source, 2, dropout_rate=0.2)
        return fc_layer([token, focus], 6, name="state")

    return recurrent_group(step, [x, StaticInput(source, is_seq=True)])


def test_gradients():
    check_gradients(translator, **PAIR)


def test_gradients_in_a_recurrent_group():
    check_gradients(attentive_rnn, **PAIR)


def test_gradients_within_each_inner_sequence():
    def build(x):
        inner = recurrent_group(lambda x: transformer_encoder(x, 1, 2), SubsequenceInput(x))
        return self_attention_layer(inner, 3)

    check_gradients(build, x=dense_vector_sub_sequence(6))


def test_attention_drops_weights_only_in_training():
    def costs(rate):
        build = trainable(lambda x: self_attention_layer(x, 2, dropout_rate=rate), {"x": TOKENS})
        with Trial(build, {"x": TOKENS}) as trial:
            batch = trial.batches(trial.samples([5, 9]))
            return trial.tester().test(batch).cost, trial.learner().train(batch).cost

    (tested, trained), (plain_tested, plain_trained) = costs(0.5), costs(0)
    assert tested == plain_tested == pytest.approx(plain_trained)
    assert trained != pytest.approx(plain_trained)


def test_threads_give_the_same_bytes():
    def gradients(threads):
        options = {"dtype": np.float32, "threads": threads, "tuning": Tuning(always_split=True)}
        with Trial(trainable(translator, PAIR), PAIR, **options) as trial:
            found = trial.differentiator().gradients(trial.batches(trial.samples([9, 0, 4, 40])))
        return [x.tobytes() for x in found.values()]

    assert gradients(1) == gradients(3)


def test_a_long_sequence_trains_in_linear_memory():
    def peak_bytes(length):
        inputs = {"x": dense_vector_sequence(8)}
        build = trainable(lambda x: transformer_encoder(x, 1, 1, positions="sinusoidal"), inputs)
        with Trial(build, inputs, dtype=np.float32) as trial:
            learner = trial.learner()
            learner.train(trial.batches(trial.samples([2])))
            batch = trial.batches([[np.random.default_rng(0).normal(size=(length, 8)).tolist()]])
            tracemalloc.start()
            try:
                assert np.isfinite(learner.train(batch).cost)
                return tracemalloc.get_traced_memory()[1]
            finally:
                tracemalloc.stop()

    short, long = peak_bytes(2048), peak_bytes(8192)
    assert 3 * short < long < 4.2 * short
    assert long < 8192**2 * 4 / 10


def next_word(words, source, **options):
    decoded = transformer_decoder(words, source, num_layers=2, num_heads=2, **options)
    attrs = {"param_attr": ParamAttr("out"), "bias_attr": False}
    return fc_layer(decoded, VOCABULARY, SoftmaxActivation(), **attrs)


def generator(beam_size, max_length, **options):
    def build(source):
        inputs = [GeneratedInput(VOCABULARY, "table", 6), StaticInput(source, is_seq=True)]
        return beam_search(
            lambda word, source: next_word(word, source, **options),
            *(inputs, BOS, EOS, beam_size, max_length),
        )

    return build


@pytest.mark.parametrize(
    ("engine", "options"),
    [({}, {}), (FORCED, {"positions": "sinusoidal", "norm_first": False}), (UNREWRITTEN, {})],
)
def test_generation_scores_as_teacher_forcing_does(engine, options):
    def forced(source, words):
        return next_word(
            embedding_layer(words, 6, param_attr=ParamAttr("table")), source, **options
        )

    source = {"source": dense_vector_sequence(4)}
    with (
        Trial(generator(3, 9, **options), source, **engine) as search,
        Trial(forced, source | {"words": integer_value_sequence(VOCABULARY)}) as teacher,
    ):
        assert search.values.keys() == teacher.values.keys()
        for name, values in search.values.items():
            teacher.values[name][...] = values
        batches = [search.samples([2, 5], seed=1), search.samples([3, 0, 5, 1, 4, 2])]
        lengths = []
        for samples, (_, (result,)) in zip(
            batches, search.tester().predict(search.batches(*batches)), strict=True
        ):
            framed = result.ids.ravel().tolist()
            for (sequence,), scores in zip(samples, result.scores, strict=True):
                for score in scores[np.isfinite(scores)]:
                    ids, framed = framed[1 : framed[0] + 1], framed[framed[0] + 2 :]
                    (p,) = teacher.predict([[sequence, [BOS, *ids[:-1]]]])
                    assert score == pytest.approx(np.log(p[np.arange(len(ids)), ids]).sum())
                    lengths.append(len(ids))
            assert not framed
    assert max(lengths) == 9


def test_onnxruntime_agrees():
    exported = Exported(translator, **PAIR)
    for lengths in ([3, 0, 40, 1, 5, 2, 6, 4], [0]):
        exported.check(exported.trial.samples(lengths))
    with pytest.raises(Exception, match="max_length of 40"):
        run(exported.session, exported.types, exported.trial.samples([41]))


def test_onnx_refuses_attention_in_a_step():
    with pytest.raises(ConfigError, match="cannot be exported to ONNX"):
        Exported(attentive_rnn, **PAIR)


YAML_GENERATOR = """
settings: {batch_size: 2}
layers:
  source: {data: null, size: 4}
  encoded: {transformer_encoder: source, num_layers: 1, num_heads: 2, positions: none}
  best:
    beam_search:
      - {generated: 7, embedding_name: table, embedding_size: 6}
      - {static: encoded, is_seq: true}
    bos_id: 0
    eos_id: 1
    beam_size: 2
    step:
      takes: [word, notes]
      layers:
        decoder: {transformer_decoder: word, source: notes, num_layers: 1, num_heads: 3, act: relu}
        scores: {fc: decoder, size: 7, act: softmax}
      returns: scores
outputs: best
"""


def test_a_yaml_generator_is_saved_whole(tmp_path):
    (tmp_path / "model.yaml").write_text(YAML_GENERATOR)
    model = load_config(tmp_path / "model.yaml").model
    assert model.parameters["_decoder_0_cross_attention.wkey"].shape == (4, 6)
    assert "_encoded_positions.w0" not in model.parameters
    (tmp_path / "dump.yaml").write_text(dump_config(model))
    check_same_model(model, load_config(tmp_path / "dump.yaml").model)


def test_a_sequence_beyond_the_learned_positions_is_refused():
    with Trial(lambda x: position_embedding_layer(x, 4, "at"), {"x": TOKENS}) as trial:
        trial.predict(trial.samples([4]))
        with pytest.raises(
            DataError, match=r"sample 2.*'at'.*more than its max_length of 4 tokens"
        ):
            trial.predict(trial.samples([4, 5]))


def test_a_frozen_stack_is_frozen_throughout():
    def build(x):
        return transformer_encoder(x, 1, 2, param_attr=ParamAttr("lower", is_static=True))

    with Trial(build, {"x": TOKENS}) as trial:
        parameters = trial.model.parameters
    assert all(x.static and name.startswith("lower_") for name, x in parameters.items())
    assert (parameters["lower_norm.w0"].mean, parameters["lower_norm.w0"].spread) == (1, 0)


def searching(step):
    return lambda x: beam_search(
        lambda word, _: fc_layer(step(word), 5, SoftmaxActivation()),
        *([GeneratedInput(5, "table", 6), StaticInput(x, is_seq=True)], BOS, EOS, 2, 9),
    )


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda x: self_attention_layer(x, 4), "cannot split its input's size of 6 among 4 heads"),
        (lambda x: self_attention_layer(fc_layer(x, 1025), 1), "the limit is 1024"),
        (lambda x: self_attention_layer(last_seq(x), 2), "needs a sequence"),
        (lambda x: cross_attention_layer(x, last_seq(x), 2), "needs a sequence"),
        (
            lambda x: self_attention_layer(x, 2, param_attr=ParamAttr(seed=1)),
            "initial_value or seed",
        ),
        (lambda x: transformer_encoder(x, 1, 2, positions="rotary"), "must be one of 'learned'"),
        (
            lambda x: transformer_encoder(x, 1, 2, positions="none", max_length=9),
            "only with learned",
        ),
        (searching(lambda x: self_attention_layer(x, 2)), "needs causal=True"),
        (searching(lambda x: position_embedding_layer(x, 8)), "8 positions.*max_length of 9"),
    ],
)
def test_errors(build, message):
    with pytest.raises(ConfigError, match=message):
        Trial(build, {"x": TOKENS})
