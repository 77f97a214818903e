"""`key`: who signs for an owner in its registry, and changing that."""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock
from msgspec import Struct

from scellis.entities.errors import ScellisError
from scellis.entities.files import sync_folder
from scellis.packs.keys import Key, key_path, load_key, local_key
from scellis.project.session import Session
from scellis.registry.client.oidc import GITHUB
from scellis.registry.client.rekeying import Rekeying
from scellis.registry.protocol.events import OwnerRecovered, Repository
from scellis.registry.protocol.ownership import Binding, Ownership, check_public
from scellis.registry.protocol.permits import audience_of

_NAMING_A_REF = ("environment", "ref_path", "workflow_ref")


class Signers(Struct, frozen=True):
    owner: str
    registry: str  # its URL
    changed: bool
    keys: dict[str, int]  # each with the time when it was added
    revoked: dict[str, int]
    repositories: list[Binding]
    recoveries: list[OwnerRecovered]
    audience: str  # that a CI job's token needs
    local: str | None  # the public key of this machine's key file


class OwnerKeys:
    """Each change is signed with this machine's key of the owner."""

    def __init__(self, owner: str, session: Callable[[], AbstractContextManager[Session]]) -> None:
        self._owner, self._session = owner, session

    def list(self) -> Signers:
        with self._open() as (remote, home):
            return self._signers(remote, home, changed=False)

    def add(self, key: str) -> Signers:
        """An owner that nobody has yet is first claimed for this machine's key."""
        check_public(key)
        with self._open() as (remote, home):
            claimed = remote.claim(own := load_key(home, self._owner))
            added = remote.change(own, lambda owner: key in owner.keys, add=(key,))
            return self._signers(remote, home, changed=claimed or added)

    def revoke(self, key: str, *, last: bool = False) -> Signers:
        return self._change(lambda owner: key in owner.revoked, revoke=(key,), last=last)

    def trust(
        self,
        repository: str,
        *,
        issuer: str | None = None,
        claims: Mapping[str, str] | None = None,
        any_ref: bool = False,
    ) -> Signers:
        place = Repository(issuer or GITHUB, repository)
        binding = Binding(place, dict(claims or {}))
        for name, value in binding.claims.items():
            if not value or ("*" in value and "ref" in name):  # Git allows no `*` in a ref's name.
                message = f"no job has the claim {f'{name}={value}'!r:.200}: claims match exactly"
                hint = "give one whole value; `ref_protected=true` admits all protected refs"
                raise ScellisError.of("input", message, hint)
        if not (any_ref or limits_refs(binding.claims)):
            message = (
                f"a job on any branch, tag or pull request of {repository!r:.200} could publish"
            )
            hint = (
                "add a ref in full, as in `--claim ref=refs/heads/main` (on GitLab, `ref_path=`) or"
                " `--claim environment=NAME`; or `--any-ref`, if every job may"
            )
            raise ScellisError.of("input", message, hint)
        return self._change(lambda owner: owner.bindings.get(place) == binding, trust=binding)

    def distrust(self, repository: str, *, issuer: str | None = None) -> Signers:
        place = Repository(issuer or GITHUB, repository)
        # A misspelled name must not look like a success.
        if place not in [binding.repository for binding in self.list().repositories]:
            message = f"{self._owner} doesn't trust {str(place)!r:.200}"
            raise ScellisError.of("input", message, f"see `scellis key list {self._owner}`")
        return self._change(lambda owner: place not in owner.bindings, distrust=place)

    def rotate(self, retired: str | os.PathLike[str] | None = None) -> Signers:
        """Replace this machine's key; or with a `retired` key's file, repeat that elsewhere."""
        with self._open() as (remote, home):
            present = load_key(home, self._owner)
            if retired:
                changed = _replace(remote, Key.load(Path(retired)), present)
            else:
                changed = _rotate_file(remote, key_path(home, self._owner), present)
            return self._signers(remote, home, changed=changed)

    def _change(self, done: Callable[[Ownership], bool], **fields: Any) -> Signers:
        with self._open() as (remote, home):
            changed = remote.change(load_key(home, self._owner), done, **fields)
            return self._signers(remote, home, changed=changed)

    def _signers(self, remote: Rekeying, home: Path, *, changed: bool) -> Signers:
        (registry, owner), path = remote.look(), key_path(home, self._owner)
        return Signers(
            owner.name,
            remote.url,
            changed,
            owner.keys,
            owner.revoked,
            [*owner.bindings.values()],
            owner.recoveries,
            audience_of(registry),
            local_key(path).key if path.exists() else None,
        )

    @contextmanager
    def _open(self) -> Iterator[tuple[Rekeying, Path]]:
        with self._session() as session:
            key_path(home := session.options.home, self._owner)  # It refuses a wrong name.
            link = session.registries.link(self._owner, "an owner's keys")
            yield Rekeying(self._owner, link), home


def limits_refs(claims: Mapping[str, str]) -> bool:
    """Whether a job on some new branch can't have these claims.

    Any branch can name its `workflow`, or call a `job_workflow_ref`. GitLab's `ref` is a bare
    name, which a tag can have too.
    """
    return (
        any(name in claims for name in _NAMING_A_REF)
        or claims.get("ref", "").startswith("refs/")
        or claims.get("ref_protected") == "true"
        or any(part in claims.get("sub", "") for part in (":ref:", ":environment:"))
    )


def _rotate_file(remote: Rekeying, path: Path, old: Key) -> bool:
    """The new key is on disk before the log has it, so after any crash this can run again."""
    upcoming = path.with_suffix(".next")
    with FileLock(path.with_suffix(".lock"), mode=0o600):
        if upcoming.exists():
            new = Key.load(upcoming)
        else:
            if old.public not in remote.look()[1].keys:
                message = f"the key in {path} doesn't sign for its owner at {remote.url}"
                raise ScellisError.of("forbidden", message, f"see `scellis key list {path.stem}`")
            (new := Key.generate(old.passphrase)).save(upcoming)
        _replace(remote, old, new)
        with suppress(FileExistsError):  # Another registry may know only the old key.
            os.link(path, path.with_suffix(f".{old.public[-16:]}.retired"))
        upcoming.replace(path)
        sync_folder(path.parent)
    return True


def _replace(remote: Rekeying, old: Key, new: Key) -> bool:
    def done(owner: Ownership) -> bool:
        return new.public in owner.keys and old.public in owner.revoked

    return remote.change(old, done, add=(new.public,), revoke=(old.public,))
