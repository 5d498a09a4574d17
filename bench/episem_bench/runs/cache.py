"""A model's replies on disk. Twins and arms share many requests, and each is asked only once."""

import hashlib
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any
from uuid import uuid4

from langchain_core.caches import RETURN_VAL_TYPE, BaseCache
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration

from episem_bench.runs.answers import cut_off

# A provider is sent none of these, and they differ between a fresh reply and a kept one.
UNSENT = ("id", "response_metadata", "usage_metadata")


class ReplyCache(BaseCache):
    def __init__(self, folder: Path, model: object, is_usable: Callable[[AIMessage], bool]) -> None:
        """`model` is whatever tells this model and its settings from another, as JSON."""
        folder.mkdir(parents=True, exist_ok=True)
        self._folder, self._model, self._is_usable = folder, model, is_usable

    def lookup(self, prompt: str, llm_string: str) -> RETURN_VAL_TYPE | None:
        try:
            kept = AIMessage.model_validate_json(self._path(prompt, llm_string).read_bytes())
        except (FileNotFoundError, ValueError):
            return None
        return [ChatGeneration(message=kept)] if self._may_repeat(kept) else None

    def update(self, prompt: str, llm_string: str, return_val: RETURN_VAL_TYPE) -> None:
        if isinstance(reply := return_val[0], ChatGeneration) and self._may_repeat(reply.message):
            draft = self._folder / f"{uuid4().hex}.new"
            text = json.dumps(reply.message.model_dump(exclude={"id"}), default=str)
            draft.write_text(text, encoding="utf-8")
            draft.replace(self._path(prompt, llm_string))

    def clear(self, **_: Any) -> None:
        raise NotImplementedError(f"delete {self._folder} to clear the cache")

    def _may_repeat(self, reply: object) -> bool:
        """A failed reply would fail its rollout again on every resuming."""
        return (
            isinstance(reply, AIMessage)
            and not cut_off(reply.response_metadata)
            and self._is_usable(reply)
        )

    def _path(self, prompt: str, llm_string: str) -> Path:
        messages = [
            {name: value for name, value in message["kwargs"].items() if name not in UNSENT}
            for message in json.loads(prompt)
        ]
        # Before the mark stand the client's address and timeout, which may change on resuming.
        options = llm_string.partition("}---")[2] or llm_string
        request = json.dumps([self._model, options, messages], sort_keys=True)
        return self._folder / f"{hashlib.sha256(request.encode()).hexdigest()}.json"
