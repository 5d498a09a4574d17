"""Every example runs as its reader would run it."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from typer.testing import CliRunner

from episem_guard import Guard, Policy
from episem_guard.cli.main import app
from tests.project.pages import blocks_of, follow

ROOT = Path(__file__).parents[2]
DECIDED = "INV-7 deny withheld\nINV-8 allow executed"
PAID_ONCE = "paid: [60.0]\nreceipts: ['executed', 'withheld', 'withheld']"
EXPECTED = {
    "ask_a_person.py": "INV-7 unknown withheld\nINV-8 unknown executed",
    "deep_agent.py": DECIDED,
    "export_traces.py": '"name": "episem.commit pay"',
    "guard_an_agent.py": DECIDED,
    "mcp_tools.py": DECIDED,
    "tool_node.py": DECIDED,
    "with_openai_agents.py": PAID_ONCE,
    "with_pydantic_ai.py": PAID_ONCE,
}
IMPORTED_BY_OTHERS = {"budget_tools.py", "mcp_server.py", "payment_tools.py", "scripted_clerk.py"}


def run(script, folder):
    done = subprocess.run([sys.executable, script], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def blocks(page, language):
    text = (ROOT / page).read_text(encoding="utf-8")
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.DOTALL | re.MULTILINE)


def test_no_example_is_left_out():
    assert {p.name for p in (ROOT / "examples").glob("*.py")} == {*EXPECTED, *IMPORTED_BY_OTHERS}


@pytest.mark.parametrize("name", EXPECTED)
def test_example(name, tmp_path):
    assert EXPECTED[name] in run(ROOT / "examples" / name, tmp_path)


@pytest.mark.parametrize("name", ["with_openai_agents.py", "with_pydantic_ai.py"])
def test_another_framework_takes_under_fifty_lines(name):
    assert len((ROOT / "examples" / name).read_text(encoding="utf-8").splitlines()) < 50


def test_the_readmes_policy_and_code_do_what_it_says_twice(tmp_path, state_folder):
    (tmp_path / "payments.yaml").write_text(blocks("README.md", "yaml")[0], encoding="utf-8")
    given = (
        f"import sys; sys.path.insert(0, {str(ROOT / 'examples')!r})\n"
        "from payment_tools import TOOLS as tools\n"
        "from scripted_clerk import ScriptedModel, call, show\n"
        "turns = iter([call('get_policy'), call('pay', invoice_id='INV-7', amount=42800),\n"
        "    call('pay', invoice_id='INV-8', amount=1200), 'Paid INV-8.'])\n"
        "model = ScriptedModel(lambda messages: next(turns))\n"
    )
    code = given + "".join(blocks("README.md", "python")) + "show(guard)"
    (tmp_path / "app.py").write_text(code, encoding="utf-8")
    question = blocks("README.md", "text")[0].removesuffix("...\n")
    for runs in (1, 2):
        printed = run("app.py", tmp_path)
        assert printed.startswith(question)
        assert printed.endswith(f"{DECIDED}\n" * runs)
    assert "INV-8" in CliRunner().invoke(app, ["receipts", "list", "--json"]).output


def test_the_readmes_policy_withholds_a_tool_that_it_leaves_out():
    sent = []

    def pay(invoice_id: str, amount: float) -> str:
        return "Paid."

    def wire_transfer(amount: float) -> None:
        sent.append(amount)

    guard = Guard(Policy.parse(blocks("README.md", "yaml")[0]), [pay, wire_transfer])
    outcome = guard.conversation("t").call("wire_transfer", {"amount": 5000})
    assert (outcome.status, sent) == ("withheld", [])


def test_the_readmes_commands_succeed(tmp_path, monkeypatch):
    (tmp_path / "payments.yaml").write_text(blocks("README.md", "yaml")[0], encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    lines = [line for block in blocks("README.md", "sh") for line in block.splitlines()]
    commands = [shlex.split(c, comments=True)[1:] for c in lines if c.startswith("episem-guard")]
    assert commands
    for command in commands:
        result = CliRunner().invoke(app, command)
        assert result.exit_code == 0, result.output


def test_the_policy_references_example_loads():
    assert Policy.parse(blocks("docs/policy.md", "yaml")[0]).name == "payments"


def test_the_guard_pages_examples_print_what_it_shows(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert follow(blocks_of(ROOT / "docs" / "guard.md")) == 4
