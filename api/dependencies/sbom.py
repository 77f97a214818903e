"""The closure as a CycloneDX 1.6 document. It has no date or serial number, so it is repeatable."""

from typing import Any

from scellis.dependencies.inspecting import resolution_of
from scellis.entities.names import split_pin
from scellis.project.session import Session
from scellis.resolver.closure import Node
from scellis.resolver.source import LOCAL, Release

_WORKSPACE = "workspace"  # No pin lacks an `@`.


def sbom(session: Session) -> dict[str, Any]:
    resolution, meta = resolution_of(session), session.snapshot.config.pack
    nodes = dict(sorted(resolution.nodes.items()))
    components = []
    for pin, node in nodes.items():
        release = None if node.origin in LOCAL else resolution.found.releases[pin]
        licence = session.licence_of(resolution, pin)
        components.append(_component(node, release) | _licensed(licence))
    edges = {_WORKSPACE: [*resolution.roots.values()]}
    edges |= {pin: node.entity.needs for pin, node in nodes.items()}
    subject = {"type": "application", "bom-ref": _WORKSPACE, "name": meta.name or _WORKSPACE}
    if meta.version:
        subject["version"] = str(meta.version)
    return {
        "bomFormat": "CycloneDX",
        "specVersion": "1.6",
        "version": 1,
        "metadata": {"component": subject | _licensed(meta.license)},
        "components": components,
        "dependencies": [{"ref": k, "dependsOn": sorted(set(used))} for k, used in edges.items()],
    }


def _component(node: Node, release: Release | None) -> dict[str, Any]:
    entity = node.entity
    name, version = split_pin(entity.pin)
    facts = {
        "taxonomy": entity.record.taxonomy,
        "source": node.origin,
        "pack": node.pack,
        "signer": release and release.signer,
        "trust": node.trust,
        "effects": ",".join(node.effects),
    }
    return {
        "type": "library",
        "bom-ref": entity.pin,
        "name": name,
        "version": str(version),
        "description": entity.record.summary,
        "hashes": [{"alg": "SHA-256", "content": entity.digest.removeprefix("sha256:")}],
        "properties": [{"name": f"scellis:{k}", "value": v} for k, v in facts.items() if v],
    }


def _licensed(expression: str | None) -> dict[str, Any]:
    return {"licenses": [{"expression": expression}]} if expression else {}
