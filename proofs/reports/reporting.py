"""What a run of proofs found, as values and as lines for people."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Literal

from msgspec import Struct

from scellis.entities.errors import Place, Problem
from scellis.proofs.receipts import Failure, Obligation, Outcome, Receipt
from scellis.runtime.devices import REFERENCE, Profile

_SHOWN = 5  # failures of one cause
_CAVEAT = "The gradient check is necessary, not a formal proof."


class Result(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Of one case, or of a whole obligation."""

    name: str
    obligation: Obligation
    outcome: Outcome | Literal["compiled"]
    cases: int = 1
    worst: float = 0.0
    failure: Failure | None = None
    reproduce: str | None = None
    plot: str | None = None

    @property
    def is_bad(self) -> bool:
        return self.outcome in ("failed", "interrupted")

    @property
    def details(self) -> list[str]:
        assert self.failure
        place = f"{self.failure.place}: " if self.failure.place else ""
        more = {"reproduce": self.reproduce, "plot": self.plot}.items()
        return [place + self.failure.message, *(f"{key}: {text}" for key, text in more if text)]


class Report(Struct, frozen=True, omit_defaults=True):
    device: Profile | None
    results: list[Result]
    receipts: list[Receipt] | None = None  # None where nothing was proven in full


def result_of(receipt: Receipt) -> Result:
    return Result(
        name=str(receipt.obligation),
        obligation=receipt.obligation,
        outcome=receipt.outcome,
        cases=receipt.cases,
        worst=receipt.worst,
        failure=None if receipt.passed else receipt.failures[0],
    )


def describe_device(device: Profile | None) -> str:
    if device is None:
        return f"{REFERENCE}: the NumPy oracle"
    features = ", ".join(device.features) or "no optional features"
    return f"{device.name}: {device.adapter}; {device.driver}; {features}"


def problems_in(results: Iterable[Result]) -> Iterator[Problem]:
    """One for each obligation that has a bad result."""
    for obligation, group in _by_obligation(each for each in results if each.is_bad).items():
        failure, more = group[0].failure, f" (and {len(group) - 1} more)" * (len(group) > 1)
        assert failure
        message, hint = f"{obligation}: {failure}{more}", f"reproduce: {group[0].reproduce}"
        yield (failure.place or Place()).problem("conformance", message, hint)


def lines_of(results: Sequence[Result]) -> Iterator[str]:
    """An obligation's only failure is left to its error, which tells all of it but a plot."""
    causes = defaultdict(list)
    for obligation, group in _by_obligation(results).items():
        yield _summary(obligation, group)
        bad = [each for each in group if each.is_bad]
        for each in bad:
            if each.failure and (len(bad) > 1 or each.plot):
                causes[each.failure.cause].append(each)
    for cause, group in causes.items():
        yield from ("", f"{cause} ({len(group)})")
        for each in group[:_SHOWN]:
            yield f"  {(each.failure and each.failure.case) or each.name}"
            yield from (f"    {line}" for line in each.details)
        if len(group) > _SHOWN:
            yield f"  and {len(group) - _SHOWN} more, which --json and --junit give"
    yield from [""] * bool(causes)


def notes_of(report: Report) -> Iterator[str]:
    for receipt in report.receipts or ():
        for skip in receipt.skips:
            if "::" not in skip.case:  # The others are the names of the cases that these take.
                yield f"{receipt.obligation} skips {skip.case}: {skip.reason}"
        if receipt.passed and receipt.nonfinite is not None:
            verb = "handles" if receipt.nonfinite else "mishandles, and so is never given,"
            yield f"{receipt.obligation} {verb} infinities, NaN and enormous values"
        if receipt.passed and receipt.overflows:
            yield f"{receipt.obligation} can leave the range of f32, so runs check its inputs"
        for each in receipt.overreaches:
            yield f"{receipt.obligation} failed a run's proof at {each.extent}: {each.failure}"
    if any(each.obligation.kind == "gradient" for each in report.results):
        yield _CAVEAT


def _summary(obligation: Obligation, group: Sequence[Result]) -> str:
    outcomes, cases = Counter(each.outcome for each in group), sum(each.cases for each in group)
    outcome = next(each for each in _WORST_FIRST if each in outcomes)
    head = f"{outcome}: {obligation}"
    if outcome == "skipped" and group[0].failure:
        return f"{head}: {group[0].failure.message}"
    if len(outcomes) > 1:
        return f"{head}, {', '.join(f'{count} {each}' for each, count in outcomes.items())}"
    if outcome != "passed":
        return head
    worst = max(each.worst for each in group)
    return f"{head}, {cases:,} case{'s' * (cases != 1)}, worst error {worst:.2f} of the bound"


_WORST_FIRST = ("failed", "interrupted", "passed", "compiled", "skipped")


def _by_obligation(results: Iterable[Result]) -> dict[Obligation, list[Result]]:
    groups = defaultdict(list)
    for each in results:
        groups[each.obligation].append(each)
    return groups
