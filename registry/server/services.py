"""The parts of a serving registry, opened once in each process and handed to every endpoint."""

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from scellis.proofs.receipts import Receipts
from scellis.registry.ledger.data import Data
from scellis.registry.ledger.log import Log
from scellis.registry.relay.relay import Relay
from scellis.registry.relay.webhooks import Webhooks
from scellis.registry.server.access import Access
from scellis.registry.server.rates import ReportRate
from scellis.registry.server.reviews import Reviews
from scellis.registry.server.runs import Runs
from scellis.registry.server.settings import Settings
from scellis.registry.server.upstreams import Upstreams


@dataclass(frozen=True, kw_only=True)
class Services:
    settings: Settings
    log: Log
    access: Access
    reviews: Reviews
    runs: Runs
    upstreams: Upstreams
    relay: Relay
    webhooks: Webhooks
    reports: ReportRate


@contextmanager
def open_services(settings: Settings) -> Iterator[Services]:
    data = Data(settings.data, Path(settings.key_file) if settings.key_file else None)
    upstreams = Upstreams(settings.upstreams, data.storage)
    with ExitStack() as stack:
        log = stack.enter_context(closing(data.log(create=True)))
        relay = log.holds = Relay(log)
        webhooks = stack.enter_context(closing(Webhooks(relay)))
        reviews = stack.enter_context(closing(Reviews(log, Receipts(data.cache / "receipts"))))
        runs = stack.enter_context(closing(Runs(log, data.cache / "receipts", settings)))
        yield Services(
            settings=settings,
            log=log,
            access=Access(
                data.storage,
                exposed=settings.strict,
                private=settings.private,
                issuers=settings.oidc_issuers,
            ),
            reviews=reviews,
            runs=runs,
            upstreams=upstreams,
            relay=relay,
            webhooks=webhooks,
            reports=ReportRate(settings),
        )
