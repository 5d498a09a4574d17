"""Keeps a value that is sensitive anywhere in the files out of all that a replay prints."""

from collections.abc import Iterable, Iterator
from typing import Any

from episem_guard.data.values import plain
from episem_guard.evidence.reading import read
from episem_guard.evidence.replies import Moment, Reply
from episem_guard.evidence.secrets import MASK, Secrets, secret_arguments
from episem_guard.policy.model import Rulebook
from episem_guard.replay.judging import Circumstances, Forecast, returned_by
from episem_guard.replay.pairing import RecordedCall


class Masking:
    """Learns the secrets of every conversation first, and only then masks what is printed."""

    def __init__(self, rulebooks: Iterable[Rulebook], circumstances: Circumstances) -> None:
        self._rulebooks, self._circumstances = list(rulebooks), circumstances
        self._secrets = Secrets()
        facts = [f for each in self._rulebooks for f in each.facts.values() if f.spec.sensitive]
        guarded = [
            rules
            for each in self._rulebooks
            for rules in (*each.commits.values(), *each.reads.values())
        ]
        self._facts = {fact.name for fact in facts}
        self._subjects = self._facts.union(*(rules.secret_subjects for rules in guarded))
        self._hides_words = any(source.user for fact in facts for source in fact.sources)
        self._hides_reply = {source.tool for fact in facts for source in fact.sources}
        self.is_needed = bool(facts) or any(rules.spec.sensitive for rules in guarded)

    def learn(self, exchanges: Iterable[RecordedCall], forecasts: Iterable[Forecast]) -> None:
        if not self.is_needed:
            return
        for exchange in exchanges:
            tool, _, args, *_ = exchange.request
            self._secrets.add([args[name] for name in self._hidden(tool, args)])
            self._secrets.add(list(self._told(exchange)))
        for forecast in forecasts:
            self._secrets.add([f.value for f in forecast.decision.facts if f.name in self._facts])

    def _told(self, exchange: RecordedCall) -> Iterator[Any]:
        """The sensitive values in a reply, even if no rule came to ask for them."""
        tool, _, args, *_ = exchange.request
        now, context, _ = self._circumstances
        pairs = (pair for each in self._rulebooks for pair in each.readers.get(tool, ()))
        for fact, source in pairs:
            if fact.spec.sensitive and exchange.answer:
                reply = Reply(tool, args, returned_by(exchange.answer), Moment(now, 0))
                subject = {name: args.get(name) for name in fact.parameters}
                reading = read(fact, source, reply, {**subject, "context": context, "now": now})
                if reading.problem is None:
                    yield plain(reading.value)

    def masked(self, line: dict[str, Any]) -> dict[str, Any]:
        """A call's line. Names that the policy gave, verdicts and places stay as they are."""
        if not self.is_needed:
            return line
        scrub, tool = self._secrets.scrub, line["tool"]
        line = line | {
            "args": self._args(tool, line["args"]),
            "rules": [self._scrubbed(rule, "error", "message") for rule in line["rules"]],
            "facts": list(map(self._fact, line["facts"])),
            "missing": list(map(self._fact, line["missing"])),
        }
        if "enforcement" not in line:
            return line
        is_secret = any(gap["name"] in self._subjects for gap in line["missing"])
        return self._scrubbed(line, "question") | {
            "confirmations": [self._scrubbed(each, "text") for each in line["confirmations"]],
            "would_read": [
                call | {"args": self._args(call["tool"], call["args"], all_secret=is_secret)}
                for call in line["would_read"]
            ],
            "history": {
                name: [args and self._args(name, args) for args in calls]
                for name, calls in line["history"].items()
            },
            "result": line["result"]
            and (MASK if tool in self._hides_reply else scrub(line["result"])),
            "user_said": [
                text and (MASK if self._hides_words else scrub(text)) for text in line["user_said"]
            ],
        }

    def _fact(self, fact: dict[str, Any]) -> dict[str, Any]:
        is_secret = fact["name"] in self._subjects
        fact = self._scrubbed(fact, "value", "fields")
        fact["subject"] = self._args("", fact["subject"], all_secret=is_secret)
        if "value" in fact:
            fact["args"] = self._args(fact["tool"], fact["args"], all_secret=is_secret)
            fact["value"] = MASK if fact["name"] in self._facts else fact["value"]
        return fact

    def _args(self, tool: str, args: dict[str, Any], *, all_secret: bool = False) -> dict[str, Any]:
        hidden = args.keys() if all_secret else self._hidden(tool, args)
        return {k: MASK if k in hidden else self._secrets.scrub(v) for k, v in args.items()}

    def _hidden(self, tool: str, args: dict[str, Any]) -> set[str]:
        return {name for each in self._rulebooks for name in secret_arguments(each, tool, args)}

    def _scrubbed(self, holder: dict[str, Any], *keys: str) -> dict[str, Any]:
        return holder | {key: self._secrets.scrub(holder[key]) for key in keys if key in holder}
