"""Golden outputs: what an op gave when its author last accepted it.

A proof holds a kernel to its reference, so it is silent when both change. These files are not.
"""

import math
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Literal

import msgspec
from msgspec import Struct

from scellis.entities import limits
from scellis.entities.errors import Place, ScellisError
from scellis.entities.files import replacing
from scellis.entities.text import read_bytes
from scellis.proofs.reports.samples import Sample

_KEPT = 16  # elements of each output

Outputs = dict[str, dict[int, float]]  # by name, then by flat index


class _File(Struct, frozen=True):
    format: Literal[1]
    cases: dict[str, Outputs]


class Golden:
    """One file for each op. A case is known without its back end, so all devices share it."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._files: dict[Path, _File] = {}

    def difference(self, name: str, outputs: Mapping[str, Sample]) -> str | None:
        if (accepted := self._file(name).cases.get(_key(name))) is None:
            return "no output has been accepted for this case; check it, then add --accept"
        if accepted.keys() != outputs.keys():
            return f"the accepted outputs are {', '.join(accepted)}"
        gaps = [gap for output in outputs for gap in _gaps(output, outputs, accepted)]
        return f"{max(gaps)[1]}; if that is meant, add --accept" if gaps else None

    def accept(self, name: str, outputs: Mapping[str, Sample]) -> None:
        """A case that still agrees keeps its values, so that the diff shows only what moved."""
        if self.difference(name, outputs):
            self._file(name).cases[_key(name)] = {k: _kept(each) for k, each in outputs.items()}

    def save(self) -> None:
        for path, file in self._files.items():
            rows = (msgspec.json.encode({key: file.cases[key]})[1:-1] for key in sorted(file.cases))
            path.parent.mkdir(parents=True, exist_ok=True)
            with replacing(path) as stream:
                stream.write(b'{"format":1,"cases":{\n' + b",\n".join(rows) + b"\n}}\n")

    def _file(self, name: str) -> _File:
        path = self._folder / f"{name.partition('::')[0]}.json"
        if path not in self._files:
            self._files[path] = _read(path) if path.exists() else _File(1, {})
        return self._files[path]


def _read(path: Path) -> _File:
    try:
        return msgspec.json.decode(read_bytes(path, str(path), limits.RECORD_BYTES), type=_File)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        hint = "upgrade Scellis if a newer one wrote it; else restore it, or delete it and --accept"
        raise ScellisError.of("input", f"no golden file: {error}", hint, Place(str(path))) from None


def _key(name: str) -> str:
    return re.sub(r"\[[^-]*-", "[", name.partition("::")[2], count=1)


def _kept(sample: Sample) -> dict[int, float]:
    """Judged elements only, and not the worst, whose place differs between devices."""
    rows = zip(sample.flat[:-1], sample.got, sample.bound, strict=False)
    judged = [(at, got) for at, got, bound in rows if math.isfinite(got) and math.isfinite(bound)]
    return {at: float(f"{got:.10g}") for at, got in judged[:: len(judged) // (_KEPT + 1) + 1]}


def _gaps(name: str, outputs: Mapping[str, Sample], accepted: Outputs) -> list[tuple[float, str]]:
    sample, gaps = outputs[name], []
    now = dict(zip(sample.flat, zip(sample.got, sample.bound, strict=True), strict=True))
    for at, old in accepted[name].items():
        got, bound = now.get(at, (math.nan, 0.0))
        gap = abs(float(f"{got:.10g}") - old) if math.isfinite(got) else math.inf
        if gap > 2 * bound:  # Two right answers may lie at opposite ends of the bound.
            gaps.append((gap, f"{name}, flat index {at}, is {got:.9g}, but {old:.9g} was accepted"))
    return gaps
