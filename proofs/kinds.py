"""The kinds of obligation. All but `kernel` need no device, and get the closure as their job."""

from typing import Literal, NamedTuple

KindName = Literal["kernel", "gradient", "laws"]


class Kind(NamedTuple):
    test: str  # follows `::` in a case's name
    proof: str  # `module:Class`; made from its job, it is a `jobs.Proof`
    title: str  # what is proven, of the obligation's `op`
    suspect: str  # what to mend after a failure, if the obligation has no `subject`


KINDS: dict[KindName, Kind] = {
    "kernel": Kind(
        "forward", "scellis.proofs.conformance:Conformance", "the generated kernel", "the reference"
    ),
    "gradient": Kind(
        "gradient", "scellis.proofs.gradients:GradientCheck", "the gradient", "the `vjp_rule`"
    ),
    "laws": Kind(
        "laws", "scellis.proofs.laws:LawCheck", "the algebra", "`combine`, `identity` or `laws`"
    ),
}
