"""What runs remember of a repository."""

from treadle.protocol.value import Value

MEMORY_FILE = ".treadle/memory.md"


class Fact(Value):
    text: str
    file: str
    """What it rests on."""
    blob: str
    """The start of git's id for that file's content, when the fact was learnt."""
    run: str


class MemoryChange(Value):
    """What a run's agents have proposed. It reaches the branch when the run is accepted."""

    learnt: tuple[Fact, ...] = ()
    wrong: tuple[Fact, ...] = ()
