"""A user's small project: a two-way classifier, 22 training samples in 6 batches, and 5 tests."""

import subprocess
import sys

from tests.command import read_parameter, run_command

CONFIG = """\
from paddle.trainer_config_helpers import *

define_py_data_sources2(
    [get_config_arg("train", str, "22")], [get_config_arg("test", str, "5")], "reader", "process"
)
settings(
    batch_size=4,
    learning_rate=get_config_arg("rate", float, 0.1),
    learning_rate_schedule="poly",
    learning_rate_decay_a=0.1,
    learning_rate_decay_b=1,
    model_average=ModelAverage(0.5) if get_config_arg("average", bool, False) else None,
)
x = data_layer("x", 3)
out = fc_layer(x, 2, act=SoftmaxActivation(), name=get_config_arg("name", str, "out"))
if get_config_arg("is_predict", bool, False):
    outputs(maxid_layer(out), out)
else:
    outputs(classification_cost(out, data_layer("label", 2)))
"""

PROVIDER = """\
from paddle.trainer.PyDataProvider2 import *

@provider(input_types={"x": dense_vector(3), "label": integer_value(2)}, should_shuffle=False)
def process(settings, count):
    for i in range(int(count)):
        yield {"x": [i % 2, i % 3, 1 - i % 5], "label": i % 2}
"""

PARAMETERS = ["_out.w0", "_out.wbias"]


class Project:
    def __init__(self, folder):
        self.folder = folder
        self.write("config.py", CONFIG)
        self.write("reader.py", PROVIDER)

    def write(self, name, text):
        (self.folder / name).write_text(text)

    def edit(self, name, old, new):
        text = (self.folder / name).read_text()
        assert old in text
        self.write(name, text.replace(old, new))

    def run(self, *flags, status=0):
        """One pass of `paddlish train` into `out`, unless the flags say otherwise."""
        return run_command(self.folder, *self._args(flags), status=status)

    def start(self, *flags, python_flags=(), stderr=subprocess.PIPE):
        """The same, as a process of its own."""
        command = [sys.executable, *python_flags, "-m", "paddlish", *self._args(flags)]
        return subprocess.Popen(command, cwd=self.folder, stderr=stderr, text=True)

    def listing(self, folder="out"):
        return sorted(path.name for path in (self.folder / folder).iterdir())

    def models(self, folder="out"):
        return [name for name in self.listing(folder) if name.startswith("pass-")]

    def files(self, model):
        """Every byte that training decides. The manifest also has the time of day."""
        paths = (self.folder / model).iterdir()
        return {path.name: path.read_bytes() for path in paths if path.name != "checkpoint.json"}

    def values(self, model):
        return [x for name in PARAMETERS for x in read_parameter(self.folder / model / name)]

    def _args(self, flags):
        return "train", "--config=config.py", "--save_dir=out", "--num_passes=1", *flags
