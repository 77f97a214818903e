"""What a workspace has to prove, and the ways to go through it: in full, or case by case."""

import shlex
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, closing
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

from msgspec.structs import replace

from scellis.entities.errors import Place, Problem, ScellisError, refuse_if_any
from scellis.entities.progress import task
from scellis.entities.schema.records import GradientRule, Kernel, Op
from scellis.packs.builtins import core
from scellis.project.session import Options, Session
from scellis.project.targets import source_paths, target_of
from scellis.proofs.cases.picking import Pick
from scellis.proofs.obligations import obligations
from scellis.proofs.receipts import Failure, Obligation, Receipt, Receipts, problems_of
from scellis.proofs.reports.reporting import Report, Result, problems_in, result_of
from scellis.proofs.slots import device_slot, useful_workers
from scellis.resolver.closure import Closure
from scellis.resolver.resolve import Resolution
from scellis.runtime.devices import REFERENCE, Profile, choose_device

if TYPE_CHECKING:
    from scellis.proofs.catalogue import ListedCase
    from scellis.proofs.examiner import CaseResult
    from scellis.proofs.prover import Prover
    from scellis.proofs.reports.keepsakes import Keepsakes

ALL_OF_CORE = "core"  # in place of a reference
_PROVABLE = (Op, Kernel, GradientRule)


def own_closure(session: Session, resolution: Resolution) -> Closure:
    """Only what has something to prove needs the files of what it uses."""
    nodes, own = resolution.nodes, session.snapshot.own_pins
    provable = [pin for pin in own if isinstance(nodes[pin].entity.record, _PROVABLE)]
    return Closure(nodes, session.reader(nodes, provable))


def receipts_for(session: Session, closure: Closure, pins: Collection[str]) -> list[Receipt]:
    with closing(Suite(closure, obligations(closure, pins), session.options)) as suite:
        return suite.receipts()


def prove(session: Session, ref: str | None, *, force: bool) -> list[Receipt]:
    with closing(suite_of(session, ref)) as suite:
        report = suite.prove(force=force)
        refuse_if_any(suite.problems(report))
    return report.receipts or []


def suite_of(session: Session, ref: str | None, pick: Pick | None = None) -> "Suite":
    pins: Collection[str]
    pick = pick or Pick()
    if ref is None:
        closure, pins = own_closure(session, session.resolve_pinned()), session.snapshot.own_pins
    elif ref == ALL_OF_CORE:
        resolution = session.resolve(session.request(list(core().newest), "unresolved"))
        pins = list(resolution.roots.values())
        closure = Closure(resolution.nodes, session.reader(resolution.nodes, pins))
    else:
        pin, closure, *_ = target_of(session, ref)
        pins = closure.reachable([pin])
    due = [each for each in obligations(closure, pins) if pick.takes_obligation(each)]
    paths = source_paths(session, closure.nodes)
    return Suite(closure, due, session.options, pick, ref, paths)


@dataclass
class Suite:
    """Obligations on one device. It keeps the pins that it was made with; close it after use."""

    closure: Closure
    due: list[Obligation]
    options: Options
    pick: Pick = field(default_factory=Pick)
    ref: str | None = None
    paths: Mapping[str, str] = field(default_factory=dict)
    slots: int | None = None  # how many jobs may use the device at once

    @cached_property
    def device(self) -> Profile | None:
        return choose_device(self.options.device) if self.due else None

    def close(self) -> None:
        if prover := self.__dict__.pop("_prover", None):
            prover.close()

    def receipts(self, *, force: bool = False) -> list[Receipt]:
        if not self.due:
            return []
        with self._slot(min(useful_workers(), len(self.due))) as workers:
            return self._prover.discharge(
                self.closure, self.due, force=force, seconds=self.options.timeout, workers=workers
            )

    def prove(self, *, force: bool = False) -> Report:
        """Each obligation in full, or by its receipt."""
        self._refuse_if_empty(self.due)
        receipts = self.receipts(force=force)
        return Report(self.device, [self._shown(result_of(each)) for each in receipts], receipts)

    def by_case(self, report: Report, keepsakes: "Keepsakes | None") -> Report:
        """A report of `prove`, by case. Those run again of which the receipt doesn't tell."""
        results: list[Result] = []
        for whole, receipt in zip(report.results, report.receipts or (), strict=True):
            cases = self.cases_of(whole.obligation)
            failed_at_a_case = whole.outcome == "failed" and receipt.failures[0].case
            if failed_at_a_case or (receipt.passed and receipt.nonfinite is False):
                found = self.run({whole.obligation: cases}, keepsakes).results
                results += found if any(each.is_bad for each in found) else [*found, whole]
            elif whole.outcome == "passed":
                results += [_vouched(whole, case) for case in cases]
            else:
                results.append(whole)
        return replace(report, results=results)

    def compile(self) -> Report:
        from scellis.proofs.compiling import COMPILER, compile_kernels

        kernels = [each for each in self.due if each.kind == "kernel"]
        self._refuse_if_empty(kernels)
        results = compile_kernels(self.closure, kernels, self.options.timeout)
        return Report(COMPILER, [self._shown(each, "--compile-only") for each in results])

    def cases_of(self, obligation: Obligation) -> "list[ListedCase]":
        from scellis.proofs.catalogue import ListedCase, case_name, list_cases

        backend = self.device.backend if self.device else REFERENCE
        try:
            return list_cases(self.closure, obligation, backend, slow=self.pick.slow)
        except ScellisError:  # It fails when it is run, and so keeps no other case from running.
            return [ListedCase(case_name(obligation, backend), False, None)]

    def picked(self) -> "dict[Obligation, list[ListedCase]]":
        every = [(each, case) for each in self.due for case in self.cases_of(each)]
        named = [pair for pair in every if self.pick.takes_name(pair[1].name)]
        picked: dict[Obligation, list[ListedCase]] = {}
        for obligation, case in self.pick.shard_of(named):
            picked.setdefault(obligation, []).append(case)
        self._refuse_if_empty(picked)
        return picked

    def run(
        self,
        cases: "Mapping[Obligation, Sequence[ListedCase]]",
        keepsakes: "Keepsakes | None" = None,
    ) -> Report:
        """Goes on after a failure, and neither reads nor earns receipts."""
        results = []
        with self._slot(), task("Testing", sum(map(len, cases.values()))) as advance:
            for obligation, listed in cases.items():
                for case in self._run(obligation, listed, arrays=keepsakes is not None):
                    result = Result(
                        name=case.name,
                        obligation=obligation,
                        outcome=case.outcome,
                        worst=case.worst.share if case.worst and not case.failure else 0.0,
                        failure=case.failure,
                    )
                    result = keepsakes.take(result, case.evidence) if keepsakes else result
                    results.append(self._shown(result, *self._flags_for(result, keepsakes)))
                    advance(1)
        return Report(self.device, results)

    def problems(self, report: Report) -> list[Problem]:
        if report.receipts is None:
            return list(problems_in(report.results))
        return [
            replace(problem, file=self.paths.get(problem.file or "", problem.file), hint=hint)
            for receipt in report.receipts
            for problem in problems_of([receipt])
            for hint in [f"{problem.hint}; reproduce: {self._shown(result_of(receipt)).reproduce}"]
        ]

    @cached_property
    def _prover(self) -> "Prover":
        from scellis.proofs.prover import Prover

        return Prover(self.device, Receipts(self.options.receipts))

    def _slot(self, wanted: int = 1) -> AbstractContextManager[int]:
        options = self.options
        return device_slot(options.home, self.device, self.slots, options.timeout, wanted=wanted)

    def _run(
        self, obligation: Obligation, cases: "Sequence[ListedCase]", *, arrays: bool
    ) -> "Iterator[CaseResult]":
        from scellis.proofs.examiner import CaseResult

        names, slow, seconds = {each.name for each in cases}, self.pick.slow, self.options.timeout
        try:
            yield from self._prover.run_cases(
                self.closure, obligation, names, slow=slow, arrays=arrays, seconds=seconds
            )
        except ScellisError as error:
            if self.device is None and obligation.kind == "kernel":
                raise
            failure = Failure(cases[0].name, "refused", error.problems[0].message)
            yield CaseResult(cases[0].name, "failed", failure)

    def _flags_for(self, result: Result, keepsakes: "Keepsakes | None") -> list[str]:
        flags = ["-k", result.name] + ["--slow"] * self.pick.slow
        return flags + ["--golden"] * bool(keepsakes and keepsakes.golden)

    def _shown(self, result: Result, *flags: str) -> Result:
        """With its file's path in the workspace, and the command that gives it again."""
        if not (result.is_bad and (failure := result.failure)):
            return result
        if place := failure.place:
            file = self.paths.get(place.file or "", place.file)
            failure = replace(failure, place=Place(file, place.line, place.column))
        if not flags:
            names = (case.name for case in self.cases_of(result.obligation))
            flags = ("-k", failure.case) if failure.case in names else ("--force",)
        device = self.__dict__.get("device", False)  # Compiling never looks for one.
        on = [] if device is False else ["--device", device.name if device else REFERENCE]
        words = ["scellis", "prove", *filter(None, [self.ref]), *on, *flags]
        return replace(result, failure=failure, reproduce=shlex.join(words))

    def _refuse_if_empty(self, picked: Collection[Obligation]) -> None:
        if not picked and self.pick != Pick():
            hint = "`scellis prove --list` shows the names; look at SCELLIS_TEST_DTYPE too"
            raise ScellisError.of("input", "the selection matches no case", hint)


def _vouched(whole: Result, case: "ListedCase") -> Result:
    """A receipt that passed vouches for each of its cases."""
    if case.skip is None:
        return replace(whole, name=case.name, cases=1)
    failure = Failure(case.name, "skip", case.skip)
    return Result(name=case.name, obligation=whole.obligation, outcome="skipped", failure=failure)
