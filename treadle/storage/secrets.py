"""Masks the values of secret variables, passwords in URLs, and anything shaped like a well-known key.

Masking has a price: an agent that is shown `[redacted]` for an ordinary word cannot do its work. So a
value that is plainly no secret stays, whatever its variable is called.
"""

import json
import os
import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from urllib.parse import quote, unquote

from treadle.protocol.text import one_line, plain, shorten

MASK = "[redacted]"

_SECRET_NAME = re.compile(
    r"(TOKEN|SECRET|PASSWORD|PASSWD|PASSPHRASE|CREDENTIAL|APIKEY|WEBHOOK)S?(?![A-Z])"
    r"|(^|_)(KEY|PASS|PAT|AUTH|COOKIE|DSN)S?(?![A-Z])|_PWD$",
    re.IGNORECASE,
)
_ABOUT_A_SECRET = re.compile(
    r"_(FILE|PATH|DIR|SOCK|NAME|USER|USERNAME|HOST|TYPE|MODE|METHOD|BACKEND|PROVIDER)$|^GIT_CONFIG_KEY_",
    re.IGNORECASE,
)
_LIST_OF_SECRETS = re.compile(r"TREADLE_NOTIFY|\w+_HEADERS")
_ENCRYPTION_KEYS = "TREADLE_ENCRYPTION_KEYS"
_SHORTEST_SECRET = 8
_SHORTEST_PASSWORD = 6  # in a file that the user named, and under a name that says so
_ORDINARY = re.compile(
    r"(?i:true|false|enabled|disabled|required|optional|undefined|default|localhost|example|test|testing"
    r"|pass|password|passwd|pwd|secret|token|changeme|admin|root|user|guest|postgres|postgresql|mysql)"
    r"|[-+]?\d[\d_,.]{0,14}"
    r"|(~|\.{0,2})(/[a-z0-9_.@-]+)+/?"
    r"|[$%{<*\[].*[}>*\]s%]|\$[A-Z_]+"  # a placeholder
)
_URL_PASSWORD = re.compile(r"""(://[^\s/:@"'\\]{0,256}:)([^\s/"'\\]{1,512})(?=@[\w\[])""")
_REAL_HOST = re.compile(
    r"@(?!127\.|0\.0\.0\.0|(?:[\w-]+\.)*(?:example|test|invalid|localhost|local)\b)[\w-]+\.\w", re.IGNORECASE
)
_EXAMPLE = re.compile(r"example|placeholder|your[-_]|x{8}|\$\{|\{\{", re.IGNORECASE)
# As in `task-admin-…`, or by chance in base64. The letter of an escape such as `\n` is no word.
_WITHIN_A_WORD = re.compile(r"(?<!\\)[A-Za-z0-9+]\Z")

# Each begins with a literal, which `re` finds at the speed of a plain search.
_KEY_SHAPES = [
    re.compile(shape, re.ASCII)
    for shape in (
        r"sk-(?:ant|proj|svcacct|admin|or)-[\w-]{20,}",  # Anthropic, OpenAI, OpenRouter
        r"sk-(?<![a-zA-Z]sk-)[A-Za-z0-9]{32,}",
        r"gh[pousr]_[A-Za-z0-9]{36,}",
        r"github_pat_\w{22,}",
        r"glpat-[\w-]{20,}",
        r"A[KS]IA(?<![A-Z0-9]{5})[A-Z0-9]{16}\b",  # AWS
        r"AIza[\w-]{35}",  # Google
        r"ya29\.[\w-]{30,}",
        r"xox[abeprs]-[A-Za-z0-9-]{20,}",  # Slack
        r"hooks\.slack\.com/services/[\w/]{20,}",
        r"sk_live_[A-Za-z0-9]{20,}",  # Stripe
        r"rk_live_[A-Za-z0-9]{20,}",
        r"npm_[A-Za-z0-9]{36,}",
        r"pypi-AgE[\w-]{40,}",
        r"hf_[A-Za-z0-9]{34,}",
        r"eyJ(?<![\w-]eyJ)[\w-]{10,}\.eyJ[\w-]{10,}\.[\w-]{10,}",  # JSON web token
        # The lines of a private key, also where they are escaped, numbered or part of a diff.
        r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY(?: BLOCK)?-----"
        r"(?:[^\"-]|-(?!-)){0,200}?[A-Za-z0-9+/]{40}(?>(?:[A-Za-z0-9+/=\s]|\\[nr]|-(?!--))*)"
        r"(?:-+END [A-Z ]{0,20}PRIVATE KEY(?: BLOCK)?-----)?",
    )
]

_ORDINARY_SETTING = re.compile(
    r"(?i:development|production|staging|critical|verbose)|(?:\w+://)?(?:localhost|127\.0\.0\.1|0\.0\.0\.0)(?::\d+)?/?"
)
_from_files: frozenset[str] = frozenset()


def mask_too(settings: Iterable[tuple[str, str]]) -> None:
    """From now on, mask the values of these settings, whatever they are called."""
    global _from_files
    for name, value in settings:
        found = {secret for secret in _secrets_in(name, value) if len(secret) >= _SHORTEST_PASSWORD}
        found |= {value} if len(value) >= _SHORTEST_SECRET else set()
        _from_files |= {secret for secret in found if not _ORDINARY_SETTING.fullmatch(secret)}


def redact(text: str) -> str:
    for secret in _secret_values(tuple(os.environ.items()), _from_files):
        text = text.replace(secret, MASK)
    for shape in _KEY_SHAPES:
        text = shape.sub(MASK, text)
    return _URL_PASSWORD.sub(lambda url: url[0] if _ORDINARY.fullmatch(url[2]) else url[1] + MASK, text)


def known_values() -> tuple[str, ...]:
    """The user's own secrets, in each of their spellings."""
    return tuple(_secret_values(tuple(os.environ.items()), _from_files))


def lookalikes_in(text: str) -> Iterator[str]:
    """The keys and passwords that `redact` knows by their shape, but for those that are plainly examples.

    To mask one of those costs little, but to hold a file back for it would stop honest work.
    """
    for shape in _KEY_SHAPES:
        for found in shape.finditer(text):
            before = text[max(found.start() - 2, 0) : found.start()]
            if found[0][0] == "-" or not (_WITHIN_A_WORD.search(before) or _EXAMPLE.search(found[0])):
                yield found[0]
    for url in _URL_PASSWORD.finditer(text):
        is_plain = len(url[2]) < _SHORTEST_SECRET or _ORDINARY.fullmatch(url[2]) or _EXAMPLE.search(url[2])
        if not is_plain and _REAL_HOST.match(text, url.end()):
            yield url[2]


def header_lines(value: str) -> list[str]:
    """A `\\n` that the shell left as two characters parts lines too."""
    return [line.strip() for line in re.split(r"\n|\\n", value) if line.strip()]


def encryption_keys() -> list[str]:
    """As they were typed."""
    return _listed(os.environ.get(_ENCRYPTION_KEYS, ""))


def _listed(value: str) -> list[str]:
    return value.replace(",", " ").split()


def names_a_secret(variable: str) -> bool:
    return bool(_SECRET_NAME.search(variable)) and not _ABOUT_A_SECRET.search(variable)


@lru_cache(maxsize=1)
def _secret_values(variables: tuple[tuple[str, str], ...], others: frozenset[str]) -> list[str]:
    """Longest first, so that a secret which holds another is masked whole."""
    secrets = others.union(*(_secrets_in(name, value.strip()) for name, value in variables))
    spellings = {
        spelling
        for secret in secrets
        if len(secret) >= _SHORTEST_SECRET or secret in others
        if secret not in MASK and not _is_ordinary(secret)
        for spelling in (secret, json.dumps(secret)[1:-1], quote(secret, safe="", errors="replace"))
    }
    return sorted(spellings, key=lambda secret: (-len(secret), secret))


def _secrets_in(name: str, value: str) -> Iterator[str]:
    for url in _URL_PASSWORD.finditer(value):
        yield from (url[2], unquote(url[2]))
    if name.endswith("_CUSTOM_HEADERS"):
        for line in header_lines(value):
            header = line.partition(":")[2].strip()
            yield from (header, *header.split()[1:])  # the token of `Bearer TOKEN` may show alone
    elif _LIST_OF_SECRETS.fullmatch(name):
        yield from (part.split("=", 1)[-1] if "://" not in part else part for part in _listed(value))
    elif name == _ENCRYPTION_KEYS:
        yield from _listed(value)
    elif names_a_secret(name):
        yield value


def _is_ordinary(value: str) -> bool:
    # A key in base64 may start with a slash too, so a path with capitals has to start in a real folder.
    top = re.match(r"~?/[^/]+(?=/)", value)
    return bool(_ORDINARY.fullmatch(value) or (top and os.path.isdir(os.path.expanduser(top[0]))))  # noqa: PTH111, PTH112


def safe_line(text: str, limit: int = 300) -> str:
    return one_line(safe_text(text, limit * 20), limit)


def safe_text(text: str, limit: int) -> str:
    """Redacted before it is cut, so that no part of a secret survives the cut."""
    return shorten(redact(plain(text[: limit + 10_000])), limit)
