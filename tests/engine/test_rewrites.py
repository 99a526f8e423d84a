"""Rewrites on random models: the same gradients as the unrewritten graph, and less work."""

from itertools import product

import numpy as np
import pytest

from paddlish.engine import rewrites
from paddlish.engine.schedule import loop_depths, plan
from paddlish.extend import LayerBuilder, fn
from paddlish.graph import ops
from paddlish.graph.ir import Kind
from paddlish.runtime.options import EngineOptions, Tuning
from paddlish.trainer.PyDataProvider2 import *
from paddlish.trainer_config_helpers import *
from tests.harness import FORCED, UNREWRITTEN, Input, Trial, check_gradients, trainable

INPUTS = {
    "words": integer_value_sequence(7),
    "flags": sparse_vector_sequence(5),
    "topic": dense_vector(3),
    "label": integer_value(3),
    "sentences": Input(integer_value_sub_sequence(7), own_lengths=True),
    "picture": Input(dense_vector(2 * 8 * 9), 8, 9),
}


def random_features(seed, tables=("a", "b")):
    def build(words, flags, topic, sentences, picture):
        random = np.random.default_rng(seed)

        def pick(*options):
            return options[random.integers(len(options))]

        def act():
            return pick(TanhActivation, ReluActivation, SigmoidActivation, LinearActivation)()

        def size():
            return pick(1, 2, 3, 9)

        def some():
            return pick(*tokens[-3:])

        def group(x):
            name = f"state{len(tokens)}"

            def step(token, static):
                return fc_layer([token, memory(name, 3), static], 3, act(), name=name)

            return recurrent_group(step, [x, StaticInput(topic)], reverse=pick(False, True))

        def nested():
            def step(sentence):
                rows = embedding_layer(sentence, 3, param_attr=ParamAttr(name=pick(*tables)))
                rows = fc_layer([rows, expand_layer(memory("gist", 3), rows)], 3, act())
                rows = pick(addto_layer, lambda x: simple_gru2(x, 3), group_in_step)(rows)
                return pick(pooling_layer, last_seq)(rows, name="gist")

            def group_in_step(rows):
                return recurrent_group(lambda x: fc_layer([x, memory("in", 3)], 3, name="in"), rows)

            summaries = recurrent_group(
                step, SubsequenceInput(sentences), reverse=pick(False, True)
            )
            return pick(pooling_layer, last_seq)(summaries)

        def image():
            def convolved(x, filters):
                return img_conv_layer(x, pick(1, 3), filters, act=act(), padding=1)

            steps = [
                lambda x: convolved(x, pick(2, 16)),
                lambda x: convolved(convolved(x, 32), 32),
                lambda x: img_pool_layer(convolved(convolved(x, 16), 4), 2, stride=2),
                lambda x: img_pool_layer(x, 2, pool_type=pick(MaxPooling, AvgPooling)(), padding=1),
                lambda x: img_conv_layer(x, 2, x.num_filters, groups=x.num_filters, padding=1),
                lambda x: batch_norm_layer(x, act()),
                lambda x: pad_layer(x, [0, 1], [1, 0]),
            ]
            x = convolved(picture, 2)
            for _ in range(random.integers(1, 4)):
                x = pick(*steps)(x)
            return fc_layer(dropout_layer(x, pick(0, 0.3)), 3)

        makers = [
            lambda: embedding_layer(words, 3, param_attr=ParamAttr(name=pick(*tables))),
            lambda: fc_layer(
                [some(), pick(some(), flags)], size(), act(), bias_attr=pick(True, False)
            ),
            lambda: fc_layer(some(), size(), act(), bias_attr=pick(True, False)),
            lambda: mixed_layer(
                input=context_projection(some(), pick(1, 2, 3), padding_attr=pick(True, False))
            ),
            lambda: addto_layer(
                some(),
                act(),
                bias_attr=True,
                layer_attr=ExtraAttr(pick(None, 0.1), pick(None, 0.3)),
            ),
            lambda: mixed_layer(1, identity_projection(some(), offset=0)),
            lambda: concat_layer([some(), expand_layer(pick(topic, pooling_layer(some())), words)]),
            lambda: scaling_layer(some(), fc_layer(some(), 1, SequenceSoftmaxActivation())),
            lambda: pick(simple_lstm, simple_gru2)(some(), 2, reverse=pick(False, True)),
            lambda: group(some()),
        ]
        tokens = [makers[0]()]
        for _ in range(random.integers(1, 6)):
            tokens.append(pick(*makers)())
        pooling_types = MaxPooling, MaxPooling, AvgPooling, SumPooling
        pooled = [
            pooling_layer(tokens[-1], pick(*pooling_types)()),
            pick(pooling_layer, last_seq, first_seq)(pick(*tokens)),
        ]
        pooled += [make() for make in pick([], [nested], [image])]
        if pick(False, False, True):
            pooled.append(
                pooling_layer(embedding_layer(pick(words, words, flags), 25), AvgPooling())
            )
        return pooled

    return build


def random_model(seed):
    def build(label, **inputs):
        pooled = random_features(seed)(**inputs)
        return classification_cost(fc_layer(pooled, 3, SoftmaxActivation()), label)

    return trainable(build, INPUTS)


def random_ensemble(seed):
    """Its members differ, and two of them may share a table."""

    def build(label, **inputs):
        members = (random_features(4 * seed + x, (f"own{x}", f"pair{x // 2}")) for x in range(4))

        def step():
            return fc_layer(next(members)(**inputs), 3, LinearActivation())

        mean = ensemble(step, 4, label=label)
        return classification_cost(blend_layer(mean, act=SoftmaxActivation()), label)

    return build


@pytest.mark.parametrize(
    ("make", "seed"), [*product([random_model], range(150)), *product([random_ensemble], range(30))]
)
def test_random_models_train_alike(make, seed):
    results, reports, is_lazy = [], set(), seed % 2 == 1
    single_threaded = {"tuning": Tuning(always_lazy=is_lazy)}
    threaded = {"threads": 3, "tuning": Tuning(always_lazy=is_lazy, always_split=True)}
    for options in (UNREWRITTEN, single_threaded, threaded):
        with Trial(make(seed), INPUTS, **options) as trial:
            first, second = trial.samples([3, 0, 5, 1], seed), trial.samples([6, 2], seed + 1)
            first[0][0][1] = -1
            before = np.concatenate([values.ravel() for values in trial.values.values()])
            learner = trial.learner()
            metrics = learner.train(trial.batches(first, second))
            after = np.concatenate(
                [chunk.flatten() for name in trial.values for chunk in learner.saved_values(name)]
            )
            results.append(np.append((after - before) * 1e3, metrics.cost))
            reports.add(metrics.evaluations())
    np.testing.assert_allclose(results[1], results[0], rtol=1e-6, atol=1e-7)
    np.testing.assert_array_equal(results[2], results[1])
    assert len(reports) == 1


@pytest.mark.parametrize("seed", range(40))
def test_random_models_test_alike_as_their_values_change(seed):
    costs = []
    for options in (UNREWRITTEN, FORCED):
        with Trial(random_model(seed), INPUTS, **options) as trial:
            batches = trial.batches(trial.samples([3, 0, 5, 1], seed), trial.samples([6, 2]))
            tester = trial.tester()
            for _ in range(2):
                tester.start()
                costs += [tester.test(batches).cost for _ in range(2)]
                for values in trial.values.values():
                    values *= -0.7
    assert costs[0] == costs[1] != costs[2] == costs[3]
    np.testing.assert_allclose(costs[4:], costs[:4], rtol=1e-6)


def test_two_dropouts_of_one_layer_keep_their_masks_on_an_image():
    def build(picture):
        image = img_conv_layer(picture, 3, 2)
        builder = LayerBuilder("twice", None, image)
        return builder.finish(image.size, lambda x: fn.sub(fn.dropout(x, 0.5), fn.dropout(x, 0.5)))

    check_gradients(build, picture=INPUTS["picture"])


def rewritten(build):
    with Trial(trainable(build, {}), {"words": INPUTS["words"]}) as trial:
        graph = trial.network.graph()
    rewrites.optimize_graph(graph, (), EngineOptions())
    return graph.nodes()


def token_rows(nodes):
    """The ops that give dense rows for each token."""
    return [
        type(node.op)
        for node in nodes
        for y in node.outputs
        if (y.rows.level or y.rows.loop) and y.kind is Kind.DENSE
    ]


@pytest.mark.parametrize(
    "build",
    [
        lambda words: pooling_layer(embedding_layer(words, 4), AvgPooling()),
        lambda words: sequence_conv_pool(embedding_layer(words, 4), 3, 5),
        lambda words: pooling_layer(fc_layer(embedding_layer(words, 4), 5, ReluActivation())),
    ],
)
def test_pooled_tokens_are_never_materialized(build):
    assert token_rows(rewritten(build)) == []


def test_a_few_outputs_are_pooled_in_place_of_wide_rows():
    nodes = rewritten(
        lambda words: fc_layer(pooling_layer(embedding_layer(words, 32), AvgPooling()), 2)
    )
    assert [node.outputs[0].width for node in nodes if isinstance(node.op, ops.EmbeddingBag)] == [2]


@pytest.mark.parametrize("norm_first", [False, True])
@pytest.mark.parametrize(
    ("end", "products"), [(first_seq, 6 + 2), (last_seq, 6 + 3)], ids=["first", "last"]
)
def test_the_last_block_computes_only_the_row_that_is_read(end, products, norm_first):
    def build(words):
        vectors = embedding_layer(words, 4)
        return end(transformer_encoder(vectors, 2, 2, 6, norm_first=norm_first, dropout_rate=0.3))

    check_gradients(build, words=INPUTS["words"])
    nodes = [node for node in rewritten(build) if isinstance(node.op, ops.MatMul)]
    tokens = nodes[0].outputs[0].rows
    assert len(nodes) == 12 + 1  # The cost has one.
    assert sum(node.outputs[0].rows is tokens for node in nodes) == products


def test_the_ends_of_inner_sequences_are_computed_alone():
    def build(sentences):
        rows = layer_norm_layer(fc_layer(embedding_layer(sentences, 4), 3, SigmoidActivation()))
        return last_seq(rows, agg_level=AggregateLevel.EACH_SEQUENCE)

    check_gradients(build, sentences=INPUTS["sentences"])


def test_only_the_recurrent_matmul_runs_step_by_step():
    def build(words):
        return last_seq(simple_lstm(simple_lstm(embedding_layer(words, 4), 3), 3))

    nodes = rewritten(build)
    in_loop = loop_depths(plan(nodes))
    matmuls = [node for node in nodes if isinstance(node.op, ops.MatMul)]
    assert sum(in_loop[node] for node in matmuls) == 2
    assert sum(node.outputs[0].rows.is_unique for node in matmuls) == 1
    assert token_rows(nodes).count(ops.LoopInvariantGather) == 1
    assert ops.Gather not in token_rows(nodes)
    assert token_rows(nodes).count(ops.Delay) == 2  # The outputs, but not the cells.
