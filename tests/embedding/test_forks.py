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
