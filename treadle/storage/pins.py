"""What a run records about its tests, beyond the base commit: versions it froze, and changes asked for."""

from collections.abc import Collection

from treadle.protocol.value import Value
from treadle.storage.files import load, save
from treadle.storage.folder import RunFolder


class Pin(Value):
    """A version of a test file that is frozen in place of the base commit's."""

    mode: str = ""
    blob: str = ""
    """Empty where the file is to be gone."""
    over: str = ""
    """The base commit's blob at the time, if it had the file."""
    approved: bool = False
    """By a person. Otherwise the run wrote the test itself."""


class Request(Value):
    why: str
    task_id: str | None = None
    by_agent: bool = False
    """An agent's request lapses if the file only gained tests. One that treadle files is always reviewed."""
    given_up: str = ""
    """Where a conflict was resolved wholly to the base's side: a commit that has the run's side."""


class TestRecord(Value):
    __test__ = False

    pins: dict[str, Pin] = {}
    requests: dict[str, tuple[Request, ...]] = {}
    """By path, one for each task that asked. Most count only while the file is not as frozen."""


def load_record(folder: RunFolder) -> TestRecord:
    return load(folder.test_record, TestRecord) or TestRecord()


def save_record(folder: RunFolder, record: TestRecord) -> None:
    save(folder.test_record, record)


def forget_requests(folder: RunFolder, paths: Collection[str]) -> None:
    record = load_record(folder)
    save_record(folder, record.but(requests={p: r for p, r in record.requests.items() if p not in paths}))
