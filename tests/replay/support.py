"""OpenAI-style conversations about one payment, and the command that judges them."""

import json

from typer.testing import CliRunner

from episem_guard.cli.main import app

POLICY = """\
version: 1
name: sample
facts:
  limit:
    schema: {type: number}
    from:
      - {tool: get_limit, value: result.limit}
      - {commit: pay, when: has(result.limit), value: result.limit}
commits:
  pay:
    failed_when: result.startsWith('Error')
    changes: []
    rules:
      within_limit: sum(history.pay.map(p, p.args.amount) + [args.amount]) <= limit()
  reset: {}
unguarded: [think]
"""


def call(tool, id="1", **args):
    return {"id": id, "type": "function", "function": {"name": tool, "arguments": json.dumps(args)}}


def asks(*calls):
    return {"role": "assistant", "content": None, "tool_calls": list(calls)}


def reply(content, id="1", **fields):
    text = content if isinstance(content, str) else json.dumps(content)
    return {"role": "tool", "tool_call_id": id, "content": text, **fields}


def reading(limit):
    return [asks(call("get_limit")), reply({"limit": limit})]


def paying(amount, result="paid", **fields):
    return [asks(call("pay", amount=amount)), reply(result, **fields)]


def conversation(amount, limit=100):
    return [{"role": "user", "content": "Páy “it” 😀"}, *reading(limit), *paying(amount)]


def replay(*arguments):
    return CliRunner().invoke(app, ["replay", *map(str, arguments)], catch_exceptions=False)


def lines_of(result):
    return [json.loads(line) for line in result.stdout.splitlines()]


class Folder:
    def __init__(self, path):
        self.path = path
        self.policy = self.write("policy.yaml", POLICY)

    def write(self, name, content):
        file = self.path / name
        file.write_bytes(content if isinstance(content, bytes) else content.encode())
        return file

    def lines(self, *records):
        return self.write("log.jsonl", "".join(f"{json.dumps(record)}\n" for record in records))

    def judge(self, file):
        return replay(self.policy, file, "--json")

    def verdicts(self, messages):
        result = self.judge(self.lines(messages))
        assert result.exit_code != 2, result.stderr
        return [line["verdict"] for line in lines_of(result)]
