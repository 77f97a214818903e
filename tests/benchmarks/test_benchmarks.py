import json
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]


def benchmark(*arguments, module="benchmarks"):
    command = [sys.executable, "-m", module, *arguments]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_the_quick_form_times_every_scenario():
    rows = json.loads(benchmark("locking", "--quick", "--json"))["rows"]
    commands = {row["scenario"].rpartition("_")[2] for row in rows}
    assert commands == {"lock", "sync", "run", "publish"}
    assert all("scellis" in row["seconds"] for row in rows)


def test_the_harness_gives_its_graph_and_its_latency(shared, tmp_path):
    options = ["--quick", "--rows", "far-1000", "--keep", str(tmp_path)]
    table = benchmark("locking", "--peers", str(shared / "bench"), *options)
    assert "| lock, cold | 20 | 30 ms |" in table
    assert len(list(tmp_path.glob("*/digests.json"))) == 1


def test_a_row_is_judged_by_the_median_of_the_tool_that_its_target_names(monkeypatch):
    monkeypatch.syspath_prepend(ROOT)
    from benchmarks.report import TYPER, Report, Sample, Target, markdown, summarise

    times = {"scellis": [1, 2, 4], "uv": [0.5, 9, 9], "bun": [3, 6, 8], TYPER: [1]}
    samples = [Sample(20, 0, tool, "cold_lock", each) for tool in times for each in times[tool]]

    def table(*target):
        return markdown(Report({}, summarise(samples, {"cold_lock": Target(*target)}), []))

    assert "| 2.000 (1.000 to 4.000) |" in table(3)
    assert table(3).endswith("| 3.00 (0.75 to 8.00), bun | yes |")
    assert table(5, "uv").endswith("| 4.50 (0.12 to 9.00), uv | no |")
    assert table(1.5, TYPER).endswith("| 2.00 (1.00 to 4.00), bare typer | no |")
    assert table(3, "cargo").endswith("| not judged |")


def test_the_quick_form_of_the_scaling_check_verifies_each_command():
    table = benchmark("--quick", "--shapes", "diamonds", module="benchmarks.scale")
    works = [line.split(" | ")[2] for line in table.splitlines()[2:]]
    assert works == ["lock", "sync", "tree", "why", "audit", "own: first lock", "own: lock again"]


def test_a_row_past_a_limit_fails_the_scaling_check(monkeypatch):
    monkeypatch.syspath_prepend(ROOT)
    from benchmarks.scale import Cost, Row

    larger = [(12, 12, 1023), (13, 10, 100), (10, 13, 100), (10, 10, 1024)]
    rows = [Row("chain", "lock", 10, Cost(1, 1, 50), Cost(*each)) for each in larger]
    assert [row.within_limits for row in rows] == [True, False, False, False]


def test_the_quick_form_of_the_catalog_check_verifies_each_answer(tmp_path):
    table = benchmark("--quick", "--keep", str(tmp_path), module="benchmarks.catalog")
    works = {line.split()[1].rstrip(":") for line in table.splitlines()[2:]}
    assert works == {"start-up", "search", "lookup", "dependants", "page", "publish", "resident"}
    assert len((tmp_path / "pins.txt").read_text().split()) == 400
