"""Ctrl-Z, `fg` and a closed terminal, under a real shell's job control."""

import signal
from contextlib import ExitStack, closing

import psutil
import pytest

from tests.e2e.harness import COUNTING_AGENT, count_reaches
from tests.e2e.terminal import Terminal
from tests.support import SETSID, wait_for, write_files

CTRL_Z = "\x1a"
# It leaves `woke` at once if it is ever continued.
AGENT = f"""
{COUNTING_AGENT}; trap 'echo > woke' CONT
({SETSID} sleep 600 &); sleep 600 &
until test -e "$TMPDIR/open"; do read -t 0.05 <> <(:) || true; done
"""


@pytest.fixture
def terminal():
    with ExitStack() as stack:
        yield lambda treadle: stack.enter_context(closing(Terminal(treadle)))


def started(treadle):
    return wait_for(lambda: len(found := treadle.sleepers()) == 2 and found)


def suspended(processes):
    return {process.status() == psutil.STATUS_STOPPED for process in processes}


def let_the_agent_finish(treadle):
    (treadle.folder / "copies/lane-0/tmp/open").touch()


def test_ctrl_z_suspends_the_agent_and_fg_continues_it(treadle, terminal):
    shell = terminal(treadle.project(agent=AGENT, checks=[count_reaches(1)]))
    shell.treadle("run", "--id", treadle.id)
    sleepers = started(treadle)
    shell.type(CTRL_Z)
    wait_for(lambda: suspended(sleepers) == {True})
    assert "Suspended. Go on with `fg`" in treadle("status", treadle.id).out

    shell.type("fg\n")
    wait_for(lambda: suspended(sleepers) == {False})
    let_the_agent_finish(treadle)
    shell.wait_for("Accepted")
    assert treadle.delivered("count.txt") == "1" and treadle.delivered("woke") == ""


@pytest.mark.parametrize(("way", "mode"), [("file", "off"), ("signal", "auto")])
def test_a_halt_that_fell_due_in_a_suspension_comes_before_the_agent_runs_on(treadle, way, mode):
    run = treadle.project(agent=AGENT, sandbox={"mode": mode}).start_run()
    sleepers = started(treadle)
    run.process.send_signal(signal.SIGSTOP)
    wait_for(lambda: suspended(sleepers) == {True})
    if way == "file":
        (treadle.repo / "LOOP_KILL").touch()
    else:
        treadle.temporal("workflow", "signal", "-w", treadle.id, "--name", "kill")
    run.process.send_signal(signal.SIGCONT)

    result = run.finish()
    assert result.halted("killed", 6) and result.err == ""
    assert not (treadle.folder / "copies/lane-0/repo/woke").exists() and not treadle.sleepers()


def test_kill_ends_every_process_of_a_suspended_run(treadle, terminal):
    shell = terminal(treadle.project(agent=AGENT))
    shell.treadle("run", "--id", treadle.id)
    sleepers = started(treadle)
    shell.type(CTRL_Z)
    wait_for(lambda: suspended(sleepers) == {True})

    assert "has halted (killed)" in treadle("kill", treadle.id).out
    wait_for(lambda: [process.pid for process in treadle.processes()] == [shell.shell.pid])
    assert treadle.delivered("count.txt") == "1" and not (treadle.folder / "copies/lane-0/repo/woke").exists()


def test_a_run_outlives_its_terminal_with_the_same_agent(treadle, terminal):
    shell = terminal(treadle.project(agent=AGENT))
    shell.treadle("run", "--id", treadle.id)
    first = started(treadle)
    shell.close()
    logs, resumed = (treadle.start(*args, treadle.id, "--json") for args in (["logs", "-f"], ["resume"]))
    wait_for(lambda: "iter_started" in logs.out)
    assert treadle.status()["state"] == "running" and treadle.sleepers() == first

    let_the_agent_finish(treadle)
    wait_for(lambda: len(treadle.events("iter_started")) == 2 and "iter_completed" in logs.out)
    assert "has halted (killed)" in treadle("kill", treadle.id).out
    logs.finish().halted("killed", 0)
    assert resumed.finish().code == 6
    wait_for(lambda: not treadle.processes())
    printed = (treadle.home / f"workers/{treadle.id}.log").read_text()
    assert "Killed" in printed and "Traceback" not in printed


def test_a_worker_is_suspended_with_its_agents_and_outlives_its_terminal(treadle_alone, terminal):
    treadle = treadle_alone.project(agent=AGENT, checks=[count_reaches(1)])
    shell = terminal(treadle)
    shell.treadle("worker")
    treadle("submit", "--id", treadle.id)
    sleepers = started(treadle)
    shell.type(CTRL_Z)
    wait_for(lambda: suspended(sleepers) == {True})
    shell.type("fg\n")
    wait_for(lambda: suspended(sleepers) == {False})

    shell.close()
    assert treadle.status()["state"] == "running" and treadle.sleepers() == sleepers
    let_the_agent_finish(treadle)
    assert treadle("logs", treadle.id, "-f", "--json").halted("accepted", 0)["iter"] == 1
    wait_for(lambda: any("accepted" in log.read_text() for log in treadle.home.glob("workers/*.log")))


def test_the_machine_is_held_awake_for_as_long_as_the_worker_lives(treadle):
    """The stand-in refuses the stronger lock, as logind does for a session that is not at the screen."""
    stand_in = '#!/bin/sh\ntest "$1" = --what=idle || exit 1\nshift 3\nexec "$@"\n'
    write_files(treadle.path, {"bin/systemd-inhibit": stand_in})
    env = {
        "PATH": f"{treadle.path}/bin:{treadle.env['PATH']}",
        "DBUS_SYSTEM_BUS_ADDRESS": f"unix:path={treadle.path}/no-bus",
    }
    run = treadle.project(agent="sleep 600").start_run(env=env)
    wait_for(lambda: treadle.processes("tail -f"))
    run.crash()
    wait_for(lambda: not treadle.processes("tail -f"))
