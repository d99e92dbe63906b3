"""Tries share their iteration's allowance, and together never pass a cap."""

from decimal import Decimal

from hypothesis import given
from hypothesis import strategies as st

from tests.core.judging import CAPS
from treadle.protocol.ledger import Ledger
from treadle.protocol.spend import Allowance, Spend

LEAST = Allowance(tokens=100, cost=Decimal(1))


def opened(tokens, cost, lanes=1):
    ledger = Ledger(caps=CAPS.but(tokens=tokens, cost=cost, iteration_tokens=100, iteration_cost=Decimal(4)))
    for number in range(1, lanes + 1):
        ledger = ledger.grant(number, ledger.offer(lanes - number + 1))
    return ledger


@given(st.integers(1, 2_000), st.decimals(0, 30, places=2), st.integers(1, 3), st.integers(1, 9))
def test_every_try_is_reserved_and_as_many_run_as_can_be_paid_for(tokens, cost, lanes, wanted):
    before = opened(tokens, cost, lanes)
    room = before.settle(1, Spend()).free
    ledger, tries, each = before.share_out(1, wanted, LEAST)

    assert tries == max(min(wanted, room.tokens // 100, int(room.cost)), 1)
    assert (ledger.allowances[1].tokens, ledger.allowances[1].cost) == (
        tries * each.tokens,
        tries * each.cost,
    )
    lost = ledger.write_off()
    assert lost.spent.tokens <= tokens and lost.spent.cost <= cost and not lost.shares


def test_a_share_that_proves_too_small_ends_the_sharing_and_not_the_run():
    ledger, tries, _ = opened(10_000, Decimal(6)).share_out(1, 3, LEAST)
    assert tries == 3 and ledger.held_back_by_a_cap(1, "cost")

    ledger = ledger.settle(1, Spend(cost=Decimal(2)), "cost")
    assert ledger.out_of is None
    assert ledger.grant(2, ledger.offer(1)).share_out(2, 3, LEAST)[1:] == (1, ledger.offer(1))


def test_a_lost_host_is_charged_for_every_try_without_a_cost_cap_too():
    ledger, _, _ = opened(10_000, None).share_out(1, 3, LEAST)
    assert ledger.write_off().spent.cost == 12
