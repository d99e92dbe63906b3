"""Small builders for the tests of the loop's decisions."""

from datetime import UTC, datetime
from decimal import Decimal

from treadle.core import acceptance, plan
from treadle.core.outcome import Outcome
from treadle.core.results import CheckResult, CheckResults
from treadle.prd.schema import Prd
from treadle.protocol.ending import Ending, How
from treadle.protocol.events import TestCounts
from treadle.protocol.handoff import Handoff
from treadle.protocol.ledger import Caps, Ledger
from treadle.protocol.standing import FINISH, Standing
from treadle.protocol.state import Host, RunState

NOW = datetime(2030, 1, 1, tzinfo=UTC)
CAPS = Caps(
    iterations=10_000,
    tokens=1_000,
    cost=Decimal(10),
    seconds=3_600,
    iteration_tokens=100,
    iteration_cost=Decimal(2),
    iteration_seconds=60,
)


def prd_of(**keys):
    return Prd.model_validate(
        {"goal": "Win.", "acceptance_criteria": [{"name": "suite", "run": "x"}], **keys}
    )


def found(passed=False, *, tests=None, number=None, own=(), commit="c" * 40):
    counts = None if tests is None else TestCounts(passed=tests, failed=int(not passed))
    suite = CheckResult(name="suite", passed=passed, tests=counts)
    return CheckResults(commit=commit, checks=(suite, *own), number=number)


def attempt(task=FINISH, *, how=How.FINISHED, status="continue", changed=True, **facts):
    facts = {"unseen": changed, **facts}
    return Outcome(
        task=task, ending=Ending(how=how), handoff=Handoff(status=status), changed=changed, **facts
    )


def baseline(prd, inspection):
    return acceptance.at_baseline(prd, Standing(tasks=plan.initial(prd.tasks)), inspection.but(commit="base"))


def state_of(prd, standing, caps=CAPS):
    return RunState(
        run_id="run",
        goal=prd.goal,
        repo="/repo",
        branch="treadle/run",
        started_at=NOW,
        parallel=prd.parallel,
        host=Host(queue="queue", claim="claim", since=NOW),
        ledger=Ledger(caps=caps),
        standing=standing,
    )
