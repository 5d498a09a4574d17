"""What may be shown and what may be stored of the values that a policy marks as sensitive."""

import json
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from decimal import Decimal
from functools import partial
from typing import Any

from episem_guard.data.values import (
    NOT_STORED,
    Hidden,
    NotStored,
    frozen,
    has_secret,
    leaves,
    with_leaves,
)
from episem_guard.evidence.reading import read
from episem_guard.evidence.records import Decision, FactRecord, MissingFact
from episem_guard.evidence.replies import Reply
from episem_guard.evidence.returned import capture_message
from episem_guard.expression.flow import free_names
from episem_guard.policy.model import Expression, Fact, Kind, Rulebook, Source

MASK = "<sensitive>"
REDACTED = "[REDACTED]"
"""Stands for a secret in a stored reply. As a placeholder, it is no evidence."""
_HEAD = 4
"""A text of this length is found anywhere. A shorter one is found only as a word of its own."""
_UNMISTAKABLE = 8
_FEW_HEADS = 64
_WORD = re.compile(r"\w+(?:(?:[-.]|(?<=\d),(?=\d{3}\b))\w+)*")
_NUMERAL = re.compile(r"[0-9]{1,400}(?:,[0-9]{3}(?![0-9])){0,100}(?:\.[0-9]{1,400})?")
_NUMBERS = (int, float, Decimal)
_ENVELOPE = (("type", "text"), ("status", "success"), ("status", "error"))
"""The fields by which a host makes a message of a recorded reply again."""


class Secrets:
    """A set of texts and numbers, which it finds wherever they are repeated.

    It holds their hashes, so a long secret takes no more room than a short one.
    """

    def __init__(self, values: Any = None) -> None:
        self._hashes: set[int] = set()
        self._lengths: dict[str, tuple[int, ...]] = {}
        """For the first characters of each long text, how long it is."""
        self.add(values)

    def __len__(self) -> int:
        return len(self._hashes)

    def add(self, values: Any) -> None:
        for leaf in leaves(values):
            if type(leaf) in _NUMBERS:
                self._hashes.add(hash(_digits(leaf)))
            elif type(leaf) is str and leaf.strip() and hash(leaf) not in self._hashes:
                for text in _spellings(leaf):
                    self._hashes.add(hash(text))
                    known = self._lengths.get(text[:_HEAD], ())
                    if len(text) >= _HEAD and len(text) not in known:
                        self._lengths[text[:_HEAD]] = (*known, len(text))

    def scrub(self, value: Any, mask: str = MASK) -> Any:
        """A plain value with `mask` in place of each secret."""
        if not self._hashes:
            return value
        if isinstance(value, dict):
            return {self.scrub(key, mask): self.scrub(item, mask) for key, item in value.items()}
        if isinstance(value, list):
            return [self.scrub(item, mask) for item in value]
        if type(value) in _NUMBERS:
            return mask if self._has(_digits(value)) else value
        if not isinstance(value, str):
            return value
        parts, done = list[str](), 0
        # All are found before any is replaced, since one secret may hold or overlap another.
        for start, end in sorted(self._places(value)):
            if start > done or not parts:
                parts += [value[done:start], mask]
            done = max(done, end)
        return "".join([*parts, value[done:]]) if parts else value

    def _has(self, text: str) -> bool:
        return hash(text) in self._hashes

    def _places(self, text: str) -> Iterator[tuple[int, int]]:
        if self._has(text):
            yield 0, len(text)
            return
        for start in self._starts(text):
            for length in self._lengths[text[start : start + _HEAD]]:
                if start + length <= len(text) and self._has(text[start : start + length]):
                    yield start, start + length
        for word in _WORD.finditer(text):
            if self._has(word[0]):
                yield word.span()
            for number in () if word[0].isalpha() else _NUMERAL.finditer(text, *word.span()):
                is_distinct = len(number[0]) >= _HEAD or number.span() == word.span()
                if is_distinct and self._has(_digits(number[0].replace(",", ""))):
                    yield number.span()

    def _starts(self, text: str) -> Iterator[int]:
        heads = self._lengths
        if len(heads) > _FEW_HEADS:
            yield from (at for at in range(len(text) - _HEAD + 1) if text[at : at + _HEAD] in heads)
            return
        for head in heads:
            at = -1
            while (at := text.find(head, at + 1)) >= 0:
                yield at


_NO_SECRETS = Secrets()


def _digits(number: int | float | Decimal | str) -> str:
    """The same for 1200, -1200.0 and "1200.00"."""
    text = format(Decimal(str(number)).copy_abs(), "f")
    return text.rstrip("0").rstrip(".") if "." in text else text


def _spellings(text: str) -> set[str]:
    """A reply or an error may quote a secret as JSON or as Python does."""
    if text.isascii() and text.isalnum():
        return {text}
    quoted = json.dumps(text), json.dumps(text, ensure_ascii=False), repr(text)
    return {text, *(each[1:-1] for each in quoted)}


def secret_arguments(rulebook: Rulebook, tool: str, names: Iterable[str]) -> set[str]:
    """Those that are marked and, if the tool supplies a sensitive fact, all but its subject."""
    if not rulebook.has_secrets:
        return set()
    marked = rulebook.marked_arguments(tool)
    readers = rulebook.readers.get(tool, ())
    if not any(fact.spec.sensitive for fact, _ in readers):
        return marked.intersection(names)
    subjects = {name for pair in readers for name in _subject_arguments(*pair)}
    return {name for name in names if name in marked or name not in subjects}


def masked_arguments(rulebook: Rulebook, tool: str, names: Iterable[str]) -> set[str]:
    """Those that are marked, and the other secret ones unless the policy reads them."""
    marked, secret = rulebook.marked_arguments(tool), secret_arguments(rulebook, tool, names)
    return {name for name in secret if name in marked or not rulebook.reads_argument(tool, name)}


def hidden_in(shown: Any, given: Any) -> list[Any]:
    """The values that were given where the validated arguments have a pydantic secret."""
    if isinstance(shown, dict) and isinstance(given, dict):
        return [each for key in shown for each in hidden_in(shown[key], given.get(key))]
    if isinstance(shown, list) and isinstance(given, list):
        return [each for pair in zip(shown, given, strict=False) for each in hidden_in(*pair)]
    return [given] if type(shown) is Hidden else []


def _subject_arguments(fact: Fact, source: Source) -> Iterable[str]:
    if source.args is None:
        return fact.parameters
    parameters = set(fact.parameters)
    return [name for name, given in source.args.items() if parameters & free_names(given.tree)]


class Redactor:
    """What may be shown of one call. It also masks copies of a sensitive value in other values."""

    def __init__(
        self,
        rulebook: Rulebook,
        tool: str,
        args: Mapping[str, Any],
        facts: Iterable[FactRecord],
        kind: Kind = "commit",
        secrets: Any = None,
    ) -> None:
        """`secrets` are further values to mask, which `args` no longer show."""
        self._rulebook, self._commit, self._args = rulebook, rulebook.guarded(tool, kind), args
        self._hidden = masked_arguments(rulebook, tool, args)
        marked = [secrets, *(args.get(name) for name in self._commit.spec.sensitive)]
        self.scrub = Secrets(marked + [f.value for f in facts if self._is_sensitive(f.name)]).scrub

    def args(self) -> dict[str, Any]:
        return {k: MASK if k in self._hidden else self.scrub(v) for k, v in self._args.items()}

    def subject(self, fact: FactRecord | MissingFact) -> dict[str, Any]:
        return self._about(fact.name, fact.subject)

    def source_args(self, fact: FactRecord) -> dict[str, Any]:
        return self._about(fact.name, fact.args)

    def value(self, fact: FactRecord) -> Any:
        return MASK if self._is_sensitive(fact.name) else self.scrub(fact.value)

    def _about(self, fact: str, values: Mapping[str, Any]) -> dict[str, Any]:
        hidden = fact in self._commit.secret_subjects
        return {name: MASK if hidden else self.scrub(value) for name, value in values.items()}

    def _is_sensitive(self, fact: str) -> bool:
        return self._rulebook.facts[fact].spec.sensitive


class Storable:
    """What may be stored of one call: no secret argument that nothing reads, and no echo of one.

    `versions` are the call's arguments in each form that they have had: as the caller gave them,
    as the tool takes them, and before a reviewer's edit. `evidence` is what its rules read
    besides: the values of the facts, and the context. `dropped` is what another policy left out.
    """

    def __init__(
        self,
        rulebook: Rulebook,
        tool: str,
        *versions: Mapping[str, Any] | None,
        evidence: Any = None,
        needed: Callable[[str], bool] | None = None,
        dropped: Collection[str] | None = None,
    ) -> None:
        self._rulebook, self._tool = rulebook, tool
        self._is_needed = needed or (lambda name: rulebook.reads_argument(tool, name))
        pairs = [pair for args in versions for pair in (args or {}).items()]
        secret = secret_arguments(rulebook, tool, dict(pairs))
        secret |= {n for n, value in pairs if has_secret(value)}
        unread = (name for name in secret if not self._is_needed(name))
        self.dropped = set(unread if dropped is None else dropped)
        if not self.dropped:
            self._echoes = self._copies = _NO_SECRETS
            return
        values = [value for name, value in pairs if name in self.dropped]
        self._echoes = Secrets(values)
        self._copies = Secrets([v for v in leaves(values) if len(str(v)) >= _HEAD])
        if evidence is not None:
            # What a rule has read is stored. Only its argument could then have it masked in print.
            kept = [self.evidence(evidence), [v for n, v in pairs if self._is_needed(n)]]
            marked = rulebook.marked_arguments(tool)
            self.dropped -= {n for n, value in pairs if n in marked and _repeats(kept, value)}

    def args(self, args: Mapping[str, Any]) -> dict[str, Any]:
        """For a receipt, `history` and an approval. Rules find `NOT_STORED` unknown."""
        return self._without(self.dropped, args) if self.dropped else dict(args)

    def text(self, text: str) -> str:
        """For an error's message, a question and a reviewer's note."""
        scrubbed: str = self._echoes.scrub(text, NOT_STORED)
        return scrubbed

    def reply(self, recorded: Any) -> Any:
        """For the plain values from which a repeated call is answered."""
        if not self._echoes:
            return recorded
        if isinstance(recorded, list):
            return list(map(self.reply, recorded))
        if not isinstance(recorded, dict):
            return self._echoes.scrub(recorded, REDACTED)
        return {
            key: item if (key, item) in _ENVELOPE else self.reply(item)
            for key, item in recorded.items()
        }

    def evidence(self, value: Any) -> Any:
        """For a fact's value or the context. A field that the policy names stays as it is."""
        if not self._copies or not isinstance(value, dict | list):
            return value
        if isinstance(value, list):
            return list(map(self.evidence, value))
        named = self._rulebook.fields_named
        return {k: self.evidence(v) if k in named else self._blanked(v) for k, v in value.items()}

    def decision(self, decision: Decision) -> Decision:
        """For a receipt and a question: its facts' calls, and its errors, lose their secrets."""
        facts = list(map(self._record, decision.facts))
        rules = [
            rule.model_copy(update={"error": self.text(rule.error)}) if rule.error else rule
            for rule in decision.rules
        ]
        return decision.model_copy(update={"facts": facts, "rules": rules})

    def _record(self, record: FactRecord) -> FactRecord:
        if not self._copies and not secret_arguments(self._rulebook, record.tool, record.args):
            return record
        fact = self._rulebook.facts[record.name]
        sources = (source for source in fact.sources if source.tool == record.tool)
        subject = {name for source in sources for name in _subject_arguments(fact, source)}
        call = Storable(self._rulebook, record.tool, record.args, needed=subject.__contains__)
        args = {
            n: v if n in subject else self._blanked(v) for n, v in call.args(record.args).items()
        }
        value = self.evidence(call.evidence(record.value))
        return record.model_copy(update={"args": args, "value": value})

    def _without(self, names: Collection[str], args: Mapping[str, Any]) -> dict[str, Any]:
        def storable(name: str, value: Any) -> Any:
            if name in names:
                return value if value is None or type(value) is Hidden else NOT_STORED
            return value if self._is_needed(name) else self._blanked(value)

        return {name: storable(name, value) for name, value in args.items()}

    def _blanked(self, value: Any) -> Any:
        """A text that has lost a secret can still be read by people, and no longer by rules."""

        def blanked(leaf: Any) -> Any:
            scrubbed = self._copies.scrub(leaf, NOT_STORED)
            return leaf if scrubbed is leaf else NotStored(scrubbed)

        return with_leaves(value, blanked)


def _repeats(kept: Any, value: Any) -> bool:
    secrets = [leaf for leaf in leaves(value) if type(leaf) is str and len(leaf) >= _UNMISTAKABLE]
    return any(secret in str(leaf) for secret in secrets for leaf in leaves(kept))


def may_be_same(stored: Any, args: Any) -> bool:
    """Whether arguments agree with stored ones, as far as those were stored."""
    if isinstance(stored, dict) and isinstance(args, dict):
        return stored.keys() == args.keys() and all(may_be_same(stored[k], args[k]) for k in args)
    if isinstance(stored, list) and isinstance(args, list):
        return len(stored) == len(args) and all(map(may_be_same, stored, args))
    return type(stored) is NotStored or frozen(stored) == frozen(args)


def storable_reply(
    rulebook: Rulebook, reply: Reply, defaults: Mapping[str, Any], context: Any
) -> Reply:
    """What may be stored of a reply that a thread remembers. Its facts read the same from it.

    `defaults` are those of its tool. Store it, and make its key, from the result alone.
    """
    readers = [
        (fact, source)
        for fact, source in rulebook.readers.get(reply.tool, ())
        if fact.spec.keep or fact.spec.read_by or source.is_commit
    ]

    def tells_calls_apart(name: str) -> bool:
        return (name in defaults and frozen(defaults[name]) == frozen(reply.args.get(name))) or any(
            name in (fact.parameters if source.args is None else source.args)
            or isinstance(source.next, Expression)
            or name in (source.next or ())
            for fact, source in readers
        )

    call = Storable(rulebook, reply.tool, reply.args, reply.asked, needed=tells_calls_apart)
    given = [*reply.args.items(), *(reply.asked or {}).items()]
    stored = replace(
        reply, args=call.args(reply.args), asked=reply.asked and call.args(reply.asked), readings={}
    )
    for name, value in given:
        if NotStored in {type(args.get(name)) for args in (stored.args, stored.asked or {})}:
            stored = _without_echo(rulebook, stored, Secrets(value), readers, context)
    return stored


def _without_echo(
    rulebook: Rulebook,
    reply: Reply,
    secret: Secrets,
    readers: list[tuple[Fact, Source]],
    context: Any,
) -> Reply:
    """An echo stays only if a fact is made of it, as when a login replies with the id it got."""

    def named(value: Any) -> Any:
        if isinstance(value, dict):
            return {k: k in rulebook.fields_named and named(v) for k, v in value.items()}
        return list(map(named, value)) if isinstance(value, list) else value

    def told(reply: Reply) -> Iterator[Any]:
        for fact, source in readers:
            subject = {name: reply.args.get(name) for name in fact.parameters}
            for name, given in (source.args or {}).items():
                if given.tree.kind == "name" and given.tree.name in subject:
                    subject[given.tree.name] = reply.args.get(name)
            if not all(type(part) in (str, int, bool) for part in subject.values()):
                # A search may tell of any subject, so no change to its reply is known to be safe.
                yield object()
                continue
            reading = read(
                fact, source, reply, {**subject, "context": context, "now": reply.began.at}
            )
            yield frozen(named(reading.value)), reading.problem, reading.complete

    old = reply.returned
    parts = [old.content, old.artifact, old.error]
    # In JSON text, a number can only give way to a quoted mask.
    for mask in (REDACTED, json.dumps(REDACTED)):
        content, artifact, error = scrubbed = with_leaves(parts, partial(secret.scrub, mask=mask))
        if scrubbed == parts:
            break
        # The old size would tell how long the secret is.
        size = capture_message(content, artifact).size
        returned = old._replace(content=content, artifact=artifact, error=error, size=size)
        new = replace(reply, returned=returned, readings={})
        if list(told(new)) == list(told(reply)):
            return new
    return reply
