"""`episem-guard proxy --listen`, with real tokens and real clients on loopback."""

import asyncio
import doctest
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from contextlib import AsyncExitStack, contextmanager
from functools import partial
from http.server import BaseHTTPRequestHandler, HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path
from threading import Thread

import pytest

pytest.importorskip("mcp.server.mcpserver", reason="the proxy itself needs SDK 2")

import jwt
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest
from typer.testing import CliRunner

from bench.faults.listening import (
    AUDIENCE,
    ISSUER,
    Issuer,
    client_of,
    http_client,
    listening_proxy,
)
from episem_guard.cli.main import app
from episem_guard.hosts.mcp import listen, tokens
from episem_guard.hosts.mcp.requester import CALL_ID
from tests.mcp.clients import YES, Person, free_port, said, until
from tests.mcp.conftest import Odd
from tests.project.pages import DOCS, blocks_of

POLICY = """
version: 2
name: team
facts:
  order:
    of: {id: string}
    schema: {type: object, required: [owner]}
    read_by: agent
    max_age: 1h
    from: [{tool: get_order, value: result}]
reads:
  get_order: {rules: {own: "args.id.startsWith(context.user + '-')"}}
commits:
  pay:
    scope: context.claims.team
    changes: []
    confirm:
      - {by: user, when: args.amount == 7 || args.amount == 9}
      - {when: args.amount == 8 || args.amount == 9}
    rules: {budget: "sum(history.pay.map(p, p.args.amount) + [args.amount]) <= 100"}
  cut: {rules: {seen: "order(context.user + '-1').owner == context.user"}}
unguarded: [get_balance, ask, touch, "resource:docs://*"]
"""
OPENING = {"protocolVersion": "2025-11-25", "capabilities": {}}
OPENING["clientInfo"] = {"name": "by hand", "version": "1"}
INITIALIZE = {"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": OPENING}
both_protocols = pytest.mark.parametrize("mode", ["legacy", "auto"])


class Team:
    def __init__(self, folder, **options):
        self.folder, self.odd, self.issuer = folder, Odd(folder / "odd"), Issuer(folder / "keys")
        self.policy, self.journal = folder / "team.yaml", f"sqlite:///{folder / 'journal.db'}"
        self.policy.write_text(POLICY)
        words = self.policy, "--journal", self.journal, *self.issuer.options
        self.proxy = listening_proxy(*words, "--", *self.odd.command, **options)

    def client(self, user, team=None, **options):
        return client_of(self.proxy.url, self.issuer.token(user, team=team or user), **options)

    async def post(self, token, body=INITIALIZE, **headers):
        async with http_client(token) as http:
            return await http.post(self.proxy.url, json=body, headers=headers)

    def command(self, *words):
        return CliRunner().invoke(app, [*words, "--journal", self.journal])


@contextmanager
def serving(handler, port=0):
    with HTTPServer(("127.0.0.1", port), handler) as server:
        Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


@pytest.fixture(scope="module")
def team(tmp_path_factory):
    with (team := Team(tmp_path_factory.mktemp("team"))).proxy:
        yield team


async def test_a_bad_token_gets_a_401_that_says_where_to_log_in(team, tmp_path):
    good, forger = team.issuer.token, Issuer(tmp_path / "keys")
    forger.name = team.issuer.name
    claims = jwt.decode(good("al"), options={"verify_signature": False})
    bad = [
        *(None, "junk", forger.token("al"), good(None), good(""), good(7)),
        *(good("al", exp=time.time() - 2), good("al", exp=None), good("al", nbf=time.time() + 99)),
        *(good("al", aud="other"), good("al", aud=None), good("al", iss=ISSUER[:-1])),
        jwt.encode(claims, None, "none", {"kid": forger.name}),
        jwt.encode(claims, "a secret of at least thirty-two bytes", "HS256", {"kid": forger.name}),
    ]
    for token in bad:
        refusal = await team.post(token)
        assert refusal.status_code == 401, token
        assert ("invalid_token" in refusal.headers["www-authenticate"]) == (token is not None)
    async with http_client() as http:
        address = refusal.headers["www-authenticate"].split('resource_metadata="')[1].rstrip('"')
        about = (await http.get(address)).json()
        assert (about["resource"], about["authorization_servers"]) == (team.proxy.url, [ISSUER])
        assert (await http.get(team.proxy.url.replace("/mcp", "/healthz"))).text == "ok"
    assert (await team.post(good("al", aud=["other", AUDIENCE]))).status_code == 200


async def test_keys_rotate_and_an_outage_lets_nobody_new_in(tmp_path, monkeypatch):
    monkeypatch.setattr(tokens, "_PAUSE", 0)
    issuer = Issuer(tmp_path / "keys")
    verify = tokens.Verifier(str(issuer.file), ISSUER, AUDIENCE).verify_token
    assert (await verify(old := issuer.token("al"))).subject == "al"
    issuer.rotate()
    assert await verify(issuer.token("al")) and not await verify(old)
    issuer.file.rename(tmp_path / "away")
    assert not await verify(issuer.token("bo")) and await verify(issuer.token("al"))
    (tmp_path / "away").rename(issuer.file)
    assert await verify(issuer.token("bo"))
    issuer.file.write_text('{"keys": []}')
    assert not await verify(issuer.token("cy")) and not await verify(issuer.token("al"))


async def test_a_token_that_has_passed_is_refused_once_it_expires_or_its_key_is_gone(
    tmp_path, monkeypatch
):
    issuer = Issuer(tmp_path / "keys")
    monkeypatch.setattr(tokens, "_PAUSE", 0)
    monkeypatch.setattr(tokens, "_CLOCK_SKEW", 60)
    verify = tokens.Verifier(str(issuer.file), ISSUER, AUDIENCE).verify_token
    lasting, late = issuer.token("al"), issuer.token("al", exp=time.time() - 1)
    assert await verify(lasting) and await verify(late)
    monkeypatch.setattr(tokens, "_CLOCK_SKEW", 0)
    issuer.rotate()
    assert not await verify(late)
    monkeypatch.setattr(tokens, "_FRESH", 0)
    assert not await verify(lasting)


@pytest.mark.filterwarnings("ignore:The roots capability is deprecated")
async def test_nothing_reaches_a_server_while_the_keys_are_away_and_no_token_ever(odd, tmp_path):
    async def roots(context):
        raise AssertionError("a team's proxy asks nobody for roots")

    issuer, port, requests = Issuer(tmp_path / "keys"), free_port(), odd.folder / "requests"
    (tmp_path / "p.yaml").write_text(POLICY)
    words = ["p.yaml", "--config", "s.json", "--jwks", f"http://127.0.0.1:{port}/keys"]
    token, files = issuer.token("al"), partial(SimpleHTTPRequestHandler, directory=tmp_path)
    async with odd.remote():
        (tmp_path / "s.json").write_text(json.dumps({"mcpServers": {"odd": odd.entry}}))
        with listening_proxy(*words, *issuer.options[2:], cwd=tmp_path) as proxy:
            before = requests.read_text()
            async with http_client(token) as http:
                assert (await http.post(proxy.url, json=INITIALIZE)).status_code == 401
            assert requests.read_text() == before
            with serving(files, port):
                async with client_of(proxy.url, token, list_roots_callback=roots) as client:
                    assert await said(client, "get_balance") == "100"
    sent = requests.read_text().lower()
    assert "get_balance" in sent and not re.search(f"authorization|roots|{token.lower()}", sent)


async def test_without_tokens_loopback_is_one_conversation(odd, tmp_path):
    (tmp_path / "p.yaml").write_text(
        "{version: 2, name: p, commits: {pay: {rules: {once: size(history.pay) == 0}}}}"
    )
    with listening_proxy("p.yaml", "--", *odd.command, cwd=tmp_path) as proxy:
        for mode, expected in (("legacy", "paid"), ("auto", "Verdict: deny")):
            async with client_of(proxy.url, None, mode=mode) as client:
                assert expected in await said(client, "pay", amount=1)
        async with http_client() as http:
            page = {"origin": "https://other.example"}
            assert (await http.post(proxy.url, json=INITIALIZE, headers=page)).status_code == 403


async def test_a_user_with_too_many_open_requests_holds_up_nobody_else(team):
    token = team.issuer.token("greedy")
    meta = {"protocolVersion": "2026-07-28", "clientCapabilities": {}}
    params = {"_meta": {f"io.modelcontextprotocol/{k}": v for k, v in meta.items()}}
    params["notifications"] = {"toolsListChanged": True}
    body = {"jsonrpc": "2.0", "id": 1, "method": "subscriptions/listen", "params": params}
    headers = {"mcp-protocol-version": "2026-07-28", "mcp-method": body["method"]}
    async with http_client(token) as http, AsyncExitStack() as streams:
        for _ in range(listen.MAX_REQUESTS_EACH):
            stream = http.stream("POST", team.proxy.url, json=body, headers=headers)
            assert (await streams.enter_async_context(stream)).status_code == 200
        assert (await team.post(token)).status_code == 429
        assert (await team.post(team.issuer.token("modest"))).status_code == 200


async def test_a_foreign_page_and_a_huge_request_are_refused(team):
    token = team.issuer.token("al")
    assert (await team.post(token, origin="https://evil.example")).status_code == 403
    assert (await team.post(token, origin="http://localhost:1")).status_code == 403
    assert (await team.post(token, host="evil.example")).status_code == 421
    assert (await team.post(token, {"a": "a" * listen.MAX_BODY})).status_code == 413


async def test_a_session_is_its_users_and_their_idle_ones_make_room(team):
    async def open_as(user):
        return (await team.post(team.issuer.token(user))).headers["mcp-session-id"]

    async def status(user, session):
        ping = {"jsonrpc": "2.0", "id": 2, "method": "ping"}
        headers = {"mcp-session-id": session}
        return (await team.post(team.issuer.token(user), ping, **headers)).status_code

    theirs, first = await open_as("quiet"), await open_as("busy")
    assert [await status(user, first) for user in ("busy", "quiet")] == [200, 404]
    for _ in range(listen.MAX_IDLE_SESSIONS_EACH + 1):
        await open_as("busy")
    assert [await status("busy", first), await status("quiet", theirs)] == [404, 200]


@both_protocols
async def test_a_thread_is_one_users_and_a_scope_is_shared(team, mode):
    al, bo, once = f"al_{mode}", f"bo_{mode}", {"meta": {CALL_ID: "1"}}
    async with team.client(al, mode, mode=mode) as client:
        assert al in await said(client, "get_order", id=f"{al}-1")
        assert not (await client.call_tool("pay", {"amount": 60}, **once)).is_error
    async with team.client(bo, mode, mode=mode) as client:
        assert "withheld" in await said(client, "get_order", id=f"{al}-1")
        assert "Verdict: unknown" in await said(client, "cut")
        assert (await client.call_tool("pay", {"amount": 60}, **once)).is_error
    async with team.client(al, mode, mode=mode) as client:
        assert "Thanks" in await said(client, "cut"), "what they read counts under a new token"
        assert not (await client.call_tool("pay", {"amount": 60}, **once)).is_error
    listed = team.command("receipts", "list", "--json", "--caller", al).stdout.splitlines()
    assert [json.loads(line)["thread_id"] for line in listed] == [f"{ISSUER}#{al}"] * 2


@both_protocols
async def test_the_user_says_yes_and_a_reviewer_answers_from_elsewhere(team, mode):
    def answer(*words):
        lines = map(json.loads, team.command("questions", "list", "--json").stdout.splitlines())
        (question,) = (each for each in lines if each["caller"] == user)
        return team.command("questions", words[0], question["id"], *words[1:]).exit_code

    user, person = f"asker_{mode}", Person("decline", *[YES] * 3)
    async with team.client(user, mode=mode, elicitation_callback=person) as client:
        assert "the user did not agree" in await said(client, "pay", amount=7)
        assert await said(client, "pay", amount=7) == "paid"
        for _ in range(2):
            assert "again" in await said(client, "pay", amount=8)
        assert answer("approve", "--by", user) != 0 == answer("approve", "--by", "boss")
        assert await said(client, "pay", amount=8) == "paid"
        assert "again" in await said(client, "pay", amount=8), "an approval serves once"
        assert answer("reject", "--by", "boss", "--note", "Not twice.") == 0
        assert "Not twice." in await said(client, "pay", amount=8)
        assert len(person.asked) == 2
        assert "again" in await said(client, "pay", amount=9)
        assert answer("approve", "--by", "boss") == 0
        assert await said(client, "pay", amount=9) == "paid"
    assert len(person.asked) == 3


@both_protocols
async def test_a_servers_question_that_could_be_anothers_is_put_to_nobody(team, mode):
    al, bo, gate = Person({}), Person({}), f"gate {mode}"
    async with (
        team.client("al", mode=mode, elicitation_callback=al) as first,
        team.client("bo", mode=mode, elicitation_callback=bo) as second,
    ):
        assert await said(first, "ask", text="Al?") == "accept"
        waiting = asyncio.create_task(said(second, "ask", text=gate, after=gate))
        await until(lambda: f"asking {gate}" in team.odd.log)
        assert await said(first, "ask", text="Al again?") == "cancel"
        team.odd.set(gate)
        assert await waiting == "accept"
    assert (al.asked, bo.asked) == (["Al?"], [gate])


async def test_a_client_cannot_answer_for_a_reviewer(team):
    async with team.client("eager", elicitation_callback=Person()) as client:
        once = {"meta": {CALL_ID: "c"}}
        waiting = (await client.call_tool("pay", {"amount": 8}, **once)).content[0].text
        question = waiting.partition("question ")[2].partition(")")[0]
        answers = {"approval-": {"action": "accept", "content": YES}}
        for state in (f"asked:{question}:c", "c"):
            again = {"input_responses": answers, "request_state": state}
            result = await client.call_tool("pay", {"amount": 8}, **again)
            assert result.content[0].text == waiting


async def test_nobody_can_come_back_to_anothers_question(team):
    options = {"elicitation_callback": Person({})}
    async with team.client("al", **options) as al, team.client("bo", **options) as bo:
        asked = await al.session.call_tool("pay", {"amount": 7}, allow_input_required=True)
        answers = dict.fromkeys(asked.input_requests, {"action": "accept", "content": YES})  # noqa: RUF024
        again = {"input_responses": answers, "request_state": asked.request_state}
        stolen = await bo.session.call_tool(
            "pay", {"amount": 7}, allow_input_required=True, **again
        )
        assert stolen.input_requests
        assert not (await al.call_tool("pay", {"amount": 7}, **again)).is_error


@pytest.mark.filterwarnings("ignore:resources/subscribe is removed")
async def test_a_change_is_told_to_its_subscribers_alone(team):
    def noting(user):
        async def note(message):
            heard.append((user, message.params.uri))

        return {"mode": "legacy", "message_handler": note}

    heard = []
    async with team.client("al", **noting("al")) as al, team.client("bo", **noting("bo")) as bo:
        await al.subscribe_resource("docs://a")
        await bo.subscribe_resource("docs://b")
        for uri in ("docs://a", "docs://b"):
            await said(al, "touch", uri=uri)
        await until(lambda: len(heard) >= 2)
    assert sorted(heard) == [("al", "docs://a"), ("bo", "docs://b")]
    await until(lambda: "resources/unsubscribe docs://a" in team.odd.log)


async def test_a_hang_up_signal_reloads_and_a_stop_finishes_commits(tmp_path):
    async def reload(text, logged):
        team.policy.write_text(text)
        team.proxy.process.send_signal(signal.SIGHUP)
        await until(lambda: logged in log.read_text())

    async def note(message):
        heard.append(message.method)

    heard, log = [], tmp_path / "proxy.log"
    with log.open("w") as errors, (team := Team(tmp_path, stderr=errors)).proxy:
        async with (
            team.client("al", mode="legacy", message_handler=note) as old,
            team.client("bo") as new,
        ):
            await reload(POLICY.replace("  cut:", "  cutt:"), "the old one stays")
            assert await said(old, "pay", amount=1) == "paid"
            team.odd.set("tools", [{"name": "fresh", "inputSchema": {"type": "object"}}])
            await reload(POLICY.replace("[get_balance", "[fresh"), "policy was reloaded")
            await until(lambda: "notifications/tools/list_changed" in heard)
            assert await said(new, "fresh") == "done"

            paying = asyncio.gather(*(said(c, "pay", amount=2, then="wait") for c in (old, new)))
            await until(lambda: team.odd.log.count("waiting") == 2)
            team.proxy.process.terminate()
            await until(lambda: "stopping" in log.read_text())
            assert (await team.post(team.issuer.token("cy"))).status_code == 503
            team.odd.set("go")
            assert await paying == ["paid", "paid"]
            # A client that has not listed the tools does so now, to check the reply.
            assert all([(await client.list_tools()).tools for client in (old, new)])
        await until(lambda: team.proxy.process.poll() is not None)
    assert team.proxy.process.returncode == 0 and "Traceback" not in log.read_text()


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("--listen 0.0.0.0:8000", "without --jwks"),
        ("--listen 8000", "HOST:PORT"),
        ("--listen 127.0.0.1:0 --jwks keys", "together"),
        (f"--jwks keys --issuer {ISSUER} --audience a", "with --listen"),
        (f"--listen 127.0.0.1:0 --jwks absent --issuer {ISSUER} --audience a", "cannot be read"),
        (f"--listen 127.0.0.1:0 --jwks ftp://localhost/k --issuer {ISSUER} --audience a", "https"),
        ("--listen 127.0.0.1:0 --jwks keys --thread t", "their thread"),
    ],
)
def test_a_team_server_that_would_not_be_safe_is_refused(tmp_path, words, cause):
    (policy := tmp_path / "team.yaml").write_text(POLICY)
    result = CliRunner().invoke(app, ["proxy", str(policy), *words.split(), "--", "server"])
    assert result.exit_code == 2 and cause in result.stderr


def test_a_team_works_on_while_a_proxy_is_killed_and_servers_restart(postgres_url):
    if not shutil.which("mcp-server-filesystem"):
        pytest.skip("mcp-server-filesystem is not on the PATH; .ci/servers installs it")
    script = Path(__file__).parents[2] / "bench" / "faults" / "team.py"
    command = [sys.executable, script, "--postgres", postgres_url, "--users=20", "--timeout=8"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    found = json.loads(done.stdout)
    assert min(found[key] for key in ("servers_restarted", "questions", "progress_notices")) > 1


async def test_the_metrics_of_the_manuals_alerts_reach_a_collector(tmp_path):
    class Collector(BaseHTTPRequestHandler):
        def do_POST(self):
            received[self.path] = self.rfile.read(int(self.headers["content-length"]))
            self.send_response(200)
            self.end_headers()

    received = {}
    with serving(Collector) as collector:
        endpoint = {"OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{collector.server_port}"}
        with (team := Team(tmp_path, env=os.environ | endpoint)).proxy:
            async with team.client("al") as client:
                for arguments in ({"amount": 101}, {"amount": 8}, {"amount": 1, "then": "die"}):
                    await client.call_tool("pay", arguments)
                await client.call_tool("environment")
    exported = ExportMetricsServiceRequest.FromString(received["/v1/metrics"])
    points = {
        (metric.name, *sorted(pair.value.string_value for pair in point.attributes)): point.as_int
        for metric in exported.resource_metrics[0].scope_metrics[0].metrics
        for point in (*metric.sum.data_points, *metric.gauge.data_points)
    }
    assert points == {
        ("episem.commits", "allow", "enforce", "in_doubt", "pay", "team"): 1,
        ("episem.commits", "allow", "enforce", "paused", "pay", "team"): 1,
        ("episem.commits", "deny", "enforce", "pay", "team", "withheld"): 1,
        ("episem.rules.unmet", "budget", "deny", "enforce", "pay", "team"): 1,
        ("episem.calls.unclassified", "enforce", "environment", "team"): 1,
        ("episem.journal.failures", "enforce", "team"): 0,
        ("episem.questions.open", "team"): 1,
        ("episem.commits.in_doubt", "team"): 1,
    }
    (alerts,) = (block.text for block in blocks_of(DOCS / "traces.md") if block.file)
    named = set(re.findall(r"\((episem_\w+?)(?:_total)?[\[)]", alerts)) - {"episem_policy_name"}
    assert len(named) == 3 and named <= {name.replace(".", "_") for name, *_ in points}
    assert b"episem.commit pay" in received["/v1/traces"]


def test_the_operators_page_does_what_it_shows(tmp_path):
    if not (shutil.which("mcp-server-filesystem") and shutil.which("curl")):
        pytest.skip("it needs curl, and mcp-server-filesystem, which .ci/servers installs")
    script, shown, port = "trap 'kill $(jobs -p) || true' EXIT\n", "", str(free_port())
    _installation, *blocks = blocks_of(DOCS / "team.md")
    for language, file, text in blocks:
        if file:
            (tmp_path / file).write_text(text.replace("8000", port))
        elif language == "sh":
            script += text.replace("8000", port) + "echo\n"
        else:
            shown += text
    path = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    options = {"cwd": tmp_path, "env": os.environ | path, "capture_output": True, "text": True}
    done = subprocess.run(["bash", "-ec", script], **options)
    leeway = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    assert done.returncode == 0, done.stdout + done.stderr
    assert doctest.OutputChecker().check_output(shown, done.stdout, leeway), done.stdout
