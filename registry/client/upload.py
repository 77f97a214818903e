"""The client's side of a publish."""

import tempfile
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TypeVar
from urllib.parse import quote

import msgspec
from msgspec import structs

from scellis.entities.errors import ScellisError
from scellis.entities.limits import MIB
from scellis.entities.terminal import printable
from scellis.entities.trust import Tier
from scellis.packs.archive import write_pack
from scellis.packs.envelope import sign
from scellis.packs.keys import Key
from scellis.packs.manifest import MANIFEST_TYPE
from scellis.packs.pack import Pack
from scellis.registry.client.credentials import (
    JobKey,
    can_publish,
    invitation_header,
    publish_headers,
    publishing_key,
)
from scellis.registry.client.link import Link
from scellis.registry.protocol.describe import Published
from scellis.registry.protocol.permits import as_header
from scellis.registry.protocol.wire import (
    LACKING_PATH,
    PACKS_PATH,
    REVIEW_SECONDS,
    Accepted,
    LargeFiles,
    Query,
    Review,
)
from scellis.resolver.source import Release

GATES_SECONDS = 600

T = TypeVar("T")


def upload(pack: Pack, link: Link, home: Path) -> Published:
    owner, key, url, updater = pack.manifest.owner, pack.key, link.url, link.updater
    if not (key or pack.request) and can_publish(home, owner):
        key = publishing_key(home, owner)
    registry = updater.fetch(Query()).key  # Nothing is sent to one whose key or log has changed.

    def headers() -> dict[str, str]:
        """Without any, only what is published already will pass."""
        if pack.request:
            return as_header(pack.request) | invitation_header(url)
        return publish_headers(pack.digest, url, registry, key) if key else {}

    accepted = send_archive(Accepted, PACKS_PATH, pack, key, headers, link)
    notes = _await_review(pack, link)
    fetched = updater.fetch(Query(list(pack.entities)))
    tiers = _logged_tiers(pack, url, fetched.releases)
    updater.remember()
    held = {pin: why for pin, why in fetched.holds.items() if pin in pack.entities}
    return Published(pack.manifest.pin, pack.digest, url, accepted.created, tiers, notes, held)


def send_archive(
    answer: type[T],
    path: str,
    pack: Pack,
    key: Key | None,
    headers: Callable[[], Mapping[str, str]],
    link: Link,
) -> T:
    """`headers` is asked once the archive is written, since a CI job's token lasts minutes."""
    if isinstance(key, JobKey) and key.public != pack.signer:
        pack = structs.replace(pack, envelope=sign(MANIFEST_TYPE, pack.document, key))
    with tempfile.SpooledTemporaryFile(4 * MIB) as archive:
        write_pack(pack, archive, without=_already_there(pack, link))
        request = {"body": archive, "content_type": "application/zip", "patience": GATES_SECONDS}
        return link.ask(answer, path, headers=headers(), **request)


def _already_there(pack: Pack, link: Link) -> set[str]:
    """The Pack's large files that the registry has. A Pack without any costs no request."""
    if not (large := pack.large_files):
        return set()
    lacking = link.ask(LargeFiles, LACKING_PATH, body=msgspec.json.encode(LargeFiles(large)))
    return set(large).difference(lacking.digests)


def _await_review(pack: Pack, link: Link) -> dict[str, str]:
    path = f"{PACKS_PATH}/{quote(pack.manifest.pin, safe='/@')}?wait=true"
    deadline = time.monotonic() + REVIEW_SECONDS
    while (review := link.ask(Review, path)).pending and time.monotonic() < deadline:
        time.sleep(0.05)  # The registry holds each request for a while; this is in case it doesn't.
    return {pin: printable(note) for pin, note in review.notes.items() if pin in pack.entities}


def _logged_tiers(pack: Pack, url: str, releases: Mapping[str, Release]) -> dict[str, Tier]:
    for pin, entity in pack.entities.items():
        if pin not in releases or releases[pin].entity.digest != entity.digest:
            message = f"the registry at {url} accepted the Pack, but its log lacks this {pin}"
            raise ScellisError.of("integrity", message, "tell its operator")
    return {pin: releases[pin].tiers[-1] for pin in pack.entities}
