import shutil

from treadle.protocol.events import Notice
from treadle.storage.event_log import EventReader, emit
from treadle.storage.files import append_line
from treadle.storage.journal import journal_of


def test_an_event_that_only_a_newer_treadle_knows_is_passed_over(folder):
    append_line(folder.events, '{"event": "plan_made", "key": "plan"}')
    emit(folder, "after", Notice(text="Still here."))

    assert [event.text for event in EventReader(folder).read()] == ["Still here."]


def test_a_worker_forgets_the_events_and_steps_of_a_folder_that_was_deleted(folder):
    old, new = Notice(text="Of the folder that is deleted."), Notice(text="New.")
    for key in ("start", "end"):
        emit(folder, key, old)
    journal_of(folder, 1).put("step", old)
    assert journal_of(folder, 1).get("step", Notice) == old
    shutil.rmtree(folder.path)

    emit(folder, "start", new)
    assert [event.text for event in EventReader(folder).read()] == ["New."]
    assert journal_of(folder, 1).get("step", Notice) is None
    journal_of(folder, 1).put("step", new)
    assert journal_of(folder, 1).get("step", Notice) == new
