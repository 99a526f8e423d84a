"""Ranks that each drive a GPU, on Numba's simulator."""

from importlib.util import find_spec

import pytest

from tests.command import run_command
from tests.distributed import models, ranks

BODY = """
classify(
    dropout_layer(batch_norm_layer(fc_layer(x, 3)), 0.3),
    embedding_layer(item, 2, param_attr=ParamAttr(sparse_update=True, l2_rate=0.1)),
    embedding_layer(tags, 3),
    embedding_layer(label, 2, param_attr=ParamAttr(sparse_update=True, l2_rate=0.1)),
)"""


@pytest.mark.skipif(find_spec("numba_cuda") is None, reason="numba-cuda is not installed")
def test_collectives_go_through_the_host(tmp_path):
    """The last table has too few rows to be sharded, and the last batch leaves two ranks idle."""
    models.write(tmp_path, BODY, train=["0+8"], test=["900+4"])
    flags = "--num_passes=1", "--shard_tables=all"
    alone = models.train(run_command, tmp_path, "alone", *flags)

    def on_gpus(folder, *args):
        simulator = {"NUMBA_ENABLE_CUDASIM": "1", "CUDA_VISIBLE_DEVICES": "0"}
        command = "mpiexec", "-n", "3", "paddlish", *args, "--local=false", "--use_gpu=true"
        status, log = ranks.finish(ranks.start(folder, *command, env=simulator))
        assert status == 0, log
        return log

    together = models.train(on_gpus, tmp_path, "together", *flags)
    assert "Using GPU 0" in together
    models.assert_same_text(models.results(together), models.results(alone))
    models.assert_same_model(tmp_path / "together/latest", tmp_path / "alone/latest")
