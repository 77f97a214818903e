"""`upgrade` on random graphs and crafted histories, with a registry in memory."""

import tempfile
from pathlib import Path
from unittest import mock

import networkx as nx
import pytest
from hypothesis import given
from hypothesis import strategies as st

import scellis

from support.authoring import block, refusal
from support.closures import write_files
from support.resolving import Shelf, draft


class Registry(Shelf):
    def close(self):
        pass


def serving(shelf):
    return mock.patch("scellis.project.session.Registries", lambda *_, **__: shelf)


def workspace(folder, calls, **fields):
    write_files(folder / "entities", block("user/me/main", calls, **fields))
    return scellis.Workspace(write_files(folder, {"scellis.toml": ""}))


@given(st.data())
def test_upgrading_one_moves_only_it_and_what_it_needs(data):
    names = [f"user/o/n{number}" for number in range(data.draw(st.integers(1, 8)))]
    shelf, graph = Registry(), nx.DiGraph()

    def release(version):
        for position, name in enumerate(names):
            calls = (
                data.draw(st.sets(st.sampled_from(names[:position]), max_size=3))
                if position
                else ()
            )
            graph.add_node(pin := f"{name}@{version}")
            graph.add_edges_from((pin, shelf.newest[callee]) for callee in calls)
            shelf.publish(draft(name, sorted(calls), version=version))

    release(1)
    called = sorted(data.draw(st.sets(st.sampled_from(names), min_size=1)))
    chosen = data.draw(st.sampled_from(called))
    with serving(shelf), tempfile.TemporaryDirectory() as folder:
        app = workspace(Path(folder), called)
        before = app.lock().entities
        for pin in list(shelf.releases):
            shelf.grant(pin, "verified")
        release(2)
        after = app.upgrade(chosen, yes=True).entities
        assert not app.lock().changed
    roots = [f"{name}@{2 if name == chosen else 1}" for name in called]
    assert set(after) - {"user/me/main@1"} == {*roots}.union(
        *(nx.descendants(graph, r) for r in roots)
    )
    for pin in before.keys() & after.keys():
        assert after[pin].trust == before[pin].trust or after[pin].id == chosen


@pytest.mark.parametrize(
    ("tier", "signer", "calls", "cause"),
    [
        ("community", "first", [], "LOWER TRUST: verified -> community"),
        ("verified", "first", ["user/o/low"], "LOWER TRUST: verified -> community"),
        ("verified", "second", [], "DIFFERENT SIGNER: second"),
    ],
)
def test_lower_trust_or_another_signer_needs_a_yes(tmp_path, tier, signer, calls, cause):
    shelf = Registry()
    shelf.publish(draft("user/o/low"))
    shelf.publish(draft("user/o/lib"), "verified", signer="first")
    with serving(shelf):
        app = workspace(tmp_path, ["user/o/lib"])
        app.lock()
        shelf.publish(draft("user/o/lib", calls, version=2), tier, signer=signer)
        (problem,) = refusal(app.upgrade)
        assert problem.code == "consent" and cause in problem.message
        assert "user/o/lib@2" in app.upgrade(yes=True).entities


def test_other_pins_of_that_name_do_not_mask_a_new_effect(tmp_path):
    shelf = Registry()
    shelf.publish(draft("user/o/lib"))
    with serving(shelf):
        workspace(tmp_path, ["user/o/lib"]).lock()
        shelf.publish(draft("user/o/lib", effects=["net"], version=2))
        app = workspace(tmp_path, ["user/o/lib", "user/o/lib@1", "user/o/lib@2"], effects=["net"])
        app.lock()
        assert "NEW EFFECTS: net" in refusal(app.upgrade)[0].message


def test_only_upgrade_takes_a_tier_that_rose(tmp_path):
    shelf = Registry()
    shelf.publish(draft("user/o/lib"))
    with serving(shelf):
        app = workspace(tmp_path, ["user/o/lib"])
        app.lock()
        shelf.grant("user/o/lib@1", "verified")
        assert not app.lock(check=True).changed
        (change,) = app.upgrade().changes
    assert str(change) == "Updated user/o/lib@1 (trust: community -> verified)"
