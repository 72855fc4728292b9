"""Masks, and the sealed notes in which sites pass their seeds to one another."""

import os
from collections.abc import Mapping

import numpy as np
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from glioma_common.arrays import Array

SEED_BYTES, _NONCE_BYTES = 32, 12
_VALUES_AT_ONCE = 2**16
_ZEROS = bytes(8 * _VALUES_AT_ONCE)


def derive(secret: bytes, purpose: str) -> bytes:
    return HKDF(SHA256(), SEED_BYTES, salt=None, info=purpose.encode()).derive(secret)


def add_mask(vector: Array, seed: bytes, *, subtract: bool = False) -> None:
    """In place, the key stream of AES-256-CTR. Each seed is used for one vector only."""
    stream = Cipher(algorithms.AES(seed), modes.CTR(bytes(16))).encryptor()
    for start in range(0, len(vector), _VALUES_AT_ONCE):
        part = vector[start : start + _VALUES_AT_ONCE]
        mask = np.frombuffer(stream.update(memoryview(_ZEROS)[: part.nbytes]), "<u8")
        (np.subtract if subtract else np.add)(part, mask, out=part)


class Keyring:
    """One site's secrets with each of its peers, agreed once and then reused."""

    def __init__(self, site: str, secret: bytes) -> None:
        self.site, self._key = site, X25519PrivateKey.from_private_bytes(secret)
        self.public = self._key.public_key().public_bytes_raw().hex()
        self._shared: dict[str, bytes] = {}

    def add_pairwise_masks(self, vector: Array, roster: Mapping[str, str], context: str) -> None:
        """They cancel in the sum over `roster`, and in no smaller one."""
        for peer, key in roster.items():
            if peer != self.site:
                add_mask(vector, self._derive(key, f"mask/{context}"), subtract=peer < self.site)

    def seal(self, note: bytes, peer: str, key: str, context: str) -> str:
        cipher = AESGCM(self._derive(key, f"note/{self.site}/{peer}/{context}"))
        nonce = os.urandom(_NONCE_BYTES)
        return (nonce + cipher.encrypt(nonce, note, None)).hex()

    def open(self, sealed: str, peer: str, key: str, context: str) -> bytes:
        """Raises ValueError unless `peer` sealed it for this site, in this very context."""
        cipher = AESGCM(self._derive(key, f"note/{peer}/{self.site}/{context}"))
        content = bytes.fromhex(sealed)
        try:
            return cipher.decrypt(content[:_NONCE_BYTES], content[_NONCE_BYTES:], None)
        except InvalidTag:
            raise ValueError(f"the note from {peer} is not for this sum") from None

    def _derive(self, key: str, purpose: str) -> bytes:
        if key not in self._shared:
            peer = X25519PublicKey.from_public_bytes(bytes.fromhex(key))
            self._shared[key] = self._key.exchange(peer)
        return derive(self._shared[key], purpose)
