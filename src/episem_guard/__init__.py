"""A guard for agents' tools that treats a missing fact as unknown, never as permission."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from episem_guard.api import Ledger, Policy
    from episem_guard.evidence.records import Decision
    from episem_guard.guard.execution import idempotency_key
    from episem_guard.guard.host import Outcome
    from episem_guard.guard.questions import AnswerError, Approve, Edit, Question, Reject
    from episem_guard.hosts.langchain.middleware import EvidenceGuard
    from episem_guard.hosts.python import Conversation, Guard
    from episem_guard.journal.base import JournalError
    from episem_guard.journal.receipt import Receipt
    from episem_guard.policy.errors import PolicyError

__all__ = [
    "AnswerError",
    "Approve",
    "Conversation",
    "Decision",
    "Edit",
    "EvidenceGuard",
    "Guard",
    "JournalError",
    "Ledger",
    "Outcome",
    "Policy",
    "PolicyError",
    "Question",
    "Receipt",
    "Reject",
    "idempotency_key",
]

_HOMES = {
    "AnswerError": "guard.questions",
    "Approve": "guard.questions",
    "Edit": "guard.questions",
    "Question": "guard.questions",
    "Reject": "guard.questions",
    "Conversation": "hosts.python",
    "Decision": "evidence.records",
    "EvidenceGuard": "hosts.langchain.middleware",
    "Guard": "hosts.python",
    "JournalError": "journal.base",
    "Ledger": "api",
    "Outcome": "guard.host",
    "Policy": "api",
    "PolicyError": "policy.errors",
    "Receipt": "journal.receipt",
    "idempotency_key": "guard.execution",
}


def __dir__() -> list[str]:
    return __all__


if not TYPE_CHECKING:
    # On first use, so that deciding and the command line do not wait for LangChain to load.
    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
