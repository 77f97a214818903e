import shutil

import pytest

from support.authoring import FIXTURES, copy_of


@pytest.fixture
def first(tmp_path, home):
    """A copy of the first formats, whose home is this test's."""
    folder = copy_of(FIXTURES / "formats/v1", tmp_path)
    for secret in (*folder.rglob("*.key"), *folder.glob("home/tokens/v1/*")):
        secret.chmod(0o600)  # Git doesn't keep that.
    shutil.copytree(folder / "home", home, dirs_exist_ok=True)
    return folder
