"""The token, and the cookie that a browser gets for it, which opens the pages and nothing else."""

import hashlib
import hmac
import secrets
import time
from collections.abc import Callable

COOKIE = "agora_session"
LIFETIME_S = 12 * 3600


class Sessions:
    """A cookie is signed, not stored, so it outlasts a restart and is void as soon as the token changes."""

    def __init__(self, token: str, clock: Callable[[], float] = time.time) -> None:
        secret = token.encode(errors="surrogateescape")
        self._digest = _digest(secret)
        # Slow on purpose: a stolen cookie should not help to guess a weak token.
        self._key = hashlib.scrypt(secret, salt=b"agora session", n=2**14, r=8, p=1)
        self._clock = clock
        self._closed: set[str] = set()

    def is_token(self, given: bytes) -> bool:
        return bool(given.strip()) and hmac.compare_digest(_digest(given), self._digest)

    def open(self) -> str:
        claim = f"{int(self._clock()) + LIFETIME_S}.{secrets.token_hex(16)}"
        return f"{claim}.{self._signature(claim)}"

    def is_open(self, cookie: str) -> bool:
        claim, _, signature = cookie.rpartition(".")
        if not (cookie.isascii() and hmac.compare_digest(signature, self._signature(claim))):
            return False
        return self._clock() < int(claim.partition(".")[0]) and cookie not in self._closed

    def close(self, cookie: str) -> None:
        """Refuse any copy of it too, for as long as this process lives."""
        if self.is_open(cookie):
            now_s = self._clock()
            self._closed = {cookie, *(each for each in self._closed if now_s < int(each.partition(".")[0]))}

    def _signature(self, claim: str) -> str:
        return hmac.new(self._key, claim.encode(), "sha256").hexdigest()


def _digest(token: bytes) -> bytes:
    """Digests are all of one length, so the time that comparing takes does not give away even the token's."""
    return hashlib.sha256(token.strip()).digest()
