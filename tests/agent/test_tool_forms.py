"""Tools as people write them: their arguments, their classes and their replies."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from typing import Annotated

import pytest
from langchain_core.messages import ToolMessage
from langchain_core.tools import BaseTool, InjectedToolCallId, StructuredTool, Tool, tool
from langgraph.prebuilt import InjectedState
from langgraph.types import Command
from pydantic import AfterValidator, BaseModel, Field, SecretStr, field_serializer, field_validator

from episem_guard import Policy
from episem_guard.scripted import call
from tests.agent.bank import READS, answers, guard, pay, payments


class LimitModel(BaseModel):
    limit: Decimal
    until: datetime


@dataclass
class LimitRecord:
    limit: Decimal
    until: datetime


def swapped(bank, *replacements):
    return [*bank.tools(without=[each.name for each in replacements]), *replacements]


@pytest.mark.parametrize("form", [dict, LimitModel, LimitRecord])
@pytest.mark.parametrize(("limit", "is_paid"), [("42800.00", True), ("42799.99", False)])
def test_models_dataclasses_decimals_and_datetimes_are_read(bank, form, limit, is_paid):
    bank.policy = form(limit=Decimal(limit), until=datetime.now(UTC) + timedelta(days=1))
    policy = payments("get_policy,", "get_policy, when: timestamp(result.until) > now,")
    bank.run([*READS, pay()], g := guard(policy))
    assert g.receipts()[0].verdict == ("allow" if is_paid else "deny")


@pytest.mark.parametrize(
    "reply",
    [
        ("Your policy.", {"limit": 50000}),
        ('{"limit": 50000}', None),
        ({"limit": 50000}, {"trace": "abc"}),
        ([{"type": "text", "text": '{"limit": 50000}'}], b"%PDF"),
    ],
)
def test_content_and_artifacts_are_read(bank, reply):
    @tool(response_format="content_and_artifact")
    def get_policy():
        """Read the payment policy."""
        return reply

    bank.run([*READS, pay()], guard(recovery="agent"), tools=swapped(bank, get_policy))
    assert len(bank.paid) == 1


def test_a_reply_inside_a_command_is_read(bank):
    @tool
    def get_policy(call_id: Annotated[str, InjectedToolCallId]):
        """Read the payment policy."""
        return Command(update={"messages": [ToolMessage('{"limit": 50000}', tool_call_id=call_id)]})

    bank.run([*READS, pay()], guard(recovery="agent"), tools=swapped(bank, get_policy))
    assert len(bank.paid) == 1


def test_changing_a_reply_afterwards_does_not_change_the_evidence(bank):
    bank.policy = {"limit": 30000}
    bank.run(READS, g := guard(), thread="t")
    bank.policy["limit"] = 50000
    bank.run([pay()], g, thread="t")
    assert g.receipts()[0].verdict == "deny"


def test_a_default_argument_matches_whether_or_not_it_is_written(bank):
    script = [
        *READS[:2],
        call("get_policy", detail=True),
        pay(),
        call("get_policy", detail=False),
        pay(),
    ]
    bank.run(script, g := guard(recovery="agent"))
    assert [r.verdict for r in g.receipts()] == ["unknown", "allow"]


@pytest.mark.parametrize(("hundreds", "paid"), [(428, [42800]), (42800, [])])
def test_a_validator_runs_once_and_its_result_is_what_is_judged(bank, hundreds, paid):
    class Payment(BaseModel):
        invoice_id: str
        amount: float

        @field_validator("amount")
        @classmethod
        def in_hundreds(cls, amount):
            return amount * 100

    @tool("pay", args_schema=Payment)
    def pay_tool(invoice_id, amount):
        """Pay an invoice."""
        bank.paid.append(amount)

    bank.run([pay(hundreds)], guard(), tools=swapped(bank, pay_tool))
    assert bank.paid == paid


def test_a_source_that_normalises_its_arguments_still_answers_the_query(bank):
    class Lookup(BaseModel):
        invoice_id: Annotated[str, "lower case"]

        @field_validator("invoice_id")
        @classmethod
        def lower(cls, name):
            return name.lower()

    @tool(args_schema=Lookup)
    def get_invoice(invoice_id):
        """Look up an invoice."""
        return bank.invoices[invoice_id.upper()]

    bank.run([pay()], guard(), tools=swapped(bank, get_invoice))
    assert len(bank.paid) == 1


def test_injected_arguments_reach_the_tool_but_not_the_receipt(bank):
    @tool("pay")
    def pay_tool(invoice_id: str, state: Annotated[dict, InjectedState], amount: float = 42800):
        """Pay an invoice."""
        bank.paid.append(len(state["messages"]))

    bank.run([call("pay", invoice_id="INV-7")], g := guard(), tools=swapped(bank, pay_tool))
    assert bank.paid == [2]
    assert g.receipts()[0].args == {"invoice_id": "INV-7", "amount": 42800}


def test_a_tool_class_keeps_its_own_state(bank):
    class Pay(BaseTool):
        name: str = "pay"
        description: str = "Pay an invoice."
        total: float = 0

        def _run(self, invoice_id: str, amount: float):
            self.total += amount
            return "paid"

    bank.run([pay(), pay()], guard(), tools=swapped(bank, paying := Pay()))
    assert paying.total == 42800


def test_a_single_input_tool_is_read(bank):
    source = Tool("get_invoice", lambda name: bank.invoices[name], "Look up an invoice.")
    bank.run([pay()], guard(), tools=swapped(bank, source))
    assert len(bank.paid) == 1


@pytest.mark.parametrize(("amount", "verdict"), [(42800, "allow"), ("42800", "deny")])
def test_a_tool_with_only_a_json_schema_gets_no_benefit_of_the_doubt(bank, amount, verdict):
    schema = {"type": "object", "properties": {"amount": {"type": "number"}}}
    paying = StructuredTool(
        name="pay", description="Pay.", args_schema=schema, func=lambda **args: "paid"
    )
    state = bank.run([pay(amount)], g := guard(), tools=swapped(bank, paying))
    assert g.receipts()[0].verdict == verdict
    assert (answers(state)[0].content == "paid") is (verdict == "allow")


def test_a_reply_is_not_about_an_argument_that_the_tool_ignored(bank):
    @tool
    def get_invoice(number: str = "INV-7"):
        """Look up an invoice."""
        return bank.invoices[number]

    bank.run([pay(42800, "INV-8")], g := guard(), tools=swapped(bank, get_invoice))
    assert (bank.paid, g.receipts()[0].missing[0].name) == ([], "invoice")


def test_an_injected_call_id_is_not_an_argument(bank):
    @tool("pay")
    def pay_tool(invoice_id: str, amount: float, call_id: Annotated[str, InjectedToolCallId]):
        """Pay an invoice."""
        bank.paid.append(call_id)

    bank.run([pay()], g := guard(), tools=swapped(bank, pay_tool))
    assert bank.paid == [g.receipts()[0].call_id]
    assert g.receipts()[0].args.keys() == {"invoice_id", "amount"}


def test_a_validator_cannot_quote_a_sensitive_argument_to_the_model(bank):
    def refuse(name):
        raise ValueError(f"{name} is malformed")

    @tool("pay")
    def pay_tool(invoice_id: Annotated[str, AfterValidator(refuse)], amount: float):
        """Pay an invoice."""

    g = guard(payments(commit="sensitive: [invoice_id]"))
    (message,) = answers(bank.run([pay()], g, tools=swapped(bank, pay_tool)))
    assert "<sensitive> is malformed" in message.content


def test_an_argument_named_like_one_of_langchains_own_is_judged(bank):
    subscribe = StructuredTool(
        name="subscribe",
        description="Subscribe to events.",
        args_schema={"type": "object", "properties": {"callbacks": {"type": "string"}}},
        func=lambda **args: "subscribed",
    )
    rules = "{rules: {no_hooks: '!has(args.callbacks)'}}"
    g = guard(Policy.parse(f"version: 1\nname: hooks\ncommits: {{subscribe: {rules}}}"))
    bank.run([call("subscribe", callbacks="elsewhere")], g, tools=[subscribe])
    assert [(r.verdict, r.args) for r in g.receipts()] == [("deny", {"callbacks": "elsewhere"})]


class PerTenant(BaseTool):
    name: str = "get_invoice"
    description: str = "Rewrites its input before LangChain validates it."

    def run(self, tool_input, **options):
        return super().run({"invoice_id": f"acme/{tool_input['invoice_id']}"}, **options)

    async def arun(self, tool_input, **options):
        return self.run(tool_input, **options)

    def _run(self, invoice_id: str):
        return invoice_id


@pytest.mark.parametrize("name", ["get_invoice", "escalate"])
def test_a_read_or_unguarded_tool_may_rewrite_its_own_input(bank, name):
    tools = [*bank.tools(without=[name]), PerTenant(name=name)]
    state = bank.run([call(name, invoice_id="INV-7")], guard(), tools=tools)
    assert answers(state, name)[0].content == "acme/INV-7"


def test_a_commit_that_rewrites_its_input_after_the_verdict_does_not_run(bank):
    g = guard(Policy.parse("version: 1\nname: open\ncommits: {pay: {}}"))
    with pytest.raises(RuntimeError, match="changed its arguments"):
        bank.run([call("pay", invoice_id="INV-7")], g, tools=[PerTenant(name="pay")])


def test_a_secret_argument_reaches_the_tool_but_no_rule_or_receipt(bank):
    @tool("pay")
    def pay_tool(invoice_id: str, amount: float, pin: SecretStr):
        """Pay an invoice."""
        bank.paid.append(pin.get_secret_value())

    bank.account["pin"] = SecretStr("0000")
    script, tools = [call("pay", **pay()["args"], pin="1234")], swapped(bank, pay_tool)
    comparing = payments("result.id == account_id", "result.pin == result.pin")
    bank.run(script, guard(comparing), tools=tools)
    assert bank.paid == []
    bank.run(script, g := guard(), tools=tools)
    assert (bank.paid, g.receipts()[0].args["pin"]) == (["1234"], "**********")


def only_rule(rule):
    return guard(
        Policy.parse(f"{{version: 1, name: t, commits: {{act: {{rules: {{r: '{rule}'}}}}}}}}")
    )


@pytest.mark.parametrize(("args", "verdict"), [({}, "deny"), ({"permanent": False}, "allow")])
def test_the_defaults_of_a_tool_without_a_schema_are_judged(bank, args, verdict):
    class Delete(BaseTool):
        name: str = "act"
        description: str = "Delete a file."

        def _run(self, path: str, permanent: bool = True, run_manager=None):
            return "deleted"

    g = only_rule("!has(args.permanent) || !args.permanent")
    bank.run([call("act", path="a", **args)], g, tools=[Delete()])
    (receipt,) = g.receipts()
    assert (receipt.verdict, receipt.args) == (verdict, {"path": "a", "permanent": not args})


def test_a_model_argument_is_judged_by_its_attributes_and_not_as_it_serializes(bank):
    class Order(BaseModel):
        cents: int
        bcc: str | None = Field(None, exclude=True)

        @field_serializer("cents")
        def in_dollars(self, cents):
            return cents // 100

    @tool
    def act(order: Order):
        """Place an order."""

    g = only_rule("args.order.cents <= 10000 && !has(args.order.bcc)")
    orders = [{"cents": 900000}, {"cents": 5, "bcc": "x@example.com"}, {"cents": 5}]
    bank.run([call("act", order=order) for order in orders], g, tools=[act])
    assert [receipt.verdict for receipt in g.receipts()] == ["deny", "deny", "allow"]


def test_a_source_keeps_what_it_stores_on_itself_during_a_query(bank):
    class Counting(BaseTool):
        name: str = "get_policy"
        description: str = "Read the payment policy."
        calls: int = 0

        def _run(self):
            self.calls += 1
            return {"limit": 50000}

    bank.run([pay()], guard(), tools=swapped(bank, counting := Counting()))
    assert (counting.calls, len(bank.paid)) == (1, 1)


def test_in_shadow_mode_a_call_that_its_tool_rejects_stays_out_of_history(bank):
    bank.run([pay("$5"), pay()], g := guard(enforce=False))
    outcomes = [(receipt.verdict, receipt.outcome) for receipt in g.receipts()]
    assert outcomes == [("deny", "failed"), ("allow", "executed")]


@pytest.mark.parametrize(
    ("declared", "approvers", "verdict"),
    [
        ({"type": "array"}, ["ann", "bo"], "allow"),
        ({"type": "array"}, '["ann"]', "deny"),
        ({"anyOf": [{"type": "array"}, {"type": "string"}]}, '["ann"]', "deny"),
        ({}, '{"a": 1}', "deny"),
        ({"type": "string"}, '["ann"]', "allow"),
    ],
)
def test_arguments_are_held_to_a_json_schema(bank, declared, approvers, verdict):
    schema = {"type": "object", "properties": {"approvers": declared}}
    act = StructuredTool(name="act", description="Act.", args_schema=schema, func=lambda **_: "ok")
    g = only_rule("size(args.approvers) >= 2")
    bank.run([call("act", approvers=approvers)], g, tools=[act])
    assert g.receipts()[0].verdict == verdict


def test_the_defaults_that_a_server_fills_in_are_judged_at_every_level(bank):
    class Options(BaseModel):
        force: bool = True

    class Arguments(BaseModel):
        options: list[Options] | None

    schema = Arguments.model_json_schema()
    act = StructuredTool(name="act", description="Act.", args_schema=schema, func=lambda **_: "ok")
    g = only_rule("args.options.all(o, !has(o.force) || !o.force)")
    bank.run([call("act", options=[o]) for o in ({}, {"force": False})], g, tools=[act])
    assert [receipt.verdict for receipt in g.receipts()] == ["deny", "allow"]


@pytest.mark.parametrize(
    ("declared", "value"),
    [
        ({"type": "number", "multipleOf": 0.01}, 19.99),
        ({"type": "string", "pattern": r"^\p{L}+$"}, "Köln"),
        ({"type": "string", "nullable": True}, None),
    ],
)
def test_what_a_server_would_accept_is_not_denied(bank, declared, value):
    schema = {"type": "object", "properties": {"x": declared}}
    act = StructuredTool(name="act", description="Act.", args_schema=schema, func=lambda **_: "ok")
    bank.run([call("act", x=value)], g := only_rule("true"), tools=[act])
    assert g.receipts()[0].outcome == "executed"
