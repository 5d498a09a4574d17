"""A shop whose tools note what they did, with any number of workers on one journal."""

from datetime import UTC, datetime, timedelta

from typer.testing import CliRunner

from episem_guard import Guard, Policy
from episem_guard.cli.main import app

FACTS = """
  customer:
    schema: {type: string, pattern: '^u_\\d+$'}
    keep: first
    from: [{tool: profile, match: subset, when: "true", value: result.id}]
  order:
    of: {order_id: string}
    schema: {type: object}
    from: [{tool: get_order, value: result}]
"""


class Shop:
    def __init__(self, journal):
        self.journal, self.done, self.read, self.guards = journal, [], [], []
        self.now = None
        self.orders = {
            "A-1": {"user_id": "u_1", "total": 20.0, "paid": False},
            "A-2": {"user_id": "u_1", "total": 35.5, "paid": False},
            "B-1": {"user_id": "u_2", "total": 777.0, "paid": False},
        }

    def tools(self):
        def profile(id: str) -> dict:
            self.read.append(id)
            return {"id": id, "active": True}

        def get_order(order_id: str) -> dict:
            self.read.append(order_id)
            return dict(self.orders[order_id])

        def cancel(order_id: str, note: str = "") -> str:
            self.done.append(order_id)
            return "Cancelled."

        def pay(amount: int) -> dict:
            self.done.append(amount)
            return {"id": f"P-{amount}"}

        return [profile, get_order, cancel, pay]

    def worker(self, body, facts=FACTS, tools=None, **options):
        policy = Policy.parse(f"version: 2\nname: shop\nfacts:{facts or ' {}'}\n{body}")
        options.setdefault("clock", lambda: self.now or datetime.now(UTC))
        self.guards.append(Guard(policy, tools or self.tools(), journal=self.journal, **options))
        return self.guards[-1]

    def chat(self, body, *, context=None, **options):
        return self.worker(body, **options).conversation("t", context=context)

    def wait(self, **period):
        self.now = (self.now or datetime.now(UTC)) + timedelta(**period)

    def prune(self, before=None):
        self._drop("prune", "--before", (before or datetime.now(UTC)).isoformat())

    def erase(self):
        self._drop("erase", "--thread", "t")

    def _drop(self, *words):
        result = CliRunner().invoke(app, ["receipts", *words, "--journal", self.journal, "--yes"])
        assert result.exit_code == 0, result.output

    def verify(self):
        result = CliRunner().invoke(app, ["receipts", "verify", "--journal", self.journal])
        assert result.exit_code == 0, result.output
