"""What a webhook's receiver calls before it believes a notification."""

import time

import msgspec

from scellis.entities.errors import ScellisError
from scellis.registry.protocol.relay import JOB_SECONDS, Job, Notice
from scellis.registry.protocol.signing import Signed, open_request

_CLOCK_SKEW_SECONDS = 300


def verify_notice(body: bytes, *, registry_key: str, subscriber: str) -> Job:
    """The job that this request's body tells of, if that registry sent it to this subscriber.

    Delivery is at least once: a repeat has the same `id` and `vouched.attempt`.
    """
    try:
        signed = msgspec.json.decode(body, type=Signed)
    except (ValueError, RecursionError):
        raise ScellisError.of("integrity", "this is not a registry's notification") from None
    if signed.signer != registry_key:
        message = f"the notification is signed by {signed.signer!r:.100}, not by the registry"
        raise ScellisError.of("forbidden", message, "`scellis serve` prints the registry's key")
    notice = open_request(Notice, signed, registry_key)
    if (meant := notice.job.vouched.subscriber) != subscriber:
        raise ScellisError.of("forbidden", f"the notification is for the subscriber {meant!r:.100}")
    if not -_CLOCK_SKEW_SECONDS <= time.time() - notice.sent <= JOB_SECONDS:
        message = "the notification is older than a job can be, or from the future"
        raise ScellisError.of("forbidden", message, "check this machine's clock")
    return notice.job
