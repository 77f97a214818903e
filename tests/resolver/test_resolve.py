import networkx as nx
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec import structs

from scellis.entities.trust import RANK
from scellis.resolver.lockfile import format_lock, parse_lock

from support.authoring import refusal
from support.resolving import Shelf, draft, locked

EFFECTS = ["clock", "net", "random"]


@st.composite
def graphs(draw):
    """A graph without cycles. Nodes below `published` are in the registry."""
    graph = nx.DiGraph(published=draw(st.integers(0, 8)))
    for node in range(draw(st.integers(1, 14))):
        effects = draw(st.sets(st.sampled_from(EFFECTS), max_size=1))
        graph.add_node(node, effects=effects, tier=draw(st.sampled_from(["community", "verified"])))
        if node:
            callees = draw(st.sets(st.integers(0, node - 1), max_size=3))
            graph.add_edges_from((node, callee) for callee in callees)
    return graph


def name(node):
    return f"user/o/n{node}"


def below(graph, node):
    return {node, *nx.descendants(graph, node)}


def effects_of(graph, node):
    return sorted(set().union(*(graph.nodes[each]["effects"] for each in below(graph, node))))


def world(graph):
    shelf, drafts = Shelf(), []
    for node, facts in graph.nodes.items():
        calls = [name(callee) for callee in graph[node]]
        if node < graph.graph["published"]:
            # The resolver must find the union itself, so these declare only their own.
            shelf.publish(draft(name(node), calls, sorted(facts["effects"])), facts["tier"])
        else:
            drafts.append(draft(name(node), calls, effects_of(graph, node)))
    return drafts, shelf


@given(graphs())
def test_closure_effects_and_trust_equal_networkx(graph):
    published = graph.graph["published"]
    lock = locked(*world(graph))
    closure = set().union(*(below(graph, node) for node in graph if node >= published))
    assert set(lock) == {f"{name(node)}@1" for node in closure}
    for node in closure:
        tiers = [graph.nodes[each]["tier"] for each in below(graph, node) if each < published]
        entry = lock[f"{name(node)}@1"]
        assert list(entry.effects) == effects_of(graph, node)
        assert entry.min_trust == min(tiers, key=RANK.get, default=None)


@given(graphs())
def test_locking_is_a_fixed_point_whatever_the_order(graph):
    drafts, shelf = world(graph)
    text = format_lock(locked(drafts, shelf))
    assert format_lock(locked(drafts[::-1], shelf)) == text
    assert format_lock(locked(drafts, shelf, parse_lock(text))) == text


@given(graphs(), st.data())
def test_every_cycle_is_refused_with_a_true_path(graph, data):
    top = data.draw(st.sampled_from(sorted(graph)))
    graph.add_edge(data.draw(st.sampled_from(sorted(below(graph, top)))), top)
    graph.graph["published"] = 0
    (problem,) = refusal(locked, *world(graph))
    path = problem.message.splitlines()[0].partition(": ")[2].split(" -> ")
    nodes = [int(each.removeprefix("user/o/n")) for each in path]
    assert problem.code == "cycle" and nodes[0] == nodes[-1] and nx.is_path(graph, nodes)


def test_a_deep_chain_needs_no_recursion():
    drafts = [draft(name(node), [name(node + 1)] * (node < 2999)) for node in range(3000)]
    assert len(locked(drafts, Shelf())) == 3000


@pytest.fixture
def shelf():
    shelf = Shelf()
    shelf.publish(draft("user/o/leaf", effects=["net"]))
    shelf.publish(draft("user/o/lib", ["user/o/leaf"], ["net"]))
    return shelf


APP = draft("user/me/app", ["user/o/lib"], ["net"])


def test_a_newer_version_or_tier_moves_nothing(shelf):
    lock = locked([APP], shelf)
    shelf.publish(draft("user/o/lib", version=2))
    shelf.grant("user/o/lib@1", "verified")
    assert locked([APP], shelf, lock) == lock
    assert "user/o/lib@2" in locked([APP], shelf)


def test_a_renamed_bumped_or_new_caller_gets_the_held_pin(shelf):
    lock = locked([APP], shelf)
    shelf.publish(draft("user/o/lib", version=2))
    other = draft("user/me/other", ["user/o/lib"], ["net"], version=7)
    assert set(locked([other], shelf, lock)) == {"user/me/other@7", "user/o/lib@1", "user/o/leaf@1"}


def test_several_versions_stand_together_and_unused_entries_go(shelf):
    shelf.publish(draft("user/o/lib", version=2))
    lock = locked([draft("user/me/app", ["user/o/lib@1", "user/o/lib"], ["net"])], shelf)
    assert {"user/o/lib@1", "user/o/lib@2"} < set(lock)
    assert set(locked([draft("user/me/app")], shelf, lock)) == {"user/me/app@1"}


def test_two_digests_for_one_pin_are_a_conflict(shelf):
    (problem,) = refusal(locked, [APP, draft("user/o/leaf")], shelf)
    assert problem.code == "conflict" and "user/o/leaf@1" in problem.message


@pytest.mark.parametrize(
    "change",
    [
        {"digest": "sha256:" + "0" * 64},
        {"trust": "verified"},
        {"effects": ()},
        {"pack": "other/pack@1"},
        {"source": "core"},
        {"uses": {"a": "core/a@1"}},
    ],
    ids=lambda change: next(iter(change)),
)
@pytest.mark.parametrize("pin", ["user/o/lib@1", "user/o/leaf@1"])
def test_an_edited_entry_grants_nothing(shelf, pin, change):
    lock = dict(locked([APP], shelf))
    lock[pin] = structs.replace(lock[pin], **change)
    (problem,) = refusal(locked, [APP], shelf, lock)
    assert problem.code == "integrity" and pin in problem.message


def test_an_edited_use_cannot_redirect_a_call(shelf):
    lock = dict(locked([APP], shelf))
    app = lock["user/me/app@1"]
    lock[app.pin] = structs.replace(app, uses={"user/o/lib": "user/o/leaf@1"})
    assert refusal(locked, [APP], shelf, lock)[0].code == "integrity"


@pytest.mark.parametrize(
    ("text", "code"),
    [("format = 2", "stale-lock"), ("format = 1\n[[entity]]", "integrity"), ("[", "integrity")],
)
def test_an_unreadable_lock_is_refused(text, code):
    (problem,) = refusal(parse_lock, text)
    assert (problem.code, problem.file) == (code, "scellis.lock")


def test_a_published_name_cannot_write_lines_into_the_lock(shelf):
    entry = locked([APP], shelf)["user/o/lib@1"]
    odd = structs.replace(entry, uses={'a" = "b" }\ntrust = "official"\n#': "user/o/leaf@1"})
    assert refusal(format_lock, {odd.pin: odd})[0].code == "integrity"


def test_a_long_lock_reads_back_whole_and_a_fault_has_its_line():
    lock = locked([draft(name(node)) for node in range(1200)], Shelf())
    assert parse_lock(text := format_lock(lock)) == lock
    assert f"line {text.count(chr(10)) + 1}" in refusal(parse_lock, text + "= 1")[0].message
