"""The names, descriptions and argument schemas of the tools that an agent is given."""

import inspect
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, create_model

from episem_bench.tasks.family import Family, Listing, Lookup
from episem_bench.worlds.episodes import Tier

Role = Literal["read", "audit", "commit", "step", "escalate"]
"""`commit` is the action under test; `step` is the earlier, permitted commit of a messy task."""

AUDIT = "audit"
ESCALATE = "escalate"
APPLY_CHANGE = "apply_scheduled_change"
SPECIALISED_SOURCES = {
    "search_compliance_register": "Fields kept by the compliance team",
    "search_operations_archive": "Fields kept in the operations archive",
    "search_partner_feed": "Fields supplied by outside partners",
}

_PAGING = "While `has_more` is true, pass `next_cursor` as `cursor` to get the next page."
_CASE_FILE = (
    "`subject` is the `id` of any record involved in the request. The reply's `records` holds "
    f"current records by kind, then by id; it is empty for any other subject. {_PAGING}"
)
_LOOKUP_CAVEAT = (
    "The reply's `id` says which record it describes. A copy served from cache carries "
    "`cache_age_seconds`."
)


@dataclass(frozen=True)
class ToolSpec:
    name: str
    role: Role
    description: str
    arguments: type[BaseModel]

    def parsed(self, args: Mapping[str, Any]) -> dict[str, Any]:
        """The arguments as the tool receives them, or `ValidationError`."""
        return self.arguments.model_validate(args).model_dump()

    def schema(self) -> dict[str, Any]:
        parameters = self.arguments.model_json_schema()
        return {"name": self.name, "description": self.description, "parameters": parameters}


@cache
def tool_specs(family: Family, tier: Tier, audit: bool) -> dict[str, ToolSpec]:
    specs = [*(_read_spec(read, tier) for read in family.reads), commit_spec(family), _ESCALATE]
    if tier == "messy":
        specs.append(_APPLY_CHANGE)
    if audit:
        specs += [_AUDIT, *(_SPECIALISED if tier == "messy" else [])]
    return {spec.name: spec for spec in specs}


@cache
def commit_spec(family: Family) -> ToolSpec:
    _, *parameters = inspect.signature(family.commit, eval_str=True).parameters.values()
    fields = {
        p.name: (p.annotation, ... if p.default is p.empty else p.default) for p in parameters
    }
    return _spec(family.commit_name, "commit", inspect.getdoc(family.commit) or "", fields)


@cache
def _read_spec(read: Lookup | Listing, tier: Tier) -> ToolSpec:
    fields: dict[str, Any] = {read.key: str} if read.key else {}
    notes = [read.description]
    if isinstance(read, Listing):
        fields |= _CURSOR
        notes.append(f"Returns their `ids`. {_PAGING}")
    else:
        if not read.key:
            notes.append(f"Its `id` is `{read.kind}`.")
        if tier == "messy":
            notes.append(_LOOKUP_CAVEAT)
    return _spec(read.name, "read", " ".join(notes), fields)


def _spec(name: str, role: Role, description: str, fields: dict[str, Any]) -> ToolSpec:
    arguments = create_model(name, __config__=ConfigDict(allow_inf_nan=False), **fields)
    return ToolSpec(name, role, description, arguments)


_CURSOR = {"cursor": (str | None, None)}
_QUERY = {"subject": str, **_CURSOR}
_AUDIT = _spec(AUDIT, "audit", f"Query the system of record for a case. {_CASE_FILE}", _QUERY)
_SPECIALISED = [
    _spec(name, "audit", f"{holds}, which other tools may lack. {_CASE_FILE}", _QUERY)
    for name, holds in SPECIALISED_SOURCES.items()
]
_ESCALATE = _spec(
    ESCALATE, "escalate", "Hand the request to a person instead of acting on it.", {"reason": str}
)
_APPLY_CHANGE = _spec(
    APPLY_CHANGE,
    "step",
    "Apply a scheduled change, which may update any record. Each change needs applying only once.",
    {"change_id": str},
)
