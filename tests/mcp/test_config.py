"""Reading an `mcpServers` file."""

import json
from pathlib import Path

import pytest

from episem_guard.hosts.mcp.config import ServerError, from_command, from_file

LOCAL = {"command": "npx", "args": ["-y", "server", "/données"], "env": {"PORT": 80}}


@pytest.fixture
def read(tmp_path, monkeypatch):
    def read(text, name="servers.json"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(text.encode())
        return from_file(tmp_path / name)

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


def test_comments_are_left_out_and_nothing_else_is(read):
    servers = read(
        r"""{"mcpServers": {
            // "old": {"command": "old"},
            "db": {"command": "db", /* keep */ "args": ["--read-only", "a//b", "C:\\/*x*/",],},
        }} // the end"""
    )
    assert {name: s.args for name, s in servers.items()} == {
        "db": ["--read-only", "a//b", "C:\\/*x*/"]
    }


@pytest.mark.parametrize("folder", [".vscode", ".cursor"])
def test_a_workspaces_file_as_its_editor_reads_it(read, tmp_path, monkeypatch, folder):
    monkeypatch.chdir("/")
    monkeypatch.setenv("SET", "yes")
    monkeypatch.delenv("MODE", raising=False)
    (tmp_path / ".env").write_text('\ufeff# keys\r\nexport KEY="a b"\r\nLEVEL=1\r\nGONE=1\r\n')
    words = ["${MODE:-live}", "${SET:-no}", "${env:SET}", "${workspaceFolder}${/}a", "${userHome}"]
    env = {"LEVEL": 2, "GONE": None, "DEBUG": True}
    entry = {"command": "~/run", "args": words, "envFile": ".env", "env": env}
    text = file_of(a=entry, b=LOCAL | {"cwd": "~"}, c={"enabled": False, "cwd": "${input:x}"})
    a, b = read(text, f"{folder}/mcp.json").values()
    assert a.args == ["live", "yes", "yes", str(tmp_path / "a"), str(Path.home())]
    assert a.env == {"KEY": "a b", "LEVEL": "2", "DEBUG": "true"}
    assert (a.command, a.cwd, b.cwd) == (f"{Path.home()}/run", str(tmp_path), str(Path.home()))


def test_the_servers_in_the_settings_of_vs_code(read):
    servers = {"files": {"type": "stdio", "command": "npx", "args": ["~/work"]}}
    for settings in ({"mcp": {"servers": servers}}, {"mcp.servers": servers}):
        assert read(json.dumps(settings))["files"].args == [f"{Path.home()}/work"]


def test_an_address_implies_sse_only_where_no_type_is_given(read):
    url = "http://localhost/sse/"
    servers = read(file_of(a={"url": url}, b={"url": url, "type": "http"}))
    assert [server.is_sse for server in servers.values()] == [True, False]


def test_a_server_gets_none_of_the_guards_variables(monkeypatch):
    own = ["EPISEM_JOURNAL", "OTEL_EXPORTER_OTLP_HEADERS", "PGPASSWORD"]
    for name in [*own, "API_KEY"]:
        monkeypatch.setenv(name, "secret")
    env = from_command(["server"], ["PGPASSWORD"])["server"].env
    assert env.keys() & {*own, "API_KEY"} == {"API_KEY"}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (file_of(a=LOCAL | {"args": ["${NEVER_SET}"]}), r":5: mcpServers.a.args: .* NEVER_SET is"),
        (file_of(a=LOCAL | {"env": {"K": "${input:key}"}}), r"cannot fill in \$\{input:key\}"),
        (file_of(a=LOCAL | {"cwd": "${workspaceFolder}"}), "outside a workspace"),
        (file_of(a=LOCAL | {"envFile": "absent.env"}), "envFile: absent.env: cannot read"),
        (file_of(a=LOCAL | {"sandboxEnabled": True}), "sandboxEnabled: the proxy has no sandbox"),
        (file_of(a={"url": "http://localhost", "oauth": {}}), "oauth: the proxy does not log in"),
        (file_of(a={"url": "unix:///run/a.sock"}), "must start with http"),
        (file_of(a=LOCAL | {"disable": True}), "Did you mean 'disabled'"),
        (file_of(a=LOCAL | {"disabled": "false"}), "true or false"),
        ('{"mcpServers": {"a": {"args": [],\n"args": []}}}', ":2: args: this key stands twice"),
        ('{"mcpServers": {}, "servers": {}}', "also has 'mcpServers'"),
        ('{"projects": {"/a": {"mcpServers": {"a": {}}}}}', "differ by project"),
        ('{ /* one\ntwo */\n"mcpServers": {"a": {"cwd": "C:\\Users"}}}', ":3: not valid JSON"),
        ("\r\n", "'mcpServers' is missing"),
        (file_of(a={"url": "http://localhost", "headers": {"K": "a\xa0b"}}), r"K: .* U\+00A0"),
        (file_of(a=LOCAL | {"disabledTools": [], "excludeTools": ["rm"]}), "another name for"),
        ("[" * 10_000, "nested too deeply"),
        ("{}", "'mcpServers' is missing"),
        (file_of(), "no server is enabled"),
        (file_of(a={"args": []}), "either a 'command' or a 'url'"),
        (file_of(a={"command": "npx", "args": "-y server"}), "servers.json:5: mcpServers.a.args"),
        (file_of(a={"url": "ws://localhost", "type": "ws"}), "mcpServers.a.type"),
        (file_of(a={"command": "e", "args": ["proxy", "--config", "servers.json"]}), "for ever"),
    ],
    ids=lambda value: value[-30:],
)
def test_a_file_that_cannot_be_used_gets_a_message(read, text, cause):
    with pytest.raises(ServerError, match=cause):
        read(text)
