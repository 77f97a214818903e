"""The commands for keys, and those of a registry's operator."""

from typing import Any

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from benchmarks.sweep.trial import Trial
from scellis.packs.keys import Key, new_key


def sweep(trial: Trial) -> None:
    _copies(trial)
    _local_keys(trial)
    _owner_keys(trial, trial.published.workload.owner_of("n00000"))
    _tokens(trial)
    trial.time("registry forget", trial.url, check=lambda got: got["forgotten"])


def _copies(trial: Trial) -> None:
    def whole(got: dict[str, Any]) -> bool:
        return (got["events"], got["key"]) == (trial.published.events, trial.published.registry)

    time, data, mirror = trial.time, ("--data", trial.data), (trial.url, "--data", "mirror")
    time("registry fsck", *data, check=whole)
    time("registry migrate", *data, check=lambda got: got["from"] == got["to"])
    time("registry backup", "backup", *data, check=whole)
    time("registry backup, again", "backup", *data, check=lambda got: not got["copied"])
    time("registry restore", "backup", "--data", "restored", check=whole)
    time("registry mirror", *mirror, check=whole)
    time("registry mirror, again", *mirror, check=lambda got: got["size"] and not got["events"])
    pin = trial.published.workload.pin("n00000")
    time("registry grant", pin, "verified", *data, check=lambda got: got["entities"] == [pin])


def _local_keys(trial: Trial) -> None:
    private, file = Ed25519PrivateKey.generate(), trial.folder / "id_ed25519"
    form = serialization.Encoding.PEM, serialization.PrivateFormat.OpenSSH
    file.write_bytes(private.private_bytes(*form, serialization.NoEncryption()))
    file.chmod(0o600)
    public = Key(private.private_bytes_raw()).public
    trial.time("key new", "ann", check=lambda got: got["owner"] == "ann")
    trial.time("key import", "bob", file, check=lambda got: got["key"] == public)


def _owner_keys(trial: Trial, owner: str) -> None:
    first = new_key(trial.folder / "home", owner, trial.published.key).public
    time, other, last = trial.time, Key.generate().public, Key.generate().public
    time("key list", owner, check=lambda got: list(got["keys"]) == [first])
    time("key add", owner, other, check=lambda got: other in got["keys"])
    time("key revoke", owner, other, check=lambda got: other in got["revoked"])
    time("key rotate", owner, check=lambda got: first in got["revoked"])
    time("key trust", owner, "acme/kernels", "--any-ref", check=lambda got: got["repositories"])
    time("key distrust", owner, "acme/kernels", check=lambda got: not got["repositories"])
    time(
        "registry recover",
        *(owner, last, "--reason", "lost", "--data", trial.data),
        check=lambda got: got["key"] == last,
    )


def _tokens(trial: Trial) -> None:
    time, data = trial.time, ("--data", trial.data)
    time("registry invite", *data, check=lambda got: got["scope"] == "invitation")
    token = time("registry token new", "read", *data, check=lambda got: got["scope"] == "read")
    time("registry token list", *data, check=lambda got: len(got["tokens"]) == 2)
    time("registry login", trial.url, stdin=token["secret"], check=lambda got: got["url"])
    time("registry logout", trial.url, check=lambda got: got["dropped"])
    time("registry token revoke", token["id"], *data, check=lambda got: got["changed"])
