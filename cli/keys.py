"""Commands for the keys and repositories that sign for an owner."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, BadParameter, Option, Typer

import scellis
from scellis.cli.options import Json, Offline
from scellis.cli.output import report
from scellis.entities.home import scellis_home

if TYPE_CHECKING:
    from scellis.authoring.owner_keys import Signers
    from scellis.packs.keys import Key

app = Typer()
keys = Typer(help="Manage the keys that sign for an owner.", no_args_is_help=True)
app.add_typer(keys, name="key")

PublicKey = Annotated[str, Argument(help="A public key, as `scellis key list` shows it.")]
_Passphrase = Annotated[bool, Option("--passphrase", help="Encrypt the key's file.")]
_Repository = Annotated[str, Argument(help="Like acme/kernels.")]
_Issuer = Annotated[str | None, Option(metavar="URL", help="By default, GitHub Actions.")]


@keys.command()
def new(owner: str, passphrase: _Passphrase = False, json: Json = False) -> None:
    """Make a key for an owner. It never overwrites one."""
    from scellis.packs.keys import Key

    _keep("Made", owner, Key.generate(), passphrase, json)


@keys.command("import")
def import_key(
    owner: str,
    file: Annotated[Path, Argument(help="Like ~/.ssh/id_ed25519.")],
    passphrase: _Passphrase = False,
    json: Json = False,
) -> None:
    """Take an OpenSSH Ed25519 key as an owner's. An encrypted one keeps its passphrase."""
    from scellis.packs.openssh import read_openssh

    _keep("Imported", owner, read_openssh(file), passphrase, json)


@keys.command("list")
def list_keys(
    owner: Annotated[str | None, Argument(help="Without one: this machine's keys.")] = None,
    offline: Offline = False,
    json: Json = False,
) -> None:
    """Show who signs for an owner in its registry."""
    if owner is not None:
        signers = scellis.Workspace(offline=offline).keys(owner).list()
        return _report(json, signers, "Signers of")
    from scellis.packs.keys import local_keys

    found = local_keys(scellis_home())
    lines = [f"{each.owner}: {each.key}{' (passphrase)' * each.passphrase}" for each in found]
    return report(json, {"keys": found}, lines or ["No keys; `scellis key new OWNER` makes one"])


@keys.command()
def add(owner: str, key: PublicKey, offline: Offline = False, json: Json = False) -> None:
    """Let another key sign for an owner. This claims an owner that nobody has yet."""
    _report(json, scellis.Workspace(offline=offline).keys(owner).add(key))


@keys.command()
def rotate(
    owner: str,
    retired: Annotated[
        Path | None, Option("--from", help="A retired key, to repeat this at another registry.")
    ] = None,
    offline: Offline = False,
    json: Json = False,
) -> None:
    """Replace this machine's key by a new one, here and in the registry."""
    _report(json, scellis.Workspace(offline=offline).keys(owner).rotate(retired))


@keys.command()
def revoke(
    owner: str,
    key: PublicKey,
    last: Annotated[bool, Option("--last", help="Even if that leaves the owner no key.")] = False,
    offline: Offline = False,
    json: Json = False,
) -> None:
    """End a key for good. What it signed before stays valid."""
    _report(json, scellis.Workspace(offline=offline).keys(owner).revoke(key, last=last))


@keys.command()
def trust(
    owner: str,
    repository: _Repository,
    issuer: _Issuer = None,
    claim: Annotated[
        list[str] | None, Option(metavar="NAME=VALUE", help="What a job's token must also say.")
    ] = None,
    any_ref: Annotated[
        bool, Option("--any-ref", help="Let every branch, tag and pull request publish.")
    ] = False,
    offline: Offline = False,
    json: Json = False,
) -> None:
    """Let a repository's CI jobs publish for an owner, by OIDC and without a key."""
    claims = dict(each.split("=", 1) for each in claim or () if "=" in each)
    if len(claims) != len(claim or ()):
        raise BadParameter("give each claim once, as NAME=VALUE", param_hint="--claim")
    owned = scellis.Workspace(offline=offline).keys(owner)
    _report(json, owned.trust(repository, issuer=issuer, claims=claims, any_ref=any_ref))


@keys.command()
def distrust(
    owner: str,
    repository: _Repository,
    issuer: _Issuer = None,
    offline: Offline = False,
    json: Json = False,
) -> None:
    """Stop a repository's CI jobs from publishing for an owner."""
    owned = scellis.Workspace(offline=offline).keys(owner)
    _report(json, owned.distrust(repository, issuer=issuer))


def _keep(verb: str, owner: str, key: "Key", passphrase: bool, json: bool) -> None:
    from scellis.packs.keys import key_path, new_key
    from scellis.packs.passphrases import choose_passphrase

    path = key_path(scellis_home(), owner)
    if passphrase:
        key.passphrase = choose_passphrase()
    new_key(scellis_home(), owner, key)
    lines = [f"{verb} the key {key.public} for {owner}", f"Back up {path}"]
    report(json, {"owner": owner, "key": key.public, "path": str(path)}, lines)


def _report(json: bool, signers: "Signers", unchanged: str = "Nothing to change for") -> None:
    verb = "Changed the signers of" if signers.changed else unchanged
    report(json, signers, [f"{verb} {signers.owner} at {signers.registry}", *_lines(signers)])


def _lines(signers: "Signers") -> Iterator[str]:
    from scellis.authoring.owner_keys import limits_refs

    for state, listed in (("key", signers.keys), ("revoked", signers.revoked)):
        for key in listed:
            yield f"  {state}: {key}{' (this machine)' * (key == signers.local)}"
    for binding in signers.repositories:
        claims = "".join(f" {name}={value}" for name, value in binding.claims.items())
        yield f"  repository: {binding.repository}{claims}"
        if not limits_refs(binding.claims):
            yield "    a job on ANY branch or tag of it can publish; to narrow that, trust it"
            yield "    again with a claim such as --claim ref=refs/heads/main"
    if signers.repositories:
        yield f"  audience: {signers.audience}"
    for recovery in signers.recoveries:
        yield f"  the operator gave it to {recovery.key}: {recovery.reason}"
