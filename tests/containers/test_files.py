"""These validate the files, and run the image's install steps outside a container."""

import json
import os
import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
import yaml

from tests.containers.compose import DOCKERFILE, read_services
from tests.support import ROOT, clean_environment, missing, need
from treadle.host import server

BUILD_STAGE, FINAL_STAGE = re.split(r"^FROM .*$", DOCKERFILE, flags=re.MULTILINE)[1:]


@pytest.fixture(scope="module")
def services(tmp_path_factory):
    return read_services(clean_environment(tmp_path_factory.mktemp("user")))


def test_every_image_is_pinned_to_a_version(services):
    images = [service["image"] for service in services.values() if "build" not in service]
    images += re.findall(r"^ARG PYTHON_IMAGE=(.*)", DOCKERFILE, re.MULTILINE)

    assert [image for image in images if not re.search(r":\d+\.\d+", image)] == []


def test_ports_are_published_on_loopback_only(services):
    assert {port["host_ip"] for service in services.values() for port in service.get("ports", [])} == {
        "127.0.0.1"
    }


def test_every_lasting_service_has_a_health_check(services):
    assert {name for name, service in services.items() if "healthcheck" not in service} == {
        "schema",
        "namespace",
    }


def test_only_the_trace_viewer_needs_a_profile(services):
    assert [name for name, service in services.items() if service.get("profiles")] == ["jaeger"]


def test_every_mounted_file_exists(services):
    mounts = [mount for service in services.values() for mount in service.get("volumes", [])]
    files = {Path(mount["source"]) for mount in mounts if mount["type"] == "bind"}

    assert files == set((ROOT / "docker").iterdir())


def test_the_worker_is_not_root_and_alone_gets_the_keys(services):
    assert re.findall(r"^USER (.*)", FINAL_STAGE, re.MULTILINE) == ["treadle"]
    assert "user" not in services["worker"]
    assert services["worker"]["cap_drop"] == ["ALL"]
    assert [
        name for name, each in services.items() if "ANTHROPIC_API_KEY" in each.get("environment", {})
    ] == ["worker"]


def test_the_server_is_tuned_like_the_embedded_one():
    tuned = yaml.safe_load((ROOT / "docker/dynamic-config.yaml").read_text())

    for name, value in (setting.split("=") for setting in server.DYNAMIC_CONFIG):
        assert tuned[name] == [{"value": json.loads(value)}]


def copy_from_context(sources, target):
    sent = re.findall(r"^!(.*)", (ROOT / ".dockerignore").read_text(), re.MULTILINE)
    for source in sources:
        assert source in sent, f".dockerignore leaves out {source}"
        if (ROOT / source).is_dir():
            shutil.copytree(ROOT / source, target, ignore=shutil.ignore_patterns("__pycache__"))
        else:
            shutil.copy(ROOT / source, target)


@pytest.mark.long
def test_the_install_steps_of_the_image_give_a_treadle_that_lacks_no_library(tmp_path):
    prefix, workdir = tmp_path / "opt", tmp_path / "src"
    workdir.mkdir()
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    environment = {**os.environ, "PATH": path, "PIP_COMPILE": "0", "PIP_RETRIES": "1"}
    for instruction, rest in re.findall(r"^(COPY|RUN) (.*)", BUILD_STAGE, re.MULTILINE):
        if instruction == "COPY":
            *sources, target = rest.split()
            copy_from_context(sources, workdir / target)
            continue
        step = rest.replace("/opt/treadle", str(prefix))
        done = subprocess.run(step, shell=True, cwd=workdir, env=environment, capture_output=True, text=True)
        if done.returncode and "Retrying" in done.stderr:
            missing(f"the package index is out of reach: {done.stderr[-300:]}")
        assert done.returncode == 0, done.stderr
    shutil.rmtree(workdir)

    subprocess.run([prefix / "bin/treadle", "--version"], cwd=tmp_path, check=True)
    # Some libraries are imported late, so they are looked up by name.
    imported = re.compile(r"^ *(?:from (\w+)[\w.]* import |import (\w+)[\w.]*(?: as \w+)?$)", re.MULTILINE)
    modules = [path for path in (ROOT / "treadle").rglob("*.py") if "sample" not in path.parts]
    libraries = {"".join(match) for path in modules for match in imported.findall(path.read_text())}
    find = "import sys, importlib.util as u; print([name for name in sys.argv[1:] if not u.find_spec(name)])"
    assert "anthropic" in libraries
    libraries.remove("botocore")  # of the extra `bedrock`
    assert subprocess.check_output([prefix / "bin/python", "-c", find, *libraries], cwd=tmp_path) == b"[]\n"


def test_the_github_workflow_is_valid_and_starts_at_the_oldest_python():
    [workflow] = (ROOT / ".github/workflows").iterdir()
    subprocess.run([need("actionlint"), workflow], check=True)

    oldest = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["requires-python"]
    matrix = yaml.safe_load(workflow.read_text())["jobs"]["suite"]["strategy"]["matrix"]
    assert f">={matrix['python'][0]}" == oldest
