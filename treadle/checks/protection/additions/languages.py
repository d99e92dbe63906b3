"""Which test files take additions, and whether a new version of one holds nothing else."""

import posixpath
import re
from contextlib import suppress

from treadle.checks.protection.additions import braces, outlines, python
from treadle.checks.protection.additions.brackets import Unbalanced
from treadle.checks.protection.additions.dialects import GO, RUST, SCRIPT
from treadle.checks.protection.additions.faults import NoAddition
from treadle.checks.protection.rules import is_test_module

DATA = "it changes test data or a snapshot, which take no additions"
_LARGEST = 2_000_000
_DIALECTS = {r"\.[cm]?[jt]sx?": SCRIPT, r"\.go": GO, r"\.rs": RUST}
_NEVER_RUN = re.compile(r"(?:^|/)(?:test[_-]?data|__snapshots__|__fixtures__|__mocks__)/")
_DATA = re.compile(r"(?:^|/)(?:data|fixtures?|snapshots?|golden|expected|samples?)/")
_HELPER = re.compile(r"(?:^|[/_.-])(?:helpers?|utils?|support|common|factories)(?:/mod)?\.\w+$")
_HOLDS_TESTS = re.compile(
    rb"""^\s*(?:(?:async )?def test|(?:describe|it|test)\b\S*\(|#\[(?:\w+::)?test)""", re.M
)


def may_take_additions(path: str) -> bool:
    """By its name alone. Data does not, even where it is code."""
    extension = posixpath.splitext(path)[1]
    is_code = extension == ".py" or any(re.fullmatch(one, extension) for one in _DIALECTS)
    return not _NEVER_RUN.search(path) and (is_test_module(path) or (is_code and not _DATA.search(path)))


def beyond_additions(path: str, old: bytes, new: bytes) -> str:
    """What `new` does other than add tests and what they need, as a clause. Empty if nothing."""
    if not (
        may_take_additions(path)
        and (is_test_module(path) or _HELPER.search(path) or _HOLDS_TESTS.search(old))
    ):
        return DATA
    try:
        if max(len(old), len(new)) <= _LARGEST:
            _require_additions(posixpath.splitext(path)[1], old, new)
            return ""
    except NoAddition as fault:
        return str(fault)
    except RecursionError:
        pass
    return "it is too large or too deeply nested to compare"


def _require_additions(extension: str, old: bytes, new: bytes) -> None:
    before, after = (one.decode("utf-8-sig", errors="replace").replace("\r\n", "\n") for one in (old, new))
    if extension == ".py" and (was := python.parsed(old)) and (now := python.parsed(new)):
        return python.require_additions(was, now)
    for pattern, dialect in _DIALECTS.items():
        with suppress(Unbalanced):
            if re.fullmatch(pattern, extension):
                return braces.require_additions(before, after, dialect)
    return outlines.require_additions(before, after)
