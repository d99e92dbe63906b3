import os
import shutil

import pytest

from tests.agents.builtin.rig import AGENTS, crash_at, drive, events
from tests.fakes.messages import bash, steps, think
from treadle.agents.builtin.model import call_model
from treadle.agents.builtin.tools import call_tool
from treadle.protocol.ending import How
from treadle.storage.meter import spend_of

SCRIPT = steps(
    think("Hm.")
    + bash("echo a >> app.py; echo new >> new.txt; echo $TREADLE_IDEMPOTENCY_KEY >> ignored-keys")
)


@pytest.mark.parametrize(
    ("api", "points", "lost_calls", "tool_runs"),
    [
        ("messages", ["model:before", "model:recorded", "settle:recorded"], 0, 1),
        ("messages", ["reserve:recorded", "tool:snapshot", "tool:recorded"], 0, 1),
        ("messages", ["model:done", "event:recorded"], 1, 1),
        ("messages", ["tool:ran", "tool:restored", "tool:done"], 0, 3),
        ("chat", ["model:done", "model:recorded", "tool:ran"], 1, 2),
        ("responses", ["reserve:recorded", "settle:recorded", "tool:recorded"], 0, 1),
    ],
    ids=lambda value: "+".join(value) if isinstance(value, list) else None,
)
async def test_crashes_change_no_result_and_lose_no_spend(serve, begin, api, points, lost_calls, tool_runs):
    fake = serve(SCRIPT, api)
    session = await begin({"agent": AGENTS[api]})
    for point in points:
        crash_at(point)
        assert spend_of(session.journal).cost >= fake.billed_cost
    assert (await drive(session)).how == How.FINISHED

    root, spend = session.copy.root, spend_of(session.journal)
    assert [(root / name).read_text() for name in ("app.py", "new.txt")] == ["one\ntwo\na\n", "new\n"]
    assert (root / "ignored-keys").read_text().split() == ["test-run/00001/tool/0/0"] * tool_runs
    assert len(fake.requests) == 2 + lost_calls
    assert spend.estimated == bool({"reserve:recorded", "model:done"} & set(points))
    assert spend.cost > fake.billed_cost if spend.estimated else spend.cost == fake.billed_cost
    assert [len(events(session, kind)) for kind in ("model_call", "tool_call", "step")] == [3, 1, 4]


async def test_a_deleted_working_copy_is_remade_with_all_its_work_and_its_setup(serve, begin):
    fake = serve(steps(bash("echo a >> app.py"), bash("cat app.py ignored-setup")))
    session = await begin({"setup": "echo ready > ignored-setup"})
    for step in range(2):
        await call_model(session, step, 0)
        shutil.rmtree(session.folder.copies)
        await call_tool(session, step, 0, None)
    shutil.rmtree(session.folder.copies)
    await drive(session)
    assert "one\ntwo\na\nready" in fake.requests[-1].last_result
    assert (session.copy.root / "app.py").read_text() == "one\ntwo\na\n"


async def test_a_call_that_loses_the_working_copy_is_undone_and_the_model_told(serve, begin):
    fake = serve(steps(bash("echo a >> app.py"), bash("echo b >> app.py; mv ../repo ../moved")))
    session = await begin()
    await drive(session)
    assert "back as it was before the call" in fake.requests[-1].last_result
    assert (session.copy.root / "app.py").read_text() == "one\ntwo\na\n"


def empty(session):
    (session.copy.root / "app.py").write_text("")


def delete(session):
    (session.copy.root / "new.txt").unlink()


def zero_unseen_by_git(session):
    """A power cut can keep a file's size and times, by which git tells that it has not changed."""
    with (session.folder.store / "config").open("a") as config:
        config.write("[core]\ntrustctime = false\n")
    file, index = session.copy.root / "app.py", session.copy.root.parent / "git/index"
    before = file.stat()
    file.write_bytes(bytes(before.st_size))
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    os.utime(index, (before.st_mtime + 60,) * 2)


def empty_with_the_index(session):
    empty(session)
    (session.copy.root.parent / "git/index").write_text("")


@pytest.mark.parametrize("damage", [empty, delete, zero_unseen_by_git, empty_with_the_index])
async def test_a_file_damaged_between_two_calls_is_mended_before_the_next(serve, begin, damage):
    serve(steps(bash("echo a >> app.py; echo new > new.txt"), bash("cat new.txt >> app.py")))
    session = await begin()
    crash_at("tool:recorded")
    damage(session)
    await drive(session)
    assert (session.copy.root / "app.py").read_text() == "one\ntwo\na\nnew\n"
    assert ["last snapshot" in notice.text for notice in events(session, "notice")] == [True]


async def test_a_crash_that_damages_nothing_gets_no_notice(serve, begin):
    serve(SCRIPT)
    session = await begin()
    crash_at("tool:recorded")
    await drive(session)
    assert not events(session, "notice")
