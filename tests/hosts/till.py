"""A balance behind plain functions, and a policy that keeps it from being overdrawn."""

POLICY = """
version: 2
name: till
facts:
  balance:
    schema: {type: number}
    from:
      - {tool: get_balance, value: result.balance}
      - {tool: audit, args: {topic: "'balance'"}, value: result.balance}
commits:
  pay:
    scope: context.org
    rules:
      covered: args.amount <= balance()
"""
CONFIRMING = POLICY + "    confirm: true\n"
BY_HISTORY = POLICY.replace(
    "args.amount <= balance()", "sum(history.pay.map(p, p.args.amount) + [args.amount]) <= 100.0"
)


class Till:
    """`on_read` and `on_pay` run inside the tools, so a test can make them wait or raise."""

    def __init__(self, omits=(), balance=100.0):
        self.balance, self.omits = balance, omits
        self.paid, self.reads = [], []
        self.on_read = self.on_pay = lambda: None

    def tools(self):
        def get_balance() -> dict:
            return self._read("get_balance")

        def audit(topic: str) -> dict:
            return self._read("audit")

        def pay(amount: float) -> str:
            self.on_pay()
            self.balance -= amount
            self.paid.append(amount)
            return "paid"

        return [get_balance, audit, pay]

    def _read(self, tool):
        self.reads.append(tool)
        self.on_read()
        return {"currency": "USD"} | ({} if tool in self.omits else {"balance": self.balance})


FILES = """
version: 2
name: files
facts:
  seen:
    of: {path: string}
    schema: {type: string}
    read_by: agent
    from: [{tool: read_file, parse: text, when: "true", value: result}]
commits:
  write_file:
    rules: {read_first: "seen(args.path) != ''"}
"""
