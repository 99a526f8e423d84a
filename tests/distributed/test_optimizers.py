"""A user's optimizer in a cluster. It has no catch-up rule, so its tables are updated densely."""

import pytest

from paddlish.runtime.options import Tuning
from tests.distributed import models

BODY = """
from paddlish.extend import BaseSGDOptimizer

class DecayingOptimizer(BaseSGDOptimizer):
    moment_count = 1

    def update(self, w, g, moments, step):
        mean = 0.5 * moments[0] + g
        return mean + w, 1.0, (mean,)

settings(batch_size=7, learning_rate=0.02, learning_method=DecayingOptimizer())
classify(embedding_layer(item, 4, param_attr=ParamAttr(sparse_update={sparse_update})))
"""


@pytest.mark.parametrize("sharding", ["all", "none"])
def test_it_gives_one_machines_results(sharding, three, tmp_path):
    models.write(tmp_path, BODY.format(sparse_update=False))
    flags = f"--shard_tables={sharding}", "--show_parameter_stats_period=3"
    log = models.compare(three, tmp_path, *flags, tuning=Tuning(always_lazy=True))
    assert "dense updates, since idle rows have no closed form under decaying" in log


def test_sparse_update_is_refused(three, tmp_path):
    models.write(tmp_path, BODY.format(sparse_update=True))
    log = models.train(three.run, tmp_path, "out", "--shard_tables=all", status=1)
    assert "has sparse_update, but DecayingOptimizer has no rule" in log
