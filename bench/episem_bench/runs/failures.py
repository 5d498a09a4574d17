"""What the error that ended a rollout means for the run."""

import math
from contextlib import suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime

from langchain.agents.middleware.model_call_limit import ModelCallLimitExceededError
from langchain.agents.middleware.tool_call_limit import ToolCallLimitExceededError
from langchain_core.exceptions import (
    ModelAuthenticationError,
    ModelError,
    ModelNotFoundError,
    ModelPermissionDeniedError,
)
from langgraph.errors import GraphRecursionError

from episem_bench.runs.answers import NoAnswerError
from episem_bench.runs.errors import ProgramError
from episem_bench.runs.stored import Status
from episem_bench.runs.witness import StepLimit
from episem_guard import PolicyError

MAX_ERROR_CHARACTERS = 2000
FIXES: dict[type[Exception], str] = {
    ModelAuthenticationError: "Put a valid key for the provider in the environment.",
    ModelPermissionDeniedError: "Use a key that may call this model.",
    ModelNotFoundError: "Check the model's name and --base-url.",
    PolicyError: "Mend the policy.",
}


def status(error: BaseException | None) -> Status:
    if isinstance(error, StepLimit | GraphRecursionError):
        return "step_limit"
    if isinstance(error, NoAnswerError | ModelCallLimitExceededError | ToolCallLimitExceededError):
        return "incomplete"
    return "error" if error else "finished"


def describe(error: BaseException | None) -> str | None:
    """A service's error text goes on to the terminal, so it keeps no control characters."""
    if status(error) in ("finished", "step_limit"):
        return None
    is_ours = isinstance(error, NoAnswerError | ProgramError)
    text = str(error) if is_ours else f"{type(error).__name__}: {error}"
    return "".join(c if c.isprintable() else " " for c in text[:MAX_ERROR_CHARACTERS])


def fix(error: BaseException | None) -> str | None:
    """For an error that every rollout would meet, what to do about it."""
    return next((fix for kind, fix in FIXES.items() if isinstance(error, kind)), None)


def may_pass(error: BaseException | None) -> bool:
    """Whether the fault lies with the service, so that waiting may help."""
    return error.is_retryable if isinstance(error, ModelError) else status(error) == "error"


def retry_after(error: BaseException | None) -> float:
    """The seconds for which the service asked to be left alone."""
    if error is None:
        return 0.0
    headers = getattr(getattr(error, "response", error), "headers", None) or {}
    asked, seconds = str(headers.get("retry-after", "")), 0.0
    with suppress(ValueError, OverflowError):
        seconds = float(headers.get("retry-after-ms", "")) / 1000
    with suppress(ValueError, TypeError, OverflowError):
        seconds = (parsedate_to_datetime(asked) - datetime.now(UTC)).total_seconds()
    with suppress(ValueError):
        seconds = float(asked)
    return seconds if math.isfinite(seconds) and seconds > 0 else retry_after(error.__cause__)
