"""Following a page of the manual as its reader would."""

import doctest
import io
import re
import shlex
from contextlib import redirect_stdout
from pathlib import Path
from typing import NamedTuple

from typer.testing import CliRunner

from episem_guard.cli.main import app

ROOT = Path(__file__).parents[2]
DOCS = ROOT / "docs"
FENCE = re.compile(r'^```(\w*)(?: title="(.+?)")?\n(.*?)^```', re.DOTALL | re.MULTILINE)


class Block(NamedTuple):
    language: str
    file: str
    text: str


def blocks_of(page):
    return [Block(*found) for found in FENCE.findall(page.read_text(encoding="utf-8"))]


def follow(blocks):
    """Saves each titled block and runs the code. A `text` block is what was printed before it.

    In that block, `...` stands for any text. Returns how many such blocks were compared.
    """
    names, printed, compared = {"__name__": "__main__"}, "", 0
    for language, file, text in blocks:
        if file:
            Path(file).write_text(text, encoding="utf-8")
        elif language == "python":
            with redirect_stdout(io.StringIO()) as output:
                exec(text, names)
            printed += output.getvalue()
        elif language == "sh" and text.startswith("episem-guard"):
            result = CliRunner().invoke(app, shlex.split(text)[1:])
            assert result.exit_code == 0, result.output
            printed += result.output
        elif language == "text":
            leeway = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
            assert doctest.OutputChecker().check_output(text, printed, leeway), printed
            printed, compared = "", compared + 1
    assert not printed, "the page does not show this output"
    return compared
