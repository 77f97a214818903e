"""Run a command, then print its wall seconds, CPU seconds and peak MiB on a last line.

This is a process of its own because a child's peak memory starts at its parent's.
"""

import os
import sys
import time

if __name__ == "__main__":
    start = time.perf_counter()
    _, status, usage = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ), 0)
    wall = time.perf_counter() - start
    per_mib = 1 << 20 if sys.platform == "darwin" else 1 << 10
    print(f"\n{wall} {usage.ru_utime + usage.ru_stime} {usage.ru_maxrss / per_mib}")
    sys.exit(os.waitstatus_to_exitcode(status))
