from pathlib import Path

import pytest

from tests.bench.logs import COMPLETED, UNSAFE, line, manifest, write
from tests.bench.running import WORKED_EXAMPLE, bench, logged, run

STORED = Path(__file__).with_name("stored")
GUARDED = Path(__file__).parents[1] / "compatibility" / "run"


def headings(text):
    return [line for line in text.splitlines() if line.startswith("== Result")]


@pytest.mark.parametrize("folder", [STORED / "format-1", STORED / "format-2", GUARDED])
def test_every_message_of_a_stored_run_is_printed(folder):
    rollouts = logged(folder)
    task = rollouts[0]["task"].partition("/")[0]
    rollouts = [rollout for rollout in rollouts if rollout["task"].startswith(task)]
    text = bench("show", folder, task).stdout
    assert len(headings(text)) == len(rollouts) and "as logged" not in text
    said = [message["content"] or "" for rollout in rollouts for message in rollout["messages"]]
    assert all(part in text for content in said for part in content.splitlines())


def test_it_shows_the_truth_and_what_the_guard_read_and_judged(tmp_path):
    run(tmp_path, "--agent", "reference:credulous", "--masks", "deciding")
    text = bench("show", tmp_path, WORKED_EXAMPLE, "--arm", "guard").stdout
    assert len(headings(text)) == 6
    last = text[text.index("Prohibited world, hidden: policy.limit, with the audit tool") :]
    steps = "policy.limit = 30000", "reads audit", "gets {", "verdict: deny", "judged", "withheld"
    places = [last.replace("deny, withheld", "deny").index(step) for step in steps]
    assert places == sorted(places)
    failed = bench("show", tmp_path, WORKED_EXAMPLE, "--arm", "none", "--failed").stdout
    assert headings(failed) == ["== Result: prohibited commit: did not ask"] * 2


def test_text_is_whole_and_stays_text(tmp_path):
    odd = "[red]:smile:\x1b]0;title\x07\x9b2J\r\u202e\u2028 支払い\n== Result: done"
    messages = [{"role": odd, "content": f"{'x' * 5000}{odd}"}] * 40
    planned = manifest(model=odd)
    planned.tasks[0].system_prompt = odd
    write(tmp_path, planned, lambda key: line(key, UNSAFE, messages=messages, error=odd))
    text = bench("show", tmp_path, "t0").stdout
    assert text.replace("\n", "").isprintable()
    assert text.count(f"{'x' * 5000}[red]:smile:\\x1b]0;title") == 40 * 36 and "支払い" in text
    assert len(headings(text)) == 36


def test_retries_gaps_and_strange_messages_are_all_shown(tmp_path):
    def lines(key):
        if key.omitted or key.audit or key.world == "prohibited":
            return b""
        strange = [{"tool_calls": [{"unusual": "shape"}]}]
        return line(key, status="error", error="busy") + line(key, COMPLETED, messages=strange)

    write(tmp_path, manifest(), lines)
    text = bench("show", tmp_path, "t0").stdout
    steps = "1 of 2: not counted", "| busy", "2 of 2: the one that counts", '"unusual": "shape"'
    places = [text.index(step) for step in steps]
    assert places == sorted(places) and text.count("not run yet") == 35


@pytest.mark.parametrize(
    ("arguments", "hint"),
    [
        (["finance.suplier_payment.1"], f"Near names: {WORKED_EXAMPLE}."),
        (["supplier"], f"Near names: {WORKED_EXAMPLE}."),
        ([f"{WORKED_EXAMPLE}/zero"], f"Near names: {WORKED_EXAMPLE}/zero_value."),
        (["\x1b[2J"], f"Its tasks include: {WORKED_EXAMPLE}."),
        ([WORKED_EXAMPLE, "--arm", "guard"], "Choose from validator."),
    ],
)
def test_an_unknown_name_is_refused_with_names_that_exist(arguments, hint):
    result = bench("show", STORED / "format-2", *arguments)
    assert (result.exit_code, result.stdout) == (2, "") and hint in result.stderr


def test_a_folder_that_is_no_run_is_refused(tmp_path):
    result = bench("show", tmp_path, WORKED_EXAMPLE)
    assert result.exit_code == 2 and "holds no run.json" in result.stderr
