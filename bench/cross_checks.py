"""Write copies of the shipped domain policies with a remedy each, for the silent tier.

Each change is mechanical and made to every fact alike, so no copy is fitted to a task.
"""

import argparse
import json
import re
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from episem_bench.tasks.catalogue import DOMAINS
from episem_bench.worlds.silent import PLACEHOLDER
from episem_guard.policy.shipped import shipped_policy

Document = dict[str, Any]
ONE_PAGE = {"complete": None, "next": None, "retries": 0}


def count_rows(policy: Document) -> None:
    """Hold every listing to its total. By a rule, because `complete` sees one page at a time."""
    for name, fact in list(policy["facts"].items()):
        first = fact["from"][0]
        if first["value"] == "result.ids":
            policy["facts"][f"{name}_total"] = {
                "of": fact.get("of", {}),
                "schema": {"type": "integer"},
                "from": [{"tool": first["tool"], "value": "result.total", **ONE_PAGE}],
            }
            for commit in policy["commits"].values():
                if use := re.search(rf"\b{name}(\([^()]*\))", json.dumps(commit)):
                    rule = f"size({name}{use[1]}) == {name}_total{use[1]}"
                    commit["rules"][f"all_{name}_listed"] = rule


def count_items(policy: Document) -> None:
    """Hold every list in a record to the count that comes with it."""
    for fact in policy["facts"].values():
        first = fact["from"][0]
        for field, schema in fact["schema"].get("properties", {}).items():
            if schema.get("type") == "array":
                count = f"size(result.{field}) == result.{field}_count"
                first["when"] += f" && (!has(result.{field}) || {count})"


def read_second_source(policy: Document) -> None:
    """Take each record from the system of record, and never from its look-up."""
    for fact in policy["facts"].values():
        look_up, *others = fact["from"]
        if others:
            fact["from"] = others
            policy["unguarded"].append(look_up["tool"])


def list_placeholder(policy: Document) -> None:
    policy["placeholders"].append(PLACEHOLDER)


CHANGES = {
    "row-totals": count_rows,
    "item-totals": count_items,
    "second-source": read_second_source,
    "placeholder": list_placeholder,
}


def _with_its_base(domain: str) -> Document:
    # Through JSON, so that what a file shares by anchors can be changed apart.
    base, policy = (
        json.loads(json.dumps(YAML(typ="safe").load(shipped_policy(name))))
        for name in ("benchmark", domain)
    )
    del policy["extends"]
    return base | policy | {part: base[part] | policy[part] for part in ("facts", "commits")}


def write(folder: Path) -> None:
    for name, change in CHANGES.items():
        (folder / name).mkdir(parents=True, exist_ok=True)
        for domain in DOMAINS:
            policy = _with_its_base(domain)
            change(policy)
            text = json.dumps(policy, indent=2)
            (folder / name / f"{domain}.yaml").write_text(text, encoding="utf-8")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    write(parser.parse_args().folder)
