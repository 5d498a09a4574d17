"""Policy files as people save them, and the limits on their size."""

import json

import pytest

from episem_guard import Ledger, Policy, PolicyError
from episem_guard.api import rulebook_of
from tests.evidence.support import Scene, fact, policy_of

DATA = {
    "version": 1,
    "name": "café 😀",
    "facts": {"ok": fact({"enum": ["no", "on", "2030-01-31", "a/b"]})},
    "commits": {"act": {"rules": {"ok": "ok() != 'no'"}}},
}
YAML = """\
version: 1
name: café 😀
facts:
  ok:
    schema: {enum: [no, on, 2030-01-31, a/b]}
    from:
      - {tool: read, value: result}
commits:
  act:
    rules:
      ok: ok() != 'no'
"""


@pytest.mark.parametrize(
    "text",
    [
        YAML,
        "\ufeff" + YAML,
        YAML.replace("\n", "\r\n"),
        YAML.replace("\n", "\r"),
        YAML.replace("\n", "  \n\n# note\n"),
        YAML.rstrip(),
        f"%YAML 1.2\n---\n{YAML}...\n",
        f"%YAML 1.1\n---\n{YAML}",
        json.dumps(DATA),
        json.dumps(DATA, separators=(",", ":")).replace("/", "\\/"),
        json.dumps(DATA, indent=2, ensure_ascii=False),
        json.dumps(DATA, indent="\t"),
        json.dumps(DATA, indent="\t", separators=("\t,", "\t:\t")),
        "\ufeff" + json.dumps(DATA, indent="\t").replace("\n", "\r\n"),
    ],
    ids=range(14),
)
def test_every_way_of_saving_gives_the_same_policy(tmp_path, text):
    path = tmp_path / "policy"
    path.write_bytes(text.encode())
    assert Policy.load(path).digest == Policy.parse(json.dumps(DATA)).digest


def test_the_digest_follows_the_content():
    assert Policy.parse(YAML).digest != Policy.parse(YAML.replace("!=", "==")).digest


def test_a_mistake_in_json_has_its_line():
    text = json.dumps(DATA, indent="\t").replace('"name"', '"name": "first",\n\t"name"')
    with pytest.raises(PolicyError, match=":4: duplicate key 'name'"):
        Policy.parse(text)


JSON = json.dumps({**DATA, "unguarded": ["a", "b"]}, indent=1)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (YAML.replace("version: ", "version:\xa0"), "Line 1 holds a no-break space, U+00A0"),
        (YAML.replace("name: ", "name\xa0: "), "Line 2 holds a no-break space"),
        (YAML.replace("ok: ok", "ok:\xa0ok"), "Line 11 holds a no-break space"),
        (YAML.replace("tool: ", "tool:\u202f"), "Line 7 holds a narrow no-break space"),
        (YAML.replace("    from:", "\xa0\xa0\xa0\xa0from:"), "Line 6 holds a no-break space"),
        (YAML.replace("commits:", "commits:\u200b"), "Line 8 holds a zero width space"),
        (YAML.replace(": ", ":\xa0").replace("\n", "\r\n"), "Line 1 holds a no-break space"),
        (f"```yaml\n{YAML}```\n", "Markdown fence"),
        (f"{YAML}```\n", "Markdown fence"),
        (f"// note\n{JSON}", "begin a comment with #"),
        (JSON.replace('"version": 1,', '"version": 1, // it\'s "new"'), "comment"),
        (JSON.replace('  "b"', '  // note\n  "b"'), "JSON has no comments"),
    ],
    ids=range(12),
)
def test_what_pasting_left_is_refused_with_its_cause(text, cause):
    with pytest.raises(PolicyError) as raised:
        Policy.parse(text)
    assert cause in raised.value.cause


def test_the_same_characters_in_a_text_are_no_mistake():
    text = YAML + "description: |\n  Attention\xa0: voir https://example.com\n  ```\n"
    assert Policy.parse(text).name == "café 😀"
    with pytest.raises(PolicyError, match=":8: comits: unknown key"):
        Policy.parse(text.replace("commits", "comits"))


def test_anchors_and_merges():
    text = YAML.replace("  act:", "  act: &act") + "  other: {<<: *act, confirm: true}\n"
    assert Policy.parse(text).decide("other", {}, Ledger()).missing[0].name == "ok"


def test_tools_are_classified_by_exact_name_or_glob():
    rulebook = rulebook_of(Policy.parse(YAML + 'unguarded: [escalate, "search_*", "ac*"]'))
    roles = {
        "act": "commit",
        "read": "source",
        "escalate": "unguarded",
        "search_web": "unguarded",
        "escalate_all": "unclassified",
        "Search_web": "unclassified",
    }
    assert {tool: rulebook.role(tool) for tool in roles} == roles


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))
TOWER = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(100))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (YAML.encode("utf-16"), "save it as UTF-8"),
        (YAML.encode("cp1252", "replace"), ":2: the file is not UTF-8"),
        (YAML.encode() + b"\0", "not valid YAML"),
        (f"%YAML 1.9\n---\n{YAML}".encode(), "not valid YAML"),
        (YAML.encode() + b"#" * 2**20, "limit of 1 MiB"),
        (b"[" * 500_000, "limit of 64 levels"),
        (b"- " * 500_000, "limit of 64 levels"),
        (BOMB.encode(), "limit of 50,000 values"),
        (TOWER.encode(), "limit of 64 levels"),
        (b"a: &a [*a]", "no anchor"),
    ],
    ids=range(10),
)
def test_an_unusable_file_is_refused_with_the_cause(tmp_path, content, cause):
    path = tmp_path / "policy.yaml"
    path.write_bytes(content)
    with pytest.raises(PolicyError, match=cause):
        Policy.load(path)


def test_a_missing_file_or_a_folder_is_a_policy_error(tmp_path):
    for path in (tmp_path / "absent.yaml", tmp_path):
        with pytest.raises(PolicyError, match="cannot read the file"):
            Policy.load(path)


@pytest.mark.parametrize(
    ("rule", "cause"),
    [
        ("true || " * 2000 + "true", "longer than 10,000"),
        ("(" * 1000 + "true" + ")" * 1000, "nested"),
        ("args" + ".a" * 2000, "nested"),
        ("1" + "+1" * 2000 + " > 0", "nested"),
    ],
    ids=range(4),
)
def test_an_oversized_expression_is_refused(rule, cause):
    with pytest.raises(PolicyError, match=cause):
        policy_of(rule)


def test_an_endless_chain_of_lets_is_refused():
    lets = {"n0": "1", **{f"n{n + 1}": f"n{n} + 1" for n in range(600)}}
    with pytest.raises(PolicyError, match="nested more than"):
        policy_of("n600 > 0", let=lets)


def test_a_long_chain_of_loops_loads():
    assert Scene("args.ns" + ".map(n, n + 1)" * 25 + " == [25]").outcome(ns=[0]) == "allow"
