"""Runs a treadle command, and another each time the last was killed: `restarter.py FIRST... -- AGAIN...`.

Each is a fork of this process, which has already paid for the imports.
"""

import gc
import os
import signal
import sys

from tests.e2e.fork_server import pay_for_the_imports
from treadle.agents.builtin.model import warm_up
from treadle.cli.main import main

if __name__ == "__main__":
    pay_for_the_imports()
    warm_up()
    gc.freeze()
    split = sys.argv.index("--")
    arguments, code = sys.argv[1:split], -signal.SIGKILL
    while code == -signal.SIGKILL:
        if (child := os.fork()) == 0:
            main(arguments)
        code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        arguments = sys.argv[split + 1 :]
    sys.exit(code)
