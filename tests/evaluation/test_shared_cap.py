"""Grants from the shared cap."""

import random
from decimal import Decimal

from treadle.evaluation.shared_cap import Left, is_more
from treadle.prd.schema import Budget
from treadle.protocol.halts import Reason
from treadle.protocol.spend import Allowance, Spend

NO_LIMIT = Budget(max_cost_usd=None)


def test_what_is_spent_and_what_open_runs_may_yet_spend_never_passes_the_cap():
    chance, cap = random.Random(1), Left(cost=Decimal(10), tokens=100_000)
    spent, held = [Spend()] * 8, {}
    for _ in range(500):
        run, left = chance.randrange(8), cap.after(held.get(n) or spent[n] for n in range(8))
        assert not left.is_overdrawn
        if grant := held.pop(run, None):
            part, before = Decimal(chance.randrange(11)) / 20, spent[run]
            spent[run] += Spend(
                cost=(grant.cost - before.cost) * part, tokens=int((grant.tokens - before.tokens) * part)
            )
        elif not left.out_of(cap):
            held[run] = left.grant(spent[run], NO_LIMIT, shares=chance.randint(1, 3))

    assert 9 < sum(one.cost for one in spent) <= 10


def test_a_grant_from_before_the_cap_was_lowered_or_set_overdraws_it():
    for cost in (Decimal(3), None):
        assert Left(cost=Decimal(2)).after([Allowance(cost=cost, tokens=1)]).is_overdrawn


def test_a_run_is_cut_short_by_its_grant_only_where_that_is_below_its_own_limit():
    own = Budget(max_cost_usd=Decimal(2))
    ample, scant = (Left(cost=Decimal(left)).grant(Spend(), own, shares=2) for left in (10, 3))

    assert (ample.cost, is_more(own, ample, Reason.COST_CAP)) == (2, False)
    assert (scant.cost, is_more(own, scant, Reason.COST_CAP)) == (Decimal("1.5"), True)
    assert not is_more(own, scant, Reason.TOKEN_CAP)
