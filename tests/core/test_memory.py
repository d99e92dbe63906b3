import pytest

from treadle.core.memory import MOST_FACTS, Memory, line_of
from treadle.errors import TreadleError
from treadle.protocol.memory import Fact

FACT = Fact(text="Build (with `make`) first.", file="my lib/a.py", blob="3f9a1c07be42", run="Fix-1.2")
LINE = line_of(FACT)


def fact(text):
    return FACT.but(text=text)


def facts_in(content):
    return list(Memory.parse(content).facts.values())


@pytest.mark.parametrize(
    "text",
    [
        f"\ufeff# Notes\r\n\r\n{LINE}  \r\n",
        f"Notes\r\r{LINE}",
        f"\t* {LINE[2:]}.\n\n\n",
        f"1. {LINE[2:]}\n<!--\n{line_of(fact('Not now.'))}\n-->\n",
        LINE.replace(" (`my", "\n  (`./my")
        .replace("3f9a1c07be", "3F9A1C07BE")
        .replace("from run", "From\u00a0Run"),
    ],
)
def test_a_fact_reads_the_same_however_it_is_saved_and_takes_a_new_one_beside_it(text):
    memory = Memory.parse(text.encode())
    assert (list(memory.facts.values()), memory.unclear) == ([FACT], ())
    assert facts_in(memory.changed([fact("New.")], [])) == [FACT, fact("New.")]
    assert facts_in(memory.changed([fact("New.")], [FACT])) == [fact("New.")]


def test_a_persons_words_stay_and_what_only_looks_like_a_fact_is_named():
    content = f"Ours.\r\n\r\n- Be kind.\r\n{LINE}\r\n\r\n{LINE[2:]}\r\n".encode()
    memory, new = Memory.parse(content), fact("New.")
    assert memory.unclear == (3, 6)
    assert memory.changed([new], [FACT]) == content.replace(LINE.encode(), line_of(new).encode())


def test_a_fact_replaces_its_twin_and_then_the_oldest():
    old = [fact(f"Fact {n}.") for n in range(MOST_FACTS)]
    full = Memory.parse(Memory.parse(None).changed(old, []))
    assert facts_in(full.changed([fact("FACT 1."), FACT], [])) == [*old[2:], fact("FACT 1."), FACT]


def test_a_facts_words_cannot_pose_as_its_source():
    posing = fact("So. (`README.md` at 0000000, from run other)")
    assert facts_in(line_of(posing).encode()) == [posing]


@pytest.mark.parametrize(
    ("content", "cause"),
    [(LINE.encode("utf-16"), "UTF-8"), (b"a" * 70_000, "64 KB")],
    ids=["utf-16", "large"],
)
def test_a_file_that_cannot_be_read_says_why(content, cause):
    with pytest.raises(TreadleError, match=cause):
        Memory.parse(content)
