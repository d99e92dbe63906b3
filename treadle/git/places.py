"""Where the names in a task's text occur, so that an agent can read those lines and need not search."""

import posixpath
import re
from collections.abc import Callable, Sequence

from treadle.git.command import git_version
from treadle.git.store import Store
from treadle.prompts.briefing import Places

_MOST_WORDS = 200
_MOST_NAMES = 6
_MOST_DEFINITIONS = 3
_HITS_IN_A_FILE = 50
_FILES_WITH_A_COMMON_WORD = 20
_LONGEST_SPAN = 50
_WORD = re.compile(r"(?<![\w-])(?:--[a-z][a-z\d-]+[a-z\d]|[A-Za-z_][\w-]{1,58}\w\b)", re.ASCII)
_PROSE = (".md", ".rst")
_LOOKS_LIKE_CODE = re.compile(r"--.*|.*_.*|.+[a-z][A-Z].*")
_AFTER_THE_NAME = re.compile(r" (?:struct|interface|extends|implements)$")
# In git's own dialect. What follows the name keeps out prose, such as "function that".
_DEFINITION = (
    r"^[[:blank:]]*((export|default|async|pub|pub\(crate\)|public|abstract) )*"
    r"(def|class|function|func|func \([^)]*\)|fn|struct|enum|trait|interface|type) %(name)s"
    r"( ?[(<:{=[]| (struct|interface|extends|implements)|[[:space:]]*$)"
    r"|^(export )?const %(name)s ?[:=]"
)


async def places_of(store: Store, commit: str, text: str, is_test: Callable[[str], bool]) -> list[Places]:
    """Of words that are written like code, and of plain ones that the code defines. Tests come first."""
    words = list(dict.fromkeys(_WORD.findall(text)))[:_MOST_WORDS]
    marked = set(_WORD.findall(" ".join(re.findall(r"`[^`\n]+`|\w+\(", text))))
    defined: dict[str, list[tuple[str, int]]] = {}
    wanted = [_DEFINITION % {"name": f"({'|'.join(words)})"}] if words else []
    for path, number, found in await _grep(store, commit, "-E", wanted):
        name = re.findall(r"\w+", _AFTER_THE_NAME.sub("", found))[-1]
        if not is_test(path) and not path.endswith(_PROSE):
            defined.setdefault(name, []).append((path, number))
    as_code = [word for word in words if word in marked or _LOOKS_LIKE_CODE.fullmatch(word)]
    telling = [word for word in words if 0 < len(defined.get(word, ())) <= _MOST_DEFINITIONS]
    ranked = [*(word for word in as_code if word in defined), *as_code, *telling]
    names = list(dict.fromkeys(ranked))[:_MOST_NAMES]

    lines: dict[str, dict[str, list[int]]] = {name: {} for name in names}
    for path, number, name in await _grep(store, commit, "-wF", names):
        if path.endswith(_PROSE) and name not in defined:  # there by chance, or only promised
            continue
        if name in lines and all(path != home for home, _ in defined.get(name, ())):
            lines[name].setdefault(path, []).append(number)

    def places(name: str) -> Places:
        found = lines[name]
        # A common word tells only of the files that are named after it.
        namesakes = {path for path in found if name.lower() in posixpath.basename(path).lower()}
        paths = sorted(
            namesakes if len(found) > _FILES_WITH_A_COMMON_WORD else found,
            key=lambda path: (not is_test(path), path not in namesakes, -len(found[path]), path),
        )
        return Places(
            name=name,
            definitions=tuple(f"{path}:{number}" for path, number in defined.get(name, ())),
            uses=tuple(f"{path}:{_span(found[path])}" for path in paths),
        )

    return [
        places(name) for name in names if name in defined or len(lines[name]) <= _FILES_WITH_A_COMMON_WORD
    ]


async def _grep(store: Store, commit: str, kind: str, patterns: Sequence[str]) -> list[tuple[str, int, str]]:
    if not patterns:
        return []
    options = ["-Inoz", "--no-column", "--no-color", kind, "-f", "-"]
    # An older git has no such option, and gives every hit.
    options += [f"--max-count={_HITS_IN_A_FILE}"] if await git_version() >= (2, 38) else []
    found = await store.git("grep", *options, commit, stdin="\n".join(patterns).encode(), check=False)
    hits = re.findall(r"[0-9a-f]+:([^\0]*)\0(\d+)\0(.*)\n", found.stdout.decode(errors="replace"))
    return [(path, int(number), text) for path, number, text in hits]


def _span(numbers: Sequence[int]) -> str:
    """Never so long that reading it would cost more than a search."""
    first, last = numbers[0], max(number for number in numbers if number < numbers[0] + _LONGEST_SPAN)
    return (str(first) if first == last else f"{first}-{last}") + (
        " (and later)" if last < numbers[-1] else ""
    )
