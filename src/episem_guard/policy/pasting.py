"""What pasting leaves in a YAML or JSON file, which a parser would report on some later line."""

import re
from typing import NamedTuple
from unicodedata import name

_ODD_SPACE = re.compile("[\u00a0\u1680\u2000-\u200d\u202f\u205f\u2060\u3000\ufeff]")
_QUOTED = re.compile(r"""(?<!\w)("(\\.|[^"\\])*+"|'[^']*+')|(?<!\S)#.*""")
_ODD = _ODD_SPACE.pattern
_IN_LAYOUT = re.compile(rf"^[ \t-]*+{_ODD}|(^[ \t-]*+|[{{,] *+)[\w.-]++(: *+{_ODD}|{_ODD}++ *+:)")
_COMMENT = re.compile(r"(?<![:\w/])/[/*]")


class Leftover(NamedTuple):
    line: int
    cause: str


def leftovers(text: str) -> tuple[list[Leftover], str]:
    """The suspects, and the text without them. Any of them may be part of an honest string."""
    found, lines = [], re.split(r"\r\n?|\n", text)
    is_json = text.lstrip().startswith(("{", "//", "/*"))
    for at, line in enumerate(lines):
        bare = _QUOTED.sub(lambda quoted: "_" * len(quoted[0]), line)
        if line.startswith(("```", "~~~")):
            cause, lines[at] = f"this line is a Markdown fence ({line[:3]}); remove it", ""
        elif is_json and (comment := _COMMENT.search(bare)):
            cause = f"'{comment[0]}' starts a comment, and JSON has none; remove it, or use '#'"
            lines[at] = line[: comment.start()]
        elif (layout := _IN_LAYOUT.search(bare)) and (odd := _ODD_SPACE.search(layout[0])):
            character = f"{name(odd[0]).lower()} (U+{ord(odd[0]):04X})"
            column = layout.start() + odd.start() + 1
            cause = f"there is a {character} at column {column}; type a plain space in its place"
            lines[at] = _ODD_SPACE.sub(" ", line)
        else:
            continue
        found.append(Leftover(at + 1, cause))
    return found, "\n".join(lines)
