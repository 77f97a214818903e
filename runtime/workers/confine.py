"""A worker's first moments: `python -m scellis.runtime.workers.confine PARENT HOME MODULE`.

It ties its life to its parent's and gives up the file system, then runs MODULE. That must come
before NumPy or a driver is loaded, because Landlock binds only threads that start after it.
"""

import gc
import os
import runpy
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

_PR_SET_PDEATHSIG = 1
_SIGKILL = 9

# What the dynamic loader and graphics drivers read, as patterns under the root.
_SYSTEM = (
    *("lib*", "usr/lib*", "usr/share", "usr/local/lib*", "usr/local/share", "usr/local/nvidia"),
    *("etc/ld.so.cache", "etc/vulkan", "etc/glvnd", "etc/egl", "etc/drirc", "etc/nvidia*"),
    *("opt/amdgpu*", "nix/store", "run/opengl-driver", "sys"),
    "proc/[!0-9]*",  # Of the processes only `self`: root could read the environment of the others.
)
_DEVICES = ("null", "zero", "random", "urandom", "dri", "nvidia*", "kfd", "dxg", "udmabuf")


def die_with(parent: int) -> None:
    if sys.platform == "linux":
        import ctypes

        # The kernel sends the signal, so it works while a shader or a script holds this process.
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, _SIGKILL)
        if os.getppid() != parent:
            os._exit(1)
    else:
        import threading

        import psutil

        def watch() -> None:
            with suppress(psutil.Error):
                psutil.Process(parent).wait()
            os._exit(1)

        threading.Thread(target=watch, daemon=True).start()


def give_up_files(home: Path, scratch: Path) -> None:
    """Keep reading Python, Scellis and drivers, and writing to devices and to `scratch`."""
    if sys.platform != "linux":
        return
    from landlock import FSAccess, LandlockError, Ruleset

    try:
        rules = Ruleset()
    except LandlockError:
        return  # This kernel has no Landlock.
    read = FSAccess.READ_FILE | FSAccess.READ_DIR
    drive = read | (FSAccess.all_file() & ~FSAccess.EXECUTE)
    grants = [(path, read) for root in _readable() for path in _all_but(home, root.resolve())]
    grants += [(path, drive) for name in _DEVICES for path in Path("/dev").glob(name)]
    named = (path.resolve() for path in _listed("SCELLIS_BACKEND_PATHS"))
    grants += [(path, drive) for path in named if path.is_char_device()]
    grants.append((scratch, drive | FSAccess.MAKE_REG | FSAccess.REMOVE_FILE))
    for path, access in grants:
        with suppress(FileNotFoundError, PermissionError):
            rules.allow(path, rules=access if path.is_dir() else access & FSAccess.all_file())
    rules.apply()


def _readable() -> Iterator[Path]:
    import pkgutil

    yield from (path for pattern in _SYSTEM for path in Path("/").glob(pattern))
    yield from (Path(prefix, "lib") for prefix in (sys.prefix, sys.base_prefix))
    yield from map(Path, sys.path)
    for package in ("", ".entities", ".resolver", ".runtime", ".proofs", ".packs"):
        # An editable install keeps these off sys.path, or behind links.
        module = Path(pkgutil.resolve_name(f"scellis{package}").__file__)
        yield from (module.parent, module.resolve().parent)
    yield from _listed("LD_LIBRARY_PATH", "LIBGL_DRIVERS_PATH", "SCELLIS_BACKEND_PATHS")
    for manifest in _listed("VK_DRIVER_FILES", "VK_ICD_FILENAMES", "VK_ADD_DRIVER_FILES"):
        yield manifest
        yield from _driver_folders(manifest)


def _listed(*variables: str) -> list[Path]:
    entries = (entry for name in variables for entry in os.environ.get(name, "").split(os.pathsep))
    return [Path(entry) for entry in entries if entry]


def _driver_folders(manifests: Path) -> Iterator[Path]:
    """Where the libraries lie that a Vulkan driver's manifest, or a folder of them, names."""
    import json

    for manifest in manifests.glob("*.json") if manifests.is_dir() else [manifests]:
        with suppress(OSError, ValueError, LookupError, TypeError):
            library = json.loads(manifest.read_bytes())["ICD"]["library_path"]
            yield (manifest.parent / library).parent


def _all_but(hidden: Path, root: Path) -> Iterator[Path]:
    """Paths that cover `root` without `hidden`. Landlock can only allow, never deny."""
    if root not in (hidden, *hidden.parents):
        yield root
    elif root != hidden:
        for child in root.glob("*"):
            if not child.is_symlink():
                yield from _all_but(hidden, child)


if __name__ == "__main__":
    gc.disable()  # Imports make no garbage. `serve` turns it on again.
    die_with(int(sys.argv[1]))
    give_up_files(Path(sys.argv[2]), Path(os.environ["XDG_RUNTIME_DIR"]))
    runpy.run_module(sys.argv[3], run_name="__main__")
