"""Each recipe runs from its own code blocks, and prints what its page shows."""

import re

import pytest
from typer.testing import CliRunner

from episem_guard.cli.main import app
from tests.project.pages import DOCS, blocks_of, follow

# The server's recipe has a test of its own.
NOT_RUN_HERE = {"index", "langgraph-server"}
RECIPES = sorted(page for page in DOCS.glob("recipes/*.md") if page.stem not in NOT_RUN_HERE)
PAGES = [DOCS / "index.md", DOCS / "concepts.md", DOCS / "asking.md", DOCS / "hosts.md", *RECIPES]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_a_page_does_what_it_shows_twice(page, tmp_path, monkeypatch, state_folder):
    monkeypatch.chdir(tmp_path)
    for _ in range(2):
        assert follow(blocks_of(page)) > 0
    for policy in {*tmp_path.glob("*.yaml")} - {*tmp_path.glob("*.cases.yaml")}:
        checked = CliRunner().invoke(app, ["check", policy.name])
        assert checked.exit_code == 0, checked.output
        assert set(re.findall(r"advice\[(.+?)\]", checked.output)) <= {"unguarded-sub-agent"}


def test_a_page_that_shows_other_output_fails():
    with pytest.raises(AssertionError, match="withheld"):
        follow([("python", "", "print('withheld')"), ("text", "", "ran\n")])
