"""The guard for Pydantic AI."""

try:
    from episem_guard.hosts.pydantic_ai.capability import GuardCapability
except ImportError as error:
    if (error.name or "").partition(".")[0] != "pydantic_ai":
        raise
    raise ImportError(
        "episem_guard.pydantic_ai needs a recent release of Pydantic AI:"
        " pip install --upgrade 'episem-guard[pydantic-ai]'"
    ) from error

__all__ = ["GuardCapability"]
