"""Telling a shell command from a sentence or SQL, by its form: the program may not be installed yet."""

import re
import shutil
from typing import Literal

_SQL = re.compile(
    r"\(?\s*(?:select\s(?!\w+ in )|insert\s+into\s|update\s+\S+\s+set\s|delete\s+from\s|with\s+\w+\s+as\s*\("
    r"|(?:create|alter|drop|truncate)\s+(?:unique\s+)?(?:table|index|view)\s|explain\s+(?:analyze|select)\s)",
    re.IGNORECASE,
)
_QUOTED = re.compile(r"""\\.|'[^']*'|"(?:\\.|[^"\\])*"|`[^`]*`|\$\([^()]*\)""", re.DOTALL)
_ASSIGNMENTS = re.compile(r"(?:! +)?(?:\w+=\S*\s*)*")
_THRESHOLD = re.compile(r" (?:[<>]=?|[≤≥]) ?\d[\d.]* ?(?:%|[a-zA-Z]{1,7})?$|\d ?%$")
# These take any words as arguments.
_FREE_FORM = re.compile(
    r"[(\[{:#]|(?:echo|printf|[ef]?grep|rg|for|if|while|until|case)\s|test\s+(?:[-!]|\S+ (?:-|!?=))"
)
_SENTENCE_WORD = re.compile(
    r"the|an|is|are|was|were|be|been|has|have|should|shall|must|can|cannot|does|will|sure|that|than|when|"
    r"no|not|of|with|without|under|above|below|least|every|each|still|correctly|cleanly|successfully|"
    r"pass(?:es|ed|ing)?|succeeds?|fails|works|exists|compiles|contains|responds|stays|remains"
)
# At the end of a line, these are more likely a folder or a target.
_VERB_OR_NAME = re.compile(r"returns|exits|runs|builds|shows|reports|prints|matches|handles")
_FIRST_WORD_OF_SENTENCE = re.compile(r"a|all|zero|it|we|ensure|users?|tests|there|everything|nothing")
_SUBCOMMAND = re.compile(r"run|exec|test|check|build|compose|lint|verify|clean|workspaces?|x")
_CAPITALISED_PROGRAMS = {"R", "Rscript", "MSBuild", "Xvfb", "Unity"}


def not_a_command(text: str) -> Literal["SQL", "prose"] | None:
    text = text.strip()[:2000]
    if _SQL.match(text):
        return "SQL"
    line = _QUOTED.sub("$_", text).partition("\n")[0].partition(" #")[0].strip()
    line = _ASSIGNMENTS.sub("", line, count=1)
    if _FREE_FORM.match(line):
        return None
    words = re.split(r"[|;&]", line)[0].split()
    if not words:
        return None
    open_quote = "'" in line and "$(" not in text
    return "prose" if open_quote or _reads_as_sentence(words, line) else None


def _reads_as_sentence(words: list[str], line: str) -> bool:
    program, arguments = words[0], words[1:]
    # What follows an option is that option's value.
    free = [word for before, word in zip(words, arguments, strict=False) if before[0] != "-"]
    if any(_SENTENCE_WORD.fullmatch(word.rstrip(".,!")) for word in free):
        return True
    if any(_VERB_OR_NAME.fullmatch(word) for word in free[:-1]):
        return True
    if arguments and arguments[0].isalpha() and _FIRST_WORD_OF_SENTENCE.fullmatch(program):
        return True
    if words[-1] in {"passes", "passes.", "succeeds", "succeeds."}:
        return True
    if _THRESHOLD.search(line) and not any(word[0] == "-" for word in arguments):
        return True
    if "/" in program or "$" in program or program in _CAPITALISED_PROGRAMS or shutil.which(program):
        return False
    if arguments and arguments[0][0] == "-" and len(arguments[0]) > 1:
        return False
    if program[0].isupper() or program.isdigit() or not program.isascii() or program[-1] in ",:)":
        return True
    if _SENTENCE_WORD.fullmatch(program):
        return bool(arguments)
    only_words = all(word.rstrip(".,").isalpha() for word in words)
    return only_words and len(words) > 3 and not any(map(_SUBCOMMAND.fullmatch, arguments[:2]))
