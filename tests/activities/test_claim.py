import pytest

from tests.checking import prd_with
from tests.core.judging import state_of
from treadle.activities.amendment import caps_of
from treadle.activities.claim import _charge_for_the_unknown
from treadle.protocol.ledger import Ledger
from treadle.protocol.standing import Standing


@pytest.mark.parametrize("tries", [1, 3])
def test_a_lost_iteration_is_charged_for_every_try_that_it_may_have_had(tries):
    prd = prd_with("true", attempts=tries)
    ledger = Ledger(caps=caps_of(prd))
    one = ledger.offer(free_lanes=1)
    idle = state_of(prd, Standing()).but(ledger=ledger, most_tries=tries)
    uncounted = idle.but(iteration=1, ledger=ledger.grant(1, one))
    counted = idle.but(iteration=1, ledger=ledger.grant_each(1, one, tries))

    for state in (idle, uncounted, counted):
        assert _charge_for_the_unknown(state).ledger.spent.tokens == tries * one.tokens
