import base64

import pytest
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from treadle.errors import MissingKey, TreadleError
from treadle.host.encryption import data_converter
from treadle.storage.secrets import redact

RAW = bytes(range(224, 256))
OLD, NEW = (base64.b64encode(key).decode() for key in (RAW, bytes(range(32))))


@pytest.fixture
def under(monkeypatch):
    return lambda keys: monkeypatch.setenv("TREADLE_ENCRYPTION_KEYS", keys) or data_converter()


async def test_the_first_key_seals_with_a_fresh_nonce_and_any_opens(under):
    [plain] = await under("").encode(["text"])
    old, again = await under(OLD).encode(["text", "text"])
    [new] = await under(f"{NEW},{OLD}").encode(["text"])

    assert old.data != again.data and b"text" not in old.SerializeToString()
    assert b'"text"' in AESGCM(RAW).decrypt(old.data[:12], old.data[12:], None)
    assert await under(f"{NEW},{OLD}").decode([plain, old, new]) == ["text"] * 3
    assert await under(NEW).decode([new]) == ["text"]
    for keys in (NEW, ""):
        with pytest.raises(MissingKey, match="TREADLE_ENCRYPTION_KEYS"):
            await under(keys).decode([old])


@pytest.mark.parametrize("damage", [lambda data: data[:-1], lambda data: b""])
async def test_a_changed_payload_is_refused(under, damage):
    [payload] = await under(OLD).encode(["text"])
    payload.data = damage(payload.data)

    with pytest.raises(MissingKey, match="was changed"):
        await under(OLD).decode([payload])


@pytest.mark.parametrize(
    "keys", [f"{NEW}, {OLD},", f"{NEW}\r\n{OLD}\r\n", OLD.rstrip("="), base64.urlsafe_b64encode(RAW).decode()]
)
async def test_keys_are_read_as_people_type_them(under, keys):
    sealed = await under(OLD).encode(["text"])

    assert await under(keys).decode(sealed) == ["text"]


@pytest.mark.parametrize("keys", [f"{NEW},{OLD[:24]}", f"{NEW},{RAW.hex()}", f"{NEW},é{OLD}", ","])
def test_a_bad_key_is_named_and_not_shown(under, keys):
    with pytest.raises(TreadleError, match=r"Key 2 of TREADLE_ENCRYPTION_KEYS|only commas") as raised:
        under(keys)
    assert OLD[:20] not in str(raised.value)


def test_each_key_is_masked(under):
    under(f"{NEW},{OLD}")

    assert redact(f"{OLD} {NEW}") == "[redacted] [redacted]"
