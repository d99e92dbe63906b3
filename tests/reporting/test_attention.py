from tests.fakes import history as h
from treadle.core.plan import TaskLine
from treadle.protocol import events as ev
from treadle.protocol.events import TestCounts
from treadle.protocol.halts import Reason
from treadle.protocol.handoff import Handoff
from treadle.protocol.standing import CheckMark
from treadle.protocol.status import Status
from treadle.reporting.attention import attention_of
from treadle.reporting.iterations import mended
from treadle.reporting.story import tell


def lines(status, events, tasks=()):
    concerns = attention_of(tell(status, events, tasks)).concerns
    return {concern.kind: [entry.line for entry in concern.entries] for concern in concerns}


def changed(number, task_id, status, why=""):
    return ev.TaskChanged(iter=number, task_id=task_id, title=task_id, status=status, why=why)


def test_an_earlier_releases_log_which_gives_every_task_the_reason_shows_the_root_alone():
    why = "Task b: No key."
    events = [h.completed(1, task_id="b"), *(changed(1, name, "set_aside", why) for name in "abc")]
    tasks = [TaskLine(id=name, title=name.upper(), status="set_aside") for name in "abc"]
    halt = h.halt(Reason.BLOCKED, detail=why, last_summary="No key.", checks=())
    assert lines(halt, events, tasks) == {"failed": ["B (b): No key. It holds up 2 tasks."]}
    attention = attention_of(tell(halt, events, tasks))
    assert (attention.why, attention.last_words) == ("", "")


def test_a_closed_task_that_keeps_breaking_is_a_failure_of_its_own():
    events = [changed(1, "a", "verified"), h.completed(2, task_id="b"), changed(2, "b", "verified")]
    events += [changed(2, name, "set_aside", "It broke.") for name in "ac"]
    tasks = [TaskLine(id=name, title=name, status="set_aside") for name in "ca"]
    assert lines(h.halt(), events, tasks) == {"failed": ["a (a): It broke. It holds up 1 task."]}


def test_a_note_answers_what_blocked_the_agent_and_what_it_quotes():
    events = [
        h.completed(1, handoff=Handoff(questions=("Tabs?", "Which port?"))),
        h.completed(2, handoff=Handoff(status="blocked", questions=("Which key?",))),
    ]
    status = Status(loop_id="r", questions=("Tabs?", "Which key?"))
    resumed = ev.LoopResumed(actor="ann", changes=("max_cost_usd 20",))
    assert lines(status, [*events, resumed])["question"] == ["Which key?", "Tabs?", "Which port?"]
    noted = resumed.but(changes=("a note: The blue one.",))
    steered = ev.Intervention(action="steer", actor="ann", text="Tabs? Never.")
    assert lines(status, [*events, steered])["question"] == ["Which key?", "Which port?"]
    assert lines(status, [*events, noted, steered])["question"] == ["Which port?"]


def test_a_failing_check_needs_a_person_only_once_the_run_has_halted_and_is_shown_as_on_the_branch():
    marks = (CheckMark(name="pytest -q", passed=False),)
    events = [
        h.check(1, passed=False, output="kept"),
        h.check(2, passed=False, commit="d", output="reverted"),
    ]
    assert lines(Status(loop_id="r", checks=marks), events) == {}
    [concern] = attention_of(tell(h.halt(Reason.NO_PROGRESS), events)).concerns
    assert concern.entries[0].output == "kept"


def test_every_flaky_and_excused_test_is_there_to_open():
    tests = tuple(f"test_{n:02}" for n in range(38))
    flake = ev.Flake(name="pytest -q", tests=tests[:10], more=28)
    check = h.check(flaky=flake, flaky_tests=tests, excused=True, failures=tests)
    flaky, excused = attention_of(tell(h.halt(excused=("test_00", "and 37 more")), [check])).concerns
    assert flaky.entries[0].tests == tuple(entry.subject for entry in excused.entries) == tests


def test_a_test_that_no_longer_runs_has_not_turned_green():
    before = h.check(passed=False, failures=("a", "b"), tests=TestCounts(passed=3, failed=2))
    assert mended(before, before.but(failures=("b",), tests=TestCounts(passed=4, failed=1))) == ("a",)
    assert mended(before, before.but(failures=("b",), tests=TestCounts(passed=3, failed=1))) == ()
    assert mended(before, before.but(failures=(), tests=None)) == ()
