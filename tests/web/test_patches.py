import html
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support import DUMMY_KEY
from treadle.web.patches import Patch

PIECES = ['"""', "'", "/*", "<b>", "</div>", "&lt;", "def f(", "\\", "#", "`", "é", "\t", " ", "x", "<?php"]


def drawn(name, lines, longest=1_000):
    page = Patch(name, "\n".join(["@@ -7,1 +9,1 @@", *lines])).page(0, coloured=True, longest=longest)
    rows = re.findall(r'<div(?: class="\w+")? data-n="(\d+)">(.*?)</div>', page)
    return [(int(n), html.unescape(re.sub(r'<i class="\w">|</i>', "", row))) for n, row in rows], page


@pytest.mark.parametrize("name", ["a.py", "a.html", "a.md", "a.ts", "no-known-kind"])
@given(st.lists(st.tuples(st.sampled_from("+-"), st.lists(st.sampled_from(PIECES)).map("".join)), max_size=6))
@settings(max_examples=15)
def test_colours_change_no_text_and_text_adds_no_markup(name, lines):
    rows, page = drawn(name, [mark + text for mark, text in lines])
    assert [text for _, text in rows] == [text.rstrip() for _, text in lines]
    assert set(re.findall(r"</?(\w+)", page)) <= {"div", "i"}


def test_lines_bear_their_numbers_and_only_those_near_a_change_show():
    rows, page = drawn("a.py", ["-old", "+new", *(f" {n}" for n in range(8)), "+last"])
    assert [number for number, _ in rows] == [7, 9, 10, 11, 12, 15, 16, 17, 18]
    assert page.count("<hr>") == 1


def test_nothing_is_hidden_but_a_secret_and_a_cut_is_named():
    rows, _ = drawn("a.py", ["+a\u202eb\r", f"+key = '{DUMMY_KEY}'", "+" + "x" * 2_000], longest=600)
    assert [text for _, text in rows] == [
        "a\u2039U+202E\u203ab",
        "key = '[redacted]'",
        "x" * 600 + " [… cut from 2,000 characters]",
    ]
