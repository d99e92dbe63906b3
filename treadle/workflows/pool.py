"""The one place where a pool's loans are decided. It has no timer, so an idle pool costs nothing."""

from datetime import timedelta
from decimal import Decimal

from temporalio import workflow

from treadle.protocol.pool import ACCOUNT_KEY, POOL_WORKFLOW, Ask, Pool, Repayment

POOL_TASK_TIMEOUT = timedelta(seconds=5)
# Workers come and go with their runs, and each new one replays the history.
_MOST_EVENTS = 200


@workflow.defn(name=POOL_WORKFLOW)
class StandingPool:
    """Every update is safe to repeat, and answers with the account."""

    @workflow.init
    def __init__(self, pool: Pool) -> None:
        self._pool = pool

    @workflow.run
    async def run(self, pool: Pool) -> None:
        await workflow.wait_condition(lambda: workflow.info().get_current_history_length() > _MOST_EVENTS)
        await workflow.wait_condition(workflow.all_handlers_finished)
        workflow.continue_as_new(self._pool, task_timeout=POOL_TASK_TIMEOUT, memo={ACCOUNT_KEY: self._pool})

    @workflow.update
    def borrow(self, ask: Ask) -> Pool:
        return self._keep(self._account.lend(ask, workflow.now()))

    @workflow.update
    def repay(self, repayment: Repayment) -> Pool:
        return self._keep(self._account.settle(repayment, workflow.now()))

    @workflow.update
    def set_limit(self, per_day: Decimal) -> Pool:
        return self._keep(self._account.limited_to(per_day))

    @workflow.update
    def admit(self, run_id: str) -> Pool:
        return self._keep(self._account.admit(run_id, workflow.now()))

    @workflow.update
    def leave(self, run_id: str) -> Pool:
        return self._keep(self._account.without_seat(run_id))

    @property
    def _account(self) -> Pool:
        return self._pool.at(workflow.now())

    def _keep(self, pool: Pool) -> Pool:
        if pool != self._pool:
            workflow.upsert_memo({ACCOUNT_KEY: pool})
        self._pool = pool
        return pool
