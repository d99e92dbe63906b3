"""A pool's account, judged by a bill that is kept apart from it."""

from datetime import UTC, datetime, timedelta
from decimal import Decimal

from hypothesis import given, settings
from hypothesis import strategies as st

from treadle.protocol.pool import CALL_TIME, SEAT_TIME, WINDOW, Ask, Pool, Repayment
from treadle.reporting.pools import line_of, why_short

NOON = datetime(2030, 1, 1, 12, tzinfo=UTC)
HOUR = timedelta(hours=1)


def pool_of(per_day):
    return Pool(name="nightly", per_day=per_day)


def ask(id, most, enough=None, least=None, run="a"):
    enough = most if enough is None else enough
    return Ask(id=id, run_id=run, most=most, enough=enough, least=least or enough, seconds=3600)


def spend(pool, id, cost, now):
    return pool.at(now).lend(ask(id, cost), now).settle(Repayment(id=id, cost=cost), now)


CALLS = st.tuples(
    st.sampled_from([0, 0, 1, 7, 14, 59, 600, 1380, 1439, 1441]),  # minutes after the call before
    st.lists(st.sampled_from([1, 1, 2, 2, 3, 5, 12]), min_size=3, max_size=3).map(sorted),
    st.sampled_from([0, 1, 1, 1, Decimal("0.3")]),  # the share of its loan that is billed
    st.sampled_from([0, 5, 59]),  # minutes until that is
    st.sampled_from(["repaid", "repaid", "repaid twice", "repaid late", "cut off", "lost"]),
    st.sampled_from([None, None, None, None, 0, 6, 20]),  # a new limit, just before
)


@settings(max_examples=150)
@given(st.lists(CALLS, min_size=4, max_size=20))
def test_no_24_hours_of_the_bill_pass_the_limit(calls):
    steps, now = [], NOON
    for number, (gap, amounts, share, minutes, fate, limit) in enumerate(calls):
        now += timedelta(minutes=gap)
        billed_at = now + timedelta(minutes=minutes)
        steps.append((now, "borrow", str(number), (amounts, share, billed_at, limit)))
        repaid = {
            "repaid": [billed_at],
            "repaid twice": [billed_at, billed_at + HOUR],
            "repaid late": [billed_at + 30 * HOUR],
            "cut off": [now],
            "lost": [],
        }
        steps += [(at, "repay", str(number), fate != "cut off") for at in repaid[fate]]

    pool, bill = pool_of(10), {}
    for now, what, id, details in sorted(steps, key=lambda step: step[:2]):
        pool = pool.at(now)
        if what == "borrow":
            (least, enough, most), share, billed_at, limit = details
            pool = pool if limit is None else pool.limited_to(Decimal(limit))
            pool = pool.lend(ask(id, most, enough, least), now)
            assert pool.lend(ask(id, most, enough, least), now) == pool
            if loan := pool.loans.get(id):
                assert least <= loan.amount <= most
                bill[id] = billed_at, loan.amount * share, pool.per_day, loan.amount
        elif id in bill:
            pool = pool.settle(Repayment(id=id, cost=bill[id][1 if details else 3], certain=details), now)
        # A loan could be asked for at any moment, so each call must count to the very end of its day.
        for end in {call[0] + WINDOW for call in bill.values() if call[0] + WINDOW > now}:
            then = pool.at(end - timedelta(seconds=1))
            assert then.spent + then.lent >= sum(call[1] for call in bill.values() if call[0] + WINDOW >= end)

    for start, *_ in bill.values():
        within = [call for call in bill.values() if start <= call[0] < start + WINDOW]
        limit_at_the_last_loan = within[-1][2]
        assert sum(call[1] for call in within) <= limit_at_the_last_loan
    assert pool.at(now + 2 * WINDOW).room == pool.per_day


@given(
    st.lists(st.tuples(st.integers(0, 300), st.integers(1, 4), st.booleans()), max_size=8), st.integers(1, 11)
)
def test_there_is_room_at_the_time_that_is_named_and_not_before(calls, needs):
    pool, now = pool_of(10), NOON
    for number, (gap, cost, settled) in enumerate(calls):
        now += timedelta(minutes=gap)
        id = str(number)
        pool = spend(pool, id, cost, now) if settled else pool.at(now).lend(ask(id, cost), now)
    room_at = pool.shortfall(Decimal(needs), now).room_at

    assert (room_at is None) == (needs > 10)
    if room_at:
        assert pool.at(room_at).room >= needs
        assert room_at == now or pool.at(room_at - timedelta(seconds=1)).room < needs


def test_a_slow_call_leaves_room_for_others():
    pool = pool_of(1).lend(ask("slow", 5, Decimal("0.1")), NOON).lend(ask("other", 5, Decimal("0.1")), NOON)
    assert [loan.amount for loan in pool.loans.values()] == [Decimal("0.5"), Decimal("0.25")]


def test_a_call_waits_for_loans_to_come_back_rather_than_be_cut_short():
    pool, call = pool_of(10).lend(ask("first", 8), NOON), ask("second", 5, least=1)
    assert pool.offer(call, NOON) is None and pool.may_soon_have(call.least, NOON)
    assert pool.offer(call, NOON + CALL_TIME) == 2


def test_the_loan_of_a_run_that_is_gone_is_named_and_counts_as_spent():
    pool, later = pool_of(10).lend(ask("x", 10, run="gone"), NOON), NOON + 2 * HOUR
    said = why_short(pool, pool.shortfall(Decimal(1), later), later)

    assert "room again at 2030-01-02 13:00 UTC" in said and "$10.00 lent to gone" in said
    assert [one.run_id for one in line_of(pool, later).unsettled] == ["gone"]
    assert [pool.at(NOON + hours * HOUR).room for hours in (24.9, 25)] == [0, 10]


def test_one_repayment_raises_the_alert_until_the_pool_has_emptied_or_changed():
    pool, raised_by = pool_of(10), []
    for id, cost, hours in [("a", 7, 0), ("b", 1, 1), ("c", 1, 2), ("d", 6, 24.5)]:
        pool = spend(pool, id, cost, NOON + hours * HOUR)
        raised_by.append(pool.warned_by)
    assert raised_by == [None, "b", "b", "d"]
    assert pool.limited_to(Decimal(9)).warned_by is None


def test_no_more_waiting_runs_start_than_there_is_room_for():
    pool = spend(pool_of(10), "x", Decimal("7.5"), NOON)
    for run in "aabc":
        pool = pool.admit(run, NOON)
    assert list(pool.seats) == ["a", "b"] and pool.room == Decimal("2.5")
    assert "c" in pool.without_seat("a").admit("c", NOON).seats
    assert not pool.at(NOON + SEAT_TIME).seats and not pool_of(0).admit("a", NOON).seats


def test_the_account_stays_small_however_many_calls_are_made():
    pool = pool_of(1000)
    for minute in range(0, 2000, 5):
        pool = spend(pool, str(minute), Decimal("0.01234567"), NOON + timedelta(minutes=minute))
    assert len(pool.model_dump_json()) < 5_000


def test_charges_that_are_kept_as_one_count_until_the_last_is_a_day_old():
    last = NOON + timedelta(minutes=14)
    pool = spend(spend(pool_of(10), "a", 1, NOON), "b", 9, last)
    assert [pool.at(last + WINDOW - timedelta(seconds=early)).room for early in (1, 0)] == [0, 10]


def test_a_call_whose_end_was_not_seen_counts_from_when_it_must_have_ended():
    pool = pool_of(10).lend(ask("a", 10), NOON).settle(Repayment(id="a", cost=10, certain=False), NOON)
    assert [pool.at(NOON + hours * HOUR).room for hours in (24.9, 25)] == [0, 10]
