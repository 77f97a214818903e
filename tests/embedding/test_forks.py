"""A fork while another thread's first call is inside an import."""

import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from support.closures import write_files
from support.running import script

# It stalls the import that `ctx.fetch` makes, until well after the fork was asked for.
PROGRAM = """
import os, signal, sys, threading, time
import scellis

fetch = scellis.Workspace(allow=["net=127.0.0.1"], device="reference").load("user/t/fetch")
inside = threading.Event()

def stall(event, arguments):
    if event == "import" and arguments[0].startswith("urllib3.") and not inside.is_set():
        inside.set()
        time.sleep(0.5)

sys.addaudithook(stall)
threading.Thread(target=fetch).start()
assert inside.wait(60)
if (child := os.fork()) == 0:
    signal.alarm(20)
    os._exit(int(fetch() != 501))
sys.exit(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
"""


def test_a_fork_waits_for_the_imports_of_a_first_call(tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), BaseHTTPRequestHandler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        body = f'return ctx.fetch("http://127.0.0.1:{server.server_port}/").status;'
        write_files(tmp_path / "entities", script("fetch", body, effects=["net"]))
        (tmp_path / "scellis.toml").touch()
        done = subprocess.run([sys.executable, "-c", PROGRAM], cwd=tmp_path, capture_output=True)
        server.shutdown()
    assert done.returncode == 0, done.stderr


# The hook of a library that is imported later runs first, and holds a lock that the answer needs.
BEHIND_ANOTHER_HOOK = """
import os, signal, threading
from scellis.runtime.workers import fork_waits

fork_waits.PATIENCE_SECONDS = 0.2
theirs, inside, forking = threading.Lock(), threading.Event(), threading.Event()
os.register_at_fork(
    before=lambda: theirs.acquire() and forking.set(), after_in_parent=theirs.release
)

def answer():
    with fork_waits.forks_wait(True):
        inside.set()
        forking.wait()
        theirs.acquire()

signal.alarm(10)
threading.Thread(target=answer).start()
inside.wait()
if (child := os.fork()) == 0:
    os._exit(len(fork_waits._answering))
raise SystemExit(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
"""


def test_a_fork_gives_up_on_an_answer_that_waits_for_it():
    assert subprocess.run([sys.executable, "-P", "-c", BEHIND_ANOTHER_HOOK]).returncode == 0
