import subprocess
import sys

from scellis.entities.check import check_sealed
from scellis.packs.builtins import core

from support.authoring import FIXTURES


def test_the_sealed_core_matches_its_sources():
    subprocess.run([sys.executable, FIXTURES.parent / "scripts/seal-core", "--check"], check=True)


def test_every_sealed_version_passes_the_authoring_check():
    assert core().releases
    for release in core().releases.values():
        assert (
            check_sealed(release.entity, core().blobs.__getitem__).record == release.entity.record
        )
