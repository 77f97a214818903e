"""A subscriber's verdict on someone else's Pack. The receipts that come with it are never read."""

from collections.abc import Collection, Iterable
from contextlib import closing
from typing import IO

from scellis.authoring.proving import Suite
from scellis.entities.blobs import Blob, Blobs
from scellis.entities.errors import ScellisError, refuse_if_any
from scellis.packs.archive import read_pack
from scellis.packs.gates import file_problems
from scellis.packs.pack import Pack
from scellis.project.session import Session
from scellis.proofs.obligations import obligations
from scellis.proofs.receipts import Receipt
from scellis.proofs.reports.reporting import describe_device, result_of
from scellis.registry.client.registries import Registries
from scellis.registry.protocol import relay
from scellis.registry.protocol.relay import Failure, Job, Reported, Subject
from scellis.resolver.closure import Closure, Member, add_up
from scellis.runtime.devices import Profile


def judge(session: Session, job: Job, archive: IO[bytes], device: Profile) -> Reported:
    """Raises where the fault is the registry's or this machine's, which is no verdict."""
    subject = job.vouched.subject
    try:
        pack = _opened(archive, subject)
    except ScellisError as error:
        return broken(subject, device, "integrity", error.problems[0].message)
    if not subject.candidate and session.registries.pack_digest(subject.pack) != pack.digest:
        message = f"the registry's log doesn't have {subject.pack} as {pack.digest}"
        raise ScellisError.of("integrity", message, "tell its operator")
    closure = _closure(pack, session.registries)
    try:
        return _proven(session, pack, closure, device, force=job.vouched.attempt > 1)
    except OSError:
        raise
    except Exception as error:  # Whatever one Pack does to the prover, the next gets its turn.
        return broken(subject, device, "crash", str(error))


def broken(subject: Subject, device: Profile, check: str, message: str) -> Reported:
    """A failure of the Pack as a whole."""
    failure = _failure(subject.pack, check, message)
    return Reported("failed", _described(device), failures=(failure,))


def _opened(archive: IO[bytes], subject: Subject) -> Pack:
    pack = read_pack(archive)
    if (pack.manifest.pin, pack.digest) != (subject.pack, subject.digest):
        message = f"the archive holds {pack.manifest.pin} as {pack.digest}, not the job's Pack"
        raise ScellisError.of("integrity", message)
    refuse_if_any(file_problems(pack))
    return pack


def _closure(pack: Pack, registries: Registries) -> Closure:
    """What the Pack uses is verified against the log, and against the digests that it names."""
    needs = {pin for entity in pack.entities.values() for pin in entity.needs}
    found, _ = registries.install({}, needs - pack.entities.keys())
    members = {pin: Member.of(release) for pin, release in found.releases.items()}
    members |= {
        pin: Member(entity, "file", pack.manifest.pin, "unverified")
        for pin, entity in pack.entities.items()
    }
    own = pack.file_names

    def open_file(digest: str) -> Blob:
        return pack.open(digest) if digest in own else registries.open(digest)

    return Closure(add_up(members), Blobs(open_file))


def _proven(
    session: Session, pack: Pack, closure: Closure, device: Profile, *, force: bool
) -> Reported:
    with closing(Suite(closure, obligations(closure, pack.entities), session.options)) as suite:
        suite.device = device
        receipts = suite.receipts(force=force)
        failures = list(_failures(suite, receipts))
    kernels = [each for each in receipts if each.obligation.kind == "kernel"]
    if kernels and not failures and not any(each.passed for each in kernels):
        return Reported("unproven", _described(device))
    return Reported(
        "failed" if failures else "passed",
        _described(device),
        passed=len(_sound(receipts).intersection(pack.entities)),
        failed=len({each.entity for each in failures}),
        failures=tuple(failures[: relay.FAILURES]),
    )


def _sound(receipts: Collection[Receipt]) -> set[str | None]:
    """The entities that passed a proof and failed none. What the device can't run is neither."""

    def about(chosen: Iterable[Receipt]) -> set[str | None]:
        return {pin for each in chosen for pin in (each.obligation.op, each.obligation.subject)}

    bad = (each for each in receipts if result_of(each).is_bad)
    return about(each for each in receipts if each.passed) - about(bad)


def _failures(suite: Suite, receipts: Iterable[Receipt]) -> Iterable[Failure]:
    """Each names the entity that `scellis prove` has to be given to come to that proof."""
    for result in map(result_of, receipts):
        if result.is_bad and result.failure:
            due, case = result.obligation, result.failure.case
            through_op = due.subject in suite.closure.nodes[due.op].entity.needs
            entity = due.op if through_op else due.subject or due.op
            message = f"{due}: {result.failure.message}"
            listed = any(each.name == case for each in suite.cases_of(due))
            yield _failure(entity, result.failure.cause, message, case if listed else None)


def _failure(entity: str, check: str, message: str, case: str | None = None) -> Failure:
    return Failure(
        entity=entity,
        check=check[: relay.LINE_LENGTH],
        case=case and case[: relay.LINE_LENGTH],
        message=message[: relay.MESSAGE_LENGTH],
    )


def _described(device: Profile) -> str:
    return describe_device(device)[: relay.LINE_LENGTH]
