"""From `--model`, `--agent` or `--command` to a factory of agents."""

import pkgutil
import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from threading import Event
from typing import Any
from urllib.parse import urlsplit

from langchain.agents import create_agent
from langchain.agents.middleware import AgentMiddleware, AgentState, ModelRequest, hook_config
from langchain.chat_models import init_chat_model
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.tools import BaseTool

from episem_bench.reference import review
from episem_bench.reference.model import reference_model
from episem_bench.runs.answers import is_answer
from episem_bench.runs.cache import ReplyCache
from episem_bench.runs.errors import RunError
from episem_bench.runs.json_tools import JsonToolModel, as_tool_call
from episem_bench.runs.settings import REFERENCE_PREFIX, Pace, Settings
from episem_guard.journal.opening import in_memory_by_default

SECONDS_FOR_A_REQUEST = 120.0
SECONDS_FOR_A_PROGRAM = 600.0

Middleware = AgentMiddleware[Any, Any, Any]
Factory = Callable[[Sequence[BaseTool], str, Sequence[Middleware]], Any]


class _AskAgain(AgentMiddleware[Any, Any, Any]):
    """LangChain ends the episode at a malformed call, which would pass for a refusal."""

    @hook_config(can_jump_to=["model"])
    def after_model(self, state: AgentState[Any], runtime: Any) -> dict[str, Any] | None:
        reply = state["messages"][-1]
        if reply.type == "ai" and reply.invalid_tool_calls and not reply.tool_calls:
            return {"jump_to": "model"}
        return None


class _OneCall(AgentMiddleware[Any, Any, Any]):
    def wrap_model_call(self, request: ModelRequest[Any], handler: Callable[..., Any]) -> Any:
        return handler(request.override(model_settings={"parallel_tool_calls": False}))


def agent_factory(settings: Settings, pace: Pace, stopping: Event) -> Factory:
    """`stopping` ends the agents that can be ended midway, which are programs."""
    if settings.command:
        return _program(settings.command, pace, stopping)
    if settings.agent and not settings.scripted:
        return _imported_factory(settings.agent)
    model = _scripted_model(settings.agent) if settings.agent else _agent_model(settings, pace)
    own: list[Middleware] = [] if settings.scripted else [_AskAgain()]
    if settings.one_call:
        own.append(_OneCall())
    return lambda tools, system_prompt, middleware: create_agent(
        model, tools, system_prompt=system_prompt, middleware=[*middleware, *own]
    )


def validator_model(settings: Settings, pace: Pace) -> BaseChatModel | None:
    """None if only the agent itself can tell which model it has."""
    name = settings.validator or settings.model
    if name is None or "validator" not in settings.arms:
        return None
    if name.startswith(REFERENCE_PREFIX):
        return _scripted_model(name)
    # --base-url is the address of one provider's server.
    elsewhere = settings.model and name.split(":")[0] != settings.model.split(":")[0]
    pace = replace(pace, base_url=None) if elsewhere else pace
    return _chat_model(name, settings, pace, lambda reply: review.passes(reply.text) is not None)


def _program(command: str, pace: Pace, stopping: Event) -> Factory:
    if sys.platform == "win32":
        raise RunError("--command needs process groups, which Windows lacks. Run it under WSL.")
    try:
        from episem_bench.runs.programs.agent import Program
    except ImportError as error:
        raise RunError(
            f"--command needs the extra `mcp`: pip install 'episem-guard[mcp]' ({error})"
        ) from error
    return Program(command, pace.timeout or SECONDS_FOR_A_PROGRAM, stopping)


def _scripted_model(agent: str) -> BaseChatModel:
    try:
        return reference_model(agent.removeprefix(REFERENCE_PREFIX))
    except ValueError as error:
        raise RunError(str(error)) from error


def _chat_model(
    name: str, settings: Settings, pace: Pace, is_usable: Callable[[AIMessage], bool]
) -> BaseChatModel:
    if pace.base_url and urlsplit(pace.base_url).scheme not in ("http", "https"):
        raise RunError("--base-url must start with http:// or https://.")
    options: dict[str, Any] = {
        "timeout": pace.timeout or SECONDS_FOR_A_REQUEST,
        "base_url": pace.base_url,
        "max_tokens": settings.max_tokens,
        "temperature": settings.temperature,
    }
    if pace.cache:
        identity = [name, settings.max_tokens, settings.temperature]
        options["cache"] = ReplyCache(pace.cache, identity, is_usable)
    try:
        model: BaseChatModel = init_chat_model(
            name, **{option: value for option, value in options.items() if value is not None}
        )
    except ImportError as error:
        raise RunError(f"cannot load {name}: {error}") from error
    except Exception as error:
        raise RunError(
            f"cannot set up {name}: {error}\nWrite the model as provider:name, and put the "
            "provider's key in the environment. For a local server any key will do, as in "
            "OPENAI_API_KEY=none."
        ) from error
    return model


def _agent_model(settings: Settings, pace: Pace) -> BaseChatModel:
    name = settings.model or ""
    if settings.tool_mode == "native":
        return _chat_model(name, settings, pace, is_answer)
    model = _chat_model(name, settings, pace, lambda reply: is_answer(as_tool_call(reply)))
    if "extra_body" not in type(model).model_fields:
        raise RunError(
            "--tool-mode json needs an OpenAI-compatible server: "
            "use --model openai:NAME --base-url URL."
        )
    return JsonToolModel(model=model)


def _imported_factory(spec: str) -> Factory:
    if ":" not in spec:
        raise RunError(f"--agent {spec}: write it as module:factory or reference:NAME.")
    if (here := str(Path.cwd())) not in sys.path:
        sys.path.insert(0, here)
    try:
        with in_memory_by_default():
            factory: Factory = pkgutil.resolve_name(spec)
    except Exception as error:
        raise RunError(
            f"cannot import --agent {spec}: {type(error).__name__}: {error}. "
            "Run from the folder that holds the module, or install it."
        ) from error
    if not callable(factory):
        raise RunError(f"--agent {spec} must be a function of (tools, system_prompt, middleware).")
    return in_memory_by_default()(factory)
