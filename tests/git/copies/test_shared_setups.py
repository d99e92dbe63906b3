"""One setup for all the copies, in the real sandbox: lent through an overlay, or copied."""

import asyncio
import multiprocessing
import os
import sys
from datetime import UTC, datetime

import pytest

from tests.checking import Run, prd_with
from tests.process.boxes import run
from tests.runs import frozen_folder
from tests.support import missing, need_linux, need_nono
from treadle.activities.confirmation import confirm
from treadle.client.cleaning import Cleaned, _free_copies
from treadle.git.copies.shared_setups import SharedSetups
from treadle.git.copies.working_copy import WorkingCopy
from treadle.protocol.halts import Halt
from treadle.protocol.standing import Standing
from treadle.storage.deep_folders import size_of
from treadle.storage.folder import RunFolder
from treadle.storage.stop_marker import Stopped, clear_stop, request_stop

FILES = {"package.json": "1\n", "package-lock.json": "", "web/source": "base\n", "docs/page": ""}
MEGABYTE = 1 << 20
# It holds its own path, as an editable install does, and says whether the package was in the cache.
SETUP = """
test -e ~/.cache/package && echo warm >> $LOG || echo cold >> $LOG
grep -q broken package.json && exit 3
mkdir -p ~/.cache web/node_modules ~/.local/bin
test -e ~/.cache/package || head -c 5M /dev/zero > ~/.cache/package
cp ~/.cache/package package.json web/node_modules
cp package.json ~/.cache/version-$(<package.json)
cp package.json package-lock.json
echo "cat $PWD/web/source" > ~/.local/bin/show; chmod +x ~/.local/bin/show
"""
LOOK = "show; cat web/node_modules/package.json; ls ~/.cache; wc -c < ~/.cache/package"
AS_SET_UP = ["base", "1", "package", "version-1", str(5 * MEGABYTE)]


class Copies:
    def __init__(self, folder, tmp_path, way):
        self.folder, self.repo, self.log, self.way = folder, tmp_path / "a, repo", tmp_path / "out/log", way
        self.log.parent.mkdir()
        self.log.touch()
        self.sandbox = {"write": [str(self.log.parent)], "read": ["docs"] if way == "copy" else []}

    async def start(self, *checks, setup=SETUP, files=FILES):
        if self.way:
            need_linux("sharing a setup")
        self.setup = setup.replace("$LOG", str(self.log))
        self.run = await Run.start(
            self.folder, self.repo, files, *checks or ["true"], setup=self.setup, sandbox=self.sandbox
        )
        self.folder.copies.mkdir()
        if await SharedSetups(self.folder).way() != self.way:
            missing(f"the sandbox cannot share by {self.way} here")

    async def ready(self, name, commit=None, tree=None, **options):
        copy = WorkingCopy(self.folder, name, "agent" if name.startswith("lane") else name)
        await copy.reset(commit or self.run.base, tree)
        assert await copy.set_up(1, **options) is None
        return copy

    async def commit(self, files):
        return await self.run.commit(await self.run.tree(files))

    @property
    def setups(self):
        return self.log.read_text().split()


@pytest.fixture(params=["overlay", "copy"])
def either(folder, tmp_path, request):
    return Copies(folder, tmp_path, request.param)


@pytest.fixture
def copies(folder, tmp_path):
    return Copies(folder, tmp_path, "overlay")


async def said(copy, script):
    done = await run(copy.box, script)
    assert done.exit_code == 0, done.output
    return done.output.split()


async def test_one_setup_serves_every_copy_and_none_can_write_to_another(either):
    await either.start()
    first, second, check = await asyncio.gather(*map(either.ready, ["lane-0", "lane-1", "check"]))
    assert either.setups == ["cold"]
    assert (size_of(either.folder.copies) < 15 * MEGABYTE) == (either.way == "overlay")

    spoil = "echo mine | tee web/source web/node_modules/package.json ~/.cache/package > ~/.cache/new"
    assert await said(first, f"{spoil}; {LOOK}") == ["mine", "mine", "new", "package", "version-1", "5"]
    assert await said(check, "rm -r web/node_modules ~/.cache; show") == ["base"]
    assert await said(second, LOOK) == await said(await either.ready("lane-2"), LOOK) == AS_SET_UP
    assert await first.snapshot() == await either.run.tree({"web/source": "mine\n"})

    assert await said(await either.ready("check"), LOOK) == AS_SET_UP
    assert await said(await either.ready("confirm"), LOOK) == AS_SET_UP
    assert either.setups == ["cold", "warm"]


async def test_a_changed_manifest_is_set_up_once_more_and_stays_out_of_the_cache(either):
    await either.start()
    await asyncio.gather(either.ready("lane-0"), either.ready("check"))
    lane = await either.ready("lane-0", tree=await either.run.tree({"package.json": "2\n"}), finished=True)
    assert list(lane.fresh_locks()) == ["package-lock.json"]
    landed = await either.commit({"package.json": "2\n", "package-lock.json": "2\n", "web/source": "new\n"})
    for name in ("check", "lane-0", "lane-1"):
        assert (await said(await either.ready(name, landed), LOOK))[:2] == ["new", "2"]
    assert await said(await either.ready("lane-1"), LOOK) == AS_SET_UP
    assert either.setups == ["cold", "warm"]
    assert await said(await either.ready("confirm"), LOOK) == AS_SET_UP


async def test_what_is_set_up_for_an_agents_draft_reaches_no_other_copy(copies):
    await copies.start(setup=f"{SETUP}cp web/source web/node_modules")
    await copies.ready("lane-0")
    lane = await copies.ready(
        "lane-0", tree=await copies.run.tree({"package.json": "2\n", "web/source": "bad"})
    )
    check = await copies.ready("check", await copies.commit({"package.json": "2\n"}))
    assert [await said(copy, "cat web/node_modules/source") for copy in (lane, check)] == [["bad"], ["base"]]


async def test_lent_folders_come_back_whatever_was_put_in_their_way(copies, tmp_path):
    await copies.start()
    lane = await copies.ready("lane-0")
    (outside := tmp_path / "outside/node_modules").mkdir(parents=True)
    for wreck in ("rm -r web; git checkout -q web", "rm -r web", f"rm -r web; ln -s {outside.parent} web"):
        await said(lane, wreck)
        assert await said(await copies.ready("lane-0"), LOOK) == AS_SET_UP
    assert copies.setups == ["cold"] and not list(outside.iterdir()) and outside.exists()


async def test_a_failed_setup_is_not_shared_and_leaves_the_last_one_in_place(copies):
    await copies.start()
    lane = await copies.ready("lane-0")
    await lane.reset(await copies.commit({"package.json": "broken"}))
    assert [(await lane.set_up(n)).exit_code for n in (2, 3)] == [3, 3]
    assert await said(lane, LOOK) == AS_SET_UP


async def test_setups_that_no_copy_needs_any_more_are_removed(copies):
    await copies.start(setup="cp package.json made")
    for version in "123":
        await copies.ready("check", await copies.commit({"package.json": f"{version}\n"}))
    kept = [setup.output.tree for setup in SharedSetups(copies.folder).all()]
    assert kept == [await copies.run.tree({"package.json": f"{version}\n"}) for version in "13"]
    assert len(list(copies.folder.setups.glob("*/given"))) == 2


@pytest.mark.parametrize(
    ("setup", "files", "phases"),
    [
        ("echo $TREADLE_PHASE >> $LOG", {}, ["check", "agent"]),
        ("sh a.sh >> $LOG", {"a.sh": "sh b.sh", "b.sh": "echo $TREADLE_PHASE"}, ["check", "agent"]),
        ("echo once >> $LOG", {"test.sh": "echo $TREADLE_PHASE"}, ["once"]),
    ],
)
async def test_a_setup_that_reads_its_phase_runs_in_each_copy(copies, setup, files, phases):
    await copies.start(setup=setup, files=FILES | files)
    await copies.ready("check")
    await copies.ready("lane-0")
    assert copies.setups == phases


async def test_the_confirmation_has_one_fresh_setup_for_its_holdouts_too_and_then_goes(copies, tmp_path):
    (tmp_path / "hidden").mkdir()
    await copies.start("show", {"run": "show", "holdout": str(tmp_path / "hidden")})
    assert (await copies.run.baseline()).passed and copies.setups == ["cold"]
    standing = Standing(head=copies.run.base)
    found = await confirm(copies.folder, standing, iteration=1, key="end", when=datetime.now(UTC))
    assert found.standing.accepted and copies.setups == ["cold", "warm"]
    assert not list(copies.folder.copies.glob("confirm*/repo"))


async def test_a_copy_is_set_up_anew_where_its_path_changes_and_not_before(copies):
    async def amend(sandbox):
        prd = prd_with("true", setup=f"echo x >> {copies.log}; pwd > place.log", sandbox=sandbox)
        await frozen_folder(copies.folder, copies.repo, prd)
        lane = await copies.ready("lane-0")
        place, here = await said(lane, "cat place.log; pwd")
        assert place == here
        return here == str(lane.root)

    await copies.start()
    assert not await amend(copies.sandbox)
    assert await amend({"mode": "off"})
    # As a copy that an earlier release set up.
    assert await amend(copies.sandbox) and len(copies.setups) == 2


async def test_a_real_editable_install_imports_each_copys_own_source(copies):
    listing = "$(echo .venv/lib/*/site-packages)/own.pth"
    install = f"{sys.executable} -m venv --without-pip .venv; echo $PWD/src > {listing}"
    await copies.start(
        setup=f"{install}; head -c 5M /dev/zero > .venv/large", files={"src/own.py": "print('base')"}
    )
    lane, check = await copies.ready("lane-0"), await copies.ready("check")
    (lane.root / "src/own.py").write_text("print('edited')")
    assert [await said(copy, "cd /; python -m own") for copy in (lane, check)] == [["edited"], ["base"]]
    assert await said(lane, f"cat {lane.root}/src/own.py") == ["print('edited')"]


async def test_clean_keeps_what_the_lanes_of_a_crashed_run_need(copies):
    await copies.start()
    lane, check = await copies.ready("lane-0"), await copies.ready("check")
    await _free_copies(copies.folder, Cleaned(run_id="test-run", stage="uncommitted"))
    assert await said(lane, LOOK) == AS_SET_UP and not check.root.exists()


async def test_a_kill_ends_the_setup_and_the_wait_for_it(copies):
    await copies.start(setup=f"{SETUP}test $(wc -l < $LOG) = 2 || sleep 600")
    waiting = asyncio.gather(copies.ready("lane-0"), copies.ready("lane-1"), return_exceptions=True)
    while not copies.setups:
        await asyncio.sleep(0.02)
    request_stop(copies.folder, Halt(reason="killed"))
    assert [type(error) for error in await waiting] == [Stopped, Stopped]
    clear_stop(copies.folder)
    assert await said(await copies.ready("lane-1"), LOOK) == AS_SET_UP


def set_up_until_killed(fault, commit):
    async def set_up():
        await (copy := WorkingCopy(RunFolder.of("test-run"), "lane-0", "agent")).reset(commit)
        await copy.set_up(1)

    os.environ["TREADLE_FAULT"] = fault
    asyncio.run(set_up())


@pytest.mark.parametrize(
    ("fault", "setups"),
    [
        ("setup:done", ["cold", "cold"]),
        ("setup:cached", ["cold", "warm"]),
        ("setup:shared", ["cold"]),
        ("setup:copied@2", ["cold"]),
    ],
)
async def test_a_crash_leaves_no_half_made_setup(copies, fault, setups):
    await copies.start()
    worker = multiprocessing.get_context("spawn").Process(
        target=set_up_until_killed, args=(fault, copies.run.base)
    )
    worker.start()
    await asyncio.to_thread(worker.join)
    assert worker.exitcode == -9
    assert await said(await copies.ready("lane-0"), LOOK) == AS_SET_UP and copies.setups == setups


async def test_under_the_systems_own_sandbox_each_copy_is_set_up_from_the_bases_downloads(
    folder, tmp_path, monkeypatch
):
    need_nono()
    monkeypatch.setenv("TREADLE_SANDBOX", "native")
    copies = Copies(folder, tmp_path, None)
    await copies.start(setup=SETUP.replace("~/.cache", "~/.cache/pip"))
    lane = await copies.ready("lane-0")
    await said(lane, "echo poison > ~/.cache/pip/package; echo lane > web/source")
    check = await copies.ready("check")

    assert copies.setups == ["cold", "warm"]
    assert await said(check, LOOK.replace("~/.cache", "~/.cache/pip")) == AS_SET_UP
    assert (await run(lane.box, f"touch {check.root}/planted")).exit_code
