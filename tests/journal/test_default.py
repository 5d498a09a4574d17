"""The journal that a guard gets when nobody names one."""

import asyncio
import logging
import os
from contextlib import closing
from uuid import uuid4

import pytest
from typer.testing import CliRunner

from episem_guard import Guard, JournalError, Policy
from episem_guard.cli.main import app
from episem_guard.journal.opening import journal_for
from episem_guard.journal.private import default_file
from episem_guard.testing import run_omissions
from tests.journal.entries import claim, commit, restored

BUDGET = """
version: 2
name: budget
commits:
  pay:
    scope: "'company'"
    rules:
      within: sum(history.pay.map(p, p.args.amount) + [args.amount]) <= 100
"""


def pay(amount: int) -> str:
    """Pay."""
    return "paid"


def pays(amount, policy=BUDGET, **options):
    with closing(Guard(Policy.parse(policy), tools=[pay], **options)) as guard:
        return guard.conversation(uuid4().hex).call("pay", {"amount": amount}).status == "ran"


def run(*words):
    return CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)


@pytest.fixture
def lax_umask():
    before = os.umask(0)
    yield
    os.umask(before)


def test_a_budget_outlasts_its_guard(state_folder, caplog):
    with caplog.at_level(logging.INFO):
        assert [pays(60), pays(60), pays(40)] == [True, False, True]
    assert caplog.text.count(f"is sqlite:///{state_folder / 'budget.db'}") == 3
    assert caplog.text.count("new journal") == 1


def test_a_journal_that_is_named_comes_first(state_folder, sqlite_url, monkeypatch):
    monkeypatch.setenv("EPISEM_JOURNAL", sqlite_url)
    assert [pays(60), pays(60), pays(60, journal="memory://")] == [True, False, True]
    monkeypatch.setenv("EPISEM_JOURNAL", "receipts.db")
    with pytest.raises(JournalError, match=r"EPISEM_JOURNAL: .* not given as a URL"):
        pays(60)
    assert not state_folder.exists()


def test_every_name_has_a_file_of_its_own(state_folder):
    names = ["a", "A", "a b", "a-b", "a/b", "../a", ".", "", "nul", "é", "e\u0301", "\ud800\0"]
    names += ["a" * 999, "a" * 1000, "a?mode=ro", "a.db-wal", default_file("A").stem]
    for name in names:
        with closing(journal_for(name, None)) as journal:
            assert journal.is_default
    assert len({file.name.lower() for file in state_folder.iterdir()}) == len(names)
    assert list(state_folder.parent.iterdir()) == [state_folder]


def test_a_default_that_cannot_be_used_names_the_fixes(state_folder):
    state_folder.parent.touch()
    with pytest.raises(JournalError, match=r"cannot be made.*EPISEM_JOURNAL.*memory://"):
        pays(1)
    state_folder.parent.unlink()
    state_folder.mkdir(parents=True)
    default_file("budget").write_text("a shopping list\n" * 100)
    with pytest.raises(JournalError, match=r"not a database.*EPISEM_JOURNAL"):
        pays(1)


async def test_nothing_is_made_on_an_event_loop(state_folder):
    with closing(journal_for("budget", None)) as journal:
        assert not state_folder.parent.exists()
        await asyncio.to_thread(commit, journal)
    assert default_file("budget").exists()


def test_every_file_is_private(state_folder, lax_umask):
    with closing(journal_for("budget", None)) as journal:
        commit(journal)
        assert journal.claim(claim())
        (state_folder / "old.html").touch()
        for page in ("new.html", "old.html"):
            assert run("receipts", "report", "-o", state_folder / page).exit_code == 0
        paths = [state_folder, *state_folder.rglob("*")]
        assert {"budget.db-wal", "budget.db-shm", "budget.db-workers"} < {p.name for p in paths}
        assert {(p.is_dir(), p.stat().st_mode & 0o777) for p in paths} == {
            (True, 0o700),
            (False, 0o600),
        }


@pytest.mark.parametrize(("was", "becomes"), [(0o644, 0o600), (0o660, 0o660)])
def test_an_older_file_becomes_private_unless_it_is_shared(
    sqlite_url, tmp_path, opened, was, becomes
):
    restored(sqlite_url)
    (tmp_path / "receipts.db").chmod(was)
    commit(opened(sqlite_url))
    assert {p.stat().st_mode & 0o777 for p in tmp_path.rglob("*") if p.is_file()} == {becomes}


def test_the_commands_find_one_default_file_and_list_several(state_folder):
    nothing = run("receipts", "list")
    assert (nothing.exit_code, "no journal in" in nothing.stderr) == (2, True)
    assert not state_folder.exists()
    pays(60)
    assert "executed" in run("receipts", "list").stdout
    pays(60, BUDGET.replace("budget", "other"))
    several = run("receipts", "verify")
    assert several.exit_code == 2
    assert [line.split("/")[-1] for line in several.stderr.splitlines()[1:]] == [
        "budget.db",
        "other.db",
    ]


@pytest.mark.parametrize("is_named", [False, True])
def test_trying_things_out_leaves_no_journal(state_folder, tmp_path, monkeypatch, is_named):
    def limit() -> dict:
        """The limit."""
        return {"most": 100}

    def agent(tools):
        tools[0].invoke({})
        assert pays(60)

    module = f"builds_a_guard_{is_named}"
    (tmp_path / "policy.yaml").write_text(BUDGET)
    (tmp_path / f"{module}.py").write_text(
        f"from episem_guard import Guard\nfrom {__name__} import pay\n"
        "TOOLS = [pay]\nguard = Guard('policy.yaml', tools=TOOLS)\n"
    )
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    if is_named:
        monkeypatch.setenv("EPISEM_JOURNAL", f"sqlite:///{tmp_path}/named.db")
    assert run("demo").exit_code == 0
    tried = run("explain", "policy.yaml", "pay", '{"amount": 1}', "--tools", f"{module}:TOOLS")
    assert tried.exit_code == 0, tried.output
    run_omissions(agent, reads=[limit], commits=[pay], omit=["limit.most"])
    assert not list(tmp_path.rglob("*.db"))
