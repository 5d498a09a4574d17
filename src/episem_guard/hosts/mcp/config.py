"""Which servers to reach: those of an `mcpServers` file, or the one that a command starts."""

import io
import os
import re
from collections import Counter
from collections.abc import Collection, Mapping
from difflib import get_close_matches
from itertools import pairwise
from pathlib import Path
from typing import Any, Literal, NoReturn, Self
from urllib.parse import urlsplit

import jsonc
from dotenv.parser import parse_stream
from pydantic import AliasChoices, BaseModel, Field, JsonValue, ValidationError, model_validator

from episem_guard.policy.document import Location, read_text
from episem_guard.policy.errors import PolicyError

_Transport = Literal[
    "stdio", "local", "http", "streamable-http", "streamable_http", "streamableHttp", "sse"
]

_OWN_VARIABLES = ("EPISEM_", "OTEL_")
"""They configure the guard, and may hold the password of its journal or of its collector."""
_SECTIONS = (("mcpServers",), ("servers",), ("mcp", "servers"), ("mcp.servers",))
_VARIABLE = re.compile(r"\$\{([^}]*)\}")
_ENVIRONMENT = re.compile(r"(?:env:)?(\w+)(?::-(.*))?", re.DOTALL)
_NO_LOGIN = "the proxy does not log in to a server; give it a token under 'headers'"
_UNSUPPORTED = {
    "sandboxEnabled": "the proxy has no sandbox; start the server in a container instead",
    **dict.fromkeys(["oauth", "auth", "authProviderType", "headersHelper"], _NO_LOGIN),
}
"""Keys that a client acts on, and without which the server would not be the same."""


class ServerError(Exception):
    """A server cannot be used. The message gives the cause and the fix."""


def _named(*names: str, default: Any = None) -> Any:
    return Field(default=default, validation_alias=AliasChoices(*names))


class ServerConfig(BaseModel, coerce_numbers_to_str=True):
    """One entry. Keys that only change how some client shows a server are ignored."""

    command: str | None = None
    args: list[str] = []
    env: dict[str, str] = {}
    cwd: str | None = None
    url: str | None = _named("url", "serverUrl", "httpUrl")
    headers: dict[str, str] = {}
    type: _Transport | None = _named("type", "transport", "transportType")
    prefix: str = ""
    only: list[str] = _named("enabledTools", "includeTools", "allowedTools", "tools", default=["*"])
    without: list[str] = _named("disabledTools", "excludeTools", default=[])

    @model_validator(mode="after")
    def _is_local_or_remote(self) -> Self:
        if bool(self.command) == bool(self.url):
            raise ValueError("give a server either a 'command' or a 'url'")
        if self.url and not self.url.lower().startswith(("http://", "https://")):
            raise ValueError("its 'url' must start with http:// or https://")
        return self

    @property
    def is_sse(self) -> bool:
        implied = "sse" if urlsplit(self.url or "").path.rstrip("/").endswith("/sse") else None
        return bool(self.url) and (self.type or implied) == "sse"

    def enables(self, tool: str) -> bool:
        return tool not in self.without and ("*" in self.only or tool in self.only)


_SYNONYMS = [
    [str(name) for name in field.validation_alias.choices]
    for field in ServerConfig.model_fields.values()
    if isinstance(field.validation_alias, AliasChoices)
]
_KEYS = [
    *("disabled", "enabled", "envFile", "command", "args", "env", "cwd", "headers", "prefix"),
    *(name for names in _SYNONYMS for name in names),
]


def from_command(words: list[str], secrets: Collection[str] = ()) -> dict[str, ServerConfig]:
    """The server gets this process's environment, which the client set for it, but no `secrets`."""
    env = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(_OWN_VARIABLES) and name not in secrets
    }
    return {Path(words[0]).name: ServerConfig(command=words[0], args=words[1:], env=env)}


def from_file(path: Path) -> dict[str, ServerConfig]:
    """The enabled servers of a file of Claude Desktop, Claude Code, Cursor or VS Code."""
    try:
        return _File(path).servers()
    except PolicyError as error:
        raise ServerError(str(error)) from None


class _File:
    def __init__(self, path: Path) -> None:
        self._path, self._text = path, read_text(path)
        self._workspace = _workspace_of(path.absolute())

    def servers(self) -> dict[str, ServerConfig]:
        section, entries = self._section(self._parsed())
        servers = {
            name: self._server((*section, name), entry)
            for name, entry in entries.items()
            if self._is_enabled((*section, name), entry)
        }
        if not servers:
            self._fail((), f"no server is enabled; add one under '{'.'.join(section)}'")
        return servers

    def _parsed(self) -> Any:
        def once_each(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
            for key, count in Counter(key for key, _ in pairs).items():
                if count > 1:
                    self._fail((key, key), "this key stands twice; keep one", name=key)
            return dict(pairs)

        try:
            return jsonc.loads(
                self._text if self._text.strip() else "{}", object_pairs_hook=once_each
            )
        except jsonc.JSONDecodeError as error:
            # Its position is in the text without comments, and they are all that is missing.
            rest = iter(enumerate(self._text))
            for wanted in error.doc[: error.pos + 1]:
                position = next((at for at, each in rest if each == wanted), len(self._text))
            line = self._text.count("\n", 0, position) + 1
            cause = f"not valid JSON, here or a little later: {error.msg}"
            raise PolicyError(cause, str(self._path), line) from None
        except (RecursionError, ValueError) as error:
            if isinstance(error, PolicyError):
                raise
            self._fail((), "not valid JSON: it is nested too deeply, or a number is too long")

    def _section(self, data: Any) -> tuple[tuple[str, ...], dict[str, Any]]:
        projects = _at(data, ("projects",))
        for folder, project in projects.items() if isinstance(projects, dict) else ():
            if _at(project, ("mcpServers",)) or _at(project, ("disabledMcpServers",)):
                fix = "copy the servers that the proxy is to front into a file of their own"
                self._fail(("projects", folder), f"the servers differ by project; {fix}")
        found = [(keys, held) for keys in _SECTIONS if (held := _at(data, keys)) is not None]
        if not found:
            self._fail((), "the key 'mcpServers' is missing; add it")
        section, entries = found[-1]
        if len(found) > 1:
            self._fail(section, f"the file also has '{'.'.join(found[0][0])}'; keep one of them")
        if not isinstance(entries, dict):
            self._fail(section, "this should be an object, with a key for each server")
        return section, entries

    def _is_enabled(self, where: Location, entry: Any) -> bool:
        if not isinstance(entry, dict):
            self._fail(where, "this should be an object with a 'command' or a 'url'")
        for key in ("enabled", "disabled"):
            if type(entry.get(key, True)) is not bool:
                self._fail((*where, key), "this should be true or false, without quotes")
        return entry.get("enabled", True) and not entry.get("disabled", False)

    def _server(self, where: Location, entry: dict[str, Any]) -> ServerConfig:
        for key, value in entry.items():
            if key in _UNSUPPORTED and value not in (False, None):
                self._fail((*where, key), _UNSUPPORTED[key])
            if key not in _KEYS and (meant := get_close_matches(key.strip(), _KEYS, 1, 0.8)):
                self._fail((*where, key), f"unknown key '{key}'. Did you mean '{meant[0]}'?")
        for names in _SYNONYMS:
            for one, other in pairwise(name for name in names if name in entry):
                if entry[one] != entry[other]:
                    self._fail((*where, other), f"this is another name for '{one}'; keep one")
        given = {k: self._expanded((*where, k), v) for k, v in entry.items() if k in _KEYS}
        if isinstance(env := given.get("env") or {}, dict):
            env = self._env_file((*where, "envFile"), given.get("envFile")) | env
            env = {
                k: str(v).lower() if type(v) is bool else v for k, v in env.items() if v is not None
            }
        try:
            server = ServerConfig.model_validate(given | {"env": env})
        except ValidationError as error:
            first = error.errors()[0]
            cause = first["msg"].removeprefix("Value error, ").replace("Input", "this")
            self._fail((*where, *first["loc"]), cause)
        for name, value in server.headers.items():
            if found := re.search(r"[^ -~\t]", name + value):
                cause = f"a header cannot hold the character U+{ord(found[0]):04X}; type it again"
                self._fail((*where, "headers", name), cause)
        if "proxy" in server.args and any(_names(word, self._path) for word in server.args):
            self._fail(
                where,
                "this is a proxy in front of this same file, so it would start itself for ever."
                " List the servers behind the proxy in a file of their own",
            )
        return self._located(server, is_of_vs_code=where[0] != "mcpServers")

    def _located(self, server: ServerConfig, *, is_of_vs_code: bool) -> ServerConfig:
        """With `~` for the home folder, and started in the workspace, as editors do."""
        folder = self._within(server.cwd) if server.cwd else self._workspace
        found = {
            "command": server.command and _untilded(server.command),
            "args": [_untilded(word) for word in server.args] if is_of_vs_code else server.args,
            "cwd": folder and str(folder),
        }
        return server.model_copy(update=found)

    def _within(self, name: str) -> Path:
        return (self._workspace or Path()) / _untilded(name)

    def _env_file(self, where: Location, name: Any) -> dict[str, Any]:
        if name is None:
            return {}
        try:
            lines = list(parse_stream(io.StringIO(read_text(self._within(str(name))))))
        except PolicyError as error:
            self._fail(where, str(error))
        for line in lines:
            if line.error:
                self._fail(where, f"line {line.original.line} of {name} is not NAME=value")
        return {line.key: line.value for line in lines if line.key}

    def _expanded(self, where: Location, value: JsonValue) -> Any:
        if isinstance(value, dict):
            return {key: self._expanded((*where, key), each) for key, each in value.items()}
        if isinstance(value, list):
            return [self._expanded(where, each) for each in value]
        if isinstance(value, str):
            return _VARIABLE.sub(lambda found: self._variable(where, found[1]), value)
        return value

    def _variable(self, where: Location, name: str) -> str:
        known = {"userHome": str(Path.home()), "pathSeparator": os.sep, "/": os.sep}
        if folder := self._workspace:
            known |= dict.fromkeys(["workspaceFolder", "workspaceRoot"], str(folder))
            known["workspaceFolderBasename"] = folder.name
        if name in known:
            return known[name]
        if name.startswith(("workspaceFolder", "workspaceRoot")):
            self._fail(where, f"${{{name}}} has no value outside a workspace; write the folder")
        if "${" in name or not (found := _ENVIRONMENT.fullmatch(name)):
            fix = "use an environment variable, as ${NAME} or ${NAME:-default}"
            self._fail(where, f"the proxy cannot fill in ${{{name}}}; {fix}")
        variable, default = found.groups()
        value = os.environ.get(variable) if default is None else os.environ.get(variable) or default
        if value is None:
            fix = f"set it for the proxy, or write ${{{variable}:-default}}"
            self._fail(where, f"the environment variable {variable} is not set; {fix}")
        return value

    def _fail(self, where: Location, cause: str, name: str | None = None) -> NoReturn:
        position = 0
        for key in where:
            found = re.compile(rf'"{re.escape(str(key))}"\s*:').search(self._text, position)
            position = found.end() if found else position
        name = name or ".".join(map(str, where))
        line = self._text.count("\n", 0, position) + 1
        raise PolicyError(f"{name}: {cause}" if name else cause, str(self._path), line)


def _workspace_of(path: Path) -> Path | None:
    """The project that the file belongs to, by where its client keeps it."""
    if path.name == ".mcp.json":
        return path.parent
    is_in_project = path.parent.name in (".vscode", ".cursor") and path.parent.parent != Path.home()
    return path.parent.parent if is_in_project else None


def _at(data: Any, keys: tuple[str, ...]) -> Any:
    for key in keys:
        data = data.get(key) if isinstance(data, Mapping) else None
    return data


def _untilded(word: str) -> str:
    return str(Path.home()) + word[1:] if word == "~" or word[:2] in ("~/", "~\\") else word


def _names(word: str, path: Path) -> bool:
    return os.path.realpath(word.removeprefix("--config=")) == os.path.realpath(path)
