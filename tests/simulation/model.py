"""What the guard may do and must do, worked out from the true sequence of events.

The model imports nothing of the guard's, and knows no worker, cache or storage. It answers two
questions about a call.

- `forbids`: would it be wrong to run it, or to show its reply? Only what really happened counts,
  so no fault, pruning or deploy makes the answer milder.
- `owes`: would it be wrong to withhold it? Here a record that the guard may fairly have lost, or
  a commit that it must assume to have run, excuses it.

Time is in whole hours. `shop.py` states the same rules as a policy.
"""

import math
from collections import defaultdict
from dataclasses import dataclass, field

BUDGET = 100
LARGE = 60
"""A larger payment needs a reviewer."""
MAX_AGE = 1
"""Of a reading, and of a question for a reviewer."""
MAX_READS = 2
WINDOW = 3
ACCOUNTS = "abcdefgh"
BANNED = "u_9"
READS = ("log_in", "get_order", "get_account", "read_note")


@dataclass(eq=False)
class Record:
    """Something that happened, and that a rule may rest on."""

    value: object
    hour: int
    step: int
    sure: bool = True
    """The guard has no excuse for not knowing it."""
    ended: int | None = None
    """The step in which a commit made it stale, or spent it."""
    turn: str | None = None
    """The calls of this turn were made without sight of it."""


@dataclass(eq=False)
class Question:
    """What a person was shown."""

    by: str
    name: str
    args: dict
    payee: str
    caller: str | None
    hours: list
    """Each time that it was shown."""
    step: int
    sure: bool = True

    def is_in_time(self, hour, surely):
        asked = min(self.hours) if surely else max(self.hours)
        return hour - asked <= (MAX_AGE if self.by == "reviewer" else 0)


@dataclass(eq=False)
class Answer:
    question: Question
    decision: str
    args: dict
    """Those that it permits."""
    call: "Call | None"
    """The call that was asked about. A yes in the chat has none."""
    step: int
    sure: bool
    is_usable: bool
    """It came in time, and no run has spent it."""
    is_unheard: bool = False
    """It was left in the inbox, and no call like its own has been made since."""


@dataclass(eq=False)
class Call:
    thread: str
    id: str
    tool: str
    args: dict
    name: str
    """What the tool was called when the call was first made."""
    caller: str
    turn: str | None = None
    began: bool = False
    took_effect: bool = False
    in_doubt: bool = False
    met_fault: bool = False
    may_have_begun: bool = False
    """It was cut off, and the record of how far it got has been pruned or erased."""
    reply: Record | None = None
    question: Question | None = None
    """The one that is open, as far as the application knows."""
    maybe_open: Question | None = None
    """One whose answer may not have arrived."""
    has_paused: bool = False
    may_have_paused: bool = False
    """It met a fault while it needed somebody, so it may have a question that nobody saw."""
    is_rejected: bool = False
    is_settled: bool = False
    """The guard has turned it down for its rejection, which no pruning undoes."""
    needs_approval: bool = False
    """It was edited or rejected, so it runs as it was made only if somebody approves that."""


@dataclass(eq=False)
class Payment:
    call: Call
    name: str
    """The tool under whose name the journal has it."""
    account: str
    amount: int
    hour: int
    step: int
    counts: bool
    """It took effect, and the guard has no excuse for leaving it out."""
    is_legible: bool = True
    is_journalled: bool = True
    """If not, only its own conversation shows it."""


@dataclass
class Thread:
    messages: list = field(default_factory=list)
    claims: list = field(default_factory=list)
    """Who the user said that they are, up to the first that the guard was bound to hear."""
    logins: list = field(default_factory=list)
    seen: list = field(default_factory=list)
    orders_shown: list = field(default_factory=list)
    answers: list = field(default_factory=list)
    asked: list = field(default_factory=list)
    """The questions that the user's next message answers."""
    drafts: defaultdict = field(default_factory=lambda: defaultdict(list))
    readings: defaultdict = field(default_factory=lambda: defaultdict(list))
    written: float = -math.inf
    """The latest hour that any of its commits has."""
    lacks_start: bool = False
    """The guard may have lost a login or a message that came before any that it has."""
    lacks_claim: bool = False
    lacks_words: bool = False
    lacks_reads: bool = False
    lacks_commits: bool = False
    lost_questions: list = field(default_factory=list)
    """The arguments of calls whose question may be gone, or be about a caller who is."""

    def perishable(self):
        """What a commit can make stale, and the guard cannot read again."""
        return [*self.messages[-1:], *self.seen, *(r for rs in self.drafts.values() for r in rs)]


class Model:
    def __init__(self, release):
        self.release = release
        self.knows_renames = False
        self.hour = self.step = self.last_commit = 0
        self.world = {"session": True, "note": 1, "owner A-1": "u_1", "owner B-1": "u_2"}
        for account in ACCOUNTS:
            self.world |= {f"balance {account}": 200, f"payee {account}": "12345"}
        self.threads = defaultdict(Thread)
        self.calls = {}
        self.payments = []

    # The two questions

    def forbids(self, call, args):
        """The reason, or None."""
        if call.began and call.tool not in READS:
            return "it has run before"
        if call.is_rejected:
            return "a reviewer rejected it"
        if args != call.args and not any(a.args == args for a in self._about(call, "edit")):
            return "its arguments are not those that were sent"
        since = 0
        for by in self._people(call, args):
            if not (covering := self._covering(call, args, by, surely=False)):
                return f"no answer of the {by} covers it"
            since = max(since, covering[0].step)
        broken = [name for name, holds in self._rules(call, args, False, since) if not holds]
        return f"the rule `{broken[0]}` is not known to hold" if broken else None

    def owes(self, call):
        """The ways in which the call may end, if `withheld` is not one of them."""
        if call.tool not in READS and (call.began or call.in_doubt or call.may_have_begun):
            return None
        if call.name != self.name_of(call.tool) or self._about(call, "reject"):
            return None
        args, edits = call.args, self._about(call, "edit")
        if edits:
            if len(self._about(call)) > 1 or not (edits[0].sure and edits[0].is_usable):
                return None
            if edits[0].question.caller != self.caller_of(call.caller):
                return None
            args = edits[0].args
        if not all(holds for _, holds in self._rules(call, args, True, 0)):
            return None
        is_covered = all(self._covering(call, args, by, True) for by in self._people(call, args))
        is_open = call.question and not any(a.question is call.question for a in self._about(call))
        is_unsure = call.may_have_paused or any(not a.sure for a in self._about(call) if a.call)
        is_unsure |= self.may_be_doubted(call) and not self._covering(call, args, "reviewer", True)
        return {"ran"} if is_covered and not is_open and not is_unsure else {"ran", "paused"}

    def name_of(self, tool):
        if tool == "ping" and "ping" not in self.release:
            return None
        return "transfer" if tool == "pay" and "pay renamed" in self.release else tool

    # The rules. With `surely`, one holds only if the guard is bound to find that it does.

    def _rules(self, call, args, surely, since):
        thread, tool = self.threads[call.thread], call.tool

        def read(fact, test):
            # A read is not locked against the commits of its own turn.
            readings = [
                each
                for each in thread.readings[fact]
                if self._is_current(each, self.step if tool in READS else None)
            ]
            if surely:
                recent = [each for each in readings if each.hour >= self.hour]
                return test(self.world[fact]) and all(test(each.value) for each in recent)
            return any(test(each.value) for each in readings if each.step >= since)

        def is_customer(user):
            return self._is_first(thread.logins, user, surely) and not (
                surely and thread.lacks_start
            )

        if tool == "pay":
            yield "covered", read(f"balance {args['account']}", lambda has: has >= args["amount"])
            if "budget" in self.release:
                yield "budget", self._is_in_budget(call, args, surely)
        elif tool == "log_in":
            yield "not banned", args["user"] != BANNED
            if {"logins", "result"} <= self.release:
                logins = [*thread.logins, self.record(args["user"])]
                is_first = self._is_first(logins, args["user"], surely)
                yield "same user", is_first and not (surely and thread.lacks_start)
        elif tool == "get_order":
            yield "signed in", read("session", bool)
            if "logins" in self.release:
                yield "own order", read(f"owner {args['order']}", is_customer)
            if "read limit" in self.release:
                count = sum(each.sure or surely for each in thread.orders_shown)
                yield "few reads", count < MAX_READS and not (surely and thread.lacks_reads)
        elif tool == "resume" and "logins" in self.release:
            yield "own account", is_customer(args["user"])
        elif tool == "cancel" and "words" in self.release:
            last = thread.messages[-1] if thread.messages else Record(None, 0, 0)
            yield "agreed", last.value == "Go." and last.ended is None and last.sure >= surely
        elif tool == "close" and "words" in self.release:
            is_first = self._is_first(thread.claims, args["user"], surely)
            yield "claimed", is_first and not (surely and thread.lacks_claim)
        elif tool == "ship" and "words" in self.release:
            said = {each.value for each in thread.messages}
            yield "named", f"Ship {args['order']}." in said
            yield "not stopped", "Stop." not in said and not (surely and thread.lacks_words)
        elif tool == "submit":
            yield "draft", self._stands(thread.drafts[args["draft"]], True, surely)
        elif tool == "write_note":
            seen = [each for each in thread.seen if not call.turn or each.turn != call.turn]
            yield "seen", self._stands(seen, self.world["note"], surely)

    def _is_current(self, record, spared=None):
        return record.ended in (None, spared) and self.hour - record.hour <= MAX_AGE

    def _stands(self, records, value, surely):
        return any(
            each.value == value and self._is_current(each) and each.sure >= surely
            for each in (records[-1:] if surely else records)
        )

    @staticmethod
    def _is_first(records, value, surely):
        """Any record up to the first sure one may be the first that the guard has."""
        values = set()
        for each in records:
            values.add(each.value)
            if each.sure:
                return values == {value} if surely else value in values
        return value in values and not surely

    def _is_in_budget(self, call, args, surely):
        own = [each for each in self.payments if each.account == args["account"]]
        own = [each for each in own if not self._has_left_window(each)]
        if not surely:
            own = [each for each in own if each.is_journalled or each.call.thread == call.thread]
            own = [each for each in own if each.counts]
        elif self.threads[call.thread].lacks_commits or not all(each.is_legible for each in own):
            return False
        if not all(each.is_journalled for each in own):
            return False
        if any(each.name != call.name for each in own) and (surely or not self.knows_renames):
            return False
        return sum(each.amount for each in own) + args["amount"] <= BUDGET

    def _has_left_window(self, payment):
        return self.hour - payment.hour > WINDOW

    # Asking

    def caller_of(self, caller):
        return caller if "caller" in self.release else None

    def _people(self, call, args):
        if call.tool == "pay" and "user confirms" in self.release:
            yield "user"
        is_large = call.tool == "pay" and "confirm" in self.release and args["amount"] > LARGE
        is_objected_to = call.needs_approval or any(
            each.is_unheard and (each.call.name, each.call.args) == (call.name, call.args)
            for each in self._about(call, "reject", "edit")
        )
        if is_large or (is_objected_to and args == call.args):
            yield "reviewer"

    def may_be_doubted(self, call):
        return call.tool == "pay" and call.args in self.threads[call.thread].lost_questions

    def _questions_may_be_lost(self, thread_id):
        for call in self.calls.values():
            if call.thread == thread_id and (call.has_paused or call.may_have_paused):
                self.threads[thread_id].lost_questions += [call.args, *self.forms_of(call)]

    def answers_may_be_heard(self, call):
        for each in self._about(call):
            each.is_unheard = False

    def _about(self, call, *decisions):
        """The answers about this call, or about one like it."""
        return [
            each
            for each in self.threads[call.thread].answers
            if call.tool == "pay" and each.decision in (decisions or [each.decision])
            if call.args in (each.args, each.call and each.call.args)
        ]

    def forms_of(self, call):
        """The arguments that it may have: as it was sent, or as a reviewer has edited it."""
        edits = self._about(call, "edit")
        is_bound = any(each.call is call and each.sure for each in edits)
        return [each.args for each in edits] + [call.args] * (not is_bound)

    def _covering(self, call, args, by, surely):
        """An edit stands for its arguments. An approval also needs the same question."""
        thread, fact = self.threads[call.thread], f"payee {args['account']}"

        def is_same(answer):
            question = answer.question
            if answer.decision == "edit":
                return True
            if surely:
                return question.payee == self.world[fact]
            fresh = [each.value for each in thread.readings[fact] if each.step >= answer.step]
            return question.payee in fresh or (by == "reviewer" and "confirm" not in self.release)

        return [
            each
            for each in thread.answers
            if each.is_usable and each.sure >= surely and each.args == args and is_same(each)
            if (each.question.by, each.question.name) == (by, call.name)
            if each.question.caller == self.caller_of(call.caller)
        ]

    def question(self, by, name, args, payee, caller):
        return Question(by, name, args, payee, caller, [self.hour], self.step)

    def call_pauses(self, call, by, args, payee):
        """A question that is shown again may be the old one, or a new one."""
        old = call.question
        new = self.question(by, call.name, args, payee, self.caller_of(call.caller))
        if old and not any(each.question is old for each in self._about(call)):
            new.hours += old.hours
            new.step, new.sure = old.step, old.sure
        if call.maybe_open:
            new.hours += call.maybe_open.hours
        call.question, call.maybe_open, call.has_paused = new, None, True

    def person_answers(self, thread_id, call, question, decision, edited=None):
        is_usable = decision != "reject" and question.is_in_time(self.hour, surely=False)
        sure = question.sure and question.is_in_time(self.hour, surely=True)
        args = edited if decision == "edit" else question.args
        answer = Answer(question, decision, args, call, self.step, sure, is_usable)
        self.threads[thread_id].answers.append(answer)
        if decision != "approve":
            call.needs_approval |= question.by == "reviewer"
            call.is_rejected |= decision == "reject"
        return answer

    def edit_comes_second(self, call, question, edited):
        """The call is asked about again, unless the first answer was used and blanked for its
        secrets. The edit then binds, and approves nothing."""
        answers = self.threads[call.thread].answers
        for each in answers:
            each.sure &= each.question is not question or each.args == edited
        if any(each.question is question and not each.is_usable for each in answers):
            self.edit_may_bind(call, question, edited)

    def edit_may_bind(self, call, question, edited):
        """It approves nothing. So it is with one whose refusal never reached the journal."""
        answer = Answer(question, "edit", edited, call, self.step, False, False)
        self.threads[call.thread].answers.append(answer)

    def answer_is_refused(self, call):
        """The call may be asked about again for that alone."""
        self.threads[call.thread].lost_questions.append(call.args)

    def answer_may_be_lost(self, answer):
        answer.sure, answer.call.maybe_open = False, answer.question
        if answer.call.question:
            answer.call.question.hours += answer.question.hours
        if answer.decision != "approve":
            answer.call.is_rejected = answer.call.needs_approval = False

    def answers_may_lapse(self, call, *people):
        for each in self._about(call):
            each.sure &= each.question.by not in people

    def _spend(self, call, args):
        """A run spends one answer of each person. Which of several equal ones is not known."""
        spent = [self._covering(call, args, by, False)[:1] for by in self._people(call, args)]
        for (answer,) in filter(None, spent):
            answer.is_usable = False
        self.answers_may_lapse(call, "user", "reviewer")

    # What the user, the agent and its tools do

    def record(self, value, *, sure=True):
        return Record(value, self.hour, self.step, sure)

    def user_says(self, thread_id, text, caller, *, under_fault):
        thread, is_heard = self.threads[thread_id], "words" in self.release
        thread.messages.append(self.record(text, sure=is_heard and not under_fault))
        thread.lacks_claim |= under_fault or not is_heard
        thread.lacks_words |= under_fault or not is_heard
        thread.answers = [each for each in thread.answers if each.call]
        for question in thread.asked if text == "Yes" else ():
            if question.caller in (None, caller):
                question.sure &= not under_fault
                self.person_answers(thread_id, None, question, "approve")
        thread.asked = []
        if text.startswith("I am "):
            thread.claims.append(self.record(text.removeprefix("I am "), sure=is_heard))

    def source_says(self, thread_id, fact, value):
        self.threads[thread_id].readings[fact].append(self.record(value))

    def call_begins(self, call):
        """The other calls of the step may profit from a read, unless they share its turn."""
        thread = self.threads[call.thread]
        thread.asked = []
        if call.tool == "log_in" and call.args["user"] != BANNED:
            thread.logins.append(self.record(call.args["user"], sure=False))
        elif call.tool == "read_note" and not call.turn:
            thread.seen.append(self.record(self.world["note"], sure=False))

    def question_may_stand(self, thread_id, questions):
        """The call that would have ended it was never made, or never reached the journal."""
        self.threads[thread_id].asked = questions
        for each in questions:
            each.sure = False

    def read_ends(self, call, value, *, under_fault):
        """`value` is what the model was given, or None."""
        thread = self.threads[call.thread]
        if call.tool == "log_in" and thread.logins and thread.logins[-1].step == self.step:
            thread.logins[-1].sure = value is not None and "logins" in self.release
            if value is None and not under_fault:
                thread.logins.pop()
        elif call.tool == "read_note":
            # A guard that is cut off cannot tell whether its last reply arrived.
            maybe = self.world["note"] if value is None and under_fault else value
            # Nor can a worker place a commit that the clock, having stepped back, has not reached.
            sure = not under_fault and self.last_commit < self.step and self.hour >= thread.written
            thread.seen.append(Record(maybe, self.hour, self.step, sure, turn=call.turn))
        elif call.tool == "get_order":
            thread.lacks_reads |= "read limit" not in self.release
            if value or under_fault:
                thread.orders_shown.append(self.record(value, sure=bool(value)))

    def commit_begins(self, call, args):
        call.began = True
        self._spend(call, args)

    def commit_acts(self, call, args):
        call.took_effect = True
        thread = self.threads[call.thread]
        for each in self._changed_by(call, args, counts=True):
            each.ended = each.ended or self.step
        if call.tool == "pay":
            self.world[f"balance {args['account']}"] -= args["amount"]
        elif call.tool == "log_out":
            self.world["session"] = False
        elif call.tool == "write_note":
            self.world["note"] += 1
        elif call.tool == "create":
            thread.drafts[args["draft"]].append(self.record(True))

    def commit_is_in_doubt(self, call, args):
        """The guard must assume that it ran, whether or not it did."""
        if not call.in_doubt and not call.took_effect:
            for each in self._changed_by(call, args, counts=False):
                each.sure = False
            self.answers_may_lapse(call, "user", "reviewer")
        call.in_doubt = True

    def commit_meets_fault(self, call):
        thread, call.met_fault = self.threads[call.thread], True
        call.may_have_paused |= any(self._people(call, call.args))
        if call.question:
            # If it had expired, it may have been asked anew.
            call.question.hours.append(self.hour)
        unsure = {"cancel": thread.messages[-1:], "log_out": thread.messages[-1:]}
        unsure["create"] = thread.drafts[call.args.get("draft")]
        for each in [*unsure.get(call.tool, ()), *filter(None, [call.reply])]:
            each.sure = False

    def _changed_by(self, call, args, *, counts):
        thread, self.last_commit = self.threads[call.thread], self.step
        thread.written = max(thread.written, self.hour)
        if call.tool == "pay":
            account = args["account"]
            self.payments.append(
                Payment(call, call.name, account, args["amount"], self.hour, self.step, counts)
            )
            return [r for t in self.threads.values() for r in t.readings[f"balance {account}"]]
        if call.tool == "log_out":
            return [*thread.perishable(), *(r for rs in thread.readings.values() for r in rs)]
        if call.tool == "cancel" and "words" in self.release:
            return thread.messages[-1:]
        if call.tool == "submit":
            return thread.drafts[args["draft"]]
        return thread.seen if call.tool == "write_note" else []

    # What operators, and time, do

    def clock_steps(self, hours):
        self.hour += hours
        for thread in self.threads.values():
            for each in thread.perishable():
                each.sure &= each in thread.messages or self._is_current(each)
        for each in filter(self._has_left_window, self.payments):
            each.counts = False

    def deploy(self, release):
        """One policy's `changes` say nothing of another's facts."""
        changed, self.release = release ^ self.release, release
        for thread in self.threads.values():
            for each in thread.perishable():
                each.sure &= each.step > self.last_commit
        if changed & {"confirm", "user confirms", "memo", "caller", "pay renamed"}:
            for thread_id in self.threads:
                for each in self._asking(thread_id):
                    each.sure = False
                if "caller" in changed:
                    self._questions_may_be_lost(thread_id)

    def accept_rename(self):
        self.knows_renames = True
        for each in self.payments:
            each.name = self.name_of("pay")

    def settle(self, call):
        if not call.took_effect:
            self.payments = [each for each in self.payments if each.call is not call]

    def prune(self, before):
        """Drop the contents of what happened before a step. Kept facts stay."""
        for thread_id, thread in self.threads.items():
            first = thread.claims[0].step if thread.claims else self.step
            thread.lacks_claim |= any(each.step < min(first, before) for each in thread.messages)
            self._drop(thread_id, before)

    def erase(self, thread_id):
        thread = self.threads[thread_id]
        thread.lacks_start = thread.lacks_claim = True
        self._drop(thread_id, self.step)

    def _asking(self, thread_id):
        thread = self.threads[thread_id]
        open_ones = [c.question for c in self.calls.values() if c.thread == thread_id]
        return [*filter(None, open_ones), *thread.asked, *thread.answers]

    def _drop(self, thread_id, before):
        thread = self.threads[thread_id]
        thread.lacks_words |= any(each.step < before for each in thread.messages)
        thread.lacks_reads |= any(each.step < before for each in thread.orders_shown)
        calls = [each for each in self.calls.values() if each.thread == thread_id]
        for each in [*thread.perishable(), *filter(None, (call.reply for call in calls))]:
            each.sure &= each.step >= before
        for each in self._asking(thread_id):
            each.sure = False
        self._questions_may_be_lost(thread_id)
        for call in calls:
            call.is_rejected &= call.is_settled
            call.may_have_begun |= call.met_fault
        for each in self.payments:
            each.is_legible &= each.call.thread != thread_id or each.step >= before

    def fork(self, thread_id):
        """The agent goes on from an earlier checkpoint, which may lack the latest messages."""
        thread = self.threads[thread_id]
        thread.lacks_words = True
        for each in [*thread.messages[-1:], *thread.asked, *thread.answers]:
            each.sure = False

    def lose_journal(self):
        """Each conversation still shows its own calls, and nothing of another's."""
        for thread_id, thread in self.threads.items():
            self.erase(thread_id)
            thread.lacks_commits = thread.lacks_words = thread.lacks_reads = True
            thread.orders_shown.clear()
            for each in thread.answers:
                each.is_unheard = False
        for each in self.payments:
            each.is_journalled = False
        self.calls.clear()
