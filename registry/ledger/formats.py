"""The version of a storage's layout.

`format/<n>` marks that the storage has reached version n, and holds the registry's public key.
A migration adds what the next version needs, and the mark follows it. One that is cut short is
therefore run again, and must be harmless twice.
"""

from collections.abc import Callable

from scellis.entities.errors import ScellisError
from scellis.packs.keys import public_bytes
from scellis.registry.ledger.objects import RESTORE, numbers_in
from scellis.registry.ledger.storage import Storage

MIGRATIONS: list[Callable[[Storage], None]] = []  # The first leads from version 1 to 2.


def current_version() -> int:
    return len(MIGRATIONS) + 1


def stored_version(storage: Storage) -> int:
    """0 where there is no registry. A version that is newer than this Scellis is refused."""
    version = max(numbers_in(storage, "format"), default=0)
    if version > current_version():
        message = f"the registry's storage has format {version}; this Scellis reads up to"
        raise ScellisError.of("integrity", f"{message} {current_version()}", "upgrade Scellis")
    return version


def registry_key(storage: Storage) -> str | None:
    """The public key of the registry in this storage, whose format must be the current one."""
    if not (version := stored_version(storage)):
        return None
    if version < current_version():
        message = f"the registry's storage has format {version}, not {current_version()}"
        hint = "stop its servers, back it up, and run `scellis registry migrate`"
        raise ScellisError.of("conflict", message, hint)
    return marked_key(storage, version)


def marked_key(storage: Storage, version: int) -> str:
    key = (storage.get(f"format/{version}") or b"").decode("latin-1").strip()
    if not public_bytes(key):
        raise ScellisError.of("integrity", f"the registry's format/{version} is damaged", RESTORE)
    return key


def mark(storage: Storage, version: int, key: str) -> None:
    storage.create(f"format/{version}", f"{key}\n".encode())


def migrate(storage: Storage) -> None:
    for version in range(stored_version(storage), current_version()):
        MIGRATIONS[version - 1](storage)
        mark(storage, version + 1, marked_key(storage, version))
