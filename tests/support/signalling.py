"""`python signalling.py SIGNAL POINT ARGUMENT...` is `scellis`, which signals itself on the way.

A point is `step:N`, just before its N-th step that leaves a mark; `import:N`; or `after:SECONDS`.
With `count:FILE` it is left alone, and writes there what it passed.
"""

import atexit
import json
import os
import signal
import sys
import threading
import time

from scellis.cli import main

_ON_FILES = {"os.rename", "os.link", "os.remove", "os.mkdir", "os.rmdir", "sqlite3.connect"}
_OTHERS = {"subprocess.Popen", "socket.connect", "http.client.send"}


def kind_of(event, arguments, folder):
    if event == "import":
        return "import"
    if event == "os.mkdir" and os.path.lexists(arguments[0]):
        return None
    if event in _ON_FILES or (event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)):
        return "step" if folder in str(arguments[:2]) else None
    return "step" if event in _OTHERS else None


def run(number, kind, at):
    passed, started = {"step": [], "import": []}, time.monotonic()
    folder = os.path.dirname(os.environ["SCELLIS_HOME"])  # noqa: PTH120 (imports would count)

    def hook(event, arguments):
        if found := kind_of(event, arguments, folder):
            passed[found].append(event)
            if (found, str(len(passed[found]))) == (kind, at):
                os.kill(os.getpid(), number)

    def note():
        with open(at, "w") as stream:  # noqa: PTH123
            json.dump([passed["step"], len(passed["import"]), time.monotonic() - started], stream)

    invoke = main.invoke

    def watched(arguments):
        sys.addaudithook(hook)
        if kind == "count":
            atexit.register(note)
        elif kind == "after":
            timer = threading.Timer(float(at), os.kill, (os.getpid(), number))
            timer.daemon = True
            timer.start()
        return invoke(arguments)

    signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job starts without.
    main.invoke = watched
    main.main()


if __name__ == "__main__":
    name, point, *sys.argv[1:] = sys.argv[1:]
    run(signal.Signals[name], *point.split(":", 1))
