"""Datasets: batches across shards, and what the check refuses."""

import numpy as np
import pytest

from support.authoring import refusal

X = np.random.default_rng(0).integers(0, 256, (3000, 10, 20), np.uint8)
LABEL = np.arange(3000)
COLUMNS = [
    {"name": "x", "dtype": ["f32"], "shape": ["...", 10, 20]},
    {"name": "label", "dtype": ["i32"], "shape": ["..."]},
]


def shard(start, stop):
    return {"x": X[start:stop], "label": LABEL[start:stop]}


def dataset(bench, test=None, **fields):
    files = {"a.st": shard(0, 2000), "b.st": shard(0, 0), "c.st": shard(2000, 3000)}
    fields = {"outputs": COLUMNS, "splits": {"train": list(files), "test": "t.st"}} | fields
    files["t.st"] = test or shard(5, 8)
    return bench.write("data", "webir.data.dataset", None, files, **fields)


@pytest.mark.parametrize(
    ("attrs", "rows", "expected"),
    [
        ({}, None, LABEL),
        ({"split": "test"}, None, [5, 6, 7]),
        ({"start": 1998, "count": 4}, None, [1998, 1999, 2000, 2001]),
        ({"start": 2999, "count": 4}, None, [2999]),
        ({"start": 4000}, None, LABEL[:0]),
        ({}, [[2999, 0], [1500, 0]], [[2999, 0], [1500, 0]]),
        ({"start": 10}, 3, 13),
    ],
)
def test_a_call_gives_the_chosen_rows(bench, attrs, rows, expected):
    batch = bench.workspace.run(dataset(bench), attrs, rows=rows)
    np.testing.assert_array_equal(batch["x"], X[expected].astype(np.float32), strict=True)
    np.testing.assert_array_equal(batch["label"], np.int32(expected), strict=True)


def test_a_batch_reads_only_its_own_part_of_a_file(bench):
    data = bench.workspace.load(dataset(bench))
    data(rows=[0])
    path = bench.entities / "a.st"
    path.write_bytes(path.read_bytes()[:-1000] + bytes(1000))
    assert data(rows=[1, 2500])["label"].tolist() == [1, 2500]
    assert refusal(data, rows=[1999])[0].code == "integrity"


def test_a_body_can_read_a_batch(bench):
    body = f'return ctx.call("{dataset(bench)}", {{ split: "test", start: 1 }}).label;'
    fields = {"inputs": [], "outputs": COLUMNS[1:], "effects": []}
    ref = bench.write("reader", "webir.block.function", body, **fields)
    assert bench.workspace.run(ref).tolist() == [6, 7]


def test_wrong_calls_are_refused(bench):
    data = bench.workspace.load(dataset(bench, shard(0, 1) | {"label": np.int64([2**33])}))
    assert "row 3000 is outside" in refusal(data, rows=[3000])[0].message
    assert "row -1 is outside" in refusal(data, rows=[-1])[0].message
    assert "train" in refusal(data, attrs={"split": "dev"})[0].hint
    assert "doesn't fit i32" in refusal(data, attrs={"split": "test"})[0].message


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"test": {"x": X[:1]}}, "t.st has no tensor 'label'"),
        ({"test": shard(0, 2) | {"label": LABEL[:1]}}, "different lengths"),
        ({"test": shard(0, 1) | {"label": np.float32([1])}}, "F32, which can't become i32"),
        ({"test": shard(0, 1) | {"x": X[0, :1]}}, "[1, 20], not [rows, 10, 20]"),
        ({"outputs": [COLUMNS[1] | {"shape": [3]}]}, 'a shape of "..."'),
        ({"inputs": COLUMNS[1:]}, "can't set this field"),
    ],
)
def test_the_check_refuses_a_mismatch(bench, changes, cause):
    dataset(bench, **changes)
    (problem,) = refusal(bench.workspace.check)
    assert problem.code == "record" and cause in problem.message
