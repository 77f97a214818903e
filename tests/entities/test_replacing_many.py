import os
from pathlib import Path

import pytest

from scellis.entities.files import replace_many


def test_each_file_is_synced_before_it_appears_and_keeps_its_mode(tmp_path, monkeypatch):
    (folder := tmp_path / "many").mkdir()
    paths, synced, rename = [folder / str(each) for each in range(70)], set(), os.replace
    paths[0].touch(0o700)
    paths[1].symlink_to(paths[0])

    def renaming(draft, path):
        assert Path(draft).stat().st_ino in synced
        rename(draft, path)

    monkeypatch.setattr(os, "fsync", lambda descriptor: synced.add(os.fstat(descriptor).st_ino))
    monkeypatch.setattr(os, "replace", renaming)
    replace_many({path: [b"n", path.name.encode()] for path in paths})
    assert {path: path.read_text() for path in folder.iterdir()} == {p: f"n{p.name}" for p in paths}
    assert [path.lstat().st_mode & 0o100 for path in paths[:2]] == [0o100, 0]
    assert folder.stat().st_ino in synced


def test_a_failing_source_leaves_the_old_content_and_no_draft(tmp_path):
    def failing():
        yield b"half"
        raise OSError("gone")

    (folder := tmp_path / "many").mkdir()
    (folder / "b").write_text("old")
    with pytest.raises(OSError, match="gone"):
        replace_many({folder / "a": [b"new"], folder / "b": failing()})
    assert {path.name: path.read_text() for path in folder.iterdir()} == {"b": "old"}


def test_a_failure_to_replace_names_the_file_and_not_its_draft(tmp_path):
    (taken := tmp_path / "taken").mkdir()
    with pytest.raises(OSError) as caught:
        replace_many({taken: [b"new"]})
    assert caught.value.filename == str(taken) and ".tmp" not in str(caught.value)
