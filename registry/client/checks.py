"""What a job means for its Pack's author: whether it holds a release, and how to reproduce it.

A report is anyone's text, and a command will be pasted into a shell. So it is built here: a part
that doesn't have its exact form is left out, which only makes the command prove more.
"""

import re
import shlex

from scellis.entities.errors import ScellisError
from scellis.entities.names import fold_owner, owner_of, parse_ref
from scellis.registry.protocol.relay import BLOCKING, Failure, Job, Subject

# The last four digits stand for the driver's version and limits, which differ between machines.
_DEVICE = re.compile(r"([a-z0-9]+(?:-[a-z0-9]+)+)-[0-9a-f]{4}(?::.*)?", re.DOTALL)
_CASE = re.compile(r"(?:user|core)/[a-z0-9_/-]+::[a-z]+\[[A-Za-z0-9_.,=+%~-]+\]")


def holds_back(job: Job) -> bool:
    return job.vouched.level == BLOCKING and not (job.vouched.subject.candidate or job.passed)


def failures_of(job: Job) -> list[tuple[Failure, str]]:
    """Each reported failure, with its command for the workspace that the Pack came from."""
    if not (reported := job.reported):
        return []
    subject = job.vouched.subject
    return [(each, _command(subject, reported.device, each)) for each in reported.failures]


def _command(subject: Subject, device: str, failure: Failure) -> str:
    words = ["scellis", "prove", *_own_id(subject, failure.entity)]
    if named := _DEVICE.fullmatch(device):
        words += ["--device", named[1]]
    case = failure.case or ""
    words += ["-k", case] if _CASE.fullmatch(case) else ["--force"]
    return shlex.join(words)


def _own_id(subject: Subject, entity: str) -> list[str]:
    """Without its version, so that the same command shows that a later one is mended."""
    try:
        name = parse_ref(entity).id
    except ScellisError:
        return []
    return [name] * (fold_owner(owner_of(name)) == fold_owner(subject.pack.partition("/")[0]))
