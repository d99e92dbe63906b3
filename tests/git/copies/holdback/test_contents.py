import json

from tests.git.repos import NOON, Run
from tests.support import write_files

SECRET = 'n0t/for"any-commit'
KEY, OTHER_KEY = (f"ghp_{part * 9}" for part in ("a1B2", "c3D4"))
CRYPT = {".gitattributes": "vault/** filter=git-crypt\n", "vault/old": "cipher", "vault/b": "b", "plain": "p"}


async def test_a_file_that_newly_holds_a_secret_keeps_its_committed_content(folder, tmp_path, monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", SECRET)
    monkeypatch.setenv("DB_PASSWORD", "committed-long-ago")
    files = {"config.py": "1", "old.txt": f"committed-long-ago {KEY}"}
    run = await Run.of(folder, tmp_path / "repo", files, always_deliver=("fixtures/",))
    write_files(run.root, {"config.py": "2"})
    await run.copy.snapshot()
    known = {
        ".env": f"A={SECRET}",
        "config.py": json.dumps(SECRET),
        "fixtures/own": "\0" * 5_000_000 + SECRET,
    }
    alike = {"key.txt": f"{KEY} {OTHER_KEY}", "db.ini": "postgres://app:tr0ub4dor-3@db.shop.io/x"}
    fine = {"again.txt": f"{KEY}\ncommitted-long-ago", "fixtures/key": OTHER_KEY}
    write_files(run.root, known | alike | fine)
    (run.root / "link").symlink_to(SECRET)
    held = await run.held()
    assert {path for path, why in held.items() if "secret of the user's" in why} == {*known, "link"}
    assert {path for path, why in held.items() if "looks like a key" in why} == alike.keys()
    assert await run.changed() == fine.keys()
    write_files(run.root, {"config.py": "3"})
    assert await run.changed() == {*fine, "config.py"}


async def test_a_roll_back_keeps_what_earlier_steps_wrote_in_held_files(folder, tmp_path):
    run = await Run.of(folder, tmp_path / "repo", {"early.py": "1", "late.py": "1"})
    write_files(run.root, {"early.py": KEY, "new/early.py": KEY})
    snapshot = await run.copy.snapshot()
    write_files(run.root, {"late.py": KEY, "new/late.py": KEY})
    assert await run.copy.differences(snapshot) == []
    await run.copy.restore(snapshot)
    assert (await run.held()).keys() == {"early.py", "new/early.py"}
    assert (run.root / "early.py").read_text() == KEY and (run.root / "late.py").read_text() == "1"


async def test_a_secret_that_setup_writes_is_no_work_of_the_agents(folder, tmp_path):
    run = await Run.of(folder, tmp_path / "repo", {"uv.lock": "1"}, setup=f"echo {KEY} | tee uv.lock .env")
    await run.copy.set_up(0)
    assert not await run.held() and not await run.changed()
    write_files(run.root, {".env": f"{KEY}\nmore"})
    assert [*await run.held()] == [".env"] and not await run.changed()


async def test_examples_and_the_gateways_token_are_no_secrets(folder, tmp_path):
    run = await Run.of(folder, tmp_path / "repo", {"a": ""})
    token = "treadle-" + "0f1e2d3c" * 4
    texts = [
        f"ANTHROPIC_API_KEY={token}\nURL=http://x:{token}@127.0.0.1:4000",
        "AKIAIOSFODNN7EXAMPLE ghp_" + "x" * 36,
        '<div class="task-admin-dashboard-header-title">',
        "https://alice:hunter2hunter2@api.example.com postgres://app:devpassword@db/x",
    ]
    write_files(run.root, {str(n): text for n, text in enumerate(texts)})
    assert not await run.held() and len(await run.changed()) == len(texts)


async def test_a_file_under_another_filter_is_held_back_but_may_be_moved_or_deleted(folder, tmp_path):
    run = await Run.of(folder, tmp_path / "repo", CRYPT)
    (run.root / "vault/old").rename(run.root / "vault/moved")
    (run.root / "plain").rename(run.root / "vault/plain")
    write_files(run.root, {"vault/new": "clear", "vault/b": "clear"})
    held = await run.held()
    assert held.keys() == {"vault/new", "vault/b", "vault/plain"} and "git-crypt" in held["vault/b"]
    assert await run.changed() == {"vault/old", "vault/moved", "plain"}


async def test_no_edit_of_the_attributes_gets_a_file_past_its_filter(folder, tmp_path):
    run = await Run.of(folder, tmp_path / "repo", CRYPT)
    for edit in (
        {".gitattributes": ""},
        {".gitattributes": "vault/** filter=lfs\n"},
        {"vault/.gitattributes": "* -filter\n"},
        {
            "vault/.gitattributes": "* -filter\n",
            ".git/info/attributes": "* -filter\n",
            "vault/.gitignore": ".*",
        },
    ):
        await run.copy.reset(run.base)
        write_files(run.root, {"vault/new": "clear", **edit})
        assert "vault/new" in await run.held() and await run.changed() == set(), edit
    # Nor in a later iteration.
    tree = await run.store.edit(run.base, {".gitattributes": None})
    await run.copy.reset(await run.store.commit(tree, run.base, "Work", NOON))
    write_files(run.root, {"vault/new": "clear"})
    assert [*await run.held()] == ["vault/new"]
