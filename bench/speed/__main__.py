"""Speed measurements: `python bench/speed [GROUP...]`. Run them on an idle machine."""

import platform
import sys

import agents
import decisions
import journals
import peer
import proxy
import scaling
from rich.console import Console
from rich.table import Table

GROUPS = {
    "decisions": decisions.measure,
    "agents": agents.measure,
    "journals": journals.measure,
    "peer": peer.measure,
    "proxy": proxy.measure,
    "scaling": scaling.measure,
}


def main(chosen: list[str]) -> int:
    if not set(chosen) <= GROUPS.keys():
        print(f"usage: python bench/speed [{'|'.join(GROUPS)}]...", file=sys.stderr)
        return 2
    rows = [row for name in chosen or GROUPS for row in GROUPS[name]()]
    table = Table(
        "Measure", "Figures", "Ratio", "Goal", title=f"Python {platform.python_version()}"
    )
    for row in rows:
        goal = f"{row.goal:g}, {'met' if row.is_met else 'MISSED'}" if row.goal else ""
        table.add_row(row.name, row.figures, f"{row.ratio:.2f}" if row.ratio else "", goal)
    Console().print(table)
    return 0 if all(row.is_met for row in rows) else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
