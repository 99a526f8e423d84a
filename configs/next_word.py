# A language model: an LSTM predicts each next word among 30,000. Words and targets are fed as ids,
# never as one-hot rows.
from paddle.trainer_config_helpers import *

from dataproviders.sentences import WORDS

data = get_config_arg("data", str, "data/sentences")

define_py_data_sources2(
    [f"{data}/train.txt"], [f"{data}/test.txt"], module="dataproviders.sentences", obj="process"
)
settings(batch_size=16, learning_rate=4e-3, learning_method=AdamOptimizer())

embedded = embedding_layer(input=data_layer(name="word", size=WORDS), size=64)
states = simple_lstm(input=embedded, size=128)
# Nearly all the work is in the softmax layer's matmul, so its input is narrowed first.
narrowed = fc_layer(input=states, size=48, act=LinearActivation())
probabilities = fc_layer(input=narrowed, size=WORDS, act=SoftmaxActivation())

cost = classification_cost(input=probabilities, label=data_layer(name="next", size=WORDS))
sum_evaluator(name="log_perplexity", input=cost)  # For each word; the cost is for each sentence.
outputs(cost)
