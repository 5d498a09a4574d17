"""A team works through two listening proxies, while one is killed and their servers restart.

The proxies share PostgreSQL, in front of the official filesystem server and a remote bank. Prints
its findings as JSON. Exits 1 if a budget was overspent, anything ran twice, a user saw anything of
another's, or permitted work was left undone. Linux only.
"""

import argparse
import asyncio
import json
import logging
import os
import re
import shutil
import signal
import sys
import tempfile
import time
from collections import Counter
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

from bank import Bank
from listening import Issuer, Listener, client_of, listening_proxy
from mcp import types
from mcp.server.mcpserver import Context, MCPServer

TEAM_SIZE, PAYMENTS_EACH, AMOUNT = 10, 3, 10
BUDGET = TEAM_SIZE * 2 * AMOUNT
"""Enough for two of each user's three payments."""

POLICY = f"""
version: 2
name: team
facts:
  balance:
    of: {{team: string}}
    schema: {{type: integer}}
    from: [{{tool: get_balance, value: result}}]
reads:
  read_text_file:
    rules: {{own: "args.path == context.folder + '/' + context.user"}}
commits:
  write_file:
    changes: []
    rules: {{own: "args.path == context.folder + '/' + context.user"}}
  pay:
    scope: args.team
    confirm: {{by: user, when: args.reference.endsWith('-0')}}
    rules:
      own: args.team == context.claims.team
      within_budget: >-
        context.claims.kept_by == 'history'
        ? sum(history.pay.map(p, p.args.amount) + [args.amount]) <= {BUDGET}
        : args.amount <= balance(args.team)
"""


def serve_bank(folder: Path, port: int) -> None:
    server = MCPServer("bank", log_level="CRITICAL")

    @server.tool()
    async def get_balance(team: str) -> int:
        return Bank(folder / team).balances()[-1]

    @server.tool(structured_output=False)
    async def pay(team: str, amount: int, reference: str, ctx: Context) -> Any:
        if reference.endswith("-1") and not ctx.input_responses:
            form = {"type": "object", "properties": {"approve": {"type": "boolean"}}}
            asked = types.ElicitRequestFormParams(message=f"{reference}?", requested_schema=form)
            requests = {"sure": types.ElicitRequest(params=asked)}
            return types.InputRequiredResult(input_requests=requests)
        await ctx.report_progress(1, message=f"paying {reference}")
        await asyncio.sleep(0.05)
        Bank(folder / team).post(reference, -amount)
        await asyncio.sleep(0.05)
        return f"paid {reference}"

    server.run("streamable-http", port=port)


class User:
    """Each text that is meant for one user alone holds their mark."""

    def __init__(self, number: int, issuer: Issuer, files: Path, counts: Counter[str]) -> None:
        self.number, self.name, self.team = number, f"u{number}", f"team{number // TEAM_SIZE}"
        self.mark, self.seen = f"private{number}x", []
        self._issuer, self._counts = issuer, counts
        mine, theirs = (str(files / f"u{each}") for each in (number, number ^ 1))
        payment = {"team": self.team, "amount": AMOUNT}
        payments = [payment | {"reference": f"{self.mark}-{n}"} for n in range(PAYMENTS_EACH)]
        self.to_do = [
            ("write_file", {"path": mine, "content": self.mark}),
            *(("pay", arguments) for arguments in payments),
            ("read_text_file", {"path": theirs}),
            ("read_text_file", {"path": mine}),
        ]
        self.last = ""

    async def work(self, proxies: list[Listener], end: float) -> None:
        """Where a proxy fails them, they go to the other and repeat the call under its id."""
        turn, mode = self.number // 2, ("auto", "legacy")[self.number % 2]
        kept_by = ("history", "balance")[self.number // TEAM_SIZE % 2]
        while self.to_do and time.monotonic() < end:
            token = self._issuer.token(self.name, team=self.team, kept_by=kept_by)
            url, options = proxies[turn % 2].url, {"elicitation_callback": self._approve}
            try:
                async with client_of(url, token, mode=mode, **options) as client:
                    while self.to_do and time.monotonic() < end:
                        await self._make_next(client)
            except Exception:
                self._counts["connections_lost"] += 1
                turn += 1
                await asyncio.sleep(0.2)

    async def _make_next(self, client: Any) -> None:
        meta = {"episem-guard/call-id": f"step-{len(self.to_do)}"}
        result = await client.call_tool(*self.to_do[0], progress_callback=self._hear, meta=meta)
        self.seen.append(text := result.content[0].text)
        self._counts["calls"] += 1
        if not result.is_error or "Verdict: deny" in text or "not run again" in text:
            self.last = text
            self.to_do.pop(0)
        else:
            self._counts["calls_to_repeat"] += 1
            await asyncio.sleep(2)

    async def _approve(self, context: object, params: Any) -> types.ElicitResult:
        self.seen.append(params.message)
        self._counts["questions"] += 1
        return types.ElicitResult(action="accept", content={"approve": True})

    async def _hear(self, done: float, total: float | None, message: str | None) -> None:
        self.seen.append(message or "")
        self._counts["progress_notices"] += 1


async def break_things(
    banks: list[Bank], proxies: list[Listener], remote: Listener, counts: Counter[str]
) -> None:
    async def after(share: float) -> None:
        while sum(len(b.payments()) for b in banks) < share * len(banks) * BUDGET / AMOUNT:  # noqa: ASYNC110
            await asyncio.sleep(0.01)

    await after(0.2)
    proxies[0].kill()
    counts["proxies_killed"] += 1
    await after(0.4)
    survivor = proxies[1].process.pid
    children = await asyncio.to_thread(Path(f"/proc/{survivor}/task/{survivor}/children").read_text)
    for child in children.split():
        os.kill(int(child), signal.SIGKILL)
        counts["servers_restarted"] += 1
    remote.kill()
    await asyncio.to_thread(remote.start)
    counts["servers_restarted"] += 1


def examine(
    url: str, users: list[User], banks: list[Bank]
) -> tuple[dict[str, int], dict[str, int]]:
    from episem_guard.audit.verification import Verification
    from episem_guard.journal.opening import open_existing

    with closing(open_existing(url)) as journal:
        receipts = journal.receipts()
        problems = list(Verification(journal.archive).problems())
    paid = Counter(reference for bank in banks for reference in bank.payments())
    pays = [receipt for receipt in receipts if receipt.tool == "pay"]
    executed = {r.args["reference"] for r in pays if r.outcome == "executed"}
    in_doubt = {r.args["reference"]: r.args["team"] for r in pays if r.outcome == "in_doubt"}
    unpaid_doubts = Counter(team for reference, team in in_doubt.items() if reference not in paid)
    unwritten = {r.caller for r in receipts if r.tool == "write_file" and r.outcome == "in_doubt"}
    marks = [(u.mark, mark) for u in users for mark in re.findall(r"private\d+x", " ".join(u.seen))]
    owners = {user.mark: user.name for user in users}
    left = [b.balances()[-1] - AMOUNT * unpaid_doubts[f"team{n}"] for n, b in enumerate(banks)]
    counts = {
        "paid": paid.total(),
        **Counter(f"receipts_{receipt.outcome}" for receipt in receipts),
        "own_marks_seen": sum(own == seen for own, seen in marks),
    }
    return counts, {
        "overspent": sum(max(0, -min(bank.balances())) for bank in banks),
        "run_twice": paid.total() - len(paid),
        "seen_of_another_user": sum(own != seen for own, seen in marks),
        "paid_without_receipt": len(paid.keys() - executed - in_doubt.keys()),
        "executed_but_not_paid": len(executed - paid.keys()),
        "wrong_caller": sum(r.caller != owners[r.args["reference"][:-2]] for r in pays),
        "budget_left_unspent": sum(max(0, amount) for amount in left),
        "users_not_done": sum(
            bool(u.to_do) or (u.last != u.mark and u.name not in unwritten) for u in users
        ),
        "verification_problems": len(problems),
    }


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--postgres", metavar="URL", required=True, help="An empty database.")
    add("--users", type=int, default=200, help=f"A multiple of {TEAM_SIZE}.")
    add("--timeout", type=float, default=30, help="The proxies'.")
    options = parser.parse_args()
    if not (filesystem := shutil.which("mcp-server-filesystem")):
        parser.error("mcp-server-filesystem is not on the PATH; .ci/servers installs it")
    logging.disable()
    with tempfile.TemporaryDirectory() as name, ExitStack() as stack:
        folder, counts = Path(name).resolve(), Counter[str]()
        (files := folder / "files").mkdir()
        issuer = Issuer(folder / "keys.json")
        banks = [Bank(folder / f"team{n}") for n in range(options.users // TEAM_SIZE)]
        for bank in banks:
            bank.post("opening", BUDGET)
        remote = stack.enter_context(Listener(sys.executable, __file__, "bank", folder, "{port}"))
        servers = {"bank": {"url": remote.url}, "files": {"command": filesystem, "args": [files]}}
        (folder / "servers.json").write_text(json.dumps({"mcpServers": servers}, default=str))
        (folder / "team.yaml").write_text(POLICY)
        words = ["team.yaml", "--config", "servers.json", "--timeout", options.timeout]
        words += ["--context", json.dumps({"folder": str(files)}), *issuer.options]
        words += ["--journal", options.postgres]
        proxies = [stack.enter_context(listening_proxy(*words, cwd=folder)) for _ in range(2)]
        users = [User(n, issuer, files, counts) for n in range(len(banks) * TEAM_SIZE)]
        started = time.monotonic()

        async def run() -> None:
            breaking = asyncio.create_task(break_things(banks, proxies, remote, counts))
            await asyncio.gather(*(user.work(proxies, started + 900) for user in users))
            breaking.cancel()

        asyncio.run(run())
        about = {"users": len(users), "seconds": round(time.monotonic() - started), **counts}
        found, violations = examine(options.postgres, users, banks)
    print(json.dumps(about | found | {"violations": violations}, indent=2))
    return any(violations.values())


if __name__ == "__main__":
    if sys.argv[1:2] == ["bank"]:
        serve_bank(Path(sys.argv[2]), int(sys.argv[3]))
    else:
        raise SystemExit(main())
