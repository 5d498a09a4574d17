"""What the guard asks of LangGraph's checkpointer."""

import json
import time
from functools import partial
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver, empty_checkpoint

from episem_guard.data.stored import from_stored, to_stored
from episem_guard.guard.effects import Effect, Steps, sleep
from episem_guard.guard.questions import Question, as_body

Saver = BaseCheckpointSaver[Any]
_CHANNEL = "questions"
_FIRST_POLL, _LONGEST_POLL = 0.001, 0.1


def address(thread_id: str | None, namespace: str, checkpoint: str | None = None) -> RunnableConfig:
    place = {"thread_id": thread_id, "checkpoint_ns": namespace}
    return {"configurable": place | ({"checkpoint_id": checkpoint} if checkpoint else {})}


def await_checkpoint(saver: Saver, at: RunnableConfig, seconds: float) -> Steps[None]:
    """LangGraph saves in the background by default.

    Were a crash to lose the model's message, the resumed thread would ask the model again, and
    the same commit would come back as a new call.
    """
    look = Effect(partial(saver.get_tuple, at), partial(saver.aget_tuple, at))
    deadline, pause = time.monotonic() + seconds, _FIRST_POLL
    while (yield look) is None:
        if time.monotonic() > deadline:
            raise TimeoutError(f"the checkpointer did not save the call within {seconds:g} s")
        yield sleep(pause)
        pause = min(2 * pause, _LONGEST_POLL)


def load_questions(saver: Saver, at: RunnableConfig) -> Steps[list[Question]]:
    saved = yield Effect(partial(saver.get, at), partial(saver.aget, at))
    stored = from_stored(json.loads(saved["channel_values"][_CHANNEL])) if saved else ()
    return list(map(Question.model_validate, stored))


def save_questions(saver: Saver, at: RunnableConfig, questions: list[Question]) -> Steps[None]:
    saved = yield Effect(partial(saver.get, at), partial(saver.aget, at))
    version = saver.get_next_version(saved and saved["channel_versions"][_CHANNEL], None)
    checkpoint = empty_checkpoint()
    checkpoint["channel_versions"] = versions = {_CHANNEL: version}
    checkpoint["channel_values"] = {_CHANNEL: json.dumps(to_stored(as_body(questions)))}
    arguments: Any = at, checkpoint, {"source": "update", "step": -1}, versions
    yield Effect(partial(saver.put, *arguments), partial(saver.aput, *arguments))
