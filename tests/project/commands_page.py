"""Writes docs/commands.md from the commands' own help: `python -m tests.project.commands_page`."""

from typer.main import get_command

from episem_guard.cli.main import app
from tests.project.pages import DOCS

OPENING = """\
# Commands

Every command starts with `episem-guard`. Add `--help` to any of them for the text on this page.
`episem-guard --version` prints the version.

`MODULE:NAME` names something in your Python code, such as `shop:TOOLS` for the list `TOOLS` in
`shop.py`. See [Naming your tools](checking.md#naming-your-tools).
"""
GUIDES = {
    "init": "[Drafting a policy](checking.md#init)",
    "check": "[Checking a policy](checking.md#check)",
    "explain": "[Explaining a call](checking.md#explain)",
    "test": "[Testing a policy](checking.md#test)",
    "schema": "[Editor support](checking.md#editor-support)",
    "replay": "[Replaying conversations](replay.md)",
    "proxy": "[The MCP proxy](proxy.md)",
    "questions": "[Answering questions](receipts.md#answering-questions)",
    "receipts": "[Receipts and reports](receipts.md)",
    "bench": "[The benchmark](benchmark.md)",
}


def commands(group=None, path=()):
    """Each command and group of commands, with the words that name it."""
    for name, command in getattr(group or get_command(app), "commands", {}).items():
        yield (*path, name), command
        yield from commands(command, (*path, name))


def is_option(parameter):
    return parameter.param_type_name == "option"


def spelling(parameter):
    if not is_option(parameter):
        return parameter.metavar or parameter.name.upper() + "..." * (parameter.nargs < 0)
    value = "" if parameter.is_flag else f" {parameter.metavar or parameter.name.upper()}"
    return ", ".join([*parameter.opts, *parameter.secondary_opts]) + value


def code(value):
    return f"`{getattr(value, 'value', value)}`"


def meaning(parameter):
    notes = [parameter.help]
    if choices := getattr(parameter.type_descriptor, "choices", None):
        notes.append(f"One of {', '.join(map(code, choices))}.")
    if parameter.envvar:
        notes.append(f"Or set `{parameter.envvar}`.")
    elif parameter.required and is_option(parameter):
        notes.append("Required.")
    if parameter.default is not False and not (
        parameter.default is None or callable(parameter.default)
    ):
        notes.append(f"Default: {code(parameter.default)}.")
    return " ".join(notes)


def section(path, command):
    name = " ".join(path)
    guide = f" See {GUIDES[name]}." if name in GUIDES else ""
    parts = [f"{'#' * (len(path) + 1)} {name}", " ".join(command.help.split()) + guide]
    if not hasattr(command, "commands"):
        options = ["[OPTIONS]"] * any(map(is_option, command.params))
        arguments = [spelling(each) for each in command.params if not is_option(each)]
        parts.append(f"```text\n{' '.join(['episem-guard', name, *options, *arguments])}\n```")
    if rows := [f"| `{spelling(each)}` | {meaning(each)} |" for each in command.params]:
        parts.append("\n".join(["| Argument or option | Meaning |", "| --- | --- |", *rows]))
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    page = "\n".join([OPENING, *(section(*each) for each in commands())])
    (DOCS / "commands.md").write_text(page, encoding="utf-8")
