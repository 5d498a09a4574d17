"""The key that a commit can pass to its own service."""

from contextvars import ContextVar

current_key: ContextVar[str] = ContextVar("episem_idempotency_key")


def idempotency_key() -> str:
    """Inside a commit tool: a key that is the same for every retry and resume of this call."""
    try:
        return current_key.get()
    except LookupError:
        raise RuntimeError(
            "idempotency_key() works only inside a commit tool that an EvidenceGuard is running"
        ) from None
