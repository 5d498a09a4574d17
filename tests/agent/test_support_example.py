"""examples/support, in real processes, as a customer and a reviewer would use it."""

import json
import shlex
import subprocess
import sys
from pathlib import Path

CHAT = Path(__file__).parents[2] / "examples" / "support" / "chat.py"


def run(folder, *command, typed=()):
    done = subprocess.run(
        [sys.executable, *command],
        input="".join(f"{line}\n" for line in typed),
        cwd=folder,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_a_customer_agrees_once_and_a_reviewer_approves_after_a_restart(tmp_path):
    def changed():
        orders = json.loads((tmp_path / "support-chat" / "orders.json").read_text("utf-8"))
        cancelled = [name for name, order in orders.items() if order["status"] == "cancelled"]
        return cancelled, orders["A-3"].get("refunded")

    typed = [
        "Show order A-1.",
        "I am ada@example.com, and my code is 4821.",
        "Show order B-1.",
        "Cancel A-1 and A-2.",
        "Yes, only the first",
        "Cancel A-1 and A-2.",
        "Yes, please.",
        "Refund $900 on A-3.",
        "OK, go ahead",
    ]
    replies = run(tmp_path, CHAT, typed=typed).split("You: ")[1:]
    anonymous, _, others, question, hedged, _, agreed, refund, waiting = replies
    assert ("Missing fact: customer()" in anonymous, "kettle" in anonymous) == (True, False)
    assert ("own_order" in others, "lamp" in others) == (True, False)
    assert all(f"Cancel the {item}" in question for item in ("kettle", "toaster"))
    assert ("Cancelled" in hedged, agreed.count("Cancelled")) == (False, 2)
    assert "Refund $900.00 on the sofa?" in refund
    assert changed() == (["A-1", "A-2"], None)

    (command,) = (line for line in waiting.splitlines() if "episem-guard questions" in line)
    program = Path(sys.executable).with_name("episem-guard")
    with subprocess.Popen(
        [sys.executable, "-u", CHAT],
        cwd=tmp_path,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    ) as restarted:
        assert f"{command}\n" in restarted.stdout
        assert changed()[1] is None
        run(tmp_path, program, *shlex.split(command.replace("NAME", "lead"))[1:])
        assert "Refunded $900.00 on A-3." in restarted.communicate("\n")[0]
    assert (restarted.returncode, changed()) == (0, (["A-1", "A-2"], 900))
