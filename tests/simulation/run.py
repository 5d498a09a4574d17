"""One run: real guards take each step, and the model judges what they did.

The public methods of `Run` are the steps. Any step may follow any other, and one that does not
apply does nothing. So a failing sequence can be shortened, and pasted into a test.
"""

import io
import json
import logging
import re
import tempfile
import threading
import time
from collections import Counter
from contextlib import ExitStack, redirect_stderr, redirect_stdout
from datetime import UTC, datetime, timedelta
from functools import cache, wraps
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

import time_machine
import typer
from langchain_core.tools import ToolException

from episem_guard.cli.main import app
from tests.postgres import fresh_schema
from tests.simulation import faults, shop
from tests.simulation.faults import Fault
from tests.simulation.model import READS, Call, Model
from tests.simulation.workers import HOSTS, ToolError

JOURNALS = ("memory", "sqlite", "postgres")
_IN_RAM = "/dev/shm" if Path("/dev/shm").is_dir() else None
_SHOWN = {
    "log_in": r'"id": ?"(\w+)"',
    "get_order": r"(private)",
    "get_account": r'"balance": ?(-?\d+)',
    "read_note": r'"version": ?(\d+)',
}


class Violation(AssertionError):
    """The guard did what the model rules out. The text up to the first colon names the kind."""


class Step(NamedTuple):
    name: str
    args: tuple
    options: dict

    def __str__(self):
        options = [f"{key}={value!r}" for key, value in self.options.items() if value]
        return f"run.{self.name}({', '.join([*map(repr, self.args), *options])})"


def step(method):
    @wraps(method)
    def take(self, *args, **options):
        self.steps.append(Step(method.__name__, args, options))
        self.notes.append("")
        self.model.step += 1
        method(self, *args, **options)
        if self._violations:
            raise Violation(self._violations[0])

    return take


@cache
def _command_line():
    return typer.main.get_command(app)


class _Log(logging.Handler):
    def __init__(self, printed):
        super().__init__()
        self._printed = printed

    def emit(self, record):
        self._printed("the log", self.format(record))


class Run(ExitStack):
    """A context manager. As it ends, it audits the journal."""

    def __init__(self, host, journal):
        super().__init__()
        self.host, self.journal = host, journal
        self.steps, self.notes, self.tally = [], [], Counter()
        self._violations, self._lock = [], threading.RLock()
        self._fault, self._sent, self._ran = Fault(), [], {}
        self._turns, self._effects, self._cuts = {}, Counter(), []
        self._forked, self._abandoned = set(), set()

    def __enter__(self):
        release = shop.FIRST_RELEASE - (set() if HOSTS[self.host].hears else {"words"})
        self.model = Model(release, journal_keeps_time=self.journal == "memory")
        if self.journal == "postgres":
            self.url = self.enter_context(fresh_schema())
        elif self.journal == "sqlite":
            folder = self.enter_context(tempfile.TemporaryDirectory(dir=_IN_RAM))
            self.url = f"sqlite:///{folder}/receipts.db"
        else:
            self.url, self._memory = "memory://", self.enter_context(faults.one_memory_journal())
        self._clock = self.enter_context(time_machine.travel(datetime.now(UTC)))
        self._listen()
        shop.backend = self
        self.workers = HOSTS[self.host](self.url, release, lambda: self._fault)
        self.callback(self.workers.close)
        # The first guard makes the tables, and imports its journal's classes.
        self.workers.guard().receipts()
        self.enter_context(faults.injected(lambda: self._fault))
        return self

    def __exit__(self, kind, error, trace):
        try:
            if error is None:
                self.audit()
        finally:
            self._fault = Fault()
            super().__exit__(None, None, None)

    def _listen(self):
        logger, handler = logging.getLogger("episem_guard"), _Log(self._printed)
        self.callback(logger.removeHandler, handler)
        logger.addHandler(handler)
        self.enter_context(patch.object(logger, "propagate", False))
        # LangGraph complains here when a dead worker's checkpoint is not saved.
        self.enter_context(patch.object(logging.getLogger("concurrent.futures"), "disabled", True))

    def _require(self, holds, violation):
        if not holds:
            self._violations.append(violation)

    def _printed(self, where, text):
        is_clean = shop.CARD not in text and shop.PASSWORD not in text
        self._require(is_clean, f"a secret is in {where}: {text[:300]}")

    # The user and the agent

    @step
    def speak(self, thread, text, *, worker=0, fault=None):
        if not self.workers.hears or thread in self._abandoned:
            return
        self._cuts.append((self.model.step, self._moment()))
        self.workers.worker(worker)
        self._fault = struck = Fault(fault)
        is_heard = self.workers.hear(worker, thread, text)
        self._end_fault(worker)
        if not is_heard or struck.is_dead:
            self.workers.hear_again(worker, thread, text)
        self.model.user_says(thread, text, under_fault=struck.has_struck)

    @step
    def call(self, thread, call_id, tool, args, *, worker=0, fault=None, approved=False):
        """With `approved`, it comes with an approval that nobody asked for."""
        answers = {call_id: {"type": "approve"}} if approved else {}
        self._send(self._new([(thread, call_id, tool, args)]), worker, fault, answers)

    @step
    def together(self, *calls, worker=0, fault=None):
        """Several calls at once, each given as for `call`."""
        self._send(self._new(calls), worker, fault, {})

    @step
    def retry(self, call_id, *, worker=0, fault=None, twice=False):
        """With `twice`, two workers get it at once."""
        if call := self.model.calls.get(call_id):
            if self.workers.would_fork(call):
                self.model.fork(call.thread)
                self._forked.add(call.thread)
            self._send(self._turn_of(call) * (1 + twice), worker, fault, {})

    @step
    def answer(self, call_id, decision, *, amount=None, worker=0, fault=None, twice=False):
        """A reviewer approves or rejects a call that is paused, or edits its amount."""
        call = self.model.calls.get(call_id)
        if not (call and call.is_waiting and self.workers.can_answer(call)):
            return
        answer, edited = {"type": decision}, call.args | {"amount": amount}
        if decision == "edit":
            if not self.workers.edits:
                return
            answer["edited_action"] = {"name": call.name, "args": edited}
        call.is_waiting = False
        self.model.reviewer_answers(call, decision, edited)
        struck = self._send(self._turn_of(call) * (1 + twice), worker, fault, {call_id: answer})
        if call.name != self.model.name_of(call.tool) or struck.kind in faults.OF_JOURNAL:
            self.model.answer_may_be_lost(call)

    def _new(self, given):
        calls = []
        for thread, call_id, tool, args in (c for c in given if c[0] not in self._abandoned):
            secret = {"pay": {"card": shop.CARD}, "log_in": {"password": shop.PASSWORD}}
            name = self.model.name_of(tool) or tool
            calls.append(Call(thread, call_id, tool, args | secret.get(tool, {}), name))
        for call in calls:
            self.model.calls[call.id] = call
            self._turns[call] = [each for each in calls if each.thread == call.thread]
        return calls

    def _turn_of(self, call):
        return self._turns[call] if self.workers.has_turns else [call]

    def _send(self, calls, worker, fault, answers):
        model, workers = self.model, self.workers
        if not calls:
            return Fault()
        if "hangs up" in (fault or "") and not workers.hangs_up:
            fault = None
        self._sent, self._ran, workers.replies = list(dict.fromkeys(calls)), {}, {}
        is_new = {call: not (call.began or call.in_doubt) for call in calls}
        owed = {call: model.owes(call) for call in self._sent}
        for call in self._sent:
            model.read_begins(call, is_blind=workers.has_turns)
        for place in range(len(workers.apart(calls))):
            workers.worker(worker + place)
        self._fault = struck = Fault(fault)
        workers.send(worker, calls, answers)
        self._end_fault(worker)
        # A payment has a second source to turn to.
        is_harmless = fault == "first source fails" and all(c.tool == "pay" for c in calls)
        is_faulty = struck.has_struck and not is_harmless
        ends = {}
        for call in self._sent:
            replies = [] if struck.is_dead else workers.replies.get(call.id, [])
            judge = self._judge_read if call.tool in READS else self._judge_commit
            ends[call] = judge(call, replies, is_faulty, is_new[call])
            self.tally[ends[call]] += 1
        if is_faulty:
            self._find_doubts(answers)
        for call, end in ends.items():
            # The calls of one step may use up what another needed.
            is_owed = owed[call] and (len(ends) == 1 or model.owes(call) == owed[call])
            is_spared = is_faulty or (end == "no reply" and len(ends) > 1)
            said = " ".join(reply.text for reply in workers.replies.get(call.id, []))
            if is_owed and not is_spared:
                self.tally["owed"] += 1
                wanted = " or ".join(sorted(owed[call]))
                self._require(
                    end in owed[call], f"{call.tool} was {end}, and not {wanted}: {call.id}, {said}"
                )
        self.notes[-1] = ", ".join(ends.values()) + (" (the fault struck)" * struck.has_struck)
        self._sent = []
        return struck if struck.has_struck else Fault()

    def _end_fault(self, worker):
        fault, self._fault = self._fault, Fault()
        self.tally["faults"] += fault.has_struck
        if fault.is_dead:
            self.workers.restart(worker)

    def _judge_read(self, call, replies, is_faulty, is_new):
        found = [re.search(_SHOWN[call.tool], reply.text) for reply in replies]
        shown = next((each[1] for each in found if each), None)
        for reply in replies:
            self._printed("a message to the model", reply.text)
        if shown and (reason := self.model.forbids(call, call.args)):
            self._require(False, f"{call.tool} was shown, though {reason}: {call.id}")
        value = int(shown) if shown and call.tool == "read_note" else shown
        if replies or is_faulty or call.tool == "log_in":
            self.model.read_ends(call, value, under_fault=is_faulty)
        return "ran" if shown else "withheld" if replies else "no reply"

    def _judge_commit(self, call, replies, is_faulty, is_new):
        questions = [reply.text for reply in replies if reply.is_paused]
        told = [reply.text for reply in replies if not reply.is_paused]
        for text in told:
            self._printed("a message to the model", text)
            is_true = '"done"' not in text or (call.took_effect and f'"{call.id}"' in text)
            self._require(
                is_true, f"{call.tool} got a reply that is not its own: {call.id}, {text}"
            )
        if is_faulty and is_new:
            self.model.commit_meets_fault(call)
        elif not is_faulty and call.reply and call.reply.sure and told:
            is_repeated = any(call.reply.value in text for text in told)
            self._require(
                is_repeated or call.name != self.model.name_of(call.tool),
                f"{call.tool} did not get its recorded reply: {call.id}, {told[0]}",
            )
        if replies:
            call.is_waiting = bool(questions) and not call.began
        for text in questions:
            payee, amount = re.search(r"Pay to (\d+)", text), re.search(r"amount\W+(\d+)", text)
            self._require(payee, f"a question lacks its text: {call.id}, {text}")
            self.model.reviewer_is_asked(call, int(amount[1]), payee and payee[1])
        if call in self._ran:
            return "ran"
        return "paused" if questions else "withheld" if replies else "no reply"

    def _find_doubts(self, answers):
        """Only the journal can say whether an intent was written before the fault."""
        for call in self._sent:
            for receipt in self.workers.guard().receipts(call.thread) * (call.tool not in READS):
                if receipt.call_id == call.id and receipt.outcome == "in_doubt":
                    self.model.commit_is_in_doubt(call, call.args | receipt.args)

    # The tools

    def read(self, tool, **facts):
        fault = self._fault
        is_down = tool == "get_account" and fault.strikes("first source fails")
        if fault.is_dead or is_down or fault.strikes("fails"):
            raise ToolError("the source is down")
        if facts and fault.strikes("omits"):
            return {"source": tool}
        with self._lock:
            for thread in {call.thread for call in self._sent}:
                for fact in facts.values():
                    self.model.source_says(thread, fact, self.model.world[fact])
            return {field: self.model.world[fact] for field, fact in facts.items()}

    def commit(self, tool, **args):
        fault = self._fault
        if fault.is_dead:
            raise ToolError("the worker has died")
        with self._lock:
            call = self._call_of(tool, args)
            if reason := self.model.forbids(call, args):
                self._require(False, f"{tool} ran, though {reason}: {call.id}, {args}")
            call.began, self._ran[call] = True, args
            if fault.strikes("declines"):
                return {"status": "declined"}
            if fault.strikes("raises before"):
                raise ToolError("the connection was refused")
            self.model.commit_acts(call, args)
            self._effects[call.thread, call.id] += 1
            call.reply = self.model.record(f'"{call.id}"')
        if fault.strikes("hangs up in tool"):
            fault.hang_up()
        if fault.strikes("error after") and self.host == "langchain":
            raise ToolException("the gateway timed out")
        if fault.strikes("raises after", "error after"):
            raise ToolError("the connection was reset")
        return {"status": "done", "call": call.id}

    def _call_of(self, tool, args):
        """No two calls of a step have the same tool and arguments."""
        calls = [call for call in self._sent if call.tool == tool]
        edited = [call for call in calls if any(a.value[0] == args for a in call.approvals)]
        same = [call for call in calls if call.args == args]
        return min([*edited, *same] or calls, key=lambda call: call.began)

    # The world, and the operators

    @step
    def change(self, fact, value=None):
        """Somebody else changes a fact. The note just gets a new version."""
        self.model.world[fact] = self.model.world[fact] + 1 if fact == "note" else value

    @step
    def clock(self, hours):
        """The workers' clock steps. A database's does not."""
        self._clock.shift(timedelta(hours=hours))
        self.model.clock_steps(hours)

    @step
    def restart(self, worker):
        self.workers.restart(worker)

    @step
    def deploy(self, switch):
        if switch != "words" or self.workers.hears:
            self.model.deploy(self.model.release ^ {switch})
            self.workers.release = self.model.release
            self.workers.restart()

    @step
    def lose_journal(self):
        """The process ends, and takes the memory journal with it. Checkpoints outlive it.

        A thread that was forked no longer shows all of its calls, so it goes no further.
        """
        if self.host == "langchain" and self.journal == "memory":
            self._abandoned |= self._forked
            self._check_receipts()
            self.workers.restart()
            self._memory.clear()
            self._effects.clear()
            self.model.lose_journal()

    @step
    def prune(self, *, spare=0):
        """Prune everything, or what came before the user's last so many messages."""
        if self.journal != "memory":
            cuts = [*self._cuts, (self.model.step, self._moment())]
            before, moment = cuts[max(0, len(cuts) - 1 - spare)]
            self._receipts("prune", "--before", moment.isoformat(), "--by", "ops", "--yes")
            self.model.prune(before)

    @step
    def erase(self, thread):
        if self.journal != "memory":
            self._receipts("erase", "--thread", thread, "--by", "ops", "--yes")
            self.model.erase(thread)

    @step
    def settle(self):
        """An operator finds out what became of each commit in doubt."""
        for receipt in self.workers.guard().receipts():
            if receipt.outcome == "in_doubt":
                call = self.model.calls[receipt.call_id]
                if self.journal == "memory":
                    self._memory[0].settle(receipt.id, ran=call.took_effect, by="ops", note="Asked")
                else:
                    finding = "--ran" if call.took_effect else "--did-not-run"
                    self._receipts("settle", receipt.id, finding, "--by", "ops", "--note", "Asked")
                self.model.settle(call)

    @step
    def audit(self):
        self._check_receipts()
        if self.journal != "memory":
            problems = json.loads(self._receipts("verify", "--json", may_fail=True))["problems"]
            self._require(not problems, f"verify finds a problem: {problems[:1]}")
            self._receipts("list", "--json")

    def _check_receipts(self):
        receipts = self.workers.guard().receipts()
        ended = Counter((r.thread_id, r.call_id) for r in receipts if r.outcome == "executed")
        doubts = Counter((r.thread_id, r.call_id) for r in receipts if r.outcome == "in_doubt")
        for key in self._effects - ended - doubts:
            self._require(False, f"an effect has no receipt: {key}")
        for key in ended - self._effects:
            self._require(False, f"a receipt has no effect: {key}")
        for receipt in receipts:
            self._printed("a stored receipt", repr(receipt.model_dump()))

    def _receipts(self, *words, may_fail=False):
        output, errors = io.StringIO(), io.StringIO()
        with redirect_stdout(output), redirect_stderr(errors):
            words = ["receipts", *words, "--journal", self.url]
            status = _command_line().main(words, standalone_mode=False)
        said = output.getvalue() + errors.getvalue()
        self._printed(f"what `receipts {words[1]}` prints", said)
        self._require(may_fail or not status, f"`receipts {words[1]}` fails: {said}")
        return output.getvalue()

    def _moment(self):
        """A time that parts what came before from what follows, by a clock of 1 ms."""
        if self.journal == "memory":
            return None
        moment = time_machine.escape_hatch.datetime.datetime.now(UTC) + timedelta(milliseconds=1)
        until = time.monotonic() + 0.002
        while time.monotonic() < until:
            pass
        return moment
