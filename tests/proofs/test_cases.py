"""Cases follow from the record alone, and honour its constraints."""

from functools import partial

from hypothesis import given
from hypothesis import strategies as st

from scellis.proofs.cases.cost import cost_of, elements_of
from scellis.proofs.cases.generating import DIMENSION, base_cases
from scellis.proofs.cases.sizing import Sizing
from scellis.proofs.envelope import Extent, widest
from scellis.runtime.wgsl.dispatch import LONG_ROW

from support.ops import make_op
from support.proving import OP, call_of, op_closure

SCAN = "out[..., n] = sum[k](where(k <= n, a[..., k], 0))"


def test_a_scan_costs_the_square_of_its_length(tmp_path):
    closure = op_closure(tmp_path, SCAN, inputs={"a": ["...", "N"]}, out=["...", "N"])
    cost = cost_of(closure.nodes[OP].entity.record, SCAN, call_of(closure, a=(3, 100)))
    assert (cost.elements, cost.terms, cost.work) == (300, 100, 30_000)


def test_constrained_cases_still_reach_the_base_envelope(tmp_path):
    shape, reference = ["...", "T", "D"], "out = 2 * a"
    where = ["D % 64 == 0 and T % 4 == 0"]
    closure = op_closure(tmp_path, reference, inputs={"a": shape}, out=shape, where=where)
    op = closure.nodes[OP].entity.record
    cases = base_cases(op, "f32", [], partial(cost_of, op, reference), generated=False)
    for symbol in "TD":
        assert abs(max(case.binding.symbols[symbol] for case in cases) - DIMENSION) < 4
    assert max(elements_of(case.binding) for case in cases) >= 10**6


def test_a_generated_kernel_meets_long_rows_that_lie_apart():
    along = ["...", {"name": "N", "axis": "axis"}]
    op = make_op({"x": along}, along, attrs=[{"name": "axis", "type": "int", "default": -1}])
    costs = partial(cost_of, op, "out[..., n] = x[..., n] - max[n](x[..., n])")
    cases = base_cases(op, "f32", [], costs, generated=True)
    (case,) = (each for each in cases if each.binding.inputs["x"].shape == (2, LONG_ROW + 1, 3))
    assert not case.widens  # Other long rows must still meet large values when they come.


@given(st.integers(1, 5000), st.integers(2, 300))
def test_a_size_moves_to_the_nearest_multiple(size, tile):
    op = make_op({"x": ["N"]}, ["N"], where=[f"N % {tile} == 0"])
    found = Sizing(op).nearest_allowed({"N": size}, ["N"])["N"]
    assert found % tile == 0
    assert abs(found - size) == min(abs(each - size) for each in range(tile, 6000, tile))


extents = st.builds(
    Extent,
    st.sampled_from("xy"),
    st.fixed_dictionaries({"M": st.integers(1, 5), "N": st.integers(1, 5)}),
)


@given(st.lists(extents), extents)
def test_pruning_an_envelope_changes_no_answer(proven, call):
    assert any(each.holds(call) for each in widest(proven)) == any(
        each.holds(call) for each in proven
    )
