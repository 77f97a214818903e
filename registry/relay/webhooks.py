"""Sending webhooks. The journal says which are due, so any process goes on where another ended."""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import suppress

import msgspec
from urllib3.exceptions import HTTPError

from scellis.entities.errors import ScellisError
from scellis.registry.client.connections import OverrunError, pool_for
from scellis.registry.protocol.relay import Job, Notice
from scellis.registry.protocol.signing import sign_request
from scellis.registry.relay.entries import Sending, Sent
from scellis.registry.relay.relay import Relay
from scellis.registry.relay.state import RelayState

LOOK_SECONDS = 1.0  # between looks for work that came through another process
PATIENCE_SECONDS = 10
AT_ONCE = 4  # for each subscriber, so that a slow one uses up only its own threads

_logger = logging.getLogger(__name__)


class Webhooks:
    def __init__(self, relay: Relay) -> None:
        self._relay = relay
        self._wake, self._closed = threading.Event(), False
        self._sending: dict[str, str] = {}  # the subscriber, by job
        self._thread = threading.Thread(target=self._work, name="webhooks", daemon=True)
        if not relay.log.read_only:
            self._thread.start()

    def wake(self) -> None:
        self._wake.set()

    def close(self) -> None:
        """An attempt under way isn't waited for: its lease ends, and it is made again."""
        self._closed = True
        self._wake.set()
        with suppress(RuntimeError):  # A mirror's never started.
            self._thread.join(1)

    def _work(self) -> None:
        while not self._closed:
            self._wake.clear()
            _surviving(self._start_due)
            self._wake.wait(LOOK_SECONDS)

    def _start_due(self) -> None:
        with self._relay.journal.state() as state:
            if not state.subscriptions:
                return
        self._relay.dispatch()
        with self._relay.journal.state() as state:
            due = _due(state, time.time())
        for job in due:
            sending, name = self._sending.copy(), job.vouched.subscriber
            if job.id not in sending and [*sending.values()].count(name) < AT_ONCE:
                self._sending[job.id] = name
                threading.Thread(target=self._run, args=[job], name="webhook", daemon=True).start()

    def _run(self, job: Job) -> None:
        ended = _surviving(lambda: self._attempt(job))
        del self._sending[job.id]
        if ended:
            self._wake.set()

    def _attempt(self, job: Job) -> None:
        url: str | None = None

        def claim(state: RelayState) -> Sending | None:
            nonlocal url
            delivery, now = state.undelivered.get(job.id), time.time()
            if delivery is None or delivery.due > now:
                return None
            url = state.subscriptions[job.vouched.subscriber].webhook
            return Sending(now, job.id)

        log, journal = self._relay.log, self._relay.journal
        if journal.append(claim) and url:
            notice = Notice(log.public_key, job, int(time.time()))
            fault = _post(url, msgspec.json.encode(sign_request(notice, log.check_writable())))
            journal.append(lambda _: Sent(time.time(), job.id, fault))
            if fault:
                fields = {"subscriber": job.vouched.subscriber, "job": job.id, "fault": fault}
                _logger.warning("webhook failed", extra={"fields": fields})


def _due(state: RelayState, now: float) -> list[Job]:
    """Oldest first. A job that has timed out is given up."""
    jobs = [state.job(id, now) for id, each in state.undelivered.items() if each.due <= now]
    for job in jobs:
        if job.vouched.state == "timed_out":
            del state.undelivered[job.id]
    return [job for job in jobs if job.id in state.undelivered]


def _post(url: str, body: bytes) -> str | None:
    """What went wrong, if anything. It never quotes the URL, which may hold a secret."""
    try:
        with pool_for(url) as pool:
            response = pool.request(
                "POST",
                url,
                body=body,
                headers={"Content-Type": "application/json"},
                timeout=PATIENCE_SECONDS,
                redirect=False,
                preload_content=False,
            )
            response.close()
    except (HTTPError, OverrunError, ScellisError) as error:
        return type(error).__name__
    return None if 200 <= response.status < 300 else f"status {response.status}"


def _surviving(work: Callable[[], None]) -> bool:
    """Whether it ended well. What failed is still due at the next look."""
    try:
        work()
    except (OSError, ScellisError) as error:
        _logger.warning("the relay can't use its storage: %s", error)
    except Exception:
        _logger.exception("the relay failed")
    else:
        return True
    return False
