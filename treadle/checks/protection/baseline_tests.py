"""Which tests of the baseline a file holds, and so whether a change to it touches the goal."""

import re
from collections.abc import Callable, Mapping

from treadle.checks.census import Case, Census
from treadle.checks.histories import census_file
from treadle.checks.protection.additions.outlines import definitions
from treadle.storage.files import load
from treadle.storage.folder import RunFolder
from treadle.storage.frozen import frozen_run

_COPY_ROOT = re.compile(r"^/.*/copies/[^/]+/repo/")


def written_in(texts: Mapping[str, bytes]) -> Callable[[Case], bool]:
    """Tells whether a case belongs to one of these files. A Python file's text is not needed."""
    files = {end for path in texts for end in _endings(path)}
    modules = {end.removesuffix(".py").replace("/", ".") for end in files if end.endswith(".py")}
    searched = [text for path, text in texts.items() if not path.endswith(".py")]

    def belongs(case: Case) -> bool:
        owners = {case.group.rsplit(".", classes)[0] for classes in range(3)}
        places = [case.file, case.group, *([case.name] if case.outcome == "unloaded" else [])]
        if any(_COPY_ROOT.sub("", place) in files for place in places) or not modules.isdisjoint(owners):
            return True
        if case.file or not searched:
            return False
        # Most other runners name no file. There, a test is where its title is written.
        name = re.escape(title_of(case))
        return any(map(re.compile(rf"""['"`]{name}['"`]|\b{name}\s*\(""".encode()).search, searched))

    return belongs


def title_of(case: Case) -> str:
    return re.split(" > | \u203a |::", case.bare_name)[-1]


def baselines(folder: RunFolder) -> list[Census]:
    """Of the criteria that have run on the base commit. Not of holdouts, whose tests are in no file here."""
    files = {census_file(folder, one) for one in frozen_run(folder).criteria if not one.holdout}
    return [census for file in sorted(files) if (census := load(file, Census))]


def cases_in(censuses: list[Census], path: str, text: bytes) -> list[Case]:
    return list(filter(written_in({path: text}), (case for census in censuses for case in census.cases)))


def printed_failures(censuses: list[Census]) -> list[Case]:
    """Of checks with no report. Which file holds each is not known."""
    return [Case(name=name, outcome="failed") for census in censuses for name in sorted(census.printed.tests)]


def goal_touched(cases: list[Case], old: str, new: str) -> str | None:
    """A test among a file's `cases` that failed, and that the new text has otherwise or not at all."""
    passed = {title_of(case) for case in cases if case.outcome == "passed"}
    for case in (case for case in cases if case.failed):
        title = title_of(case)
        before, after = definitions(old, title), definitions(new, title)
        if case.outcome == "unloaded":
            touched = True
        elif title not in passed:
            touched = before != after
        else:
            # Some of its parameters passed, and may need other values. Or a test of the same name did.
            touched = len(before) == 1 and [one.body for one in before] != [one.body for one in after]
        if touched:
            return title
    return None


def is_rewritten(case: Case, old: str, new: str) -> bool:
    """Whether the new text changes, renames or removes this test, or the class or suite around it."""
    title = title_of(case)
    words = re.findall(r"\w+", case.id)
    gone = set(re.findall(r"\w+", old)) - set(re.findall(r"\w+", new))
    return definitions(old, title) != definitions(new, title) or not gone.isdisjoint(words)


def _endings(path: str) -> list[str]:
    """A report's paths start at its runner's folder, which may lie below the repository's root."""
    parts = path.split("/")
    return ["/".join(parts[start:]) for start in range(len(parts))]
