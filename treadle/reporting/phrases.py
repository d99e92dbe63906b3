"""Headlines and amounts in the words that the report, the dashboard and alerts share."""

import shlex
from typing import Literal

from treadle.protocol.changed_tests import ChangedTest
from treadle.protocol.events import AcceptanceCheck, BudgetWarning
from treadle.protocol.halts import Reason
from treadle.protocol.preparation import Evidence
from treadle.protocol.spend import CostStatus
from treadle.protocol.status import EVALUATION, Outlook, State, Status, Whereabouts
from treadle.protocol.steps import ShownCall
from treadle.protocol.text import counted, one_line, plain, shorten
from treadle.protocol.value import Value

Tone = Literal["good", "bad", "warn", "live", "plain"]


class Headline(Value):
    text: str
    tone: Tone
    command: str | None = None
    """What a person would type next, with `{id}` and `{branch}` to fill in."""


HOLDOUT = "It is a holdout, so its output stays in the run's folder."
DONE_TO = {
    "kill": "Killed",
    "pause": "Paused",
    "resume": "Resumed",
    "steer": "Steered",
    "approve": "Approved",
    "deny": "Denied",
}
_RESUME = "treadle resume {id}"
_MERGE = "git merge --ff-only {branch}-ready"
HALTS: dict[Reason, Headline] = {
    reason: Headline(text=text, tone=tone, command=command)
    for reason, text, tone, command in [
        (Reason.ACCEPTED, "Accepted", "good", f"treadle ready {{id}} && {_MERGE}"),
        (Reason.SETUP_FAILED, "Setup failed", "bad", f"{_RESUME} --prd FILE"),
        (Reason.DELIVERY_FAILED, "Delivery failed", "bad", _RESUME),
        (Reason.INTERNAL_ERROR, "Internal error", "bad", "treadle logs {id}"),
        (Reason.ITERATION_CAP, "Out of iterations", "warn", f"{_RESUME} --max-iterations N"),
        (Reason.TOKEN_CAP, "Out of tokens", "warn", f"{_RESUME} --max-tokens-total N"),
        (Reason.COST_CAP, "Out of money", "warn", f"{_RESUME} --max-cost-usd N"),
        (Reason.TIME_CAP, "Out of time", "warn", f"{_RESUME} --max-wall-clock-hours N"),
        (Reason.NO_PROGRESS, "No progress", "bad", _RESUME),
        (Reason.DRIFT, "Getting worse", "bad", _RESUME),
        (Reason.KILLED, "Killed", "plain", _RESUME),
        (Reason.ERROR_RATE, "Too many errors", "bad", "treadle logs {id}"),
        (Reason.PROVIDER_ERROR, "Provider failed", "bad", _RESUME),
        (Reason.BLOCKED, "Blocked", "bad", _RESUME),
        (Reason.ALREADY_PASSING, "Already passing", "plain", None),
        (Reason.NEEDS_REVIEW, "Needs review", "warn", _RESUME),
    ]
}
_UNFINISHED: dict[State, Headline] = {
    "running": Headline(text="Running", tone="live"),
    "paused": Headline(text="Paused", tone="warn", command=_RESUME),
    "waiting": Headline(text="Waiting", tone="warn"),
    "orphaned": Headline(text="Lost its worker", tone="bad", command=_RESUME),
    "halted": Headline(text="Halted", tone="plain", command=_RESUME),
}
_POOL_SPENT = Headline(text="Pool spent", tone="warn", command=_RESUME)
_SUSPENDED = Headline(text="Suspended", tone="warn")
_APPROVAL = Headline(text="Needs approval", tone="warn", command="treadle approve {id} {request}")


def headline_of(status: Status) -> Headline:
    if status.reason is Reason.NEEDS_REVIEW and any(not change.answer for change in status.test_changes):
        return HALTS[status.reason].but(command="treadle approve {id}")
    if status.reason is Reason.COST_CAP and status.shortfall:
        return _POOL_SPENT
    if status.state == "halted" and status.reason:
        return HALTS[status.reason]
    if status.approvals and status.state in ("running", "waiting"):
        return _APPROVAL
    return _SUSPENDED if status.suspended else _UNFINISHED[status.state]


def next_command(status: Status) -> str | None:
    if status.reason is Reason.ACCEPTED and EVALUATION in status.labels:
        return None  # its branch is in a repository of the evaluation's, so there is nothing to merge
    command = headline_of(status).command
    if status.reason is Reason.ACCEPTED and status.state == "halted":
        command = _to_merge(status) if status.ready or status.merge else command
    request = status.approvals[0].id if status.approvals else ""
    # The report in a ready branch's pull request has that as its branch.
    branch = status.ready.branch.removesuffix("-ready") if status.ready else status.branch
    return command and command.format(id=status.loop_id, branch=branch, request=request)


def awaits_readying(status: Status) -> bool:
    """Of an accepted run: no ready branch holds its work on the newest base, and the work is not merged."""
    return _to_merge(status) == HALTS[Reason.ACCEPTED].command


def _to_merge(status: Status) -> str | None:
    ready, merge = status.ready, status.merge
    if (merge and merge.state == "merged") or (ready and ready.commit == status.base_commit):
        return None
    if ready and (merge is None or (merge.branch, merge.state) == (ready.branch, "fast_forward")):
        return _MERGE
    return HALTS[Reason.ACCEPTED].command


def outlook(merge: Outlook) -> str:
    onto, behind = one_line(merge.onto), f"which is {counted(merge.behind, 'commit')} ahead"
    return {
        "fast_forward": f"{merge.branch} fast-forwards {onto}",
        "clean": f"{merge.branch} merges cleanly into {onto}, {behind}",
        "conflicts": f"{merge.branch} conflicts with {onto} in {one_line(', '.join(merge.conflicts), 300)}",
        "merged": f"{onto} has all of {merge.branch}",
    }[merge.state]


def evidence_line(evidence: Evidence, *, named: int = 10) -> str:
    """Which tests, who wrote them, and where they were red and green."""
    if not evidence.checks:
        return f"No test: {evidence.why_untested}" if evidence.why_untested else ""
    green = f"green at {(evidence.green or '')[:8]}"
    if not evidence.red:
        return f"Your checks: {', '.join(evidence.checks)}; {green}."
    # Each by its own name, without its file or parameters.
    tests = [*dict.fromkeys(test.partition("[")[0].rpartition("::")[2] for test in evidence.tests)]
    listed = ", ".join(tests[:named]) + (" and more" if len(tests) > named else "") or ", ".join(
        evidence.checks
    )
    where = f"{listed} in {', '.join(evidence.files)}"
    return f"{where}, written by {evidence.author}; red at {evidence.red[:8]}, {green}."


def wish(call: ShownCall) -> str:
    """What the agent asks to do. The count of lines shows a reader whether any have scrolled away."""
    size = f" ({len(call.lines)} lines)" if call.whole and len(call.lines) > 1 else ""
    wishes = {"bash": "run this command", "editor": "do this with the editor", "other": "call this tool"}
    return f"{wishes[call.tool]}{size}"


def as_code(label: str) -> str:
    """Backticks of its own would end it early, so they become their look-alike."""
    return "`{}`".format(label.replace("`", "\N{MODIFIER LETTER GRAVE ACCENT}"))


def cut_notice(run_id: str) -> str:
    return f"CUT: this is not all of it. Read it whole with `treadle logs {run_id}` on the run's machine."


def diff_cut_notice(change: ChangedTest, status: Status) -> str:
    start = change.given_up or status.base_commit or ""
    command = shlex.join(["git", "diff", start[:12], status.branch, "--", change.path])
    return f"CUT: this is not all of it. Read it whole with `{one_line(command, 1_000)}`."


def answered(change: ChangedTest) -> str:
    answer = change.answer
    return f"{'approved' if answer.approved else 'denied'} by {one_line(answer.actor)}" if answer else ""


def how_to_answer(status: Status) -> str:
    if all(change.answer for change in status.test_changes):
        denied = any(change.answer and not change.answer.approved for change in status.test_changes)
        return still_holds_the_denied(status) if denied else ""
    run_id, one = status.loop_id, " Add a path to answer for one file." * (len(status.test_changes) > 1)
    return f"Answer with `treadle approve {run_id}` or `treadle deny {run_id}`, then resume the run.{one}"


def still_holds_the_denied(status: Status) -> str:
    return f"Do not merge {status.branch} yet: it holds what was denied until you resume the run."


def where_the_work_is(status: Status) -> str:
    """In whole sentences."""
    beyond = work_beyond_the_branch(status)
    if not has_landed_work(status):
        return f"Nothing is on {status.branch}. {beyond}" if beyond else "It has committed no work."
    if is_undelivered(status):
        return beyond
    return f"Its work is on {status.branch}. {beyond}".strip()


def work_beyond_the_branch(status: Status) -> str:
    found, resume = status.whereabouts or Whereabouts(), f"`{_RESUME.format(id=status.loop_id)}`"
    sentences = []
    if found.refs:
        sentences.append(f"Work that has not landed is under {', '.join(found.refs)}.")
    if is_undelivered(status) and (found.refs or has_landed_work(status)):
        sentences.append(
            f"The newest work was not pushed, and is only in the run's folder: {resume} pushes it."
        )
    if found.uncommitted and status.state == "halted":
        sentences.append(f"Any work in hand is only in the working copies: {resume} commits it.")
    return " ".join(sentences)


def has_landed_work(status: Status) -> bool:
    return status.commit not in (None, status.base_commit)


def is_undelivered(status: Status) -> bool:
    if status.state != "halted":
        return False
    return status.whereabouts.undelivered if status.whereabouts else status.reason is Reason.DELIVERY_FAILED


def used_of(warning: BudgetWarning) -> str:
    used, limit = warning.used, warning.limit
    return {
        "max_iterations": f"{number(used)} of {number(limit)} iterations",
        "max_tokens_total": f"{compact(used)} of {compact(limit)} tokens",
        "max_cost_usd": f"{money(used)} of {money(limit)}",
        "pool": f"{money(used)} of {money(limit)}",
        "max_wall_clock_hours": f"{duration(used * 3600)} of {duration(limit * 3600)}",
    }[warning.cap]


def nearly_spent(warning: BudgetWarning) -> str:
    if warning.cap == "pool":
        return f"pool {warning.pool} has used {used_of(warning)} in the last 24 hours"
    return f"run has used {used_of(warning)} ({warning.cap})"


def how_it_went(check: AcceptanceCheck) -> str:
    parts = []
    if tests := check.tests:
        parts.append(f"{tests.passed:,} of {counted(tests.passed + tests.failed, 'test')} passed")
        parts += [f"{tests.skipped:,} skipped"] if tests.skipped else []
    if not check.passed and (check.problem or not tests):
        parts.append(check.problem or f"exit code {check.exit_code}")
    if check.runs > 1 and check.passed:
        parts.append(f"run {check.runs} times")
    if check.phase == "confirm":
        parts.append("confirmed in a fresh copy" if check.passed else "in a fresh copy")
    return ", ".join(parts)


def ending(output: str, count: int) -> list[str]:
    """The last lines that say something."""
    lines = [line.rstrip() for line in plain(output).split("\n") if line.strip()]
    return [shorten(line, 300) for line in lines[-count:]]


def money(usd: float | None, cost_status: CostStatus = "exact") -> str:
    if usd is None:
        return "unpriced"
    amount = f"${usd:.2g}" if 0.0001 <= usd < 0.01 else f"${usd:,.2f}"
    return f"about {amount}" if cost_status == "estimated" else amount


def number(value: float | None) -> str:
    if value is None:
        return "none"
    return f"{value:,.0f}" if 1e4 <= abs(value) < 1e15 else f"{value:,.5g}"


def gain_of(status: Status) -> str:
    """Over the baseline, where the measure is noisy."""
    if not (gain := status.gain):
        return "none was confirmed" if status.spread and status.iter else ""
    if gain.problem:
        return f"not measured. {one_line(gain.problem, 300)}"
    where = "now" if gain.commit == status.commit else f"at {gain.commit[:8]}"
    change = f"{number(gain.before)} at the baseline and {number(gain.after)} {where}"
    return f"{gain.in_words}: {change}, by {gain.pairs} fresh samples of each"


def compact(value: float) -> str:
    for size, suffix in ((1e9, "B"), (1e6, "M"), (1e3, "k")):
        if size * 0.9995 <= abs(value) < size * 999.5:
            return f"{value / size:.3g}{suffix}"
    return f"{value:.3g}"


def duration(seconds: float) -> str:
    if seconds < 9.95:
        return f"{round(seconds, 1):g}s"
    minutes, rest = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    parts = [(hours, "h"), (minutes, "m")] if hours else [(minutes, "m"), (rest, "s")]
    return " ".join(f"{amount}{unit}" for amount, unit in parts if amount)
