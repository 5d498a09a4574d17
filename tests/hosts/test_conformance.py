"""What every host does alike with a commit."""

import asyncio
import time
from contextlib import suppress

import pytest
from pydantic import SecretStr

from tests.agent.test_telemetry import Traces
from tests.hosts.till import BY_HISTORY, CONFIRMING, POLICY, Till

BOTH = ("get_balance", "audit")
SIXTY = {"amount": 60}
APPROVE, REJECT = {"type": "approve"}, {"type": "reject", "message": "Not today."}


def endings(driver):
    return [(receipt.verdict, receipt.outcome) for receipt in driver.receipts()]


@pytest.mark.parametrize(
    ("amount", "omits", "ending", "said"),
    [
        (100, (), ("allow", "executed"), "paid"),
        (100.01, (), ("deny", "withheld"), "Broken rule: covered"),
        (1, BOTH, ("unknown", "withheld"), "Missing fact: balance()"),
        ("lots", (), ("deny", "withheld"), "valid_arguments"),
    ],
)
async def test_verdicts(host, amount, omits, ending, said):
    if amount == "lots" and getattr(host.kind, "validates_first", False):
        pytest.skip("the framework refuses this call before the guard sees it")
    driver = host(POLICY, (till := Till(omits)).tools())
    result = await driver.call("pay", {"amount": amount})
    assert endings(driver) == [ending]
    assert said in result.text
    assert bool(till.paid) is (result.status == "ran") is (ending[0] == "allow")


async def test_a_tool_that_the_policy_does_not_classify_is_withheld(host):
    def wire(amount: float) -> str:
        raise AssertionError

    result = await host(POLICY, [*Till().tools(), wire]).call("wire", SIXTY)
    assert (result.status, "does not classify" in result.text) == ("withheld", True)


async def test_the_models_own_read_is_evidence(host):
    driver = host(POLICY, (till := Till()).tools())
    assert "100" in (await driver.call("get_balance", {})).text
    await driver.call("pay", SIXTY)
    assert (till.reads, till.paid) == (["get_balance"], [60])
    assert not driver.receipts()[0].facts[0].recovered


async def test_an_omitted_fact_is_fetched_from_the_next_source(host):
    driver = host(POLICY, (till := Till(["get_balance"])).tools())
    await driver.call("pay", SIXTY)
    assert (till.reads, till.paid) == (["get_balance", "audit"], [60])
    assert driver.receipts()[0].facts[0].recovered


async def test_a_source_that_raises_withholds(host):
    driver = host(POLICY, (till := Till()).tools())
    till.on_read = lambda: 1 / 0
    await driver.call("pay", SIXTY)
    assert (till.paid, driver.receipts()[0].missing[0].reason) == ([], "failed")


async def test_the_model_can_be_told_to_fetch(host):
    driver = host(POLICY, (till := Till()).tools(), recovery="agent")
    assert "- get_balance {}" in (await driver.call("pay", SIXTY)).text
    await driver.call("get_balance", {})
    await driver.call("pay", SIXTY)
    assert (till.reads, till.paid) == (["get_balance"], [60])


async def test_a_call_that_is_withheld_again_is_told_that_nothing_changed(host):
    driver = host(POLICY, Till().tools())
    texts = [(await driver.call("pay", {"amount": n})).text for n in (200, 200, 300)]
    assert ["nothing has changed" in text for text in texts] == [False, True, False]


async def test_a_retry_gets_the_recorded_reply_on_any_worker(retrying, sqlite_url):
    driver = retrying(POLICY, (till := Till()).tools(), journal=sqlite_url)
    await driver.call("pay", {"amount": 1}, call_id="c1")
    await driver.restart()
    assert await driver.call("pay", {"amount": 1}, call_id="c1") == ("ran", "paid")
    assert till.paid == [1]
    await driver.call("pay", {"amount": 1}, call_id="c2")
    assert till.paid == [1, 1]


async def test_a_commit_that_raised_is_in_doubt_and_is_not_run_again(retrying):
    driver = retrying(POLICY, (till := Till()).tools())
    till.on_pay = lambda: 1 / 0
    with suppress(ZeroDivisionError):
        await driver.call("pay", SIXTY, call_id="c1")
    till.on_pay = lambda: None
    assert "in_doubt" in (await driver.call("pay", SIXTY, call_id="c1")).text
    assert (till.paid, endings(driver)) == ([], [("allow", "in_doubt")])
    assert driver.receipts()[0].error is not None


@pytest.mark.parametrize("policy", [POLICY, BY_HISTORY], ids=["balance", "history"])
async def test_parallel_calls_share_one_budget(host, policy, journal_url):
    driver = host(policy, (till := Till()).tools(), journal=journal_url)
    till.on_pay = lambda: time.sleep(0.02)
    await asyncio.gather(*(driver.call("pay", SIXTY, thread=thread) for thread in "abc"))
    assert till.paid == [60]
    assert sorted(verdict for verdict, _ in endings(driver)) == ["allow", "deny", "deny"]


async def paused(driver):
    result = await driver.call("pay", SIXTY, call_id="c1")
    assert (result.status, driver.receipts()) == ("paused", [])
    return result


async def test_an_approval_on_another_worker_runs_the_call_once(host, durable_url):
    driver = host(CONFIRMING, (till := Till()).tools(), journal=durable_url)
    assert "60" in (await paused(driver)).text
    await driver.restart()
    answer = APPROVE | {"reviewer": "on-call"}
    assert await driver.call("pay", SIXTY, call_id="c1", answer=answer) == ("ran", "paid")
    await driver.call("pay", SIXTY, call_id="c1")
    (receipt,) = driver.receipts()
    assert (till.paid, receipt.approval.decision) == ([60], "approve")
    assert receipt.approval.at is not None


async def test_an_answer_that_nobody_asked_for_approves_nothing(host):
    driver = host(CONFIRMING, (till := Till()).tools())
    result = await driver.call("pay", SIXTY, call_id="c1", answer=APPROVE)
    assert (result.status, till.paid) == ("paused", [])


async def test_the_facts_are_read_again_after_an_approval(host):
    driver = host(CONFIRMING, (till := Till()).tools())
    await paused(driver)
    till.balance = 10
    await driver.call("pay", SIXTY, call_id="c1", answer=APPROVE)
    assert (till.paid, endings(driver)) == ([], [("deny", "withheld")])


async def test_a_rejection_stands_and_its_receipt_holds_what_was_shown(host, journal_url):
    driver = host(POLICY, (till := Till(BOTH)).tools(), on_unknown="ask", journal=journal_url)
    assert "balance()" in (await paused(driver)).text
    till.omits = ()
    assert "rejected" in (await driver.call("pay", SIXTY, call_id="c1", answer=REJECT)).text
    await driver.call("pay", SIXTY, call_id="c1")
    (receipt,) = driver.receipts()
    assert (till.paid, receipt.approval.decision) == ([], "reject")
    assert [(gap.name, gap.reason) for gap in receipt.missing] == [("balance", "omitted")]


@pytest.mark.parametrize(("amount", "paid"), [(50, [50]), (500, [])])
async def test_an_edit_is_judged_afresh(host, amount, paid):
    if not getattr(host.kind, "edits", True):
        pytest.skip("this host's question is a yes or a no")
    driver = host(CONFIRMING, (till := Till()).tools())
    await paused(driver)
    edit = {"type": "edit", "edited_action": {"name": "pay", "args": {"amount": amount}}}
    result = await driver.call("pay", SIXTY, call_id="c1", answer=edit)
    assert (till.paid, "reviewer changed" in result.text) == (paid, True)


async def test_only_a_call_over_the_threshold_is_asked_about(host):
    confirm = "    confirm: {when: args.amount > 50.0, message_expression: QUESTION}\n"
    question = "\"'Pay %.2f of %.2f?'.format([args.amount, balance()])\""
    driver = host(POLICY + confirm.replace("QUESTION", question), Till().tools())
    assert (await driver.call("pay", {"amount": 10})).status == "ran"
    assert "Pay 60.00 of 90.00?" in (await driver.call("pay", SIXTY)).text


async def test_shadow_mode_runs_everything_and_records_its_verdicts(host):
    driver = host(CONFIRMING, (till := Till()).tools(), enforce=False)
    for _ in range(2):
        assert await driver.call("pay", SIXTY) == ("ran", "paid")
    assert (till.paid, endings(driver)) == ([60, 60], [("allow", "executed"), ("deny", "executed")])
    assert {receipt.mode for receipt in driver.receipts()} == {"shadow"}


async def test_a_commit_is_a_span_around_its_queries(host):
    traces = Traces()
    driver = host(POLICY, Till().tools(), tracer_provider=traces.provider)
    await driver.call("pay", SIXTY)
    commit, query = (traces.spans()[n] for n in ("episem.commit pay", "execute_tool get_balance"))
    (receipt,) = driver.receipts()
    assert query.parent.span_id == commit.context.span_id
    assert {
        "episem.outcome": "executed",
        "episem.receipt.id": receipt.id,
        "gen_ai.conversation.id": receipt.thread_id,
    }.items() <= dict(commit.attributes).items()


async def test_a_call_that_fails_validation_leaves_no_secret_in_a_receipt(host):
    def pay(amount: float, token: SecretStr) -> str:
        raise AssertionError

    driver = host("version: 2\nname: till\ncommits: {pay: {}}", [pay])
    result = await driver.call("pay", {"amount": "lots", "token": "hunter2222"})
    assert result.status != "ran"
    assert "hunter2222" not in repr(driver.receipts())
