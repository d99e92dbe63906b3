from hypothesis import given
from hypothesis import strategies as st

from treadle.checks.transplant import transplant

TEXTS = st.lists(st.sampled_from([b"a\n", b"b c\n", b"}\n", b"\n"]), max_size=12).map(b"".join)


def suite(*names):
    tests = "".join(f"  it('{name}', () => {{\n    {name}()\n  }})\n\n" for name in names)
    return (
        f"import {{ {', '.join(names)} }} from './calc'\n\ndescribe('calc', () => {{\n{tests}}})\n".encode()
    )


def test_two_tests_added_at_one_place_both_stay_whole_and_share_one_import():
    assert transplant(suite("add"), suite("add", "half"), suite("add", "twice")) == suite(
        "add", "twice", "half"
    )


def test_a_line_that_both_add_is_added_once():
    old = b"import os\n\nA\n"
    merged = transplant(old, b"import os\nimport re\n\nA\nB\n", b"import os\nimport re\n\nA\nC\n")
    assert merged == b"import os\nimport re\n\nA\nC\nB\n"


@given(TEXTS, TEXTS)
def test_with_one_side_unchanged_or_both_alike_it_is_the_changed_text(old, new):
    assert transplant(old, new, old) == transplant(old, old, new) == transplant(old, new, new) == new
