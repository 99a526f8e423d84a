# Fine-tunes a pretrained encoder, with mean pooling, on lines of a label, a tab and a text.
from paddle.trainer_config_helpers import *

model = get_config_arg("model", str, "sentence-transformers/all-MiniLM-L6-v2")
words = {"tokenizer": model, "max_length": get_config_arg("max_length", int, 256)}
define_py_data_sources2(
    get_config_arg("train", str), get_config_arg("test", str), "paddlish", "text", {"words": words}
)
settings(
    batch_size=get_config_arg("batch_size", int, 32),
    learning_rate=1e-4,
    learning_method=AdamWOptimizer(weight_decay=0.01, epsilon=1e-8),
)

dropout_rate = get_config_arg("dropout_rate", float, 0.1)
pooled = pretrained_encoder(data_layer("words"), model, "mean", "pooled", dropout_rate=dropout_rate)
classes = fc_layer(pooled, 2, SoftmaxActivation(), param_attr=ParamAttr(initial_std=0))
outputs(classification_cost(classes, data_layer("label")))
