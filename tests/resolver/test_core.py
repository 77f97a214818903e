import subprocess
import sys

from scellis.entities.checks.authoring import check_sealed
from scellis.packs.builtins import core

from support.authoring import FIXTURES, refusal
from support.resolving import Shelf, draft, locked


def test_the_sealed_core_matches_its_sources():
    subprocess.run([sys.executable, FIXTURES.parent / "scripts/seal-core", "--check"], check=True)


def test_every_sealed_version_passes_the_authoring_check():
    assert core().releases
    for release in core().releases.values():
        assert (
            check_sealed(release.entity, core().blobs.__getitem__).record == release.entity.record
        )


def test_a_newer_core_changes_no_lock_and_an_older_one_asks_for_it():
    older, newer = Shelf(), Shelf()
    for shelf, versions in ((older, [1]), (newer, [1, 2])):
        for version in versions:
            shelf.publish(draft("core/exp", version=version), "official")
    app = [draft("user/me/app", ["exp"])]
    assert locked(app, newer, locked(app, older)) == locked(app, older)
    (problem,) = refusal(locked, app, older, locked(app, newer))
    assert "core/exp@2" in problem.message and "newer Scellis" in problem.hint
