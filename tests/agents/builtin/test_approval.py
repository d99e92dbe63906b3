import pytest

from treadle.agents.builtin.gate import wish_of
from treadle.agents.builtin.toolbox import Bash, Editor
from treadle.agents.gate import CannotBeShown, shown_whole


def code(number):
    return f"\u2039U+{number}\u203a"


@pytest.mark.parametrize(
    ("command", "shown"),
    [
        ("# list\n\n\tls  é 語\nrm x\n", "# list\n\n\tls  é 語\nrm x\n"),
        ("rm x\rls\x1b[2K", f"rm x{code('000D')}ls{code('001B')}[2K"),
        ("a\u202e\u200b\xa0\u3164", "a" + "".join(map(code, ["202E", "200B", "00A0", "3164"]))),
        ("echo \\ \nrm x", f"echo \\{code('0020')}\nrm x"),
        (code("000D"), f"{code('2039')}U+000D\u203a"),
        ("psql postgres://app:s3cr3t-word@db", "psql postgres://app:[redacted]@db"),
    ],
)
def test_a_command_is_shown_as_it_is_with_what_is_unseen_spelt_out(command, shown):
    assert shown_whole(wish_of(Bash(command=command))).command == shown


@pytest.mark.parametrize(
    ("edit", "shown"),
    [
        ({"command": "create", "file_text": "a\nb"}, "create or overwrite f\n+a\n+b"),
        ({"command": "str_replace", "old_str": "a\nb", "new_str": "c"}, "replace in f\n-a\n-b\n+c"),
        ({"command": "str_replace", "old_str": "a"}, "replace in f\n-a"),
        ({"command": "insert", "insert_line": 2, "insert_text": "a\n"}, "insert after line 2 of f\n+a"),
    ],
)
def test_an_edit_is_shown_with_its_text(edit, shown):
    assert shown_whole(wish_of(Editor(path="f", **edit))).command == shown


@pytest.mark.parametrize(
    ("command", "why"),
    [
        ("a" * 16_001, "too long"),
        ("a\n" * 500, "too long"),
        ("\r" * 3_000, "too long"),
        ("curl http://app:x$(reboot)x@db", "would hide"),
    ],
    ids=range(4),
)
def test_what_cannot_be_shown_whole_is_refused(command, why):
    with pytest.raises(CannotBeShown, match=why):
        shown_whole(wish_of(Bash(command=command)))
