"""The installed skill is in the Agent Skills format, and its example does what it shows."""

import json
import re
import sys
from datetime import UTC, datetime

import pytest
from ruamel.yaml import YAML
from typer.testing import CliRunner

from episem_guard import Approve, Guard, Ledger, Policy
from episem_guard.cli.main import app
from tests.project.pages import blocks_of, follow


@pytest.fixture
def skill(tmp_path):
    for _ in range(2):  # as after an upgrade
        assert CliRunner().invoke(app, ["skill", str(tmp_path / "new" / "skills")]).exit_code == 0
    [found] = tmp_path.glob("new/skills/*/SKILL.md")
    return found


@pytest.fixture
def example(skill, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "shop", raising=False)
    assert follow(blocks_of(skill)) == 1
    yield __import__("shop")
    del sys.modules["shop"]


def test_it_is_short_and_in_the_format(skill):
    _, head, body = skill.read_text(encoding="utf-8").split("---\n", 2)
    fields = YAML(typ="safe").load(head)
    assert fields["name"] == skill.parent.name
    assert 0 < len(fields["description"]) <= 1024
    assert len(body.splitlines()) < 200


def test_every_link_stays_inside_it(skill):
    pages = list(skill.parent.rglob("*.md"))
    assert len(pages) == 6
    for page in pages:
        for link in re.findall(r"\]\((?!https?:)([^)#]+\.md)", page.read_text(encoding="utf-8")):
            assert (page.parent / link).exists(), (page.name, link)


def test_its_example_leaves_nothing_unshown(example):
    assert "no case" not in CliRunner().invoke(app, ["test", "shop.yaml"]).output


def test_its_example_does_permitted_work_and_no_other(example):
    guard = Guard("shop.yaml", tools=example.TOOLS)
    chat = guard.conversation("chat")
    refund = {"order_id": "A-1", "amount": 600, "card": "C-7"}
    chat.hear("Refund 600 of A-1.")
    assert chat.call("refund", refund).status == "withheld"
    chat.call("log_in", {"email": "a@example.com", "code": "4821"})
    assert chat.call("refund", refund | {"card": "C-9"}).status == "withheld"
    assert chat.call("refund", refund).status == "paused"
    chat.ask()
    chat.hear("Yes")
    assert chat.call("refund", refund).status == "paused"
    guard.answer(guard.questions()[0].id, Approve())
    assert chat.call("refund", refund).status == "ran"


def test_a_file_in_the_way_is_named(tmp_path):
    (tmp_path / "taken").touch()
    result = CliRunner().invoke(app, ["skill", str(tmp_path / "taken")])
    assert result.exit_code == 2
    assert "give another folder" in result.output


@pytest.mark.parametrize(
    ("start", "last_allowed", "first_denied"),
    [
        ("today <=", {"day": "2027-02-13"}, {"day": "2027-02-12"}),
        ("string(now.getFullYear", {"born": "2009-03-16"}, {"born": "2009-03-15"}),
    ],
)
def test_its_ways_with_dates_hold_at_their_boundaries(skill, start, last_allowed, first_denied):
    spans = re.findall(r"`([^`\n]+)`", skill.read_text(encoding="utf-8"))
    rule = next(span for span in spans if span.startswith(start)).replace("x.", "args.")
    lets = dict(span.split(": ", 1) for span in spans if span.startswith(("day(d):", "today:")))
    commits = {"act": {"rules": {"in_time": rule}}}
    policy = Policy.parse(json.dumps({"version": 2, "name": "p", "let": lets, "commits": commits}))
    noon = datetime(2027, 3, 15, 12, tzinfo=UTC)
    verdicts = [
        policy.decide("act", args, Ledger(), now=noon).verdict
        for args in (last_allowed, first_denied)
    ]
    assert verdicts == ["allow", "deny"]
