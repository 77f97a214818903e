"""One worker process, and the thread that ends it when it passes a limit."""

import math
import os
import signal
import site
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import Future
from contextlib import suppress
from pathlib import Path
from typing import Literal

from scellis.entities.home import scellis_home
from scellis.entities.limits import MIB
from scellis.runtime.workers.forks import no_fork
from scellis.runtime.workers.scratch import Scratch
from scellis.runtime.workers.window import VARIABLE, new_window, slots_of
from scellis.runtime.workers.wire import Channel

_TICK_SECONDS = 0.025

# A worker inherits only what finds Python, libraries and drivers: never a token or a proxy.
_PATH_LISTS = (
    *("PYTHONPATH", "LD_LIBRARY_PATH", "LIBGL_DRIVERS_PATH"),
    *("VK_DRIVER_FILES", "VK_ICD_FILENAMES", "VK_ADD_DRIVER_FILES", "SCELLIS_BACKEND_PATHS"),
)
_KEPT_PREFIXES = (
    *("PYTHONHOME", "PYTHONNOUSERSITE", "PYTHONDONTWRITEBYTECODE"),
    *("SYSTEMROOT", "DYLD_", "XDG_DATA_DIRS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"),
    *("VK_", "WGPU_", "MESA_", "LP_", "GALLIUM_", "LIBGL_", "EGL_", "__EGL_", "DRI_PRIME"),
    *("NVIDIA_", "__NV_", "CUDA_VISIBLE_DEVICES", "SCELLIS_BACKEND_"),
)

# glibc would hand each large array back to the system, and fault it in again. A thread's own
# arena does that whatever the thresholds are.
_ALLOCATOR = {
    "MALLOC_MMAP_THRESHOLD_": str(32 * MIB),
    "MALLOC_TRIM_THRESHOLD_": str(128 * MIB),
    "MALLOC_ARENA_MAX": "1",
}


def _environment() -> dict[str, str]:
    kept = {name: value for name, value in os.environ.items() if name.startswith(_KEPT_PREFIXES)}
    for name in _PATH_LISTS:
        if entries := [entry for entry in os.environ.get(name, "").split(os.pathsep) if entry]:
            kept[name] = os.pathsep.join(str(Path(entry).absolute()) for entry in entries)
    return {
        "PATH": os.environ.get("PATH", os.defpath),
        "HOME": os.devnull,  # Without one, libc asks for the user's over a socket.
        "PYTHONUSERBASE": site.getuserbase(),
        **kept,
        "NODEVICE_SELECT": "1",  # That Mesa layer looks for a display server.
        "MESA_SHADER_CACHE_DISABLE": "true",
    }


def _interpreter() -> tuple[str, dict[str, str]]:
    """The program, and the variables that it needs."""
    if sys.platform == "win32" and sys.prefix != sys.base_prefix:
        # A venv's python.exe only launches another process, whose memory would go unwatched.
        return vars(sys)["_base_executable"], {"__PYVENV_LAUNCHER__": sys.executable}
    return sys.executable, {}


class Child:
    def __init__(self, module: str, defaults: dict[str, str]) -> None:
        self.parent, self._defaults = os.getpid(), defaults
        self.deadline, self.memory = math.inf, sys.maxsize
        self.passed: Literal["time", "memory"] | None = None
        self.stopped = False
        self._busy = threading.Event()
        self._log = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115 (closed by `stop`)
        self._scratch = Scratch()
        started: Future[subprocess.Popen[bytes]] = Future()
        self._window = new_window()
        try:
            threading.Thread(target=self._keep, args=(module, started), daemon=True).start()
            self._process = started.result()
        finally:
            slots = slots_of(self._window)
        assert self._process.stdout and self._process.stdin
        self.channel = Channel(self._process.stdout, self._process.stdin, slots)

    @property
    def usable(self) -> bool:
        return self.parent == os.getpid() and not self.passed and self._process.poll() is None

    def watch(self, deadline: float, memory: int) -> None:
        self.deadline, self.memory = deadline, memory
        if not self._busy.is_set():
            self._busy.set()

    def rest(self) -> None:
        self.deadline, self.memory = math.inf, sys.maxsize

    def last_words(self) -> str:
        """How the process ended, and the last thing that it printed."""
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(1)
        status = self._process.returncode or 0
        if status < 0:
            return str(signal.strsignal(-status))
        lines: list[str] = []
        with suppress(ValueError):  # Another thread may have closed the log.
            self._log.seek(max(0, self._log.seek(0, os.SEEK_END) - 500))
            lines = self._log.read().decode(errors="replace").strip().splitlines()
        return f"exit status {status}" + (f": {lines[-1]!r}" if lines else "")

    def stop(self) -> None:
        if self.parent != os.getpid():
            return  # A fork's copy: the process belongs to the parent.
        self.stopped = True
        self._process.kill()
        self._process.wait()
        self._busy.set()
        self._scratch.remove()
        self.hang_up()

    def hang_up(self) -> None:
        self._process.poll()  # In a fork this finds no child, and so spares a ResourceWarning.
        self._scratch.let_go()
        for stream in filter(None, (self._process.stdin, self._process.stdout, self._log)):
            with suppress(OSError):
                stream.close()

    def _keep(self, module: str, started: "Future[subprocess.Popen[bytes]]") -> None:
        # Linux ends the worker with the *thread* that started it, so that is this long-lived one.
        try:
            process = self._spawn(module)
        except Exception as error:
            self._scratch.remove()
            started.set_exception(error)
            return
        started.set_result(process)
        self._scratch.remove_abandoned()
        with no_fork:
            import psutil

        with suppress(psutil.NoSuchProcess):
            usage = psutil.Process(process.pid).memory_info
            while process.poll() is None:
                self._busy.wait()
                time.sleep(_TICK_SECONDS)
                self._enforce(process, usage().rss)

    def _enforce(self, process: "subprocess.Popen[bytes]", resident: int) -> None:
        if time.monotonic() > self.deadline:
            self.passed = "time"
        elif resident > self.memory:
            self.passed = "memory"
        if self.passed:
            process.kill()
        elif self.memory == sys.maxsize:
            self._busy.clear()
            if self.memory != sys.maxsize or process.poll() is not None:  # Raced with the caller.
                self._busy.set()

    def _spawn(self, module: str) -> "subprocess.Popen[bytes]":
        arguments = [str(self.parent), str(scellis_home().resolve()), module]
        window = {} if self._window is None else {VARIABLE: str(self._window)}
        # Some builds of Mesa keep device memory in a file there, and crash if they can't.
        scratch = {"XDG_RUNTIME_DIR": str(self._scratch.path)}
        python, venv = _interpreter()
        return subprocess.Popen(
            [python, "-P", "-m", "scellis.runtime.workers.confine", *arguments],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            bufsize=0,
            pass_fds=[int(each) for each in window.values()],
            cwd=Path(sys.executable).anchor,
            env=_ALLOCATOR | self._defaults | _environment() | venv | window | scratch,
            start_new_session=True,  # Ctrl-C reaches the supervisor alone, which ends the worker.
        )
