"""Follows a command through the base commit's scripts, Makefiles and package.json, to see what it runs."""

import json
import posixpath
import re
from collections.abc import Awaitable, Callable, Container, Iterator
from dataclasses import dataclass, field, replace

from treadle.checks.protection.rules import is_test
from treadle.checks.shell.commands import INTERPRETERS, SHELLS, SimpleCommand
from treadle.checks.shell.parser import commands_in

Read = Callable[[str], Awaitable[str]]

_INTERPRETERS = {*INTERPRETERS, "source", ".", "Rscript"}
_NODE_CLIENTS = {"npm", "yarn", "pnpm", "bun"}
_MAKEFILES = ("GNUmakefile", "makefile", "Makefile")
_RECIPE_FILES = {
    "just": ("justfile", "Justfile", ".justfile"),
    "task": ("Taskfile.yml", "Taskfile.yaml"),
    "tox": ("tox.ini", "tox.toml"),
    "nox": ("noxfile.py",),
    "rake": ("Rakefile",),
    "pre-commit": (".pre-commit-config.yaml",),
    "lefthook": ("lefthook.yml", "lefthook.yaml", ".lefthook.yml", ".lefthook.yaml"),
}
_TOOLS = {"mypy", "ruff", "flake8", "pylint", "pyright", "black", "coverage", "tox", "nox", "compileall"}
_JUDGING = re.compile(
    r"(?<![a-z])(?:(?:run)?tests?|checks?|checker|verify|validate|lint|bench|benchmarks?|ci|accept|acceptance"
    r"|assert|grade|grader|judge|smoke|e2e|score|gate|qa)(?![a-z])"
)
_SCRIPT = re.compile(r"[\w./-]+\.(?:sh|bash|py|[cm]?[jt]s|rb|pl|php|sql|R)")
_LEADING_VARIABLE = re.compile(r"^\$(?:\(.*\)|\{.*\}|\w+)/")
_RULE = re.compile(r"^([^\s:=#][^:=#\n]*)::?(?![=:])([^;\n]*);?(.*(?:\n(?:\t.*|#.*|$))*)", re.MULTILINE)
_VARIABLE = re.compile(r"^(\w+)[ \t]*[:?]*=[ \t]*(.*)", re.MULTILINE)
_CONDITIONAL = re.compile(r"^ *ifn?(?:eq|def)\b.*^ *endif\b", re.MULTILINE | re.DOTALL)
_OWN_OPTIONS = re.compile(r"PYTEST_ADDOPTS|\benv\s+-")


@dataclass
class CommandTree:
    """What one command comes to run."""

    calls: list[SimpleCommand] = field(default_factory=list)
    judges: set[str] = field(default_factory=set)
    """Check scripts, test files and Makefiles, and the paths that would take their place."""
    others: set[str] = field(default_factory=set)
    """Files that look like the work itself, or that do not exist yet."""
    scripts: set[tuple[str, str]] = field(default_factory=set)
    """Each a package.json and the name of a script in it."""
    sets_options: bool = False
    """It may replace or clear PYTEST_ADDOPTS."""

    @property
    def tolerated(self) -> list[SimpleCommand]:
        return [call for call in self.calls if call.tolerated]

    @property
    def runs_pytest(self) -> bool:
        return any(call.program == "pytest" for call in self.calls)


def reading_text(read: Callable[[str], Awaitable[bytes | None]]) -> Read:
    """Each file is read once. One that is missing is empty."""
    texts: dict[str, str] = {}

    async def read_text(path: str) -> str:
        if path not in texts:
            texts[path] = (await read(path) or b"").decode("utf-8-sig", errors="replace")
        return texts[path]

    return read_text


async def command_tree_of(
    command: str, paths: Container[str], read: Read, *, measures: bool = False, workdir: str = "."
) -> CommandTree:
    """With `measures`, the command is `progress`: whatever file it names is its script."""
    walk = _Walk(paths, read, workdir)
    await walk.recipe(command, SimpleCommand(folder=workdir), all_judge=measures)
    return walk.commands


class _Walk:
    def __init__(self, paths: Container[str], read: Read, workdir: str) -> None:
        self.commands = CommandTree()
        self._tops = (workdir, ".")
        self._paths = paths
        self._read = read
        self._seen: set[SimpleCommand | str] = set()

    def _note_options(self, text: str) -> None:
        self.commands.sets_options |= bool(_OWN_OPTIONS.search(text))

    async def recipe(self, script: str, caller: SimpleCommand, *, all_judge: bool = False) -> None:
        self._note_options(script)
        calls = commands_in(script, caller)
        for call in calls:
            # A shell script that is the whole check is its judge. Beside `| grep`, it may be the work.
            await self._follow(call, shell_judges=len(calls) == 1, all_judge=all_judge)

    async def _follow(
        self, call: SimpleCommand, *, beside: str = ".", shell_judges: bool = False, all_judge: bool = False
    ) -> None:
        if call in self._seen:
            return
        self._seen.add(call)
        self.commands.calls.append(call)
        if call.program in ("make", "gmake"):
            await self._make(call)
        elif call.program in _NODE_CLIENTS:
            await self._package_script(call)
        if call.as_module and call.program in _TOOLS:
            names = (f"{call.program}.py", f"{call.program}/__init__.py", f"{call.program}/__main__.py")
            self.commands.judges.update(_joined(call.folder, name) for name in names)
        self.commands.judges.update(
            path for name in _RECIPE_FILES.get(call.program, ()) if (path := self._find(name, call.folder))
        )
        for word in _files_run_by(call):
            if path := self._find(word, call.folder, beside):
                given_to_runner = call.program == "pytest" or "--test" in call.words
                judges = all_judge or given_to_runner or call.program in ("source", ".")
                await self._script(path, call, judges=judges, shell_judges=shell_judges)
            elif _SCRIPT.fullmatch(word) and not word.startswith(("/", "..")):
                self.commands.others.add(_joined(call.folder, word))

    async def _script(self, path: str, call: SimpleCommand, *, judges: bool, shell_judges: bool) -> None:
        text = await self._read(path) if posixpath.splitext(path)[1] in ("", ".sh", ".bash") else ""
        is_shell = path.endswith("sh") or call.program in SHELLS or bool(re.match(r"#!.*sh\b", text))
        if not (judges or (is_shell and shell_judges) or is_test(path) or _JUDGING.search(path.lower())):
            self.commands.others.add(path)
            return
        self.commands.judges.add(path)
        if is_shell and path not in self._seen:
            self._seen.add(path)
            self._note_options(text)
            for inner in commands_in(text, call):
                await self._follow(inner, beside=posixpath.dirname(path))

    async def _make(self, call: SimpleCommand) -> None:
        directory, chosen = call.option("-C", "--directory"), call.option("-f", "--file")
        folder = _joined(call.folder, directory or ".")
        candidates = [_joined(folder, name) for name in ([chosen] if chosen else _MAKEFILES)]
        makefile = next((path for path in candidates if path in self._paths), None)
        if makefile is None:
            self.commands.others.add(candidates[-1])
            return
        self.commands.judges.update(candidates)
        text = await self._read(makefile)
        for name in " ".join(re.findall(r"^-?include\s+(.*)", text, re.MULTILINE)).split():
            self.commands.judges.add(included := _joined(folder, name))
            text += "\n" + (await self._read(included) if included in self._paths else "")

        self._note_options(text)
        rules, unconditional = _make_rules(text), _make_rules(_CONDITIONAL.sub("", text))
        phony = rules.get(".PHONY", ([], ""))[0]
        sure = call.sure and not any("=" in word or word in ("-n", "-q") for word in call.words)
        targets = [word for word in call.operands if word in rules]
        targets = targets or [name for name in rules if not name.startswith(".")][:1]
        for target in targets:  # which grows by each one's prerequisites
            prerequisites, recipe = rules[target]
            targets += [name for name in prerequisites if name in rules and name not in targets]
            if _JUDGING.fullmatch(target) and target not in phony:
                self.commands.judges.add(_joined(folder, target))  # a file of that name is "up to date"
            sure = sure and rules[target] == unconditional.get(target)
            is_file = target in self._paths or "touch" in recipe or not _JUDGING.fullmatch(target)
            caller = replace(call, folder=folder, sure=sure and (target in phony or not is_file))
            for line in [recipe] if ".ONESHELL" in rules else recipe.splitlines():
                bare = re.sub(r"(?m)^[\s@+-]+", "", line).replace("$$", "$")
                ignored = re.match(r"[\s@+]*-", line)  # make goes on after a line that starts with a dash
                await self.recipe(bare, caller.going_on(tolerated=True) if ignored else caller)

    async def _package_script(self, call: SimpleCommand) -> None:
        directory = call.option("--prefix", "--cwd", "--dir", "-C")
        folder = _joined(call.folder, directory or ".")
        words = list(call.operands)
        if directory in words:
            words.remove(directory)
        name = next((word for word in words if word not in ("run", "run-script")), "")
        name = "test" if name in ("t", "tst") else name
        manifest = _joined(folder, "package.json")
        scripts = _scripts_in(await self._read(manifest)) if manifest in self._paths else {}
        # `npm init` leaves a test script that only fails.
        if name not in scripts or "no test specified" in scripts[name]:
            if name == "test" or "run" in words:
                self.commands.others.add(manifest)
            return
        for script in (f"pre{name}", name, f"post{name}"):
            self.commands.scripts.add((manifest, script))
            await self.recipe(scripts.get(script, ""), replace(call, folder=folder))

    def _find(self, word: str, *folders: str) -> str | None:
        name = _LEADING_VARIABLE.sub("", word)
        return next(
            (path for f in (*folders, *self._tops) if (path := _joined(f, name)) in self._paths), None
        )


def _files_run_by(call: SimpleCommand) -> Iterator[str]:
    if call.as_module:
        yield from [call.words[0].replace(".", "/") + ".py"] if _JUDGING.search(call.words[0]) else []
    elif "/" in call.words[0] or _SCRIPT.fullmatch(call.words[0]):
        yield call.words[0]
    if call.program == "pytest" or "--test" in call.words:
        if not any(word.startswith("--doctest") for word in call.words):
            files = (word.partition("::")[0] for word in call.operands)
            yield from filter(_SCRIPT.fullmatch, files)
    elif call.program in _INTERPRETERS:
        scripts = [word for word in call.operands if _SCRIPT.fullmatch(word)]
        yield from (call.operands if call.program in (*SHELLS, "source", ".") else scripts or call.operands)[
            :1
        ]
    elif call.program in ("psql", "awk") and (script := call.option("-f", "--file")):
        yield script


def _make_rules(makefile: str) -> dict[str, tuple[list[str], str]]:
    """Each target's prerequisites and recipe, with plain variables filled in."""
    text = makefile.replace("\r\n", "\n").replace("\\\n", " ")
    variables = {"MAKE": "make", **dict(_VARIABLE.findall(text))}
    for _ in range(2):
        text = re.sub(r"\$[({](\w+)[)}]", lambda use: variables.get(use[1], use[0])[:500], text)
    rules: dict[str, tuple[list[str], str]] = {}
    for targets, prerequisites, recipe in _RULE.findall(text):
        for target in targets.split():
            earlier = rules.get(target, ([], ""))
            rules[target] = (earlier[0] + prerequisites.partition("#")[0].split(), earlier[1] + recipe)
    return rules


def _scripts_in(manifest: str) -> dict[str, str]:
    try:
        return {name: str(script) for name, script in json.loads(manifest)["scripts"].items()}
    except (ValueError, LookupError, TypeError, AttributeError):
        return {}


def _joined(folder: str, name: str) -> str:
    return posixpath.normpath(posixpath.join(folder, name))
