"""Small policies and ledgers, on a clock that the test sets."""

import json
from datetime import UTC, datetime, timedelta

from episem_guard import Ledger, Policy

START = datetime(2030, 1, 31, 9, tzinfo=UTC)


def after(seconds):
    return START + timedelta(seconds=seconds)


def fact(schema, *sources, **keys):
    """`schema` may be just a type's name. By default, the value is the reply of `read`."""
    schema = {"type": schema} if isinstance(schema, str) else schema
    return {"schema": schema, "from": list(sources) or [source()], **keys}


def source(tool="read", value="result", **keys):
    return {"tool": tool, "value": value, **keys}


def policy_of(rule, facts=None, commits=None, version=2, placeholders=None, reads=None, **keys):
    """A policy whose commit `act` has one rule, or a mapping of them, and `keys`."""
    act = {"rules": rule if isinstance(rule, dict) else {"only": rule}, **keys}
    document = {"version": version, "name": "test", "facts": facts or {}}
    document |= {"placeholders": placeholders} if placeholders is not None else {}
    document |= {"reads": reads} if reads else {}
    return Policy.parse(json.dumps({**document, "commits": {"act": act, **(commits or {})}}))


def message(content, artifact=None, **keys):
    """A tool's message, in the form of a dict."""
    return {"role": "tool", "tool_call_id": "1", "content": content, "artifact": artifact, **keys}


def mcp(*blocks, **keys):
    """An MCP result as it is sent. Text stands for a text block."""
    content = [{"type": "text", "text": b} if isinstance(b, str) else b for b in blocks]
    return {"content": content, "isError": False, **keys}


class Scene:
    def __init__(self, rule, facts=None, commits=None, **keys):
        self.policy = policy_of(rule, facts, commits, **keys)
        self.ledger = Ledger()

    def record(self, tool, result, at=0, by="agent", **args):
        self.ledger.record(tool, args, result, at=after(at), by=by)
        return self

    def hear(self, text, at=0):
        self.ledger.hear(text, at=after(at))
        return self

    def decide(self, at=0, context=None, call="act", **args):
        return self.policy.decide(call, args, self.ledger, now=after(at), context=context)

    def detail(self, **given):
        return self.decide(**given).missing[0].detail

    def outcome(self, **given):
        """The verdict or, where facts are missing, their reasons."""
        decision = self.decide(**given)
        reasons = sorted({missing.reason for missing in decision.missing})
        return " ".join(reasons) if decision.verdict == "unknown" and reasons else decision.verdict
