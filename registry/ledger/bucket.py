"""Storage in an S3 bucket. The endpoint, the region and the credentials come from `AWS_*`."""

import errno
import logging
import os
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta

from obstore import open_writer
from obstore.exceptions import AlreadyExistsError, BaseError
from obstore.store import S3Store

from scellis.entities.blobs import Blob, Content
from scellis.entities.errors import ScellisError
from scellis.entities.limits import MIB
from scellis.registry.ledger.storage import NoBucketError

SILENCE_SECONDS = 5.0
WRITE_SECONDS = 20.0  # On SeaweedFS each rival for a key can add two.
UPLOAD_SECONDS = 120.0
PAUSE_SECONDS = 1.0
ATTEMPTS = 3
PART_BYTES, PARTS_AT_ONCE = 8 * MIB, 2

_URL = re.compile(r"s3://(?P<bucket>[\w.-]+)(?P<prefix>(/[\w-][\w.-]*)*)/?", re.ASCII)
_WRITER = "scellis-writer"
_ENDPOINTS = "AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT"
_CREDENTIALS = [
    ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"),
    ("AWS_WEB_IDENTITY_TOKEN_FILE", "AWS_ROLE_ARN"),
    ("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI",),
    ("AWS_CONTAINER_CREDENTIALS_FULL_URI", "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE"),
    ("AWS_METADATA_ENDPOINT",),
]


class BucketError(OSError):
    """`strerror` is fit for a client. The cause names the endpoint, and is for the operator."""


class BucketStorage:
    def __init__(self, url: str) -> None:
        if not (parts := _URL.fullmatch(url)):
            hint = "write s3://bucket/prefix, with letters, digits, `.`, `_` and `-`"
            raise ScellisError.of("input", f"{url!r:.200} is not a place in a bucket", hint)
        _require_credentials(url)
        place = parts["bucket"], parts["prefix"].strip("/")
        self._store = _connect(*place, SILENCE_SECONDS)
        self._writes = _connect(*place, WRITE_SECONDS)
        self._uploads = _connect(*place, UPLOAD_SECONDS)  # A store is silent while it receives.
        self._paused_until = 0.0

    def get(self, key: str) -> bytes | None:
        with self._reaching(), suppress(FileNotFoundError):
            return bytes(self._store.get(key).bytes())
        return None

    def get_range(self, key: str, start: int, stop: int) -> bytes | None:
        with self._reaching(), suppress(FileNotFoundError):
            return bytes(self._store.get_range(key, start=start, end=stop))
        return None

    def size(self, key: str) -> int | None:
        with self._reaching(), suppress(FileNotFoundError):
            return self._store.head(key)["size"]
        return None

    def keys(self, folder: str = "") -> Iterator[str]:
        with self._reaching():
            for page in self._store.list(folder or None, chunk_size=1000):
                yield from (each["path"] for each in page)

    def create(self, key: str, data: Content) -> bool:
        if not isinstance(data, Blob):
            return self._put(key, data)
        if data.size >= MIB and self.size(key) is not None:
            return False
        return self._put(key, data.read()) if data.size <= PART_BYTES else self._upload(key, data)

    def settle(self, folder: str) -> None:
        """A bucket shows an object only once it is durable."""

    def _upload(self, key: str, blob: Blob) -> bool:
        """In parts, which become an object only at the end, once the blob has verified."""
        writer = open_writer(
            self._uploads, key, buffer_size=PART_BYTES, max_concurrency=PARTS_AT_ONCE
        )
        for chunk in blob.chunks():
            with self._reaching():
                writer.write(chunk)
        with self._reaching():
            writer.close()
        return True

    def _put(self, key: str, data: bytes) -> bool:
        """A write that timed out may have landed, and its retry then conflicts with itself.

        So each write carries a random mark, and the mark on the object says who won.
        """
        store, mark = self._uploads if len(data) >= MIB else self._writes, os.urandom(16).hex()
        deadline, pause = time.monotonic() + WRITE_SECONDS, 0.05
        with self._reaching():
            while True:
                try:
                    store.put(
                        key, data, attributes={_WRITER: mark}, mode="create", use_multipart=False
                    )
                    return True
                except BaseError as error:
                    if (winner := self._mark_on(key)) is not None:
                        return winner == mark
                    # S3 answers 409 while a rival's write is under way, and that may yet fail.
                    if time.monotonic() > deadline or not isinstance(error, AlreadyExistsError):
                        raise
                    time.sleep(pause)
                    pause = min(2 * pause, PAUSE_SECONDS)

    def _mark_on(self, key: str) -> str | None:
        try:
            return self._store.get(key, options={"head": True}).attributes.get(_WRITER, "")
        except FileNotFoundError:
            return None

    @contextmanager
    def _reaching(self) -> Iterator[None]:
        """After a failure all fail at once for a moment, so that requests don't pile up."""
        if time.monotonic() < self._paused_until:
            raise BucketError(errno.EIO, "its bucket failed a moment ago")
        try:
            yield
        except (BaseError, OSError) as error:
            self._paused_until = time.monotonic() + PAUSE_SECONDS
            if "NoSuchBucket" in str(error):
                raise NoBucketError(errno.ENOENT, "its bucket doesn't exist") from None
            reason = str(error).partition("\n")[0]
            logging.getLogger(__name__).warning("the bucket failed: %s", reason)
            raise BucketError(errno.EIO, "its bucket refuses or doesn't answer") from error


def _require_credentials(url: str) -> None:
    """Given none, obstore would ask the instance metadata address."""
    if not any(all(map(os.environ.get, names)) for names in _CREDENTIALS):
        hint = (
            "set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, and AWS_ENDPOINT_URL unless the store"
            " is Amazon's; for an instance's role, set AWS_METADATA_ENDPOINT"
        )
        raise ScellisError.of("input", f"no credentials are set for {url}", hint)


def _connect(bucket: str, prefix: str, seconds: float) -> S3Store:
    endpoint = next(filter(None, map(os.environ.get, _ENDPOINTS)), None)
    if endpoint and not re.fullmatch(r"https?://[\w.:\[\]-]+(/[\w./-]*)?", endpoint, re.ASCII):
        message = "the S3 endpoint is not an http:// or https:// URL"
        raise ScellisError.of("input", message, "correct AWS_ENDPOINT_URL")
    try:
        return S3Store(
            bucket,
            prefix=prefix or None,
            client_options={
                "allow_http": bool(endpoint and endpoint.startswith("http://")),
                "connect_timeout": timedelta(seconds=3),
                "read_timeout": timedelta(seconds=seconds),
                "timeout": timedelta(seconds=UPLOAD_SECONDS),
            },
            retry_config={"max_retries": ATTEMPTS, "retry_timeout": timedelta(seconds=3)},
        )
    except (BaseError, ValueError) as error:
        message = "the S3 settings are unusable: " + str(error).partition("\n")[0]
        raise ScellisError.of("input", message, "correct the AWS_* variables") from None
