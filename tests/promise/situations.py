"""Random conversations: what tools and the user really sent, and the worlds that leaves open."""

import json
from decimal import Decimal

from langchain_core.documents import Document
from langgraph.types import Command
from pydantic import SecretStr

from tests.evidence.support import fact, mcp, message, source

ID = 1234567890123456789
BOOLEANS = (False, True)
PLACEHOLDERS = ["N/A"]
PARSERS = (None, "json", "python", "yaml")
ERROR_TEXTS = ("503 Service Unavailable", "Database error: no such table", "Error: not found", "")
DOMAINS = {
    "flag": BOOLEANS,
    "limit": (0, 1, 2),
    "cap": (None, 0, 2),
    "tags": ([], ["a"], ["b"], ["a", "b"]),
    "protected": (Decimal(ID), ID + 1),
    "price": (Decimal("5000.00"), Decimal("5000.0000000000000004")),
    "a": BOOLEANS,
    "b": BOOLEANS,
    "status": ("open", "frozen"),
    "owner": ("a", "b"),
    "hold": (None, "tax"),
    "frozen": BOOLEANS,
    "holds": ([], ["H-1"], ["H-1", "H-2"]),
    "state": ("open", "frozen"),
    "note": ("", "Error: a", "a KEEP"),
    "length": (0, 5, 50),
    "context": (None, 0, 2),
    "customer": ("u_1", "u_2"),
    "seen": (0, 1, 2),
    "agreed": BOOLEANS,
}
"""`status`, `owner` and `hold` are fields of `account()`; `a` and `b` are the subjects of `ok`."""
WRITE_AT = -10
COMMITS = {"write": {"read_when": "args.sql == 'SELECT'"}}


def facts(parse):
    def field(tool, **keys):
        return source(tool, "result.value", parse=parse, **keys)

    holds = {"type": "array", "items": {"type": "string", "pattern": r"^H-\d$"}}
    nullable = {"type": ["string", "null"]}
    no_file = {"when": "error.message.startsWith('ENOENT')", "value": "0"}
    size = {"regex": r"\Asize: (?P<n>\d+)\n"}
    whole = "!result.startsWith('@@')"
    return {
        "flag": fact("boolean", field("flag")),
        "limit": fact("integer", field("limit"), field("audit")),
        "cap": fact({"type": ["integer", "null"]}, field("cap")),
        "tags": fact(
            {"type": "array", "items": {"type": "string"}}, field("tags", complete="!result.more")
        ),
        "protected": fact("number", field("protected")),
        "price": fact("number", field("price")),
        "ok": fact("boolean", field("ok", when="result.id == id"), of={"id": "string"}),
        "account": fact({"properties": {"hold": nullable}}, source("account", parse=parse)),
        "flags": fact("object", source("flags", parse=parse)),
        "holds": fact(holds, source("holds", complete=True)),
        "state": fact({"enum": ["open", "frozen"]}, source("state")),
        "note": fact("string", source("note", parse="text", when="true", complete=whole)),
        "length": fact("integer", source("stat", "int(result.n)", parse=size, on_error=no_file)),
        "customer": fact(
            {"pattern": r"^u_\d$"}, source("login", match="subset", when="true"), keep="first"
        ),
        "seen": fact("integer", field("view"), read_by="agent"),
        "agreed": fact("boolean", {"user": "last", "when": "result == 'yes'", "value": "true"}),
    }


def spelt(value, parse):
    """As a tool would print it, with every digit."""
    if isinstance(value, dict):
        fields = (f"{spelt(key, parse)}: {spelt(item, parse)}" for key, item in value.items())
        return f"{{{', '.join(fields)}}}"
    if isinstance(value, Decimal):
        return str(value) if "." in str(value) else f"{value}.0"
    return repr(value) if parse == "python" else json.dumps(value)


class Situation:
    """`events` are `(at, tool, reply, args)`, where the tool None is the user."""

    def __init__(self, random, parse):
        self.random, self.parse = random, parse
        self.possible, self.context = dict(DOMAINS), {}
        # Whatever its reply, and also where `read_when` is unknown, this call may have written.
        reply, args = self.pick("done", OSError()), self.pick({"sql": "DROP"}, {})
        self.events = [(WRITE_AT, "write", reply, args), (1, "write", "[]", {"sql": "SELECT"})]
        for part in ("flag", "limit", "cap", "protected", "price"):
            self.field(part, part)
        self.field("tags", "tags", {"more": False}, misleading={"more": True})
        for id in "ab":
            self.field(id, "ok", {"id": id}, misleading={"id": "c"}, id=id)
        self.field("seen", "view")
        self.note("view", self.sent({"value": self.pick(0, 1, 2)}), at=1, by="guard")
        for add in (self.objects, self.holds, self.texts, self.given, self.logins, self.words):
            add()

    def pick(self, *choices):
        return self.random.choice(choices)

    def note(self, tool, reply, at=0, **args):
        self.events.append((at, tool, reply, args))

    def tell(self, part, tool, sound, faulty, value):
        """One of the replies that establish the value, or one of those that do not."""
        if self.pick(True, False):
            self.possible[part] = [value]
            self.note(tool, self.pick(*sound))
        else:
            self.note(tool, self.pick(*faulty))

    def sent(self, data):
        """Sound data, in any envelope."""
        text = spelt(data, self.parse)
        forms = [data, text, text.encode(), message(text), mcp(text), message(text, data)]
        forms += [mcp(text, structuredContent=data), Command(update={"messages": [message(text)]})]
        forms += [message(text, [Document("source")])]
        if self.parse is None:
            forms += [message("Found it.", data), mcp(structuredContent=data)]
        return self.pick(*forms)

    def garbled(self, data, other):
        """A reply that says nothing certain, though it may look as if it said `data`."""
        text = spelt(data, self.parse)
        forms = [OSError(text), mcp(text, isError=True), message(text, status="error"), mcp(), None]
        forms += [self.pick(*ERROR_TEXTS), text[:-1], f"```\n{text}\n```", mcp(text, "Truncated.")]
        forms += [f"{spelt(other, self.parse)[:-1]}, {text[1:]}", object()]
        if self.parse is None:
            forms += [message(text, other), mcp(text, structuredContent=other)] * 2
        return self.pick(*forms)

    def field(self, part, tool, extra=(), misleading=None, **args):
        def note(value, at=0, **more):
            self.note(tool, self.sent({**dict(extra), "value": value, **more}), at, **args)

        value, other = self.random.sample(DOMAINS[part], 2)
        match self.pick(
            "sound", self.pick("unread", "garbled", "garbled", "blank", "old", "other")
        ):
            case "sound":
                self.possible[part] = [value]
                note(other, at=-1)
                note(value)
            case "garbled":
                note(value, at=-1)
                data, rival = ({**dict(extra), "value": each} for each in (value, other))
                self.note(tool, self.garbled(data, rival), **args)
            case "blank":
                blanks = [{"value": blank} for blank in ("N/A", str(value), float("nan"))]
                blanks += [{}] if None in DOMAINS[part] else [{}, {"value": None}]
                self.note(tool, self.sent({**dict(extra), **self.pick(*blanks)}), **args)
            case "old":
                note(value, at=self.pick(-301, WRITE_AT - 1))
            case "other" if misleading:
                note(value, **misleading)
            case "other" if part == "limit":
                note(value)
                self.note("audit", self.sent({"value": other}))

    def objects(self):
        account = {}
        for part in ("status", "owner", "hold"):
            value = self.pick(*DOMAINS[part] * 2, None, "N/A", "absent")
            account |= {} if value == "absent" else {part: value}
            if value in DOMAINS[part]:
                self.possible[part] = [value]
        self.note("account", self.sent(account))
        flags = self.pick({"active": True}, {"active": True, "frozen": True})
        if "frozen" in flags:
            self.possible["frozen"] = [True]
        self.note("flags", self.sent(flags))

    def holds(self):
        holds, other = self.random.sample(DOMAINS["holds"], 2)
        text, error = json.dumps(holds), self.pick(*ERROR_TEXTS)
        sound = [holds, text, mcp(*holds, structuredContent={"result": holds})]
        sound += [message(text, [Document("source")]), *([mcp(*holds)] if holds else [])]
        faulty = [mcp(), None, mcp(error), message(text, other), message("Error: down", [])]
        faulty += [mcp(text, "Truncated."), mcp(text, structuredContent={"result": other})]
        self.tell("holds", "holds", sound, faulty, holds)

    def texts(self):
        def envelopes(text):
            return [text, mcp(text), mcp(text, structuredContent={"result": text})]

        state, note, length = (self.pick(*DOMAINS[part]) for part in ("state", "note", "length"))
        error = envelopes(self.pick(*ERROR_TEXTS))
        self.tell("state", "state", envelopes(state), [*error, "N/A", state[:-1]], state)
        faulty = [f"@@ lines 1-1 of 9 @@ {note[:1]}", mcp(), mcp(note, isError=True), OSError()]
        self.tell("note", "note", envelopes(note), faulty, note)
        sound = envelopes(f"size: {length}\n")
        sound += [] if length else [OSError("ENOENT"), mcp("ENOENT", isError=True)]
        faulty = [*error, "size: 5", "ENOENT", OSError("EACCES"), mcp("EIO", isError=True)]
        self.tell("length", "stat", sound, faulty, length)

    def given(self):
        cap = self.pick(*DOMAINS["context"], float("nan"), SecretStr("0"), object())
        self.context = {"client": object()} | ({} if cap is None else {"cap": cap})
        self.possible["context"] = [cap] if cap in DOMAINS["context"] else [0, 2]

    def logins(self):
        replies = [self.pick("u_1", "u_2", OSError(), *ERROR_TEXTS[:2]) for _ in range(3)]
        for at, reply in zip((-400, -20, 0), replies, strict=True):
            self.note("login", reply, at, email=self.pick("a", "b"))
        if first := [reply for reply in replies if reply in DOMAINS["customer"]][:1]:
            self.possible["customer"] = first

    def words(self):
        times = sorted(
            self.random.sample([-400, WRITE_AT - 1, WRITE_AT + 1, 0], self.pick(0, 1, 2))
        )
        said = [(at, self.pick("yes", "yes", "no")) for at in times]
        for at, text in said:
            self.note(None, text, at)
        if said and said[-1][0] > WRITE_AT and said[-1][1] == "yes":
            self.possible["agreed"] = [True]
