"""Time Scellis beside its peers: every part, or those that are named."""

import argparse
import subprocess
import sys
from itertools import takewhile

PARTS = {"locking": "locking", "serving": "serving", "kernels": "kernels", "commands": "sweep"}
"""The module of each part."""


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks",
        usage=f"%(prog)s [{'|'.join(PARTS)}]... [--quick] [options of one part]",
        description=__doc__,
    )
    parser.add_argument("--quick", action="store_true", help="check each result on small inputs")
    parts = list(takewhile(PARTS.__contains__, sys.argv[1:]))
    options = sys.argv[1 + len(parts) :]
    if len(parts) != 1:
        parser.parse_args(options)
    failed = []
    for part in parts or PARTS:
        print(f"## {part.title()}\n", file=sys.stderr if len(parts) == 1 else None, flush=True)
        # A process each, so that no part's threads, memory or device weigh on the next.
        if subprocess.call([sys.executable, "-m", f"benchmarks.{PARTS[part]}", *options]):
            failed.append(part)
        print(flush=True)
    sys.exit(f"failed: {', '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    main()
