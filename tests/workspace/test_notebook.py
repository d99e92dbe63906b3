import pytest

from treadle.core.handoff import Handoff
from treadle.core.note import Choice, Note
from treadle.errors import TreadleError
from treadle.workspace.notebook import Notebook

HANDOFF = Handoff(
    iteration=1, note=Note(summary="Parsed.", decisions=[Choice(topic="Store", decision="CSV")])
)


@pytest.mark.parametrize("damage", [lambda text: text.replace("Parsed", "Forged"), lambda text: text[:20]])
def test_a_handoff_that_fails_its_checksum_is_not_passed_on(folder, damage):
    notebook = Notebook(folder)
    notebook.write_handoff("one", HANDOFF)
    assert notebook.handoff("one") == HANDOFF
    path = folder.path / "notebook/handoffs/one.json"
    path.write_text(damage(path.read_text()))
    assert notebook.handoff("one").note == Note() and "damaged" in notebook.handoff("one").remarks[0]


def test_the_ledger_takes_an_iteration_once_and_outlasts_a_damaged_line(folder):
    notebook = Notebook(folder)
    notebook.write_handoff("one", HANDOFF)
    with (folder.path / "notebook/decisions.jsonl").open("a") as ledger:
        ledger.write("{damaged\n")
    notebook.write_handoff("one", HANDOFF)
    assert [entry.decision for entry in notebook.decisions()] == ["CSV"]


def test_steering_past_its_limit_is_refused_and_the_rest_kept(folder):
    notebook = Notebook(folder)
    notebook.steer("first", "Use tabs.")
    with pytest.raises(TreadleError, match="4,000 tokens"):
        notebook.steer("second", "word " * 3_200)
    assert notebook.steering() == ["Use tabs."]
