"""Subscribers that speak to a registry through the real client."""

from contextlib import closing, contextmanager

from scellis.registry.client.relay_link import RelayLink
from scellis.registry.ledger.data import Data
from scellis.registry.relay.operating import operating

from support.registries import client


def subscribe(data, name, identity, owner, level):
    with operating(Data(str(data))) as operator:
        operator.subscribe(name, identity=identity, owners=[owner], level=level)


@contextmanager
def linked(url, home):
    """The registries, and their link to the relay."""
    with closing(client(url, home)) as registries:
        yield registries, RelayLink(registries.link("default", "a test"))
