"""`recurrent_group`: its gradients, and its values against loops written out in NumPy."""

import numpy as np
import pytest

from paddlish.errors import ConfigError, DataError
from paddlish.trainer.PyDataProvider2 import *
from paddlish.trainer_config_helpers import *
from tests.harness import Input, Trial, check_gradients, predict

ROWS, TOKENS, NESTED = dense_vector(3), dense_vector_sequence(3), dense_vector_sub_sequence(3)
NOTES = Input(TOKENS, own_lengths=True)
IDS = integer_value_sequence(6)


def rnn(*inputs, name="state", **boot):
    return fc_layer([*inputs, memory(name, 3, **boot)], 3, name=name)


def two_layers(x):
    return recurrent_group(
        lambda token: rnn(dropout_layer(rnn(token, name="low"), 0.3)), x, reverse=True
    )


def attention(x, notes, start):
    def step(token, notes, keys):
        state = memory("state", 3, boot_layer=start)
        gates = fc_layer([simple_attention(notes, keys, state), token], 9)
        return gru_step_layer(gates, state, name="state")

    return recurrent_group(
        step, [x, StaticInput(notes, is_seq=True), StaticInput(fc_layer(notes, 3), is_seq=True)]
    )


def cell_read_twice(x):
    def step(token):
        cell = memory("cell", 3)
        out = lstm_step_layer(fc_layer([token, memory("out", 3)], 12), cell, 3, name="out")
        return [get_output_layer(out, "state", name="cell"), fc_layer([out, cell], 2)]

    return recurrent_group(step, x)


def cell_alone(x, start):
    """Nothing but the cell passes from step to step."""

    def step(token):
        out = lstm_step_layer(fc_layer(token, 12), memory("cell", 3, boot_layer=start), 3)
        return [out, get_output_layer(out, "state", name="cell")]

    return recurrent_group(step, x)


def cell_in_step(x, booted):
    def step(sentence):
        gist = memory("gist", 3)
        out, cells = cell_alone(sentence, gist if booted else None)
        return fc_layer([last_seq(out), last_seq(cells), gist], 3, name="gist")

    return recurrent_group(step, SubsequenceInput(x))


def nested(x, reverse=False):
    def outer(sentence):
        so_far = memory("summary", 3)
        states = recurrent_group(
            lambda token: rnn(token, boot_layer=so_far), sentence, reverse=not reverse
        )
        fc_layer([last_seq(states), so_far], 3, name="summary")
        return states

    return recurrent_group(outer, SubsequenceInput(x), reverse=reverse)


def fused_layer_in_step(x):
    def step(sentence):
        rows = fc_layer([sentence, expand_layer(memory("gist", 3), sentence)], 3)
        return pooling_layer(simple_lstm(rows, 3), name="gist")

    return recurrent_group(step, SubsequenceInput(x))


def three_deep(x, notes):
    def outer(sentence, notes):
        gist = memory("gist", 3)

        def middle(token, notes, gist):
            return last_seq(recurrent_group(rnn, [notes, StaticInput(addto_layer([token, gist]))]))

        rows = recurrent_group(
            middle, [sentence, StaticInput(notes, is_seq=True), StaticInput(gist)]
        )
        return last_seq(rows, name="gist")

    return recurrent_group(outer, [SubsequenceInput(x), StaticInput(notes, is_seq=True)])


def remembered_sentence(x, notes):
    def step(sentence):
        before = pooling_layer(memory("rows", 3, is_seq=True, boot_layer=notes), AvgPooling())
        return fc_layer([sentence, expand_layer(before, sentence)], 3, name="rows")

    return recurrent_group(step, SubsequenceInput(x))


def rewritten_notes(x, notes):
    def step(token):
        before = memory("notes", 3, is_seq=True, boot_layer=notes)
        return pooling_layer(
            fc_layer([before, expand_layer(token, before)], 3, name="notes"), SumPooling()
        )

    return recurrent_group(step, x)


def joined_in_step(x, notes):
    def step(sentence, notes):
        rows = fc_layer([sentence, expand_layer(memory("gist", 3), sentence)], 3)
        both = seq_concat_layer(seq_concat_layer(rows, notes), rows)
        return last_seq(simple_gru2(both, 3), name="gist")

    return recurrent_group(step, [SubsequenceInput(x), StaticInput(notes, is_seq=True)])


def own_choice(x):
    def step(token):
        state = rnn(token, embedding_layer(memory("choice", 3, boot_with_const_id=2), 2))
        maxid_layer(state, name="choice")
        return state

    return recurrent_group(step, x)


def cost_in_step(x, w):
    def step(token, word):
        return classification_cost(fc_layer(rnn(token), 6, SoftmaxActivation()), word)

    return recurrent_group(step, [x, w])


def view_as_state(x):
    def step(token):
        wide = fc_layer([token, memory("state", 2)], 5)
        return mixed_layer(2, identity_projection(wide, offset=1), name="state")

    return recurrent_group(step, x)


def inner_group_without_memory(x):
    """Its rows are in its own order of time, but lie on the outer group's cycle."""

    def outer(sentence):
        before = memory("summary", 3)
        words = recurrent_group(lambda *seen: fc_layer(seen, 3), [sentence, StaticInput(before)])
        pooling_layer(words, AvgPooling(), name="summary")
        return words

    return recurrent_group(outer, SubsequenceInput(x))


CASES = {
    "inner group without memory": (inner_group_without_memory, {"x": NESTED}),
    "two layers": (two_layers, {"x": TOKENS}),
    "boot layer": (
        lambda x, y: recurrent_group(lambda t: rnn(t, boot_layer=y), x),
        {"x": TOKENS, "y": ROWS},
    ),
    "boot bias": (
        lambda x: recurrent_group(
            lambda t: rnn(t, boot_bias=ParamAttr(), boot_bias_active_type=TanhActivation()), x
        ),
        {"x": TOKENS},
    ),
    "memory on no cycle": (
        lambda x: recurrent_group(
            lambda t: fc_layer([fc_layer(t, 3, name="seen"), memory("seen", 3)], 2), x
        ),
        {"x": TOKENS},
    ),
    "view as state": (view_as_state, {"x": TOKENS}),
    "sparse and id inputs": (
        lambda s, w, k: recurrent_group(
            lambda s, w, k: rnn(s, embedding_layer(w, 2), embedding_layer(k, 2)),
            [s, w, StaticInput(k)],
        ),
        {"s": sparse_vector_sequence(5), "w": IDS, "k": integer_value(4)},
    ),
    "one static input twice": (
        lambda x, y: recurrent_group(rnn, [x, StaticInput(y), StaticInput(y)]),
        {"x": TOKENS, "y": ROWS},
    ),
    "attention": (attention, {"x": TOKENS, "notes": NOTES, "start": ROWS}),
    "attention outside a group": (
        lambda x, y: simple_attention(x, fc_layer(x, 3), y),
        {"x": TOKENS, "y": ROWS},
    ),
    "cell read twice": (cell_read_twice, {"x": TOKENS}),
    "cell alone": (cell_alone, {"x": TOKENS, "start": ROWS}),
    "cell with a shared boot": (
        lambda x, y: [*cell_alone(x, start := fc_layer(y, 3)), start],
        {"x": TOKENS, "y": ROWS},
    ),
    "cell in a step": (lambda x: cell_in_step(x, False), {"x": NESTED}),
    "booted cell in a step": (lambda x: cell_in_step(x, True), {"x": NESTED}),
    "lstm group": (lambda x: lstmemory_group(fc_layer(x, 12), mixed_bias_attr=True), {"x": TOKENS}),
    "naive gru": (lambda x: simple_gru(x, 3, naive=True), {"x": TOKENS}),
    "nested": (nested, {"x": NESTED}),
    "nested in reverse": (lambda x: nested(x, reverse=True), {"x": NESTED}),
    "fused layer in a step": (fused_layer_in_step, {"x": NESTED}),
    "three deep": (three_deep, {"x": NESTED, "notes": NOTES}),
    "joined in a step": (joined_in_step, {"x": NESTED, "notes": NOTES}),
    "remembered sentence": (remembered_sentence, {"x": NESTED, "notes": NOTES}),
    "rewritten notes": (rewritten_notes, {"x": TOKENS, "notes": NOTES}),
    "own choice": (own_choice, {"x": TOKENS}),
    "cost in a step": (cost_in_step, {"x": TOKENS, "w": IDS}),
}


@pytest.mark.parametrize("name", CASES)
def test_gradient(name):
    build, inputs = CASES[name]
    check_gradients(build, **inputs)


@pytest.mark.parametrize("name", [name for name in CASES if name != "two layers"])
def test_samples_are_independent(name):
    build, inputs = CASES[name]
    with Trial(build, inputs) as trial:
        samples = trial.samples([3, 0, 5, 1, 4])
        alone = [trial.predict([sample]) for sample in samples]
        for together, *parts in zip(trial.predict(samples), *alone, strict=True):
            np.testing.assert_allclose(together, np.concatenate(parts), atol=1e-12)


def running_sum(token, **boot):
    return addto_layer([token, memory("sum", 1, **boot)], name="sum")


def column(*numbers):
    return [[number] for number in numbers]


def test_reverse_visits_inner_sequences_last_to_first():
    def step(sentence):
        so_far = memory("total", 1)
        sums = recurrent_group(lambda token: running_sum(token, boot_layer=so_far), sentence)
        last_seq(sums, name="total")
        return sums

    (y,) = predict(
        lambda x: recurrent_group(step, SubsequenceInput(x), reverse=True),
        [[[column(1, 2), column(10, 20)]], [[column(5)]]],
        x=dense_vector_sub_sequence(1),
    )
    assert y.ravel().tolist() == [31, 33, 10, 30, 5]


def test_results_have_the_boundaries_of_a_later_target():
    def build(question, answer):
        def step(question, answer):
            return addto_layer([answer, expand_layer(last_seq(question), answer)])

        rows = recurrent_group(
            step, [SubsequenceInput(question), SubsequenceInput(answer)], targetInlink=answer
        )
        return pooling_layer(rows, SumPooling(), agg_level=AggregateLevel.EACH_SEQUENCE)

    sample = [[column(100), column(0, 0, 200)], [column(1, 2, 3), column(4)]]
    (y,) = predict(
        build, [sample], question=dense_vector_sub_sequence(1), answer=dense_vector_sub_sequence(1)
    )
    assert y.ravel().tolist() == [306, 204]


def test_a_sequence_memory_holds_the_last_inner_sequence():
    def build(x, boot):
        def step(sentence):
            addto_layer(sentence, name="copy")
            return pooling_layer(memory("copy", 1, is_seq=True, boot_layer=boot), SumPooling())

        return recurrent_group(step, SubsequenceInput(x))

    samples = [[[column(1, 2), column(4), column(8)], column(50, 50)], [[column(16)], column(7)]]
    (y,) = predict(build, samples, x=dense_vector_sub_sequence(1), boot=dense_vector_sequence(1))
    assert y.ravel().tolist() == [100, 3, 4, 7]


def test_a_step_may_return_ids():
    (ids,) = predict(
        lambda x: recurrent_group(maxid_layer, x),
        [[[[0, 1, 0], [0, 0, 1]]], [[[1, 0, 0]]]],
        x=TOKENS,
    )
    assert ids.ravel().tolist() == [1, 2, 0]


def test_a_static_boot_bias_is_left_alone():
    def build(x):
        boot = ParamAttr(name="boot", is_static=True)
        return sum_cost(recurrent_group(lambda token: rnn(token, boot_bias=boot), x))

    with Trial(build, {"x": TOKENS}) as trial:
        before = {name: values.copy() for name, values in trial.values.items()}
        trial.learner().train(trial.batches(trial.samples([2, 3])))
        assert [name for name in before if np.array_equal(before[name], trial.values[name])] == [
            "boot"
        ]


def test_memories_keep_their_state_between_batches():
    def build(x, start):
        return recurrent_group(lambda token: running_sum(token, boot_layer=start), x)

    with Trial(
        build, {"x": dense_vector_sequence(1), "start": dense_vector(1)}, carry_state=True
    ) as trial:
        batches = trial.batches(
            [[column(1, 2), [100]], [[], [200]]],
            [[column(4), [0]], [column(8), [0]], [column(16), [300]]],
        )
        found = [y.values.ravel().tolist() for _, (y,) in trial.tester().predict(batches)]
    assert found == [[101, 103], [107, 208, 316]]


def test_stepped_inputs_of_different_lengths_name_the_sample():
    samples = [[column(1), column(1)], [column(1, 2), column(1)]]
    with pytest.raises(DataError, match=r"sample 2.*same length"):
        predict(
            lambda x, y: recurrent_group(rnn, [x, y]),
            samples,
            x=dense_vector_sequence(1),
            y=dense_vector_sequence(1),
        )


@pytest.mark.parametrize(
    ("build", "input_type", "message"),
    [
        (lambda x: recurrent_group(rnn, SubsequenceInput(x)), TOKENS, "needs a nested sequence"),
        (lambda x: recurrent_group(rnn, x), ROWS, "needs a sequence to step through"),
        (lambda x: recurrent_group(lambda t: rnn(t, x), x), TOKENS, "pass it as a StaticInput"),
        (
            lambda x: recurrent_group(lambda t: memory("absent", 3), x),
            TOKENS,
            "no layer called 'absent'",
        ),
        (
            lambda x: recurrent_group(lambda t: fc_layer(memory("a", 2), 4, name="a"), x),
            TOKENS,
            "has size 2, but fc_layer .* has size 4",
        ),
        (lambda x: recurrent_group(lambda t: None, x), TOKENS, "returns nothing"),
        (lambda x: memory("a", 3), TOKENS, "only in the step"),
    ],
)
def test_mistakes_are_explained(build, input_type, message):
    with pytest.raises(ConfigError, match=message):
        Trial(build, {"x": input_type})


def test_a_sequence_beside_a_single_row_is_explained():
    with pytest.raises(DataError, match=r"test_groups\.py:\d+.*one is a sequence.*expand_layer"):
        predict(lambda x: addto_layer([x, last_seq(x)]), [[[[0, 0, 0]] * 2]], x=TOKENS)


@pytest.mark.parametrize("rnn_layer", [lstmemory, grumemory, lstmemory_group, gru_group])
@pytest.mark.parametrize(
    ("size", "message"), [(None, "a multiple of [34], got 5"), (2, "input of size [68], got 5")]
)
def test_an_rnn_needs_a_part_of_its_input_for_each_gate(rnn_layer, size, message):
    with pytest.raises(ConfigError, match=message):
        Trial(lambda x: rnn_layer(x, size=size), {"x": dense_vector_sequence(5)})
