from decimal import Decimal

from hypothesis import given
from hypothesis import strategies as st

from tests.core.judging import CAPS
from treadle.core.ledger import Ledger
from treadle.core.spend import Spend

MOVES = st.tuples(
    st.sampled_from(["lend", "lend", "lend", "lend_again", "settle", "settle", "write_off"]),
    st.integers(1, 8),
    st.sampled_from([0, 1, 37, 100]),
    st.sampled_from([None, "tokens", "cost"]),
)


@given(st.lists(MOVES, min_size=20, max_size=80), st.integers(1, 900), st.decimals(0, 12, places=3))
def test_spent_plus_lent_never_passes_a_cap(moves, tokens, cost):
    ledger = Ledger(caps=CAPS.but(tokens=tokens, cost=cost))
    for number, (move, pick, percent, short_of) in enumerate(moves):
        if move == "lend" and ledger.can_lend:
            ledger = ledger.lend(number, ledger.offer(free_lanes=pick))
        elif move == "write_off":
            ledger = ledger.write_off()
        elif move != "lend" and ledger.loans:
            iteration, loan = list(ledger.loans.items())[pick % len(ledger.loans)]
            used = Spend(tokens=loan.tokens * percent // 100, cost=loan.cost * percent // Decimal(100))
            again = move == "lend_again"
            ledger = (
                ledger.lend_again(iteration, used)[0] if again else ledger.settle(iteration, used, short_of)
            )
        assert ledger.spent.tokens + sum(loan.tokens for loan in ledger.loans.values()) <= tokens
        assert ledger.spent.cost + sum(loan.cost for loan in ledger.loans.values()) <= cost
        assert ledger.loans or ledger.can_lend != bool(ledger.out_of)


def test_a_share_that_is_too_small_halts_nothing_until_the_whole_remainder_is():
    ledger = Ledger(caps=CAPS.but(tokens=80))
    ledger = ledger.lend(1, ledger.offer(free_lanes=4)).settle(1, Spend(), "tokens")
    assert ledger.out_of is None and ledger.offer(free_lanes=4).tokens == 80
    assert ledger.lend(2, ledger.offer(free_lanes=4)).settle(2, Spend(), "tokens").out_of == "tokens"
