"""Commits under the user's name and key. Settings come from their own git, never from the run's files."""

import hashlib
import re
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from subprocess import CompletedProcess, TimeoutExpired

from treadle.errors import TreadleError
from treadle.git.command import complaint, git, lay_out_git_folder, line
from treadle.git.commits import TREADLE
from treadle.git.remote import DeliveryFailed, Remote
from treadle.git.store import Store
from treadle.git.user_settings import ask
from treadle.protocol.ready import Author, ReadyRequest
from treadle.protocol.text import plain
from treadle.protocol.value import Value
from treadle.storage.frozen import frozen_run
from treadle.storage.journal import journal_of

_IDENT = re.compile(r"(.+) <(.*)> \d+ [+-]\d+")
_SECONDS_TO_SIGN = 120


class _Made(Value):
    commit: str


async def as_the_user(request: ReadyRequest, location: str) -> ReadyRequest:
    """With the name and the wish to sign that a commit in that repository would have."""
    path = Remote(location).path
    place = path if path and path.is_dir() else Path("/")
    ident = _IDENT.fullmatch(line(await ask(place, "var", "GIT_AUTHOR_IDENT")))
    sign = await ask(place, "config", "--type=bool", "commit.gpgSign")
    if sign.returncode > 1:
        raise TreadleError(f"git cannot read its settings: {complaint(sign)}")
    author = Author(name=plain(ident[1]), email=plain(ident[2])) if ident else None
    return request.but(author=author, sign=line(sign) == "true")


class Committer:
    def __init__(self, store: Store, request: ReadyRequest) -> None:
        self._store, self._sign = store, request.sign
        self.user = request.author or TREADLE

    async def commit(
        self, tree: str, parents: Sequence[str], message: str, when: datetime, author: Author | None = None
    ) -> str:
        """The same commit is made once, so repeating `ready` changes no id and asks no key to sign again."""
        author = author or self.user
        key = (
            await self._as_user("config", "--get-regexp", r"^(user\.signingkey|gpg\.)")
            if self._sign
            else None
        )
        facts = repr([tree, parents, message, author, self.user, key and key.stdout])
        name = f"ready-commit/{hashlib.sha256(facts.encode()).hexdigest()[:32]}"
        env = {
            "GIT_AUTHOR_NAME": author.name,
            "GIT_AUTHOR_EMAIL": author.email,
            "GIT_COMMITTER_NAME": self.user.name,
            "GIT_COMMITTER_EMAIL": self.user.email,
            "GIT_AUTHOR_DATE": when.astimezone().isoformat(timespec="seconds"),
        }
        words = ["commit-tree", tree, *(word for parent in parents for word in ("-p", parent))]
        text = message.encode(errors="replace") + b"\n"

        async def make() -> _Made:
            if not self._sign:
                return _Made(commit=line(await self._store.git(*words, stdin=text, env=env)))
            made = await self._as_user("-c", "i18n.commitEncoding=UTF-8", *words, "-S", stdin=text, env=env)
            if made.returncode:
                raise self._unsigned(complaint(made))
            return _Made(commit=line(made))

        return (await journal_of(self._store.folder, 0).once(name, _Made, make)).commit

    async def _as_user(
        self, *words: str, stdin: bytes = b"", env: dict[str, str] | None = None
    ) -> CompletedProcess[bytes]:
        """With the repository's settings, and the store's objects."""
        env = {**(env or {}), "GIT_OBJECT_DIRECTORY": str(self._store.folder.store / "objects")}
        with self._repository() as place:
            try:
                return await git(
                    *words,
                    stdin=stdin,
                    env=env,
                    cwd=place,
                    as_user=True,
                    check=False,
                    timeout=_SECONDS_TO_SIGN,
                )
            except TimeoutExpired:
                raise self._unsigned(f"no answer in {_SECONDS_TO_SIGN} seconds") from None

    @contextmanager
    def _repository(self) -> Iterator[Path]:
        frozen = frozen_run(self._store.folder)
        if path := Remote(frozen.origin.location).path:
            yield path
            return
        with tempfile.TemporaryDirectory(dir=self._store.folder.store) as place:
            lay_out_git_folder(Path(place, ".git"), sha256=len(frozen.base_commit) == 64, bare=False)
            yield Path(place)

    def _unsigned(self, cause: str) -> DeliveryFailed:
        return DeliveryFailed(
            f"Your git settings ask for signed commits, and signing failed: {cause.rstrip('.')}. "
            "Unlock the key in its agent, so that `git commit -S` asks nothing, "
            f"then run `treadle ready {self._store.folder.run_id}`."
        )
