"""A short form of the run in which clients of a real server hang up at random."""

import json
import subprocess
import sys
from pathlib import Path

HANGUPS = Path(__file__).parents[2] / "bench" / "faults" / "hangups.py"


def test_clients_that_hang_up_lock_nothing_and_overspend_nothing(durable_url):
    database = ["--postgres", durable_url] if durable_url.startswith("postgres") else []
    command = [sys.executable, HANGUPS, "--clients", "120", "--at-once", "24", *database]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    found = json.loads(done.stdout)
    assert not any(found["violations"].values())
    assert min(found["hung_up"], found["receipts_cancelled"]) > 0
