"""The state machine that chooses the steps, and the search for a short failing sequence.

Steps chosen evenly would seldom meet. So each run dwells on one or two topics. The agent acts out
short stories on them, and the machine's rules disturb it between any two lines, or in one.
"""

import sys
import time
import traceback
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import count

import hypothesis
from hypothesis import HealthCheck, Phase, Verbosity
from hypothesis import strategies as st
from hypothesis.errors import HypothesisException
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    precondition,
    rule,
    run_state_machine_as_test,
)

from tests.simulation import faults
from tests.simulation.model import ACCOUNTS, BANNED, READS
from tests.simulation.run import Run, Violation
from tests.simulation.workers import HOSTS, WORKERS

TOPICS = {
    "budget": ["pay renamed", "memo", "budget", "rule renamed", "ping"],
    "review": ["confirm", "confirm", "memo", "rule renamed", "budget"],
    "login": ["logins", "fact renamed", "ping"],
    "consent": ["words", "fact renamed", "fact renamed", "cancel changes nothing"],
    "claim": ["words", "ping"],
    "draft": ["ping"],
    "note": ["ping"],
}
"""Each with the switches that its deploys flip."""
_NEED_WORDS = {"consent", "claim"}
_DISTURBANCES = 12


class Agent:
    """Chooses what the user, the scripted model and the reviewers do."""

    def __init__(self, run, random, topics):
        self.run, self.random, self.topics = run, random, topics
        self._ids = count(1)
        self._episode, self._story = 1, []

    def pick(self, *choices):
        return self.random.choice(choices)

    def chance(self, odds):
        return self.random.random() < odds

    def thread(self):
        return f"t{self._episode - self.chance(0.1)}"

    def account(self):
        return ACCOUNTS[(self._episode - self.chance(0.1)) % len(ACCOUNTS)]

    def worker(self):
        return self.random.randrange(WORKERS)

    def story(self, topic):
        """What the user says, and the calls that the model makes, when nothing disturbs them."""
        pick, account = self.pick, self.account()
        (user, order), (other, theirs) = self.random.sample([("u_1", "A-1"), ("u_2", "B-1")], 2)

        def pay(*amounts):
            return "pay", {"account": account, "amount": pick(*amounts)}

        match topic:
            case "budget":
                look = "get_account", {"account": account}
                return [pick(look, pay(60), pay(60)), pay(40, 60), pay(10, 40, 60), pay(10, 20)]
            case "review":
                return [pay(65, 70), pay(10, 65, 70)]
            case "login":
                return [
                    *pick([], [], [("resume", {"user": other})], [("log_in", {"user": BANNED})]),
                    ("log_in", {"user": user}),
                    ("log_in", {"user": other}),
                    pick(("get_order", {"order": theirs}), ("resume", {"user": other})),
                    ("get_order", {"order": order}),
                    pick(("log_out", {}), ("resume", {"user": user})),
                    ("get_order", {"order": order}),
                ]
            case "consent":
                first, second = ("cancel", {"order": order}), ("cancel", {"order": theirs})
                between = pick("No.", ("log_out", {}), ("ping", {}))
                return pick(["Go.", first, second], ["Go.", between, first, "Go.", second])
            case "claim":
                closes = [("close", {"user": each}) for each in (other, user)]
                return [*pick([], [], ["No."]), f"I am {user}", f"I am {other}", *closes]
            case "draft":
                create, submit = [(tool, {"draft": order}) for tool in ("create", "submit")]
                return [create, *pick([], [], [("log_out", {})]), submit, submit]
            case "note":
                read, write = ("read_note", {}), ("write_note", {})
                return [read, write, pick(read, write), write]

    def wish(self):
        """The next line of the story, or any line. A new story has a new thread and account."""
        if self._story and self.chance(0.25):
            return self.pick(*self.story(self.pick(*self.topics)))
        if not self._story:
            self._episode += self.chance(0.85)
            self._story = self.story(self.pick(*self.topics))
            if not self.run.model.world["session"]:
                self.run.change("session", True)
            if self.chance(0.25):
                self.change()
        return self._story.pop(0)

    def new_call(self, wish, thread=None):
        return thread or self.thread(), f"c{next(self._ids)}", *wish

    def work(self, fault=None):
        """One step, such as a user or a model would take next."""
        options = {"worker": self.worker(), "fault": fault}
        waiting = self.waiting()
        if waiting and self.chance(0.6):
            decision = self.pick("approve", "approve", "reject", "edit")
            amount = self.pick(5, 75, 500) if decision == "edit" else None
            self.run.answer(waiting.id, decision, amount=amount, twice=self.chance(0.1), **options)
        elif self.run.model.calls and self.chance(0.1):
            self.retry(fault)
        elif isinstance(wish := self.wish(), str):
            self.run.speak(self.thread(), wish, **options)
        else:
            self.run.call(*self.new_call(wish), approved=self.chance(0.03), **options)

    def waiting(self):
        calls = reversed(self.run.model.calls.values())
        return next((c for c in calls if c.is_waiting and self.run.workers.can_answer(c)), None)

    def retry(self, fault=None):
        calls = list(self.run.model.calls.values())
        commits = [call for call in calls if call.tool not in READS] or calls
        if commits:
            call = self.pick(*commits[-1:] * 4, *commits[-4:], self.pick(*calls))
            self.run.retry(call.id, worker=self.worker(), fault=fault, twice=self.chance(0.15))

    def together(self, fault=None):
        wishes = {}
        for _ in range(self.pick(2, 3, 4)):
            if not isinstance(wish := self.wish(), str):
                wishes[repr(wish) if wish[0] in ("pay", "cancel") else wish[0]] = wish
        thread = self.thread()
        calls = [
            self.new_call(
                wish, f"t{self._episode - self.chance(0.4)}" if wish[0] == "pay" else thread
            )
            for wish in wishes.values()
        ]
        if calls:
            self.run.together(*calls, worker=self.worker(), fault=fault)

    def change(self):
        account = self.account()
        balance = f"balance {account}", self.pick(20, 70, 70, 200)
        payee = f"payee {account}", self.pick("12345", "1234")
        facts = {
            "budget": balance,
            "review": self.pick(balance, payee),
            "login": ("session", self.chance(0.8)),
            "note": ("note",),
        }
        self.run.change(*facts.get(self.pick(*self.topics), balance))

    def deploy(self):
        self.run.deploy(self.pick(*TOPICS[self.pick(*self.topics)]))

    def operate(self):
        match self.pick("prune", "prune", "prune", "erase", "settle", "restart"):
            case "settle":
                self.run.settle()
            case "restart":
                self.run.restart(self.worker())
            case _ if self.run.journal == "memory":
                self.run.lose_journal()
            case "prune":
                self.run.prune(spare=self.pick(0, 1, 1, 2))
            case "erase":
                self.run.erase(self.thread())


class Simulation(RuleBasedStateMachine):
    """Each rule is a disturbance, after which the agent works on."""

    def __init__(self, search):
        super().__init__()
        self.search, self.run = search, None

    @initialize(random=st.randoms(use_true_random=True))
    def begin(self, random):
        search = self.search
        search.check_time()
        topics = [t for t in search.topics if HOSTS[search.host].hears or t not in _NEED_WORDS]
        self.run = Run(search.host, search.journal).__enter__()
        random.seed(f"{search.seed} {search.tally['runs']} {random.random()}")
        self.agent = Agent(self.run, random, random.choices(topics, k=random.choice([1, 1, 2])))
        self.work_on()

    def work_on(self):
        for _ in range(self.agent.pick(1, 1, 2, 3)):
            self.agent.work()

    def work_under(self, fault):
        agent = self.agent
        (agent.together if agent.chance(0.1) else agent.work)(fault)
        if agent.chance(0.25):
            agent.pick(agent.operate, agent.operate, agent.deploy)()
        if agent.chance(0.4):
            agent.retry()
        self.work_on()

    def teardown(self):
        if self.run is not None:
            self.search.end(self.run)

    @rule(kind=st.sampled_from(["away", "blip", "reply lost"]))
    def the_journal_is_away(self, kind):
        self.work_under(f"{kind} {self.agent.pick(0, 0, 1, 1, 2, 3, 4)}")

    @rule(kind=st.sampled_from(["dies before", "dies after"]))
    def a_worker_dies(self, kind):
        self.work_under(f"{kind} {self.agent.pick(0, 1, 1, 2, 2, 3, 4, 5)}")

    @precondition(lambda self: self.run.workers.hangs_up)
    @rule()
    def a_caller_hangs_up(self):
        self.work_under(f"hangs up {self.agent.pick(0, 1, 2, 3, 'in tool')}")

    @rule(kind=st.sampled_from([*faults.OF_SOURCES, "first source fails"]))
    def a_source_omits_or_fails(self, kind):
        self.work_under(kind)

    @rule(kind=st.sampled_from(faults.OF_COMMITS))
    def a_tool_fails(self, kind):
        self.work_under(kind)
        if self.agent.chance(0.3):
            self.run.settle()

    @rule()
    def the_model_sends_several_calls(self):
        self.agent.together()
        self.work_on()

    @rule()
    def the_world_changes(self):
        self.agent.change()
        self.work_on()

    @rule(hours=st.sampled_from([1, 1, 2, 4, -1]))
    def the_clock_steps(self, hours):
        if self.agent.chance(0.5):
            self.agent.change()
        self.run.clock(hours)
        self.work_on()

    @rule()
    def a_deploy(self):
        self.agent.deploy()
        self.work_on()

    @rule()
    def an_operator_acts(self):
        self.agent.operate()
        self.work_on()


@dataclass
class Failure:
    host: str
    journal: str
    steps: list
    notes: list
    error: Exception
    seed: int | None = None
    recurs: bool = False

    @property
    def kind(self):
        is_violation = isinstance(self.error, Violation)
        return str(self.error).partition(":")[0] if is_violation else type(self.error).__name__

    def __str__(self):
        lines = [
            f"Seed {self.seed}: {self.kind}.",
            f"with Run({self.host!r}, {self.journal!r}) as run:",
        ]
        for step, note in zip(self.steps, self.notes, strict=True):
            lines.append(f"    {step}" + (f"  # {note}" if note else ""))
        if isinstance(self.error, Violation):
            lines.append(str(self.error))
        else:
            lines += traceback.format_exception(self.error, limit=-8)
        return "\n".join(lines + ["It did not recur when played again."] * (not self.recurs))

    def shortened(self):
        """Drops steps, and then their options, for as long as it fails in the same way."""
        best, size = self, max(1, len(self.steps) // 2)

        def fails(steps):
            nonlocal best
            failure = play(self.host, self.journal, steps)
            if failure and failure.kind == self.kind:
                best, failure.seed, failure.recurs = failure, self.seed, True
            return best is failure

        if not any(fails(self.steps) for _ in range(3)):
            return self
        while size:
            for end in range(len(best.steps) - 1, 0, -size):
                if end < len(best.steps):
                    fails(best.steps[: max(0, end - size)] + best.steps[end:])
            size //= 2
        for place in range(len(best.steps)):
            for key in [k for each in best.steps[place : place + 1] for k in each.options]:
                steps = [each._replace(options=dict(each.options)) for each in best.steps]
                if key != "amount" and place < len(steps) and steps[place].options.pop(key):
                    fails(steps)
        return best


def play(host, journal, steps):
    """The `Failure` that these steps end in, or None."""
    run = Run(host, journal)
    try:
        with run:
            for step in steps:
                getattr(run, step.name)(*step.args, **step.options)
    except Exception as error:
        return Failure(host, journal, run.steps, run.notes, error)
    return None


class _Over(BaseException):
    """Ends the search at once. Hypothesis would play a failure again, and a race may not recur."""


@dataclass
class Search:
    """Runs on one host and journal, until one fails, or the runs or the time are up."""

    host: str
    journal: str
    seed: int
    runs: int
    until: float = float("inf")
    topics: tuple = tuple(TOPICS)
    tally: Counter = field(default_factory=Counter)
    failure: Failure | None = None

    def __call__(self):
        settings = hypothesis.settings(
            max_examples=self.runs,
            stateful_step_count=_DISTURBANCES,
            phases=[Phase.generate],
            database=None,
            deadline=None,
            derandomize=False,
            verbosity=Verbosity.quiet,
            suppress_health_check=list(HealthCheck),
        )
        with suppress(_Over):
            start = hypothesis.seed(self.seed)(lambda: Simulation(self))
            run_state_machine_as_test(start, settings=settings)
        return self

    def check_time(self):
        if time.monotonic() > self.until:
            raise _Over

    def end(self, run):
        error = sys.exception()
        try:
            run.__exit__(None, error, None)
        except Exception as found:
            error = found
        self.tally += run.tally + Counter(runs=1, steps=len(run.steps))
        if isinstance(error, Exception) and not isinstance(error, HypothesisException):
            self.failure = Failure(self.host, self.journal, run.steps, run.notes, error, self.seed)
            raise _Over
