"""A standing worker on the task queue `treadle`: the same as `treadle worker`."""

import sys

from treadle.cli.main import main

if __name__ == "__main__":
    main(["worker", *sys.argv[1:]])
