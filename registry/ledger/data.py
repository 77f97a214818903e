"""What `--data` names: a registry's storage, its signing key, and a local folder for caches.

A folder holds all three. A bucket holds only the storage: the key is a file that the operator
names, and the caches are under SCELLIS_HOME.
"""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from hashlib import sha256
from pathlib import Path, PurePosixPath
from typing import NoReturn

from scellis.entities.errors import ScellisError
from scellis.entities.home import scellis_home
from scellis.packs.keys import Key
from scellis.registry.ledger import formats
from scellis.registry.ledger.log import Log
from scellis.registry.ledger.objects import Objects
from scellis.registry.ledger.storage import FolderStorage, NoBucketError, Storage

BACKUP_MARK = "backup"
MIRROR_MARK = "mirror"
PROBE = "probe"

Location = str | Path | None


class Data:
    """A place that may hold a registry. Naming it reads and writes nothing."""

    def __init__(self, location: Location = None, key_file: Path | None = None) -> None:
        self.location = str(location or scellis_home() / "registry")
        self.storage: Storage
        if self.location.startswith("s3:"):
            from scellis.registry.ledger.bucket import BucketStorage

            self.storage = BucketStorage(self.location)
            name = sha256(self.location.rstrip("/").encode()).hexdigest()[:16]
            self.cache, self.key_file = scellis_home() / "replicas" / name, key_file
        elif "://" in self.location:
            message = f"can't keep a registry at {self.location!r:.200}"
            raise ScellisError.of("input", message, "name a folder, or s3://bucket/prefix")
        else:
            self.cache = Path(self.location)
            self.storage = FolderStorage(self.cache / "storage")
            self.key_file = key_file or self.cache / "registry.key"

    @property
    def index_path(self) -> Path:
        return self.cache / "index.sqlite"

    @property
    def is_backup(self) -> bool:
        return self.storage.size(BACKUP_MARK) is not None

    @property
    def is_mirror(self) -> bool:
        return self.storage.size(MIRROR_MARK) is not None

    def lies_in_storage_of(self, other: "Data") -> bool:
        if type(self.storage) is not type(other.storage):
            return False
        if isinstance(self.storage, FolderStorage):
            return self.cache.resolve().is_relative_to((other.cache / "storage").resolve())
        return PurePosixPath(self.location).is_relative_to(other.location)

    def public_key(self) -> str:
        """Refuses where there is no registry."""
        with self.refusing_faults():
            return formats.registry_key(self.storage) or self.refuse_absent()

    def log(self, *, create: bool = False) -> Log:
        """A mirror's is read-only. With `create`, an empty place gets a key and a registry."""
        with self.refusing_faults():
            public = formats.registry_key(self.storage) if create else self.public_key()
            if self.is_mirror:
                return self._open(self.public_key())
            self._check_writable(public)
            key = self.signing_key(public)
            self._claim(key.public)
            return self._open(key)

    @contextmanager
    def appending(self) -> Iterator[Log]:
        """For an operator's own events, beside running servers."""
        with self.refusing_faults(), closing(self.log()) as log:
            yield log

    def read_only_log(self, *, create_for: str | None = None) -> Log:
        """The log without its signing key. `create_for` is the public key of a new mirror's log."""
        with self.refusing_faults():
            if create_for:
                self._check_writable(public := formats.registry_key(self.storage))
                if public and not self.is_mirror:
                    message = f"{self.location} holds a registry that is no mirror"
                    raise ScellisError.of("conflict", message, "choose an empty place")
                self.storage.create(MIRROR_MARK, b"")
                self._claim(create_for)
            return self._open(self.public_key())

    def signing_key(self, public: str | None) -> Key:
        """The key that `public` names. Where none is named yet, a missing file is generated."""
        path = self.require_key_file()
        if not path.exists():
            if public:
                message = f"{path} is missing, and clients trust this log under no other key"
                raise ScellisError.of("integrity", message, "restore it from a backup")
            save_key(Key.generate(), path)
        key = Key.load(path)
        if public and key.public != public:
            self._refuse_other_key(public)
        return key

    def require_key_file(self, option: str = "--key-file") -> Path:
        if self.key_file is None:
            message = f"the signing key of {self.location} is kept outside its bucket"
            raise ScellisError.of("input", message, f"name the key's file with {option}")
        return self.key_file

    def refuse_absent(self) -> NoReturn:
        hint = "check the path; `scellis serve` makes a new registry"
        raise ScellisError.of("input", f"there is no registry in {self.location}", hint)

    def refuse_if_backup(self) -> None:
        if self.is_backup:
            message = f"{self.location} is a backup, and writing to it would fork the registry"
            hint = "name the registry itself with --data, or run `scellis registry restore`"
            raise ScellisError.of("conflict", message, hint)

    @contextmanager
    def refusing_faults(self) -> Iterator[None]:
        try:
            yield
        except NoBucketError:
            hint = "create it first, or correct its name and AWS_ENDPOINT_URL"
            message = f"the bucket of {self.location} doesn't exist"
            raise ScellisError.of("input", message, hint) from None
        except (OSError, sqlite3.Error) as error:
            reason = str(error.__cause__ or error).partition("\n")[0]
            message = f"can't keep a registry in {self.location}: {reason}"
            hint = "check that it can be reached and written, or choose another with --data"
            raise ScellisError.of("failed", message, hint) from None

    def _open(self, key: Key | str) -> Log:
        self.cache.mkdir(parents=True, exist_ok=True)
        return Log(Objects(self.storage), self.index_path, key)

    def _check_writable(self, public: str | None) -> None:
        storage = self.storage
        self.refuse_if_backup()
        # The mark is read again, since another replica may have just made this registry.
        if not public and storage.size("log/0") and not formats.stored_version(storage):
            message = f"{self.location} has a log but no format mark"
            raise ScellisError.of("integrity", message, "finish `scellis registry restore`")
        if isinstance(storage, FolderStorage):
            return
        if storage.create(PROBE, b"1") and storage.create(PROBE, b"2"):
            message = f"{self.location} ignores conditional writes, so replicas would lose events"
            raise ScellisError.of("failed", message, "use a store that honours `If-None-Match: *`")

    def _claim(self, public: str) -> None:
        if not formats.stored_version(self.storage):
            formats.mark(self.storage, formats.current_version(), public)
        if (owner := self.public_key()) != public:
            self._refuse_other_key(owner)

    def _refuse_other_key(self, public: str) -> NoReturn:
        message = f"another key than this one signs the log in {self.location}: {public}"
        raise ScellisError.of("integrity", message, "use that key, or another place")


def open_log(location: Location, key_file: Path | None = None) -> Log:
    """Open the registry in a folder or a bucket, or make one there."""
    return Data(location, key_file).log(create=True)


def save_key(key: Key, path: Path) -> None:
    """A file that is there already stays."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with suppress(FileExistsError):
        key.save(path)
