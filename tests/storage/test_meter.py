import itertools
from decimal import Decimal

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from treadle.core.prices import rates_for
from treadle.errors import TreadleError
from treadle.prd.schema import Prices
from treadle.protocol.halts import Halt
from treadle.protocol.spend import Allowance, Spend, Usage
from treadle.storage.journal import Journal
from treadle.storage.meter import Meter, OutOfAllowance, spend_of
from treadle.storage.stop_marker import Stopped, request_stop

# A token of input costs $1, or $2 as a cache write, and one of output $10.
RATES = rates_for("m", Prices(input=1_000_000, output=10_000_000, cache_write=2_000_000, cache_read=0))
FREE = rates_for("m", Prices(input=0, output=0))


@pytest.fixture
def meter(folder):
    """Each call gives a new object, as after a crash."""

    def opened(tokens=10_000, cost=10_000, iteration=1, limit=None):
        return Meter(
            folder, Journal(folder.iteration(iteration)), Allowance(tokens=tokens, cost=cost, limit=limit)
        )

    return opened


@pytest.fixture
def spent(folder):
    return lambda iteration=1: spend_of(Journal(folder.iteration(iteration)))


def reserve(meter, *call, **options):
    return meter.reserve(meter.quote(*call, **options))


def test_a_reservation_stands_at_its_worst_case_until_it_is_settled(meter, spent):
    reservation = reserve(meter(), RATES, 100, 50)
    assert spent() == Spend(tokens=150, cost=700, estimated=True)
    assert meter().settle(reservation, Usage(input=10, output=2, cache_read=40)) == 30
    assert spent() == Spend(tokens=12, cache_read=40, cost=30)


def test_a_settled_call_is_never_charged_again_or_given_back(meter, spent):
    reservation = reserve(meter(), RATES, 100, 50)
    meter().settle(reservation, Usage(input=10))
    assert meter().settle(reservation, Usage(input=99)) == 10
    meter().release(reservation)
    meter().abandon(reservation, Usage(input=99))
    assert spent() == Spend(tokens=10, cost=10)


def test_a_refused_call_costs_nothing(meter, spent):
    meter().release(reserve(meter(), RATES, 100, 50))
    assert spent() == Spend()


@pytest.mark.parametrize(("seen", "cost"), [(None, 700), (Usage(input=10, output=1), 510)])
def test_a_call_of_unknown_fate_stays_charged_for_all_its_output(meter, spent, seen, cost):
    meter().abandon(reserve(meter(), RATES, 100, 50), seen)
    assert (spent().cost, spent().cost_status) == (cost, "estimated")


@pytest.mark.parametrize(("left", "granted"), [({"tokens": 130}, 30), ({"cost": Decimal("409.99")}, 20)])
def test_the_output_limit_is_lowered_to_what_is_left(meter, left, granted):
    assert reserve(meter(**left), RATES, 100, 500).max_output == granted


@pytest.mark.parametrize(
    ("left", "short_of"), [({"tokens": 115}, "tokens"), ({"cost": 359}, "cost"), ({"cost": 199}, "cost")]
)
def test_a_call_that_cannot_get_its_least_output_is_refused_and_not_charged(meter, spent, left, short_of):
    with pytest.raises(OutOfAllowance) as refusal:
        reserve(meter(**left), RATES, 100, 500, min_output=16)
    assert refusal.value.short_of == short_of
    assert spent() == Spend()


def test_a_free_model_is_held_by_tokens_alone(meter):
    assert reserve(meter(tokens=300, cost=0), FREE, 100, 500).max_output == 200


def test_an_unpriced_model_is_refused_under_a_cost_cap_and_otherwise_has_no_cost(meter, spent):
    with pytest.raises(TreadleError, match="no known price"):
        reserve(meter(), None, 100, 50)
    assert meter().settle(reserve(meter(cost=None), None, 100, 50), Usage(input=5)) is None
    assert (spent().tokens, spent().cost_usd) == (5, None)


def test_nothing_is_reserved_after_a_stop(meter, folder):
    request_stop(folder, Halt(reason="killed"))
    with pytest.raises(Stopped):
        reserve(meter(), RATES, 1, 1)


def test_a_reported_call_replaces_its_estimate_and_can_use_the_allowance_up(meter, spent):
    meter().record("a", RATES, Usage(input=10), estimated=True)
    meter(cost=30).raise_if_used_up()
    meter().record("a", RATES, Usage(input=10, output=2), estimated=False)
    assert spent() == Spend(tokens=12, cost=30)
    for used_up, short_of in (meter(cost=30), "cost"), (meter(tokens=12), "tokens"), (meter(limit=12), None):
        with pytest.raises(OutOfAllowance) as refusal:
            used_up.raise_if_used_up()
        assert refusal.value.short_of == short_of


_calls = st.tuples(st.integers(1, 400), st.integers(1, 400), st.sampled_from(["settle", "release", "crash"]))
_iterations = itertools.count(2)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=50)
@given(st.integers(1, 3_000), st.integers(1, 15_000), st.lists(_calls, max_size=8))
def test_a_provider_that_bills_all_it_can_never_passes_the_allowance(meter, spent, tokens, cost, calls):
    iteration, bill = next(_iterations), Spend()
    for length, wanted, fate in calls:
        current = meter(tokens, cost, iteration)
        try:
            reservation = reserve(current, RATES, length, wanted)
        except OutOfAllowance:
            assert (
                spent(iteration).tokens + length >= tokens or spent(iteration).cost + 2 * length + 10 > cost
            )
            continue
        if fate == "release":
            current.release(reservation)
            continue
        bill += Spend(tokens=length + reservation.max_output, cost=2 * length + 10 * reservation.max_output)
        if fate == "settle":
            current.settle(reservation, Usage(cache_write=length, output=reservation.max_output))
    assert bill.tokens <= spent(iteration).tokens <= tokens
    assert bill.cost <= spent(iteration).cost <= cost
