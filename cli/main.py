"""The `scellis` process, and the one place where refusals are printed.

Nothing is imported up here, so that `main` can calm the garbage collector first.
"""

import atexit
import gc
import os
import signal
import sys
from collections.abc import Sequence
from contextlib import suppress

REFUSED, WRONG_USAGE, INTERRUPTED = 1, 2, 130
_LASTING = {"serve", "studio", "mcp", "relay"}


def invoke(arguments: Sequence[str]) -> int:
    """Run one command line, and return its exit status."""
    import typer

    from scellis.cli.application import application
    from scellis.cli.output import print_problems
    from scellis.cli.screen import screen_streams
    from scellis.entities.errors import Problem, ScellisError

    screen_streams()
    as_json = "--json" in arguments
    app = application(next(iter(arguments), None))
    try:
        return app(arguments, prog_name="scellis", standalone_mode=False) or 0
    except ScellisError as error:
        print_problems(error.problems, as_json)
    except typer.Abort:
        print_problems([Problem("failed", "stopped at a prompt")], as_json)
    except typer.TyperException as error:
        if as_json or not hasattr(error, "show"):
            print_problems([Problem("input", error.format_message(), hint="see --help")], as_json)
        else:
            error.show()
        return WRONG_USAGE
    except OSError as error:
        print_problems(ScellisError.of_system(error).problems, as_json)
    return REFUSED


def main() -> None:
    # A big lock makes millions of acyclic objects, which frequent collections would walk in vain.
    # What runs for days must not keep its garbage that long.
    lasts = not _LASTING.isdisjoint(sys.argv[1:2])
    gc.set_threshold(*((10_000, 10, 10) if lasts else (500_000, 50, 50)))
    status: list[int] = []
    atexit.register(_leave, status)  # first, so that it runs after all other handlers
    if sys.stderr and sys.stderr.isatty():
        from scellis.cli.progress import Bars
        from scellis.entities import progress

        progress.display.set(Bars().show)
    status.append(_interruptible(sys.argv[1:]))
    sys.exit(status[0])


def _interruptible(arguments: Sequence[str]) -> int:
    """Ctrl-C unwinds the command without a traceback. A second one, or one that comes where
    Python can't raise it, ends the process at once, which is as safe as SIGKILL is."""
    if signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        return invoke(arguments)  # A background job ignores it.

    def unwind(*_: object) -> None:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        sys.unraisablehook = lambda _: signal.raise_signal(signal.SIGINT)
        raise KeyboardInterrupt

    try:
        signal.signal(signal.SIGINT, unwind)
        return invoke(arguments)
    except BaseException:  # A library that is being imported may turn it into another error.
        if signal.getsignal(signal.SIGINT) is unwind:
            raise
        return INTERRUPTED
    finally:
        signal.signal(signal.SIGINT, signal.SIG_DFL)


def _leave(status: list[int]) -> None:
    """Skip the interpreter's freeing of every module, which costs a tenth of a short command."""
    with suppress(OSError, ValueError):  # The usual way out reports what can't be written.
        for stream in filter(None, (sys.stdout, sys.stderr)):
            stream.flush()
        if status:
            os._exit(status[0])
