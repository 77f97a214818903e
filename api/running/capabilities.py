"""The devices, and what this machine's receipts say that each can run. It proves nothing."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Literal

from msgspec import Struct

from scellis.entities.errors import ScellisError
from scellis.entities.schema.signature import DType
from scellis.packs.builtins import core
from scellis.project.session import Session
from scellis.proofs.examiner import runner_of
from scellis.proofs.obligations import kernel_obligation, obligations
from scellis.proofs.receipts import Obligation, Receipts
from scellis.resolver.closure import Closure, Node
from scellis.resolver.pins import Held
from scellis.resolver.resolve import Request, resolve
from scellis.runtime.devices import ADAPTER_HINT, REFERENCE, Profile, survey

State = Literal["passed", "partly", "failed", "untried", "unsupported"]
Kernels = Mapping[tuple[str, DType], Sequence[Obligation]]  # for each op and dtype


class Device(Struct, frozen=True, kw_only=True, omit_defaults=True):
    name: str
    backend: str | None = None
    adapter: str
    driver: str
    plugin: str | None = None
    features: tuple[str, ...] | None = None
    dtypes: tuple[DType, ...] | None = None
    limits: dict[str, int] | None = None
    capabilities: dict[str, dict[DType, State]] | None = None


class Devices(Struct, frozen=True):
    devices: list[Device]
    notes: list[str]


def devices(session: Session) -> Devices:
    profiles, notes = survey()
    if not notes and all(profile.plugin for profile in profiles):
        notes.append(f"there is no WebGPU adapter: {ADAPTER_HINT}")
    nodes = resolve(Request({}, {}, Held(), core().newest), core()).nodes
    try:
        nodes |= session.resolve_pinned().nodes if session.snapshot.folder else {}
    except ScellisError as error:
        notes.append(f"the workspace's ops are left out: {error.problems[0].message}")
    kernels, receipts = _kernels(nodes), Receipts(session.options.receipts)
    found = [_device(profile, nodes, kernels, receipts) for profile in profiles]
    oracle = Device(name=REFERENCE, adapter="the NumPy oracle", driver="float64")
    return Devices([*found, oracle], notes)


def _kernels(nodes: Mapping[str, Node]) -> Kernels:
    """Every kernel that a run may try, and so the generated one beside those that are written."""
    kernels: dict[tuple[str, DType], list[Obligation]] = defaultdict(list)
    for each in obligations(Closure(nodes, core().blobs.__getitem__), sorted(nodes)):
        if each.kind == "kernel" and each.dtype:
            generated = kernel_obligation(nodes[each.op].entity, None, each.dtype)
            kernels[each.op, each.dtype] += {each, generated}
    return kernels


def _device(
    profile: Profile, nodes: Mapping[str, Node], kernels: Kernels, receipts: Receipts
) -> Device:
    table: dict[str, dict[DType, State]] = defaultdict(dict)
    for (op, dtype), due in sorted(kernels.items()):
        lacking = profile.lacks(nodes[op].entity.as_op, dtype)
        table[op][dtype] = "unsupported" if lacking else _state(profile, due, receipts)
    return Device(
        name=profile.name,
        backend=profile.backend,
        adapter=profile.adapter,
        driver=profile.driver,
        plugin=profile.plugin,
        features=profile.features,
        dtypes=profile.dtypes,
        limits=profile.limits._asdict(),
        capabilities=dict(table),
    )


def _state(profile: Profile, due: Sequence[Obligation], receipts: Receipts) -> State:
    kept = [receipt for each in due if (receipt := receipts.get(each, profile, runner_of(each)))]
    if not any(each.passed for each in kept):
        return "failed" if kept else "untried"
    return "passed" if all(each.passed and not each.overreaches for each in kept) else "partly"
