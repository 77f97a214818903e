import json
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]


def benchmark(*arguments):
    command = [sys.executable, "-m", "benchmarks", *arguments]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_the_quick_form_times_every_scenario():
    rows = json.loads(benchmark("--quick", "--json"))["rows"]
    commands = {row["scenario"].rpartition("_")[2] for row in rows}
    assert commands == {"lock", "sync", "run", "publish"}
    assert all(row["seconds"].keys() == {"scellis"} for row in rows)


def test_the_harness_gives_its_graph_and_its_latency(shared):
    options = ["--no-install", "--sizes", "4", "--rtt-ms", "5", "--runs", "1", "--tools"]
    table = benchmark("--peers", str(shared / "bench"), *options)
    assert "| lock, cold | 4 | 5 ms |" in table
