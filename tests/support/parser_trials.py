"""Tries one input on one of the fuzzer's targets, and says what went wrong."""

import cProfile
import json
import pstats
import signal
import sysconfig
import time
import traceback
import warnings
from pathlib import Path
from typing import NamedTuple

from scellis.entities.errors import ScellisError

CPU_SECONDS = 10  # for one input
SIZES = (4096, 16_384, 65_536, 262_144)  # to which a file is stretched
_LIBRARIES = (sysconfig.get_path("stdlib"), sysconfig.get_path("purelib"), "<", __file__)
_GROWTH = 10  # of the time, for four times the size; a quadratic parser has 16
_QUICK = 0.004  # seconds, below which an input is stretched no further
_SLOW = 0.5  # seconds, below which growth is no finding


class Finding(NamedTuple):
    kind: str  # the same for inputs that fail in the same place
    report: str


class _Hang(BaseException):
    pass


def finding(target, files):
    """None if the input is taken, or refused in good form."""
    previous = signal.signal(signal.SIGPROF, _give_up)
    signal.setitimer(signal.ITIMER_PROF, CPU_SECONDS)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("error")  # Users would see it.
            warnings.simplefilter("ignore", DeprecationWarning)
            _run(target, files)
    except (Exception, _Hang) as error:
        frames = traceback.extract_tb(error.__traceback__)
        own = [each for each in frames if not each.filename.startswith(_LIBRARIES)]
        kind = f"{type(error).__name__}-{Path(own[-1].filename).stem}-{own[-1].name.strip('<>')}"
        return Finding(kind, "".join(traceback.format_exception(error, limit=-12))[-4000:])
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        signal.signal(signal.SIGPROF, previous)
    return None


def growth_finding(target, stretched):
    """An input and its finding, if the time grows much faster than the size."""
    times = []
    for size in SIZES:
        files, start = stretched(size), time.process_time()
        if found := finding(target, files):
            return files, found
        times.append(time.process_time() - start)
        if times[-1] > _SLOW and len(times) > 1 and times[-1] > _GROWTH * times[-2]:
            report = ", ".join(
                f"{a:,} bytes: {b:.2f} s" for a, b in zip(SIZES, times, strict=False)
            )
            return files, Finding(f"growth-{_hot_spot(target, files)}", report)
        if len(times) > 1 and times[-1] < max(_QUICK, 5 * times[-2]):
            break
    return None


def _hot_spot(target, files):
    with cProfile.Profile() as profile:
        finding(target, files)
    stats = pstats.Stats(profile).stats
    file, _, name = max(stats, key=lambda key: stats[key][2])
    return "".join(each for each in f"{Path(file).stem}-{name}" if each.isalnum() or each in "-_")


def _run(target, files):
    try:
        target.run(files)
    except ScellisError as error:
        assert error.problems, "a refusal has no cause"
        str(error).encode(), json.dumps(error.errors)


def _give_up(*_):
    raise _Hang(f"it took over {CPU_SECONDS} s")
