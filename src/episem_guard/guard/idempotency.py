"""The keys by which a call is known again."""

import hashlib
import json
from contextvars import ContextVar
from typing import Any

from episem_guard.data.stored import to_stored

current_key: ContextVar[str] = ContextVar("episem_idempotency_key")


def idempotency_key() -> str:
    """Inside a commit tool: a key that is the same for every retry and resume of this call.

    Example:
        ```python
        def pay(invoice_id: str, amount: float) -> str:
            return bank.transfer(invoice_id, amount, key=idempotency_key())
        ```
    """
    try:
        return current_key.get()
    except LookupError:
        raise RuntimeError(
            "idempotency_key() works only inside a commit tool that a guard is running"
        ) from None


def key_of(*parts: Any) -> str:
    """Of plain values. Journals hold these keys, so the way they are made must not change."""
    text = json.dumps(to_stored(list(parts)), sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:32]
