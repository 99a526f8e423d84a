import subprocess
import sys

import pytest

from paddlish.config.arguments import parse_config_args
from paddlish.config.loading import load_config
from paddlish.errors import ConfigError
from tests.command import working_in

MODEL = """\
from paddle.trainer_config_helpers import *
settings(batch_size=get_config_arg("batch", int, 1))
x = data_layer("x", 3)
outputs(fc_layer(x, 2))
"""


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path):
    with working_in(tmp_path):
        yield


def failure(tmp_path, text):
    (tmp_path / "net.conf").write_text(text)
    with pytest.raises(ConfigError) as caught:
        load_config("net.conf")
    return str(caught.value)


def test_config_args():
    assert parse_config_args(",a=1,b=x=y,a=2,c=,") == {"a": "2", "b": "x=y", "c": ""}


def test_args_override_presets_and_unread_ones_are_named(tmp_path, caplog):
    (tmp_path / "net").write_text(MODEL)
    presets = {"batch": "2", "use_gpu": "0"}
    assert load_config("net", "", presets).model.settings.batch_size == 2
    assert load_config("net", "batch=3,bach=4", presets).model.settings.batch_size == 3
    assert caplog.messages == ["net never asks for the config argument bach"]


def test_text_is_kept_as_read(tmp_path):
    text = b"\xef\xbb\xbf" + MODEL.replace("\n", "\r\n").encode()
    (tmp_path / "net.conf").write_bytes(text)
    assert load_config("net.conf").text == text


def test_imports_come_from_the_working_directory_then_the_configs(tmp_path):
    folder = tmp_path / "nets"
    folder.mkdir()
    (tmp_path / "both.py").write_text("N = 2")
    (folder / "both.py").write_text("N = 100")
    (folder / "beside.py").write_text("N = 5")
    text = "import both, beside\n" + MODEL.replace("int, 1", "int, both.N + beside.N")
    (folder / "net.py").write_text(text)
    path = list(sys.path)
    assert load_config("nets/net.py").model.settings.batch_size == 7
    assert sys.path == path


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("fc_layer(x, sise=2)", "unexpected keyword argument 'sise'"),
        ("data_layer('x', 3)", "'x'"),
        ("print 'hello'", "print('hello')"),
        ("Layer(name='y', type='fc')", "raw Layer(...)/PyData config style"),
        ("from paddle.trainer.config_parser import PyData", "raw Layer(...)/PyData config style"),
        ("import paddle.v2 as paddle", "v2 API"),
        ("from paddle import v2", "v2 API"),
        (
            "from paddle.trainer.PyDataProviderWrapper import *",
            "written with paddle.trainer.PyData",
        ),
    ],
)
def test_error_names_the_line(tmp_path, line, message):
    text = failure(tmp_path, f"{MODEL}{line}\n")
    assert text.startswith("net.conf:5: ")
    assert message in text
    assert "paddlish/" not in text


def test_error_in_an_imported_module_names_that_module(tmp_path):
    (tmp_path / "parts.py").write_text("def part():\n    return {}['size']\n")
    text = failure(tmp_path, "import parts\nparts.part()\n")
    assert text.startswith("parts.py:2: KeyError: 'size'")
    assert "net.conf:2" in text


def test_layer_math_imports_as_a_submodule(tmp_path):
    text = MODEL + "from paddle.trainer_config_helpers.layer_math import exp\noutputs(exp(x))\n"
    (tmp_path / "net.py").write_text(text)
    assert load_config("net.py").model.outputs[-1].name == "__exp_0__"


def test_missing_config():
    with pytest.raises(ConfigError, match=r"absent\.py: cannot read the config"):
        load_config("absent.py")


@pytest.mark.parametrize("first", ["", "import paddle"])
def test_aliases_work_beside_an_installed_paddle(tmp_path, first):
    (tmp_path / "paddle").mkdir()
    (tmp_path / "paddle" / "__init__.py").write_text("")
    (tmp_path / "net.py").write_text(MODEL)
    script = f"""{first}
import paddlish
paddlish.install_aliases()
from paddle.trainer_config_helpers.attrs import ParamAttr
from paddle.trainer_config_helpers.networks import *
from paddle.trainer.PyDataProvider2 import provider
from paddle.trainer.config_parser import parse_config
from paddlish import trainer_config_helpers as ours
assert (ParamAttr, simple_lstm) == (ours.ParamAttr, ours.simple_lstm)
print(parse_config("net.py", "batch=9").opt_config.batch_size)
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "9\n"
