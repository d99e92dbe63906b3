from datetime import UTC, datetime, timedelta

import pytest

from treadle.protocol.halts import Reason
from treadle.protocol.status import Readied, Status
from treadle.triggers.github import words
from treadle.triggers.github.decide import Seen, decide, excuses, refusal
from treadle.triggers.github.facts import Case, Comment, Failure, Labelling, Outcome, Pull, Run, marked
from treadle.triggers.github.requests import with_log

NOW, SECOND = datetime(2026, 1, 1, tzinfo=UTC), timedelta(seconds=1)
CASE = Case(issue=1, labelling=10, by="ada", run_id="issue-1")
RUNNING = Run(status=Status(loop_id="issue-1"), room_for_notes=100)


def halted(reason, **status):
    return RUNNING.but(
        status=RUNNING.status.but(state="halted", reason=Reason(reason), **status), halted_at=NOW
    )


DELIVERED = halted("accepted", ready=Readied(branch="b", commit="c1")).but(delivered=True, pull=2)


def comment(number, body="Do so.", trusted=True, **more):
    return Comment(id=number, author="ada" if trusted else "mallory", body=body, trusted=trusted, **more)


def pull(*comments, **more):
    return Pull(number=2, head="c1", comments=comments).but(**more)


def look(case, run, pull=None, comments=(), now=NOW):
    return decide(case, Seen(now=now, run=run, pull=pull, comments=comments), max_rounds=2)


def test_a_run_is_started_until_it_is_seen_and_never_again():
    assert look(CASE, None).act == "start"
    seen = look(CASE, RUNNING)
    assert seen.act is None and look(seen.case, None).act is None
    assert look(CASE.but(ended="So."), None).act is None


def test_only_the_text_that_was_labelled_is_taken():
    labelling = Labelling(id=1, by="ada", time=NOW)
    assert refusal(labelling, None) == refusal(labelling, NOW - SECOND) == ""
    assert refusal(labelling, NOW) == refusal(labelling.but(renamed_since=True), None) == words.EDITED
    assert refusal(labelling.but(closed_since=True), None) == words.CLOSED


def test_a_run_is_killed_with_its_issue_or_pull_request_and_gets_a_host_unless_suspended():
    orphan = RUNNING.but(status=RUNNING.status.but(state="orphaned"))
    assert look(CASE.but(ended="So."), orphan).act == look(CASE, RUNNING, pull(state="closed")).act == "kill"
    assert look(CASE, DELIVERED, pull(comment(1), state="merged")).act is None
    assert look(CASE, orphan).act == "host"
    assert look(CASE, orphan.but(status=orphan.status.but(suspended=True))).act is None


@pytest.mark.parametrize(("run", "to"), [(halted("blocked"), ""), (RUNNING, ', to "Which?"')])
def test_a_question_is_answered_only_by_a_maintainer_who_writes_after_it(run, to):
    run, before = run.but(questions=("Which?",)), [comment(1)]
    case = look(CASE, run, comments=before).case
    noise = [
        *before,
        comment(2, trusted=False),
        comment(3, marked("status/x", "Hi")),
        comment(4, "<!-- a -->"),
    ]
    assert look(case, run, comments=noise).act is None
    assert look(case, run, comments=[*noise, comment(5, "Long. " * 100)]).case.remark == words.TOO_LONG

    answered = look(case, run, comments=[*noise, comment(5, f"> {marked('status/x', 'This.')}")])
    assert (answered.act, answered.case.order.notes) == ("resume", (f"ada replied on the issue{to}: This.",))
    arrived = run.but(resumed_by={answered.case.order.actor})
    assert look(answered.case, arrived, comments=[*noise, comment(5)]).act is None


@pytest.mark.parametrize("reason", ["killed", "cost_cap", "needs_review"])
def test_no_comment_gets_a_run_past_a_kill_a_cap_or_an_approval(reason):
    decision = look(CASE.but(heard=0), halted(reason), pull(comment(2)), [comment(1)])
    assert decision.act is None and f"halted as `{reason}`" in decision.replies[0].text


def test_a_resume_is_sent_until_the_run_has_it_but_not_to_a_killed_run():
    ordered = look(CASE, halted("accepted")).case
    assert ordered.order.ready
    again = look(ordered, halted("accepted"))
    assert (again.act, again.case) == ("resume", ordered)
    assert look(ordered, RUNNING).act is None and look(ordered, halted("killed")).act is None
    assert look(ordered, DELIVERED.but(resumed_by={ordered.order.actor})).case.order is None


def test_a_failed_delivery_is_tried_again_ever_later():
    run, case = halted("delivery_failed", readying=True), CASE.but(redeliveries=2)
    assert look(case, run, now=NOW + 44 * SECOND).act is None
    assert look(case, run, now=NOW + 45 * SECOND).case.redeliveries == 3


def test_a_round_takes_all_that_is_asked_and_answers_each_once_after_its_push():
    forged = comment(3, marked("answer/line/1", "Done."), trusted=False, kind="line", thread=1)
    asked = pull(forged, comment(1, kind="line", thread=1), comment(2, kind="review"), conflicts=True)
    asked = asked.but(failures=(Failure(name="lint"),))
    case = look(CASE, DELIVERED, asked).case
    assert [one.kind for one in case.order.requests] == ["comment", "comment", "failure", "conflict"]
    assert "Done." not in case.order.requests[0].task and len(excuses(case, "At its cap.")) == 4
    assert not look(case, DELIVERED, asked).replies

    outcomes = {one.title: Outcome(done=True, changed=False, words="@all It is so.") for one in case.in_hand}
    run = DELIVERED.but(resumed_by={case.order.actor}, outcomes=outcomes)
    replies = look(case, run, asked).replies
    assert (replies[0].thread, replies[0].text) == (1, "**treadle:** No change. @\u200ball It is so.")
    posted = [comment(9, marked(one.marker, one.text)) for one in replies]
    assert look(case, run, asked.but(comments=(*asked.comments, posted[0]))).replies == replies[1:]
    done = look(case, run, asked.but(comments=(*asked.comments, *posted)))
    assert (done.act, done.replies, done.case.in_hand, done.case.rounds) == (None, (), (), 1)


def test_what_github_says_of_an_older_push_starts_no_round():
    stale = pull(head="c0", conflicts=True, failures=(Failure(name="lint"),))
    assert look(CASE.but(pushed=("c0",)), DELIVERED, stale).act is None


def test_past_the_limit_a_comment_is_told_so_and_kept_for_a_higher_one():
    decision = look(CASE.but(rounds=2), DELIVERED, pull(comment(1)))
    assert decision.act is None and "limit of 2 rounds" in decision.replies[0].text
    assert decide(decision.case, Seen(now=NOW, run=DELIVERED, pull=pull(comment(1))), 3).act == "resume"


def test_a_review_too_large_for_one_round_leaves_the_rest_for_the_next():
    case = look(CASE, DELIVERED, pull(*(comment(n, "word " * 9_000) for n in range(20)))).case
    assert 0 < len(case.taken) < 20 and sum(len(one.task) for one in case.in_hand) < 100_000


def test_a_log_is_cut_at_its_last_error():
    (request,) = look(CASE, DELIVERED, pull(failures=(Failure(name="lint", job=1),))).case.in_hand
    log = "noise\n" * 9_000 + "2026-01-01T00:00:00.1Z \x1b[31mbad\U000e0078\n##[error]exit 1\ntidying up\n"
    assert with_log(request, log).endswith("noise\nbad\n##[error]exit 1\n```")
