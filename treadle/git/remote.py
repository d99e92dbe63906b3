"""Reading from and pushing to another repository, on this machine or beyond it."""

import asyncio
import re
import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from subprocess import CompletedProcess, TimeoutExpired
from urllib.parse import unquote

from treadle.errors import TreadleError
from treadle.git.command import complaint, git, line, showable
from treadle.git.patience import patiently
from treadle.storage.folder import RunFolder

_TIMEOUT_SECONDS = {"ls-remote": 60, "push": 600, "fetch": 3600, "lfs": 3600}
# git holds a ref's lock for milliseconds, so one this old was left by a killed push.
_STALE_LOCK_SECONDS = 1
_HELD_LOCK = re.compile(r"Unable to create '(.+/refs/(?:heads/)?treadle/.+\.lock)': File exists")
_TOO_LARGE = re.compile(r"\b(?:size|larger?|too big|exceeds?)\b", re.IGNORECASE)

# The user named this repository, so it is safe. `updateInstead` would write to their checkout.
_UPLOAD_PACK = "git -c safe.directory='*' upload-pack"
_RECEIVE_PACK = (
    "git -c safe.directory='*' -c receive.denyCurrentBranch=refuse -c receive.autoGc=false receive-pack"
)


class DeliveryFailed(TreadleError):
    """The branch could not be pushed or read. The run keeps its commits, and can be resumed."""


def is_behind(refused: str) -> bool:
    """Whether a push was refused because the far branch has commits that it would lose."""
    return "fetch first" in refused or "non-fast-forward" in refused


@dataclass(frozen=True)
class Remote:
    location: str
    folder: RunFolder | None = None
    """The run whose store is the near end."""
    patient: bool = False
    """It has been reached before, so a fault of the network is taken to pass."""

    @property
    def path(self) -> Path | None:
        """Where it is, if on this machine."""
        if self.location.startswith("file:///"):
            return Path(unquote(self.location.removeprefix("file://")))
        return Path(self.location) if self.location.startswith("/") else None

    async def tips(self, *refs: str) -> dict[str, str]:
        """The commit of each of `refs` (full names) that exists; with none given, of every ref."""
        result = await self._talk("ls-remote", [], list(refs))
        if result.returncode:
            raise self._unreachable(complaint(result))
        pairs = (row.split("\t") for row in line(result).split("\n") if row)
        return {ref: commit for commit, ref in pairs if not refs or ref in refs}

    async def fetch(self, *commits: str, stoppable: bool = False, shallow: bool = False) -> None:
        """Bring `commits` and their history into the store. No ref is written, so none is locked."""
        options = ["--quiet", "--no-tags", "--no-write-fetch-head", "--no-recurse-submodules"]
        options.append("--depth=1" if shallow else "--update-shallow")
        result = await self._talk("fetch", options, list(commits), stoppable=stoppable)
        if result.returncode and b"promisor" in result.stderr and not shallow:
            # A partial clone lacks the files of old commits, but has those of its checkout.
            await self.fetch(*commits, stoppable=stoppable, shallow=True)
        elif result.returncode:
            raise self._unreachable(complaint(result))

    async def push(
        self, refs: Mapping[str, str], *, expecting: Mapping[str, str], negotiate: bool = False
    ) -> str | None:
        """Move all of `refs` (`+ref` by force) or none. Returns git's words if it refused.

        Unless told to `negotiate`, git sends the whole history when it knows none of the far tips.
        """
        options = ["--porcelain", "--no-verify", "--no-signed", "--no-follow-tags", "--recurse-submodules=no"]
        options += ["--atomic"] if len(refs) > 1 else []
        options += [f"--force-with-lease={ref}:{commit}" for ref, commit in expecting.items()]
        specs = [
            f"+{commit}:{ref[1:]}" if ref[0] == "+" else f"{commit}:{ref}" for ref, commit in refs.items()
        ]
        while (result := await self._talk("push", options, specs, negotiate=negotiate)).returncode:
            if not await self._outlast_lock(result):
                rejected = [row.split("\t")[-1] for row in line(result).split("\n") if row.startswith("!")]
                return f"{showable(' '.join(rejected))} {complaint(result)}".strip()
        return None

    async def lfs(
        self, command: str, options: list[str], names: list[str], settings: Mapping[str, str]
    ) -> CompletedProcess[bytes]:
        """Run `git lfs COMMAND`, against a repository beyond this machine."""
        given = [word for key, value in settings.items() for word in ("-c", f"{key}={value}")]
        arguments = [*given, "lfs", command, *options, "--", self.location, *names]
        return await self._run("lfs", arguments, stoppable=command == "fetch")

    def refusal(self, branch: str, reason: str) -> DeliveryFailed:
        """Explain what `push` returned."""
        if self.path and not self.path.exists():
            return self._unreachable(reason)
        if "checked out" in reason:
            why = (
                "it is checked out there. Switch that checkout to another branch "
                "(`git switch --detach` keeps its files)"
            )
        elif is_behind(reason):
            why = "it has commits that the run lacks. Resuming adopts them: look them over"
        elif "'refs/heads/treadle' exists" in reason:
            why = "a branch named treadle is in its way. Rename that (`git branch -m treadle NEW`)"
        elif self.folder and _TOO_LARGE.search(reason):
            return DeliveryFailed(
                f"Cannot push {branch} to {showable(self.location)}: git said: {reason.rstrip('.')}. "
                "If a file is too large for it, lower `max_file_size` in the PRD: "
                f"`treadle resume {self.folder.run_id} --prd FILE` then takes that file out of the commits."
            )
        else:
            why = f"git said: {reason.rstrip('.')}. Mend that"
        return DeliveryFailed(f"Cannot push {branch} to {showable(self.location)}: {why}{self._then_resume}.")

    def _unreachable(self, reason: str) -> DeliveryFailed:
        where = showable(self.location)
        if self.path and not self.path.exists():
            return DeliveryFailed(
                f"The repository {where} is not there. If it was moved, move it back or link to it "
                f"from that path{self._then_resume}."
            )
        return DeliveryFailed(
            f"Cannot read the repository {where}: {reason.rstrip('.')}. "
            f"See that `git ls-remote {where}` works without a prompt{self._then_resume}."
        )

    @property
    def _then_resume(self) -> str:
        return f", then run `treadle resume {self.folder.run_id}`" if self.folder else ""

    async def _outlast_lock(self, result: CompletedProcess[bytes]) -> bool:
        """Whether a lock on one of treadle's own refs stopped the push, and is now gone."""
        held = _HELD_LOCK.search(result.stderr.decode(errors="surrogateescape"))
        if not (held and self.path):
            return False
        lock = Path(held[1])
        try:
            made = lock.stat().st_mtime
            await asyncio.sleep(min(made + _STALE_LOCK_SECONDS - time.time(), _STALE_LOCK_SECONDS))
            if lock.stat().st_mtime == made:
                lock.unlink()
        except FileNotFoundError:
            return lock.parent.is_dir()
        return True

    async def _talk(
        self,
        command: str,
        options: list[str],
        refs: list[str],
        *,
        stoppable: bool = False,
        negotiate: bool = False,
    ) -> CompletedProcess[bytes]:
        if self.path:
            far_end = (
                f"--receive-pack={_RECEIVE_PACK}" if command == "push" else f"--upload-pack={_UPLOAD_PACK}"
            )
            options = [*options, far_end]
        arguments = ["-c", f"push.negotiate={negotiate}", command, *options, "--", self.location, *refs]
        return await self._run(command, arguments, stoppable=stoppable)

    async def _run(self, command: str, arguments: list[str], *, stoppable: bool) -> CompletedProcess[bytes]:
        async def talk() -> CompletedProcess[bytes]:
            try:
                return await git(
                    *arguments,
                    env={"GIT_DIR": str(self.folder.store)} if self.folder else {},
                    as_user=self.path is None,
                    check=False,
                    timeout=_TIMEOUT_SECONDS[command],
                    stoppable=self.folder if stoppable else None,
                )
            except TimeoutExpired:
                return CompletedProcess(
                    command, 1, b"", b"no answer in %d seconds" % _TIMEOUT_SECONDS[command]
                )

        return await (
            patiently(self.folder, talk) if self.folder and self.patient and not self.path else talk()
        )
