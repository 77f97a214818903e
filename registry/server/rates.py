"""How often one client may read, run, write and report. Each process counts for itself."""

import math
import time
from functools import lru_cache
from ipaddress import IPv6Address, ip_address, ip_network

import limits
from limits.storage import MemoryStorage
from limits.strategies import FixedWindowRateLimiter

from scellis.entities.errors import ScellisError
from scellis.registry.ledger.refusals import BusyError
from scellis.registry.server.settings import Settings


class Rates:
    def __init__(self, settings: Settings) -> None:
        texts = {"read": settings.read_rate, "run": settings.run_rate, "write": settings.write_rate}
        self._rates = {level: _parsed(level, text) for level, text in texts.items()}
        self._limiter = FixedWindowRateLimiter(MemoryStorage())

    def count(self, level: str, address: str) -> None:
        _count(self._limiter, self._rates[level], level, _client(address))


class ReportRate:
    """By a subscriber's proven identity, so nobody can use up another's share."""

    def __init__(self, settings: Settings) -> None:
        self._rate = _parsed("report", settings.report_rate)
        self._limiter = FixedWindowRateLimiter(MemoryStorage())

    def count(self, identity: str) -> None:
        """It fails closed: a request that can't be counted is refused."""
        try:
            _count(self._limiter, self._rate, "report", identity)
        except BusyError:
            raise
        except Exception as error:
            message = "the registry can't count reports now, so it takes none"
            raise BusyError.of("limit", message, "try again later") from error


def _count(
    limiter: FixedWindowRateLimiter, rate: limits.RateLimitItem, level: str, client: str
) -> None:
    if not limiter.hit(rate, level, client):
        error = BusyError.of(
            "limit", f"a client may {level} at most {rate} here", "try again later"
        )
        reset = limiter.get_window_stats(rate, level, client).reset_time
        error.seconds = max(1, math.ceil(reset - time.time()))
        raise error


def _parsed(level: str, text: str) -> limits.RateLimitItem:
    try:
        (rate,) = limits.parse_many(text)
    except ValueError:
        message = f"--{level}-rate {text!r} is not a rate"
        raise ScellisError.of("input", message, "write it like 100/minute") from None
    return rate


@lru_cache(4096)
def _client(text: str) -> str:
    """One machine commonly has a whole /64 of IPv6 addresses to choose from."""
    try:
        address = ip_address(text)
    except ValueError:
        return "unknown"
    if isinstance(address, IPv6Address):
        return str(address.ipv4_mapped or ip_network((int(address), 64), strict=False))
    return text
