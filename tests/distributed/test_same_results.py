"""Three ranks give the log and the model of one machine."""

import numpy as np
import pytest

from paddlish.runtime.options import Tuning
from tests.command import run_command
from tests.distributed import models

LAYERS = {
    "dropout on samples": "classify(dropout_layer(fc_layer(x, 8), 0.5))",
    "dropout on images": """
conv = img_conv_layer(image, 3, 2, num_channels=2, padding=1, layer_attr=ExtraAttr(drop_rate=0.4))
classify(img_pool_layer(img_conv_layer(conv, 1, 3), 2, stride=2))""",
    "dropout on tokens": """
tokens = dropout_layer(embedding_layer(words, 4), 0.3)
for shape in (None, 1, None), (1, None, None), (1, None):
    tokens = dropout_layer(tokens, 0.2, noise_shape=shape)
classify(pooling_layer(tokens))""",
    "dropout in a loop": """
def step(token):
    mixed = fc_layer([token, memory("state", 4)], 4, layer_attr=ExtraAttr(drop_rate=0.3))
    return dropout_layer(mixed, 0.2, name="state", noise_shape=(None, 1, None))
classify(first_seq(recurrent_group(step, embedding_layer(words, 4), reverse=True)))""",
    "dropout in nested loops": """
def inner(token):
    return fc_layer([token, memory("in", 3)], 3, name="in", layer_attr=ExtraAttr(drop_rate=0.3))
def outer(sentence):
    last = last_seq(recurrent_group(inner, dropout_layer(sentence, 0.2)))
    return fc_layer([last, memory("up", 3)], 3, name="up", layer_attr=ExtraAttr(drop_rate=0.3))
classify(last_seq(recurrent_group(outer, SubsequenceInput(embedding_layer(text, 3)))))""",
    "sampled negatives": "outputs(nce_layer(fc_layer(x, 4), number, 1000, num_neg_samples=3))",
    "sampled ids": """
drawn = sampling_id_layer(fc_layer(embedding_layer(words, 3), 5, act=SoftmaxActivation()))
sum_evaluator(drawn)
classify(x)""",
    "batch norm": """
tokens = batch_norm_layer(embedding_layer(words, 4), act=TanhActivation())
conv = img_conv_layer(image, 3, 2, num_channels=2, act=LinearActivation(), bias_attr=False)
classify(pooling_layer(tokens), batch_norm_layer(conv))""",
    "evaluators": """
out = classify(x)
auc_evaluator(out, label)
pnpair_evaluator(out, label, maxid_layer(x))
precision_recall_evaluator(out, label)""",
    "printers": """
def step(token):
    state = fc_layer([token, memory("state", 2)], 2, name="state")
    print_layer(state)
    return state
states = recurrent_group(step, embedding_layer(words, 2))
out = classify(last_seq(states))
value_printer_evaluator([tags, text])
gradient_printer_evaluator(states)
maxframe_printer_evaluator(fc_layer(states, 1))""",
    "buckets": """
hidden = fc_layer(fc_layer(fc_layer(x, 600), 600), 600)
classify(hidden, *(embedding_layer(ids, 2) for ids in (item, tags, number)))""",
}

TABLES = """
shared = ParamAttr(name="_words", **{attributes})
classify(
    pooling_layer(embedding_layer(words, 4, param_attr=shared)),
    pooling_layer(embedding_layer(text, 4, param_attr=shared)),
    embedding_layer(item, 4, param_attr=ParamAttr(**{attributes})),
    embedding_layer(number, 4, param_attr=ParamAttr(is_static=True)),
    fc_layer(tags, 3, param_attr=ParamAttr(**{attributes})),
)
"""
AVERAGE = "model_average=ModelAverage(0.3, max_average_window=3)"
SCHEDULE = "learning_rate_schedule='poly', learning_rate_decay_a=0.1, learning_rate_decay_b=1"
UPDATES = {
    "lazy": ({}, f"learning_rate=0.01, learning_method=AdamOptimizer(), {AVERAGE}"),
    "dense": (
        {"l1_rate": 0.01},
        f"learning_rate=0.02, learning_method=RMSPropOptimizer(), {AVERAGE}",
    ),
    "sparse_update": (
        {"sparse_update": True, "l2_rate": 0.1},
        f"learning_rate=0.02, learning_method=AdaGradOptimizer(), {SCHEDULE}",
    ),
}


@pytest.mark.parametrize("name", LAYERS)
def test_layers(name, three, tmp_path):
    models.write(tmp_path, LAYERS[name])
    log = models.compare(three, tmp_path, "--trainer_count=2", tuning=Tuning(always_split=True))
    assert "alone" not in log


@pytest.mark.parametrize("sharding", ["all", "none"])
@pytest.mark.parametrize("mode", UPDATES)
def test_tables(mode, sharding, three, tmp_path):
    attributes, settings = UPDATES[mode]
    models.write(tmp_path, TABLES.format(attributes=attributes), settings=settings)
    flags = f"--shard_tables={sharding}", "--show_parameter_stats_period=3"
    log = models.compare(three, tmp_path, *flags, tuning=Tuning(always_lazy=True))
    assert log.count("is sharded among 3 ranks") == (4 if sharding == "all" else 0)
    assert f"(300 x 4): {mode.removesuffix('_update')} updates" in log


def test_rnn_state_follows_its_batch_position_to_another_rank(three, tmp_path):
    models.write(tmp_path, "classify(last_seq(simple_lstm(embedding_layer(words, 4), 3)))")
    models.compare(three, tmp_path, "--prev_batch_state")


def test_batches_are_cut_by_calc_batch_size(three, tmp_path):
    body = "classify(pooling_layer(embedding_layer(words, 4)))"
    models.write(tmp_path, body, batch_size=12, weigh=True, shuffle=True)
    models.compare(three, tmp_path)


def test_batch_norm_in_a_recurrence_is_left_to_one_rank(three, tmp_path):
    body = """
def step(token):
    return batch_norm_layer(fc_layer([token, memory("state", 3)], 3), name="state")
classify(last_seq(recurrent_group(step, embedding_layer(words, 4))))"""
    models.write(tmp_path, body, settings="learning_rate=0.001")
    log = models.compare(three, tmp_path, "--shard_tables=all")
    assert "batch_norm_layer 'state@__recurrent_group_0__' needs the whole batch" in log


def test_shards_start_from_one_machines_values(three, tmp_path):
    """The wide table is drawn, loaded and saved in several chunks."""
    np.save(tmp_path / "items.npy", np.arange(600).reshape(300, 2) / 600)
    (tmp_path / "vectors.txt").write_text("b 1 2\nd 3 4\n")
    body = """
vectors = ParamAttr(initial_value="vectors.txt", dictionary=list("abcd"))
classify(
    embedding_layer(number, 700, param_attr=ParamAttr(initial_std=0.01)),
    embedding_layer(item, 2, param_attr=ParamAttr(initial_value="items.npy")),
    embedding_layer(tags, 2, param_attr=vectors),
)"""
    models.write(tmp_path, body, settings="learning_rate=0")
    models.compare(three, tmp_path, "--shard_tables=all")
    models.train(
        three.run, tmp_path, "again", "--shard_tables=all", "--init_model_path=alone/latest"
    )
    for folder in "together", "again":
        assert models.files(tmp_path / folder / "latest") == models.files(tmp_path / "alone/latest")


def test_predictions_keep_their_order(three, tmp_path):
    body = """
states = simple_lstm(embedding_layer(words, 4), 3)
if get_config_arg("is_predict", bool, False):
    seqtext_printer_evaluator(maxid_layer(states), get_config_arg("to", str) + "/text")
    outputs(states)
else:
    classify(last_seq(states))"""
    models.write(tmp_path, body, test=["900+15"])
    models.train(run_command, tmp_path, "out")
    for command, to in (run_command, "alone"), (three.run, "together"):
        flags = f"--config_args=is_predict=1,to={to}", f"--predict_output_dir={to}"
        models.train(command, tmp_path, "out", "--job=test", "--shard_tables=all", *flags)
    assert sorted(path.name for path in (tmp_path / "together").iterdir()) == ["rank-00000", "text"]
    for name in "rank-00000", "text":
        texts = ((tmp_path / to / name).read_text() for to in ("together", "alone"))
        models.assert_same_text(*texts)


def test_the_time_job_reports_traffic(three, tmp_path):
    models.write(tmp_path, "classify(x, embedding_layer(item, 4))")
    flags = "--job=time", "--test_period=5", "--shard_tables=all"
    log = models.train(three.run, tmp_path, "out", *flags)
    for text in "Each step, a rank sends up to", "(fetch rows)", "(sum dense)", "(sum rows)":
        assert text in log


def test_data_workers_are_forked_from_ranks(three, tmp_path):
    models.write(tmp_path, "classify(x)", train=["0+9", "100+13"])
    models.compare(three, tmp_path, "--data_workers=2")


def test_only_large_tables_are_sharded_by_default(three, tmp_path):
    models.write(tmp_path, "classify(embedding_layer(number, 8400), embedding_layer(item, 4))")
    log = models.train(three.run, tmp_path, "out", "--job=time", "--test_period=1")
    assert log.count("is sharded") == log.count("(1000 x 8400) is sharded") == 1


def test_a_schedule_in_parts_of_the_run_counts_the_samples_of_all_ranks(three, tmp_path):
    body = "classify(layer_norm_layer(fc_layer(x, 4, GeluActivation())), embedding_layer(item, 4))"
    schedule = "learning_rate_schedule='cosine', warmup_ratio=0.3"
    models.write(tmp_path, body, settings=f"learning_method=AdamWOptimizer(), {schedule}")
    models.compare(three, tmp_path, "--shard_tables=all", tuning=Tuning(always_lazy=True))


@pytest.mark.parametrize("pooling", ["pooling_layer", "first_seq"])
def test_attention_drops_the_same_weights_on_any_rank(three, tmp_path, pooling):
    encoder = "transformer_encoder(embedding_layer(words, 4), 1, 2, dropout_rate=0.3)"
    models.write(tmp_path, f"classify({pooling}({encoder}))")
    models.compare(three, tmp_path)


def test_an_ensemble_on_folds(three, tmp_path):
    body = """
step = lambda: fc_layer([x, embedding_layer(item, 4)], 2, LinearActivation())
fold = maxid_layer(fc_layer(x, 4, param_attr=ParamAttr(is_static=True), bias_attr=False))
classify(blend_layer(ensemble(step, fold=fold, label=label)))
"""
    models.write(tmp_path, body)
    models.compare(three, tmp_path, "--shard_tables=all")
