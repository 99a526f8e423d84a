import pytest

from tests.scratch_project import Project


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)
