"""Long work tells how far it is. Whether and how that is shown is the caller's affair."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from contextvars import ContextVar

Advance = Callable[[int], None]
Display = Callable[[str, int | None], AbstractContextManager[Advance]]


def _silent(_label: str, _total: int | None) -> AbstractContextManager[Advance]:
    return nullcontext(lambda _steps: None)


display: ContextVar[Display] = ContextVar("display", default=_silent)


def task(label: str, total: int | None = None) -> AbstractContextManager[Advance]:
    """`with task("Checking", 10) as advance:`, then `advance(1)` after each step."""
    return display.get()(label, total)
