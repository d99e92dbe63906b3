from decimal import Decimal

from hypothesis import given
from hypothesis import strategies as st

from tests.core.judging import CAPS
from treadle.protocol.ledger import Ledger
from treadle.protocol.spend import Spend

WITH_SPARE = CAPS.but(spare_tokens=3 * CAPS.iteration_tokens, spare_cost=Decimal(1))
MOVES = st.tuples(
    st.sampled_from(["lend", "lend", "lend", "grant_again", "settle", "settle", "write_off"]),
    st.integers(1, 8),
    st.sampled_from([0, 1, 37, 100]),
    st.sampled_from([None, "tokens", "cost"]),
)


@given(
    st.lists(MOVES, min_size=20, max_size=80),
    st.integers(1, 900),
    st.decimals(0, 12, places=3),
    st.booleans(),
)
def test_spent_plus_lent_never_passes_a_cap(moves, tokens, cost, spare):
    ledger = Ledger(caps=(WITH_SPARE if spare else CAPS).but(tokens=tokens, cost=cost))
    for number, (move, pick, percent, short_of) in enumerate(moves):
        if move == "lend" and ledger.can_grant:
            ledger = ledger.grant(number, ledger.offer(free_lanes=pick))
        elif move == "write_off":
            ledger = ledger.write_off()
        elif move != "lend" and ledger.allowances:
            iteration, allowance = list(ledger.allowances.items())[pick % len(ledger.allowances)]
            used = Spend(
                tokens=allowance.tokens * percent // 100, cost=allowance.cost * percent // Decimal(100)
            )
            again = move == "grant_again"
            ledger = (
                ledger.grant_again(iteration, used)[0] if again else ledger.settle(iteration, used, short_of)
            )
        assert (
            ledger.spent.tokens + sum(allowance.tokens for allowance in ledger.allowances.values()) <= tokens
        )
        assert ledger.spent.cost + sum(allowance.cost for allowance in ledger.allowances.values()) <= cost
        assert ledger.allowances or ledger.can_grant != bool(ledger.out_of)


def test_a_share_that_is_too_small_halts_nothing_until_the_whole_remainder_is():
    ledger = Ledger(caps=CAPS.but(tokens=80))
    ledger = ledger.grant(1, ledger.offer(free_lanes=4)).settle(1, Spend(), "tokens")
    assert ledger.out_of is None and ledger.offer(free_lanes=4).tokens == 80
    assert ledger.grant(2, ledger.offer(free_lanes=4)).settle(2, Spend(), "tokens").out_of == "tokens"


def test_lanes_that_hold_all_the_tokens_to_spare_are_not_made_to_take_turns():
    ledger = Ledger(caps=WITH_SPARE.but(tokens=4 * CAPS.iteration_tokens))
    for number in (1, 2):
        ledger = ledger.grant(number, ledger.offer(free_lanes=3 - number))
    assert (ledger.free.tokens, ledger.allowances[1].limit) == (0, CAPS.iteration_tokens)
    assert not ledger.settle(1, Spend(tokens=ledger.allowances[1].tokens), "tokens").tight
