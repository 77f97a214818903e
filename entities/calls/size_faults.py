"""What is wrong with an integer expression over the names that have a value in each call."""

from collections.abc import Iterator

from scellis.entities.errors import ScellisError
from scellis.entities.grammar.lists import Form
from scellis.entities.grammar.parameters import ABI_NAMES, Known, form_of, known_names
from scellis.entities.grammar.sizes import names_in
from scellis.entities.schema.records import Op
from scellis.entities.schema.struct import Fault, FieldPath

_LONGEST_SIZE = 1000


def size_faults(
    size: int | str, known: Known, path: FieldPath, wanted: Form = "int"
) -> Iterator[Fault]:
    if len(str(size)) > _LONGEST_SIZE:  # Every call evaluates it.
        yield Fault(path, f"an integer expression has at most {_LONGEST_SIZE} characters")
        return
    try:
        unknown = [name for name in names_in(size) if name not in known]
        form = wanted if unknown else form_of(size, known)
    except ScellisError as error:
        problem = error.problems[0]
        yield Fault(path, f"in {size!r:.80}: {problem.message}", problem.hint)
        return
    for name in unknown:
        message = f"{name!r:.70} is neither an int attr nor a dimension of a required input"
        hint = f"the names here are: {', '.join(known) or 'none':.400}"
        if path[0] == "outputs":
            hint += "; an output's size may depend on the data: { name: K, max: 4096 }"
        yield Fault(path, message, hint)
    if wanted == "int" != form:
        hint = 'take an element or prod(…) of it; in a shape, "*S" stands for all of the list S'
        yield Fault(path, f"{size!r:.80} is a list, but a number is needed", hint)
    elif wanted == "list" != form:
        yield Fault(path, f"{size!r:.80} is a number, so it takes no `*`")


def launch_size_faults(size: int | str, op: Op, path: FieldPath) -> Iterator[Fault]:
    return size_faults(
        size, known_names(op, optional=False) | dict.fromkeys(ABI_NAMES, "int"), path
    )
