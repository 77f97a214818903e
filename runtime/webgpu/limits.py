"""Two limits of a device that a shader passes without a word from wgpu. No I/O.

llvmpipe gives all of an invocation's loops 65,535 rounds together (`LP_MAX_TGSI_LOOP_ITERATIONS`),
and after that ends each at its first round. No proof can exclude this where a tensor's values count
the rounds. So a new entry point calls the old one, and then sees whether one more loop still runs.
"""

import re
from contextlib import suppress
from itertools import count
from math import isfinite

from scellis.entities.wgsl.constants import Constants, Unreadable
from scellis.entities.wgsl.module import Declaration, module_of
from scellis.entities.wgsl.types import Types
from scellis.runtime.gpu import Program

_LOOP = re.compile(r"\b(?:for|while|loop)\b")
_ATTRIBUTE = re.compile(r"@\s*\w+\s*(?:\([^()]*\))?")
# The count comes from memory, so that no compiler unrolls the loop.
_WATCHER = """
@group(0) @binding({binding}) var<storage, read_write> scellis_alarm: u32;
{attributes} fn scellis_main({parameters} {{
  {entry}({arguments});
  let scellis_rounds = 4u + scellis_alarm;
  var scellis_trail = 0u;
  for (var scellis_at = 0u; scellis_at < scellis_rounds; scellis_at++) {{
    scellis_trail = scellis_trail * 2u + 1u;
  }}
  if (scellis_trail < 15u) {{ scellis_alarm = 1u; }}
}}
"""


def with_alarm(program: Program) -> Program | None:
    """With one more slot, whose word becomes 1 if a loop was cut short. None if it has no loop."""
    module, source = module_of(program.source), program.source
    if not any(_LOOP.search(each.text) for each in module.reached_from(program.entry)):
        return None
    entry = module.declarations[program.entry]
    head, keyword = entry.text.partition("{")[0], entry.offset - entry.start
    taken = {binding for group, binding, _ in program.slots if group == 0}
    binding = next(each for each in count() if each not in taken)
    watcher = _WATCHER.format(
        binding=binding,
        attributes=head[:keyword],
        parameters=head[keyword:].partition("(")[2],
        entry=entry.name,
        arguments=", ".join(each.name for each in entry.parameters),
    )
    called = _ATTRIBUTE.sub("", head[keyword:])
    return program._replace(
        source=source[: entry.start] + called + source[entry.start + len(head) :] + watcher,
        slots=(*program.slots, (0, binding, "read_write")),
        entry="scellis_main",
    )


def workgroup_bytes(program: Program) -> int:
    """As WebGPU counts workgroup memory, less any variable whose type can't be read."""
    module, total = module_of(program.source), 0
    types = Types({"bool": Declaration("alias", "bool", value=["u32"]), **module.declarations})
    given = {key: value for key, value in program.constants if isfinite(value)}
    with suppress(Unreadable):
        keys = {each.name: types.constants.key_of(each) for each in module.of_kind("override")}
        values = {name: given[key] for name, key in keys.items() if key in given}
        types.constants = Constants(module.declarations, values)
    for each in (e for e in module.reached_from(program.entry) if ["workgroup"] in e.template):
        with suppress(Unreadable):
            total += -(-types.of(each.type).size // 16) * 16
    return total
