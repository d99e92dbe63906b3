"""The tags of the base's history. Many builds take the project's version from them."""

from contextlib import suppress
from pathlib import Path

from treadle.git.remote import DeliveryFailed, Remote
from treadle.git.user_settings import ask

_NEWEST = 200


async def fetch_tags(remote: Remote, store: Path, base: str) -> None:
    """Into a new store, from a repository on this machine. Most builds need none, so it may fail."""
    if remote.path is None or (store / "shallow").exists():
        return
    wanted = (f"--merged={base}", "--sort=-creatordate", f"--count={_NEWEST}", "refs/tags")
    form = "--format=%(objectname) %(refname)"
    listed = (await ask(remote.path, "for-each-ref", form, *wanted)).stdout
    if objects := {row.split()[0].decode() for row in listed.splitlines()}:
        with suppress(DeliveryFailed):
            await remote.fetch(*objects, stoppable=True)
            (store / "packed-refs").write_bytes(listed)


def packed_tags(store: Path) -> bytes:
    """As a `packed-refs` file has them."""
    refs = store / "packed-refs"
    rows = refs.read_bytes().splitlines(keepends=True) if refs.exists() else []
    return b"".join(row for row in rows if b" refs/tags/" in row)
