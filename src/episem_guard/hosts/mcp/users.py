"""Whose conversation a request belongs to."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any
from uuid import uuid4

from episem_guard.evidence.events import key_of

_OF_ONE_TOKEN = (
    *("exp", "iat", "nbf", "jti", "auth_time", "nonce", "at_hash", "c_hash"),
    *("sid", "session_state", "uti", "aio", "rh"),
)


@dataclass(frozen=True, slots=True)
class User:
    thread_id: str
    context: Mapping[str, Any]
    subject: str | None = None
    """As a verified token names them."""
    retry_scope: str | None = None
    """Where their call ids are unique, if that outlives the thread."""


def only_user(policy: str, context: Mapping[str, Any], thread_id: str | None) -> User:
    """For a proxy without tokens. Unless the thread is named, no login outlives the process.

    A call id does, or a retry after a restart would run again.
    """
    if thread_id:
        return User(thread_id, context)
    return User(f"mcp-{uuid4().hex[:12]}", context, retry_scope=f"mcp:{key_of(policy, context)}")


def verified_user(claims: Mapping[str, Any], context: Mapping[str, Any], policy_text: str) -> User:
    """One thread for each issuer and subject. An issuer's URL has no `#`."""
    subject, unread = claims["sub"], _unread(policy_text)
    lasting = {name: value for name, value in claims.items() if name not in unread}
    context = {**context, "user": subject, "claims": lasting}
    return User(f"{claims['iss']}#{subject}", context, subject)


@lru_cache(maxsize=2)
def _unread(policy_text: str) -> frozenset[str]:
    """The claims that differ in each token, unless the policy names them.

    What the model has read counts under one context, so it would be lost at each new token.
    """
    return frozenset(_OF_ONE_TOKEN) - frozenset(re.findall(r"\w+", policy_text))
