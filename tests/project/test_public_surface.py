"""What is released must be kept for good. A change here may add, but never remove or rename."""

import inspect
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest
from typer.main import get_command

import episem_guard
from episem_guard import (
    Conversation,
    Decision,
    EvidenceGuard,
    Guard,
    Ledger,
    Policy,
    Receipt,
    scripted,
    testing,
)
from episem_guard.cli.main import app
from episem_guard.guard import machine
from episem_guard.guard.settings import GuardOptions, Options
from episem_guard.policy.shipped import shipped_policy

ROOT = Path(__file__).parents[2]


def test_exports():
    assert dir(episem_guard) == [
        *("AnswerError", "Approve", "Conversation", "Decision", "Edit", "EvidenceGuard", "Guard"),
        *("JournalError", "Ledger", "Outcome", "Policy", "PolicyError", "Question", "Receipt"),
        *("Reject", "idempotency_key"),
    ]
    assert all(getattr(episem_guard, name) for name in episem_guard.__all__)
    assert scripted.__all__ == ["ScriptedModel", "call"]
    assert testing.__all__ == ["OmissionReport", "arun_omissions", "run_omissions"]


@pytest.mark.parametrize(
    ("owner", "names"),
    [
        (
            EvidenceGuard,
            "answer awrap_tool_call close hear questions receipts reload wrap_tool_call",
        ),
        (Guard, "answer close conversation questions receipts reload"),
        (Conversation, "aask acall ahear ask call hear"),
        (Ledger, "hear record"),
        (Policy, "decide digest load name parse"),
    ],
)
def test_methods(owner, names):
    assert [name for name in names.split() if not hasattr(owner, name)] == []


@pytest.mark.parametrize(
    ("function", "parameters"),
    [
        (EvidenceGuard.__init__, "self policy journal=None sources=() **options"),
        (Guard.__init__, "self policy tools journal=None sources=() **options"),
        (Guard.conversation, "self thread_id context=None query=None"),
        (Conversation.call, "self tool args=None call_id=None answer=None run=None turn=None"),
        (EvidenceGuard.receipts, "self thread_id=None"),
        (Ledger.record, "self tool args result at=None call_id=None by='agent'"),
        (Policy.decide, "self tool args ledger now=None context=None"),
    ],
)
def test_parameters(function, parameters):
    given = inspect.signature(function).parameters.values()
    assert [str(p.replace(annotation=p.empty)) for p in given] == parameters.split()


def test_options_and_their_defaults():
    assert {name: getattr(Options(), name) for name in GuardOptions.__annotations__} == {
        "recovery": "auto",
        "on_unknown": "withhold",
        "enforce": True,
        "max_queries": 200,
        "query_timeout": 10.0,
        "recovery_timeout": 30.0,
        "lock_timeout": 60.0,
        "trace_values": False,
        "tracer_provider": None,
        "meter_provider": None,
        "clock": None,
        "ask_for_yes": "Reply yes to go ahead.",
        "is_yes": None,
    }


def test_fields():
    assert " ".join(Decision.model_fields) == (
        "verdict rules facts missing confirm question confirmations said"
    )
    assert " ".join(Receipt.model_fields) == (
        "id format kind thread_id call_id at tool args policy verdict outcome mode caller approval"
        " consent rules facts missing inputs error settlement dropped"
    )


def commands(command, path=""):
    for name, child in getattr(command, "commands", {}).items():
        yield from commands(child, f"{path} {name}".strip())
    if not hasattr(command, "commands"):
        yield path, " ".join(sorted(o for p in command.params for o in p.opts if o[:2] == "--"))


def test_commands_and_flags():
    assert dict(commands(get_command(app))) == {
        "demo": "--model",
        "init": "--mcp --read --sources",
        "check": "--json --mcp --sources --tools",
        "explain": "--after --case --context --json --mcp --now --sources --tools --user",
        "test": "--json",
        "schema": "",
        "skill": "",
        "replay": "--against --context --json --now --show-sensitive --sources",
        "proxy": "--ask --audience --config --context --issuer --journal --jwks --listen --shadow"
        " --sources --thread --timeout --url",
        "questions list": "--caller --journal --json --show-sensitive --thread",
        "questions show": "--journal --json",
        "questions approve": "--by --journal --json",
        "questions reject": "--by --journal --json --note",
        "receipts list": "--caller --journal --json --limit --outcome --show-sensitive --since"
        " --thread --tool --until --verdict",
        "receipts show": "--journal --json --show-sensitive",
        "receipts summary": "--caller --journal --json --limit --outcome --since --thread --tool"
        " --until --verdict",
        "receipts verify": "--expect-head --journal --json",
        "receipts report": "--caller --journal --limit --outcome --output --show-sensitive --since"
        " --thread --tool --until --verdict",
        "receipts settle": "--by --journal --json --note --ran",
        "receipts prune": "--before --by --journal --yes",
        "receipts erase": "--by --journal --thread --yes",
        "receipts accept-scope": "--by --journal --renamed --yes",
        "receipts upgrade": "--journal --yes",
        "bench validate": "--domain --json --tier",
        "bench run": "--agent --arms --backoff --base-url --cache --command --concurrency --domain"
        " --dry-run --gap --input-price --json --kind --limit --masks --max-steps --max-tokens"
        " --model --one-call --out --output-price --policies --retries --seed --task"
        " --temperature --tier --timeout --tool-mode --trials --validator",
        "bench report": "--full --html --json",
        "bench show": "--arm --failed",
        "bench export": "--domain",
    }


@pytest.mark.parametrize("arguments", [["--help"], ["check", str(shipped_policy("payments"))]])
def test_quick_commands_do_not_import_langchain(arguments):
    code = (
        "import sys; from episem_guard.cli.main import app\n"
        f"assert not app({arguments!r}, standalone_mode=False)\n"
        "assert not [name for name in sys.modules if name.startswith(('langchain', 'langgraph'))]"
    )
    subprocess.run([sys.executable, "-c", code], check=True, capture_output=True)


def test_the_state_diagram_is_drawn_from_the_compiled_graph():
    page = (ROOT / "docs" / "architecture.md").read_text(encoding="utf-8")
    picture = ElementTree.parse(ROOT / "docs" / "states.svg")
    graph = machine.graph(is_async=False).get_graph()
    arrows = {(e.get("data-from"), e.get("data-to")) for e in picture.iterfind(".//*[@data-to]")}
    assert arrows == {(edge.source.strip("_"), edge.target.strip("_")) for edge in graph.edges}
    labels = {label.text for label in picture.iterfind(".//{*}text")}
    assert labels == {name.strip("_") for name in graph.nodes}
    assert "](states.svg)" in page
