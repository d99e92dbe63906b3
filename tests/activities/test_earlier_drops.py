from tests.core.judging import prd_of, state_of
from tests.fakes.history import completed
from treadle.activities.earlier_drops import with_earlier_drops
from treadle.protocol.events import ChangesDropped, DiffStat
from treadle.protocol.standing import Standing
from treadle.storage.event_log import emit


def test_what_an_earlier_release_dropped_is_listed_until_it_is_delivered(folder):
    folder.create()
    emit(folder, "dropped", ChangesDropped(iter=1, paths=("in part", "later", "never")))
    for number, path in enumerate(["in part", "later"], 1):
        emit(folder, path, completed().but(iter=number, commit="c", diff=DiffStat(paths=(path,))))
    assert with_earlier_drops(folder, state_of(prd_of(), Standing())).standing.dropped == ("in part", "never")
