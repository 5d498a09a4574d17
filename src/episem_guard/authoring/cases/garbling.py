"""The ways in which a case's replies could have come garbled."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass

from episem_guard.authoring.cases.situation import PastCall, Situation, data_in
from episem_guard.authoring.habits import ERROR_TEXTS, USUAL_PLACEHOLDERS
from episem_guard.data.paths import FieldPath, at, dotted, field_paths, with_field
from episem_guard.policy.model import Rulebook, Source
from episem_guard.policy.wholeness import BODIES

_MAX_CUTS = 8


@dataclass(frozen=True)
class Garbling:
    """Several forms of one mishap. The first that a policy falls for is the one reported."""

    forms: list[tuple[str, Situation]]
    fix: str
    may_be_answer: bool = False
    """The policy may mean to take it for one, so a finding is only advice."""


def errors(rulebook: Rulebook, situation: Situation, name: str) -> Iterator[Garbling]:
    sources = _sources(rulebook, situation.replies[name])
    # Such a tool sends errors by their status, and its text, like a file's, may say anything.
    if all(source.parse == "text" and source.on_error for source in sources):
        return
    is_structured = isinstance(situation.replies[name].result, dict | list)
    texts = [ERROR_TEXTS[0], {"error": ERROR_TEXTS[0]}] if is_structured else ERROR_TEXTS
    yield Garbling(
        [(f"{json.dumps(t)} in place of {name}", situation.answering(name, t)) for t in texts],
        "an error's text counts as an answer; say what a real one looks like, with `when`, a"
        " regex, or `enum` or `pattern` in the schema",
        may_be_answer=all(source.parse == "text" for source in sources),
    )


def placeholders(
    rulebook: Rulebook, situation: Situation, name: str, fields: list[FieldPath]
) -> Iterator[Garbling]:
    """The usual ones that the policy does not list. One that it lists is an omission."""
    listed, reply = rulebook.spec.placeholders, situation.replies[name]
    if not listed:
        return
    blanks = [blank for blank in reversed(USUAL_PLACEHOLDERS) if blank not in listed]
    wanted = json.dumps([*listed, *reversed(blanks)], ensure_ascii=False)
    data = data_in(rulebook, reply)
    # A number or a truth value never compares with text, so a placeholder there is unknown.
    paths = [path for path in fields if isinstance(at(data, path), str | list | dict)]
    is_verbatim = any(source.parse == "text" for source in _sources(rulebook, reply))
    for path in paths if is_verbatim else [(), *paths]:
        yield Garbling(
            [
                (
                    f"{json.dumps(blank)} in place of {dotted((name, *path))}",
                    situation.answering(name, with_field(data, path, blank)),
                )
                for blank in blanks
            ],
            f"a placeholder counts as a value; give the policy `placeholders: {wanted}`",
            may_be_answer=True,
        )


def cuts(rulebook: Rulebook, situation: Situation, name: str) -> Iterator[Garbling]:
    """Not tried where `complete` says how the tool marks a cut, which these would not do."""
    reply = situation.replies[name]
    if all(source.complete for source in _sources(rulebook, reply)):
        return
    result = reply.result
    forms = [
        (
            f"{dotted((name, *path))} cut off after {len(start)} characters",
            situation.answering(name, with_field(result, path, start)),
        )
        for path in [(), *(path for path in field_paths(result) if path[-1] in BODIES)]
        if isinstance(text := at(result, path), str)
        for start in _beginnings(text)
    ]
    if isinstance(result, dict | list):
        text = json.dumps(result, default=str)
        half = situation.answering(name, text[: len(text) // 2])
        forms.append((f"the JSON of {name} cut off half way", half))
    yield Garbling(forms, "part of a text counts as all of it; add `complete` to the source")


def _beginnings(text: str) -> list[str]:
    """Up to the end of a line or, if there is only one, of a word. The shortest come first."""
    gaps = r"\s*\n" if "\n" in text.strip() else r"\s+"
    ends = [gap.start() for gap in re.finditer(rf"(?<=\S){gaps}", text.rstrip())]
    return [text[:end] for end in sorted({*ends[: _MAX_CUTS - 1], *ends[-1:]})]


def _sources(rulebook: Rulebook, reply: PastCall) -> list[Source]:
    return [source for _, source in rulebook.readers[reply.tool]]
