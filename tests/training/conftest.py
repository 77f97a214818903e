import pytest

import scellis


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    root = tmp_path_factory.mktemp("training")
    (root / "scellis.toml").write_text('[pack]\nname = "me/fit"\nversion = 1\n')
    return root


@pytest.fixture(scope="module")
def workspace(folder, tmp_path_factory):
    """On the reference, with one home for the module, so that each gradient is checked once."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SCELLIS_HOME", str(tmp_path_factory.getbasetemp() / "training-home"))
        opened = scellis.Workspace(folder, device="reference", offline=True)
    with opened:
        yield opened
