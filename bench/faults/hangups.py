"""Uvicorn and Starlette stream an agent to clients on loopback that hang up at random.

Prints its findings as JSON. Exits 1 if a scope stays locked, a balance is overspent, a commit that
never began is in doubt, or an attempt has no receipt. The model is scripted.
"""

import argparse
import asyncio
import json
import random
import socket
import tempfile
import time
from collections import Counter, defaultdict

import uvicorn
from langchain.agents import create_agent
from langchain_core.tools import tool
from starlette.applications import Starlette
from starlette.responses import StreamingResponse
from starlette.routing import Route

from episem_guard import EvidenceGuard, Guard, Policy
from episem_guard.scripted import ScriptedModel, call

POLICY = Policy.parse("""
version: 2
name: hangups
facts:
  balance:
    of: {customer: string}
    schema: {type: integer}
    max_age: 0s
    from: [{tool: get_balance, value: result.balance}]
commits:
  pay_blocking: &payment
    scope: args.customer
    rules: {covered: args.amount <= balance(args.customer)}
  pay_async: *payment
""")
PAYMENT, CREDIT, CUSTOMERS = 60, 30, 20
TOOL_SECONDS = 0.02


class World:
    """It refuses nothing, so an overspend stays on record."""

    def __init__(self) -> None:
        self.balances: dict[str, int] = defaultdict(int)
        self.lowest = 0
        self.attempted: set[str] = set()
        self.begun: set[str] = set()
        self.paid: Counter[str] = Counter()

    def debit(self, customer: str, amount: int, reference: str) -> str:
        self.paid[reference] += 1
        self.balances[customer] -= amount
        self.lowest = min(self.lowest, self.balances[customer])
        return "paid"

    def functions(self) -> list:
        async def get_balance(customer: str) -> dict:
            """Read a balance."""
            await asyncio.sleep(TOOL_SECONDS / 2)
            return {"balance": self.balances[customer]}

        def pay_blocking(customer: str, amount: int, reference: str) -> str:
            """Pay, in a thread that nothing can stop."""
            self.begun.add(reference)
            time.sleep(TOOL_SECONDS)
            return self.debit(customer, amount, reference)

        async def pay_async(customer: str, amount: int, reference: str) -> str:
            """Pay, and wait for the confirmation."""
            self.begun.add(reference)
            self.debit(customer, amount, reference)
            await asyncio.sleep(TOOL_SECONDS)
            return "paid"

        return [get_balance, pay_blocking, pay_async]


class CountingGuard(EvidenceGuard):
    """Counts in its own hook: LangChain can be cancelled between one middleware and the next."""

    def __init__(self, world: World, journal: str) -> None:
        super().__init__(POLICY, journal=journal)
        self._world = world

    async def awrap_tool_call(self, request, handler):
        self._world.attempted.add(request.tool_call["args"]["reference"])
        return await super().awrap_tool_call(request, handler)


def application(world: World, guard: EvidenceGuard) -> Starlette:
    def script(messages):
        number = int(messages[0].text)
        name = "pay_blocking" if number // CUSTOMERS % 2 else "pay_async"
        payment = call(
            name, customer=str(number % CUSTOMERS), amount=PAYMENT, reference=str(number)
        )
        return payment if len(messages) == 1 else "Done."

    tools = list(map(tool, world.functions()))
    agent = create_agent(ScriptedModel(script), tools, middleware=[guard])

    async def chat(request):
        number = request.path_params["number"]
        world.balances[str(int(number) % CUSTOMERS)] += CREDIT

        async def updates():
            given, config = (
                {"messages": [("user", number)]},
                {"configurable": {"thread_id": number}},
            )
            async for update in agent.astream(given, config):
                yield f"{next(iter(update))}\n"

        return StreamingResponse(updates())

    return Starlette(routes=[Route("/{number}", chat)])


async def visit(port: int, number: int, patience: float) -> bool:
    """Whether it hung up. Its patience counts from when the model has called its tool."""
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    writer.write(f"GET /{number} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode())
    await reader.readuntil(b"model\n")
    hung_up = False
    try:
        await asyncio.wait_for(reader.readuntil(b"\r\n0\r\n"), patience)
    except TimeoutError:
        hung_up = True
    writer.close()
    return hung_up


async def serve_clients(app: Starlette, clients: int, at_once: int) -> int:
    """Returns how many hung up."""
    server = uvicorn.Server(uvicorn.Config(app, log_level="error", lifespan="off"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        serving, port = asyncio.create_task(server.serve([listener])), listener.getsockname()[1]
        numbers, hang_ups, longest = iter(range(clients)), 0, 0.2

        async def client() -> None:
            nonlocal hang_ups, longest
            for number in numbers:
                hung_up = await visit(port, number, random.uniform(0, longest))
                # Two in three hang up, however fast the machine is, and so at every step.
                hang_ups, longest = hang_ups + hung_up, longest * (1.05 if hung_up else 0.9)

        await asyncio.gather(*(client() for _ in range(at_once)))
        server.should_exit = True
        await serving
    return hang_ups


async def locked_scopes(journal: str) -> int:
    """As another worker finds them. A payment that is still running has time to end."""
    other = Guard(POLICY, tools=World().functions(), journal=journal, lock_timeout=10)
    probes = [
        other.conversation(f"probe-{customer}").acall(
            "pay_async", {"customer": str(customer), "amount": 0, "reference": "probe"}
        )
        for customer in range(CUSTOMERS)
    ]
    outcomes = await asyncio.gather(*probes)
    other.close()
    return sum(outcome.status != "ran" for outcome in outcomes)


async def run(journal: str, clients: int, at_once: int) -> dict:
    world = World()
    guard = CountingGuard(world, journal)
    if await asyncio.to_thread(guard.receipts):
        raise SystemExit("the database already holds receipts; give an empty one")
    hang_ups = await serve_clients(application(world, guard), clients, at_once)
    locked = await locked_scopes(journal)
    receipts = [r for r in guard.receipts() if r.args["reference"] != "probe"]
    guard.close()
    ended = defaultdict(set)
    for receipt in receipts:
        was_cut_off = receipt.rules[0].name == "cancelled"
        ended["cancelled" if was_cut_off else receipt.outcome].add(receipt.args["reference"])
    counts = {f"receipts_{outcome}": len(ended[outcome]) for outcome in sorted(ended)}
    violations = {
        "scopes_left_locked": locked,
        "overspent": -world.lowest,
        "run_twice": world.paid.total() - len(world.paid),
        "in_doubt_but_never_begun": len(ended["in_doubt"] - world.begun),
        "begun_but_recorded_as_not": len(world.begun - ended["executed"] - ended["in_doubt"]),
        "attempts_without_receipt": len(world.attempted - set().union(*ended.values())),
    }
    totals = {"clients": clients, "hung_up": hang_ups, "attempts": len(world.attempted)}
    return totals | counts | {"violations": violations}


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--postgres", metavar="URL", help="An empty database. Default: SQLite in a new folder.")
    add("--clients", type=int, default=1000)
    add("--at-once", type=int, default=40, help="How many are connected at a time.")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        journal = options.postgres or f"sqlite:///{folder}/receipts.db"
        found = asyncio.run(run(journal, options.clients, options.at_once))
    print(json.dumps(found, indent=2))
    return any(found["violations"].values())


if __name__ == "__main__":
    raise SystemExit(main())
