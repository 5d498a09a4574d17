import subprocess
import sys
from contextlib import redirect_stderr
from dataclasses import dataclass
from decimal import Decimal
from functools import partial
from pathlib import Path

import pytest
from langchain.agents import create_agent
from langchain.tools import ToolRuntime
from langchain_core.tools import StructuredTool
from pydantic import BaseModel

from episem_guard import EvidenceGuard, Ledger, Policy
from episem_guard.api import rulebook_of
from episem_guard.scripted import ScriptedModel, call
from tests.authoring.store import BANK, REFERENCE
from tests.mcp.adapters import langchain_tools

HERE = "tests.authoring.test_init"
RAN = []


def drafted(cli, *words):
    result = cli("init", *words)
    assert result.exit_code == 0, result.output
    Path("draft.yaml").write_bytes(result.stdout_bytes)
    return rulebook_of("draft.yaml")


def noting(name, properties=(), description="A tool.", **metadata):
    schema = {"type": "object", "properties": dict(properties), "required": list(properties)}
    return StructuredTool(
        name=name,
        description=description,
        args_schema=schema,
        metadata=metadata,
        func=lambda **_: RAN.append(name),
    )


UNSURE = [noting(name) for name in ("get_user", "get_or_create", "frobnicate", "pay")]
UNSURE += [noting("peek", readOnlyHint=True), noting("get_x", readOnlyHint=False)]


def test_under_a_draft_only_declared_reads_run(cli):
    drafted(cli, f"{HERE}:UNSURE")
    RAN.clear()
    model = ScriptedModel([call(tool.name) for tool in UNSURE])
    agent = create_agent(model, UNSURE, middleware=[EvidenceGuard("draft.yaml")])
    agent.invoke({"messages": [("user", "Go.")]})
    assert RAN == ["peek"]


def test_uncommenting_an_undecided_read_gives_what_read_gives(cli):
    undecided = drafted(cli, REFERENCE)
    assert undecided.facts == {} and undecided.role("help_search") == "unclassified"
    decided = drafted(cli, REFERENCE, "--read", "get_*", "--read", "list_*", "--read", "help_*")
    assert "Candidate fact: order(args.order_id), with paid, items, status" in decided.text
    assert cli("check", "draft.yaml", "--tools", REFERENCE).exit_code == 0
    live = [line.strip() for line in decided.text.splitlines() if "#" not in line]
    switched = [line.strip().lstrip("# ") for line in undecided.text.splitlines()]
    assert set(live) <= set(switched)


@dataclass
class Line:
    price: Decimal


class Tree(BaseModel):
    children: list["Tree"]


def get_lines(order: int) -> list[Line]: ...


async def get_tree() -> Tree | None: ...


TYPED = [get_lines, get_tree]


def test_return_types_become_schemas_and_lists_are_not_assumed_whole(cli):
    facts = drafted(cli, f"{HERE}:TYPED", "--read", "*").facts
    line = {"type": "object", "properties": {"price": {"type": "number"}}}
    assert facts["lines"].spec.value_schema == {"type": "array", "items": line}
    assert facts["lines"].spec.of == {"order": "integer"}
    assert facts["lines"].sources[0].complete.text == "false"
    assert facts["tree"].spec.value_schema["properties"]["children"]["type"] == "array"


def get_row(table: str, key: int, config: str, client: Path | object = sys) -> Line: ...


def store(key: int, /, **fields): ...


def notify(text: str, runtime: ToolRuntime): ...


FUNCTIONS = [partial(get_row, table="lines"), store, notify]


def test_plain_functions_have_the_arguments_that_their_host_gives_them(cli):
    rulebook = drafted(cli, f"{HERE}:FUNCTIONS", "--read", "get_row")
    assert rulebook.facts["row"].spec.of == {"key": "integer", "config": "string"}
    assert "# notify(text: string)." in rulebook.text
    Path("draft.yaml").write_text(rulebook.text.replace("require: false", "require: args.a > 0"))
    printed = cli("check", "draft.yaml", "--tools", f"{HERE}:FUNCTIONS").stdout
    assert "notify takes no args.a" in printed and "store takes no" not in printed


AWKWARD = [
    noting("get-size", {"in": {"type": "string"}, "a-b": {"type": "integer"}}, readOnlyHint=True),
    noting("read_size", {"result": {"type": "string"}}, readOnlyHint=True),
    noting("請求", description='x\nunguarded: ["*"]\u2028\x1b[2J\x85', readOnlyHint=True),
    noting("*", {"anything": True}, readOnlyHint=True),
    noting("true", {"a\nb": {"type": "string"}}),
    noting("a: {b}\n"),
]


def test_awkward_names_and_descriptions_stay_text(cli):
    rulebook = drafted(cli, f"{HERE}:AWKWARD")
    roles = [rulebook.role(tool.name) for tool in AWKWARD]
    assert roles == ["source"] * 3 + ["unguarded", "commit", "commit"]
    assert rulebook.role("added_later") == "unclassified"
    assert cli("check", "draft.yaml", "--tools", f"{HERE}:AWKWARD").exit_code == 0


async def mcp_tools():
    # A child process needs a real file for its errors, which the test runner's stream is not.
    with redirect_stderr(sys.__stderr__):
        async with langchain_tools(BANK) as tools:
            return tools


def test_the_hints_of_a_real_mcp_server_decide(cli):
    rulebook = drafted(cli, f"{HERE}:mcp_tools")
    assert (rulebook.role("balance"), rulebook.role("get_cash")) == ("source", "commit")


def test_a_draft_from_a_file_of_servers_uses_their_output_schemas(cli, servers):
    rulebook = drafted(cli, "--mcp", servers)
    assert (rulebook.name, list(rulebook.commits)) == ("bank", ["get_cash", "freeze"])
    assert {name: fact.spec.value_schema for name, fact in rulebook.facts.items()} == {
        "balance": {"type": "object", "properties": {"available": {"type": "number"}}},
        "owner": {},
    }
    assert "check FILE --mcp bank.json" in rulebook.text


def get_status(account: str) -> str: ...


def run_sql(query: str): ...


SILENT, SQL = [get_status], [run_sql]


def test_a_draft_guesses_no_type_and_takes_no_text_for_an_answer(cli):
    rulebook = drafted(cli, f"{HERE}:SQL", "--sources", f"{HERE}:SILENT")
    assert (rulebook.spec.version, rulebook.spec.placeholders) == (2, ["", "N/A", "[REDACTED]"])
    assert rulebook.facts["status"].spec.value_schema == {} and "`read_when`" in rulebook.text
    policy = Policy.parse(rulebook.text.replace("require: false", "require: status('a') != 'shut'"))
    ledger = Ledger()
    ledger.record("get_status", {"account": "a"}, "503 Service Unavailable")
    assert policy.decide("run_sql", {"query": ""}, ledger).missing[0].reason == "invalid"


def test_a_tool_that_the_provider_runs_is_passed_over(cli):
    Path("mixed.py").write_text("def pay(): ...\nTOOLS = [{'type': 'web_search'}, pay]\n")
    assert list(drafted(cli, "mixed:TOOLS").commits) == ["pay"]


NOISY = """\
import subprocess, sys
print("hello: [")
print("again: [", file=sys.__stdout__)
def pay(): ...
def tools():
    subprocess.run([sys.executable, "-c", "print('child: [')"])
    return [pay]
"""


def test_a_module_and_its_child_processes_may_print(tmp_path):
    (tmp_path / "noisy.py").write_text(NOISY)
    program = "from episem_guard.cli.main import main; main()"
    command = [sys.executable, "-c", program, "init", "noisy:tools"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert Policy.parse(done.stdout).name == "noisy"
    assert sorted(done.stderr.splitlines()) == ["again: [", "child: [", "hello: ["]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("", "give MODULE:NAME, or --mcp FILE"),
        ("--mcp absent.json", "absent.json"),
        ("mine", "should be MODULE:NAME"),
        ("./mine.py:TOOLS", "mine:TOOLS"),
        ("absent:TOOLS", "the folder that holds it"),
        ("mine:TOLS", "Did you mean 'TOOLS'?"),
        ("mine:broken", "ZeroDivisionError"),
        ("mine:__name__", "name a list of tools"),
        ("mine:repay", "name a list that holds it"),
        ("mine:EMPTY", "is empty"),
        ("mine:MIXED", "tool 2 of"),
        ("mine:TWICE", "two tools are called 'pay'"),
        ("mine:TOOLS --read pya", "Did you mean 'pay'?"),
        ("mine:TOOLS --read *", "covers pay"),
    ],
)
def test_tools_that_cannot_be_used_get_a_message(cli, words, cause):
    Path("mine.py").write_text(
        "def pay(): ...\ndef broken(): 1 / 0\ndef repay(amount): ...\n"
        "TOOLS, EMPTY, MIXED, TWICE = [pay], [], [pay, 5], [pay, pay]\n"
    )
    result = cli("init", *words.split())
    assert (result.exit_code, result.stdout) == (2, "") and cause in result.stderr
