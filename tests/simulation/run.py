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
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, redirect_stderr, redirect_stdout
from datetime import UTC, datetime, timedelta
from functools import cache, lru_cache, wraps
from itertools import compress, zip_longest
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

import time_machine
import typer
from langchain_core.tools import ToolException

from episem_guard import AnswerError
from episem_guard.cli.main import app
from episem_guard.evidence import events
from episem_guard.journal.sql import archive
from tests.postgres import fresh_schema
from tests.simulation import faults, shop
from tests.simulation.faults import Fault
from tests.simulation.model import READS, Call, Model
from tests.simulation.workers import CALLER, HOSTS, ToolError

JOURNALS = ("memory", "sqlite", "postgres")
_IN_RAM = "/dev/shm" if Path("/dev/shm").is_dir() else None
_MODELS_TURN = 0.1
"""Seconds. Across machines, a read within a round trip of a commit cannot be put after it."""
_NOT_REMOTE = {"words", "caller"}
_SECRETS = {"pay": {"card": shop.CARD}, "log_in": {"password": shop.PASSWORD}}
_SHOWN = {
    "log_in": r'"id": ?"(\w+)"',
    "get_order": r"(private)",
    "get_account": r'"balance": ?(-?\d+)',
    "read_note": r'"version": ?(\d+)',
}
_compiled_once = lru_cache(256)(archive.rulebook_from)
"""Each audit would compile the stored policies again, which is half of a run's time."""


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


def _calls_in(question):
    """The payee and the arguments of each payment that a question shows."""
    payees = re.findall(r"(?:Pay|Agree) to (\d+)", question)
    shown = re.findall(r"account\W+(\w)\W+amount\W+(\d+)", question)
    return [
        (payee, {"account": account, "amount": int(amount), "card": shop.CARD})
        for payee, (account, amount) in zip_longest(payees, shown)
    ]


def _answer(call, decision, reviewer):
    """Its kind, the arguments of an edit, and the answer in the guard's format."""
    if isinstance(decision, str):
        return decision, None, {"type": decision, "reviewer": reviewer}
    edited = call.args | {"amount": decision}
    action = {"name": call.name, "args": edited}
    return "edit", edited, {"type": "edit", "edited_action": action, "reviewer": reviewer}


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
        self._fault, self._sent, self._owed, self._ran = Fault(), [], {}, {}
        self._turns, self._effects, self._cuts = {}, Counter(), []
        self._proposed, self._has_stepped = {}, False
        self._inbox, self._answered, self._question_ids = {}, set(), {}
        self._forked, self._abandoned, self._disturbed, self._heard = (set() for _ in range(4))
        self._resumed, self._miscounted = set(), set()

    def __enter__(self):
        release = shop.FIRST_RELEASE - (_NOT_REMOTE if HOSTS[self.host].is_remote else set())
        self.model = Model(release)
        if self.journal == "postgres":
            self.url = self.enter_context(fresh_schema())
        elif self.journal == "sqlite":
            folder = self.enter_context(tempfile.TemporaryDirectory(dir=_IN_RAM))
            self.url = f"sqlite:///{folder}/receipts.db"
        else:
            self.url, self._memory = "memory://", self.enter_context(faults.one_memory_journal())
        self._clock = self.enter_context(time_machine.travel(datetime.now(UTC)))
        self._listen()
        self.enter_context(patch.object(events, "_IMPORT", "worker 0"))
        self.enter_context(patch.object(archive, "rulebook_from", _compiled_once))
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
        has_card = shop.CARD in text and "card unmarked" not in self.model.release
        is_clean = not has_card and shop.PASSWORD not in text
        self._require(is_clean, f"a secret is in {where}: {text[:300]}")

    # The user and the agent

    @step
    def speak(self, thread, text, *, worker=0, fault=None, meanwhile=None):
        """`meanwhile` is a call that is made, and asked about, while the message is being heard."""
        workers, model = self.workers, self.model
        if workers.is_remote or thread in self._abandoned:
            return
        self._cuts.append((model.step, self._moment()))
        self._proposed.pop(thread, None)
        workers.worker(worker)
        if workers.resumes_turns:
            self._speak_to_an_agent(thread, text, worker, fault)
            return
        self._fault = struck = Fault(None if meanwhile else fault)
        struck.meanwhile = meanwhile and (lambda: self._ask_anew(meanwhile, worker + 1))
        is_heard = workers.hear(worker, thread, text)
        self._end_fault(worker, struck)
        if not is_heard or struck.is_dead:
            workers.hear_again(worker, thread, text)
        model.user_says(thread, text, CALLER, under_fault=struck.has_struck)

    def _speak_to_an_agent(self, thread, text, worker, fault):
        """After a yes, the guard makes the calls itself."""
        model, workers = self.model, self.workers
        # Messages that only the checkpoint has are logged as missed, just before this one.
        has_gap = bool(model.threads[thread].messages) and thread not in self._heard
        model.user_says(thread, text, CALLER, under_fault=bool(fault) or has_gap)
        if not fault and model.release & {"words", "user confirms"}:
            self._heard.add(thread)
        agreed = [a.args for a in model.threads[thread].answers if a.sure and not a.call]
        struck = self._watch([], worker, Fault(fault), lambda: workers.hear(worker, thread, text))
        if struck.has_struck:
            self._watch([], worker, Fault(), lambda: workers.hear_again(worker, thread, text))
        made = [args for call in self._owed for args in model.forms_of(call)]
        self._require(all(args in made for args in agreed), f"a yes made no call: {agreed}")

    def _ask_anew(self, call, worker):
        """The user has not seen this question, so their message can answer only the last one."""
        thread = self.model.threads[call[0]]
        seen = thread.asked
        for answer in thread.answers:
            # The message may be in the log already, and so have ended an earlier yes.
            answer.sure &= answer.call is not None
        self._send(self._new([call]), worker, None)
        self.workers.ask(worker, call[0])
        self._proposed.clear()
        thread.asked = seen
        for question in seen:
            question.sure = False

    @step
    def ask(self, thread, *, worker=0, fault=None):
        """The application shows the user the guard's question. After a death, it asks again."""
        if self.host == "guard":
            self.workers.worker(worker)
            self._fault, self.workers.put = Fault(fault), {}
            self.workers.ask(worker, thread)
            struck = self._end_fault(worker, self._fault)
            if struck.is_dead:
                self.workers.ask(worker, thread)
                struck.is_dead = False
            self._user_is_asked(struck)

    def _user_is_asked(self, fault):
        model = self.model
        for thread, (text, caller) in ({} if fault.is_dead else self.workers.put).items():
            self._printed("a question for the user", text or "")
            old, new = model.threads[thread].asked, []
            proposed, caller = self._proposed.pop(thread, []), model.caller_of(caller)
            for payee, args in _calls_in(text or ""):
                new.append(model.question("user", model.name_of("pay"), args, payee, caller))
                is_proposed = any(args in forms for forms in proposed)
                new[-1].sure = not old and is_proposed and not fault.has_struck
            is_whole = all(any(each.args in forms for each in new) for forms in proposed)
            self._require(is_whole or fault.has_struck, f"the user is not asked: {proposed}")
            model.threads[thread].asked = new or old
        if fault.has_struck:
            self._proposed.clear()

    @step
    def call(self, thread, call_id, tool, args, *, worker=0, fault=None, approved=False, by=None):
        """It is made `by` a caller. With `approved`, it has an approval that nobody asked for."""
        answers = {call_id: {"type": "approve", "reviewer": "boss"}} if approved else {}
        self._send(self._new([(thread, call_id, tool, args)], by), worker, fault, answers)

    @step
    def together(self, *calls, worker=0, fault=None):
        """Several calls at once, each given as for `call`."""
        self._send(self._new(calls), worker, fault)

    @step
    def retry(self, call_id, *, worker=0, fault=None, twice=False):
        """With `twice`, two workers get it at once."""
        if call := self.model.calls.get(call_id):
            if self.workers.would_fork(call):
                self.model.fork(call.thread)
                self._forked.add(call.thread)
                self._miscounted |= self._resumed & set(self._turn_of(call))
            self._send(self._turn_of(call) * (1 + twice), worker, fault)

    # The reviewers

    @step
    def answer(self, call_id, decision, *, by="boss", worker=0, fault=None, twice=False):
        """Make a paused call again with `approve`, `reject`, or an amount to edit it to."""
        model, call = self.model, self.model.calls.get(call_id)
        if not (call and call.question and self.workers.can_answer(call)):
            return
        question, is_remote = call.question, self.workers.is_remote
        kind, edited, given = _answer(call, decision, by)
        if kind == "edit" and is_remote:
            return
        # Only its id tells an answer that is sent twice from the answer to the next question.
        given["question_id"] = question_id = self._question_ids[call]
        answer, is_first, was_rejected = None, call not in self._answered, call.is_rejected
        is_refused = kind != "reject" and by == model.caller_of(call.caller)
        if is_refused:
            model.answer_is_refused(call)
        elif kind == "reject" or is_first or not question.sure:
            answer = model.person_answers(call.thread, call, question, kind, edited)
            call.question = None
        elif kind == "edit":
            model.edit_comes_second(call, question, edited)
        calls = self._turn_of(call) * (1 + (twice and bool(question_id)))
        struck = self._send(calls, worker, fault, {call_id: given})
        self._resumed.add(call)
        is_cut_off = struck.has_struck and struck.kind in faults.OF_JOURNAL
        if is_refused and is_cut_off and edited and self.workers.resumes_turns:
            model.edit_may_bind(call, question, edited)
        # A fork drops the answers that a call was resumed with, and the next may pass for one.
        is_cut_off |= call in self._miscounted and kind != "reject"
        if answer and (is_cut_off or call.name != model.name_of(call.tool)):
            if is_first:
                model.answer_may_be_lost(answer)
            else:
                call.is_rejected = was_rejected
        elif answer and not is_first and self.notes[-1] == "no reply":
            # The agent was past the call, so this second answer never reached the guard.
            call.is_rejected = was_rejected

    @step
    def look(self, *, worker=0):
        """A reviewer lists the open questions, and may answer them long after."""
        listed = self.workers.guard(worker).questions()
        for call in self.model.calls.values():
            question = call.question
            found = [q for q in listed if self.workers.ids.get(q.call_id, q.call_id) == call.id]
            if question and question.by == "reviewer" and call not in self._answered:
                is_open = question.sure and question.is_in_time(self.model.hour, surely=True)
                self._require(found or not is_open, f"a question is not in the inbox: {call.id}")
                if found and _calls_in(found[-1].text) == [(question.payee, question.args)]:
                    self._inbox[call.id] = found[-1].id, question

    @step
    def review(self, call_id, *decisions, by="boss", worker=0):
        """Answer a listed question through `guard.answer`. Two decisions are sent at once."""
        if call_id not in self._inbox or call_id not in self.model.calls:
            return
        call, (question_id, question) = self.model.calls[call_id], self._inbox[call_id]
        guards = [self.workers.guard(worker + place) for place in range(len(decisions))]

        def is_taken(guard, decision):
            try:
                guard.answer(question_id, _answer(call, decision, by)[2])
            except AnswerError:
                return False
            return True

        with ThreadPoolExecutor() as pool:
            taken = list(compress(decisions, pool.map(is_taken, guards, decisions)))
        was_open = not any(a.question is question and a.sure for a in self._answers_in(call))
        may_answer = by != question.caller
        self._require(len(taken) <= was_open, f"a question has two answers: {call_id}")
        self._require(may_answer or not taken, f"a caller reviewed their own call: {call_id}")
        if question is call.question and question.sure and call not in self._answered:
            self._require(taken or not may_answer, f"an answer was refused: {call_id}")
        for decision in taken:
            kind, edited, _ = _answer(call, decision, by)
            # It may have expired, and been asked anew, since it was listed.
            question.sure &= question is call.question
            self.model.person_answers(call.thread, call, question, kind, edited).is_unheard = True
            self._answered.add(call)
        self.notes[-1] = f"took {taken}"

    def _answers_in(self, call):
        return self.model.threads[call.thread].answers

    # Sending calls, and judging what became of them

    def _new(self, given, caller=None):
        model, calls = self.model, []
        caller = CALLER if self.workers.is_remote else caller or CALLER
        for thread, call_id, tool, args in (c for c in given if c[0] not in self._abandoned):
            args, name = args | _SECRETS.get(tool, {}), model.name_of(tool) or tool
            calls.append(Call(thread, call_id, tool, args, name, caller))
        for call in calls:
            model.calls[call.id] = call
            turn = self._turns[call] = [each for each in calls if each.thread == call.thread]
            if self.workers.resumes_turns or (len(turn) > 1 and not self.workers.is_remote):
                call.turn = turn[0].id
        return calls

    def _turn_of(self, call):
        return self._turns[call] if self.workers.resumes_turns else [call]

    def _send(self, calls, worker, fault, answers=None):
        workers = self.workers
        struck = Fault(None if "hangs up" in (fault or "") and workers.is_remote else fault)
        if not calls:
            return struck
        if self.journal == "postgres" and any(call.tool == "read_note" for call in calls):
            time.sleep(_MODELS_TURN)
        for place in range(len(workers.apart(calls))):
            workers.worker(worker + place)
        return self._watch(
            calls, worker, struck, lambda: workers.send(worker, calls, answers or {})
        )

    def _watch(self, calls, worker, fault, work):
        self._sent, self._owed, self._ran = [], {}, {}
        self.workers.replies, self.workers.put = {}, {}
        asked = {call.thread: self.model.threads[call.thread].asked for call in calls}
        self._expect(calls)
        self._fault = fault
        work()
        is_cut_off = fault.has_struck and fault.kind in faults.OF_JOURNAL
        for thread, questions in asked.items():
            made = [c for c in calls if c.thread == thread and self.workers.was_made(c)]
            # Only an agent's messages show a call that the journal has missed.
            is_shown = self.workers.resumes_turns and any(
                c.id in self.workers.replies for c in made
            )
            if not made or (is_cut_off and not is_shown):
                self.model.question_may_stand(thread, questions)
        self._judge(self._owed, self._end_fault(worker, fault))
        return fault

    def _expect(self, calls):
        calls = [call for call in dict.fromkeys(calls) if call not in self._owed]
        self._sent += calls
        self._owed |= {call: self.model.owes(call) for call in calls}
        for call in calls:
            self.model.call_begins(call)

    def adopt(self, thread, turn, caller):
        """Follow the payments that the guard makes itself. Their ids get names that recur."""
        with self._lock:
            ids, model = self.workers.ids, self.model
            if turn[0]["id"] not in ids:
                ids |= {call["id"]: f"y{len(ids) + at}" for at, call in enumerate(turn)}
                new = self._new([(thread, ids[c["id"]], "pay", c["args"]) for c in turn], caller)
                for call, made in zip(new, turn, strict=False):
                    # A deploy may have renamed the tool since the user was asked.
                    call.name = made["name"]
            self._expect(filter(None, (model.calls.get(ids[call["id"]]) for call in turn)))

    def _judge(self, owed, fault):
        model, workers, sent = self.model, self.workers, self._sent
        # A payment has a second source to turn to.
        is_harmless = fault.kind == "first source fails" and all(c.tool == "pay" for c in sent)
        is_faulty = fault.has_struck and not is_harmless
        # The calls of one step may use up what another needed.
        owed = {c: owed[c] if len(sent) == 1 or model.owes(c) == owed[c] else None for c in sent}
        # A question for the user may end an agent's run before its model speaks.
        ends, is_alone = [], len(sent) == 1 and not any(t for t, _ in workers.put.values())
        for call in sent:
            replies = [] if fault.is_dead else workers.replies.get(call.id, [])
            judge = self._judge_read if call.tool in READS else self._judge_commit
            ends.append(end := judge(call, replies, is_faulty))
            self.tally[end] += 1
            model.answers_may_be_heard(call)
            # An agent that is resumed after a fault may be past the call.
            is_awaited = is_alone and not (workers.resumes_turns and call in self._disturbed)
            if owed[call] and not is_faulty and (end != "no reply" or is_awaited):
                self.tally["owed"] += 1
                wanted, said = " or ".join(sorted(owed[call])), [each.text for each in replies]
                violation = f"{call.tool} was {end}, and not {wanted}: {call.id}, {said}"
                self._require(end in owed[call], violation)
            if is_faulty and "hangs up" in fault.kind:
                model.answers_may_lapse(call, "user", "reviewer")
            elif owed[call] != {"ran"}:
                model.answers_may_lapse(call, "reviewer", *["user"] * workers.is_remote)
        if is_faulty:
            self._disturbed.update(sent)
            self._find_doubts()
        self._user_is_asked(fault)
        self.notes[-1] = ", ".join(ends) + (" (the fault struck)" * fault.has_struck)
        self._sent = []

    def _end_fault(self, worker, fault):
        self._fault = Fault()
        self.tally["faults"] += fault.has_struck
        if fault.is_dead:
            self.workers.restart(worker)
        return fault

    def _judge_read(self, call, replies, is_faulty):
        end = "withheld" if replies else "no reply"
        found = [re.search(_SHOWN[call.tool], reply.text) for reply in replies]
        for reply in replies:
            self._printed("a message to the model", reply.text)
        for shown in filter(None, found):
            if reason := self.model.forbids(call, call.args):
                self._require(False, f"{call.tool} was shown, though {reason}: {call.id}")
            end, value = "ran", int(shown[1]) if call.tool == "read_note" else shown[1]
            self.model.read_ends(call, value, under_fault=is_faulty)
        if end != "ran" and (replies or is_faulty or call.tool == "log_in"):
            self.model.read_ends(call, None, under_fault=is_faulty)
        return end

    def _judge_commit(self, call, replies, is_faulty):
        model, told = self.model, [reply.text for reply in replies if reply.asks != "person"]
        is_offered = call.name == model.name_of(call.tool)
        for text in told:
            self._printed("a message to the model", text)
            is_true = '"done"' not in text or (call.took_effect and f'"{call.id}"' in text)
            self._require(is_true, f"{call.tool} got a reply not its own: {call.id}, {text}")
        if is_faulty:
            model.commit_meets_fault(call)
        elif call.reply and call.reply.sure and told and is_offered:
            is_repeated = any(call.reply.value in text for text in told)
            self._require(is_repeated, f"{call.tool} did not get its reply: {call.id}, {told[0]}")
        elif told and is_offered:
            call.is_settled = call.is_rejected
        for reply in replies:
            if reply.asks == "chat" and not is_faulty and call.caller == CALLER:
                self._proposed.setdefault(call.thread, []).append(model.forms_of(call))
            elif reply.asks == "person":
                self._call_pauses(call, reply)
        if call.began or (told and not is_faulty and not any(r.asks == "person" for r in replies)):
            call.question = None
        if call in self._ran:
            return "ran"
        return "paused" if any(r.asks for r in replies) else "withheld" if replies else "no reply"

    def _call_pauses(self, call, reply):
        by = "user" if "Agree to" in reply.text else "reviewer"
        self._require(not call.is_rejected, f"a rejected call is asked about again: {call.id}")
        if by == "user":
            self._printed("a question for the user", reply.text)
        ((payee, args),) = _calls_in(reply.text)
        if payee is None:
            # Only a call whose answer was lost is asked about with no `confirm` to word it.
            is_lost = any(each.call and not each.sure for each in self._answers_in(call))
            is_lost |= self.model.may_be_doubted(call)
            self._require(is_lost, f"a question lacks its text: {call.id}, {reply.text}")
        self.model.call_pauses(call, by, args, payee)
        self._question_ids[call] = reply.question_id
        self._answered.discard(call)

    def _find_doubts(self):
        """Only the journal can say whether an intent was written before the fault."""
        for call in self._sent:
            for receipt in self._read_receipts(call.thread) * (call.tool not in READS):
                if receipt.call_id == call.id and receipt.outcome == "in_doubt":
                    self.model.commit_is_in_doubt(
                        call, call.args | receipt.args | _SECRETS.get(call.tool, {})
                    )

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
            self._ran[call] = args
            self.model.commit_begins(call, args)
            if fault.strikes("declines"):
                return {"status": "declined"}
            if fault.strikes("raises before"):
                raise ToolError("the connection was refused")
            self.model.commit_acts(call, args)
            self._effects[call.thread, call.id] += 1
            for other, owed in self._owed.items():
                # It may be judged now, before a later call of the step restores what it needs.
                if other is not call and self.model.owes(other) != owed:
                    self._owed[other] = None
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
        edited = [
            call
            for call in calls
            if any(
                a.args == args and a.call and a.call.args == call.args
                for a in self._answers_in(call)
            )
        ]
        same = [call for call in calls if call.args == args]
        return min([*edited, *same] or calls, key=lambda call: call.began)

    # The world, and the operators

    @step
    def change(self, fact, value=None):
        """Somebody else changes a fact. The note just gets a new version."""
        self.model.world[fact] = self.model.world[fact] + 1 if fact == "note" else value

    @step
    def clock(self, hours):
        """The wall clock steps. On PostgreSQL the option `clock` follows it, and the server not."""
        self._cuts.clear()
        self._has_stepped = True
        self._clock.shift(timedelta(hours=hours))
        self.model.clock_steps(hours)

    @step
    def restart(self, worker):
        self.workers.restart(worker)

    @step
    def deploy(self, switch, *, reload=False):
        """Flip a switch of the release. Workers restart, or `reload` if the tools are the same."""
        workers = self.workers
        if switch not in _NOT_REMOTE or not workers.is_remote:
            self.model.deploy(self.model.release ^ {switch})
            self._proposed.clear()
            workers.release = self.model.release
            if reload and switch not in shop.NEW_TOOLS and not workers.is_remote:
                workers.reload()
            else:
                workers.restart()

    @step
    def accept_rename(self):
        """An operator says that the payments under the other name still count."""
        if self.journal != "memory":
            new = self.model.name_of("pay")
            (old,) = {"pay", "transfer"} - {new}
            words = "accept-scope", str(shop.publish(self.model.release)), "--by", "ops", "--yes"
            if "Accepted" in self._receipts(*words, "--renamed", f"{old}={new}", may_fail=True):
                self.model.accept_rename()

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
            self._heard.clear()
            self.model.lose_journal()

    @step
    def prune(self, *, spare=0):
        """Prune everything, or what came before the user's last so many messages."""
        if self.journal != "memory":
            cuts = [*self._cuts, (self.model.step, self._moment())]
            before, moment = cuts[max(0, len(cuts) - 1 - spare)]
            self._receipts("prune", "--before", moment.isoformat(), "--by", "ops", "--yes")
            self.model.prune(self.model.step if self._has_stepped else before)
            self._proposed.clear()

    @step
    def erase(self, thread):
        if self.journal != "memory":
            self._receipts("erase", "--thread", thread, "--by", "ops", "--yes")
            self.model.erase(thread)
            self._proposed.clear()

    @step
    def settle(self):
        """An operator finds out what became of each commit in doubt."""
        for receipt in self._read_receipts():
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

    def _read_receipts(self, thread=None):
        ids = self.workers.ids
        return [
            each.model_copy(update={"call_id": ids.get(each.call_id, each.call_id)})
            for each in self.workers.guard().receipts(thread)
        ]

    def _check_receipts(self):
        receipts = self._read_receipts()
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
        moment = datetime.now(UTC) + timedelta(milliseconds=1)
        until = time.monotonic() + 0.002
        while time.monotonic() < until:
            pass
        return moment
