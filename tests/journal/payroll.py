"""A small guarded agent on a scripted model, and a day of its work in a journal."""

import contextlib

from langchain.agents import create_agent
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

from episem_guard import EvidenceGuard, Policy
from episem_guard.scripted import ScriptedModel, call

POLICY = """
version: 1
name: payroll
facts:
  employee:
    of: {name: string}
    schema: {type: object}
    from:
      - {tool: get_employee, value: result}
      - {tool: get_contract, value: result}
  salary:
    description: The monthly salary in the contract.
    of: {name: string}
    schema: {type: number}
    sensitive: true
    from: [{tool: get_contract, value: result.salary}]
commits:
  pay:
    scope: context.company
    sensitive: [iban]
    let:
      person: employee(args.name)
    rules:
      employed: person.active && person.signed
      within_salary:
        require: args.amount <= salary(args.name)
        message: The amount is more than the salary.
      paid_once: "!history.pay.exists(p, p.args.name == args.name)"
"""
IBAN, SALARY = "XX00SECRET0001", 7654.25


class Payroll:
    def __init__(self, url, **options):
        self.guard = EvidenceGuard(Policy.parse(POLICY), journal=url, **options)
        self.paid = []
        self.during_payment = lambda: None

        @tool
        def get_employee(name: str) -> dict:
            """Look a person up."""
            return {"active": True}

        @tool
        def get_contract(name: str) -> dict:
            """Read a person's contract."""
            return {"signed": True} | ({} if name.startswith("new") else {"salary": SALARY})

        @tool
        def pay(name: str, amount: float, iban: str) -> str:
            """Pay a person."""
            self.paid.append(name)
            self.during_payment()
            if name == "unreachable":
                raise TimeoutError
            return "paid"

        def script(messages):
            return messages[0].additional_kwargs["call"] if len(messages) == 1 else "Done."

        self._agent = create_agent(
            ScriptedModel(script),
            [get_employee, get_contract, pay],
            middleware=[self.guard],
            checkpointer=InMemorySaver(),
        )

    def pay(self, thread, name, amount=100):
        """Returns what the model was told."""
        wanted = call("pay", name=name, amount=amount, iban=IBAN)
        return self._run(thread, {"messages": [{"role": "user", "content": "", "call": wanted}]})

    def answer(self, thread, decision):
        return self._run(thread, Command(resume={"decisions": [{"type": decision}]}))

    def _run(self, thread, given):
        config = {"configurable": {"thread_id": thread}}
        messages = self._agent.invoke(given, config, context={"company": "c-1"})["messages"]
        return messages[-2].content


def work_a_day(url):
    """Receipts of every kind, by the name of their thread."""
    payroll = Payroll(url, on_unknown="ask")
    payroll.pay("allowed", "E-1")
    payroll.pay("denied", "E-2", 9000)
    for thread, decision in (("approved", "approve"), ("rejected", "reject")):
        payroll.pay(thread, f"new-{thread}")
        payroll.answer(thread, decision)
    with contextlib.suppress(TimeoutError):
        payroll.pay("doubtful", "unreachable")
    payroll.pay("invalid", "E-3", "nan")
    payroll.pay("last", "E-4")
    receipts = {receipt.thread_id: receipt for receipt in payroll.guard.receipts()}
    payroll.guard.close()
    return receipts
