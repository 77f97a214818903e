"""What the page of a Pack tells."""

from typing import NamedTuple, cast

from markupsafe import Markup

from scellis.entities.errors import ScellisError
from scellis.entities.names import split_pin
from scellis.packs.builtins import CORE_LICENCE, core
from scellis.registry.ledger.view import View
from scellis.registry.pages import shelves
from scellis.registry.pages.readme import readme_of
from scellis.registry.pages.shelves import Shelved
from scellis.registry.protocol.events import PackPublished, decode_event

CORE_PACK = "core/builtins"
CORE_SUMMARY = "The ops, kernels and blocks that ship with Scellis, and need no registry."


class Version(NamedTuple):
    pin: str
    time: int | None
    yanked: str | None


class Provenance(NamedTuple):
    position: int  # in the log
    event: PackPublished


class PackPage(NamedTuple):
    pack: Shelved
    versions: list[Version]  # the highest first
    entities: list[str]
    needs: list[str]
    extras: dict[str, str]
    readme: Markup | None
    provenance: Provenance | None  # Core is in no log.


def pack_page(view: View, ref: str) -> PackPage:
    """Without a version, it is of the highest one that is not yanked, or else of the highest."""
    name = ref.partition("@")[0]
    if name == CORE_PACK:
        return _core_page(ref)
    times = shelves.versions_of(view, name)
    reasons = shelves.yank_reasons(view, times)
    versions = [Version(pin, time, reasons.get(pin)) for pin, time in times.items()]
    pin = _chosen(ref, versions)
    manifest = view.manifest(pin)
    assert manifest
    [(position, leaf)] = view.events(view.pack_positions([pin])).items()
    return PackPage(
        shelves.shelved(view, [pin])[0],
        versions,
        list(manifest.entities),
        list(manifest.needs),
        manifest.extras,
        readme_of(manifest.extras, view.read),
        Provenance(position, cast(PackPublished, decode_event(leaf))),
    )


def core_pack() -> Shelved:
    return _core_page(CORE_PACK).pack


def _core_page(ref: str) -> PackPage:
    """A version holds the newest of each entity that was sealed in it or before."""
    sealed = {pin: split_pin(release.pack)[1] for pin, release in core().releases.items()}
    numbers = sorted(set(sealed.values()), reverse=True)
    versions = [Version(f"{CORE_PACK}@{number}", None, None) for number in numbers]
    _, number = split_pin(pack := _chosen(ref, versions))
    pins = sorted({split_pin(pin)[0]: pin for pin in sealed if sealed[pin] <= number}.values())
    shelved = Shelved(pack, CORE_SUMMARY, CORE_LICENCE, len(pins), None, None)
    return PackPage(shelved, versions, pins, [], {}, None, None)


def _chosen(ref: str, versions: list[Version]) -> str:
    for version in sorted(versions, key=lambda each: bool(each.yanked)):
        if "@" not in ref or version.pin == ref:
            return version.pin
    message = f"this registry has no Pack {ref!r:.200}"
    raise ScellisError.of("unresolved", message, "check its spelling and version")
