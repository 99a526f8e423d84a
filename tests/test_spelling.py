import pytest

from paddlish.config.vocabulary import FUNCTIONS
from paddlish.spelling import nearest
from paddlish.training.options import FLAGS
from tests.command import run_command


@pytest.mark.parametrize(
    ("typed", "known", "meant"),
    [
        ("embeding", FUNCTIONS, "embedding"),
        ("fc_lyaer", FUNCTIONS, "fc_layer"),
        ("BatchNorm", FUNCTIONS, "batch_norm"),
        ("save-dir", FLAGS, "save_dir"),
        ("num_pass", FLAGS, "num_passes"),
        ("init_model", FLAGS, "init_model_path"),
        ("layer1", ["layer_1", "layer_2"], "layer_1"),
        ("transformer", ["trans_layer", "trans"], None),
        ("data", FLAGS, None),
        ("model", FLAGS, None),
        ("epochs", FLAGS, None),
        ("test_data", FLAGS, None),
        ("hidden3", ["hidden1"], None),
        ("x", ["y"], None),
        ("cat", ["car", "cap"], None),
        ("", ["a"], None),
        ("a" * 10**5, ["a" * 10**5 + "b" * 10**5], None),
    ],
    ids=lambda x: x[:20] if isinstance(x, str) else "",
)
def test_only_a_misspelling_gets_a_hint(typed, known, meant):
    assert nearest(typed, known) == meant


def test_commands_and_flags_follow_the_same_rule(tmp_path):
    assert "did you mean" not in run_command(tmp_path, "train", "--data=x", status=2)
    assert "Did you mean" not in run_command(tmp_path, "import", status=2)
    assert "Did you mean" not in run_command(tmp_path, "dump_config", "--seed_it", status=2)
