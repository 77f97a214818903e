"""Whether a report counts: the allow-list, the level and the state machine. No I/O."""

from typing import NoReturn

from scellis.entities.errors import ScellisError
from scellis.registry.protocol.relay import JOB_SECONDS, NOTIFIED, Job, Report
from scellis.registry.relay.entries import Completed, Started
from scellis.registry.relay.state import RelayState

_NEXT = {"dispatched": "in_progress", "in_progress": "completed"}


def check_listed(state: RelayState, identity: str) -> None:
    if not state.lists(identity):
        message = f"{identity!r:.500} is not on this registry's allow-list"
        raise ScellisError.of("forbidden", message, "ask its operator for a subscription")


def check_assignee(state: RelayState, job: Job, identity: str) -> None:
    subscription = state.follower(job.vouched.subscriber, job.vouched.subject.pack)
    if not (subscription and subscription.identity == identity):
        raise ScellisError.of("forbidden", f"the job {job.id} is not for {identity!r:.500}")


def step_of(state: RelayState, report: Report, identity: str, now: float) -> Started | Completed:
    """The entry for a report. All that it vouches for comes from the arguments beside `report`."""
    job = state.job(report.job, now)
    check_assignee(state, job, identity)
    if job.vouched.level == NOTIFIED:
        message = f"the job {job.id} is at L1, which is notified and doesn't report"
        raise ScellisError.of("forbidden", message, "ask the operator for a higher level")
    _check_turn(state, job, report.state)
    if ((reported := report.reported) is None) == (report.state == "completed"):
        _refuse("a result comes with the step to `completed`, and with no other")
    if reported is None:
        return Started(now, job.id, identity)
    if reported.outcome != "failed" and (reported.failed or reported.failures):
        _refuse("a report has no failures unless its outcome is `failed`")
    return Completed(now, job.id, identity, reported)


def _check_turn(state: RelayState, job: Job, step: str) -> None:
    if not state.is_last_attempt(job):
        _refuse(f"the job {job.id} was run again, as another job", "poll for it")
    if (present := job.vouched.state) == "timed_out":
        message = f"the job {job.id} timed out, {JOB_SECONDS // 3600} hours after its dispatch"
        _refuse(message, "ask the operator to run it again")
    if _NEXT.get(present) != step:
        hint = "a job goes from dispatched to in_progress to completed, and takes each step once"
        _refuse(f"the job {job.id} is {present}, so it can't become {step}", hint)


def _refuse(message: str, hint: str | None = None) -> NoReturn:
    raise ScellisError.of("input", message, hint)
