"""The repository that a run starts from and delivers to. Nothing here writes to it."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from treadle.errors import TreadleError
from treadle.git.command import complaint, line, records, require_git, showable
from treadle.git.conversions import LFS, filters_in
from treadle.git.remote import Remote
from treadle.git.user_settings import ask, read_settings
from treadle.protocol.text import listed, one_line, plain
from treadle.storage.folder import branch_of
from treadle.storage.frozen import GitSettings, Origin

CUT_FROM = "treadle.cutFrom"
# A scheme, or scp's form: a colon before any slash.
_URL = re.compile(r"[^/]+:")
# A password, or a token in the place of a user name.
_CREDENTIALS = re.compile(r"https?://[^/@]{30,}@|\w+://[^/@]*:[^/]*@", re.IGNORECASE)


async def find_origin(
    repo: str | None, base: str | None, *, around: Path, ignoring: Sequence[Path] = ()
) -> Origin:
    """`repo`, or the repository around the folder `around`, to which a relative `repo` is relative."""
    await require_git()
    path = around / Path(repo or ".").expanduser()
    if repo and _URL.match(repo) and not path.exists():
        if _CREDENTIALS.match(repo):
            raise TreadleError(
                "The repository's URL holds a password or token, which would be stored with the run. "
                "Leave it out, and give it to git through a credential helper (`git help credentials`)."
            )
        return Origin(location=repo, local=False, base=base, settings=await read_settings(None))
    if not path.is_dir():
        raise TreadleError(f"There is no folder {path}. Give --repo a git repository's folder or URL.")
    bare = await ask(path, "rev-parse", "--is-bare-repository")
    if bare.returncode:
        if b"not a git repository" in bare.stderr:
            raise TreadleError(f"{path} is not in a git repository. Run `git init` there, or give --repo.")
        raise TreadleError(f"git cannot read {path}: {complaint(bare)}")
    found = await ask(path, "rev-parse", "--show-toplevel")
    has_checkout = not found.returncode
    top = Path(line(found if has_checkout else await ask(path, "rev-parse", "--absolute-git-dir")))
    if plain(str(top)) != str(top):
        raise TreadleError(f"The path {plain(str(top))} has bytes that are not text. Rename that folder.")
    commit = await _commit_of(top, base)
    if commit is None and not has_checkout and line(await ask(top, "for-each-ref", "refs/heads")):
        raise TreadleError(f"HEAD in {top} names a branch that does not exist. Choose one with --base.")
    warnings = await _uncommitted(top, ignoring) if has_checkout else []
    cut_from = "" if has_checkout else line(await ask(top, "config", "--local", CUT_FROM))
    settings = await read_settings(Path(cut_from or top))
    warnings += await _unusable_filters(top, commit, settings) if commit else []
    branch = await _branch_of(top, base)
    return Origin(
        location=str(top),
        local=True,
        base=commit,
        branch=branch,
        warnings=tuple(warnings),
        settings=settings,
        cut_from=cut_from,
    )


async def has_branch(origin: Origin, run_id: str) -> bool:
    return bool(await Remote(origin.location).tips(f"refs/heads/{branch_of(run_id)}"))


async def guess_branch(origin: Origin) -> str | None:
    """For a run that did not record its base branch: one that holds its base, if the choice is plain."""
    if not origin.local:
        return origin.base or "HEAD"
    if not (top := Path(origin.location)).is_dir():
        return "HEAD"
    holding = [f"--contains={origin.base}"] if origin.base else []
    refs = line(await ask(top, "for-each-ref", "--format=%(refname)", *holding, "refs/heads")).split()
    refs = [ref for ref in refs if not ref.startswith("refs/heads/treadle/")]
    likely = [
        *(refs if len(refs) == 1 else ()),
        "refs/heads/main",
        "refs/heads/master",
        await _branch_of(top, None),
    ]
    return next((ref for ref in likely if ref in refs), None)


async def _branch_of(top: Path, base: str | None) -> str | None:
    if base is None:
        ref = line(await ask(top, "symbolic-ref", "--quiet", "HEAD"))
    else:
        ref = line(await ask(top, "rev-parse", "--verify", "--symbolic-full-name", "--end-of-options", base))
    return ref if ref.startswith(("refs/heads/", "refs/remotes/")) and plain(ref) == ref else None


async def _commit_of(top: Path, base: str | None) -> str | None:
    # In two steps, because a suffix would become part of a base such as `:/some message`.
    found = await ask(top, "rev-parse", "--verify", "--quiet", "--end-of-options", base or "HEAD")
    if not found.returncode:
        found = await ask(top, "rev-parse", "--verify", "--quiet", f"{line(found)}^{{commit}}")
    if found.returncode and base:
        raise TreadleError(
            f"--base {showable(base)} is not a branch, tag or commit in {top}. "
            "`git branch --all` lists the branches."
        )
    return line(found) or None


async def _uncommitted(top: Path, ignoring: Sequence[Path]) -> list[str]:
    status = await ask(top, "status", "--porcelain", "-z", "--untracked-files=all", "--no-renames")
    ignored = {os.path.relpath(path.resolve(), top) for path in ignoring}
    paths = [record[3:] for record in records(status) if record[3:] not in ignored]
    if not paths:
        return []
    shown = listed(paths, 3, lambda path: one_line(path, 80))
    return [f"Uncommitted changes are left out of the run: {shown}. Commit them to include them."]


async def _unusable_filters(top: Path, commit: str, settings: GitSettings) -> list[str]:
    found = await ask(top, "grep", "-h", "-F", "filter=", commit, "--", ":(glob)**/.gitattributes")
    names = filters_in(f"{line(found)}\n{settings.attributes}{settings.overriding_attributes}")
    warnings = []
    if LFS in names and not settings.lfs:
        warnings.append(
            "This repository uses Git LFS, but git-lfs is not on PATH or has extensions. The run sees "
            "pointer files, and holds back changes to them. Install git-lfs, then start a new run."
        )
    if others := sorted(names - {LFS}):
        warnings.append(
            f"treadle cannot run the git filter {showable(', '.join(others))}. The run sees such files "
            "as they are committed, and holds back changes to them."
        )
    return warnings
