"""A pinned run as one file: treadle's home, the user's repository, and what the release said of them.

Temporal's database stores each string behind its length. So a run is recorded and restored in folders whose
paths are as long as `PLACEHOLDER`, which stands for them in the archive.
"""

import io
import shutil
import sqlite3
import sys
import tarfile
import tempfile
from contextlib import closing, contextmanager
from pathlib import Path

from tests.e2e.harness import Treadle
from tests.support import ROOT, clean_environment

PINNED = Path(__file__).parent
PLACEHOLDER = "/pinned/".ljust(40, "x")
DATABASE = "treadle/server/temporal.db"
RECORD = "record.json"


@contextmanager
def machine(run_id, forks=None):
    """A harness with its own embedded server, in a folder that `PLACEHOLDER` can stand for."""
    # Not TMPDIR, whose path may be too long already.
    with tempfile.TemporaryDirectory(dir="/tmp") as scratch:
        root = Path(f"{Path(scratch).resolve()}/".ljust(len(PLACEHOLDER), "x"))
        root.mkdir()
        with closing(Treadle(root, clean_environment(root) | {"USER": "user"}, forks)) as treadle:
            treadle.id = run_id
            yield treadle


def pack(treadle, *, with_database):
    """The archive's bytes. No process of the run may be alive, since this rewrites its files."""
    root, server = treadle.path, treadle.home / "server"
    kept = [root / RECORD, treadle.repo, treadle.home / "runs", treadle.home / "workers/name"]
    # Sample hooks are only bulk, and a reflog names the account that pushed.
    for folder in [treadle.repo / ".git/hooks", *root.rglob("*.git/logs")]:
        shutil.rmtree(folder, ignore_errors=True)
    _move(root, str(root), PLACEHOLDER)
    # A failed workflow keeps a stack trace.
    for code in (sys.prefix, str(ROOT)):
        _move(root, code, "/".ljust(len(code.encode()), "x"))
    if with_database:
        with closing(sqlite3.connect(server / "temporal.db")) as database:
            database.execute("VACUUM")
        kept.append(root / DATABASE)
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:xz") as archive:
        for path in kept:
            archive.add(path, path.relative_to(root), filter=_without_owner)
    return packed.getvalue()


def restore(path, treadle):
    with tarfile.open(path) as archive:
        archive.extractall(treadle.path, filter="tar")
    _move(treadle.path, PLACEHOLDER, str(treadle.path))


def cells(database):
    """Every text and blob, as (table, column, value). In the file, a long one is split over pages."""
    tables = "SELECT name FROM sqlite_master WHERE type = 'table' AND sql NOT LIKE 'CREATE VIRTUAL%'"
    for (table,) in database.execute(tables).fetchall():
        for _, column, *_ in database.execute(f'PRAGMA table_info("{table}")').fetchall():
            for (value,) in database.execute(f'SELECT "{column}" FROM "{table}"').fetchall():
                if isinstance(value, str | bytes):
                    yield table, column, value


def _move(root, old, new):
    assert len(old.encode()) == len(new.encode())
    for path in root.rglob("*"):
        if path == root / DATABASE:
            _move_in_database(path, old, new)
        elif path.is_file() and path.parent != (root / DATABASE).parent:
            content = path.read_bytes()
            if old.encode() in content:
                path.write_bytes(content.replace(old.encode(), new.encode()))


def _move_in_database(path, old, new):
    with closing(sqlite3.connect(path)) as database, database:
        for table, column, value in cells(database):
            moved = value.replace(*((old, new) if isinstance(value, str) else (old.encode(), new.encode())))
            if moved != value:
                database.execute(f'UPDATE "{table}" SET "{column}" = ? WHERE "{column}" = ?', (moved, value))


def _without_owner(member):
    return member.replace(uid=0, gid=0, uname="", gname="", mtime=int(member.mtime), deep=False)
