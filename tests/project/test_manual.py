"""The manual covers what the code offers, and its links lead somewhere."""

import ast
import re
from typing import get_args
from urllib.parse import unquote

import pytest

import episem_guard
from episem_guard import openai_agents, pydantic_ai, scripted, testing
from episem_guard.evidence.records import Reason
from episem_guard.policy.spec import PolicySpec
from tests.project.commands_page import commands, is_option
from tests.project.pages import DOCS, FENCE, ROOT

PAGES = sorted([*ROOT.glob("*.md"), *DOCS.rglob("*.md")])
REPOSITORY_FILE = re.compile(r"`((?:src|tests|bench|examples|policies|schemas|\.ci)/[\w./-]*)`")


def text_of(name):
    return (DOCS / name).read_text(encoding="utf-8")


def prose_of(page):
    return FENCE.sub("", page.read_text(encoding="utf-8"))


def anchors_of(page):
    """As GitHub makes them. The site's strict build checks its own."""
    headings = re.findall(r"(?m)^#+ (.+)", prose_of(page))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def leads_somewhere(page, link):
    path, _, anchor = unquote(link).partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in anchors_of(target))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_and_named_files_exist(page):
    prose = prose_of(page)
    links = re.findall(r"\]\((?!https?:)([^)]+)\)", re.sub(r"`[^`\n]*`", "", prose))
    assert [link for link in links if not leads_somewhere(page, link)] == []
    assert [name for name in REPOSITORY_FILE.findall(prose) if not (ROOT / name).exists()] == []


def test_a_broken_link_or_anchor_is_noticed():
    assert leads_somewhere(ROOT / "README.md", "docs/concepts.md#scope")
    assert not leads_somewhere(ROOT / "README.md", "docs/concepts.md#scopes")
    assert not leads_somewhere(ROOT / "README.md", "concepts.md")


def test_every_page_is_in_the_navigation():
    settings = (ROOT / "mkdocs.yml").read_text(encoding="utf-8")
    navigation = settings[settings.index("\nnav:") : settings.index("\nplugins:")]
    pages = [page.relative_to(DOCS).as_posix() for page in DOCS.rglob("*.md")]
    assert sorted(re.findall(r"\S+\.md", navigation)) == sorted(pages)


@pytest.mark.parametrize(
    "module",
    [episem_guard, testing, scripted, pydantic_ai, openai_agents],
    ids=lambda m: m.__name__,
)
def test_every_public_name_is_in_the_reference_with_an_example(module):
    page = text_of("api.md")
    for name in module.__all__:
        assert f"::: {module.__name__}.{name}\n" in page
        assert f"`{name}`" in page
        assert "```python" in getattr(module, name).__doc__, f"{name} needs an example"


def test_every_policy_key_is_in_the_reference_with_an_example():
    schema = PolicySpec.model_json_schema()
    keys = {key for part in [schema, *schema["$defs"].values()] for key in part["properties"]}
    pages = text_of("policy.md") + text_of("replies.md")
    examples = "".join(text for _, _, text in FENCE.findall(pages))
    assert {"keep", "regex", "unguarded"} <= keys
    assert [key for key in keys if not re.search(rf"`{{?{key}[`:]", pages)] == []
    assert [key for key in keys if not re.search(rf"\b{key}:", examples)] == []


def test_every_command_and_flag_is_in_the_reference():
    """To mend the page, run `python -m tests.project.commands_page`."""
    sections = re.findall(r"(?ms)^##+ (.+?)\n(.*?)(?=^#|\Z)", text_of("commands.md"))
    shown = {
        name: set(re.findall(r"--[\w-]+", " ".join(re.findall(r"(?m)^\| `(.+?)`", text))))
        for name, text in sections
    }
    assert shown == {
        " ".join(path): {
            flag
            for each in filter(is_option, command.params)
            for flag in [*each.opts, *each.secondary_opts]
            if flag.startswith("--")
        }
        for path, command in commands()
    }


@pytest.fixture(scope="module")
def source_nodes():
    files = (ROOT / "src").rglob("*.py")
    return [node for file in files for node in ast.walk(ast.parse(file.read_bytes()))]


def literal_arguments(nodes, function):
    """Of each call of it, the arguments that are written out as text."""
    calls = (node for node in nodes if isinstance(node, ast.Call))
    return [
        [each.value for each in call.args if isinstance(each, ast.Constant)]
        for call in calls
        if getattr(call.func, "id", None) == function
    ]


def quoted_messages():
    rows = re.findall(r'(?m)^\|(?: `\w+` \|)? (".+?") \|', text_of("withheld.md"))
    return [phrase for row in rows for phrase in re.findall(r'"(.+?)"', row)]


def test_every_reason_for_withholding_is_explained(source_nodes):
    page, phrases = text_of("withheld.md"), quoted_messages()
    assert [reason for reason in get_args(Reason) if f"### `{reason}`" not in page] == []
    rules = {given[0] for given in literal_arguments(source_nodes, "refused") if len(given) > 1}
    assert [rule for rule in rules - {"deny"} if f"`{rule}`" not in page] == []
    problems = literal_arguments(source_nodes, "Problem")
    details = [given[1] for given in problems if len(given) == 2 and given[0] in get_args(Reason)]
    assert details
    assert [each for each in details if not any(phrase in each for phrase in phrases)] == []


def test_the_guard_can_say_every_message_that_is_explained(source_nodes):
    texts = "\n".join(str(node.value) for node in source_nodes if isinstance(node, ast.Constant))
    assert [phrase for phrase in quoted_messages() if phrase not in texts] == []
