from contextlib import closing

import pytest

from tests.distributed.ranks import Ranks


@pytest.fixture(scope="package")
def three(tmp_path_factory):
    with closing(Ranks(3, tmp_path_factory.mktemp("ranks"))) as ranks:
        yield ranks
