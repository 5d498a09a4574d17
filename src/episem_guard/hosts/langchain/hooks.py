"""The guard's `wrap_` hooks, in the form that costs least under LangSmith's wrapper.

`create_agent` wraps each of them for tracing, whether or not tracing is on.
"""

import inspect
import os
from collections.abc import Callable
from functools import partial
from operator import call
from typing import Any

# Not `tracing_is_enabled`: it would cache its answer, and miss a variable that is set later.
_TRACING = (
    "LANGSMITH_TRACING",
    "LANGSMITH_TRACING_V2",
    "LANGCHAIN_TRACING",
    "LANGCHAIN_TRACING_V2",
)


class Hook:
    """A method that keeps its signature, which the wrapper reads at every step.

    Around a coroutine function, the wrapper also waits twice for the loop's pool of threads, which
    slow tools can fill. So unless LangSmith is on, it gets a function that returns the coroutine.
    """

    def __init__(self, method: Callable[..., Any]) -> None:
        self._method, self._signature = method, inspect.signature(partial(method, None))

    def __get__(self, owner: Any, kind: Any = None) -> Callable[..., Any]:
        if owner is None:
            return self._method
        is_traced = "true" in map(os.getenv, _TRACING)
        bound = partial(self._method, owner) if is_traced else partial(call, self._method, owner)
        vars(bound)["__signature__"] = self._signature
        return bound
