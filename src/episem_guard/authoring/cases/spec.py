"""The shape of a case file, version 1."""

import re
from datetime import datetime, timedelta
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, TypeAdapter, model_validator

from episem_guard.evidence.records import Verdict
from episem_guard.policy.spec import Duration, Strict, seconds


def _moment(value: Any) -> datetime:
    example = "such as 2030-01-31T09:00:00Z"
    try:
        moment = datetime.fromisoformat(value)
    except (TypeError, ValueError):
        raise ValueError(f"this should be a time, {example}") from None
    if moment.tzinfo is None:
        raise ValueError(f"this needs a time of day and a time zone, {example}")
    if not 1900 <= moment.year <= 9000:
        raise ValueError(f"this should be between the years 1900 and 9000, {example}")
    return moment


def _age(value: Any) -> timedelta:
    if not (isinstance(value, str) and re.fullmatch(r"([0-9]{1,5}(ms|s|m|h|d)){1,5}", value)):
        raise ValueError("this should say how long ago, with a unit, such as 30s, 1h30m or 7d")
    return timedelta(seconds=seconds(value))


Age = Annotated[timedelta, BeforeValidator(_age)]
NameList = Annotated[
    list[str], BeforeValidator(lambda value: [value] if isinstance(value, str) else value)
]


class ErrorSpec(Strict):
    """What `on_error` and `failed_on_error` see as `error`."""

    type: Annotated[str, Field(pattern=r"^[\w.]+$")] = "RuntimeError"
    message: str = ""


def _error(value: Any) -> Any:
    return {"message": value} if isinstance(value, str) else value


class CallSpec(Strict):
    """A call that finished before the one under test."""

    tool: str | None = None
    args: dict[str, Any] = Field(default_factory=dict)
    result: Any = None
    error: Annotated[ErrorSpec | None, BeforeValidator(_error)] = None
    age: Age = timedelta()

    @model_validator(mode="after")
    def _one_outcome(self) -> "CallSpec":
        if self.error is not None and self.result is not None:
            raise ValueError("a call has a `result` or an `error`; keep one")
        return self

    @property
    def raised(self) -> dict[str, str] | None:
        return None if self.error is None else self.error.model_dump()


class CaseReplySpec(CallSpec):
    by: Literal["agent", "guard"] = "agent"


class MessageSpec(Strict):
    """Something that the user said."""

    text: str
    age: Age = timedelta()


def _messages(value: Any) -> Any:
    listed = value if isinstance(value, list) else [value]
    return [each if isinstance(each, dict) else {"text": each} for each in listed]


class Setting(Strict):
    """What a file gives its groups, and either gives its cases."""

    now: Annotated[datetime, BeforeValidator(_moment)] | None = None
    context: dict[str, Any] = Field(default_factory=dict)
    replies: dict[str, CaseReplySpec] = Field(default_factory=dict)
    history: list[CallSpec] = Field(default_factory=list)
    user: Annotated[list[MessageSpec], BeforeValidator(_messages)] | None = None
    call: str | None = None
    args: dict[str, Any] = Field(default_factory=dict)
    set: dict[str, Any] = Field(default_factory=dict)
    omit: NameList = Field(default_factory=list)


class AskedSpec(Strict):
    """Somebody who must approve the call."""

    by: Literal["reviewer", "user"] = "reviewer"
    expires: Duration | None = None
    message: str | None = None


def _asked(value: Any) -> Any:
    if value is None or isinstance(value, bool):
        return value
    listed = value if isinstance(value, list) else [value]
    if not all(isinstance(each, dict) or each in ("reviewer", "user") for each in listed):
        raise ValueError(
            "this should be true, false, user, reviewer, an entry such as {by: reviewer, expires:"
            " 4h}, or a list of who is asked"
        )
    entries = [each if isinstance(each, dict) else {"by": each} for each in listed]
    return TypeAdapter(list[AskedSpec]).validate_python(entries)


class CaseSpec(Setting):
    expect: Verdict
    rule: NameList = Field(default_factory=list)
    missing: NameList = Field(default_factory=list)
    detail: str | None = None
    confirm: Annotated[bool | list[AskedSpec] | None, BeforeValidator(_asked)] = None
    message: str | None = None


class GroupSpec(Setting):
    cases: dict[str, CaseSpec] = Field(min_length=1)


class CaseFileSpec(Setting):
    version: Literal[1]
    cases: dict[str, CaseSpec] = Field(default_factory=dict)
    groups: dict[str, GroupSpec] = Field(default_factory=dict)
