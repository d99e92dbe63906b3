"""What a run fixes when it starts: the PRD, the origin, the base commit and the holdout folders."""

import hashlib
import os
import shutil
from functools import lru_cache
from pathlib import Path

from treadle.errors import TreadleError
from treadle.prd.schema import Criterion, LoadedPrd, Prd
from treadle.protocol.value import Value
from treadle.storage.copied import copied_of
from treadle.storage.deep_folders import discard
from treadle.storage.files import save
from treadle.storage.folder import RunFolder


class GitSettings(Value):
    """What the user's own git would go by, beside the repository's files."""

    excludes: str = ""
    """The global ignore list, then `info/exclude`."""
    attributes: str = ""
    """The system's, then the global ones."""
    overriding_attributes: str = ""
    """`info/attributes`, which outranks every `.gitattributes`."""
    autocrlf: bool = False
    crlf: bool = False
    file_mode: bool = True
    ignore_case: bool = False
    precompose_unicode: bool = False
    lfs: bool = False
    """Whether git-lfs can be used."""


class Origin(Value):
    location: str
    """The absolute top level of a local repository, or a URL."""
    local: bool
    base: str | None = None
    """A commit, or a ref of a URL. None is an empty repository, or a URL's HEAD."""
    branch: str | None = None
    """The whole name of the branch that a local `base` was read from."""
    warnings: tuple[str, ...] = ()
    settings: GitSettings = GitSettings()
    cut_from: str = ""
    """Of a repository that `eval` made: the user's own, which has the later history."""

    @property
    def checkout(self) -> str:
        """Where the files are that no commit holds: those of `copy`, submodules and Git LFS."""
        return self.cut_from or self.location


class FrozenRun(Value):
    version: int = 1
    loaded: LoadedPrd
    origin: Origin
    base_commit: str
    edition: int = 0

    @property
    def prd(self) -> Prd:
        return self.loaded.prd

    @property
    def criteria(self) -> list[Criterion]:
        """The run's and every task's."""
        of_tasks = [criterion for task in self.prd.tasks for criterion in task.acceptance_criteria]
        return [*self.prd.acceptance_criteria, *of_tasks]

    @property
    def task_file(self) -> str | None:
        """From the top of the repository, if it has one."""
        return self.in_repo(self.loaded.task_file) if self.loaded.task_file else None

    def in_repo(self, path: str) -> str | None:
        """`path` from the top of the user's repository, if it is inside it."""
        if not self.origin.local:
            return None
        given = Path(path)
        # A link inside the repository that leads out of it is still a path of the repository.
        for candidate in (given.resolve(), given.parent.resolve() / given.name):
            if candidate.is_relative_to(self.origin.location):
                return candidate.relative_to(self.origin.location).as_posix()
        return None


def freeze(
    folder: RunFolder, loaded: LoadedPrd, origin: Origin, base_commit: str, edition: int = 0
) -> FrozenRun:
    """Calling it again amends the run."""
    run = FrozenRun(loaded=loaded, origin=origin, base_commit=base_commit, edition=edition)
    folder.create()
    holdouts = {
        holdout_copy(folder, criterion): criterion.holdout for criterion in run.criteria if criterion.holdout
    }
    # All are copied before any is replaced, so an amendment that fails changes nothing.
    drafts = {target: _draft(source, target) for target, source in holdouts.items()}
    for target, draft in drafts.items():
        discard(target)
        draft.rename(target)
    save(folder.prd, run)
    return run


def move_base(folder: RunFolder, commit: str) -> None:
    """Protection and the census are from now on those of `commit`."""
    if (run := frozen_run(folder)).base_commit != commit:
        discard(folder.censuses)
        save(folder.prd, run.but(base_commit=commit))


def frozen_run(folder: RunFolder) -> FrozenRun:
    try:
        stat = folder.prd.stat()
    except FileNotFoundError:
        raise TreadleError(
            f"The run {folder.run_id} has no PRD at {folder.prd}. See `treadle list`."
        ) from None
    run = _read(folder.prd, (stat.st_ino, stat.st_ctime_ns, stat.st_size))
    if run.prd.copied:
        copied_of(folder)  # whoever works on the run masks their values
    return run


def holdout_copy(folder: RunFolder, criterion: Criterion) -> Path:
    """Where the criterion's holdout folder was frozen."""
    return folder.holdouts / hashlib.sha256(os.fsencode(criterion.holdout or "")).hexdigest()[:16]


@lru_cache(maxsize=64)
def _read(path: Path, _stamp: tuple[int, int, int]) -> FrozenRun:
    return FrozenRun.model_validate_json(path.read_bytes())


def _draft(source: str, target: Path) -> Path:
    draft = target.with_suffix(".draft")
    discard(draft)
    try:
        # Links are followed: what they lead to must be frozen too.
        shutil.copytree(source, draft, ignore=shutil.ignore_patterns(".git", "__pycache__"))
    except RecursionError:
        raise TreadleError(f"The holdout folder {source} is nested too deep to copy. Flatten it.") from None
    except OSError as error:
        cause = error.args[0][0][2] if isinstance(error, shutil.Error) else error.strerror
        raise TreadleError(
            f"Cannot copy the holdout folder {source}: {cause}. Mend that and try again."
        ) from None
    # The copy of a read-only folder could not be replaced or cleaned away.
    for directory, _, _ in os.walk(draft):
        Path(directory).chmod(0o700)
    return draft
