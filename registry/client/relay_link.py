"""The client's side of the relay: reading jobs, a subscriber's requests, and candidates."""

import time
from functools import cached_property
from pathlib import Path
from typing import IO, Any, Literal
from urllib.parse import urlencode

import msgspec

from scellis.entities import limits
from scellis.entities.blobs import CHUNK
from scellis.packs.archive import STATED_LIMITS
from scellis.packs.keys import Key
from scellis.packs.pack import Pack
from scellis.registry.client import credentials
from scellis.registry.client.credentials import JobKey, identity_token
from scellis.registry.client.link import Link
from scellis.registry.client.transport import retrying
from scellis.registry.client.upload import send_archive
from scellis.registry.protocol import relay
from scellis.registry.protocol.permits import IDENTITY_HEADER, as_header
from scellis.registry.protocol.relay import Job, JobQuery, JobRequest, Reported
from scellis.registry.protocol.signing import sign_request
from scellis.registry.protocol.wire import Query

_ZIP_BYTES = 32 * limits.MIB  # for an archive's own headers


class RelayLink:
    def __init__(self, link: Link) -> None:
        self._link, self.url = link, link.url

    def jobs(self, query: JobQuery) -> list[Job]:
        path = f"{relay.JOBS_PATH}?{urlencode(msgspec.to_builtins(query))}"
        return self._link.ask(relay.Jobs, path).jobs

    def report(
        self,
        job: Job,
        key: Key,
        state: Literal["in_progress", "completed"],
        reported: Reported | None = None,
    ) -> Job:
        """Sent once: the registry refuses a repeated step, so a retry couldn't tell who took it."""
        report = relay.Report(self._registry, job.id, _expiry(), state, reported)
        return self._link.send(Job, relay.REPORTS_PATH, **self._signed(report, key))

    def download(self, job: Job, key: Key, archive: IO[bytes]) -> None:
        """The job's Pack, which is yet to be verified."""

        def attempt() -> None:
            request = self._signed(relay.Download(self._registry, job.id, _expiry()), key)
            archive.seek(0)
            archive.truncate()
            with self._link.transport.open(self.url, relay.ARCHIVES_PATH, **request) as stream:
                while chunk := stream.read(CHUNK):
                    archive.write(chunk)
                    STATED_LIMITS.check(size=archive.tell() - _ZIP_BYTES)

        retrying(attempt)

    def send_candidate(self, pack: Pack, home: Path) -> relay.Trial:
        key = pack.key or credentials.publishing_key(home, pack.manifest.owner)
        expires = int(time.time()) + credentials.REQUEST_SECONDS
        signed = sign_request(relay.CandidateRequest(self._registry, pack.digest, expires), key)

        def headers() -> dict[str, str]:
            identity = self._identity(key, relay.candidate_purpose(pack.digest))
            return as_header(msgspec.json.encode(signed)) | identity

        return send_archive(relay.Trial, relay.CANDIDATES_PATH, pack, key, headers, self._link)

    @cached_property
    def _registry(self) -> str:
        """Its key. Nothing is signed for one whose key or log has changed."""
        key = self._link.updater.fetch(Query()).key
        self._link.updater.remember()
        return key

    def _signed(self, request: JobRequest, key: Key) -> dict[str, Any]:
        body = msgspec.json.encode(sign_request(request, key))
        return {"body": body, "headers": self._identity(key, relay.relay_purpose(key.public))}

    def _identity(self, key: Key, purpose: str) -> dict[str, str]:
        if not isinstance(key, JobKey):
            return {}
        return {IDENTITY_HEADER: identity_token(self.url, self._registry, purpose)}


def _expiry() -> int:
    """Halfway, which leaves the same room for a clock that is ahead as for one that is behind."""
    return int(time.time()) + relay.REQUEST_SECONDS // 2
