"""A caller may hang up at any step. No scope stays locked, and the receipt says what happened."""

import asyncio
import threading

import anyio
import pytest

from tests.hosts.drivers import skip_unless_it_retries
from tests.hosts.till import POLICY, Till

SIXTY = {"amount": 60}


class Pause:
    """Holds up the first thread that calls it, until the test lets it go."""

    def __init__(self):
        self.reached, self.over = threading.Event(), threading.Event()

    def __call__(self):
        if not self.reached.is_set():
            self.reached.set()
            assert self.over.wait(30)


async def until(condition):
    async with asyncio.timeout(30):
        while not condition():  # noqa: ASYNC110
            await asyncio.sleep(0.002)


async def hang_up(call, when):
    """As Starlette does it: anyio cancels again at every `await`."""
    async with anyio.create_task_group() as group:
        group.start_soon(call)
        await when()
        group.cancel_scope.cancel()
    # A host that is reached by message hears of it a little later.
    await asyncio.sleep(0.05)


def outcomes(driver):
    return [receipt.outcome for receipt in driver.receipts()]


def pause_journal(driver, step, pause, monkeypatch):
    claim = type(driver.journal).claim

    def paused(work):
        return lambda *arguments: (pause(), work(*arguments))[1]

    def claiming(journal, wanted):
        hold = (paused(claim) if step == "claim" else claim)(journal, wanted)
        if hold is not None and step != "claim" and not hasattr(pause, "is_set_up"):
            pause.is_set_up = True
            monkeypatch.setattr(type(hold), step, paused(getattr(type(hold), step)))
        return hold

    monkeypatch.setattr(type(driver.journal), "claim", claiming)


@pytest.mark.parametrize(
    ("step", "outcome"),
    [
        ("claim", "withheld"),
        ("query", "withheld"),
        ("begin", "failed"),
        ("tool", "executed"),
        ("finish", "executed"),
    ],
)
async def test_a_cancel_at_each_step(async_host, durable_url, monkeypatch, caplog, step, outcome):
    driver, pause = async_host(POLICY, (till := Till()).tools(), journal=durable_url), Pause()
    if step == "query":
        till.on_read = pause
    elif step == "tool":
        till.on_pay = pause
    else:
        pause_journal(driver, step, pause, monkeypatch)
    asyncio.get_running_loop().call_later(20, pause.over.set)
    hanging_up = asyncio.create_task(
        hang_up(lambda: driver.call("pay", SIXTY, thread="a"), lambda: until(pause.reached.is_set))
    )
    await until(pause.reached.is_set)
    await asyncio.wait([hanging_up], timeout=0.5)
    second = asyncio.create_task(driver.call("pay", SIXTY, thread="b"))
    await asyncio.sleep(0.1)
    pause.over.set()
    await asyncio.gather(hanging_up, second)
    if step == "tool" and getattr(driver, "is_remote", False):
        # The server was told to stop, and nobody knows whether it did.
        assert outcomes(driver)[0] == "in_doubt"
        return
    assert outcomes(driver) == [outcome, "withheld" if outcome == "executed" else "executed"]
    assert till.paid == [60]
    assert "timeout" not in caplog.text


async def test_a_cancel_in_the_queue_leaves_a_receipt(async_host):
    driver, pause = async_host(POLICY, (till := Till()).tools()), Pause()
    till.on_pay = pause
    first = asyncio.create_task(driver.call("pay", {"amount": 1}, thread="a"))
    await until(pause.reached.is_set)
    queues = driver.guard._shared.queues._waiting
    await hang_up(
        lambda: driver.call("pay", {"amount": 2}, thread="b"),
        lambda: until(lambda: any(len(queue) > 1 for queue in list(queues.values()))),
    )
    pause.over.set()
    await first
    await driver.call("pay", {"amount": 3}, thread="c")
    assert (till.paid, outcomes(driver)) == ([1, 3], ["executed", "withheld", "executed"])


async def test_a_cancel_at_any_turn_of_the_loop(async_host):
    """With async tools and the journal in memory, each turn is a place to be cancelled at."""
    begun, ended = [], []

    async def get_balance() -> dict:
        await asyncio.sleep(0)
        return {"balance": 10**6}

    async def pay(amount: float) -> str:
        begun.append(amount)
        await asyncio.sleep(0)
        ended.append(amount)
        return "paid"

    async def turns(count):
        for _ in range(count):
            await asyncio.sleep(0)

    driver = async_host(POLICY, [get_balance, pay], lock_timeout=5)
    count = 0
    while len(ended) < 3:
        count += 1 + count // 100
        async with anyio.create_task_group() as group:
            group.start_soon(lambda n=count: driver.call("pay", {"amount": n}, thread=str(n)))
            await turns(count)
            group.cancel_scope.cancel()
    assert (await driver.call("pay", {"amount": 0}, thread="last")).status == "ran"
    await until(lambda: not driver.guard._shared.queues._waiting)
    by_amount = {receipt.args["amount"]: receipt.outcome for receipt in driver.receipts()}
    may_have_run = {n for n, outcome in by_amount.items() if outcome in ("executed", "in_doubt")}
    assert {n for n, outcome in by_amount.items() if outcome == "executed"} <= set(ended)
    assert may_have_run >= set(begun)
    assert may_have_run == set(begun) or getattr(driver, "is_remote", False)


async def test_a_call_that_was_cancelled_before_its_tool_can_be_made_again(
    async_host, sqlite_url, monkeypatch
):
    skip_unless_it_retries(async_host)
    driver, pause = async_host(POLICY, (till := Till()).tools(), journal=sqlite_url), Pause()
    pause_journal(driver, "begin", pause, monkeypatch)
    hanging_up = asyncio.create_task(
        hang_up(lambda: driver.call("pay", SIXTY, call_id="c"), lambda: until(pause.reached.is_set))
    )
    await until(pause.reached.is_set)
    await asyncio.wait([hanging_up], timeout=0.5)
    pause.over.set()
    await hanging_up
    for _ in range(2):
        assert await driver.call("pay", SIXTY, call_id="c") == ("ran", "paid")
    assert (till.paid, outcomes(driver)) == ([60], ["failed", "executed"])
