"""`episem-guard`, asking the model each distinct request once. For temperature 0 only.

Twins and arms share most of their requests. Replies are kept in `replies/`, in the current folder.
"""

import hashlib
from pathlib import Path
from typing import Any

from langchain_core.caches import RETURN_VAL_TYPE, BaseCache
from langchain_core.globals import set_llm_cache
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration

from episem_guard.cli.main import main

REPLIES = Path("replies")


class FolderCache(BaseCache):
    def lookup(self, prompt: str, llm_string: str) -> RETURN_VAL_TYPE | None:
        path = _path(prompt, llm_string)
        if not path.exists():
            return None
        return [ChatGeneration(message=AIMessage.model_validate_json(path.read_bytes()))]

    def update(self, prompt: str, llm_string: str, return_val: RETURN_VAL_TYPE) -> None:
        # Only the server's replies: the key of the wrapper's own step does not name the model.
        if "response_format" in llm_string and isinstance(reply := return_val[0], ChatGeneration):
            _path(prompt, llm_string).write_text(reply.message.model_dump_json(), encoding="utf-8")

    def clear(self, **_: Any) -> None:
        for path in REPLIES.glob("*.json"):
            path.unlink()


def _path(prompt: str, llm_string: str) -> Path:
    return REPLIES / f"{hashlib.sha256((llm_string + prompt).encode()).hexdigest()}.json"


if __name__ == "__main__":
    REPLIES.mkdir(exist_ok=True)
    set_llm_cache(FolderCache())
    main()
