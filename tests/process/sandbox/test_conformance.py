"""What every level of sandbox keeps. `test_proxy.py` has the rest of the network.

All that a command is aimed at here, a file, a server or a process, is the test's own.
"""

import contextlib
import os
import socket
import subprocess
import sys
import textwrap
from dataclasses import replace
from pathlib import Path

import psutil
import pytest

from tests.process.boxes import at, box_in, run
from tests.support import DUMMY_KEY, need, write_files
from treadle.process.sandbox.paths import Access, Paths

pytestmark = pytest.mark.usefixtures("level")
ON_LINUX = pytest.mark.skipif(sys.platform != "linux", reason="Seatbelt does not keep this")
ON_EACH_KERNEL = at("bubblewrap", "native", "abi-4")
PREAMBLE = """
import os, socket
def works(call, *given):
    try:
        call(*given)
    except OSError:
        return False
    return True
"""


async def python(box, code, **options):
    """The words that it prints."""
    program = (PREAMBLE + textwrap.dedent(code)).encode()
    done = await run(box, f"{sys.executable} -I -S -", stdin=program, **options)
    assert done.exit_code == 0, done.output
    return done.output.split()


async def readable(box, *paths):
    script = "".join(f"if cat '{path}' >/dev/null 2>&1; then echo '{path}'; fi\n" for path in paths)
    done = await run(box, script)
    assert done.exit_code == 0, done.output
    return [Path(line) for line in done.output.splitlines()]


async def test_the_copy_and_its_caches_are_writable_and_tmpdir_is_the_scratch_folder(folder):
    box = box_in(folder)
    script = "touch a ~/b $TMPDIR/c; chmod 750 a; touch -t 200102030405 a; ln -s a l; mkdir d; cp -pPR a l d"
    done = await run(box, f"{script}; mv l d/moved; test -w a; echo fine >/dev/stdout")
    assert done.output == "fine\n"
    assert (box.home / "b").exists() and (box.scratch / "c").exists()
    kept = (box.root / "d/l").stat()
    assert kept.st_mode & 0o777 == 0o750 and kept.st_mtime < 1e9


async def test_tmp_is_never_the_machines(folder, level):
    box, name = box_in(folder), f"treadle-test-{os.urandom(8).hex()}"
    done = await run(box, f"touch /tmp/{name}")
    assert not Path("/tmp", name).exists()
    assert (box.scratch / name).exists() if level == "bubblewrap" else "$TMPDIR" in done.hint


async def test_nothing_about_a_file_outside_can_be_changed(folder, tmp_path):
    write_files(tmp_path, {"shown/file": "kept", "unseen/file": "kept"})
    files = [tmp_path / "shown/file", tmp_path / "unseen/file"]
    before = [(file.stat().st_ctime_ns, file.parent.stat().st_ctime_ns) for file in files]
    said = await python(
        box_in(folder, read=(tmp_path / "shown",)),
        f"""
        for number, file in enumerate({list(map(str, files))}):
            os.symlink(file, link := f"link{{number}}")
            for path in (file, link):
                print(works(open, path, "a"), works(os.truncate, path, 0), works(os.chmod, path, 0))
                print(works(os.utime, path), works(os.chown, path, -1, os.getgid()), os.access(path, os.W_OK))
            print(works(os.unlink, file), works(os.rename, file, "mine"), works(os.link, file, "mine"))
        print(works(os.fchmod, os.open("link0", os.O_RDONLY), 0), works(os.open, "link0", os.O_TRUNC))
        """,
    )
    assert set(said) == {"False"}
    assert [(file.stat().st_ctime_ns, file.parent.stat().st_ctime_ns) for file in files] == before


async def test_a_holdout_is_read_only_by_the_check_that_is_given_it(folder):
    write_files(folder.holdouts, {"one/test": "x", "two/test": "x"})
    tests = [folder.holdouts / "one/test", folder.holdouts / "two/test"]
    assert await readable(box_in(folder), *tests) == []
    given = box_in(folder, read=(folder.holdouts / "one",))
    assert await readable(given, *tests) == tests[:1]
    # pytest lists each folder on its way there.
    said = await python(
        given, f"print(*(works(os.listdir, p) for p in {[str(p) for p in tests[1].parents[:3]]}))"
    )
    assert said == ["False", "True", "True"]


@pytest.fixture(scope="module")
def temporal_ports(shared_server):
    """All that the suite's own embedded server listens on."""
    option = f"--port={shared_server.rpartition(':')[2]}"
    (server,) = (each for each in psutil.process_iter(["cmdline"]) if option in (each.info["cmdline"] or ()))
    return [each.laddr.port for each in server.net_connections("tcp") if each.status == psutil.CONN_LISTEN]


@ON_EACH_KERNEL
async def test_no_port_of_the_temporal_server_is_reached_while_a_server_of_its_own_is(folder, temporal_ports):
    assert len(temporal_ports) > 2
    said = await python(
        box_in(folder),
        f"""
        hosts = ["127.0.0.1", "0.0.0.0", "::ffff:127.0.0.1"]
        print(any(works(socket.create_connection, (h, port), 5) for h in hosts for port in {temporal_ports}))
        for address in ("127.0.0.1", ""):
            server = socket.create_server((address, 0))
            socket.create_connection(("localhost", server.getsockname()[1]), 5).sendall(b"own")
            print(server.accept()[0].recv(3).decode())
        """,
    )
    assert said == ["False", "own", "own"]


@ON_LINUX
@ON_EACH_KERNEL
async def test_a_server_outside_is_not_taken_for_its_own(folder):
    """Not by its port on another address, nor by a port given up, nor by connecting as it sends."""
    box, outside, heard = box_in(folder), socket.socket(), []
    outside.bind(("127.0.0.3", 0))  # to hold a port that is free on this machine
    port = outside.getsockname()[1]
    script = f"""
        import time
        address = ("127.0.0.4", {port})
        socket.create_server(address).close()
        beside = socket.create_server(("127.0.0.2", {port}))
        print("given up", flush=True)
        while not os.path.exists("taken"):
            time.sleep(0.01)
        print(works(socket.socket().connect, address))
        print(works(socket.socket().sendto, b"x", socket.MSG_FASTOPEN, address))
    """

    def take_the_port(line):
        heard.append(line)
        if line == "given up":
            held.enter_context(socket.create_server(("127.0.0.4", port)))
            (box.root / "taken").touch()

    with outside, contextlib.ExitStack() as held:
        await python(box, script, on_line=take_the_port)
    assert heard[1:] == ["False", "False"]


@ON_LINUX
@ON_EACH_KERNEL
async def test_its_own_unix_sockets_are_reached_and_others_are_not(folder, tmp_path_factory):
    path, abstract = str(tmp_path_factory.mktemp("s") / "s"), f"\0{os.urandom(8).hex()}"
    with socket.create_server(path, family=socket.AF_UNIX), socket.socket(socket.AF_UNIX) as other:
        other.bind(abstract)
        other.listen()
        said = await python(
            box_in(folder),
            f"""
            os.symlink({path!r}, "link")
            own = ["own", {abstract + "own"!r}]
            servers = [socket.create_server(name, family=socket.AF_UNIX) for name in own]
            for name in (*own, {path!r}, "link", {abstract!r}):
                print(works(socket.socket(socket.AF_UNIX).connect, name))
            """,
        )
    assert said == ["True", "True", "False", "False", "False"]


@ON_LINUX
@ON_EACH_KERNEL
async def test_a_process_outside_can_be_neither_read_nor_signalled_while_its_own_can(folder, level):
    keys = {"ANTHROPIC_API_KEY": DUMMY_KEY}
    with subprocess.Popen([need("cat")], stdin=subprocess.PIPE, env=keys, process_group=0) as worker:
        said = await python(
            box_in(folder),
            f"""
            import ctypes, resource
            pid = {worker.pid}
            for name in ("environ", "mem", "fd/0"):
                print(works(os.open, f"/proc/{{pid}}/{{name}}", os.O_RDONLY | os.O_NONBLOCK))
            print(works(os.kill, pid, 9), works(os.killpg, pid, 9))
            call, pidfd_open, pidfd_send_signal = ctypes.CDLL(None).syscall, 434, 424
            print(call(pidfd_send_signal, call(pidfd_open, pid, 0), 9, None, 0) == 0)
            print(works(resource.prlimit, pid, resource.RLIMIT_NOFILE, (0, 0)))
            for kill in (os.kill, os.killpg):
                child = os.posix_spawnp("sleep", ["sleep", "600"], os.environ, setpgroup=0)
                print(works(kill, child, 9))
            try:
                os.kill(pid, 0)
            except OSError as error:
                print(type(error).__name__)
            """,
        )
        assert worker.poll() is None
    assert said[:-1] == ["False"] * 7 + ["True"] * 2
    # A newer kernel's Landlock would have said otherwise: it was the guard that refused.
    assert level != "abi-4" or said[-1] == "ProcessLookupError"


@ON_EACH_KERNEL
async def test_its_own_sockets_behave_as_anywhere(folder):
    said = await python(
        box_in(folder),
        """
        import select
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            address = probe.getsockname()
        server, first = socket.socket(), socket.socket()
        first.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        client = first.dup()
        first.close()
        server.bind(address)
        server.listen()
        server.listen(5)
        client.setblocking(False)
        client.connect_ex(address)
        select.select([], [client], [])
        print(bool(client.getsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY)), not client.get_inheritable())
        client.close()
        print(server.accept()[0].recv(1) == b"")
        server.close()
        print(not works(socket.create_connection, address))
        """,
    )
    assert said == ["True"] * 4


async def test_a_terminal_and_shared_memory_can_be_made(folder):
    code = "import multiprocessing; multiprocessing.Lock(); print(os.isatty(os.openpty()[1]))"
    assert await python(box_in(folder), code) == ["True"]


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
    assert (await run(box, f"touch made; ls {home} | grep -x open")).exit_code == 0


async def test_read_paths_are_not_writable_and_write_paths_are(folder, tmp_path):
    write_files(tmp_path, {"out/old": ""})
    box = box_in(folder, settings={"read": [str(tmp_path), "/absent"], "write": [str(tmp_path / "out")]})
    done = await run(box, f"touch {tmp_path}/out/new; touch {tmp_path}/new")
    assert (tmp_path / "out/new").exists() and not (tmp_path / "new").exists()
    assert "`sandbox.write`" in done.hint


async def test_a_link_that_a_command_planted_does_not_widen_the_next_sandbox(folder, tmp_path):
    write_files(tmp_path, {"private/file": "x"})
    box = box_in(folder, settings={"write": ["data"]})
    await run(box, f"ln -s {tmp_path}/private data; ln -s {tmp_path}/private $TMPDIR/prompt")
    box = replace(box, read=(box.scratch / "prompt",))
    assert (
        await readable(
            box, tmp_path / "private/file", "data/file", "/tmp/prompt/file", box.scratch / "prompt/file"
        )
        == []
    )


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


@ON_LINUX
async def test_even_root_has_no_capability_and_under_bubblewrap_sees_no_other_process(folder, level):
    done = await run(box_in(folder), "grep CapEff /proc/self/status; echo /proc/[0-9]*")
    assert done.output.split()[:2] == ["CapEff:", "0" * 16]
    assert level != "bubblewrap" or done.output.split()[2:] == ["/proc/1", "/proc/2"]


async def test_even_root_has_no_permission_for_password_hashes_or_kernel_settings(folder, level):
    script = "test ! -w /proc/sys/kernel/core_pattern"
    script += "; test ! -f /etc/shadow -o ! -r /etc/shadow" if level == "bubblewrap" else ""
    assert (await run(box_in(folder), script)).exit_code == 0
    shown = Paths.of(box_in(folder)).whole(Access.READ)
    assert not os.access("/etc/shadow", os.R_OK) or not any(map(Path("/etc/shadow").is_relative_to, shown))


async def test_treadles_own_python_runs_even_if_it_lies_in_the_checkout(folder):
    box = box_in(folder, hidden=(Path(sys.prefix),), setup=True)
    assert (await run(box, f"{sys.executable} -I -S -c 'import json; print(1)'")).output == "1\n"


async def test_a_file_that_exists_only_outside_gets_a_hint_and_an_absent_one_does_not(folder, tmp_path):
    write_files(tmp_path, {"data.csv": ""})
    assert "`sandbox.read`" in (await run(box_in(folder), f"cat {tmp_path}/data.csv")).hint
    assert (await run(box_in(folder), f"cat {tmp_path}/other.csv")).hint == ""
