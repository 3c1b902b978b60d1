import pytest

from crisisflow.workspace.create import create_workspace


@pytest.fixture
def root(tmp_path):
    create_workspace(tmp_path / "workspace")
    return tmp_path / "workspace"
