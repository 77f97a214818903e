"""Prometheus metrics. No label takes a value from a request, so their number is bounded.

Several processes count in files under the folder that `FOLDER_VARIABLE` names when they start.
"""

import os
from functools import cache

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, generate_latest
from prometheus_client.multiprocess import MultiProcessCollector

FOLDER_VARIABLE = "PROMETHEUS_MULTIPROC_DIR"
MEDIA_TYPE = "text/plain; version=0.0.4"

_OWN = CollectorRegistry()
_REQUESTS = Counter(
    "scellis_requests", "Requests that were answered.", ["endpoint", "status"], registry=_OWN
)
_SECONDS = Histogram(
    "scellis_request_seconds",
    "The time from a request's headers to the end of its answer.",
    ["endpoint"],
    buckets=(0.001, 0.005, 0.02, 0.1, 0.5, 2, 10, 60),
    registry=_OWN,
)
RUNS = Gauge(
    "scellis_runs", "Runs that have a worker or wait.", registry=_OWN, multiprocess_mode="livesum"
)
_EVENTS = Gauge("scellis_log_events", "The log's size.", registry=_OWN, multiprocess_mode="max")


def count_request(endpoint: str, status: int, seconds: float) -> None:
    requests, times = _series(endpoint, status)
    requests.inc()
    times.observe(seconds)


def exposition(log_size: int) -> bytes:
    _EVENTS.set(log_size)
    if FOLDER_VARIABLE not in os.environ:
        return generate_latest(_OWN)
    MultiProcessCollector(shared := CollectorRegistry())  # type: ignore[no-untyped-call]
    return generate_latest(shared)


@cache
def _series(endpoint: str, status: int) -> tuple[Counter, Histogram]:
    return _REQUESTS.labels(endpoint, status), _SECONDS.labels(endpoint)
