"""The schema of a record, for each taxonomy."""

from typing import Annotated, Any, Literal, TypeGuard

from msgspec import Meta

from scellis.entities.names import MAX_VERSION
from scellis.entities.schema.kernel_fields import Constants, Passes, Scratches, Slots, Starts
from scellis.entities.schema.kernel_fields import Dispatch as Dispatch
from scellis.entities.schema.kernel_fields import ListedKernel as ListedKernel
from scellis.entities.schema.kernel_fields import Skip as Skip
from scellis.entities.schema.kernel_fields import When as When
from scellis.entities.schema.signature import Attr, DType, Port
from scellis.entities.schema.struct import Schema
from scellis.entities.trust import Effect

Version = Annotated[int, Meta(ge=1, le=MAX_VERSION)]
Mode = Literal["debug", "prod", "fast"]
Determinism = Literal["deterministic", "deterministic_within_tolerance", "nondeterministic"]
ToleranceClass = Literal["exact", "tight", "standard", "loose"]
Law = Literal["associative", "commutative"]


class Origin(Schema, frozen=True, kw_only=True):
    """What a fork was copied from."""

    ref: str  # id@version
    digest: str
    license: str | None = None


class Record(Schema, frozen=True, kw_only=True):
    name: str
    version: Version
    summary: str
    taxonomy: str
    description: str = ""
    files: tuple[str, ...] = ()
    origin: Origin | None = None

    @property
    def pin(self) -> str:
        return f"{self.name}@{self.version}"


class Runnable(Record, frozen=True, kw_only=True):
    """An entity with a signature, which `run` and `ctx.call` accept."""

    inputs: tuple[Port, ...]
    outputs: Annotated[tuple[Port, ...], Meta(min_length=1)]
    attrs: tuple[Attr, ...] = ()
    let: dict[str, str] = {}  # named integer expressions, which may be lists
    where: tuple[str, ...] = ()


class Tolerance(Schema, frozen=True, kw_only=True, rename={"level": "class"}):
    level: ToleranceClass


class Gradients(Schema, frozen=True, kw_only=True):
    kind: Literal["elementwise", "graph", "none"]
    vjp_rule: str | dict[str, str] | None = None  # a mapping has one rule for each input
    block: str | None = None  # a pin, once the entity is sealed
    reason: str | None = None


class Sample(Schema, frozen=True, kw_only=True):
    """A case that the author adds. An input is a number or nested lists."""

    name: str
    inputs: dict[str, Any]
    attrs: dict[str, Any] = {}


class Kernels(Schema, frozen=True, kw_only=True):
    forward: tuple[ListedKernel, ...] = ()


class Op(Runnable, frozen=True, kw_only=True):
    tolerance: Tolerance
    determinism: Annotated[dict[Mode, Determinism], Meta(min_length=1)]
    gradients: Gradients
    kernels: Kernels | None = None
    samples: tuple[Sample, ...] = ()
    reference: Literal["grammar", "javascript"] = "grammar"  # set by the file that lies beside it

    @property
    def category(self) -> str:
        return self.taxonomy.removeprefix("webir.op.")

    @property
    def in_grammar(self) -> bool:
        """Whether its reference is a formula: not JavaScript, nor a reducer's fold."""
        return self.reference == "grammar" and self.taxonomy != REDUCER

    @property
    def listed_kernels(self) -> tuple[ListedKernel, ...]:
        return self.kernels.forward if self.kernels else ()


class Kernel(Record, frozen=True, kw_only=True):
    implements: str | None = None
    when: When | None = None
    dispatch: Dispatch | None = None
    bindings: Slots = ()
    scratch: Scratches = ()
    start: Starts = {}
    overrides: Constants = {}
    passes: Passes = ()
    skips: tuple[Skip, ...] = ()


class GradientRule(Record, frozen=True, kw_only=True):
    """The gradient of an op that has none: a `vjp_rule` or a backward `block`."""

    implements: str
    vjp_rule: str | dict[str, str] | None = None
    block: str | None = None


class Reducer(Record, frozen=True, kw_only=True):
    combine: str  # an expression of `a` and `b`
    identity: bool | int | float | str  # a sealed record spells infinities out
    dtype: DType | Annotated[tuple[DType, ...], Meta(min_length=1)]
    laws: tuple[Law, ...]


class GraphNode(Schema, frozen=True, kw_only=True):
    """One call. An input is a block's input, an earlier node (`id` or `id.output`), a number,
    or `$name` for an attr or shape symbol. A block's output is the node of the same name."""

    id: str
    call: str
    inputs: tuple[str | int | float | bool, ...] = ()
    attrs: dict[str, Any] = {}


class Block(Runnable, frozen=True, kw_only=True):
    """It has a body, unless it has a `graph`."""

    effects: tuple[Effect, ...]
    graph: tuple[GraphNode, ...] = ()


class FunctionBlock(Block, frozen=True, kw_only=True):
    pass


class CompositeBlock(Block, frozen=True, kw_only=True):
    graph: Annotated[tuple[GraphNode, ...], Meta(min_length=1)]


def has_body(record: Record) -> TypeGuard[Block]:
    return isinstance(record, Block) and not (record.graph or isinstance(record, CompositeBlock))


def has_graph(record: Record) -> TypeGuard[Block]:
    return isinstance(record, Block) and bool(record.graph)


# Each category of op, with the loosest tolerance that its arithmetic justifies.
LOOSEST_TOLERANCE: dict[str, ToleranceClass] = {
    "elementwise": "loose",
    "reduction": "standard",
    "normalization": "standard",
    "scan": "standard",
    "contraction": "standard",
    "stencil": "standard",
    "layout": "exact",
}

GRADIENT = "webir.gradient"
KERNEL = "webir.kernel"
REDUCER = "webir.reducer"
PLAIN_TAXONOMIES: dict[str, type[Record]] = {
    **{f"webir.op.{category}": Op for category in LOOSEST_TOLERANCE},
    KERNEL: Kernel,
    GRADIENT: GradientRule,
    "webir.block.function": FunctionBlock,
    "webir.block.composite": CompositeBlock,
    REDUCER: Reducer,
}
