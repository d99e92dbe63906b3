"""Keeping what an outside agent had done when its worker died, and offering it to the next attempt."""

from contextlib import suppress

from treadle.activities.work import HeldInACrash, Start
from treadle.agents.session import Session
from treadle.checks.protection.edited_tests import asked_earlier
from treadle.checks.protection.enforce import protect
from treadle.git.commits import commit_work
from treadle.git.copies.files import CopyLost
from treadle.git.store import Store
from treadle.prompts.compose import render
from treadle.protocol.drops import Drop, described
from treadle.protocol.events import Notice
from treadle.protocol.value import Value
from treadle.storage.event_log import emit
from treadle.storage.folder import ref_of
from treadle.storage.stop_marker import unless_stopped

_MOST_DROPS = 100
_SUMMARY = "Files of an attempt that a crash cut off."


class _Kept(Value):
    name: str
    commit: str
    drops: tuple[Drop, ...] = ()


async def keep_crashed_work(session: Session, start: Start, before: str) -> None:
    """`before` is the tree that the attempt began with."""
    folder, store, journal = session.folder, Store(session.folder), session.journal
    tree = before
    with suppress(CopyLost):
        tree = await session.copy.snapshot()
        if session.may_write and (drops := session.copy.held.drops[:_MOST_DROPS]):
            journal.put(f"held/{len(journal.all('held/', HeldInACrash))}", HeldInACrash(drops=drops))
    if tree == before or not session.may_write:
        return

    async def keep() -> _Kept:
        earlier = len(journal.all("crashed/", _Kept))
        name = f"crashed/{start.iteration.key}" + (f"-{earlier + 1}" if earlier else "")
        allowed = (await protect(folder, start.commit, tree, asked_earlier(folder, start.task_id))).tree
        commit = await commit_work(
            store, start.under(session.prd).iteration, _SUMMARY, allowed, start.commit, unchecked=True
        )
        await store.keep(name, commit)
        pushed = await unless_stopped(folder, store.push_aside({name: commit}))
        where = ref_of(folder.run_id, name) + ("" if pushed else f" in {folder.store}")
        text = f"A crash cut iteration {start.iteration.number} off. Its files are kept under {where}"
        text += ", and offered to the agent as it starts over."
        kept = _Kept(name=name, commit=commit, drops=session.copy.held.drops[:_MOST_DROPS])
        emit(folder, name, Notice(text=text + _held_back(kept)))
        return kept

    await journal.once(f"crashed/{tree}", _Kept, keep)


def _held_back(kept: _Kept) -> str:
    return f" These were held back: {described(kept.drops)}." if kept.drops else ""


async def offer_crashed_work(session: Session) -> None:
    """In a copy that has just been reset."""
    prompt = session.assignment.prompt
    for kept in session.journal.all("crashed/", _Kept).values():
        await session.copy.add_branch(kept.name, kept.commit)
        if (offer := "\n\n" + render("crashed", ref=kept.name, drops=kept.drops)) not in prompt.user:
            prompt = prompt.but(user=prompt.user + offer)
    if prompt != session.assignment.prompt:
        session.journal.put("assignment", session.assignment.but(prompt=prompt))
