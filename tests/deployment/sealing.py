"""A payload codec that encrypts."""

import os

from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from temporalio.api.common.v1 import Payload
from temporalio.converter import PayloadCodec

CIPHER = AESGCM(bytes(32))
SEALED = {"encoding": b"binary/encrypted"}


class Codec(PayloadCodec):
    async def encode(self, payloads):
        return [Payload(metadata=SEALED, data=_seal(p.SerializeToString())) for p in payloads]

    async def decode(self, payloads):
        return [Payload.FromString(_open(p.data)) if p.metadata == SEALED else p for p in payloads]


def _seal(data):
    nonce = os.urandom(12)
    return nonce + CIPHER.encrypt(nonce, data, None)


def _open(data):
    return CIPHER.decrypt(data[:12], data[12:], None)


codec = Codec()
