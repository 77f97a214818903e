"""Limits of WebGPU that the adapters of a test machine are too generous, or too lax, to show."""

from scellis.runtime.adapters import open_device
from scellis.runtime.gpu import Program

from support.authoring import refusal


def test_more_workgroup_memory_than_the_device_has_is_refused(adapter):
    source = """@id(7) override COUNT: u32;
        var<workgroup> w: array<u32, COUNT>; var<workgroup> seen: bool;
        @compute @workgroup_size(1) fn main() { seen = w[0] == 1u; }"""
    program, gpu = Program(source, (), unvetted=True), open_device(adapter)
    assert gpu.compile(program._replace(constants=(("7", 2**10),)))
    (problem,) = refusal(gpu.compile, program._replace(constants=(("7", 2**18),)))
    assert "1,048,592 bytes of workgroup memory" in problem.message
