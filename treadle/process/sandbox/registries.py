"""The user's settings for package mirrors and certificates, without the credentials among them."""

import configparser
import contextlib
import io
import os
import re
import tomllib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

_VARIABLE = re.compile(
    r"SSL_CERT_(FILE|DIR)|NODE_EXTRA_CA_CERTS|(REQUESTS|CURL)_CA_BUNDLE|GIT_SSL_CAINFO|NIX_SSL_CERT_FILE"
    r"|PIP_((EXTRA_)?INDEX_URL|NO_INDEX|FIND_LINKS|TRUSTED_HOST|CERT|(DEFAULT_)?TIMEOUT)"
    r"|UV_((DEFAULT_)?INDEX|(EXTRA_)?INDEX_URL|INDEX_STRATEGY|FIND_LINKS|INSECURE_HOST|NATIVE_TLS"
    r"|SYSTEM_CERTS|HTTP_TIMEOUT|PYTHON_INSTALL_MIRROR)"
    r"|(?i:npm_config_(registry|cafile))|YARN_(NPM_)?REGISTRY(_SERVER)?|COREPACK_NPM_REGISTRY"
    r"|CARGO_(HTTP_CAINFO|REGISTRIES_\w+_INDEX)|RUSTUP_DIST_SERVER|GO(PROXY|SUMDB|NOSUMDB|PRIVATE)"
)
_PIP_KEY = re.compile(r"(extra.)?index.url|no.index|find.links|trusted.host|cert|timeout")
_NPM_LINE = re.compile(r"^\s*(?:(?:@[\w.-]+:)?registry|cafile|strict-ssl)\s*=.*$", re.MULTILINE)
_TOML_KEY = re.compile(
    r"source|registries|registry|http|net"  # Cargo
    r"|index|(extra-)?index-url|index-strategy|find-links|native-tls|system-certs|allow-insecure-host"  # uv
)
_TOML_LEFT_OUT = re.compile(r"token|secret|password|credential|proxy")


@dataclass(frozen=True)
class Registries:
    variables: Mapping[str, str]
    files: Mapping[str, str]  # their text, by their path under HOME
    paths: tuple[Path, ...]  # the certificates and local folders of packages that those name
    servers: tuple[tuple[str, int], ...]  # the mirrors whose address has a port


def registries() -> Registries:
    variables = tuple((name, os.environ[name]) for name in os.environ if _VARIABLE.fullmatch(name))
    homes = (os.environ.get(name) for name in ("XDG_CONFIG_HOME", "CARGO_HOME"))
    return _read(variables, Path.home(), *homes)


def without_logins(text: str) -> str:
    return re.sub(r"""://[^\s/"']*@""", "://", text)


@lru_cache(maxsize=1)
def _read(given: tuple[tuple[str, str], ...], home: Path, xdg: str | None, cargo: str | None) -> Registries:
    config = Path(xdg or home / ".config")
    sources: list[tuple[str, Path, Callable[[str], str]]] = [
        (".pip/pip.conf", home / ".pip/pip.conf", _of_pip),
        (".config/pip/pip.conf", config / "pip/pip.conf", _of_pip),
        (".config/uv/uv.toml", config / "uv/uv.toml", _of_toml),
        (".cargo/config.toml", Path(cargo or home / ".cargo") / "config.toml", _of_toml),
        (".npmrc", home / ".npmrc", lambda text: "\n".join(_NPM_LINE.findall(text))),
    ]
    files = {}
    for name, source, pick in sources:
        with contextlib.suppress(OSError, ValueError, configparser.Error):
            if text := pick(source.read_text("utf-8-sig")).strip():
                files[name] = without_logins(text) + "\n"
    variables = {name: without_logins(value) for name, value in given}
    settings = "\n".join([*variables.values(), *files.values()])
    paths = re.findall(r"""(?:^|[\s="']|file://)(/[^\s"',]+)""", settings)
    ports = re.findall(r"https?://([\w.-]+|\[[\w:]+\]):(\d+)", settings)
    servers = tuple((host, int(port)) for host, port in ports)
    return Registries(variables, files, tuple(map(Path, dict.fromkeys(paths))), servers)


def _of_pip(text: str) -> str:
    given, kept, written = configparser.RawConfigParser(), configparser.RawConfigParser(), io.StringIO()
    given.read_string(text)
    for section in given.sections():
        if options := {key: value for key, value in given.items(section) if _PIP_KEY.fullmatch(key)}:
            kept[section] = options
    kept.write(written)
    return written.getvalue()


def _of_toml(text: str) -> str:
    import tomlkit

    def cleaned(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: cleaned(item) for key, item in value.items() if not _TOML_LEFT_OUT.search(key)}
        return list(map(cleaned, value)) if isinstance(value, list) else value

    tables = tomllib.loads(text)
    return tomlkit.dumps(cleaned({key: tables[key] for key in tables if _TOML_KEY.fullmatch(key)}))
