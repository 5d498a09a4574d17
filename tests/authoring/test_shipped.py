import json
import re

import pytest
from jsonschema import Draft202012Validator

from episem_guard.policy.document import Document, read_text
from tests.authoring.store import POLICY, ROOT

POLICIES = [
    pytest.param(path, id=path.name)
    for path in sorted([*ROOT.glob("policies/*.yaml"), *ROOT.glob("examples/refunds/*.yaml")])
    if not path.name.endswith(".cases.yaml")
]
SCHEMA = ROOT / "schemas/policy.schema.json"


def schema_errors(text):
    validator = Draft202012Validator(json.loads(read_text(SCHEMA)))
    return [error.message for error in validator.iter_errors(Document(text, "policy").data)]


@pytest.mark.parametrize("policy", POLICIES)
def test_a_shipped_policy_passes_check_and_fits_the_schema(cli, policy):
    result = cli("check", policy)
    assert result.exit_code == 0, result.output
    assert schema_errors(read_text(policy)) == []
    assert "<<" not in read_text(policy)


@pytest.mark.parametrize("policy", POLICIES)
def test_a_shipped_policy_has_cases_that_pass(cli, policy):
    result = cli("test", policy, "--json")
    assert result.exit_code == 0, result.output
    (found,) = json.loads(result.stdout)["policies"]
    assert found["never_deciding"] == found["never_allowed"] == found["never_asked"] == []


def test_the_schema_is_current(cli):
    regenerate = "run: episem-guard schema > schemas/policy.schema.json"
    assert json.loads(cli("schema").stdout) == json.loads(read_text(SCHEMA)), regenerate


def test_the_schema_rejects_a_misspelt_key():
    assert schema_errors(POLICY) == []
    assert "'lets' was unexpected" in schema_errors(POLICY.replace("let:", "lets:"))[0]


def test_every_finding_is_in_the_manual():
    code = "".join(path.read_text() for path in ROOT.glob("src/episem_guard/authoring/check/*.py"))
    codes = set(re.findall(r'"([a-z]+(?:-[a-z]+)+)"', code)) - {"x-complete"}
    manual = (ROOT / "docs/checking.md").read_text(encoding="utf-8")
    assert len(codes) > 25 and [name for name in codes if f"`{name}`" not in manual] == []
