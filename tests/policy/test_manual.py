"""The pages on policies and replies show every key, in examples that load."""

import re
from pathlib import Path

import pytest

from episem_guard import Policy
from episem_guard.policy.spec import PolicySpec

DOCS = Path(__file__).parents[2] / "docs"
TEXT = "".join((DOCS / page).read_text(encoding="utf-8") for page in ("policy.md", "replies.md"))
EXAMPLES = re.findall(r"(?s)```yaml\n(.*?)```", TEXT)


@pytest.mark.parametrize("example", EXAMPLES, ids=range(len(EXAMPLES)))
def test_an_example_loads_under_version_2(example):
    opening = "" if example.startswith("version: 2") else "version: 2\nname: payments\n"
    assert Policy.parse(opening + example).name == "payments"


def test_every_key_is_explained():
    schema = PolicySpec.model_json_schema()
    keys = {key for part in (schema, *schema["$defs"].values()) for key in part["properties"]}
    assert {key for key in keys if not re.search(rf"`{{?{key}[`:]", TEXT)} == set()
