"""Whether an answer continues what the same log proved before. No I/O."""

from collections import defaultdict
from functools import cached_property

import msgspec

from scellis.packs.manifest import Manifest
from scellis.registry.protocol.checkpoints import open_checkpoint
from scellis.registry.protocol.events import YankChanged, decode_event
from scellis.registry.protocol.verifier import decode_part
from scellis.registry.protocol.wire import Evidence
from scellis.registry.protocol.yanks import read_yank
from scellis.resolver.source import Release


class Shown:
    """What evidence that was verified already shows of its log."""

    def __init__(self, encoded: bytes) -> None:
        self._evidence = decode_part(encoded, Evidence)

    @cached_property
    def size(self) -> int:
        return open_checkpoint(self._evidence.checkpoint, self._evidence.key).size

    @cached_property
    def yanks(self) -> dict[str, set[bytes]]:
        """The leaves of each target's yanks and undos."""
        found = defaultdict(set)
        for leaf in self._evidence.events:
            if isinstance(event := decode_event(leaf), YankChanged):
                found[read_yank(event.request).target].add(leaf)
        return dict(found)

    def targets(self, release: Release) -> list[str]:
        """Those whose events an honest answer about this release must show."""
        pin = release.entity.pin
        if release.pack not in self.yanks:
            return [pin]
        return [pin, *(each.pin for each in self._manifests if pin in each.entities)]

    @cached_property
    def _manifests(self) -> list[Manifest]:
        found = []
        for document in self._evidence.manifests:
            try:
                found.append(msgspec.json.decode(document, type=Manifest))
            except (ValueError, RecursionError):
                continue  # No event names it, so it was never checked.
        return found


def keeps_yanks(release: Release, then: Shown, now: Shown) -> bool:
    """A yank ends only by a later event, so the answer that ends it must still show it."""
    targets = [target for target in then.targets(release) if target in then.yanks]
    # With none, the release is a copy, and no event of this log can end its yank.
    return bool(targets) and all(then.yanks[k] <= now.yanks.get(k, set()) for k in targets)
