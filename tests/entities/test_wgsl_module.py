import pytest
from hypothesis import given
from hypothesis import strategies as st

from scellis.entities.checks.kernel_fit import kernel_misfits
from scellis.entities.schema.kernel_fields import Recipe
from scellis.entities.wgsl.constants import Constants, Unreadable, workgroup_size
from scellis.entities.wgsl.module import Module
from scellis.entities.wgsl.types import Types

from support.ops import make_op
from support.running import elementwise_kernel

GAPS = [
    " ",
    "\n",
    "\t ",
    "/* { /* fn main; */ @group(9) */",
    "// } var<uniform> q;\n",
    "// {\u2028 ",
]
WORDS = """@ group binding id align size workgroup_size compute
    ( ) < > { } , ; : = . var const override
    alias struct fn enable main storage uniform read_write array atomic vec3 mat2x2f f32 u32 x out p
    Params 0 1 2 4u 09 - / << /* */ // é ² None if""".split()  # noqa: SIM905


def size_of(source):
    found = Module(source).declarations
    return workgroup_size(found["main"], Constants(found))


def type_of(source):
    found = Module(source).declarations
    return Types(found).of(found["v"].type)


@given(st.data(), st.integers(0, 3), st.integers(0, 999), st.integers(1, 64))
def test_blanks_comments_and_order_change_no_declaration(data, group, binding, width):
    declarations = [
        f"@ binding ( {binding}u , ) @ group ( G ) var < storage , read_write > v : array < E > ;",
        f"const G : u32 = {group} ;",
        "alias E = vec4 < f16 > ;",
        f"@ workgroup_size ( {width} , G + 1 ) @ compute fn main ( ) {{ {{ v ; }} }}",
    ]
    tokens = " ".join(data.draw(st.permutations(declarations))).split()
    source = "".join(token + data.draw(st.sampled_from(GAPS)) for token in tokens)
    module = Module(source)
    variable, constants = module.declarations["v"], Constants(module.declarations)
    assert module.declarations.keys() == {"v", "G", "E", "main"}
    assert constants.integer(variable.attributes["group"][0]) == group
    assert constants.integer(variable.attributes["binding"][0]) == binding
    assert variable.template == [["storage"], ["read_write"]]
    assert source[variable.offset :].startswith("var")
    assert module.line_at(variable.offset) == source.count("\n", 0, variable.offset) + 1
    assert (type_of(source).scalars, size_of(source)) == ({"f16"}, (width, group + 1, 1))


@given(st.lists(st.tuples(st.integers(0, 120), st.sampled_from(WORDS)), max_size=12))
def test_any_text_gives_misfits_and_never_an_exception(edits):
    words = elementwise_kernel("x[i]").replace("(", " ( ").replace("<", " < ").split()
    for position, word in edits:
        words[position % len(words)] = word
    op = make_op({"x": ["..."]}, ["..."])
    assert all(each.message for each in kernel_misfits(op, " ".join(words), Recipe()))


@pytest.mark.parametrize(
    "source",
    [
        "/*" * 200_000,
        "a" * 500_000,
        "@a(" * 100_000,
        "var v: " + "array<" * 20_000 + ";",
        "struct S0 { a: f32 }"
        + "".join(f"struct S{n + 1} {{ a: S{n}, b: S{n} }}" for n in range(30))
        + "@group(0) @binding(2) var<uniform> q: S30; @compute fn main() { q; }",
        "const A0 = 1;"
        + "".join(f"const A{n + 1} = A{n} * A{n} * A{n} * A{n};" for n in range(23))
        + "@compute @workgroup_size(A23 - 1) fn main() {}",
    ],
    ids=lambda source: source[:9],
)
def test_sources_that_would_take_quadratic_or_exponential_time_end(source):
    assert list(kernel_misfits(make_op({"x": ["..."]}, ["..."]), source, Recipe()))


@pytest.mark.parametrize(
    ("source", "size"),
    [
        (
            "const W: u32 = 8u; const H = u32(W / 2); @workgroup_size(W, H, 0x2u,) fn main(",
            (8, 4, 2),
        ),
        ("override T = 1 << 4; @workgroup_size((T >> 1), -7 / -2) fn main() {}", (8, 3, 1)),
        ("@workgroup_size(9) fn other() {} @workgroup_size(4, 4) fn main() {}", (4, 4, 1)),
    ],
)
def test_the_workgroup_size_may_use_constants(source, size):
    assert size_of(source) == size


@pytest.mark.parametrize("source", ["fn main() {}", "const A = A; @workgroup_size(A) fn main() {}"])
def test_an_unreadable_workgroup_size_is_refused(source):
    with pytest.raises(Unreadable):
        size_of(source)


@pytest.mark.parametrize(
    ("text", "align", "size"),
    [
        ("vec3<f32>", 16, 12),
        ("vec3h", 8, 6),
        ("mat2x3f", 16, 32),
        ("mat3x2<f32>", 8, 24),
        ("array<vec3u, 2 * 4>", 16, 128),
        ("atomic<i32>", 4, 4),
    ],
)
def test_alignment_and_size(text, align, size):
    found = type_of(f"var v: {text};")
    assert (found.align, found.size) == (align, size)


def test_members_lie_at_their_alignment():
    found = type_of(
        "struct S { a: f16, b: vec3f, c: u32, @size(20) d: f32, @align(32) e: vec2f, } var v: S;"
    )
    assert [offset for _, offset, _ in found.members] == [0, 16, 28, 32, 64]
    assert (found.size, found.dense) == (96, False)
