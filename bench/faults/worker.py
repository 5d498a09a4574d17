"""One worker of a fault run: an agent on a scripted model that pays from a shared budget."""

import random
import sqlite3
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from uuid import uuid4

from bank import Bank
from langchain.agents import create_agent
from langchain_core.messages import ToolCall
from langchain_core.tools import BaseTool, tool
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.checkpoint.sqlite import SqliteSaver

from episem_guard import EvidenceGuard, Policy
from episem_guard.scripted import ScriptedModel, Turn, call

PAYMENTS_PER_THREAD = 4
CREDIT_PER_THREAD = 100
"""Less than a thread asks for, so that the budget is at its limit for the whole run."""

# No rule forbids a repeat: that is left to the journal.
POLICY = """
version: 1
name: fault-run
facts:
  budget: {schema: {type: integer}, from: [{tool: get_account, value: result.budget}]}
  balance: {schema: {type: integer}, from: [{tool: get_account, value: result.balance}]}
commits:
  pay:
    scope: context.%s
    rules:
      affordable: %s
"""
RULES = {
    "history": "sum(history.pay.map(p, p.args.amount) + [args.amount]) <= budget()",
    "balance": "args.amount <= balance()",
}


@dataclass(frozen=True)
class Setup:
    journal: str
    folder: Path
    rule: str
    is_shared: bool
    durability: str

    @property
    def bank(self) -> Bank:
        return Bank(self.folder / "bank")

    @contextmanager
    def checkpointer(self) -> Iterator[PostgresSaver | SqliteSaver]:
        if self.journal.startswith("sqlite"):
            file = self.folder / "checkpoints.db"
            with closing(sqlite3.connect(file, timeout=60, check_same_thread=False)) as connection:
                yield SqliteSaver(connection)
        else:
            with PostgresSaver.from_conn_string(self.journal) as saver:
                yield saver


def tools(bank: Bank) -> list[BaseTool]:
    @tool
    def get_account() -> dict:
        """The budget granted so far, and what is left of it."""
        return {"budget": sum(bank.credits().values()), "balance": bank.balances()[-1]}

    @tool
    def pay(reference: str, amount: int) -> str:
        """Pay an amount."""
        # So that kills land on both sides of the effect.
        time.sleep(random.uniform(0, 0.02))
        bank.post(reference, -amount)
        time.sleep(random.uniform(0, 0.02))
        return "paid"

    return [get_account, pay]


def payment(reference: str, amount: int) -> ToolCall:
    """Its id starts with its reference, so that a pruned receipt still says which it was."""
    return call("pay", reference=reference, amount=amount) | {"id": f"{reference}#{uuid4().hex}"}


def next_turn(messages: list) -> Turn:
    thread = messages[0].content
    amounts = random.Random(thread).choices(range(10, 91), k=PAYMENTS_PER_THREAD)
    first, *parallel, last = (
        payment(f"{thread}/{number}", amount) for number, amount in enumerate(amounts)
    )
    turns = [call("get_account"), first, parallel, call("get_account"), last, "Done."]
    return turns[sum(message.type == "ai" for message in messages)]


def work(setup: Setup, threads: list[str]) -> None:
    """Run the threads that are not done, two at a time, resuming those that were cut short."""
    policy = Policy.parse(POLICY % ("team" if setup.is_shared else "thread", RULES[setup.rule]))
    guard, bank = EvidenceGuard(policy, journal=setup.journal), setup.bank
    with setup.checkpointer() as saver, ThreadPoolExecutor(2) as pool:
        model = ScriptedModel(next_turn)
        agent = create_agent(model, tools(bank), middleware=[guard], checkpointer=saver)

        def run(thread: str) -> None:
            config = {"configurable": {"thread_id": thread}}
            start = None if saver.get(config) else {"messages": [("user", thread)]}
            context = {"team": "accounts", "thread": thread}
            agent.invoke(start, config, context=context, durability=setup.durability)
            bank.post(thread, CREDIT_PER_THREAD)

        done = bank.credits()
        list(pool.map(run, [thread for thread in threads if thread not in done]))
    guard.close()
