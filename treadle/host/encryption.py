"""Seals all that treadle sends to Temporal with AES-256-GCM, once `TREADLE_ENCRYPTION_KEYS` is set."""

import base64
import dataclasses
import hashlib
import os
from collections.abc import Sequence
from contextlib import suppress

from temporalio.api.common.v1 import Payload
from temporalio.contrib.pydantic import pydantic_data_converter
from temporalio.converter import DataConverter, DefaultFailureConverterWithEncodedAttributes, PayloadCodec

from treadle.errors import MissingKey, TreadleError
from treadle.storage.secrets import encryption_keys

_ENCODING, _SEALED, _KEY_ID = "encoding", b"binary/encrypted", "encryption-key-id"
_KEY_BYTES, _NONCE_BYTES = 32, 12


def data_converter() -> DataConverter:
    """With no key too there is a codec, which explains a sealed payload. The SDK would drop such a signal."""
    keys = [_read_key(number, text) for number, text in enumerate(encryption_keys(), 1)]
    if not keys and os.environ.get("TREADLE_ENCRYPTION_KEYS", "").strip():
        raise TreadleError("TREADLE_ENCRYPTION_KEYS holds only commas. Give it a key, or unset it.")
    converter = dataclasses.replace(pydantic_data_converter, payload_codec=_Codec(keys))
    if not keys:
        return converter
    # It moves a failure's message and stack trace into a payload.
    return dataclasses.replace(
        converter, failure_converter_class=DefaultFailureConverterWithEncodedAttributes
    )


class _Codec(PayloadCodec):
    """The first key seals, and each opens what bears its id. Plain payloads pass."""

    def __init__(self, keys: Sequence[bytes]) -> None:
        self._ciphers = {}
        if keys:
            from cryptography.hazmat.primitives.ciphers.aead import AESGCM

            self._ciphers = {hashlib.sha256(key).hexdigest()[:8].encode(): AESGCM(key) for key in keys}

    async def encode(self, payloads: Sequence[Payload]) -> list[Payload]:
        return [self._seal(payload) if self._ciphers else payload for payload in payloads]

    async def decode(self, payloads: Sequence[Payload]) -> list[Payload]:
        return [self._open(one) if one.metadata.get(_ENCODING) == _SEALED else one for one in payloads]

    def _seal(self, payload: Payload) -> Payload:
        (key_id, cipher), nonce = next(iter(self._ciphers.items())), os.urandom(_NONCE_BYTES)
        data = nonce + cipher.encrypt(nonce, payload.SerializeToString(), None)
        return Payload(metadata={_ENCODING: _SEALED, _KEY_ID: key_id}, data=data)

    def _open(self, payload: Payload) -> Payload:
        from cryptography.exceptions import InvalidTag

        key_id = payload.metadata.get(_KEY_ID, b"")
        name = ascii(key_id[:40].decode(errors="replace"))
        if (cipher := self._ciphers.get(key_id)) is None:
            lack = "is not in TREADLE_ENCRYPTION_KEYS. Add it after the first"
            remedy = lack if self._ciphers else "is needed here. Set TREADLE_ENCRYPTION_KEYS"
            raise MissingKey(f"The run's data in Temporal is encrypted, and its key {name} {remedy}.")
        nonce, sealed = payload.data[:_NONCE_BYTES], payload.data[_NONCE_BYTES:]
        try:
            return Payload.FromString(cipher.decrypt(nonce, sealed, None))
        except (InvalidTag, ValueError):
            raise MissingKey(
                f"The key {name} of TREADLE_ENCRYPTION_KEYS does not open the run's data in Temporal: "
                "that was changed after it was encrypted."
            ) from None


def _read_key(number: int, text: str) -> bytes:
    with suppress(ValueError):
        standard = text.replace("-", "+").replace("_", "/")
        key = base64.b64decode(standard + "=" * (-len(text) % 4), validate=True)
        if len(key) == _KEY_BYTES:
            return key
    raise TreadleError(
        f"Key {number} of TREADLE_ENCRYPTION_KEYS is not {_KEY_BYTES} bytes in base64. "
        "Make one with `openssl rand -base64 32`, and part several with commas."
    )
