from tests.git.repos import Run
from tests.support import write_files


def numbered(shape, count):
    return {shape.format(n): str(n) for n in range(count)}


async def test_an_oversize_file_is_never_read_into_the_store(folder, tmp_path):
    run = await Run.of(folder, tmp_path / "repo", {"log.txt": "1"})
    write_files(run.root, {"a.py": "", "dump": "small", "log.txt": "2"})
    await run.copy.snapshot()
    for name in ("dump", "log.txt", "new"):
        with (run.root / name).open("ab") as file:
            file.truncate(1 << 40)  # no test could wait for git to read this
    held = await run.held()
    assert held.keys() == {"dump", "log.txt", "new"} and "`max_file_size`, 50 MB" in held["new"]
    assert await run.changed() == {"a.py"}
    await run.copy.reset(run.base)
    assert not run.copy.held.drops and not (run.root / "new").exists()


async def test_a_large_file_passes_if_it_was_committed_so_or_is_released(folder, tmp_path):
    files = {"edited": "e" * 200, "moved": "m" * 300}
    run = await Run.of(folder, tmp_path / "repo", files, max_file_size=100, always_deliver=("*.onnx",))
    (run.root / "moved").rename(run.root / "there")
    write_files(run.root, {"edited": "e" * 400, "a.onnx": "a" * 500, "just": "j" * 100, "over": "o" * 101})
    assert await run.changed() == {"edited", "moved", "there", "a.onnx", "just"}
    write_files(run.root, {"over": "o"})
    assert not await run.held() and "over" in await run.changed()


async def test_a_flood_is_held_back_though_it_came_step_by_step(folder, tmp_path):
    run = await Run.of(folder, tmp_path / "repo", {"src/a.py": ""}, max_new_files=10)
    write_files(run.root, {"src/b.py": "", **numbered("src/gen/{}.py", 9)})
    assert not await run.held()
    write_files(run.root, numbered("src/gen/{}.py", 12))
    assert (await run.held())["src/gen/"].startswith("12 new files, and `max_new_files` allows 10")
    assert await run.changed() == {"src/b.py"}
    write_files(run.root, {".gitignore": "gen\n"})
    assert not await run.held() and await run.changed() == {"src/b.py", ".gitignore"}


async def test_files_that_were_moved_released_or_made_by_setup_are_no_flood(folder, tmp_path):
    keys = {"max_new_files": 3, "always_deliver": ("cases/",), "setup": "touch 1.h 2.h 3.h 4.h 5.h"}
    run = await Run.of(folder, tmp_path / "repo", numbered("old/{}.js", 10), **keys)
    await run.copy.set_up(0)
    (run.root / "old").rename(run.root / "new")
    write_files(run.root, numbered("cases/{}.json", 10))
    assert not await run.held() and len(await run.changed()) == 30


async def test_earlier_work_that_is_handed_back_for_a_merge_is_no_flood(folder, tmp_path):
    run = await Run.of(folder, tmp_path / "repo", {"a": ""}, max_new_files=3)
    await run.copy.reset(run.base, await run.store.edit(run.base, {f"src/{n}.py": b"" for n in range(5)}))
    write_files(run.root, {"src/0.py": "merged", "src/new.py": ""})
    assert not await run.held() and len(await run.changed()) == 6
