"""Keeps a server's resident memory near what it uses. Only glibc needs to be told."""

import ctypes
import platform

_GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
_M_ARENA_MAX = -8  # from malloc.h


def share_one() -> None:
    """Each thread would get a heap of its own, which keeps the most that it ever held."""
    if _GLIBC:
        _GLIBC.mallopt(_M_ARENA_MAX, 1)


def trim() -> None:
    """Give back the free pages between cached answers; `free` only ever does so at the top."""
    if _GLIBC:
        _GLIBC.malloc_trim(0)
