"""`tree` and `why` on the workspace's own entities and core."""

import json
import re
from collections import Counter

import networkx as nx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import scellis
from scellis.cli import drawing
from scellis.dependencies.inspecting import MOST_CHAINS, Edge, Graph, Vertex

from support.authoring import block, block_record, edit
from support.closures import write_files


def write(folder, calls, effects=()):
    """`calls` maps each block's last name to those that it calls."""
    files, records = {}, []
    for name, callees in calls.items():
        refs = [each if "/" in each else f"user/me/{each}" for each in callees]
        files[f"{name}.js"] = block(f"user/me/{name}", refs)[f"{name}.js"]
        records.append(block_record(f"user/me/{name}", effects=["net"] * (name in effects)))
    write_files(folder / "entities", files | {"all.yaml": json.dumps(records)})
    return write_files(folder, {"scellis.toml": ""})


def pin(name):
    return f"user/me/{name}@1"


@st.composite
def dags(draw):
    size = draw(st.integers(1, 9))
    pairs = [(a, b) for a in range(size) for b in range(a) if draw(st.booleans())]
    graph = nx.empty_graph([f"e{each}" for each in range(size)], nx.DiGraph)
    graph.add_edges_from((f"e{a}", f"e{b}") for a, b in pairs)
    return graph, draw(st.sampled_from(sorted(graph)))


@settings(max_examples=30)
@given(dags())
def test_answers_equal_those_of_networkx(tmp_path_factory, case):
    graph, name = case
    netted = {name, *nx.ancestors(graph, name)}
    workspace = scellis.Workspace(write(tmp_path_factory.mktemp("w"), graph.adj, netted))
    graph, target = nx.relabel_nodes(graph, pin), pin(name)
    above = graph.subgraph(map(pin, netted))
    below = graph.subgraph({target, *nx.descendants(graph, target)})
    answers = [workspace.why(target), workspace.why(effect="net")]
    for answer, true in [
        (workspace.tree(), graph),
        (workspace.tree(invert=True), graph),
        (workspace.tree(target), below),
        (workspace.tree(target, invert=True), above),
        *((each, above) for each in answers),
    ]:
        assert sorted(node.ref for node in answer.nodes) == sorted(true)
        assert sorted((edge.user, edge.used) for edge in answer.edges) == sorted(true.edges)
        assert len([*drawing.as_text(answer)]) == len(answer.roots) + len(true.edges)
    for answer in answers:
        paths = [[step.ref for step in chain] for chain in answer.chains]
        assert all(nx.is_simple_path(graph, path) and path[-1] == target for path in paths)
        if not answer.more:
            assert {path[0] for path in paths} == {k for k in above if not above.in_degree(k)}
            assert {path[-2] for path in paths if path[1:]} == set(graph.predecessors(target))
    for depth in range(3):
        near = nx.single_source_shortest_path_length(graph, target, depth)
        lines = drawing.as_text(drawing.within(workspace.tree(target), depth), shallowest=True)
        shown = [(line.index("user/") // 4, line.split("── ")[-1].split()[0]) for line in lines]
        assert {ref: level for level, ref in sorted(shown, reverse=True)} == near


def test_a_shared_part_unfolds_once(folder, look):
    write(folder, {"top": ["a", "b"], "a": ["c"], "b": ["c"], "c": ["core/exp"]}, ["top", "b"])
    assert look.text("tree").splitlines() == [
        "user/me/top@1 (workspace, min official; net)",
        "├── user/me/a@1 (workspace, min official)",
        "│   └── user/me/c@1 (workspace, min official)",
        "│       └── core/exp@1 (official)",
        "└── user/me/b@1 (workspace, min official; net)",
        "    └── user/me/c@1 (workspace, min official) (*)",
    ]
    assert look.text("tree", "--invert").startswith("core/exp@1 (official)\n└── user/me/c@1")
    assert len(look.json("tree", "--depth", "1")["nodes"]) == 3


def test_a_backward_block_is_no_call(folder, look):
    write_files(folder / "entities", block("user/me/top", body="return ctx.tensor.matmul(x, x);"))
    edges = look.json("tree")["edges"]
    [backward] = [e["to"] for e in edges if (e["from"], e["kind"]) == ("core/matmul@1", "backward")]
    assert {"from": backward, "to": "core/matmul@1", "kind": "call"} in edges
    assert f"[backward] {backward}" in look.text("tree")
    assert "[as backward] core/matmul@1" in look.text("tree", "--invert")
    assert "-.->|backward|" in look.text("tree", "--format", "mermaid")
    assert "style=dashed" in look.text("tree", "--format", "dot")
    assert len(look.json("why", "matmul")["chains"]) == 1


def test_stacked_diamonds_past_the_recursion_limit_stay_small(folder, look):
    calls = {"n600": []}
    for i in range(600):
        calls |= {f"n{i}": [f"l{i}", f"r{i}"], f"l{i}": [f"n{i + 1}"], f"r{i}": [f"n{i + 1}"]}
    write(folder, calls, calls)
    lines = look.text("tree").splitlines()
    cuts = Counter(line.endswith("(continued below)") for line in lines)
    assert cuts[False] == 1 + 4 * 600 and max(map(len, lines)) < 120
    assert cuts[True] == sum(line.startswith("... ") for line in lines) > 0
    for question in (["user/me/n600"], ["--effect", "net"]):
        lines = look.text("why", *question).splitlines()
        assert len(lines) == 2 * 21 and "  ... 1,181 more" in lines
        assert lines[-1].startswith("  -> user/me/n600@1")


def test_why_lists_a_bounded_number_of_chains(folder, look):
    write(folder, {f"t{i}": ["base"] for i in range(30)} | {"base": []})
    answer = look.json("why", "user/me/base")
    assert (len(answer["chains"]), answer["more"], len(answer["edges"])) == (MOST_CHAINS, True, 30)


def test_why_names_the_line_of_each_call_and_of_requires(folder, look):
    write(folder, {"top": ["a", "core/exp"], "a": [], "other": ["a"]}, ["top", "a", "other"])
    write_files(folder, {"scellis.toml": '[requires]\n"core/exp" = 1\n'})
    assert look.text("why", "exp").splitlines() == [
        "core/exp@1 (official)  [requires] at scellis.toml:2",
        "user/me/top@1 (workspace, min official; net)",
        "  -> core/exp@1 (official)  at entities/top.js:2",
    ]
    [chain] = look.json("why", "user/me/other", "--effect", "net")["chains"]
    assert [step["ref"] for step in chain] == [pin("other"), pin("a")]
    assert "doesn't have the effect clock" in look.text("why", "--effect", "clock")
    assert look.json("why", "exp", "--effect", "net")["chains"] == []


@pytest.mark.parametrize(
    ("arguments", "status", "code"),
    [
        (["why"], 2, "input"),
        (["why", "--effect", "gpu"], 2, "input"),
        (["why", "No/such"], 1, "input"),
        (["why", "user/me/top@2"], 1, "unresolved"),
        (["tree", "tanh"], 1, "unresolved"),
        (["tree", "--locked"], 1, "stale-lock"),
        (["info", "nosuch"], 1, "unresolved"),
    ],
)
def test_refusals(folder, look, arguments, status, code):
    write(folder, {"top": []})
    assert look.json(*arguments, status=status)["errors"][0]["code"] == code


def test_the_files_count_and_not_what_the_lock_claims(folder, look):
    scellis.Workspace(write(folder, {"top": []}, ["top"])).lock()
    edit(folder / "scellis.lock", '["net"]', "[]")
    assert look.json("tree")["nodes"][0]["effects"] == ["net"]
    assert "`effects`" in look.json("audit")["stale_lock"]
    assert look.json("tree", "--locked", status=1)["errors"][0]["code"] == "stale-lock"


def test_odd_names_stay_inside_their_labels():
    odd = 'user/_a_/x"]\n<b>&lt;\\\x1b@1'
    nodes = [Vertex(ref, "", "registry", "community", None, (), False, None) for ref in (odd, "y")]
    graph = Graph([odd], nodes, [Edge(odd, "y", "call")], False)
    assert all(line.isprintable() for line in drawing.as_text(graph))
    mermaid, dot = [*drawing.as_mermaid(graph)][1], [*drawing.as_dot(graph)][3]
    assert re.fullmatch(r'  n0\["([a-z0-9/@;]|#\d+;)+<br>community"\]', mermaid)
    assert re.fullmatch(r'  n0 \[label="([^"\\&\n]|\\["\\n]|&amp;)+"\];', dot)
