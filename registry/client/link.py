"""The means to talk to one registry, for the requests that change it or that nothing proves."""

from typing import Any, NamedTuple, TypeVar

from scellis.registry.client.transport import Transport, retrying
from scellis.registry.client.updater import Updater

T = TypeVar("T")


class Link(NamedTuple):
    url: str
    transport: Transport
    updater: Updater

    def send(self, answer: type[T], path: str, **request: Any) -> T:
        """Once, for a signed request that counts once."""
        return self.transport.json(answer, self.url, path, **request)

    def ask(self, answer: type[T], path: str, **request: Any) -> T:
        """Again after a passing failure, for a request that is harmless to repeat."""
        return retrying(lambda: self.send(answer, path, **request))
