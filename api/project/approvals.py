"""Standing consent counts once you have approved it: a cloned folder can't consent for you.

An approval is a file under SCELLIS_HOME, named after the workspace's path, that holds a format
number and the digest of `[policy.allow]`.
"""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

import msgspec

from scellis.engine.consent import Consent
from scellis.entities.digests import digest_of
from scellis.entities.files import replacing
from scellis.entities.trust import Tier
from scellis.project.session import Session

Standing = Mapping[Tier, Sequence[str]]


def approve(session: Session) -> Standing:
    table, path = session.snapshot.config.policy.allow, _path(session)
    Consent((), table)  # Refuses what is no effect.
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as stream:
        stream.write(_seal(table))
    return table


def is_unapproved(session: Session) -> bool:
    """Whether there is a table that doesn't count."""
    if not (table := session.snapshot.config.policy.allow):
        return False
    return not _path(session).is_file() or _path(session).read_bytes() != _seal(table)


def consent_of(session: Session) -> Consent:
    options, snapshot = session.options, session.snapshot
    standing = {} if is_unapproved(session) else snapshot.config.policy.allow
    root = snapshot.folder or Path()
    return Consent(
        options.allow,
        standing,
        root=root,
        protected=[options.home],
        ask=options.ask,
        offline=options.offline,
    )


def _path(session: Session) -> Path:
    name = digest_of(os.fsencode(session.snapshot.root)).removeprefix("sha256:")
    return session.options.home / "approvals" / name


def _seal(table: Standing) -> bytes:
    return f"1 {digest_of(msgspec.json.encode(table, order='sorted'))}\n".encode()
