"""How a call ended."""

import json
from dataclasses import dataclass, field
from typing import Any, Literal

from episem_guard.data.stored import for_display
from episem_guard.data.values import UnreadableError, plain
from episem_guard.journal.receipt import Receipt


@dataclass(frozen=True, slots=True)
class Outcome:
    """What became of a call. `Conversation.call` returns it.

    Attributes:
        status: `ran`; `withheld`; `repeated`, when the journal answered a retry; or `paused`,
            for a person.
        result: What the tool returned. After a repeat, it is the recorded value, as JSON.
        receipt: The receipt, if the call left one.
        question: What to ask a person, if the call is paused.
        call_id: The id to give with that person's answer.
        args: The arguments that the person is asked about.

    Example:
        ```python
        outcome = chat.call("pay", {"invoice_id": "INV-7", "amount": 42800})
        reply_to_model = outcome.message
        ```
    """

    status: Literal["ran", "withheld", "repeated", "paused"]
    result: Any = None
    receipt: Receipt | None = None
    question: str | None = None
    call_id: str | None = None
    args: dict[str, Any] | None = None
    _instead: str | None = field(default=None, repr=False)
    """The guard's words, where the model gets no result."""
    _notice: str = field(default="", repr=False)
    """The guard's words, in front of the result."""

    @property
    def message(self) -> str:
        """The text for the model: the result, or why there is none."""
        return self._notice + (_as_text(self.result) if self._instead is None else self._instead)


def withheld(message: str, receipt: Receipt | None = None) -> Outcome:
    return Outcome("withheld", receipt=receipt, _instead=message)


def _as_text(result: Any) -> str:
    if isinstance(result, str):
        return result
    try:
        return json.dumps(for_display(plain(result)), ensure_ascii=False)
    except UnreadableError:
        return str(result)
