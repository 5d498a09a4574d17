"""Reading an `mcpServers` file."""

import json

import pytest

from episem_guard.hosts.mcp.config import ServerError, from_file

LOCAL = {"command": "npx", "args": ["-y", "server", "/données"], "env": {"PORT": 80}}


@pytest.fixture
def read(tmp_path, monkeypatch):
    def read(text):
        (tmp_path / "servers.json").write_bytes(text.encode())
        return from_file(tmp_path / "servers.json")

    monkeypatch.chdir(tmp_path)
    return read


def file_of(key="mcpServers", **servers):
    return json.dumps({key: servers, "theme": "dark"}, indent="\t", ensure_ascii=False)


def test_a_file_as_clients_save_it(read):
    plain = read(file_of(files=LOCAL))
    assert (plain["files"].args[2], plain["files"].env) == ("/données", {"PORT": "80"})
    assert read("\ufeff" + file_of(files=LOCAL).replace("\n", "\r\n")) == plain
    assert read(file_of("servers", files={**LOCAL, "autoApprove": []})) == plain


def test_variables_are_taken_from_the_environment(read, monkeypatch):
    monkeypatch.setenv("TOKEN", "secret")
    remote = {"url": "http://localhost/mcp", "headers": {"Authorization": "Bearer ${TOKEN}"}}
    assert read(file_of(a=remote))["a"].headers == {"Authorization": "Bearer secret"}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("{}", "'mcpServers' is missing"),
        (file_of(), "no server is enabled"),
        (file_of(a={"args": []}), "either a 'command' or a 'url'"),
        (file_of(a={"command": "npx", "args": "-y server"}), "servers.json:5: mcpServers.a.args"),
        (file_of(a={"url": "ws://localhost", "type": "ws"}), "mcpServers.a.type"),
        (file_of(a={"command": "e", "args": ["proxy", "--config", "servers.json"]}), "for ever"),
    ],
)
def test_a_file_that_cannot_be_used_gets_a_message(read, text, cause):
    with pytest.raises(ServerError, match=cause):
        read(text)
