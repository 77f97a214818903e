"""The honest kernels that are mutated, and a workspace that offers others in their place."""

import json
import shutil
from collections.abc import Callable, Mapping
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from scellis.entities.calls.binding import Binding, TensorType, bind
from scellis.entities.kernels.recipes import recipe_of
from scellis.entities.loading import load_entities
from scellis.entities.schema.records import Op
from scellis.entities.schema.signature import DType
from scellis.packs.builtins import core
from scellis.proofs.obligations import kernel_obligation
from scellis.proofs.receipts import Obligation
from scellis.resolver.closure import Closure
from scellis.resolver.pins import Held
from scellis.resolver.resolve import Request, resolve
from scellis.runtime.abi import Shader
from scellis.runtime.wgsl.generator import generate
from scellis.runtime.wgsl.pieces import Generated

FIXTURES = Path(__file__).parents[2] / "fixtures"

Shapes = tuple[tuple[int, ...], ...]  # one for each input
Kernel = Callable[[Binding], Shader | Generated]

# The calls on which a survivor is compared with its original. The last lie past the base envelope.
_MANY = 17_000_003  # A generated kernel needs a second dimension of workgroups for so many rows.
_FLAT = [((5,),), ((9, 111),), ((70_001,),), ((1_200_007,),), ((_MANY,),)]
_PAIRS = [(*each, *each) for each in _FLAT]
_ROWS = [
    ((6, 10),),
    ((1, 1000),),
    ((301, 45),),
    ((9001, 6),),
    ((3, 9001),),
    ((3, 20_011),),
    ((2, 70_001),),
]
_GRIDS = [((6, 10),), ((3, 1000),), ((301, 46),), ((9001, 6),), ((4, 9002),), ((1100, 1090),)]
_TALL = [*_ROWS, ((_MANY, 1),)]
_STACKS = [*_GRIDS, ((9001, 2, 3),), ((_MANY, 1, 1),)]
_PRODUCTS = [
    ((batch, m, k), (batch, k, n))
    for batch, m, k, n in [
        *((2, 6, 10, 4), (1, 1, 1000, 1), (1, 45, 130, 77), (9001, 2, 3, 2)),
        *((1, 9001, 3, 2), (1, 2, 3, 9001), (1, 2, 9001, 3), (1, 2, 20_011, 3)),
    ]
]


class Subject(NamedTuple):
    op: str
    kernel: str | None  # None for the generated one
    calls: list[Shapes]
    dtype: DType = "f32"


SUBJECTS = {
    "softsign": Subject("user/acts/softsign@1", "user/acts/softsign_f32@1", _FLAT),
    "laplacian": Subject("user/nums/laplacian@1", "user/nums/laplacian_f32@1", _GRIDS),
    "rotary": Subject("user/nums/rotary@1", "user/nums/rotary_f32@1", _GRIDS),
    "rms_norm": Subject("user/nums/rms_norm@1", "user/nums/rms_norm_f16@1", _ROWS, "f16"),
    "tiled_matmul": Subject("core/matmul@1", "user/nums/tiled_matmul@1", _PRODUCTS),
    "sub": Subject("core/sub@1", None, _PAIRS),
    "sigmoid": Subject("core/sigmoid@1", None, _FLAT),
    "matrix_transpose": Subject("core/matrix_transpose@1", None, _STACKS),
    "mean": Subject("core/mean@1", None, _TALL),
    "max": Subject("core/max@1", None, _TALL),
    "softmax": Subject("core/softmax@1", None, _TALL),
    # Shared rows have a text of their own, and the first call's is the one that is mutated.
    "long_softmax": Subject("core/softmax@1", None, [((1, 1021),), *_ROWS]),
    "matmul": Subject("core/matmul@1", None, [*_PRODUCTS, ((1, 4201, 1), (1, 1, 4099))]),
}


class Bench:
    """The fixtures, and `rivals`: kernels that implement the subject's op, by their names."""

    def __init__(self, folder: Path, subject: Subject, rivals: Mapping[str, Shader]) -> None:
        self.subject = subject
        entities = folder / "entities"
        for library in ("activations", "numerics"):
            shutil.copytree(FIXTURES / library / "entities", entities, dirs_exist_ok=True)
        for name, shader in rivals.items():
            (entities / f"{name}.wgsl").write_text(shader.source)
            (entities / f"{name}.yaml").write_text(json.dumps(self._record(name, shader)))
        authored, blobs = load_entities(folder), core().blobs
        request = Request(authored.drafts, {}, Held(), [*authored.drafts, subject.op])
        self.closure = Closure(
            resolve(request, core()).nodes,
            lambda digest: blobs[digest] if digest in blobs else authored.files.read(digest),
        )
        self._entity = self.closure.nodes[subject.op].entity
        self.op: Op = self._entity.record

    def obligation(self, kernel: str | None) -> Obligation:
        entity = self.closure.nodes[kernel].entity if kernel else None
        return kernel_obligation(self._entity, entity, self.subject.dtype)

    def bind(self, shapes: Shapes) -> Binding:
        pairs = zip(self.op.inputs, shapes, strict=True)
        inputs = {port.name: TensorType(self.subject.dtype, shape) for port, shape in pairs}
        attrs = {attr.name: -1 for attr in self.op.attrs if attr.name == "axis"}
        return bind(self.op, inputs, attrs)

    def original(self, binding: Binding) -> Shader | Generated:
        read = self.closure.read
        if self.subject.kernel is None:
            return generate(self.op, self._entity.source(read), binding)
        kernel = self.closure.nodes[self.subject.kernel].entity
        return Shader(kernel.source(read), recipe_of(self._entity, kernel, self.subject.dtype))

    @cached_property
    def first(self) -> Shader | Generated:
        """The kernel of the first call, which is the one that is mutated."""
        return self.original(self.bind(self.subject.calls[0]))

    def mutated(self, source: str) -> Kernel:
        """A call for which the generator writes another text gets that, unchanged."""

        def kernel(binding: Binding) -> Shader | Generated:
            found = self.original(binding)
            return found._replace(source=source) if found.source == self.first.source else found

        return kernel

    def _record(self, name: str, shader: Shader) -> dict[str, object]:
        return {
            "name": f"user/mutant/{name}",
            "version": 1,
            "summary": "A faulty kernel",
            "taxonomy": "webir.kernel",
            "implements": self.subject.op,
            "when": {"dtype": self.subject.dtype},
        } | ({"dispatch": shader.recipe.dispatch} if shader.recipe.dispatch else {})
