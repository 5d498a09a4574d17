"""Which servers to reach: those of an `mcpServers` file, or the one that a command starts."""

import os
import re
from pathlib import Path
from typing import Literal, Self

from pydantic import AliasChoices, BaseModel, ConfigDict, Field, model_validator

from episem_guard.policy.document import Document, read_text
from episem_guard.policy.errors import PolicyError

_VARIABLE = re.compile(r"\$\{(?:env:)?(\w+)\}")


class ServerError(Exception):
    """A server cannot be used. The message gives the cause and the fix."""


class ServerConfig(BaseModel):
    """One entry. Keys that only some client understands are ignored."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    command: str | None = None
    args: list[str] = []
    env: dict[str, str] = {}
    cwd: str | None = None
    url: str | None = Field(
        default=None, validation_alias=AliasChoices("url", "serverUrl", "httpUrl")
    )
    headers: dict[str, str] = {}
    type: Literal[
        "stdio", "http", "streamable-http", "streamable_http", "streamableHttp", "sse"
    ] = Field(default="http", validation_alias=AliasChoices("type", "transport"))
    prefix: str = ""
    disabled: bool = False

    @model_validator(mode="after")
    def _is_local_or_remote(self) -> Self:
        if bool(self.command) == bool(self.url):
            raise ValueError("give a server either a 'command' or a 'url'")
        return self


class _File(BaseModel):
    servers: dict[str, ServerConfig] = Field(validation_alias=AliasChoices("mcpServers", "servers"))


def from_command(words: list[str]) -> dict[str, ServerConfig]:
    # The client set this process's environment for the server that it stands in front of.
    config = ServerConfig(command=words[0], args=words[1:], env=dict(os.environ))
    return {Path(words[0]).name: config}


def from_file(path: Path) -> dict[str, ServerConfig]:
    try:
        entries = Document(read_text(path), str(path)).validate(_File).servers
    except PolicyError as error:
        raise ServerError(str(error)) from None
    servers = {name: _expanded(entry) for name, entry in entries.items() if not entry.disabled}
    if not servers:
        raise ServerError(f"{path}: no server is enabled; add one under 'mcpServers'")
    for name, server in servers.items():
        if "proxy" in server.args and any(_names(word, path) for word in server.args):
            raise ServerError(
                f"{path}: '{name}' is a proxy in front of this same file, so it would start "
                "itself for ever. List the servers behind the proxy in a file of their own"
            )
    return servers


def _names(word: str, path: Path) -> bool:
    return os.path.realpath(word.removeprefix("--config=")) == os.path.realpath(path)


def _expanded(entry: ServerConfig) -> ServerConfig:
    """`${NAME}` is that environment variable, so that a file need hold no secret."""

    def expand(text: str) -> str:
        return _VARIABLE.sub(lambda found: os.environ.get(found[1], found[0]), text)

    return entry.model_copy(
        update={
            "command": entry.command and expand(entry.command),
            "url": entry.url and expand(entry.url),
            "args": [expand(word) for word in entry.args],
            "env": {key: expand(value) for key, value in entry.env.items()},
            "headers": {key: expand(value) for key, value in entry.headers.items()},
        }
    )
