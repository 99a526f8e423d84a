"""A model with every kind of state that a resume has to restore."""

from paddle.trainer_config_helpers import *

OPTIMIZERS = {
    "sgd": MomentumOptimizer(),
    "momentum": MomentumOptimizer(0.9),
    "sparse_momentum": MomentumOptimizer(0.9, sparse=True),
    "adagrad": AdaGradOptimizer(),
    "decayed_adagrad": DecayedAdaGradOptimizer(),
    "rmsprop": RMSPropOptimizer(),
    "adadelta": AdaDeltaOptimizer(),
    "adam": AdamOptimizer(),
    "adamax": AdamaxOptimizer(0.9, 0.999),
}
words = get_config_arg("words", int, 20000)

define_py_data_sources2(
    [f"train {part}" for part in "ab"],
    ["test"],
    module="stories",
    obj="process",
    args={
        "words": words,
        "samples": get_config_arg("samples", int, 2000),
        "pool": get_config_arg("pool", int, -1),
    },
)
settings(
    batch_size=get_config_arg("batch_size", int, 8),
    learning_rate=get_config_arg("rate", float, 2e-3),
    learning_rate_schedule="poly",
    learning_rate_decay_a=1e-3,
    learning_rate_decay_b=0.5,
    learning_method=OPTIMIZERS[get_config_arg("optimizer", str, "adam")],
    regularization=L2Regularization(get_config_arg("l2", float, 1e-3)),
    model_average=ModelAverage(0.5) if get_config_arg("average", bool, True) else None,
)

table = ParamAttr(sparse_update=get_config_arg("sparse_update", bool, False))
tokens = embedding_layer(data_layer("words", words), 16, param_attr=table, name="tokens")
encoded = last_seq(simple_lstm(tokens, 8, name="reader"), name="story")
hidden = fc_layer(encoded, 16, name="hidden", layer_attr=ExtraAttr(drop_rate=0.3))
normalized = batch_norm_layer(hidden, name="normal")
prediction = fc_layer(normalized, 2, act=SoftmaxActivation(), name="guess")
label = data_layer("label", 2)
auc_evaluator(prediction, label, name="auc")
pnpair_evaluator(prediction, label, data_layer("topic", 4))
outputs(classification_cost(prediction, label))
