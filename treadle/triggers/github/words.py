"""What the watcher writes on GitHub. Text from agents is made inert, so it mentions and closes nothing."""

from collections.abc import Iterator

from treadle.protocol.halts import Reason
from treadle.protocol.text import counted
from treadle.reporting.markdown import inert
from treadle.reporting.phrases import headline_of, money, next_command
from treadle.triggers.github.facts import Case, Pull, Request, Run

EDITED = "The issue was edited after it got the label, so nobody has vouched for this text."
CLOSED = "The issue was closed after it got the label."
RELABELLED = "The label was taken off."
FORGOTTEN = "The watcher's machine no longer has the run."
TOO_LONG = "That reply is longer than the run can take. Please give a shorter one."


def standing(case: Case, run: Run | None, pull: Pull | None, max_rounds: int, trouble: str = "") -> str:
    """For the issue. Its first paragraph also serves the terminal."""
    paragraphs = list(_state(case, run, pull))
    if trouble:
        paragraphs.append(f"The watcher is held up, and will try again: {inert(trouble, 1_000)}")
    if run:
        status = run.status
        facts = [f"Run `{case.run_id}`", counted(status.iter, "iteration")]
        # The live spend would mean an edit at every look.
        facts += [money(status.cost_usd, status.cost_status)] if run.halt else []
        facts += [f"round {case.rounds} of {max_rounds}"] if case.rounds else []
        paragraphs.append(f"<sub>{' · '.join(facts)}</sub>")
    return "\n\n".join(paragraphs)


def _state(case: Case, run: Run | None, pull: Pull | None) -> Iterator[str]:
    if pull and pull.state == "merged":
        yield f"**treadle: Merged** as #{pull.number}."
    elif case.ended:
        yield f"**treadle: {'Stopped' if run else 'Not started'}.** {case.ended}"
        yield "To start anew, give the open issue the label again."
    elif run is None:
        yield "**treadle: Waiting** to start."
    elif pull and pull.state == "closed":
        yield f"**treadle: Stopped.** The pull request #{pull.number} was closed."
    else:
        yield from _of_the_run(case, run)


def _of_the_run(case: Case, run: Run) -> Iterator[str]:
    status, where = run.status, f" The pull request is #{run.pull}." if run.pull else ""
    is_accepted = run.halt is Reason.ACCEPTED
    if is_accepted and run.delivered and not case.order:
        yield (
            f"**treadle: Ready for review.**{where}" if where else "**treadle: Done,** with nothing to merge."
        )
    elif is_accepted or case.order or status.state in ("running", "orphaned"):
        total = sum(count for _, count in status.tasks)
        done = f" {status.tasks.verified + status.tasks.claimed} of {counted(total, 'task')} done."
        yield f"**treadle: Working.**{done if total else ''}{where}"
    else:
        yield f"**treadle: {headline_of(status).text}.** {inert(status.detail, 1_000)}{where}"
        if not run.is_stuck and (command := next_command(status)):
            yield f"To go on, on the watcher's machine: `{command}`"
    if case.heard is not None and run.takes_replies:
        questions = [one for one in run.questions if run.halt or one not in case.answered]
        if questions:
            yield "\n".join([f"@{case.by}, the agent asks:", "", *(f"- {inert(q, 400)}" for q in questions)])
        yield (
            case.remark
            or "Reply on this issue, and the run goes on with what you say. It takes write access."
        )


def answer(request: Request, run: Run) -> str:
    commit = run.status.ready.commit if run.status.ready else ""
    if request.kind == "conflict":
        return _about(request, f"Resolved, and checked again, as of {commit}.")
    outcome = run.outcomes.get(request.title)
    if outcome is None:
        return _about(request, "Not done: the task was taken out of the run's plan.")
    verdict = f"Changed, as of {commit}." if outcome.changed else "No change."
    return _about(request, f"{verdict} {inert(outcome.words, 3_000)}")


def held_up(request: Request, run: Run, issue: int) -> str:
    outcome, status = run.outcomes.get(request.title), run.status
    why = outcome.words if outcome and not outcome.done else ""
    said = inert(status.detail if why in status.detail else f"{status.detail} {why}", 3_000)
    return _about(request, f"Not pushed yet: the run halted as `{status.reason}`. {said} See #{issue}.")


def refused(request: Request, trouble: str) -> str:
    return _about(request, f"Not begun yet. {inert(trouble, 1_000)}")


def past_the_limit(request: Request, max_rounds: int) -> str:
    limit = f"the limit of {counted(max_rounds, 'round')} is reached"
    return _about(request, f"Left to you: {limit}. A higher `treadle watch --max-rounds` takes it up.")


def _about(request: Request, text: str) -> str:
    return f"**treadle:** {request.subject}: {text}" if request.subject else f"**treadle:** {text}"
