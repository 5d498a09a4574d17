"""What one reply says about one fact, according to one source: a value, or the reason for none."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple

from episem_guard.data.values import (
    DISPUTED,
    PLACEHOLDER,
    Blank,
    UnreadableError,
    Unusable,
    frozen,
    leaves,
    plain,
)
from episem_guard.evidence import details
from episem_guard.evidence.extraction import BLANKS, checked, marked, states_null
from episem_guard.evidence.parsing import (
    MisfitError,
    Parsed,
    ScalarText,
    as_result,
    looks_like_error,
    parsed,
)
from episem_guard.evidence.replies import Moment, Reply
from episem_guard.evidence.returned import NO_CONTENT, Problem, Returned
from episem_guard.expression.compiler import Frame
from episem_guard.expression.texts import as_time
from episem_guard.expression.unknown import Unknown
from episem_guard.policy.loopholes import TOO_BROAD
from episem_guard.policy.model import Expression, Fact, Parse, Source
from episem_guard.policy.sources import ANY_TEXT, RESULT, key_types

_MAX_READINGS = 1_000
_UNTRUSTED = Problem("invalid", f"the reply is plain text, and {ANY_TEXT}")
_NOT_IT = Problem("omitted", "the reply does not meet the source's `when`")
_BLANK_TEXT = Problem("omitted", "the reply is blank; if that is an answer, try `parse: text`")
_NOTICE = Problem(
    "invalid",
    "one answer was expected, but the reply has several text blocks: JSON, and a notice that may"
    " qualify it. If it never does, read the JSON block by its position, as in `result[0]`",
)
_EMPTY_ARTIFACT = Problem(
    "invalid",
    "the artifact is empty, and the text beside it may say otherwise; have the tool send the JSON"
    " as its content too",
)
_UNDATED = Problem("stale", "the source's `as_of` gave no time with a zone, so the age is unknown")


class Reading(NamedTuple):
    value: Any = None
    problem: Problem | None = None
    unusable: bool = False
    """The reply is an error or about something else, so asking again may help."""
    complete: bool = True
    next_args: dict[str, Any] | None = None
    true_at: Moment | None = None
    """When the data was true, if the reply says that this was before it was read."""
    error: str | None = None
    """Why `value` could not be computed, other than for want of a field."""


def read(fact: Fact, source: Source, reply: Reply, frame: Frame, *, is_own: bool = True) -> Reading:
    """`frame` holds the subject, the context and the clock. Each reply is read only once.

    `is_own` says that the call was the source's own. The error or the empty reply of a search
    or a later page says nothing about the subject.
    """
    if problem := reply.returned.problem:
        if is_own and source.on_empty and problem == NO_CONTENT:
            return _declared(fact, "on_empty", source.on_empty.run(dict(frame)))
        return _refused(problem)
    if error := reply.returned.error:
        frame = {**frame, "error": error}
        is_answer = is_own and source.on_error and source.on_error.when.run(frame)
        if source.on_error and is_answer is True:
            return _declared(fact, "on_error", source.on_error.value.run(frame))
        detail = details.of_error(fact, source.tool, error["message"], error["type"])
        if is_answer is TOO_BROAD:
            detail += f". The source has `on_error`, but {TOO_BROAD.error}"
        return _refused(Problem("failed", detail))
    key = (source, *map(frame.__getitem__, fact.parameters))
    reading: Reading | None = reply.readings.get(key)
    if reading is None:
        reading = _Reader(fact, source, reply, frame).read()
        if not (source.reads_clock or source.as_of) and len(reply.readings) < _MAX_READINGS:
            reply.readings[key] = reading
    return reading


def arguments(given: Mapping[str, Expression] | Expression, frame: Frame) -> dict[str, Any] | None:
    """The arguments that a source's `args` or `next` stands for, or None if one is unknown."""
    if isinstance(given, Expression):
        args = given.run(dict(frame))
    else:
        args = {name: expression.run(dict(frame)) for name, expression in given.items()}
    if not isinstance(args, dict) or Unknown in map(type, leaves(args)):
        return None
    copied: dict[str, Any] = plain(args)
    return None if any(isinstance(leaf, Unusable) for leaf in leaves(copied)) else copied


def _refused(problem: Problem) -> Reading:
    return Reading(problem=problem, unusable=True, complete=False)


def _declared(fact: Fact, key: str, value: Any) -> Reading:
    """The value that the policy gives for a reply which holds none."""
    value = checked(fact, value)
    if isinstance(value, Problem):
        return _refused(Problem("invalid", f"in the source's `{key}`, {value.detail}"))
    return Reading(value)


@dataclass(slots=True)
class _Reader:
    fact: Fact
    source: Source
    reply: Reply
    frame: Frame

    def read(self) -> Reading:
        source = self.source
        made = self._once(None, _parsed_or_error, self.reply.returned, source.parse)
        if isinstance(made, MisfitError):
            return _refused(Problem("invalid", details.of_misfit(self.fact, source, made.text)))
        if isinstance(made, UnreadableError):
            return _refused(Problem("invalid", f"the reply cannot be read: {made}"))
        forms, documents, may_be_entry, has_notice, has_empty_artifact = made
        if has_notice and key_types(source.value.tree) != {int}:
            return _refused(_NOTICE)
        readings = [self._read(form, place) for place, form in enumerate(forms)]
        answers = [reading for reading in readings if reading.problem is None]
        if len(answers) > 1 and len({frozen(answer.value) for answer in answers}) > 1:
            return _refused(BLANKS[DISPUTED])
        if answers:
            return min(answers, key=lambda answer: answer.complete)
        first, entry = readings[0], as_result(forms[0])
        if first.problem is _NOT_IT or looks_like_error(entry) or entry in (None, {}):
            return first
        if documents is not None and not (other := self._read(documents, "documents")).problem:
            return other
        if may_be_entry and source.takes_list and not isinstance(entry, list | Unusable):
            if type(entry) is str and not source.knows_answers:
                return _refused(_UNTRUSTED)
            return self._read([entry], "entry")
        if has_empty_artifact and first.problem and first.problem.reason == "invalid":
            return _refused(_EMPTY_ARTIFACT)
        return first

    def _read(self, form: Any, name: Hashable) -> Reading:
        fact, source = self.fact, self.source
        result = as_result(form)
        if type(form) is ScalarText and source.value.tree == RESULT:
            fitting = (r for r in (result, str(form)) if not isinstance(checked(fact, r), Problem))
            result = next(fitting, result)
        if problem := self._screen(result):
            return _refused(problem)
        frame = {**self.frame, "result": result}
        is_tested = source.complete or source.when or source.as_of
        if is_tested and isinstance(result, dict | list):
            key = (name, "shown", fact.placeholders.values)
            frame["result"] = self._once(key, fact.placeholders.replaced, result, None)
        complete = source.complete is None or source.complete.run(frame) is True
        next_args = None if complete or source.next is None else arguments(source.next, frame)
        fits = source.when is None or source.when.run(frame)
        if fits is not True:
            problem = self._diagnosis(result, _NOT_IT, None if fits is False else source.when)
            return Reading(None, problem, True, complete, next_args)
        computed = self._computed(result, name)
        value = checked(fact, computed)
        if isinstance(value, Problem):
            is_unknown = type(computed) is Unknown
            problem = self._diagnosis(result, value, source.value)
            error = computed.error if is_unknown and isinstance(result, dict) else None
            return Reading(None, problem, type(result) is str, complete, next_args, error=error)
        if type(result) is str and not source.knows_answers:
            return _refused(_UNTRUSTED)
        true_at = None
        if source.as_of is not None:
            as_of = as_time(source.as_of.run({**frame, "now": self.reply.began.at}))
            if isinstance(as_of, Unknown):
                return _refused(_UNDATED)
            true_at = _before(self.reply.began, as_of)
        return Reading(value, None, False, complete, next_args, true_at)

    def _screen(self, result: Any) -> Problem | None:
        """Why a whole reply can be no answer."""
        source = self.source
        if type(result) is Blank:
            return BLANKS[result]
        if type(result) is Unusable:
            return Problem("invalid", details.of_unusable(result))
        if source.parse == "text":
            return None
        if result in self.fact.placeholders:
            return BLANKS[PLACEHOLDER]
        if type(result) is str and source.when is None and source.parse is None:
            if looks_like_error(result):
                return Problem("failed", details.of_error(self.fact, source.tool, result))
            return None if result.strip() else _BLANK_TEXT
        return None

    def _computed(self, result: Any, name: Hashable) -> Any:
        fact, source, whole = self.fact, self.source, self.source.complete is not None
        given = result
        if isinstance(result, dict | list):
            key = (name, whole, fact.placeholders.values)
            given = self._once(key, lambda: marked(fact.placeholders.replaced(result), whole))
        value = source.value.run({**self.frame, "result": given})
        is_null = type(value) is Unknown and states_null(source.value.tree, result)
        return None if is_null and fact.admits_null else value

    def _diagnosis(self, result: Any, problem: Problem, reader: Expression | None) -> Problem:
        """A better cause than `problem`, if the reply is not of the kind that `reader` reads."""
        fact, source = self.fact, self.source
        if type(result) is str and source.parse is None and looks_like_error(result):
            return Problem("failed", details.of_error(fact, source.tool, result))
        if reader is None or isinstance(result, dict) or result in (None, [], ""):
            return problem
        detail = details.of_wrong_kind(fact, source, reader.tree, result)
        return problem if detail is None else Problem("invalid", detail)

    def _once(self, name: Hashable, make: Callable[..., Any], *given: Any) -> Any:
        """What does not depend on the subject is made once for each reply."""
        made, key = self.reply.readings, ("made", self.source.parse, name)
        if key not in made:
            made[key] = make(*given)
        return made[key]


def _parsed_or_error(returned: Returned, parse: Parse) -> Parsed | UnreadableError:
    """A failure can take as long as a success, so it is worth remembering too."""
    try:
        return parsed(returned, parse)
    except UnreadableError as error:
        error.__traceback__ = error.__context__ = None
        return error


def _before(began: Moment, as_of: datetime) -> Moment | None:
    age = (began.at - as_of).total_seconds()
    return Moment(as_of, began.tick - int(age * 1e9)) if age > 0 else None
