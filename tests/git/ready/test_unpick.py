import pytest

from treadle.git.ready.unpick import unpick


@pytest.mark.parametrize(
    ("text", "before", "after", "result"),
    [
        ("1 a b m", "1 a", "1 a b", "1 a m"),
        ("m 1 B 3", "1 2 3", "1 B 3", "m 1 2 3"),
        ("m 1 3", "1 2 3", "1 3", "m 1 2 3"),
        ("1 edited", "1", "1 b", None),
        ("1 \0", "1", "1 \0", None),
    ],
)
def test_a_change_comes_out_only_while_it_is_whole(text, before, after, result):
    def lines(words):
        return words and "".join(f"{word}\n" for word in words.split()).encode()

    assert unpick(*map(lines, (text, before, after))) == lines(result)
