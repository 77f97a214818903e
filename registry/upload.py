"""The client's side of a publish."""

import tempfile
import time
from urllib.parse import quote

from scellis.entities.errors import ScellisError
from scellis.entities.limits import MIB
from scellis.entities.terminal import printable
from scellis.entities.trust import Tier
from scellis.packs.archive import write_pack
from scellis.packs.pack import Pack
from scellis.registry.transport import Transport
from scellis.registry.updater import Updater
from scellis.registry.wire import PACKS_PATH, REVIEW_SECONDS, Accepted, Query, Review

GATES_SECONDS = 600


def upload(
    pack: Pack, url: str, transport: Transport, updater: Updater
) -> tuple[bool, dict[str, Tier], dict[str, str]]:
    """Whether the Pack was new, each entity's tier, and why one with proofs isn't `verified`."""
    updater.fetch(Query())  # Nothing is sent to a registry whose key or log has changed.
    with tempfile.SpooledTemporaryFile(16 * MIB) as archive:
        write_pack(pack, archive)
        accepted = transport.json(
            Accepted,
            url,
            PACKS_PATH,
            body=archive,
            content_type="application/zip",
            patience=GATES_SECONDS,
        )
    notes = _await_review(pack, url, transport)
    tiers = _logged_tiers(pack, url, updater)
    updater.remember()
    return accepted.created, tiers, notes


def _await_review(pack: Pack, url: str, transport: Transport) -> dict[str, str]:
    path = f"{PACKS_PATH}/{quote(pack.manifest.pin, safe='/@')}?wait=true"
    deadline = time.monotonic() + REVIEW_SECONDS
    while (review := transport.json(Review, url, path)).pending and time.monotonic() < deadline:
        time.sleep(0.05)  # The registry holds each request for a while; this is in case it doesn't.
    return {pin: printable(note) for pin, note in review.notes.items() if pin in pack.entities}


def _logged_tiers(pack: Pack, url: str, updater: Updater) -> dict[str, Tier]:
    releases = updater.fetch(Query(list(pack.entities))).releases
    for pin, entity in pack.entities.items():
        if pin not in releases or releases[pin].entity.digest != entity.digest:
            message = f"the registry at {url} accepted the Pack, but its log lacks this {pin}"
            raise ScellisError.of("integrity", message, "tell its operator")
    return {pin: releases[pin].tiers[-1] for pin in pack.entities}
