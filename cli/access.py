"""An operator's commands for who may read, run, claim an owner and sign for one."""

from collections.abc import Iterator
from contextlib import contextmanager
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

from typer import Option, Typer

from scellis.cli.groups import registry
from scellis.cli.keys import PublicKey
from scellis.cli.options import Json
from scellis.cli.output import note, report
from scellis.cli.storing import DataOption, KeyFile

if TYPE_CHECKING:
    from scellis.registry.admin.access_tokens import Grants, Scope

app = Typer()
tokens = Typer(help="Manage the tokens that a registry accepts.", no_args_is_help=True)
registry.add_typer(tokens, name="token")

_Label = Annotated[str, Option(help="Whom it is for.")]
_DAYS = Option(min=1, max=36_500, help="For how long it holds.")


class _TokenScope(StrEnum):
    read = "read"
    run = "run"


@registry.command()
def recover(
    owner: str,
    key: PublicKey,
    reason: Annotated[str, Option(help="It goes into the log, for all to read.")],
    data: DataOption = None,
    key_file: KeyFile = None,
    json: Json = False,
) -> None:
    """Replace all of an owner's keys and repositories by one new key."""
    from scellis.registry.admin import owning
    from scellis.registry.ledger.data import Data

    with Data(data, key_file).appending() as log:
        owning.recover(log, owner, key, reason)
    report(json, {"owner": owner, "key": key}, [f"From now on only {key} signs for {owner}"])


@registry.command()
def invite(
    label: _Label = "", days: Annotated[int, _DAYS] = 7, data: DataOption = None, json: Json = False
) -> None:
    """Make an invitation, which lets its holder claim one owner."""
    _issue("invitation", label, days, data, json)


@tokens.command()
def new(
    scope: _TokenScope,
    label: _Label = "",
    days: Annotated[int | None, _DAYS] = None,
    data: DataOption = None,
    json: Json = False,
) -> None:
    """Make a bearer token. One that may run may also read."""
    _issue("run" if scope is _TokenScope.run else "read", label, days, data, json)


@tokens.command("list")
def list_tokens(data: DataOption = None, json: Json = False) -> None:
    """List the tokens and invitations. Their secrets are not kept."""
    with _grants(data, writing=False) as grants:
        states = grants.states()
    shown = ("id", "scope", "label", "created", "expires")
    rows = [{name: getattr(each, name) for name in shown} | {"state": now} for each, now in states]
    lines = [f"{each.id}  {each.scope:10}  {now:7}  {each.label}".rstrip() for each, now in states]
    report(json, {"tokens": rows}, lines or ["No tokens and no invitations"])


@tokens.command()
def revoke(id: str, data: DataOption = None, json: Json = False) -> None:
    """End a token or an invitation, at once and on every replica."""
    with _grants(data) as grants:
        changed = grants.revoke(id)
    verb = "Revoked" if changed else "Already revoked:"
    report(json, {"id": id, "changed": changed}, [f"{verb} {id}"])


def _issue(scope: "Scope", label: str, days: int | None, data: str | None, json: bool) -> None:
    with _grants(data) as grants:
        grant, secret = grants.issue(scope, label, days and days * 24 * 3600)
    document = {"id": grant.id, "scope": scope, "expires": grant.expires, "secret": secret}
    report(json, document, [secret])
    if not json:
        note(f"it is shown only now; its id is {grant.id}")


@contextmanager
def _grants(data: str | None, *, writing: bool = True) -> "Iterator[Grants]":
    from scellis.registry.admin.access_tokens import Grants
    from scellis.registry.ledger.data import Data

    place = Data(data)
    with place.refusing_faults():
        place.public_key()  # It refuses a place that holds no registry.
        if writing:
            place.refuse_if_backup()
        yield Grants(place.storage)
