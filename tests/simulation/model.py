"""What the guard may do and must do, worked out from the true sequence of events.

The model imports nothing of the guard's, and knows no worker, cache or storage. It answers two
questions about a call.

- `forbids`: would it be wrong to run it, or to show its reply? Only what really happened counts,
  so no fault, pruning or deploy makes the answer milder.
- `owes`: would it be wrong to withhold it? Here a record that the guard may fairly have lost, or
  a commit that it must assume to have run, excuses it.

Time is in whole hours. `shop.py` states the same rules as a policy.
"""

from collections import defaultdict
from dataclasses import dataclass, field

BUDGET = 100
LARGE = 60
"""A larger payment needs a reviewer."""
MAX_AGE = 1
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


@dataclass(eq=False)
class Call:
    thread: str
    id: str
    tool: str
    args: dict
    name: str
    """What the tool was called when the call was first made."""
    began: bool = False
    took_effect: bool = False
    in_doubt: bool = False
    reply: Record | None = None
    question: Record | None = None
    """What a reviewer was last shown: the arguments and the payee."""
    is_waiting: bool = False
    approvals: list = field(default_factory=list)
    refusal: str | None = None
    """`reject` or `edit`, either of which rules out the call as it was made."""
    was_answered: bool = False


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
    drafts: defaultdict = field(default_factory=lambda: defaultdict(list))
    readings: defaultdict = field(default_factory=lambda: defaultdict(list))
    lacks_start: bool = False
    """The guard may have lost a login or a message that came before any that it has."""
    lacks_words: bool = False
    lacks_commits: bool = False

    def perishable(self):
        """What a commit can make stale, and the guard cannot read again."""
        return [*self.messages[-1:], *self.seen, *(r for rs in self.drafts.values() for r in rs)]


class Model:
    def __init__(self, release, *, journal_keeps_time):
        self.release = release
        self.journal_keeps_time = journal_keeps_time
        """Whether the journal's clock, which decides what is in a window, steps with the others."""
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
        if call.refusal == "reject":
            return "a reviewer rejected it"
        since = 0
        if args != call.args or call.refusal or self._needs_reviewer(call.tool, args):
            covering = [each for each in call.approvals if self._covers(each, call, args)]
            if not covering:
                return "no approval covers it"
            since = covering[0].step
        broken = [name for name, holds in self._rules(call, args, False, since) if not holds]
        return f"the rule `{broken[0]}` is not known to hold" if broken else None

    def owes(self, call):
        """The ways in which the call may end, if `withheld` is not one of them."""
        if call.tool not in READS and (call.began or call.in_doubt):
            return None
        if call.name != self.name_of(call.tool) or call.refusal == "reject":
            return None
        given = [each for each in call.approvals if each.step == self.step]
        if call.was_answered and not given:
            return None
        args = given[-1].value[0] if given else call.args
        if not all(holds for _, holds in self._rules(call, args, True, 0)):
            return None
        if given and given[-1].sure and given[-1].value[1] in (None, self._payee(args)):
            return {"ran"}
        if call.question is not None:
            return None if call.refusal else {"ran", "paused"}
        return {"paused"} if self._needs_reviewer(call.tool, args) else {"ran"}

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
        elif tool == "get_order":
            yield "signed in", read("session", bool)
            if "logins" in self.release:
                yield "own order", read(f"owner {args['order']}", is_customer)
        elif tool == "resume" and "logins" in self.release:
            yield "own account", is_customer(args["user"])
        elif tool == "cancel" and "words" in self.release:
            last = thread.messages[-1] if thread.messages else Record(None, 0, 0)
            yield "agreed", last.value == "Go." and last.ended is None and last.sure >= surely
        elif tool == "close" and "words" in self.release:
            is_first = self._is_first(thread.claims, args["user"], surely)
            yield "claimed", is_first and not (surely and thread.lacks_words)
        elif tool == "submit":
            yield "draft", self._stands(thread.drafts[args["draft"]], True, surely)
        elif tool == "write_note":
            yield "seen", self._stands(thread.seen, self.world["note"], surely)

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
        if any(each.name != call.name or not each.is_journalled for each in own):
            return False
        return sum(each.amount for each in own) + args["amount"] <= BUDGET

    def _has_left_window(self, payment):
        return self.journal_keeps_time and self.hour - payment.hour > WINDOW

    def _needs_reviewer(self, tool, args):
        return tool == "pay" and "confirm" in self.release and args["amount"] > LARGE

    def _payee(self, args):
        return self.world[f"payee {args['account']}"]

    def _covers(self, approval, call, args):
        """An edit stands for its arguments. An approval also needs the question to be the same."""
        approved, payee = approval.value
        readings = self.threads[call.thread].readings[f"payee {args['account']}"]
        return approved == args and (
            payee is None
            or not self._needs_reviewer(call.tool, args)
            or any(each.value == payee and each.step >= approval.step for each in readings)
        )

    # What the user, the agent and its tools do

    def record(self, value, *, sure=True):
        return Record(value, self.hour, self.step, sure)

    def user_says(self, thread_id, text, *, under_fault):
        thread, is_heard = self.threads[thread_id], "words" in self.release
        thread.messages.append(self.record(text, sure=is_heard and not under_fault))
        thread.lacks_words |= under_fault or not is_heard
        if text.startswith("I am "):
            thread.claims.append(self.record(text.removeprefix("I am "), sure=is_heard))

    def source_says(self, thread_id, fact, value):
        self.threads[thread_id].readings[fact].append(self.record(value))

    def read_begins(self, call, *, is_blind):
        """The other calls of the step may profit from it, unless they were made blind to it."""
        thread = self.threads[call.thread]
        if call.tool == "log_in" and not self.forbids(call, call.args):
            thread.logins.append(self.record(call.args["user"], sure=False))
        elif call.tool == "read_note" and not is_blind:
            thread.seen.append(self.record(self.world["note"], sure=False))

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
            sure = not under_fault and self.last_commit < self.step
            thread.seen.append(self.record(maybe, sure=sure))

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
        call.in_doubt = True

    def commit_meets_fault(self, call):
        thread = self.threads[call.thread]
        unsure = {"cancel": thread.messages[-1:], "log_out": thread.messages[-1:]}
        unsure["create"] = thread.drafts[call.args.get("draft")]
        for each in [*unsure.get(call.tool, ()), *filter(None, [call.reply])]:
            each.sure = False

    def _changed_by(self, call, args, *, counts):
        thread, self.last_commit = self.threads[call.thread], self.step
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

    # What reviewers do

    def reviewer_is_asked(self, call, amount, payee):
        call.question = self.record((call.args | {"amount": amount}, payee))

    def reviewer_answers(self, call, decision, edited):
        call.was_answered = True
        if decision == "approve":
            call.approvals.append(self.record(call.question.value, sure=call.question.sure))
        else:
            call.refusal = decision
        if decision == "edit":
            call.approvals.append(self.record((edited, None), sure=call.question.sure))

    def answer_may_be_lost(self, call):
        call.refusal = None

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
        for call in self.calls.values():
            if call.question and changed & {"confirm", "memo"}:
                call.question.sure = False

    def settle(self, call):
        if not call.took_effect:
            self.payments = [each for each in self.payments if each.call is not call]

    def prune(self, before):
        """Drop the contents of what happened before a step. Kept facts stay."""
        for thread_id, thread in self.threads.items():
            first = thread.claims[0].step if thread.claims else self.step
            thread.lacks_words |= any(each.step < min(first, before) for each in thread.messages)
            self._drop(thread_id, before)

    def erase(self, thread_id):
        thread = self.threads[thread_id]
        thread.lacks_start = thread.lacks_words = True
        self._drop(thread_id, self.step)

    def _drop(self, thread_id, before):
        calls = [each for each in self.calls.values() if each.thread == thread_id]
        records = [each for call in calls for each in (call.question, call.reply) if each]
        for each in [*self.threads[thread_id].perishable(), *records]:
            each.sure &= each.step >= before
        for each in self.payments:
            each.is_legible &= each.call.thread != thread_id or each.step >= before

    def fork(self, thread_id):
        """The agent goes on from an earlier checkpoint, which may lack the latest messages."""
        for each in self.threads[thread_id].messages[-1:]:
            each.sure = False

    def lose_journal(self):
        """Each conversation still shows its own calls, and nothing of another's."""
        for thread_id, thread in self.threads.items():
            self.erase(thread_id)
            thread.lacks_commits = True
        for each in self.payments:
            each.is_journalled = False
        self.calls.clear()
