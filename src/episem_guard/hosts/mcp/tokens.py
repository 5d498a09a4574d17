"""Verifies the bearer tokens of a team's users against their issuer's keys."""

import asyncio
import json
import logging
import math
import time
from collections import OrderedDict
from pathlib import Path
from typing import Any

import jwt
from mcp.server.auth.provider import AccessToken

logger = logging.getLogger(__name__)

_PAUSE = 1.0
"""Seconds between two readings of the keys, at least. A new user needs one that is this recent."""
_FRESH = 10.0
"""Seconds for which a key that was withdrawn may still serve a known user."""
_OUTAGE = 3_600.0
"""Seconds for which known users are served while the keys cannot be read."""
_MAX_KNOWN = 10_000
_CLOCK_SKEW = 5


class KeysError(ValueError):
    """The key set cannot be read."""


class Verifier:
    """`source` is the URL or the file of a JSON Web Key Set."""

    def __init__(self, source: str, issuer: str, audience: str) -> None:
        self.source, self.issuer, self.audience = source, issuer, audience
        self._keys: list[jwt.PyJWK] = []
        self._tried = self._read = -math.inf
        self._reading: asyncio.Task[None] | None = None
        self._is_failing = False
        self._known: OrderedDict[int, None] = OrderedDict()
        """Hashes of the subjects that were let in most recently."""
        self._accepted: dict[str, AccessToken] = {}
        """The tokens that passed since the keys were last read. To verify one is slow."""

    @property
    def is_remote(self) -> bool:
        return "://" in self.source

    async def verify_token(self, token: str) -> AccessToken | None:
        are_keys_fresh = self._age() <= _FRESH and not self._is_failing
        accepted = self._accepted.get(token)
        if are_keys_fresh and accepted and time.time() < (accepted.expires_at or 0):
            return accepted
        try:
            claims = await self._verified(token)
        except (jwt.PyJWTError, ValueError, TypeError, OverflowError, RecursionError) as error:
            logger.info("a token was refused: %s", type(error).__name__)
            return None
        subject = claims["sub"]
        self._known[hash(subject)] = None
        self._known.move_to_end(hash(subject))
        if len(self._known) > _MAX_KNOWN:
            self._known.popitem(last=False)
        # The SDK ties a session to `client_id` too. Ours belongs to the user, whatever the token.
        accepted = AccessToken(
            token="",
            client_id=subject,
            scopes=[],
            expires_at=int(claims["exp"]),
            subject=subject,
            claims=claims,
        )
        if not self._is_failing:
            self._accepted[token] = accepted
        return accepted

    async def _verified(self, token: str) -> dict[str, Any]:
        unverified = jwt.decode_complete(token, options={"verify_signature": False})
        name, subject = unverified["header"].get("kid"), unverified["payload"].get("sub")
        if not (isinstance(subject, str) and subject.strip()):
            raise jwt.MissingRequiredClaimError("sub")
        await self._catch_up(is_known=hash(subject) in self._known)
        if not self._signers(name) or (name is None and self._age() > _PAUSE):
            await asyncio.shield(self._read_again())
        failure: Exception = jwt.PyJWKClientError("no key has this name")
        for key in self._signers(name):
            try:
                return jwt.decode(
                    token,
                    key,
                    algorithms=[key.algorithm_name],
                    issuer=[self.issuer],
                    audience=self.audience,
                    leeway=_CLOCK_SKEW,
                    options={"require": ["exp", "sub"], "verify_iat": False},
                )
            except jwt.PyJWTError as error:
                failure = error
        raise failure

    def _signers(self, name: object) -> list[jwt.PyJWK]:
        return [key for key in self._keys if name in (None, key.key_id)]

    def _age(self) -> float:
        return time.monotonic() - self._read

    async def _catch_up(self, *, is_known: bool) -> None:
        if self._age() > (_FRESH if is_known else _PAUSE) or self._is_failing:
            reading = self._read_again()
            # Known users do not wait for a key set that is known to be away.
            if not (is_known and self._is_failing and self._age() < _OUTAGE):
                await asyncio.shield(reading)
        if self._is_failing and not (is_known and self._age() < _OUTAGE):
            raise KeysError

    def _read_again(self) -> asyncio.Task[None]:
        async def read() -> None:
            await asyncio.sleep(max(0, self._tried + _PAUSE - time.monotonic()))
            try:
                await self.read_keys()
            except KeysError as error:
                if not self._is_failing:
                    logger.error("%s. No new user is let in until it can", error)
                self._is_failing = True

        if self._reading is None or self._reading.done():
            self._reading = asyncio.create_task(read())
        return self._reading

    async def read_keys(self) -> None:
        """Raises `KeysError`."""
        try:
            self._keys = await asyncio.to_thread(self._public_keys)
        except (jwt.PyJWTError, OSError, ValueError, TypeError, AttributeError) as error:
            raise KeysError(f"the key set {self.source} cannot be read ({error})") from None
        finally:
            self._tried = time.monotonic()
        self._read, self._is_failing, self._accepted = self._tried, False, {}

    def _public_keys(self) -> list[jwt.PyJWK]:
        if self.is_remote:
            data = jwt.PyJWKClient(self.source, cache_jwk_set=False, timeout=5).fetch_data()
        else:
            data = json.loads(Path(self.source).read_bytes())
        if not isinstance(data, dict) or not isinstance(data.get("keys"), list):
            raise ValueError('it should be a JSON object with a list "keys"')
        # Whoever can read a shared secret could sign with it.
        usable = [k for k in data["keys"] if k.get("kty") != "oct" and k.get("use", "sig") == "sig"]
        # A set that is empty on purpose lets nobody in, which an outage would not do.
        return jwt.PyJWKSet(usable).keys if usable else []
