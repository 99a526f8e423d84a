"""The data of the text classifiers: `label<TAB>text` files, as bags or as sequences of words.

The built-in provider `text` does the reading, so the vocabulary and the labels are saved with the
model.

Config arguments:
    train       The file to learn from. By default train.tsv.
    test        The one to test on. By default test.tsv beside the training file, if it is there.
    is_predict  1 to read texts that need no labels.
    predict     Those texts, one a line. By default those of the test file.
"""

from pathlib import Path

from paddle.trainer.config_parser import get_config_arg
from paddle.trainer_config_helpers import *

MAX_VOCABULARY = 30_000


def define_text_data(bag=False):
    """Defines the data sources, and returns the layer of the words."""
    train = get_config_arg("train", str, "train.tsv")
    beside = Path(train).with_name("test.tsv")
    test = get_config_arg("test", str, beside if beside.exists() else None)
    if get_config_arg("is_predict", bool, False):
        test = get_config_arg("predict", str, test)
    words = {"bag": bag, "max_size": MAX_VOCABULARY}
    define_py_data_sources2(train, test, module="paddlish", obj="text", args={"words": words})
    return data_layer(name="words")
