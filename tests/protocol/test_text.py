import pytest

from treadle.protocol.text import run_on


@pytest.mark.parametrize(
    "text", ["Add it\n\nIt is\nnew.", "Add it.\n\nIt is new.", "Add it\r\n\r\nIt is new.\n\n"]
)
def test_a_subject_does_not_run_into_its_body(text):
    assert run_on(text) == "Add it. It is new."
