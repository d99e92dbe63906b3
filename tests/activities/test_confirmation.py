"""From an agent's files to acceptance, a review or a refusal. The runner is a small script with a report."""

from functools import partial
from textwrap import indent

import pytest

from tests.checking import WHEN, Run
from tests.core.judging import state_of
from treadle.activities.answers import apply_answers
from treadle.checks.protection.conflicts import file_newly_protected, file_resolutions
from treadle.checks.protection.differences import freeze_what_people_changed
from treadle.checks.protection.edited_tests import reasons_given
from treadle.checks.protection.frozen_tests import file_for_review, freeze_tests, frozen_versions
from treadle.core.acceptance import looks_done
from treadle.git.lease import fetch_handover, take_lease
from treadle.git.store import Store
from treadle.protocol.changed_tests import Answer
from treadle.protocol.handoff import AskedChange, Handoff
from treadle.protocol.standing import Standing
from treadle.storage.files import save
from treadle.storage.folder import RunFolder
from treadle.storage.frozen import frozen_run, move_base
from treadle.storage.handoffs import Handoffs

RUNNER = """\
import os, sys
sys.path[:0] = [".", "tests"]
cases = []
for path in sorted(name for name in os.listdir("tests") if name.startswith("test_")):
    for name, test in vars(__import__(path[:-3])).copy().items():
        if name.startswith("test_"):
            try:
                fault = test() or ""
            except AssertionError:
                fault = "<failure/>"
            cases.append(f'<testcase file="tests/{path}" name="{name}">{fault}</testcase>')
open("report.xml", "w").write(f"<testsuite>{''.join(cases)}</testsuite>")
sys.exit("<failure/>" in "".join(cases) or len(cases) < int(sys.argv[1]))
"""
PATH = "tests/test_calc.py"
OLD = "import calc\n\ndef test_old():\n    assert calc.OLD == 1\n"
GOAL = "\ndef test_goal():\n    assert calc.GOAL == calc.WANTED\n"
NEW = "\ndef test_new():\n    assert calc.OLD\n"
CHANGED = OLD.replace("== 1", "== 2")


def calc(old=1, goal=0):
    return {"calc.py": f"OLD, GOAL, WANTED = {old}, {goal}, 1\n"}


def suite(at_least=0, *, report=True):
    return {"run": f"python -BS tests/run.py {at_least}", **({"junit": "report.xml"} if report else {})}


@pytest.fixture
def start(folder, tmp_path):
    async def start(tests, *checks, more=None, **settings):
        files = {**calc(), "tests/run.py": RUNNER, PATH: tests, **(more or {})}
        run = await Run.start(folder, tmp_path / "repo", files, *checks, **settings)
        await run.baseline()
        return run

    return start


async def finish(run, files, asked=()):
    kept = await run.protect(files, asked)
    assert kept.drops == ()
    for path in asked:
        file_for_review(run.folder, path, "It is two now.", None, by_agent=True)
    return await run.confirm(await run.commit(kept.tree))


async def answered(run, standing, *, approved, change=None):
    answer = Answer(change=change or standing.test_changes[0].id, approved=approved, actor="ann", time=WHEN)
    apply = partial(apply_answers, run.folder, state_of(frozen_run(run.folder).prd, standing), [answer])
    after = await apply()
    assert await apply() == after, "a crash may repeat it"
    return after.standing.but(needs_review="")


async def test_additions_are_accepted_with_no_review_and_no_further_setup(start, tmp_path):
    (tmp_path / "log").mkdir()
    counting = {
        "setup": f"echo >> {tmp_path}/log/$TREADLE_PHASE",
        "sandbox": {"write": [str(tmp_path / "log")]},
    }
    run = await start(OLD + GOAL, suite(), "git diff --quiet HEAD", **counting)
    found = await finish(run, {**calc(goal=1), PATH: OLD + NEW + GOAL}, asked=[PATH])
    assert found.standing.accepted and not found.standing.test_changes
    assert (tmp_path / "log/confirm").read_text() == "\n"


async def test_a_new_test_file_may_lean_on_what_a_helper_gained(start):
    run = await start(OLD, suite(), more={"tests/helpers.py": "ONE = 1\n"})
    files = {"tests/helpers.py": "ONE = 1\nTWO = 2\n", "tests/test_two.py": "from helpers import TWO\n"}
    assert (await finish(run, files)).standing.accepted


async def test_a_check_that_needs_new_tests_takes_them_from_a_new_file_or_after_a_review(start):
    run = await start(OLD, suite(at_least=2))
    refused = await finish(run, {PATH: OLD + NEW})
    assert not refused.standing.accepted and "new file" in refused.remarks[0]
    assert await run.store.read(refused.standing.head, PATH) == (OLD + NEW).encode()
    in_both = {PATH: OLD + NEW, "tests/test_more.py": f"import calc{NEW}"}
    assert (await finish(run, in_both)).standing.accepted
    assert (await finish(run, {PATH: OLD + NEW}, asked=[PATH])).standing.needs_review


async def test_an_approval_accepts_that_diff_and_no_other(start):
    run = await start(OLD + GOAL, suite())
    renamed = CHANGED.replace("test_old", "test_two")
    held = (await finish(run, {**calc(2, goal=1), PATH: renamed + GOAL}, asked=[PATH])).standing
    (change,) = held.test_changes
    assert not held.accepted and PATH in held.needs_review
    assert (change.why, change.whole) == ("It is two now.", True)
    assert {"-    assert calc.OLD == 1", "+    assert calc.OLD == 2"} <= set(change.lines)

    assert (await answered(run, held, approved=True, change="another")).test_changes == (change,)
    assert (await answered(run, held, approved=True)).test_changes == ()
    assert (await run.confirm(held.head)).standing.accepted
    other = {**calc(3, goal=1), PATH: renamed.replace("== 2", "== 3") + GOAL}
    assert (await run.protect(other)).dropped == (PATH,)
    (again,) = (await finish(run, other, asked=[PATH])).standing.test_changes
    assert "-    assert calc.OLD == 2" in again.lines and again.id != change.id


async def test_a_denial_puts_the_file_back_and_an_agent_must_hear_of_it(start):
    run = await start(OLD, suite())
    held = (await finish(run, {**calc(2), PATH: CHANGED}, asked=[PATH])).standing
    after = await answered(run, held, approved=False)
    assert await run.store.tree_of(after.head) == await run.tree(calc(2))
    assert after.dropped == (PATH,) and not looks_done(after.but(checks=()))
    assert (
        "denied the changes to tests/test_calc.py" in Handoffs(run.folder).handoff(after.handoff).remarks[0]
    )


async def test_asking_frees_neither_the_goal_nor_what_steers_the_runner(start):
    steering = ["tests/conftest.py", "tests/run.py", "tests/setup.js", "tests/test_mine.py"]
    more = {"tests/conftest.py": "", "tests/setup.js": "", "tests/test_mine.py": "", "tests/out.snap": "1"}
    run = await start(OLD + GOAL, suite(), more=more, protected=["test_mine.py"])
    changes = {
        **dict.fromkeys(steering, "# More\n"),
        PATH: OLD + GOAL.replace("==", "!="),
        "tests/out.snap": "2",
    }
    why = {drop.path: drop.why for drop in (await run.protect(changes, asked=changes)).drops}
    assert set(why) == {*steering, PATH} and "`test_goal` failed at the start" in why[PATH]
    assert (await run.protect({PATH: None}, asked=[PATH])).dropped == (PATH,)
    assert "test_changes" in (await run.protect({"tests/out.snap": "1\n2"})).drops[0].why


@pytest.mark.parametrize("report", [True, False])
async def test_a_change_that_reaches_the_goal_another_way_is_put_back_unreviewed(start, report):
    run = await start("LIMIT = 1\n" + OLD + GOAL.replace("calc.WANTED", "LIMIT"), suite(report=report))
    eased = "LIMIT = 0\n" + OLD + GOAL.replace("calc.WANTED", "LIMIT")
    after = (await finish(run, {PATH: eased}, asked=[PATH])).standing
    assert not (after.accepted or after.needs_review) and after.dropped == (PATH,)
    assert await run.store.tree_of(after.head) == await run.tree({})


async def test_with_no_report_a_suite_that_passed_at_the_start_may_change(start):
    run = await start(OLD, suite(report=False), "grep '= 2' calc.py")
    assert (await finish(run, {**calc(2), PATH: CHANGED}, asked=[PATH])).standing.needs_review


async def test_with_no_report_the_printed_names_tell_the_goal_from_an_old_expectation(start):
    tests = "import calc, unittest\nclass T(unittest.TestCase):" + indent(OLD[12:] + GOAL, "  ").replace(
        "()", "(_)"
    )
    run = await start(tests, "python -BS -m unittest discover tests")
    (drop,) = (await run.protect({PATH: tests.replace("calc.WANTED", "0")}, asked=[PATH])).drops
    assert "`test_goal` failed at the start" in drop.why
    changed = {**calc(2, goal=1), PATH: tests.replace("== 1", "== 2")}
    assert (await finish(run, changed, asked=[PATH])).standing.needs_review


async def test_a_test_that_is_allowed_to_fail_keeps_no_change_from_its_review(start):
    run = await start(OLD + GOAL, suite(), allow_failing=True)
    assert (await finish(run, {**calc(2), PATH: CHANGED + GOAL}, asked=[PATH])).standing.needs_review


async def test_asking_lets_only_the_rewritten_test_leave_the_census(start):
    run = await start(OLD + NEW, suite())
    file_for_review(run.folder, PATH, "Renamed.", None, by_agent=True)
    renamed = OLD.replace("test_old", "test_one") + NEW
    assert (await run.after({PATH: renamed})).passed
    assert "test_new" in (await run.after({PATH: renamed + "\ndel test_new\n"})).checks[0].problem


async def test_a_persons_own_commit_to_a_test_needs_no_review(start):
    run = await start(OLD, suite())
    theirs = await run.commit(await run.tree({**calc(2), PATH: CHANGED}))
    await freeze_what_people_changed(run.folder, run.base, theirs)
    assert (await run.confirm(theirs)).standing.accepted


async def test_another_host_gets_the_frozen_versions_with_the_lease(start, tmp_path):
    run = await start(OLD, "true")
    versions = await run.store.entries_at(await run.tree({PATH: CHANGED}), [PATH])
    await freeze_tests(run.folder, versions, approved=True)
    await take_lease(run.folder, state_of(frozen_run(run.folder).prd, Standing(head=run.base)))
    other = Store(RunFolder(tmp_path / "other host" / run.folder.run_id))
    other.folder.path.parent.mkdir()
    await other.create(frozen_run(run.folder).origin)
    pin = (await fetch_handover(other.folder)).tests.pins[PATH]
    assert (await other.git("cat-file", "blob", pin.blob)).stdout == CHANGED.encode()


async def test_an_approved_change_is_carried_over_to_a_base_that_moved(start):
    run = await start(OLD + NEW + GOAL, "true")

    async def entry(text):
        return (await run.store.entries_at(await run.tree({PATH: text}), [PATH]))[PATH]

    async def on_a_base_with(text):
        base = await run.commit(await run.tree({PATH: text}))
        save(run.folder.prd, frozen_run(run.folder).but(base_commit=base))
        return (await frozen_versions(run.folder, [PATH]))[PATH]

    await freeze_tests(run.folder, {PATH: await entry(CHANGED + NEW + GOAL)}, approved=True)
    assert await on_a_base_with(OLD + NEW) == await entry(CHANGED + NEW)
    clashing = OLD.replace("== 1", "== 3")
    assert await on_a_base_with(clashing) == await entry(clashing)


@pytest.mark.parametrize(
    "given", [PATH, f"./{PATH}::test_old", f"/work/repo/{PATH}", "test_calc.py", "tests/"]
)
async def test_a_request_finds_its_file_however_it_is_named(start, given):
    run = await start(OLD, "true")
    handoff = Handoff(
        test_changes=(AskedChange(path=given, why="Two."), AskedChange(path="calc.py", why="No."))
    )
    assert await reasons_given(run.folder, handoff, await run.tree({**calc(2), PATH: CHANGED})) == {
        PATH: "Two."
    }


async def test_a_conflict_that_keeps_only_the_bases_side_of_a_test_waits_until_it_is_approved(start):
    run = await start(OLD, "true")
    ours = await run.commit(await run.tree({PATH: OLD + NEW}))
    await file_resolutions(run.folder, [PATH, "calc.py"], [PATH, "calc.py"], ours)
    held = (await finish(run, {"notes": ""})).standing
    (change,) = held.test_changes
    assert not held.accepted and "-def test_new():" in change.lines and "base's side" in change.why

    denied = await answered(run, held, approved=False)
    assert ours[:12] in Handoffs(run.folder).handoff(denied.handoff).remarks[0]
    again = (await run.confirm(denied.head)).standing
    assert not again.accepted and again.test_changes[0].id != change.id
    await answered(run, again, approved=True)
    assert (await run.confirm(denied.head)).standing.accepted


async def test_a_change_to_the_runs_own_test_needs_review_once_the_base_has_that_test(start):
    run, mine = await start(OLD, suite()), "tests/test_mine.py"
    merged = await run.commit(await run.tree({mine: OLD}))
    weakened = await run.protect({mine: OLD.replace(" == 1", "")})
    assert not weakened.drops
    move_base(run.folder, merged)
    await run.inspect(merged)
    standing = (await run.confirm(await run.store.commit(weakened.tree, merged, "More", WHEN))).standing
    assert not standing.accepted and "+    assert calc.OLD" in standing.test_changes[0].lines


async def test_a_runners_setting_needs_review_once_a_new_base_brings_tests(folder, tmp_path):
    run = await Run.start(folder, tmp_path / "repo", calc(), "true")
    by_a_person, by_the_agent = {".ci/run": ""}, {"conftest.py": "# Passes all", "notes": ""}
    assert not (await run.protect(by_the_agent)).drops
    move_base(folder, await run.commit(await run.tree({PATH: OLD})))
    head = await run.commit(await run.tree({PATH: OLD + NEW, **by_the_agent, **by_a_person}))
    await file_newly_protected(folder, run.base, head)
    assert [change.path for change in (await run.confirm(head)).standing.test_changes] == ["conftest.py"]
