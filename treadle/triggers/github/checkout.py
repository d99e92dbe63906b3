"""The clone that the watcher was started in. Its files and its own branches are never read or changed."""

import asyncio
import tempfile
from dataclasses import dataclass
from pathlib import Path
from subprocess import TimeoutExpired

from treadle.client.sentence import agent_at_hand
from treadle.errors import TreadleError
from treadle.git.command import git, lay_out_git_folder, line, require_git
from treadle.git.gh import without_login
from treadle.prd.schema import LoadedPrd
from treadle.prd.settings import prd_for
from treadle.prd.starter.find import root_of

_FETCH_SECONDS = 600


@dataclass(frozen=True)
class Checkout:
    top: Path
    remote: str
    url: str | None
    """The remote's, where gh would have a choice."""

    @classmethod
    async def around(cls, here: Path) -> "Checkout":
        await require_git()
        if (top := root_of(here.resolve())) is None:
            raise TreadleError(f"{here} is not in a git repository. Start in a clone of the one to watch.")
        remotes = line(await git("remote", cwd=top, as_user=True)).split()
        if len(remotes) == 1:
            return cls(top, remotes[0], None)
        if "origin" not in remotes:
            raise TreadleError(f"{top} has no remote named origin. Add it with `git remote add origin URL`.")
        url = line(await git("remote", "get-url", "--push", "origin", cwd=top, as_user=True))
        return cls(top, "origin", without_login(url))

    async def newest(self, branch: str) -> str:
        """Fetches the remote's branch, and gives its ref here."""
        await self._fetch(branch, ref := f"refs/remotes/{self.remote}/{branch}")
        return ref

    async def take(self, branch: str) -> None:
        """For a run's ready branch, to which people have pushed."""
        await self._fetch(branch, f"refs/heads/{branch}")

    async def prd_on(self, ref: str, goal: str) -> LoadedPrd:
        """As `do` would make it in a clean checkout of `ref`."""
        found = await self._git("rev-parse", "--path-format=absolute", "--git-path", "objects", ref)
        objects, commit = found.rsplit("\n", 1)
        keys = {"goal": goal, "plan": True, "test_first": True, "deliver": "branch"}
        with tempfile.TemporaryDirectory(prefix="treadle-base-") as scratch:
            tree = Path(scratch).resolve() / self.top.name
            lay_out_git_folder(tree / ".git", sha256=len(commit) > 40, bare=False)
            await git("read-tree", "-u", "--reset", commit, cwd=tree, env={"GIT_OBJECT_DIRECTORY": objects})
            return await asyncio.to_thread(prd_for, self.top, keys, None, agent_at_hand, tree=tree)

    async def _fetch(self, branch: str, ref: str) -> None:
        options = ("--quiet", "--no-tags", "--no-write-fetch-head", "--no-recurse-submodules")
        await self._git("fetch", *options, "--", self.remote, f"+refs/heads/{branch}:{ref}")

    async def _git(self, *args: str) -> str:
        try:
            return line(await git(*args, cwd=self.top, as_user=True, timeout=_FETCH_SECONDS))
        except TimeoutExpired:
            raise TreadleError(f"git {args[0]} took over {_FETCH_SECONDS} s. Check the network.") from None
