"""`test` tries error text, placeholders and cut-off text in place of each reply."""

import json

import pytest

from tests.authoring.store import planted


def policy(source, rule, schema="{type: string}", top="placeholders: []", version=2):
    return f"""\
version: {version}
name: p
{top}
facts:
  it: {{schema: {schema}, from: [{{tool: look, {source}}}]}}
commits:
  act:
    failed_on_error: error.type == 'Declined'
    rules: {{ok: "{rule}", once: size(history.act) == 0}}
"""


def case(result, expect="deny"):
    mine = {"call": "act", "replies": {"look": {"result": result}}, "expect": expect}
    return json.dumps({"version": 1, "cases": {"mine": mine}})


def problems(found, kind="failures"):
    return [entry["problem"] for entry in found[kind]]


OPEN = "it() != 'frozen'"
OUTAGE = 'with "503 Service Unavailable" in place of look, '


@pytest.mark.parametrize(
    ("result", "expect", "outcome"),
    [("frozen", "deny", "deny becomes allow"), ("open", "allow", "the call is still allowed")],
)
def test_error_text_that_passes_for_an_answer_fails(results, result, expect, outcome):
    found = results(case(result, expect), policy("when: true, value: result", OPEN))
    assert problems(found) == [OUTAGE + outcome]
    sound = policy("value: result", OPEN, "{enum: [open, frozen]}")
    found = results(case(result, expect), sound)
    assert found["garbled"] > 0 and found["failures"] == found["advice"] == []


def test_text_that_is_left_alone_may_say_anything(results):
    source = "parse: text, when: true, complete: true, value: result"
    found = results(case("frozen"), policy(source, OPEN))
    assert (problems(found), problems(found, "advice")) == ([], [OUTAGE + "deny becomes allow"])
    source += """, on_error: {when: "error.type == 'NoSuchFile'", value: "''"}"""
    assert results(case("frozen"), policy(source, OPEN))["advice"] == []


@pytest.mark.parametrize("form", [dict, json.dumps, repr])
def test_a_placeholder_that_counts_as_a_value_is_advised_on_and_its_fix_works(results, form):
    cases = case(form({"by": "ann"}))
    source = f"parse: {'python' if form is repr else 'json'}, value: result"
    rest = source, "it().by != 'ann'", "{type: object}"
    assert problems(results(cases, policy(*rest, top="#"))) == []
    unaware = policy(*rest, top="placeholders: ['-']")
    (advice,) = results(cases, unaware)["advice"]
    assert advice["problem"] == 'with "[REDACTED]" in place of look.by, deny becomes allow'
    fix = advice["details"][0].split("`")[1]
    assert results(cases, planted("placeholders: ['-']", fix, unaware))["advice"] == []


FILE = "# Settings\nretries = 3\n# DO NOT EDIT"


@pytest.mark.parametrize(
    ("result", "text", "place"),
    [(FILE, "result", "look"), ({"content": FILE}, "result.content", "look.content")],
)
def test_a_text_that_is_taken_for_whole_fails_until_complete_says(results, result, text, place):
    source = f"""when: "{text}.startsWith('#')", value: {text}"""
    rule = "it() != '# Settings\\\\nretries = 3\\\\n# DO NOT EDIT'"
    found = results(case(result), policy(source, rule))
    assert problems(found) == [f"with {place} cut off after 10 characters, deny becomes allow"]
    assert results(case(result), policy(f"{source}, complete: true", rule))["failures"] == []


ERRORS = """\
version: 1
call: act
replies: {look: {result: {holds: 0}}}
cases:
  absent: {replies: {look: {error: {type: NotFound, message: gone}}}, expect: allow}
  down: {replies: {look: {error: timed out}}, expect: unknown, detail: failed}
  declined: {history: [{error: {type: Declined}}], expect: allow}
  in doubt: {history: [{error: {type: tool_error, message: lost}}], expect: deny, rule: once}
  python: {set: {look: "{'holds': 0}"}, expect: unknown, missing: it, detail: "parse: python"}
"""


def test_a_case_can_give_an_error_and_expect_a_detail(results):
    source = """value: result.holds, on_error: {when: "error.type == 'NotFound'", value: 0}"""
    sound = policy(source, "it() == 0", "{type: integer}")
    assert results(ERRORS, sound)["failures"] == []
    (failure,) = results(planted("parse: python", "parse: yaml", ERRORS), sound)["failures"]
    assert "no missing fact has the detail" in failure["problem"]
    assert "parse: python" in failure["details"][-1]
