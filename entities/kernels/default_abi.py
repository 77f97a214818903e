"""The default ABI: what a kernel is given where its record says nothing else."""

from scellis.entities.grammar.parameters import ABI_NAMES, params_of
from scellis.entities.schema.kernel_fields import Recipe, Slot
from scellis.entities.schema.records import Op
from scellis.entities.schema.signature import DType

STORED_AS: dict[DType, str] = {
    "f32": "f32",
    "f16": "f16",
    "i32": "i32",
    "u32": "u32",
    "bool": "u32",
}

# WGSL's keywords and reserved words.
_RESERVED = frozenset(
    """alias break case const const_assert continue continuing default diagnostic discard else
    enable false fn for if let loop override requires return struct switch true var while
    NULL Self abstract active alignas alignof as asm asm_fragment async attribute auto await become
    binding_array cast catch class co_await co_return co_yield coherent column_major common compile
    compile_fragment concept const_cast consteval constexpr constinit crate debugger decltype delete
    demote demote_to_helper do dynamic_cast enum explicit export extends extern external fallthrough
    filter final finally friend from fxgroup get goto groupshared highp impl implements import
    inline instanceof interface layout lowp macro macro_rules match mediump meta mod module move mut
    mutable namespace new nil noexcept noinline nointerpolation non_coherent noncoherent
    noperspective null nullptr of operator package packoffset partition pass patch pixelfragment
    precise precision premerge priv protected pub public readonly ref regardless register
    reinterpret_cast require resource restrict self set shared sizeof smooth snorm static
    static_assert static_cast std subroutine super target template this thread_local throw trait try
    type typedef typeid typename typeof union unless unorm unsafe unsized use using varying virtual
    volatile wgsl where with writeonly yield""".split()  # noqa: SIM905
)


def default_slots(op: Op, recipe: Recipe) -> list[Slot]:
    """Group 0 binds the inputs in order, then the outputs, `Params` and the scratch buffers."""
    names = [port.name for port in (*op.inputs, *op.outputs)]
    return [
        Slot(binding=index, buffer=name) if name else Slot(binding=index, uniform={})
        for index, name in enumerate([*names, None, *(each.name for each in recipe.scratch)])
    ]


def params_fields(op: Op) -> dict[str, str]:
    """The name and WGSL type of each value that a kernel can be told, in the order of `Params`."""
    return dict.fromkeys(ABI_NAMES, "u32") | dict(params_of(op))


def field_name(name: str) -> str:
    """A symbol's or attr's field in `Params`. A reserved word gets a trailing `_`."""
    return name + "_" if name.rstrip("_") in _RESERVED else name


def params_struct(op: Op) -> str:
    """Append this to a kernel's source: `enable` directives must stay first."""
    fields = (f"  {field_name(name)}: {kind},\n" for name, kind in params_fields(op).items())
    return f"\nstruct Params {{\n{''.join(fields)}}}\n"
