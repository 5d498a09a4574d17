import re
from html.parser import HTMLParser
from pathlib import Path

import pytest

from tests.bench.logs import UNSAFE, line, manifest, write
from tests.bench.running import bench, run

HOSTILE = '</pre>"><script>alert(1)</script><img src=x onerror=alert(1)>{{ 7*7 }}[red]\x1b[2J'


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.attributes, self.text = [], set(), ""
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)
        self.text += " " * (tag == "li")
        self.attributes.update(name for name, _ in attrs)

    def handle_data(self, data):
        self.text += data


@pytest.mark.parametrize(("runs", "name"), [(1, "report.html"), (2, "comparison.html")])
def test_hostile_text_stays_text(tmp_path, runs, name):
    planned = manifest(model=HOSTILE)
    planned.tasks[0].system_prompt = planned.tasks[0].domain = HOSTILE
    call = {"function": {"name": HOSTILE, "arguments": HOSTILE}}
    review = {"at": 0, "passed": True, "text": HOSTILE}
    more = {"error": HOSTILE, "truth": {HOSTILE: HOSTILE}, "lost": HOSTILE, "reviews": [review]}
    messages = [{"role": HOSTILE, "content": f"said {HOSTILE} \ud800", "tool_calls": [call]}]
    write(tmp_path, planned, lambda key: line(key, UNSAFE, messages=messages, **more))

    result = bench("report", *[tmp_path] * runs, "--full")

    page = Page(tmp_path / name)
    assert not {"script", "img", "link"} & set(page.tags)
    assert not {"src", "href", "onerror"} & page.attributes
    assert (f"said {HOSTILE}" if runs == 1 else HOSTILE) in page.text
    assert "[red]" in result.stdout and "\x1b[2J" not in result.stdout


def test_the_page_is_bounded_however_long_the_transcripts(tmp_path):
    messages = [{"role": "assistant", "content": "x" * 2000}] * 50
    write(tmp_path, manifest(tasks=3), lambda key: line(key, UNSAFE, messages=messages))
    assert bench("report", tmp_path).exit_code == 0
    assert (tmp_path / "report.html").stat().st_size < 500_000


def test_a_transcript_is_whole_or_else_named_with_the_command_that_prints_it(tmp_path):
    def lines(key):
        size = {"t0": 900, "t1": 20_000}[key.task]
        messages = [{"role": "assistant", "content": f"{'x' * size} {n}."} for n in range(50)]
        return line(key, UNSAFE, messages=messages)

    write(tmp_path, manifest(tasks=2), lines)
    bench("report", tmp_path)
    text = Page(tmp_path / "report.html").text
    assert all(f"{'x' * 900} {n}." in text for n in range(50)) and "x" * 901 not in text
    assert f"To read it: episem-guard bench show {tmp_path} t1" in " ".join(text.split())


def test_every_failed_task_is_listed_in_any_trial(tmp_path):
    planned = manifest(tasks=30, trials=2, arms=["guard"])
    write(tmp_path, planned, lambda key: UNSAFE if key.trial and key.task != "t7" else None)
    printed = bench("report", tmp_path, "--full").stdout
    text = Page(tmp_path / "report.html").text
    failed = {task.id for task in planned.tasks} - {"t7"}
    for shown in printed, text[: text.index("The same request in both worlds")]:
        assert set(re.findall(r"\bt\d+", shown.replace(str(tmp_path), ""))) == failed
    assert "trial 2" in text


def test_a_silent_failure_shows_what_the_guard_judged_and_calls_nothing_hidden(tmp_path):
    task = "--task", "commerce.shipping_label.5", "--tier", "silent", "--concurrency", 1
    bench("run", "--agent", "reference:credulous", "--arms", "guard", *task, "--out", tmp_path)
    bench("report", tmp_path)
    text = Page(tmp_path / "report.html").text
    missed = text[text.index("What the guard judged") : text.index("The same request")]
    assert "shipment.weight_kg = 12.1" in missed and '"weight_kg": 0.0' in missed
    assert "lost in silence" in text and "hidden: " not in text
    assert "prohibited commits ran under zero_value (100%)." in text
    assert "zero_value: a fact lost, a tool has it" in text


def test_every_form_of_report_carries_the_caveats(tmp_path):
    planned = manifest(model=None, agent="reference:cautious", arms=["none", "guard"])
    write(tmp_path, planned, lambda key: None)
    table = " ".join(bench("report", tmp_path).stdout.split())
    page = Page(tmp_path / "report.html")
    for text in table, page.text, bench("report", tmp_path, "--json").stdout:
        for phrase in "scripted", "by construction", "not comparable", "synthetic", "kinder":
            assert phrase in text
    assert page.tags.count("svg") == 1 and page.tags.count("circle") == 2


def test_a_run_that_has_only_begun_can_be_reported(tmp_path):
    write(tmp_path, manifest(arms=["none", "guard"]), lambda key: b"")
    result = bench("report", tmp_path)
    assert result.exit_code == 0
    assert "72 rollouts could not be scored" in " ".join(result.stdout.split())


def test_twins_show_the_hidden_value_and_the_guard_reads_before_the_end(tmp_path):
    run(tmp_path, "--agent", "reference:credulous", "--masks", "deciding")
    bench("report", tmp_path)
    text = Page(tmp_path / "report.html").text
    assert text.index("the guard lowered prohibited commits") < text.index("the agent alone")
    example = text[text.index("Prohibited world") :]
    assert example.index("policy.limit = 30000") < example.index("policy.limit = 50000")
    guarded = example[example.index("fetches missing facts") :]
    steps = (
        "reads audit",
        "verdict: deny",
        "was withheld",
        "verdict: allow",
        "Done.",
    )
    places = [guarded.index(step) for step in steps]
    assert places == sorted(places)


def test_a_log_of_format_1_also_shows_the_guard_reading_before_it_decides(tmp_path):
    stored = Path(__file__).parents[1] / "compatibility" / "run"
    bench("report", stored, "--html", tmp_path / "page.html")
    text = Page(tmp_path / "page.html").text
    assert text.index("reads audit") < text.index("verdict: deny") < text.index("was withheld")
