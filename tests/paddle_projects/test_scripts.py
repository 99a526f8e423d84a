"""A project in the shape of Paddle's demos, under `paddlish run` and with no edit."""

import os
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

from paddlish.utils.plotcurve import read_curves

FILES = {
    "all.sh": """\
#!/bin/bash
set -e
export PYTHONPATH=.
python preprocess.py
paddle train --config=config.py --save_dir=model --num_passes=4 --use_gpu=0 2>&1 | tee train.log
paddle usage -l train.log -e $? -n "images" >/dev/null 2>&1
python -m paddle.utils.plotcurve -i train.log > plot.png
python -m paddle.utils.plotcurve -o plot.svg AvgCost classification_error_evaluator < train.log
python -m paddle.utils.make_model_diagram config.py model.dot
python -m paddle.utils.dump_config config.py is_predict=0 --whole > dump.txt
./predict.py data/test/dark/0.png data/test/light/0.png > answers
""",
    "preprocess.py": """\
from paddle.utils.preprocess_img import ImageClassificationDatasetCreater
creator = ImageClassificationDatasetCreater("data", 8, color=True)
creator.num_per_batch = 25
creator.create_batches()
""",
    "provider.py": """\
import io
from paddle.trainer.PyDataProvider2 import *
import paddle.utils.image_util as image_util

def hook(settings, is_train, **kwargs):
    settings.mean = image_util.load_meta("data/batches/batches.meta", 8, 8)
    settings.is_train = is_train
    settings.input_types = {"image": dense_vector(192), "label": integer_value(2)}

@provider(init_hook=hook)
def process(settings, name):
    batch = cPickle.load(io.open(name, "rb"))
    for i in xrange(len(batch["images"])):
        image = image_util.decode_jpeg(batch["images"][i])
        pixels = image_util.preprocess_img(image, settings.mean, 8, settings.is_train)
        yield {"image": pixels.astype("float32") / 255, "label": batch["labels"][i]}
""",
    "config.py": """\
from paddle.trainer_config_helpers import *
is_predict = get_config_arg("is_predict", bool, False)
if not is_predict:
    lists = "data/batches/train.list", "data/batches/test.list"
    define_py_data_sources2(*lists, "provider", "process")
    settings(batch_size=10, learning_rate=0.01, learning_method=AdamOptimizer())
maps = img_conv_group(input=data_layer("image", 192), num_channels=3, conv_num_filter=[4],
                      conv_batchnorm_drop_rate=[0, 0], pool_size=2, pool_stride=2)
classes = fc_layer(maps, 2, act=SoftmaxActivation())
outputs(classes if is_predict else classification_cost(classes, data_layer("label", 2)))
""",
    "predict.py": """\
#!/usr/bin/env python
import sys
import numpy as np
import paddle.utils.image_util as image_util
from paddle.trainer.config_parser import parse_config
from paddle.trainer.PyDataProvider2 import dense_vector
from py_paddle import DataProviderConverter, swig_paddle

swig_paddle.initPaddle("--use_gpu=0")
conf = parse_config("config.py", "is_predict=1")
network = swig_paddle.GradientMachine.createFromConfigProto(conf.model_config)
network.loadParameters("model/pass-00003")
mean = image_util.load_meta("data/batches/batches.meta", 8, 8)
for path in sys.argv[1:]:
    image = np.array(image_util.load_image(path).resize((8, 8))).transpose(2, 0, 1)
    sample = [((image - mean) / 255).ravel().tolist()]
    batch = DataProviderConverter([dense_vector(192)])([sample])
    print(network.forwardTest(batch)[0]["value"].argmax())
""",
}


def run(folder, *command):
    words = [sys.executable, "-m", "paddlish", "run", *command]
    environment = os.environ | {"PATH": os.defpath}
    return subprocess.run(words, cwd=folder, env=environment, capture_output=True, text=True)


def test_it_preprocesses_trains_plots_and_predicts(tmp_path):
    random = np.random.default_rng(0)
    for part, count in ("train", 30), ("test", 4):
        for name, low in ("dark", 0), ("light", 120):
            (folder := tmp_path / "data" / part / name).mkdir(parents=True)
            for number in range(count):
                pixels = random.integers(low, low + 130, (10, 14, 3), np.uint8)
                Image.fromarray(pixels).save(folder / f"{number}.png")
    for name, text in FILES.items():
        (tmp_path / name).write_text(text)
        (tmp_path / name).chmod(0o755)
    done = run(tmp_path, "./all.sh")
    assert done.returncode == 0, done.stdout + done.stderr
    assert (tmp_path / "answers").read_text() == "0\n1\n"
    assert len((tmp_path / "data/batches/train.list").read_text().split()) == 3
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")
    assert "Test classification_error_evaluator" in (tmp_path / "plot.svg").read_text()
    assert (tmp_path / "model.dot").read_text().startswith("digraph")
    assert "img_conv_group" in (tmp_path / "dump.txt").read_text()


@pytest.mark.parametrize(("script", "status"), [("exit 3", 3), ("kill -TERM $$", 143)])
def test_the_status_is_the_commands(tmp_path, script, status):
    assert run(tmp_path, "sh", "-c", script).returncode == status


def test_a_missing_utility_names_its_replacement(tmp_path):
    done = run(tmp_path, "python", "-c", "import paddle.utils.merge_model")
    assert "paddlish has no paddle.utils.merge_model; use paddlish merge_model" in done.stderr


def test_a_test_belongs_to_the_pass_before_it():
    log = [
        " Batch=9 samples=9 AvgCost=7 CurrentCost=8 Eval: error=0.9",
        " Pass=0 Batch=10 samples=10 AvgCost=2 Eval: error=0.5 ",
        " Pass=1 Batch=10 samples=10 AvgCost=1e-05 Eval: my_error=9 error=0.25 ",
        " Test samples=4 cost=3 Eval: error=0.75 ",
    ]
    assert read_curves(log, ["error", "AvgCost"]) == {
        "AvgCost": [(0, 2), (1, 1e-5)],
        "error": [(0, 0.5), (1, 0.25)],
        "Test AvgCost": [(1, 3)],
        "Test error": [(1, 0.75)],
    }
