import shutil
from pathlib import Path

import pytest

RELEASES = sorted(Path(__file__).with_name("releases").iterdir())


@pytest.fixture(params=RELEASES, ids=lambda path: path.name)
def release(request):
    return request.param


@pytest.fixture
def root(release, tmp_path):
    """The release's workspace, with its exported models in `../exports`."""
    for archive in release.glob("*.tar.xz"):
        shutil.unpack_archive(archive, tmp_path)
    return tmp_path / "workspace"
