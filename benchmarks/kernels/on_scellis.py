"""Scellis, through its public API, in the workspace that is the current folder."""

from functools import cache, partial
from importlib import metadata

import scellis
from benchmarks.kernels.rows import ROWS, Arrays, Row
from benchmarks.kernels.side import HOST, RESIDENT, Way


@cache
def _workspace() -> scellis.Workspace:
    workspace = scellis.Workspace(offline=True, device="webgpu")
    workspace.lock()
    return workspace


def version() -> str:
    return metadata.version("scellis")


def ways(row: Row, inputs: Arrays) -> dict[str, Way]:
    workspace = _workspace()
    entity = workspace.load(row.ref)
    calls = entity.execute(inputs, row.attrs).calls
    if on_oracle := [call.ref for call in calls if call.kernel == "reference"]:
        raise RuntimeError(f"the NumPy oracle stood in for {', '.join(on_oracle)}")
    on_host = partial(workspace.run, row.ref) if row is ROWS["small"] else entity
    keeping = entity.on_device()
    held = {name: entity.to_device(x) for name, x in inputs.items()}
    return {
        HOST: Way(lambda: on_host(attrs=row.attrs, **inputs)),
        RESIDENT: Way(lambda: keeping(attrs=row.attrs, **held)),
    }
