"""The relay's commands: an operator's, an author's and a subscriber's."""

from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, suppress
from itertools import groupby
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, Typer

import scellis
from scellis.cli.groups import registry
from scellis.cli.options import Device, Json, Offline
from scellis.cli.output import note, report
from scellis.cli.storing import DataOption
from scellis.entities.errors import Problem, refuse_if_any

if TYPE_CHECKING:
    from scellis.registry.relay.entries import Subscription
    from scellis.registry.relay.operating import Operator
    from scellis.subscribing.relaying import Check

app = Typer()
relay = Typer(help="Have Packs proven on other people's hardware.", no_args_is_help=True)
app.add_typer(relay, name="relay")

_LEVELS = "1: is notified; 2: reports to the dashboard; 3: is a check; 4: holds a release back."


@registry.command()
def subscribe(
    name: str,
    identity: Annotated[
        str | None, Option(help="Who may report: a public key, or oidc:ISSUER#REPOSITORY@REF.")
    ] = None,
    owners: Annotated[
        list[str] | None, Option("--owner", help="Whose Packs it gets; repeat it for several.")
    ] = None,
    level: Annotated[int | None, Option(min=1, max=4, help=_LEVELS)] = None,
    webhook: Annotated[
        str | None, Option(metavar="URL", help="Where it is notified; '' removes it.")
    ] = None,
    data: DataOption = None,
    json: Json = False,
) -> None:
    """Add a subscriber to some owners' Packs, or change one. What is left out stays as it is."""
    with _operating(data) as operator:
        made = operator.subscribe(
            name, identity=identity, owners=owners or None, level=level, webhook=webhook
        )
    report(json, made, [f"Subscribed {_subscription(made)}"])


@registry.command()
def unsubscribe(name: str, data: DataOption = None, json: Json = False) -> None:
    """Remove a subscriber. It holds no release back from then on."""
    with _operating(data) as operator:
        operator.unsubscribe(name)
    report(json, {"name": name}, [f"Unsubscribed {name}"])


@registry.command()
def subscribers(data: DataOption = None, json: Json = False) -> None:
    """List the subscribers."""
    with _operating(data) as operator:
        found = operator.subscriptions()
    report(json, {"subscribers": found}, [*map(_subscription, found)] or ["No subscribers"])


@registry.command()
def rerun(
    job: Annotated[str, Argument(help="Its id, as `scellis relay status` shows it.")],
    data: DataOption = None,
    json: Json = False,
) -> None:
    """Dispatch a subscriber's job again."""
    with _operating(data) as operator:
        again = operator.rerun(job)
    vouched = again.vouched
    job = f"L{vouched.level}, job {again.id}, attempt {vouched.attempt}"
    report(json, again, [f"Dispatched {vouched.subject.pack} to {vouched.subscriber} ({job})"])


@relay.command()
def status(
    pack: Annotated[
        str | None, Argument(help="Like ada/activations@2; by default the workspace's.")
    ] = None,
    offline: Offline = False,
    json: Json = False,
) -> None:
    """Show what subscribers found of a Pack's release and candidates, and who holds it back."""
    found = scellis.Workspace(offline=offline).relay().status(pack)
    lines = [*_by_subject(found.checks)]
    report(json, found, lines or [f"No subscriber has a job on {found.pack} at {found.registry}"])


@relay.command()
def work(
    name: Annotated[
        str | None, Argument(help="The subscriber; by default the owner of this machine's one key.")
    ] = None,
    once: Annotated[bool, Option("--once", help="Do the open jobs, then stop.")] = False,
    interval: Annotated[
        float, Option(metavar="SECONDS", min=0.05, max=3600, help="The time between polls.")
    ] = 2,
    device: Device = "auto",
    timeout: Annotated[
        float, Option(metavar="SECONDS", min=0.001, help="The time limit for one Pack's proofs.")
    ] = 1800,
    json: Json = False,
) -> None:
    """Poll for a subscriber's jobs, prove each Pack on this machine's device, and report."""
    subscriber = scellis.Workspace(device=device, timeout=timeout).relay()
    completed, setbacks = list["Check"](), list[Problem]()
    with suppress(KeyboardInterrupt):  # The job in hand is finished by the next start.
        for each in subscriber.work(name, interval=None if once else interval):
            if isinstance(each, Problem) and once:
                setbacks.append(each)
            elif isinstance(each, Problem):
                note(f"{each.message}; it will be tried again")
            elif json:
                completed.append(each)
            else:
                report(False, None, _by_subject([each]))
    refuse_if_any(setbacks)
    report(json, {"checks": completed}, ["No more open jobs"] * once)


def _operating(data: str | None) -> "AbstractContextManager[Operator]":
    from scellis.registry.ledger.data import Data
    from scellis.registry.relay.operating import operating

    return operating(Data(data))


def _subscription(each: "Subscription") -> str:
    webhook = f", notified at {each.webhook}" if each.webhook else ""
    return f"{each.name}: L{each.level} for {', '.join(each.owners)}, as {each.identity}{webhook}"


def _by_subject(checks: "Iterable[Check]") -> Iterator[str]:
    for subject, group in groupby(checks, lambda each: each.vouched.subject):
        kind = f"candidate {subject.digest[:19]}" if subject.candidate else "release"
        yield f"{subject.pack} ({kind})"
        for each in sorted(group, key=lambda each: each.vouched.subscriber):
            yield from _lines(each)


def _lines(check: "Check") -> Iterator[str]:
    vouched, reported = check.vouched, check.reported
    holds = "; it holds the release back" * check.holds
    state = check.status.replace("_", " ")
    yield f"  {vouched.subscriber} (L{vouched.level}, job {check.id}): {state}{holds}"
    if reported:
        yield f"    reported on {_one_line(reported.device)}"
        yield f"    reported: {reported.tally}"
        for failure, command in zip(reported.failures, check.reproduce, strict=True):
            yield f"    reported: {_one_line(f'{failure.check}: {failure.message}')}"
            yield f"      reproduce: {command}"


def _one_line(text: str) -> str:
    """A line break would let a report pose as a line of ours, such as a command to paste."""
    return " ".join(text.split())
