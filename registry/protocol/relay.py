"""What a registry and its subscribers say to each other. None of it is in the log."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from scellis.registry.protocol.signing import Request

JOBS_PATH = "/v1/relay/jobs"
REPORTS_PATH = "/v1/relay/reports"
ARCHIVES_PATH = "/v1/relay/archives"
CANDIDATES_PATH = "/v1/relay/candidates"

JOB_SECONDS = 6 * 3600  # from its dispatch
REQUEST_SECONDS = 600  # the furthest that a subscriber's request may put its `expires`
REPORT_BYTES = 320 * 1024  # of a signed report, as it is sent
FAILURES, LINE_LENGTH, MESSAGE_LENGTH = 20, 300, 1000
MOST_JOBS = 1000  # in one answer
NOTIFIED, CHECKING, BLOCKING = 1, 3, 4  # levels; each above the first reports

State = Literal["dispatched", "in_progress", "completed", "timed_out"]
_Line = Annotated[str, Meta(max_length=LINE_LENGTH)]
_Count = Annotated[int, Meta(ge=0, le=10**9)]


class Subject(Struct, frozen=True):
    """The Pack that a job is about."""

    pack: str  # its pin
    digest: str  # of its manifest
    candidate: bool  # a trial, which takes no version


class Vouched(Struct, frozen=True):
    """What the registry knows by itself. Times are by its clock, in seconds since the epoch."""

    subscriber: str
    level: int
    subject: Subject
    dispatched: float
    attempt: int = 1  # The operator's reruns count up.
    state: State = "dispatched"
    started: float | None = None
    completed: float | None = None
    identity: str | None = None  # the key or the repository that sent the last report


class Failure(Struct, frozen=True, forbid_unknown_fields=True):
    entity: _Line  # its pin; the Pack's if no entity is at fault
    check: _Line  # what failed, in words that are the same wherever it fails
    message: Annotated[str, Meta(max_length=MESSAGE_LENGTH)]
    case: _Line | None = None


class Reported(Struct, frozen=True, forbid_unknown_fields=True):
    """What a subscriber says, and nobody has checked."""

    outcome: Literal["passed", "failed", "unproven"]  # the last if the device ran no kernel of it
    device: _Line
    passed: _Count = 0  # entities
    failed: _Count = 0
    failures: Annotated[tuple[Failure, ...], Meta(max_length=FAILURES)] = ()

    @property
    def tally(self) -> str:
        if self.outcome == "unproven":
            return "the device can run none of its kernels"
        if self.outcome == "passed" and not self.passed:
            return "it has no kernel or gradient to prove"
        return f"{self.passed:,} proven, {self.failed:,} failed"


class Job(Struct, frozen=True):
    id: str
    vouched: Vouched
    reported: Reported | None = None  # once it is completed

    @property
    def passed(self) -> bool:
        return self.reported is not None and self.reported.outcome == "passed"

    @property
    def status(self) -> str:
        """The state, or for a completed job its outcome."""
        return self.reported.outcome if self.reported else self.vouched.state


class JobQuery(Struct, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    """Asks for the last attempts, newest first. Those at L1 come only with `subscriber`."""

    subscriber: _Line | None = None
    owner: _Line | None = None
    pack: _Line | None = None  # a pin
    digest: _Line | None = None  # of a Pack's manifest
    state: State | None = None
    limit: Annotated[int, Meta(ge=1, le=MOST_JOBS)] = 100


class Jobs(Struct, frozen=True):
    jobs: list[Job]


class Notice(Request, frozen=True):
    """The body of a webhook, which the registry's key signs. It may come more than once."""

    kind = "relay-notice"

    job: Job
    sent: int


class JobRequest(Request, frozen=True):
    job: _Line
    expires: int


class Report(JobRequest, frozen=True):
    kind = "relay-report"

    state: Literal["dispatched", "in_progress", "completed"]  # the step that the job is to take
    reported: Reported | None = None  # with `completed`, and only then


class Download(JobRequest, frozen=True):
    """Asks for the archive of a job's Pack."""

    kind = "relay-download"


class CandidateRequest(Request, frozen=True):
    """In the place of a request to publish, so that a trial can't be replayed as a release."""

    kind = "candidate"

    manifest: str  # its digest
    expires: int


class Trial(Struct, frozen=True):
    """The answer to a candidate, once it is durable."""

    pack: str
    digest: str
    created: bool  # False if the registry had this very Pack, or nobody follows its owner
    jobs: list[Job]  # above L1


def relay_purpose(signer: str | None = None) -> str:
    """For `audience_of`. With the key that signs the requests, a token serves no other key."""
    return f"relay/{signer}" if signer else "relay"


def candidate_purpose(digest: str) -> str:
    """For `audience_of`."""
    return f"candidate/{digest}"
