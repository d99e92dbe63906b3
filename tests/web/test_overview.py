from treadle.protocol.status import Status
from treadle.web.overview import Overview


def halted(reason, cost):
    return Status(loop_id=reason, state="halted", reason=reason, cost_usd=cost)


def test_an_accepted_run_also_bears_the_cost_of_those_that_failed():
    runs = [halted("accepted", 1), halted("accepted", 2), halted("drift", 5), halted("accepted", None)]
    overview = Overview([*runs, Status(loop_id="going", cost_usd=100)])
    assert (overview.completion_rate, overview.cost_per_accepted) == (0.75, 4)
    assert (overview.spent, overview.unpriced) == (108, 1)
    assert [(verdict.text, count) for _, verdict, count in overview.halts] == [
        ("Accepted", 3),
        ("Getting worse", 1),
    ]


def test_a_firing_with_nothing_to_do_does_not_lower_the_rate():
    quiet = halted("already_passing", 0).but(labels=("schedule=green",))
    assert Overview([halted("accepted", 1), halted("drift", 1), quiet]).completion_rate == 0.5


def test_with_nothing_halted_there_is_no_rate():
    overview = Overview([Status(loop_id="going")])
    assert (overview.completion_rate, overview.cost_per_accepted) == (None, None)


def test_runs_that_wait_for_a_person_come_first():
    runs = [halted(reason, 0) for reason in ("accepted", "killed", "drift")]
    runs += [Status(loop_id="going"), Status(loop_id="lost", state="orphaned")]
    lists = Overview(runs, older=[halted("blocked", 0)]).lists(None)
    assert [[run.loop_id for run in one] for one in lists] == [
        ["lost", "drift", "blocked"],
        ["going"],
        ["accepted", "killed"],
    ]
