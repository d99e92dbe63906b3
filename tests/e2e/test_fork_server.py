"""The other tests lean on a fork doing what a new Python does, so that is tested too."""

import subprocess

from tests.e2e.fork_server import Fork
from tests.e2e.harness import TREADLE


def test_a_fork_says_what_a_new_python_says_in_its_own_folder_and_environment(treadle):
    treadle.project()
    elsewhere = {"TREADLE_HOME": str(treadle.repo / "count.txt/home")}
    for args, env in [(["check"], {}), (["check", "absent.md"], {}), (["server", "stop"], elsewhere)]:
        forked, new = treadle.start(*args, env=env), treadle.start(*args, env=env, program=TREADLE)
        assert isinstance(forked.process, Fork)
        assert forked.finish() == new.finish()
        assert (forked.finish().code == 0) == (args == ["check"])


def test_a_variable_that_python_reads_as_it_starts_gets_a_new_python(treadle):
    assert isinstance(treadle.start("--help", env={"LC_ALL": "C"}).process, subprocess.Popen)
