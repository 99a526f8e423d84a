"""Small projects whose test files have labels that training lacks, and the figures to expect."""

from tests.command import logged_metrics

_CONFIG = """\
from paddle.trainer_config_helpers import *

test = get_config_arg("test", str, "test.txt")
define_py_data_sources2("train.txt", test, "paddlish", %r, %r)
settings(batch_size=4, learning_rate=0.1, learning_method=AdamOptimizer())
label = data_layer("label")
"""
_BAG = 'bag = embedding_layer(data_layer("words"), 8, combiner="sum")\n'
_ERROR = "classification_error_evaluator"


def _lines(*lines):
    return "".join(f"{line}\n" for line in lines)


def _sentences(*sentences):
    return "".join(_lines(*(x.replace("/", " ") for x in each.split()), "") for each in sentences)


CASES = {
    "classes": {
        "config.py": _CONFIG % ("text", {})
        + _BAG
        + "p = fc_layer(bag, label.size, act=SoftmaxActivation())\n"
        "outputs(classification_cost(p, label))\n"
        "f1_evaluator(p, label)\nauc_evaluator(p, label, 'auc')\n"
        "precision_recall_evaluator(p, label)\n",
        "train.txt": _lines("a\tant", "b\tbee") * 8,
        "known.txt": _lines("a\tant", "b\tbee"),
        "test.txt": _lines("a\tant", "new\tbee", "b\tbee", "new\tbee", "odd\tant"),
        "figures": {
            _ERROR: 3 / 5,
            "micro_f1": 2 / 5,
            "macro_f1": (2 / 3 + 2 / 4 + 0 + 0) / 4,
            "auc": 1,
            "macro-average-recall": 2 / 4,
        },
        "warning": "3 labels (2 distinct) are not in the training data, and count as errors, "
        "such as 'new' (test.txt, line 2, column 'label')",
    },
    "several labels": {
        "config.py": _CONFIG % ("text", {"label": {"multiple": True}})
        + _BAG
        + "p = fc_layer(bag, label.size, act=SigmoidActivation())\n"
        "outputs(multi_binary_label_cross_entropy(p, label))\n"
        "f1_evaluator(p, label)\nclassification_error_evaluator(p, label, 'error')\n",
        "train.txt": _lines("__label__a ant", "__label__b bee") * 8,
        "known.txt": _lines("__label__a ant", "__label__b bee", "__label__b bee"),
        "test.txt": _lines(
            "__label__a __label__new __label__new ant",
            "__label__b bee",
            "__label__odd __label__b __label__new bee",
        ),
        "figures": {"micro_f1": 2 * 3 / (3 + 6), "macro_f1": 2 / 4, "error": 3 / 12},
        "warning": "3 labels (2 distinct)",
    },
    "tags": {
        "config.py": _CONFIG
        % (
            "conll",
            {
                "slots": {
                    "words": {"type": "category", "column": 1},
                    "label": {"type": "label", "column": 2},
                }
            },
        )
        + 'x = embedding_layer(data_layer("words"), label.size)\n'
        'outputs(crf_layer(x, label, param_attr=ParamAttr(name="crf")))\n'
        'tags = crf_decoding_layer(x, label.size, label, param_attr=ParamAttr(name="crf"))\n'
        "chunk_evaluator(tags, label, 'IOB', 1, 'f1')\nsum_evaluator(tags, 'error')\n",
        "train.txt": _sentences("Ann/B-PER ran/O far/O", "far/O ran/O Ann/B-PER") * 8,
        "known.txt": _sentences("Ann/B-PER ran/O far/O"),
        "test.txt": _sentences(
            "Ann/B-PER ran/B-ORG far/I-ORG",
            "Ann/B-PER ran/O far/O",
            "far/I-ORG ran/B-LOC Ann/B-LOC",
        ),
        "figures": {"f1": 2 * 2 / (6 + 3), "true_chunks": 6, "error": 5 / 9},
        "warning": "5 labels (3 distinct)",
    },
}
TRAIN = "train", "--config=config.py", "--save_dir=out", "--num_passes=10"


def write(folder, case):
    for name, text in CASES[case].items():
        if "." in name:
            (folder / name).write_text(text)


def last_test(log, case):
    """The figures that `CASES` has for comparison."""
    figures = logged_metrics(log)[-1]
    return {name: figures[name] for name in CASES[case]["figures"]}
