"""`copy` brings ignored files to every copy, and neither they nor their values leave it."""

import pytest

from tests.checking import Run
from tests.support import write_files
from treadle.activities.prepare import clone
from treadle.errors import TreadleError
from treadle.git.copies.working_copy import WorkingCopy
from treadle.storage import secrets
from treadle.storage.copied import settings_in
from treadle.storage.event_log import EventReader

FILES = {".gitignore": ".env\n*.local\ncerts\n", "app/main.py": "NAME = 'billing-service'\n"}
ENV = "GREETING=lantern-moth-41\nAPP=billing-service\nMODE=production\nDB_PASSWORD=hunter2\n"


@pytest.fixture(autouse=True)
def _own_masks(monkeypatch):
    monkeypatch.setattr(secrets, "_from_files", frozenset())


async def started(folder, repo, *checks, ignored=None, **settings):
    run = await Run.start(folder, repo, FILES, *checks, **settings)
    write_files(repo, ignored or {".env": ENV})
    await clone(folder)
    return run


async def test_setup_and_checks_get_the_files_as_they_were_at_the_start_and_their_values_are_masked(
    folder, tmp_path
):
    ignored = {".env": ENV, "app/db.local": "x", "app/certs/deep/a.pem": "y"}
    settings = {"copy": [".env", "*.local", "certs"], "workdir": "app", "setup": "test -f ../.env"}
    run = await started(
        folder, tmp_path, "cat ../.env db.local certs/deep/a.pem", ignored=ignored, **settings
    )
    (tmp_path / ".env").write_text("GREETING=later")
    await clone(folder)
    for phase in ("check", "confirm"):
        [result] = (await run.baseline(phase=phase)).checks
        assert result.output == (
            "GREETING=[redacted]\nAPP=billing-service\nMODE=production\nDB_PASSWORD=[redacted]\nxy"
        )


async def test_no_snapshot_holds_them_and_a_link_in_their_place_is_not_followed(folder, tmp_path):
    repo, outside = tmp_path / "repo", tmp_path / "outside"
    outside.mkdir()
    run = await started(folder, repo, "true", ignored={".env": ENV, "certs/a": "b"}, copy=[".env", "certs"])
    copy = WorkingCopy(folder, "lane-0", "agent")
    await copy.reset(run.base)
    (copy.root / ".gitignore").write_text("!.env\n!certs/a\n")
    assert [change.path for change in await run.store.changes(run.base, await copy.snapshot())] == [
        ".gitignore"
    ]
    await copy.reset(run.base, await run.tree({"other": ""}))
    (copy.root / "certs").rename(copy.root / "moved")
    (copy.root / "certs").symlink_to(outside)
    (copy.root / ".env").unlink()
    (copy.root / ".env").symlink_to(outside / "written")
    await copy.restore(await run.store.tree_of(run.base))
    assert (copy.root / ".env").read_text() == ENV and (copy.root / "certs/a").read_text() == "b"
    assert not list(outside.iterdir())


@pytest.mark.parametrize(
    ("pattern", "error"), [(".env.test", "there is no .env.test in"), ("app", "git tracks app")]
)
async def test_a_file_that_cannot_be_copied_is_refused(folder, tmp_path, pattern, error):
    with pytest.raises(TreadleError, match=error):
        await started(folder, tmp_path, "true", copy=pattern)


@pytest.mark.parametrize(
    "text",
    [
        "A=lantern moth",
        "\ufeffexport A = 'lantern moth' # why\r\n",
        'A="lantern moth"',
        "A=lantern moth # why",
        'A="first\\nlantern moth"',
        "# OLD=lantern moth",
        "db:\n  pass: lantern moth\n",
        '{"a":"b","pass":"lantern moth"}',
        '{\n  "pass": "lantern moth",\n}',
        "[db]\npass = lantern moth ; why",
        "//registry.example/:_authToken=lantern moth",
    ],
)
def test_a_value_is_found_however_its_file_spells_it(tmp_path, text):
    (file := tmp_path / "settings").write_bytes(text.encode())
    assert "lantern moth" in {value for _, value in settings_in(file)}


@pytest.mark.parametrize(
    ("check", "hinted"),
    [
        ("cat .env", True),
        ("test -f .env", True),
        (': "${GREETING:?}"', True),
        ("echo 'AssertionError: 1 != 2'; false", False),
        ("cat .env.other", False),
    ],
)
async def test_a_check_that_seems_to_lack_one_says_what_to_add(folder, tmp_path, check, hinted):
    [result] = (await (await started(folder, tmp_path, check)).baseline()).checks
    notices = [event.text for event in EventReader(folder).read() if event.event == "notice"]
    assert ["`copy: [.env]`" in text for text in (result.problem, "".join(notices))] == [hinted] * 2
