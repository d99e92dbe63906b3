from tests.core.judging import attempt, baseline, found, prd_of
from treadle.core.judge import judge
from treadle.protocol.ending import How

PRD = prd_of(stagnation={"iterations": 1})


def closings(*outcomes):
    standing, closed = baseline(PRD, found(False)), []
    for outcome in outcomes:
        judgement = judge(PRD, standing, outcome, found(True))
        standing, closed = judgement.standing, [*closed, judgement.closed]
        assert judgement.closed or standing.ready, "it is not given up on meanwhile"
    return closed


def test_a_task_closes_once_its_agent_was_told_even_if_it_drops_the_same_again():
    dropping = attempt(unheard_drops=("conftest.py",))
    assert closings(dropping, dropping) == [False, True]


def test_an_agent_whose_provider_failed_has_not_been_told():
    failed = attempt(how=How.PROVIDER_FAILED, changed=False)
    assert closings(attempt(unheard_drops=("a",)), failed, attempt()) == [False, False, True]


def test_ever_new_drops_keep_no_task_open_for_good():
    outcomes = [attempt(unheard_drops=(f"out{n}/",), unseen=False) for n in range(4)]
    assert closings(*outcomes) == [False, False, False, True]
