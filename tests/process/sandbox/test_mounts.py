import os
import socket
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from tests.process.boxes import box_in, run
from tests.support import write_files


async def readable(box, *paths):
    script = "".join(f"if cat '{path}' >/dev/null 2>&1; then echo '{path}'; fi\n" for path in paths)
    done = await run(box, script)
    assert done.exit_code == 0, done.output
    return [Path(line) for line in done.output.splitlines()]


async def test_the_copy_and_its_caches_are_writable_and_tmp_is_the_scratch_folder(folder):
    box = box_in(folder)
    assert (await run(box, "touch a ~/b /tmp/c $TMPDIR/d")).exit_code == 0
    assert all(
        path.exists() for path in (box.root / "a", box.home / "b", box.scratch / "c", box.scratch / "d")
    )


async def test_the_home_folder_is_out_of_reach_even_when_it_is_on_path(folder, monkeypatch):
    home = Path.home()
    private = ["notes", ".ssh/id", ".cargo/credentials.toml", ".local/share/keyring", "docs/diary"]
    write_files(home, {**dict.fromkeys(private, "x"), "docs/script": "#!/bin/sh\necho ran", "lib/a": ""})
    for name in ("bin", ".cargo/bin", ".local/bin"):
        (home / name).mkdir()
        monkeypatch.setenv("PATH", f"{home / name}:{home}:{os.environ['PATH']}")
    (home / "bin/script").symlink_to(home / "docs/script")
    assert await readable(box_in(folder), *(home / name for name in private)) == []
    assert (await run(box_in(folder), "script")).output == "ran\n"


async def test_the_checkout_and_treadles_home_are_hidden_under_a_readable_path_by_any_name(folder, tmp_path):
    home = Path.home()
    write_files(home, {"checkout/answer": "x", "checkout/data/set": "x", "open": "x"})
    folder.prd.write_text("{}")
    (tmp_path / "alias").symlink_to(home)
    given = ["~", str(tmp_path / "alias"), "~/checkout/data", str(folder.path)]
    box = box_in(folder, settings={"read": given}, hidden=(home / "checkout",))
    allowed = [home / "open", tmp_path / "alias/open", home / "checkout/data/set"]
    hidden = [home / "checkout/answer", tmp_path / "alias/checkout/answer", folder.prd]
    assert await readable(box, *allowed, *hidden) == allowed
    assert (await run(box, "touch made")).exit_code == 0


async def test_read_paths_are_not_writable_and_write_paths_are(folder, tmp_path):
    write_files(tmp_path, {"out/old": ""})
    box = box_in(folder, settings={"read": [str(tmp_path), "/absent"], "write": [str(tmp_path / "out")]})
    done = await run(box, f"touch {tmp_path}/out/new; touch {tmp_path}/new")
    assert (tmp_path / "out/new").exists() and not (tmp_path / "new").exists()
    assert "`sandbox.write`" in done.hint


async def test_a_link_that_a_command_planted_does_not_widen_the_next_sandbox(folder, tmp_path):
    write_files(tmp_path, {"private/file": "x"})
    box = box_in(folder, settings={"write": ["data"]})
    await run(box, f"ln -s {tmp_path}/private data; ln -s {tmp_path}/private /tmp/prompt")
    box = replace(box, read=(box.scratch / "prompt",))
    assert await readable(box, tmp_path / "private/file", "data/file", "/tmp/prompt/file") == []


async def test_a_link_in_the_place_of_a_mount_point_is_not_followed(folder, tmp_path):
    write_files(Path.home(), {".npmrc": "registry=https://mirror.invalid/"})
    box = box_in(folder)
    await run(box, f"ln -s {tmp_path}/made ~/.npmrc")
    assert (
        "mirror.invalid" in (await run(replace(box, setup=True), "cat ~/.npmrc; test ! -L ~/.npmrc")).output
    )
    assert not (box.home / ".npmrc").is_symlink() and not (tmp_path / "made").exists()


@pytest.mark.parametrize("named", [False, True])
async def test_a_socket_under_a_readable_path_is_reached_only_if_named(folder, tmp_path_factory, named):
    place = tmp_path_factory.mktemp("s")
    with socket.socket(socket.AF_UNIX) as server:
        server.bind(str(place / "s"))
        server.listen()
        box = box_in(folder, settings={"read": [str(place / "s" if named else place)]})
        code = f"import socket; socket.socket(socket.AF_UNIX).connect('{place}/s')"
        done = await run(box, f'{sys.executable} -I -S -c "{code}"')
    assert (done.exit_code == 0) == named, done.output


async def test_even_root_has_no_capability_and_sees_no_other_process(folder):
    done = await run(box_in(folder), "grep CapEff /proc/self/status; echo /proc/[0-9]*")
    assert done.output.split() == ["CapEff:", "0" * 16, "/proc/1", "/proc/2"]


async def test_even_root_has_no_permission_for_password_hashes_or_kernel_settings(folder):
    script = "test ! -w /proc/sys/kernel/core_pattern; test ! -f /etc/shadow -o ! -r /etc/shadow"
    assert (await run(box_in(folder), script)).exit_code == 0


async def test_treadles_own_python_runs_even_if_it_lies_in_the_checkout(folder):
    box = box_in(folder, hidden=(Path(sys.prefix),), setup=True)
    assert (await run(box, f"{sys.executable} -I -S -c 'import json; print(1)'")).output == "1\n"


async def test_a_file_that_exists_only_outside_gets_a_hint_and_an_absent_one_does_not(folder, tmp_path):
    write_files(tmp_path, {"data.csv": ""})
    assert "`sandbox.read`" in (await run(box_in(folder), f"cat {tmp_path}/data.csv")).hint
    assert (await run(box_in(folder), f"cat {tmp_path}/other.csv")).hint == ""
