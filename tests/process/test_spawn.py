import asyncio
import contextlib
import os
import shutil
import signal
import subprocess
import sys
import time
import tracemalloc
from dataclasses import replace

import psutil
import pytest

from tests.process.boxes import alive_in, at, box_in, mode_for, run
from tests.support import DUMMY_KEY, ROOT, SETSID, wait_for
from treadle.process.capture import LONGEST_LINE
from treadle.process.dialogue import Dialogue
from treadle.process.spawn import Command, spawn
from treadle.process.supervise import run_own
from treadle.protocol.halts import Halt
from treadle.storage.stop_marker import Stopped, request_stop

# One ignores SIGTERM, one double-forks, one does both in a session of its own with its output elsewhere.
STUBBORN = f"""
(trap '' TERM HUP; touch a; sleep 600) &
( (touch b; sleep 600) & )
({SETSID} bash -c "trap '' TERM HUP; touch c; sleep 600" >/dev/null 2>&1 &)
until [ -e a -a -e b -a -e c ]; do sleep 0.01; done
"""


EVERYWHERE = at("bubblewrap", "native", "off")
HOWEVER_FOUND = at("bubblewrap", "native", "off", "marker")


@pytest.fixture
def box(folder, level):
    return box_in(folder, mode_for(level))


async def start_stubborn(box):
    ready = asyncio.Event()
    task = asyncio.create_task(run(box, STUBBORN + "echo up; sleep 600", on_line=lambda _: ready.set()))
    await ready.wait()
    assert len(alive_in(box.root)) >= 4
    return task


@EVERYWHERE
async def test_a_command_gets_its_input_and_gives_its_code_and_output_in_order(box):
    done = await run(box, 'cat; echo "$GIVEN" >&2; pwd; exit 3', stdin=b"in\n", env={"GIVEN": "err"})
    assert (done.exit_code, done.output, done.hint) == (3, f"in\nerr\n{box.root}\n", "")


@EVERYWHERE
async def test_a_command_can_be_talked_to_while_it_runs(box):
    talk = Dialogue()
    running = asyncio.create_task(run(box, "echo Welcome; cat", stdin=talk.stdin(), on_line=talk.hear))
    for number in range(2):
        await talk.send(message := {"jsonrpc": "2.0", "id": number, "text": "é\n"})
        assert await talk.receive() == message
    await talk.close()
    assert (await running).exit_code == 0


async def test_a_failure_inside_a_pipe_fails_the_script(box):
    assert (await run(box, "false | cat; echo went on")).exit_code == 1


@EVERYWHERE
async def test_death_by_a_signal_is_told_as_a_shell_tells_it(box):
    assert (await run(box, "kill -TERM $$")).exit_code == 143


@EVERYWHERE
async def test_a_writer_dies_quietly_when_its_reader_has_left(box):
    assert (await run(box, "yes | head -1 || echo ${PIPESTATUS[0]}")).output == "y\n141\n"


async def test_input_that_is_never_read_does_no_harm(box):
    assert (await run(box, "true", stdin=b"x" * 5_000_000)).exit_code == 0


@EVERYWHERE
async def test_a_script_may_be_longer_than_the_system_allows_for_arguments(box):
    done = await run(box, f"cat; wc -c <<'END'\n{'é' * 200_000}\nEND\nfalse\necho no", stdin=b"in ")
    assert (done.exit_code, done.output.split()) == (1, ["in", "400001"])


@pytest.mark.parametrize(
    ("argv", "code", "words"),
    [(["no-such"], 127, "not found"), (["echo", "\0"], 126, "NUL"), (["echo", "x" * 3_000_000], 126, "long")],
)
@EVERYWHERE
async def test_a_command_that_cannot_start_fails_with_the_reason(folder, box, argv, code, words):
    done = await spawn(folder, box, Command(argv, 60))
    assert done.exit_code == code and words in done.output


async def test_a_deleted_working_copy_is_named(box):
    shutil.rmtree(box.root)
    assert "is gone" in (await run(box, "true")).output


@HOWEVER_FOUND
async def test_nothing_outlives_the_command(box):
    assert (await run(box, STUBBORN)).exit_code == 0
    assert not alive_in(box.root)


@at("marker")
async def test_off_linux_what_drops_its_variables_is_found_and_a_bystander_is_left(box):
    """A child in a session of its own, as Claude Code and Codex make, and an orphan that it leaves there."""
    script = "env -i perl -MPOSIX -e 'setsid; system q(sleep 600 & echo up); sleep 600'"
    ready = asyncio.Event()
    task = asyncio.create_task(run(box, f"{script} & wait", on_line=lambda _: ready.set()))
    await ready.wait()
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, cwd=box.root) as bystander:
        task.cancel()
        await asyncio.wait([task])
        assert [process.pid for process in alive_in(box.root)] == [bystander.pid]


@EVERYWHERE
async def test_a_socket_fits_in_the_temporary_folder_however_deep_the_run_lies(box):
    box = replace(box, scratch=box.scratch / ("deep" * 30))
    code = "import multiprocessing; multiprocessing.Manager().dict(); print('shared')"
    assert (await run(box, f'touch $TMPDIR/kept; {sys.executable} -I -S -c "{code}"')).output == "shared\n"
    assert (box.scratch / "kept").exists()


@HOWEVER_FOUND
async def test_a_timeout_ends_everything(box):
    assert (await run(box, STUBBORN + "sleep 600", timeout=0.3)).exit_code is None
    assert not alive_in(box.root)


@HOWEVER_FOUND
async def test_the_stop_marker_ends_everything_and_lets_nothing_more_start(folder, box):
    task = await start_stubborn(box)
    request_stop(folder, Halt(reason="killed"))
    with pytest.raises(Stopped):
        await task
    assert not alive_in(box.root)
    with pytest.raises(Stopped):
        await run(box, "touch late")
    assert not (box.root / "late").exists()


@HOWEVER_FOUND
async def test_cancelling_ends_everything_however_often_it_is_done(box):
    task = await start_stubborn(box)
    while task.cancel():
        await asyncio.wait([task], timeout=0.001)
    with pytest.raises(asyncio.CancelledError):
        await task
    assert not alive_in(box.root)


@EVERYWHERE
async def test_cancelling_during_the_start_leaves_no_process_and_no_descriptor(box):
    await run(box, "true")
    descriptors = len(os.listdir("/dev/fd"))  # noqa: PTH208
    for turns in range(12):
        task = asyncio.create_task(run(box, "sleep 600"))
        for _ in range(turns):
            await asyncio.sleep(0)
        task.cancel()
        await asyncio.wait([task])
    assert not alive_in(box.root)
    assert len(os.listdir("/dev/fd")) <= descriptors  # noqa: PTH208


WORKER = """
import asyncio, sys
from tests.process.boxes import RunFolder, box_in, mode_for, run
from treadle.process.sandbox import reaped
from treadle.process.supervise import run_own

async def main(level, script):
    reaped.ADOPTS_ORPHANS &= level != "marker"
    box = box_in(RunFolder.of("test-run"), mode_for(level))
    own = run_own(["bash", "-c", "trap '' TERM; sleep 600 & touch own; wait"], cwd=box.root)
    await asyncio.gather(own, run(box, script))

asyncio.run(main(*sys.argv[1:]))
"""


@HOWEVER_FOUND
def test_everything_dies_with_the_worker_and_nothing_shares_its_session(box, level):
    argv = [sys.executable, "-c", WORKER, level, STUBBORN + "touch up; sleep 600"]
    with subprocess.Popen(argv, cwd=ROOT, start_new_session=True) as worker:
        try:
            wait_for(lambda: (box.root / "up").exists() and (box.root / "own").exists())
            sessions = {os.getsid(p.pid) for p in alive_in(box.root) if p.name() != "touch"}
            assert sessions and worker.pid not in sessions
        finally:
            worker.kill()
    wait_for(lambda: not alive_in(box.root), timeout=20)


def all_suspended(box):
    """A shell that is stopped while it forks waits for its child, and one that was ending is a zombie."""
    with contextlib.suppress(psutil.NoSuchProcess):
        return not {psutil.STATUS_RUNNING, psutil.STATUS_SLEEPING} & {p.status() for p in alive_in(box.root)}


@pytest.mark.parametrize(
    ("level", "number"),
    [
        ("bubblewrap", signal.SIGSTOP),
        ("native", signal.SIGTTIN),
        ("off", signal.SIGTTOU),
        ("marker", signal.SIGSTOP),
    ],
    indirect=["level"],
)
def test_everything_is_suspended_with_the_worker_and_still_dies_with_it(box, level, number):
    argv = [sys.executable, "-c", WORKER, level, STUBBORN + "touch up; sleep 600"]
    with subprocess.Popen(argv, cwd=ROOT, process_group=0) as worker:
        try:
            wait_for(lambda: (box.root / "up").exists() and (box.root / "own").exists())
            worker.send_signal(number)
            wait_for(lambda: all_suspended(box))
            assert len(alive_in(box.root)) >= 6
        finally:
            worker.kill()
    wait_for(lambda: not alive_in(box.root), timeout=20)


TIMED = """
import asyncio
from tests.process.boxes import RunFolder, box_in, run

box = box_in(RunFolder.of("test-run"), "off")
print(asyncio.run(run(box, "touch up; until test -e open; do sleep 0.02; done", timeout=3)).exit_code)
"""


def test_a_suspension_does_not_count_towards_a_timeout(folder):
    box = box_in(folder, "off")
    with subprocess.Popen([sys.executable, "-c", TIMED], cwd=ROOT, stdout=subprocess.PIPE) as worker:
        wait_for((box.root / "up").exists)
        worker.send_signal(signal.SIGSTOP)
        past_the_timeout = time.monotonic() + 3
        wait_for(lambda: all_suspended(box) and time.monotonic() > past_the_timeout)
        (box.root / "open").touch()
        worker.send_signal(signal.SIGCONT)
        assert worker.communicate()[0] == b"0\n"


async def test_lines_of_stdout_arrive_whole_and_an_endless_one_is_cut(box):
    lines = []
    script = f"echo no >&2; printf 'a\\r\\né'; printf '{DUMMY_KEY}\\n'; head -c 9000000 /dev/zero"
    await run(box, script, on_line=lines.append)
    assert lines[:2] == ["a", f"é{DUMMY_KEY}"]
    assert [len(line) for line in lines[2:]] == [LONGEST_LINE]


async def test_an_error_in_the_reader_of_lines_ends_the_command(box):
    with pytest.raises(ValueError, match="word"):
        await run(box, "echo word; sleep 600", on_line=int)
    assert not alive_in(box.root)


async def test_a_flood_of_binary_output_takes_little_memory(folder):
    box = box_in(folder, "off")
    await run(box, "true")
    tracemalloc.start()
    done = await run(box, "echo first; head -c 50000 /dev/urandom; yes | head -c 100M || :; echo last")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert done.output.startswith("first\n") and done.output.endswith("last\n")
    assert len(done.output) <= 30_000 and "\x1b" not in done.output and peak < 10_000_000


async def test_an_own_program_keeps_its_streams_apart_and_has_the_users_environment():
    done = await run_own(["sh", "-c", 'cat; printf "$ANTHROPIC_API_KEY" >&2; exit 2'], stdin=b"\xff\0")
    assert (done.returncode, done.stdout, done.stderr) == (2, b"\xff\0", DUMMY_KEY.encode())


async def test_an_own_program_that_times_out_is_ended_with_its_children(tmp_path):
    with pytest.raises(subprocess.TimeoutExpired):
        await run_own(["sh", "-c", "trap '' TERM; sleep 600 & wait"], cwd=tmp_path, timeout=0.1)
    wait_for(lambda: not alive_in(tmp_path))


async def test_an_own_program_obeys_the_stop_marker_only_when_asked_to(folder):
    request_stop(folder, Halt(reason="killed"))
    assert (await run_own(["true"])).returncode == 0
    with pytest.raises(Stopped):
        await run_own(["true"], folder=folder)
