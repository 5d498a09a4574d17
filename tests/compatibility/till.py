"""Work that a release leaves half done, for the next one to go on with. The model is scripted.

`python tests/compatibility/till.py URL` leaves it in an empty journal, for a new sample.
"""

import sys
from contextlib import closing, suppress

from langchain.agents import create_agent
from langchain_core.messages import HumanMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

from episem_guard import EvidenceGuard, Guard, Policy
from episem_guard.scripted import ScriptedModel

POLICY = """
version: 2
name: till
facts:
  customer:
    schema: {type: string}
    keep: first
    from: [{tool: log_in, match: subset, when: "true", value: result.user}]
  agreed:
    schema: {type: boolean}
    from: [{user: last, when: "result == 'Yes'", value: "true"}]
commits:
  pay:
    scope: "'till'"
    rules: {budget: "sum(history.pay.map(p, p.args.amount) + [args.amount]) <= 100"}
  close:
    rules: {own: args.user == customer()}
  cancel:
    rules: {agreed: agreed()}
  refund:
    sensitive: [card]
    confirm: {message: Is it in order?}
"""
CARD = "4111222233334444"
REFUND = {"amount": 900, "card": CARD}
ASKED = ("approve", "reject", "edit", "inbox", "done")


class Till:
    """A `Guard`. Each thread's id starts with the name of the class."""

    def __init__(self, url, saver=None):
        self.ran = []

        def log_in(name: str) -> dict:
            """Log in."""
            return {"user": name}

        def pay(amount: int) -> str:
            """Pay."""
            self.ran.append(amount)
            if amount == 13:
                raise TimeoutError
            return "paid"

        def close(user: str) -> str:
            """Close an account."""
            self.ran.append(user)
            return "closed"

        def cancel(order: str) -> str:
            """Cancel an order."""
            self.ran.append(order)
            return "cancelled"

        def refund(amount: int, card: str) -> str:
            """Refund."""
            self.ran.append(amount)
            return "refunded"

        self._build(url, [log_in, pay, close, cancel, refund], saver)

    def _build(self, url, tools, saver):
        self.guard = Guard(Policy.parse(POLICY), tools=tools, journal=url)

    def thread(self, name):
        return f"{type(self).__name__}-{name}"

    def call(self, thread, call_id, tool, args, said=None):
        chat = self.guard.conversation(self.thread(thread))
        if said:
            chat.hear(said)
        return chat.call(tool, args, call_id=call_id).message

    def resume(self, thread, call_id, tool, args, answer=None):
        chat = self.guard.conversation(self.thread(thread))
        return chat.call(tool, args, call_id=call_id, answer=answer).message

    def close(self):
        self.guard.close()


class _Model(ScriptedModel):
    """A message has the same id on every run, so that its calls have the same keys."""

    def _generate(self, messages, *args, **options):
        result = super()._generate(messages, *args, **options)
        result.generations[0].message.id = f"ai-{len(messages)}"
        return result


class Agent(Till):
    """An agent with an `EvidenceGuard`."""

    def _build(self, url, tools, saver):
        self.guard, self._calls = EvidenceGuard(Policy.parse(POLICY), journal=url), []
        model = _Model(lambda _: self._calls.pop() if self._calls else "Done.")
        self._agent = create_agent(model, tools, middleware=[self.guard], checkpointer=saver)

    def call(self, thread, call_id, tool, args, said=None):
        self._calls.append({"name": tool, "args": args, "id": call_id})
        return self._run(thread, {"messages": [HumanMessage(said, id=call_id)] if said else []})

    def resume(self, thread, call_id, tool, args, answer=None):
        return self._run(thread, answer and Command(resume={"decisions": [answer]}))

    def _run(self, thread, given):
        state = self._agent.invoke(given, {"configurable": {"thread_id": self.thread(thread)}})
        return "waiting" if "__interrupt__" in state else state["messages"][-2].text


def leave_work(host, url, saver=None):
    with closing(host(url, saver)) as till:
        till.call("paid", "1", "pay", {"amount": 20})
        with suppress(TimeoutError):
            till.call("doubt", "1", "pay", {"amount": 13})
        till.call("login", "1", "log_in", {"name": "u_1"})
        till.call("yes", "1", "log_in", {"name": "u_1"}, said="Yes")
        till.call("spent", "1", "cancel", {"order": "A-1"}, said="Yes")
        for thread in ASKED:
            till.call(thread, "1", "refund", REFUND)
        till.resume("done", "1", "refund", REFUND, {"type": "approve"})
        assert till.ran == [20, 13, "A-1", 900], till.ran


if __name__ == "__main__":
    for each in (Till, Agent):
        leave_work(each, sys.argv[1], InMemorySaver())
