from contextlib import suppress
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.prd.writing import load, refusal
from treadle.errors import TreadleError
from treadle.prd.loader import with_caps
from treadle.prd.schema import Budget
from treadle.prd.spellings import size_in_words

SPELLINGS = {
    ("max_tokens_total", 8_000_000): [
        *("8000000", "8_000_000", "8,000,000", "8.000.000", "8 000 000", "8\u202f000\u202f000", "80,00,000"),
        *("8e6", "8.0E+06", "8M", "8m", "8 million", "8000k", "0.008B", "8M tokens", "+8000000.0"),
    ],
    ("max_cost_usd", Decimal("1200.5")): ["1200.5", "$1,200.50", "1.200,50 USD", "US$ 1200,5", "1.2005k"],
    ("max_cost_usd", Decimal("0.125")): [".125", "0,125", "$0.125"],
    ("max_cost_usd", None): ["null", "None", "unlimited"],
    ("max_wall_clock_hours", 1.5): ["1.5", "1,5", "90m", "1h30m", "1 hour 30 minutes", "5400s", "1:30:00"],
    ("max_minutes_per_iteration", 0.5): ["0.5", "30s", "30000ms"],
}


@pytest.mark.parametrize(("key", "value"), SPELLINGS)
def test_every_spelling_of_a_cap_means_the_same(key, value):
    read = {text: getattr(with_caps(Budget(), **{key: text}), key) for text in SPELLINGS[key, value]}
    assert read == dict.fromkeys(read, value)


@pytest.mark.parametrize(
    ("key", "texts"),
    [
        ("max_iterations", ["", "0", "-1", "2.5", "true", "ten", "200.000", "1e99", "0x10", "5%", "1,2,3"]),
        ("max_cost_usd", ["", "nan", "inf", ".inf", "-5", "\u22125", "€5", "5 cents", "$", "5 10"]),
        ("max_wall_clock_hours", ["0", "-1h", "1:30", "1h30", "2 fortnights", "1e20"]),
    ],
)
def test_a_cap_that_is_not_clearly_a_positive_number_is_refused(key, texts):
    for text in texts:
        assert key in refusal(with_caps, Budget(), **{key: text})


def test_a_size_is_read_as_people_write_it_and_said_back(tmp_path):
    sizes = {"50MB": "50 MB", "50 MiB": "50 MiB", "1.5GB": "1.5 GB", "1,5 gb": "1.5 GB", "100k": "100 KB"}
    sizes |= {"2_000_000": "2 MB", "2 megabytes": "2 MB", "17 bytes": "17 bytes", "1048576": "1 MiB"}
    read = {text: load(tmp_path, f"max_file_size: {text}").prd.max_file_size for text in sizes}
    assert {text: size_in_words(size) for text, size in read.items()} == sizes
    assert (read["50MB"], read["50 MiB"]) == (50_000_000, 50 << 20)
    for text in ("0", "-1MB", "big", "1.5", "5 MBit", "1e30GB"):
        assert "max_file_size" in refusal(load, tmp_path, f"max_file_size: {text}")


def test_the_other_caps_stay_as_they_were():
    budget = Budget(max_iterations=3, max_cost_usd=None)
    assert with_caps(budget, max_tokens_total="1k") == budget.model_copy(update={"max_tokens_total": 1000})


@given(st.sampled_from(list(Budget.model_fields)), st.text("0129.,_ -+e$kmh:%'", max_size=8))
def test_any_text_is_refused_or_gives_a_budget_that_can_be_stored(key, text):
    with suppress(TreadleError):
        budget = with_caps(Budget(), **{key: text})
        assert Budget.model_validate_json(budget.model_dump_json()) == budget
