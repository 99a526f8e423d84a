"""What Paddle accepted, and what scripts read from a config and a machine."""

import io

import numpy as np
import pytest
from PIL import Image

from paddlish.errors import ConfigError, ModelFileError
from paddlish.py_paddle import DataProviderConverter, swig_paddle
from paddlish.trainer.config_parser import parse_config
from paddlish.trainer.PyDataProvider2 import cPickle, dense_vector, xrange
from paddlish.utils.image_util import decode_jpeg
from tests.command import run_command, write_parameter

START = "from paddle.trainer_config_helpers import *\nx = data_layer('x', 2)\n"
LINEAR = "y = fc_layer(x, 1, LinearActivation(), 'y')\n"
PROVIDER = """\
from paddle.trainer.PyDataProvider2 import *

@provider(input_types=[dense_vector(2)])
def process(settings, name):
    yield from [[1, 2]] * 3
"""
DATA = "define_py_data_sources2('blank.list', 'blank.list', 'provider', 'process')\n"


@pytest.fixture
def parse(tmp_path):
    def parsed(text):
        (tmp_path / "config.py").write_text(START + text)
        return parse_config(tmp_path / "config.py")

    return parsed


def test_a_script_reads_the_parsed_config(parse):
    config = parse(f"Settings(batch_size=7, num_batches_per_send_parameter=1)\n{LINEAR}outputs(y)")
    model = config.model_config
    assert config.opt_config.batch_size == 7
    assert (model.input_layer_names, model.output_layer_names) == (["x"], ["y"])
    assert [(x.name, x.dims) for x in model.parameters] == [("_y.w0", [2, 1]), ("_y.wbias", [1, 1])]
    assert [(x.name, x.type, x.size) for x in model.layers] == [("x", "data", 2), ("y", "fc", 1)]
    assert model.layers[1].inputs[0].input_parameter_name == "_y.w0"


def test_a_layer_is_found_by_its_name(parse):
    reference = "LayerOutput('y', LayerType.FC_LAYER, parents=[x], size=1)"
    checks = f"assert {reference} is y and y.layer_type == LayerType.FC_LAYER\n"
    assert parse(f"{LINEAR}{checks}outputs({reference})").model_config.output_layer_names == ["y"]
    with pytest.raises(ConfigError, match="has the size 1, but LayerOutput says 5"):
        parse(LINEAR + reference.replace("size=1", "size=5"))
    with pytest.raises(ConfigError, match="there is no layer called 'y'"):
        parse(reference)


@pytest.mark.parametrize("inputs", ["map(lambda a: a, [x, y])", "{1: x, 2: y}.values()"])
def test_what_was_a_list_in_python_2_is_one(parse, inputs):
    assert parse(f"{LINEAR}outputs(concat_layer(input={inputs}))").model_config.layers[-1].size == 3


def test_xrange_takes_a_whole_quotient():
    assert xrange(1, 18 / 6) == range(1, 3)
    with pytest.raises(TypeError, match="is now //"):
        xrange(7 / 2)


def test_a_blank_list_calls_the_provider_once_and_only_training_needs_settings(parse, tmp_path):
    (tmp_path / "blank.list").write_text(" \n")
    (tmp_path / "provider.py").write_text(PROVIDER)
    (tmp_path / "model").mkdir()
    write_parameter(tmp_path / "model/_y.w0", [1, 10])
    write_parameter(tmp_path / "model/_y.wbias", [0])
    parse(f"{DATA}{LINEAR}outputs(y)")
    flags = "--job=test", "--init_model_path=model", "--predict_output_dir=."
    assert "samples=3 Eval" in run_command(tmp_path, "train", "--config=config.py", *flags)
    assert (tmp_path / "rank-00000").read_text() == "21;\n" * 3
    assert "never calls settings" in run_command(tmp_path, "train", "--config=config.py", status=1)


def test_pickles_of_python_2_give_text_and_images():
    Image.new("L", (3, 2)).save(file := io.BytesIO(), "jpeg")
    jpeg = file.getvalue()
    strings = [b"T" + len(x).to_bytes(4, "little") + x for x in ("café".encode(), jpeg)]
    pickled = b"\x80\x02}" + strings[0] + b"]" + strings[1] + b"as."
    assert cPickle.loads(pickled) == {"café": [jpeg]}
    assert decode_jpeg(jpeg.decode("latin-1")).shape == (2, 3)


def test_a_machine_gives_and_takes_its_parameters(parse, tmp_path):
    config = parse(f"{LINEAR}outputs(y)").model_config
    machine = swig_paddle.GradientMachine.createFromConfigProto(config)
    w, b = (x.getBuf(swig_paddle.PARAMETER_VALUE) for x in machine.getParameters())

    def answer():
        batch = DataProviderConverter([dense_vector(2)])([[[1, 2]]])
        return machine.forwardTest(batch)[0]["value"].item()

    w.copyFromNumpyArray(np.array([1, 10]))
    with pytest.raises(ModelFileError, match=r"no values for \['_y.wbias'\]"):
        answer()
    shared = b.toNumpyArrayInplace()
    assert answer() == 21
    shared[:] = 100
    assert answer() == 121
    machine.getParameter(0).save(tmp_path / "w")
    machine.randParameters()
    assert answer() != 121
    machine.getParameter(0).load(tmp_path / "w")
    assert (answer(), w.copyToNumpyArray().tolist()) == (21, [1, 10])
