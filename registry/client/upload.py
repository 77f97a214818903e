"""The client's side of a publish and of a yank."""

import base64
import tempfile
import time
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import NamedTuple, TypeVar
from urllib.parse import quote

import msgspec
from msgspec import structs

from scellis.entities.blobs import LARGE_BLOB
from scellis.entities.errors import ScellisError
from scellis.entities.limits import MIB
from scellis.entities.terminal import printable
from scellis.entities.trust import Tier
from scellis.packs.archive import STATED_LIMITS, write_pack
from scellis.packs.envelope import sign
from scellis.packs.keys import Key
from scellis.packs.manifest import MANIFEST_TYPE
from scellis.packs.pack import Pack
from scellis.registry.client.credentials import (
    REQUEST_HEADER,
    JobKey,
    can_publish,
    invitation_header,
    publish_headers,
    publishing_key,
)
from scellis.registry.client.transport import Transport, retrying
from scellis.registry.client.updater import Updater
from scellis.registry.protocol.signing import sign_request
from scellis.registry.protocol.wire import (
    LACKING_PATH,
    PACKS_PATH,
    REVIEW_SECONDS,
    YANKS_PATH,
    Accepted,
    LargeFiles,
    Query,
    Review,
)
from scellis.registry.protocol.yanks import Yank, is_pack
from scellis.resolver.source import Release

GATES_SECONDS = 600

T = TypeVar("T")


class Uploaded(NamedTuple):
    """The part of `Published` that comes from the registry."""

    created: bool
    tiers: dict[str, Tier]
    notes: dict[str, str]
    held: dict[str, str]


def upload(pack: Pack, url: str, transport: Transport, updater: Updater, home: Path) -> Uploaded:
    owner, key = pack.manifest.owner, pack.key
    if not (key or pack.request) and can_publish(home, owner):
        key = publishing_key(home, owner)
    registry = updater.fetch(Query()).key  # Nothing is sent to one whose key or log has changed.

    def headers() -> dict[str, str]:
        """Without any, only what is published already will pass."""
        if pack.request:
            return {
                REQUEST_HEADER: base64.b64encode(pack.request).decode(),
                **invitation_header(url),
            }
        return publish_headers(pack.digest, url, registry, key) if key else {}

    accepted = send_archive(Accepted, PACKS_PATH, pack, key, headers, url, transport)
    notes = _await_review(pack, url, transport)
    fetched = updater.fetch(Query(list(pack.entities)))
    tiers = _logged_tiers(pack, url, fetched.releases)
    updater.remember()
    held = {pin: why for pin, why in fetched.holds.items() if pin in pack.entities}
    return Uploaded(accepted.created, tiers, notes, held)


def send_archive(
    answer: type[T],
    path: str,
    pack: Pack,
    key: Key | None,
    headers: Callable[[], Mapping[str, str]],
    url: str,
    transport: Transport,
) -> T:
    """`headers` is asked once the archive is written, since a CI job's token lasts minutes."""
    if isinstance(key, JobKey) and key.public != pack.signer:
        pack = structs.replace(pack, envelope=sign(MANIFEST_TYPE, pack.document, key))
    with tempfile.SpooledTemporaryFile(4 * MIB) as archive:
        write_pack(pack, archive, without=_held(pack, url, transport))
        request = {"body": archive, "content_type": "application/zip", "patience": GATES_SECONDS}
        request["headers"] = headers()
        return retrying(lambda: transport.json(answer, url, path, **request))


def send_yank(
    target: str,
    reason: str,
    key: Key,
    url: str,
    transport: Transport,
    updater: Updater,
    *,
    undo: bool,
) -> tuple[bool, list[str]]:
    """Whether the log had to change, and the pins of the target's entities."""
    query = Query(packs=[target]) if is_pack(target) else Query([target])

    def attempt() -> bool:
        """A signed request counts once, so each attempt looks at the log and signs anew."""
        before = updater.fetch(query)
        if target not in before.history.packs and target not in before.releases:
            message = f"{target} is not in the registry at {url}"
            raise ScellisError.of("unresolved", message, "check its spelling and version")
        yank = Yank(before.key, before.size, target, undo, reason)
        if before.history.reasons.get(target) == yank.outcome:
            return False
        transport.json(dict, url, YANKS_PATH, body=msgspec.json.encode(sign_request(yank, key)))
        return True

    changed, history = retrying(attempt), updater.fetch(query).history
    if (history.reasons.get(target) is None) != undo:
        message = f"the registry at {url} accepted the request, but its log doesn't show it"
        raise ScellisError.of("integrity", message, "tell its operator")
    updater.remember()
    pins = [each.pin for each in history.listings.values()] if is_pack(target) else [target]
    return changed, pins


def _held(pack: Pack, url: str, transport: Transport) -> set[str]:
    """The Pack's large files that the registry has. A Pack without any costs no request."""
    if not (large := pack.large_files):
        return set()
    STATED_LIMITS.check(size=len(large) * LARGE_BLOB)
    body = msgspec.json.encode(LargeFiles(large))
    lacking = retrying(lambda: transport.json(LargeFiles, url, LACKING_PATH, body=body))
    return set(large).difference(lacking.digests)


def _await_review(pack: Pack, url: str, transport: Transport) -> dict[str, str]:
    path = f"{PACKS_PATH}/{quote(pack.manifest.pin, safe='/@')}?wait=true"
    deadline = time.monotonic() + REVIEW_SECONDS
    ask = partial(transport.json, Review, url, path)
    while (review := retrying(ask)).pending and time.monotonic() < deadline:
        time.sleep(0.05)  # The registry holds each request for a while; this is in case it doesn't.
    return {pin: printable(note) for pin, note in review.notes.items() if pin in pack.entities}


def _logged_tiers(pack: Pack, url: str, releases: Mapping[str, Release]) -> dict[str, Tier]:
    for pin, entity in pack.entities.items():
        if pin not in releases or releases[pin].entity.digest != entity.digest:
            message = f"the registry at {url} accepted the Pack, but its log lacks this {pin}"
            raise ScellisError.of("integrity", message, "tell its operator")
    return {pin: releases[pin].tiers[-1] for pin in pack.entities}
