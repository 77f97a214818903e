"""A stored receipt counts only where, and as, it was earned."""

import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest
from msgspec.structs import replace

from scellis.proofs.receipts import Obligation, Receipt, Receipts
from scellis.runtime.devices import Profile

DUE = Obligation("kernel", "user/t/op@1", "sha256:aa", "user/t/fast@1", "sha256:bb", "f32")
DEVICE = Profile("vulkan", "llvmpipe", "Mesa 22")
NEWER = replace(DEVICE, driver="Mesa 26")
FAILED = Receipt(obligation=DUE, device=DEVICE, runner="1", outcome="failed")


@pytest.fixture
def stored(home):
    Receipts(home).put(FAILED)
    (path,) = home.glob("*.receipt")
    return path


def test_it_is_bound_to_digests_device_and_runner(home, stored):
    receipts = Receipts(home)
    assert receipts.get(DUE, DEVICE, "1") == FAILED
    assert receipts.get(DUE, NEWER, "1") is None
    assert receipts.get(DUE, DEVICE, "2") is None
    for field in ("op_digest", "subject_digest", "dtype"):
        assert receipts.get(replace(DUE, **{field: "f16"}), DEVICE, "1") is None


@pytest.mark.parametrize(
    "damage", [lambda data: data.replace(b"failed", b"passed"), lambda data: data[:-9], bytes.upper]
)
def test_an_edited_or_damaged_one_counts_for_nothing(home, stored, damage):
    stored.write_bytes(damage(stored.read_bytes()))
    assert Receipts(home).get(DUE, DEVICE, "1") is None


def test_one_from_another_profile_counts_for_nothing(home, stored):
    Receipts(home).put(replace(FAILED, device=NEWER))
    (other,) = set(home.glob("*.receipt")) - {stored}
    shutil.copy(stored, other)
    assert Receipts(home).get(DUE, NEWER, "1") is None


def test_one_from_another_machine_counts_for_nothing(stored, tmp_path):
    shutil.copy(stored, tmp_path)
    assert Receipts(tmp_path).get(DUE, DEVICE, "1") is None


def test_writers_may_share_a_new_folder(home):
    folder, runners = home / "receipts", [str(number) for number in range(16)]
    with ThreadPoolExecutor(16) as pool:
        list(pool.map(lambda each: Receipts(folder).put(replace(FAILED, runner=each)), runners))
    assert all(Receipts(folder).get(DUE, DEVICE, each) for each in runners)
