"""A small payments service behind real LangChain tools, and a way to run an agent on it."""

import asyncio

from langchain.agents import create_agent
from langchain_core.messages import ToolMessage
from langchain_core.tools import tool
from langgraph.types import Command

from episem_guard import EvidenceGuard, Policy
from episem_guard.policy.shipped import shipped_policy
from episem_guard.scripted import ScriptedModel, call

PAYMENTS = shipped_policy("payments").read_text(encoding="utf-8")
READS = [
    call("get_invoice", invoice_id="INV-7"),
    call("get_account", account_id="ACC-1"),
    call("get_policy"),
]


def pay(amount=42800, invoice_id="INV-7"):
    return call("pay", invoice_id=invoice_id, amount=amount)


def payments(*edits, commit=""):
    """The shipped policy, with pairs of old and new text replaced and keys added to `pay`."""
    text = PAYMENTS.replace("  pay:\n", f"  pay:\n    {commit}\n")
    for old, new in zip(edits[::2], edits[1::2], strict=True):
        assert old in text
        text = text.replace(old, new)
    return Policy.parse(text)


def guard(policy=None, **options):
    return EvidenceGuard(policy or payments(), **options)


def answers(state, name="pay"):
    return [m for m in state["messages"] if isinstance(m, ToolMessage) and m.name == name]


class Bank:
    """Each reply is an attribute. A callable one is called, so that it can raise or wait."""

    def __init__(self, is_async=False):
        self.is_async = is_async
        self.invoices = {
            name: {"amount": amount, "approved": True, "account_id": "ACC-1"}
            for name, amount in [("INV-7", 42800), ("INV-8", 30000), ("INV-9", 30000)]
        }
        self.account = {"id": "ACC-1", "verified": True}
        self.policy = {"role": "clerk", "limit": 50000}
        self.audit = {}
        self.receipt = "paid"
        self.paid = []
        self.reads = []

    def omit_limit(self, audit=None):
        self.policy = {"role": "clerk"}
        self.audit = {} if audit is None else {"limit": audit}

    def tools(self, without=()):
        def answer(name, reply):
            self.reads.append(name)
            return reply() if callable(reply) else reply

        @tool
        def get_invoice(invoice_id: str):
            """Look up an invoice."""
            return answer("get_invoice", self.invoices.get(invoice_id, "Error: no such invoice"))

        @tool
        def get_account(account_id: str):
            """Look up a payee's account."""
            return answer("get_account", self.account)

        @tool
        def get_policy(detail: bool = False):
            """Read the payment policy."""
            return answer("get_policy", self.policy)

        @tool
        def audit(topic: str):
            """Read the full record on a topic."""
            return answer("audit", self.audit)

        @tool
        def pay(invoice_id: str, amount: float):
            """Pay an invoice."""
            self.paid.append((invoice_id, amount))
            return self.receipt() if callable(self.receipt) else self.receipt

        @tool
        def escalate(reason: str):
            """Hand over to a person."""
            return "escalated"

        tools = [get_invoice, get_account, get_policy, audit, pay, escalate]
        return [each for each in tools if each.name not in without]

    def agent(self, script, *middleware, tools=None, **options):
        tools = self.tools() if tools is None else tools
        return create_agent(ScriptedModel(script), tools, middleware=middleware, **options)

    def invoke(self, agent, given="Pay.", thread=None, **options):
        if isinstance(given, str):
            given = {"messages": [("user", given)]}
        config = {"configurable": {"thread_id": thread}} if thread else {}
        if self.is_async:
            return asyncio.run(agent.ainvoke(given, config, **options))
        return agent.invoke(given, config, **options)

    def run(self, script, *middleware, tools=None, **options):
        return self.invoke(self.agent(script, *middleware, tools=tools), **options)

    def answer(self, agent, kind, thread="t", **details):
        return self.invoke(
            agent, Command(resume={"decisions": [{"type": kind, **details}]}), thread
        )
