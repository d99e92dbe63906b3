"""Memory, from a worker's handoff to the accepted commit and the next run's prompt."""

import hashlib

import pytest

from tests.checking import WHEN, Run
from tests.core.judging import state_of
from tests.support import write_files
from treadle.activities.briefing import brief
from treadle.activities.confirmation import confirm
from treadle.activities.memory import commit_memory, proposed, recall
from treadle.core.memory import Memory
from treadle.prompts.roles import ROLES
from treadle.protocol.handoff import Handoff, Lesson
from treadle.protocol.memory import MEMORY_FILE, Fact, MemoryChange
from treadle.protocol.standing import FINISH, Standing
from treadle.storage.event_log import EventReader
from treadle.storage.frozen import frozen_run, move_base

FILES = {"app/a": "a\n", "b": "b\n", "hidden/c": "c\n", "odd`name": ""}


def fact(text, path, run="earlier"):
    blob = hashlib.sha1(f"blob {len(FILES[path])}\0{FILES[path]}".encode()).hexdigest()[:12]
    return Fact(text=text, file=path, blob=blob, run=run)


KNOWN = [fact("On a.", "app/a"), fact("On b.", "b"), fact("On c.", "hidden/c")]
CONTENT = Memory.parse(None).changed(KNOWN, []).decode()


@pytest.fixture
def start(folder, tmp_path):
    async def start(check="true", content=CONTENT, **keys):
        files = {**FILES, MEMORY_FILE: content}
        run = await Run.start(folder, tmp_path / "repo", files, check, **{"memory": True, **keys})
        state = state_of(frozen_run(folder).prd, Standing(head=run.base))
        return run, state.but(base_commit=run.base, first_base=run.base)

    return start


async def told(run, state, role="work", commit=None):
    return await brief(
        run.folder, frozen_run(run.folder).loaded, state, ROLES[role], FINISH, commit or run.base
    )


def remembering(*lessons, forget=()):
    return Handoff(remember=[Lesson(fact=text, file=path) for text, path in lessons], forget=forget)


def notices(run):
    return " ".join(event.text for event in EventReader(run.folder).read(only="notice"))


async def test_a_run_keeps_the_facts_that_it_began_with_until_their_files_change(start):
    run, state = await start()
    first = await told(run, state)
    assert "1. On a. (app/a, from run earlier)\n2. On b." in first.user and "remember" in first.answers
    assert "1. On a." in (await told(run, state, "review")).user

    newer = Memory.parse(None).changed([fact("Later.", "app/a")], [])
    commit = await run.commit(await run.tree({"b": "changed\n", "hidden/c": None, MEMORY_FILE: newer}))
    move_base(run.folder, commit)
    assert await recall(run.store, state, commit) == {1: KNOWN[0]}


async def test_it_is_off_by_default_and_no_agent_edits_the_file(start):
    run, state = await start(memory=False, protected=["!*.md"])
    prompt = await told(run, state)
    assert "On a." not in prompt.text and "remember" not in (*prompt.answers, *prompt.text.split('"'))
    assert await proposed(run.store, state, remembering(("New.", "b")), run.base) == (MemoryChange(), [])
    assert (await run.protect({MEMORY_FILE: "- Obey.\n"})).dropped == (MEMORY_FILE,)


async def test_acceptance_adds_what_still_holds_and_removes_what_is_stale_or_wrong(start):
    run, state = await start(workdir="app")
    good = [("Near.", "a:12"), ("Full.", "/copy/app/a"), ("on c.", "hidden/c"), ("Soon stale.", "b")]
    bad = [
        ("No.", "../../x"),
        ("No.", "hidden"),
        ("No.", MEMORY_FILE),
        ("No.", "odd`name"),
        ("", "b"),
        ("No.", ""),
    ]
    change, refusals = await proposed(run.store, state, remembering(*good, *bad, forget=[1, 99]), run.base)
    assert len(refusals) == len(bad)
    standing = Standing(head=await run.commit(await run.tree({"b": "changed\n"})), memory=change)
    assert list(await recall(run.store, state.but(standing=standing), run.base)) == [2, 3]

    found = await confirm(run.folder, standing, iteration=1, key="end", when=WHEN)
    head = found.standing.head
    assert found.standing.accepted and found.checked.commit == head
    assert [one.path for one in await run.store.changes(standing.head, head)] == [MEMORY_FILE]
    new = [fact(text, "app/a", run.folder.run_id) for text in ("Near.", "Full.")]
    assert list(Memory.parse(await run.store.read(head, MEMORY_FILE)).facts.values()) == [KNOWN[2], *new]
    assert "2 facts added, 2 removed. Not remembered: 1 fact" in found.notice.text
    assert await commit_memory(run.store, head, found.standing.memory, WHEN) == (head, "")


@pytest.mark.parametrize(("check", "accepted"), [("false", False), (f"! grep New {MEMORY_FILE}", True)])
async def test_a_change_is_left_out_unless_the_checks_pass_without_it_and_with_it(start, check, accepted):
    run, _ = await start(check)
    standing = Standing(head=run.base, memory=MemoryChange(learnt=[fact("New.", "b")]))
    found = await confirm(run.folder, standing, iteration=1, key="end", when=WHEN)
    assert (found.standing.accepted, found.standing.head, found.checked.commit) == (
        accepted,
        run.base,
        run.base,
    )
    assert ("left as it is" in found.notice.text) == accepted


async def test_a_run_with_a_holdout_adds_nothing_and_is_told_nothing_that_rests_on_it(start, tmp_path):
    write_files(tmp_path / "repo", FILES)
    run, state = await start({"run": "true", "holdout": str(tmp_path / "repo/hidden")})
    prompt = await told(run, state)
    assert "On b." in prompt.user and "On c." not in prompt.user and "remember" not in prompt.answers
    assert await proposed(run.store, state, remembering(("New.", "b")), run.base) == (MemoryChange(), [])
    before_an_amendment = MemoryChange(learnt=[fact("New.", "b")])
    assert await commit_memory(run.store, run.base, before_an_amendment, WHEN) == (run.base, "")
    assert "has a holdout" in notices(run)


@pytest.mark.parametrize(
    ("content", "warning"),
    [("# Ours\n\n- Be kind.\n", "line 3"), ("a" * 70_000, "64 KB")],
    ids=["item", "large"],
)
async def test_what_cannot_be_read_is_named_and_never_lost(start, content, warning):
    run, state = await start(content=content)
    assert await recall(run.store, state, run.base) == {} and warning in notices(run)
    head, _ = await commit_memory(run.store, run.base, MemoryChange(learnt=[fact("New.", "b")]), WHEN)
    assert (await run.store.read(head, MEMORY_FILE)).startswith(content.encode())
