"""The quick form of scripts/fuzz-parsers: its targets and mutations, seeded, without coverage."""

import random
import re
from contextlib import suppress

import pytest

from scellis.entities.errors import ScellisError

from support.parser_inputs import Mutator, bundle, unbundle
from support.parser_targets import TARGETS, Target
from support.parser_trials import finding, growth_finding

TRIES = 150


@pytest.mark.parametrize("name", TARGETS)
def test_a_mutated_input_is_taken_or_refused(name):
    target, rng = TARGETS[name], random.Random(1)
    mutator = Mutator(seeds := target.seeds(), target.focus)
    for _ in range(TRIES):
        files = mutator.mutated(rng.choice(seeds), rng)
        assert not (found := finding(target, files)), f"{files}\n{found.report}"


@pytest.mark.parametrize("name", TARGETS)
def test_seeds_get_through_their_target(name):
    """Else the mutations would all stop at the first check."""
    seeds, taken = TARGETS[name].seeds(), 0
    for files in seeds[:: len(seeds) // 12 or 1]:
        assert unbundle(bundle(files)) == files
        with suppress(ScellisError):
            TARGETS[name].run(files)
            taken += 1
    assert taken >= 3


def test_an_exception_and_a_hang_are_findings(monkeypatch):
    monkeypatch.setattr("support.parser_trials.CPU_SECONDS", 0.05)
    assert finding(Target(lambda files: files["x"], list), {}).kind.startswith("KeyError")
    hanging = Target(lambda _: re.match("(a+)+b", "a" * 99), list)
    assert finding(hanging, {}).kind.startswith("_Hang")


@pytest.mark.parametrize(("power", "found"), [(1, False), (2, True)])
def test_quadratic_time_is_a_finding(monkeypatch, power, found):
    clock = [0]

    def spend(files):
        clock[0] += len(files["x"]) ** power

    monkeypatch.setattr("time.process_time", lambda: clock[0])
    assert bool(growth_finding(Target(spend, list), lambda size: {"x": bytes(size)})) == found
