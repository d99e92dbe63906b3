import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from tests.process.boxes import at, box_in, mode_for, run
from tests.support import DUMMY_KEY, need, write_files


@pytest.fixture
def box(folder, level, tmp_path):
    return box_in(folder, mode_for(level), hidden=(tmp_path / "checkout",))


def put_on_path(monkeypatch, folder):
    monkeypatch.setenv("PATH", f"{folder}:{os.environ['PATH']}")


def make_venv(path):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", path], check=True)
    return next(path.glob("lib/python*/site-packages"))


async def variables_of(box):
    lines = []
    await run(box, "env", on_line=lines.append)
    return dict(line.split("=", 1) for line in lines)


@at("bubblewrap", "native", "off")
async def test_only_listed_variables_pass_and_no_key_does(box, monkeypatch):
    for name in ("WANTED", "UNWANTED", "VIRTUAL_ENV", "SSH_AUTH_SOCK"):
        monkeypatch.setenv(name, "given")
    seen = await variables_of(replace(box, settings=box.settings.model_copy(update={"env": ("WANTED",)})))
    assert [name for name, value in seen.items() if value in ("given", DUMMY_KEY)] == ["WANTED"]
    assert seen["TREADLE_PHASE"] == "agent" and "TREADLE_HOME" not in seen


@at("bubblewrap", "native", "off")
async def test_a_variable_that_was_held_back_gets_a_hint(box, monkeypatch):
    monkeypatch.setenv("DATABASE_NAME", "app")
    assert "`sandbox.env`" in (await run(box, "set -u; echo $DATABASE_NAME")).hint


@at("bubblewrap", "native", "off")
async def test_the_agent_can_commit(box):
    done = await run(box, "git init -q; git commit -q --allow-empty -m x; git log --format=%an")
    assert done.output.endswith("treadle agent\n")


@pytest.mark.parametrize("place", [".venv/bin", "node_modules/.bin"])
@at("bubblewrap", "native", "off")
async def test_the_copys_own_programs_come_first(box, place):
    write_files(box.root, {f"{place}/git": "#!/bin/sh\necho own"})
    assert (await run(box, "git")).output == "own\n"


@at("bubblewrap", "native", "off")
async def test_a_path_entry_in_the_checkout_leads_to_the_copy(box, monkeypatch):
    (checkout,) = box.hidden
    write_files(checkout, dict.fromkeys(["bin/tool", "bin/untracked"], "#!/bin/sh\necho checkout"))
    write_files(box.root, {"bin/tool": "#!/bin/sh\necho copy"})
    put_on_path(monkeypatch, checkout / "bin")
    done = await run(box, "tool; untracked")
    assert done.output.startswith("copy\n") and done.exit_code == 127 and "`setup`" in done.hint


@pytest.mark.parametrize(
    ("level", "place", "editable"),
    [
        *(
            ("bubblewrap", place, editable)
            for place in ("checkout/.venv", "elsewhere")
            for editable in (True, False)
        ),
        *((level, "checkout/.venv", True) for level in ("native", "off")),
        *((level, "elsewhere", False) for level in ("native", "off")),
    ],
    indirect=["level"],
)
async def test_the_users_venv_lends_its_packages_but_not_the_checkouts_code(
    box, tmp_path, monkeypatch, place, editable
):
    (checkout,) = box.hidden
    write_files(checkout, {"src/app.py": "print('checkout')"})
    write_files(box.root, {"src/app.py": "print('copy')"})
    record = {
        "app.py": "print('stale')",
        "app-1.dist-info/direct_url.json": f'{{"url": "{checkout.as_uri()}"}}',
    }
    install = {"app.pth": f"{checkout}/src\n"} if editable else record
    write_files(make_venv(tmp_path / place), {"library.py": "print('library')", **install})
    put_on_path(monkeypatch, tmp_path / place / "bin")
    # From Python 3.15, a warning names the checkout's folder, which is out of sight.
    assert (await run(box, "python -c 'import library, app' 2>/dev/null")).output == "library\ncopy\n"


async def test_mirror_settings_reach_setup_without_their_credentials(level, folder, tmp_path, monkeypatch):
    write_files(tmp_path, {"ca.pem": "certificate\n"})
    settings = {
        ".npmrc": f"registry=https://npm.invalid/\n//npm.invalid/:_authToken=hush\ncafile={tmp_path}/ca.pem",
        ".config/pip/pip.conf": "[global]\nindex-url = https://me:hush@pip.invalid/simple\ncache-dir = /hush",
        ".config/uv/uv.toml": '[[index]]\nurl = "https://hush@uv.invalid/"\ndefault = true',
        ".cargo/config.toml": '[registries.a]\nindex="https://rs.invalid"\ntoken="hush"\n[env]\nA="hush"',
    }
    write_files(Path.home(), settings)
    monkeypatch.setenv("PIP_EXTRA_INDEX_URL", "https://me:hush@extra.invalid/")
    lines = []
    script = f"cd; cat {' '.join(settings)} {tmp_path}/ca.pem; env"
    assert (await run(box_in(folder, setup=True), script, on_line=lines.append)).exit_code == 0
    seen = "\n".join(lines)
    assert all(f"https://{host}.invalid" in seen for host in ("npm", "pip", "uv", "rs", "extra"))
    assert "certificate" in lines and "hush" not in seen


async def test_programs_in_the_home_folder_find_the_rest_of_their_install(level, folder, monkeypatch):
    home = Path.home()
    node, tool = home / ".nvm/versions/node/v1", home / ".local/share/uv/tools/tool"
    write_files(node, {"lib/node_modules/a/cli": "#!/bin/sh\ncat $(realpath $0).txt", "bin/node": ""})
    write_files(node, {"lib/node_modules/a/cli.txt": "nvm\n"})
    (node / "bin/a").symlink_to("../lib/node_modules/a/cli")
    write_files(make_venv(tool), {"part.py": "print('tool')"})
    write_files(tool, {"bin/tool": f"#!{tool}/bin/python\nimport part"})
    write_files(home, {".local/share/uv/python/cpython-3.99/bin/python3.99": "#!/bin/sh\necho uv"})
    write_files(home, {f".local/lib/python3.{sys.version_info.minor}/site-packages/mine.py": "print('user')"})
    (home / ".local/bin").mkdir()
    (home / ".local/bin/tool").symlink_to(tool / "bin/tool")
    put_on_path(monkeypatch, f"{node}/bin:{home}/.local/bin")
    done = await run(
        box_in(folder), f"a; tool; python3.99; {os.path.realpath(sys.executable)} -c 'import mine'"
    )
    assert done.output.split() == ["nvm", "tool", "uv", "user"]


@pytest.mark.parametrize(
    ("program", "script"),
    [("node", "node -p 6*7"), ("cargo", "cargo init -q --name a; sed -i s/Hello/42/ src/*.rs; cargo run -q")],
)
async def test_a_real_toolchain_works_with_no_configuration(level, folder, program, script):
    need(program)
    done = await run(box_in(folder), script, timeout=200)
    assert done.exit_code == 0 and "42" in done.output, done.output


@pytest.mark.parametrize(
    ("given", "direct"),
    [
        ("", "localhost,127.0.0.1,::1"),
        ("a.invalid, localhost", "a.invalid,localhost,127.0.0.1,::1"),
        ("*", "*"),
    ],
)
@at("bubblewrap", "off")
async def test_loopback_goes_around_the_users_proxy(box, monkeypatch, given, direct):
    monkeypatch.setenv("HTTP_PROXY", "http://proxy.invalid:3128")
    monkeypatch.setenv("NO_PROXY", given)
    monkeypatch.delenv("no_proxy", raising=False)
    seen = await variables_of(replace(box, settings=box.settings.model_copy(update={"network": True})))
    assert (seen["no_proxy"], seen["NO_PROXY"]) == (direct, direct)
