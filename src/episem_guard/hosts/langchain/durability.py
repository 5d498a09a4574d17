"""Making sure that a call is in a saved checkpoint before it runs.

LangGraph saves in the background by default. Were a crash to lose the model's message, the resumed
thread would ask the model again, and the same commit would come back as a new call.
"""

import time
from functools import partial

from langchain_core.runnables import RunnableConfig

from episem_guard.guard.effects import Effect, Steps, sleep
from episem_guard.hosts.langchain.site import Site

_FIRST_POLL, _LONGEST_POLL = 0.001, 0.1


def await_checkpoint(site: Site, seconds: float) -> Steps[None]:
    saver, info, configurable = (
        site.checkpointer,
        site.request.runtime.execution_info,
        site.configurable,
    )
    if saver is None or info is None or configurable.get("__pregel_durability", "async") != "async":
        return
    namespaces = {saved: namespace for namespace, saved in configurable["checkpoint_map"].items()}
    address: RunnableConfig = {
        "configurable": {
            "thread_id": site.thread.id,
            "checkpoint_ns": namespaces[info.checkpoint_id],
            "checkpoint_id": info.checkpoint_id,
        }
    }
    look = Effect(partial(saver.get_tuple, address), partial(saver.aget_tuple, address))
    deadline, pause = time.monotonic() + seconds, _FIRST_POLL
    while (yield look) is None:
        if time.monotonic() > deadline:
            raise TimeoutError(f"the checkpointer did not save the call within {seconds:g} s")
        yield sleep(pause)
        pause = min(2 * pause, _LONGEST_POLL)
