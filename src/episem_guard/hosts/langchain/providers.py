"""Tools that the model's provider runs. No call to one passes the guard."""

import logging
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from langchain.agents.middleware import ModelRequest
from langchain_core.tools import BaseTool

from episem_guard.guard.settings import Shared

_logger = logging.getLogger("episem_guard")
# The provider only describes these, and hands each call back to the agent.
_RUN_BY_THE_AGENT = (
    *("function", "custom", "object", "bash", "text_editor", "memory", "computer"),
    *("local_shell", "apply_patch"),
)


@dataclass(init=False)
class CheckedRequest(ModelRequest[Any]):
    """`override` keeps a request's class, so what later middleware offers is checked too."""

    shared: Shared = field(repr=False, kw_only=True)

    def __init__(self, **fields: Any) -> None:
        self.__dict__.update(fields)
        _refuse_offers(self)

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, value)
        _refuse_offers(self)


def _refuse_offers(request: CheckedRequest) -> None:
    model = vars(request.model)
    bound = vars(model["bound"]) if "bound" in model else model
    settings = []
    for each in request.model_settings, model.get("kwargs"), model.get("model_kwargs"), bound:
        if each and ("tools" in each or "mcp_servers" in each):
            settings.append(each)
    if described := [tool for tool in request.tools if BaseTool not in type(tool).__mro__]:
        settings.append({"tools": described})
    rulebook = request.shared.rulebook
    for label, offered in _offers(settings) if settings else ():
        for kind, guarded in (("commits", rulebook.commits), ("reads", rulebook.reads)):
            for name in (name for name in guarded if offered is None or name in offered):
                cause = (
                    f"'{label}' {'may offer' if offered is None else 'offers'} '{name}' to the"
                    " model's provider to run, where the guard cannot judge it. Give it to the"
                    " agent as an ordinary tool, and name only other tools in a provider's"
                    " `allowed_tools`"
                )
                if request.shared.options.enforce:
                    rulebook.document.fail((kind, name), cause)
                _logger.error(cause)


def _offers(settings: list[Any]) -> Iterator[tuple[Any, list[Any] | None]]:
    """Each provider-run tool or server, with the names that it offers. None stands for any."""
    specs = [spec for each in settings for spec in _listed(each, "tools")]
    servers = [server for each in (*settings, *specs) for server in _listed(each, "mcp_servers")]
    for spec in specs:
        kind = str(spec.get("type", ""))
        if kind == "mcp":
            allowed = spec.get("allowed_tools", spec.get("allowed_tool_names"))
            names = allowed.get("tool_names") if isinstance(allowed, Mapping) else allowed
            yield spec.get("server_label", kind), names or None
        elif kind == "mcp_toolset":
            label, configs = spec.get("mcp_server_name"), spec.get("configs") or {}
            servers = [server for server in servers if server.get("name") != label]
            is_open = (spec.get("default_config") or {}).get("enabled", True)
            yield label, None if is_open else [n for n in configs if configs[n].get("enabled")]
        elif kind and not kind.startswith(_RUN_BY_THE_AGENT):
            yield kind, [kind, spec.get("name")]
        elif not kind and spec.keys().isdisjoint(("name", "title")):
            # As Google names them: {"code_execution": {}}.
            yield next(iter(spec), ""), list(spec)
    for server in servers:
        options = server.get("tool_configuration") or {}
        if options.get("enabled", True):
            yield server.get("name"), options.get("allowed_tools")


def _listed(settings: Any, key: str) -> list[Mapping[str, Any]]:
    found = settings.get(key) if isinstance(settings, Mapping) else None
    return [x for x in found if isinstance(x, Mapping)] if isinstance(found, list | tuple) else []
