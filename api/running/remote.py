"""An entity that its registry runs, at the pin and the digest that this machine has verified."""

import base64
from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from scellis.engine.inputs import converted
from scellis.engine.results import RunResult
from scellis.entities.digests import SPELLED_FLOATS
from scellis.entities.errors import ScellisError, refuse_if_any
from scellis.entities.limits import MIB
from scellis.entities.names import owner_of
from scellis.entities.schema.records import Mode, Runnable
from scellis.entities.schema.signature import Port
from scellis.project.session import Options, Session
from scellis.project.targets import meaning_of
from scellis.registry.client.tokens import Tokens
from scellis.registry.client.transport import Transport, retrying
from scellis.registry.protocol import run_messages
from scellis.registry.protocol.routes import Router
from scellis.resolver.policy import yank_notes, yanked_pins
from scellis.resolver.staleness import understatement_problems
from scellis.runtime.host import runnable
from scellis.runtime.values import DTYPE_OF, typed_attrs

ANSWER_BYTES = 1024 * MIB
PATIENCE_SECONDS = 900  # for the registry's queue and the run together
_LOCALLY = "drop --remote to run it on this machine"


@dataclass(frozen=True)
class Remote:
    record: Runnable
    url: str
    _digest: str
    _mode: Mode
    _timeout: float | None
    _home: Path
    _notes: list[str]

    def execute(self, inputs: Mapping[str, Any], attrs: Mapping[str, Any]) -> RunResult:
        record = self.record
        given, typed = converted(record, inputs), typed_attrs(record, attrs)
        request = run_messages.RunRequest(
            record.pin, given, typed, self._mode, self._digest, self._timeout
        )
        body = run_messages.request_as_tensors(request)
        data = retrying(lambda: self._send(body))
        try:
            answer = run_messages.answer_from_tensors(data)
            present = (port for port in record.outputs if port.name in answer.outputs)
            outputs = {port.name: _restored(port, answer.outputs[port.name]) for port in present}
            if any(not (port.optional or port.name in outputs) for port in record.outputs):
                raise ValueError
        except (ValueError, TypeError, RecursionError):
            message = f"the registry at {self.url} gave a damaged answer to the run of {record.pin}"
            raise ScellisError.of("integrity", message, _LOCALLY) from None
        return RunResult(outputs, answer.device, answer.calls, [*answer.notes, *self._notes])

    def _send(self, body: bytes) -> bytes:
        path, kind = run_messages.RUN_PATH, run_messages.SAFETENSORS
        with (
            closing(Transport(Tokens(self._home))) as transport,
            transport.open(self.url, path, body, kind, PATIENCE_SECONDS) as stream,
        ):
            return stream.read(ANSWER_BYTES)


def load_remote(session: Session, ref: str, mode: Mode) -> Remote:
    """At the lock's pin. Without a lock, a reference means what a first `lock` would pin."""
    options, snapshot = session.options, session.snapshot
    _check_options(options)
    if options.locked:
        session.resolve_locked()
    ref = meaning_of(session, ref)
    resolution = session.resolve(session.request([ref], "unresolved" if snapshot.locks else None))
    for lock in snapshot.locks:
        refuse_if_any(understatement_problems(lock, resolution.nodes))
    node = resolution.nodes[pin := resolution.roots[ref]]
    if node.origin not in ("core", "registry"):
        message = f"{pin} comes from this workspace, and a registry runs only what is published"
        raise ScellisError.of("unresolved", message, _LOCALLY)
    run_messages.refuse_effects(node, _LOCALLY)
    url = Router(snapshot.config.routes()).route(owner_of(pin)).url
    record, notes = runnable(node.entity.record), list(yank_notes(yanked_pins(resolution)))
    return Remote(record, url, node.entity.digest, mode, options.timeout, options.home, notes)


def _check_options(options: Options) -> None:
    if options.offline:
        raise ScellisError.of("offline", "a remote run needs the registry", "drop --offline")
    if options.allow:
        raise ScellisError.of(
            "consent", "a registry grants no effects, whatever --allow says", _LOCALLY
        )
    if options.device != "auto":
        raise ScellisError.of("input", "a registry chooses its own device", "drop --device")


def _restored(port: Port, value: Any) -> Any:
    """The output as a local run gives it: JSON has spelled bytes and some floats as text."""
    if value is None:
        return None
    if port.is_tensor != (getattr(value, "dtype", None) in DTYPE_OF):
        raise ValueError
    if port.type == "bytes":
        return base64.b64decode(value, validate=True)
    return SPELLED_FLOATS.get(value, value) if port.type == "float" else value
