"""Runs the benchmarks, and prints one Markdown table.

A missed target is a row. A benchmark that breaks, or finds a promise broken, keeps its folder and makes
the exit code 1.
"""

import argparse
import importlib
import shutil
import signal
import sys
import tempfile
import time
import traceback
from contextlib import closing
from pathlib import Path

from benchmarks.bench import Bench
from benchmarks.rows import HEADER, Row

NAMES = (
    *("baselines", "step", "iteration", "startup", "cache", "gateway", "repository", "kill", "recovery"),
    *("task_check", "lanes", "uneven", "many_runs", "many_tasks", "flakes", "chaos", "long_run", "projects"),
    "noise",
    "speed_up",
    "cloud",
    "labels",
    "pool",
    "triggers",
    "eval",
)


def run(name, quick, projects, check):
    """Whether it ran to its end."""
    folder, start = Path(tempfile.mkdtemp(prefix=f"treadle-{name}-")), time.monotonic()
    try:
        with closing(Bench(folder, quick, projects, check)) as bench:
            for row in importlib.import_module(f"benchmarks.{name}").measure(bench):
                print(row, flush=True)
    except Exception:
        traceback.print_exc()
        print(Row(f"`{name}`", f"broke; its files are in {folder}", "runs to its end", False), flush=True)
        return False
    shutil.rmtree(folder)
    print(f"{name} took {time.monotonic() - start:.0f} s", file=sys.stderr)
    return True


def main():
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"{', '.join(NAMES)}; all by default")
    parser.add_argument("--quick", action="store_true", help="small sizes, only to see that each one works")
    parser.add_argument(
        "--project",
        dest="projects",
        action="append",
        default=[],
        metavar="PATH_OR_URL",
        help="a git repository whose tests pass, for `projects`, `speed_up` and `eval`; may be repeated",
    )
    parser.add_argument(
        "--check", metavar="COMMAND", help="runs its tests, for `eval`; by default, as `init` finds"
    )
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.names if name not in NAMES]:
        parser.error(f"there is no benchmark {unknown[0]!r}. Choose from: {', '.join(NAMES)}")
    # Unwind as on Ctrl-C, so that no server is left behind.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if arguments.quick:
        print("The targets are for the full sizes, so these results say little.", file=sys.stderr)
    print(HEADER, flush=True)
    finished = [
        run(name, arguments.quick, arguments.projects, arguments.check) for name in arguments.names or NAMES
    ]
    return 0 if all(finished) else 1


if __name__ == "__main__":
    sys.exit(main())
