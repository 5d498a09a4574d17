"""The state machine that chooses the steps of a run, from its seed.

Steps chosen evenly would seldom meet. So each run dwells on one or two topics. The agent acts out
short stories on them, and the machine's rules disturb it between any two lines, or in one.
"""

from itertools import count
from random import Random

from tests.simulation import faults
from tests.simulation.model import ACCOUNTS, BANNED, READS
from tests.simulation.workers import CALLER, WORKERS

TOPICS = {
    "budget": ["pay renamed", "memo", "budget", "rule renamed", "ping"],
    "review": ["confirm", "confirm", "memo", "rule renamed", "caller"],
    "yes": ["user confirms", "confirm", "memo", "rule renamed", "caller", "words"],
    "login": ["logins", "fact renamed", "result", "read limit", "ping"],
    "orders": ["read limit", "result"],
    "said": ["words", "ping"],
    "consent": ["words", "fact renamed", "fact renamed", "cancel changes nothing"],
    "claim": ["words", "ping"],
    "draft": ["ping"],
    "note": ["ping"],
}
"""Each with the switches that its deploys flip."""
_NEED_WORDS = {"consent", "claim", "said"}
_SWITCHED_ON = {"yes": "user confirms", "orders": "read limit"}
_WEIGHTS = {"budget": 2, "review": 3, "yes": 3, "login": 2}
_ASK = "The application asks the user."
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
                large = pay(65, 70)
                return [large, pick(large, large, pay(10, 65))]
            case "yes":
                first, second = pay(10, 20, 65), pay(15, 25)
                reply = pick("Yes", "Yes", "Yes", "Yes", "Yes, but not today", "No.")
                asked = [first, *pick([], [second]), _ASK, *pick(*[[]] * 5, [second], ["Hmm."])]
                return [*asked, reply, *pick(*[[]] * 5, ["Hmm."]), first, pick(first, second)]
            case "orders":
                return [("log_in", {"user": user}), *[("get_order", {"order": order})] * 3]
            case "said":
                named = pick(order, order, order, f"{order}2")
                ship = "ship", {"order": order}
                start = pick([], [], ["Stop.", "Hmm."])
                return [*start, f"Ship {named}.", pick(ship, "Hmm.", "Stop."), ship]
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
        waiting, run = self.waiting(), self.run
        if waiting and self.chance(0.6):
            self.answer(waiting, options)
        elif run.model.calls and self.chance(0.1):
            self.retry(fault)
        elif (wish := self.wish()) == _ASK:
            run.ask(self.thread(), **options)
        elif isinstance(wish, str):
            thread = self.thread()
            if wish == "Yes" and self.chance(0.15):
                payment = "pay", {"account": self.account(), "amount": 15}
                options["meanwhile"] = self.new_call(payment, thread)
            run.speak(thread, wish, **options)
        else:
            other = "rival" if wish[0] == "pay" and self.chance(0.1) else None
            run.call(*self.new_call(wish), approved=self.chance(0.03), by=other, **options)

    def waiting(self):
        calls = list(self.run.model.calls.values())[-4:]
        return next((c for c in calls[::-1] if c.question and self.run.workers.can_answer(c)), None)

    def answer(self, call, options):
        def decision():
            return self.pick("approve", "approve", "approve", "reject", self.pick(5, 75, 500))

        run, by = self.run, {"by": CALLER} if self.chance(0.1) else {}
        if self.chance(0.55):
            run.answer(call.id, decision(), twice=self.chance(0.1), **by, **options)
            return
        if self.chance(0.8):
            run.look(worker=self.worker())
        decisions = [decision() for _ in range(self.pick(1, 1, 1, 2))]
        run.review(call.id, *decisions, **by, worker=self.worker())
        if self.chance(0.5):
            run.retry(call.id, **options)
        elif self.chance(0.5):
            # The answer lies in the inbox until the model makes the call anew.
            self.pick(self.operate, self.deploy)()
            self.deploy()
            sent = {name: call.args[name] for name in ("account", "amount")}
            run.call(*self.new_call(("pay", sent), call.thread), **options)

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
            "yes": self.pick(balance, payee, payee),
            "login": ("session", self.chance(0.8)),
            "note": ("note",),
        }
        self.run.change(*facts.get(self.pick(*self.topics), balance))

    def deploy(self):
        switch = self.pick(*TOPICS[self.pick(*self.topics)])
        self.run.deploy(switch, reload=self.chance(0.25))
        if switch == "pay renamed" and self.chance(0.5):
            self.run.accept_rename()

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


class Machine(Agent):
    """Each rule is a disturbance, after which the agent works on."""

    def work_on(self):
        for _ in range(self.pick(1, 1, 2, 3)):
            self.work()

    def work_under(self, fault):
        (self.together if self.chance(0.1) else self.work)(fault)
        if self.chance(0.25):
            self.pick(self.operate, self.operate, self.deploy)()
        if self.chance(0.4):
            self.retry()

    def the_journal_is_away(self):
        kind = self.pick("away", "blip", "reply lost")
        self.work_under(f"{kind} {self.pick(0, 0, 1, 1, 2, 3, 4, 5)}")

    def a_worker_dies(self):
        kind = self.pick("dies before", "dies after")
        self.work_under(f"{kind} {self.pick(0, 1, 1, 2, 2, 3, 4, 5, 6)}")

    def a_caller_hangs_up(self):
        self.work_under(f"hangs up {self.pick(0, 1, 2, 3, 'in tool')}")

    def a_source_omits_or_fails(self):
        self.work_under(self.pick(*faults.OF_SOURCES, "first source fails"))

    def a_tool_fails(self):
        self.work_under(self.pick(*faults.OF_COMMITS))
        if self.chance(0.3):
            self.run.settle()

    def the_clock_steps(self):
        if self.chance(0.5):
            self.change()
        self.run.clock(self.pick(1, 1, 2, 4, -1))

    def rules(self):
        faulty = [self.the_journal_is_away, self.a_worker_dies, self.a_caller_hangs_up]
        faulty += [self.a_source_omits_or_fails, self.a_tool_fails]
        others = [self.together, self.change, self.the_clock_steps, self.deploy, self.operate]
        return faulty + others * 2


def drive(run, seed, topics=TOPICS):
    """Take the steps of one run. It uses only some of the rules, so that rare pairs meet."""
    random = Random(f"{run.host} {run.journal} {seed}")
    usable = [t for t in topics if not (run.workers.is_remote and t in _NEED_WORDS)] or [*TOPICS]
    weights = [_WEIGHTS.get(topic, 1) for topic in usable]
    machine = Machine(run, random, random.choices(usable, weights, k=random.choice([1, 1, 2])))
    if {"review", "yes"} & set(machine.topics) and machine.chance(0.5):
        # A question that holds a secret is dropped once it ends, which would hide a second use.
        run.deploy("card unmarked")
    for topic in dict.fromkeys(machine.topics):
        if switch := _SWITCHED_ON.get(topic) or machine.pick(None, None, *TOPICS[topic]):
            run.deploy(switch)
    if {"review", "yes"} & set(machine.topics) and machine.chance(0.3):
        run.deploy("caller")
    rules = random.sample(machine.rules(), machine.pick(2, 4, 8, 15))
    machine.work_on()
    for _ in range(_DISTURBANCES):
        machine.pick(*rules)()
        machine.work_on()
