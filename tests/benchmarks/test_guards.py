"""The quick forms of scripts/check-guards and scripts/check-coverage."""

import subprocess
import sys

from support.guards import OTHERS, ROOT, TABLE, guards, mismatches, read_table


def script(name, *arguments):
    command = [sys.executable, ROOT / "scripts" / name, *arguments]
    return subprocess.run(command, capture_output=True, text=True, timeout=300)


def test_each_guard_has_a_test_and_each_entry_a_guard():
    found, table = guards(), read_table()
    assert mismatches(found, table) == []
    assert len(mismatches(found[1:], table | {found[-1].file: {}})) > 1
    for test in {test for entries in table.values() for test in entries.values()}:
        file, _, name = test.partition("::")
        assert f"def {name}(" in (ROOT / file).read_text("utf-8"), test
    texts = [(guard.file, guard.name.partition(": ")[2]) for guard in found]
    for file, starts in OTHERS.items():
        for start in starts:
            assert any(at == file and text.startswith(start) for at, text in texts), start


def test_a_removed_gate_is_caught_unless_its_test_is_idle(tmp_path):
    receipts = "gate_problems: _receipt_problems(pack, sound)"
    entry = f'"{receipts}" = "{read_table()["packs/gates.py"][receipts]}"'
    idle = f'"{receipts}" = "tests/packs/test_gates.py::test_a_sound_pack_passes"'
    (table := tmp_path / "guards.toml").write_text(TABLE.read_text("utf-8").replace(entry, idle))
    done = script("check-guards", "--table", table, "gates.py gate_problems", "crypto_sign_open")
    assert f"SURVIVED packs/gates.py {receipts}" in done.stdout, done.stdout + done.stderr
    assert done.returncode == 1 and "4 of 5 removals caught" in done.stdout


def test_too_few_branches_fail_the_coverage_check():
    done = script("check-coverage", "tests/registry/test_checkpoints.py")
    assert done.returncode == 1 and "Below 90 % of branches: resolver" in done.stderr
    assert "registry/protocol: 0 of" not in done.stdout and "registry/protocol: " in done.stdout
