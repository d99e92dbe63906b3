from hypothesis import given
from hypothesis import strategies as st

from treadle.core.trim import trim

NOISE = [f"tests/test_error.py::test_{n} PASSED" for n in range(2000)]


def test_short_output_stays_whole():
    assert trim("one\n\ntwo\n") == "one\n\ntwo"


def test_a_failure_deep_in_noise_is_kept_with_its_context_and_the_summary():
    failure = ["    total = add(1, 2)", ">   assert total == 3", "E   assert 4 == 3", "", "test_a.py:7: here"]
    trimmed = trim("\n".join([*NOISE, *failure, *NOISE, "1 failed, 4000 passed"]))
    assert "\n".join(failure) in trimmed
    assert trimmed.endswith("1 failed, 4000 passed")
    assert "lines left out]" in trimmed


def test_of_many_failures_the_first_is_kept():
    assert "a.c:0: error: no" in trim("\n".join([*NOISE, *(f"a.c:{n}: error: no" for n in range(999))]))


def test_one_huge_line_keeps_its_start_and_its_end():
    trimmed = trim(f"expected {'x' * 100_000} but got y")
    assert trimmed.startswith("expected")
    assert trimmed.endswith("but got y")


@given(st.lists(st.tuples(st.sampled_from(["E  x", "ok", "", "Error: "]), st.integers(0, 200)), max_size=200))
def test_the_limit_holds(lines):
    assert len(trim("\n".join(start + "y" * length for start, length in lines), 1000)) <= 1000
