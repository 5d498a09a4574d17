import json
import tracemalloc

import pytest

from episem_guard.replay import json_files, judging, limits, pairing, recorded
from tests.replay.support import asks, call, conversation, lines_of, paying, replay

TWO = [conversation(60), {"id": 7, "messages": conversation(160)}]
FIRST, SECOND = (json.dumps(record, ensure_ascii=False) for record in TWO)
PYTHONS_OWN = {
    "odd": [float("nan"), float("-inf"), 10**40, "\ud83d", "\udc00\ud800"],
    "deep": json.loads("[" * 500 + "]" * 500),
}


def judged(result):
    return [(line["transcript"], line["verdict"]) for line in lines_of(result)]


@pytest.mark.parametrize("chunk", [1, 7, 2**16])
@pytest.mark.parametrize(
    "text",
    [
        f"{FIRST}\n{SECOND}\n",
        f"\ufeff{FIRST}\r\n\r\n  {SECOND}",
        f"\n{FIRST}\r{SECOND}\r",
        json.dumps(TWO),
        json.dumps(TWO, indent="\t"),
        "\n".join(json.dumps(record, indent=2) for record in TWO),
        f"{FIRST}{SECOND}",
        f"[{FIRST}]\n[{SECOND}]",
        f"[\n{FIRST},\n{SECOND},\n]",
        f"[\n{FIRST}\n{SECOND}\n]",
        f"{FIRST}\n{json.dumps(TWO[1], indent=0)}",
        json.dumps([TWO[0], TWO[1] | PYTHONS_OWN], indent=1),
    ],
    ids=range(12),
)
def test_every_layout_gives_the_same_result(folder, monkeypatch, text, chunk):
    monkeypatch.setattr(json_files, "_CHUNK", chunk)
    result = folder.judge(folder.write("log", text))
    assert (judged(result), result.stderr) == ([(0, "allow"), (1, "deny")], "")


@pytest.mark.parametrize("record", [conversation(60), {"messages": conversation(60)}])
def test_a_file_may_hold_one_conversation(folder, record):
    result = folder.judge(folder.write("one.json", json.dumps(record, indent=2)))
    assert (judged(result), result.exit_code) == ([(0, "allow")], 0)


def test_transcripts_are_numbered_across_files(folder):
    files = [folder.write(name, f"\n{FIRST}") for name in ("a.jsonl", "b.jsonl")]
    lines = lines_of(replay(folder.policy, *files, "--json"))
    assert [(line["transcript"], line["file"], line["line"]) for line in lines] == [
        (0, str(files[0]), 2),
        (1, str(files[1]), 2),
    ]


@pytest.mark.parametrize(
    ("broken", "cause"),
    [
        (b"oops", "not valid JSON"),
        (SECOND[:80].encode(), "not valid JSON"),
        (b'{"messages": [', "not valid JSON"),
        (b"}", "not valid JSON"),
        (SECOND.encode() + b" oops", "not valid JSON"),
        (SECOND.encode("cp1252", "replace"), "not UTF-8"),
        (b"[" * 200_000, "nested too deeply"),
        (b'{"n": ' + b"9" * 5000 + b"}", "number too long"),
        (b"null", "not a conversation"),
        (b'{"messages": "hello"}', "not a conversation"),
        (b'{"role": "user", "content": "hello"}', "a single message"),
        (b"[1, 2]", "message 0: it should be an object"),
        (b'[{"role": "robot", "content": ""}]', "message 0: it is not in OpenAI"),
        (b'[{"content": "hello"}, {"content": "again"}]', "message 0: it is not in OpenAI"),
        (b'[{"role": "tool", "content": ""}]', "tool_call_id"),
        (b'[{"role": "assistant", "tool_calls": [{}]}]', "has no name"),
        (b'[{"role": "assistant", "tool_calls": "pay"}]', "should be a list"),
        (b'[{"role": "assistant", "content": [{"toolUse": {}}]}]', "block with no type"),
        (b'[{"role": "user", "tool_calls": [{"name": "pay"}]}]', "not the assistant's"),
        (FIRST.encode().replace(b'"role"', b'"role": "user", "role"'), "repeats a key"),
    ],
    ids=range(20),
)
@pytest.mark.parametrize("line", [1, 2, 3])
def test_a_broken_line_is_reported_and_the_rest_judged(folder, broken, cause, line):
    lines = [FIRST.encode(), FIRST.encode()]
    lines.insert(line - 1, broken)
    file = folder.write("log.jsonl", b"\n".join(lines))
    result = folder.judge(file)
    assert judged(result) == [(number, "allow") for number in range(3) if number != line - 1]
    assert result.exit_code == 2
    assert result.stderr.startswith(f"error: {file}:{line}: ")
    assert cause in result.stderr
    assert result.stderr.count("error:") == 1


@pytest.mark.parametrize("position", [0, 1, 2])
def test_a_broken_entry_of_an_array_costs_only_itself(folder, position):
    entries = [{"id": number, "messages": conversation(1)} for number in range(3)]
    text = json.dumps(entries, indent=2).replace(f'"id": {position},', '"id": oops,')
    result = folder.judge(folder.write("log.json", text))
    assert judged(result) == [(number, "allow") for number in range(3) if number != position]
    assert f"at line {text[: text.index('oops')].count(chr(10)) + 1}, column 11" in result.stderr


def test_an_array_that_is_cut_off_is_reported(folder):
    result = folder.judge(folder.write("log.json", f"[{FIRST},"))
    assert (judged(result), result.exit_code) == ([(0, "allow")], 2)
    assert "cut off" in result.stderr


@pytest.mark.parametrize(
    ("content", "cause"),
    [(b" \n", "is empty"), (FIRST.encode("utf-16"), "UTF-8"), (b"a,b\n" * 9999, "in a row")],
    ids=range(3),
)
def test_a_file_of_another_kind_is_refused(folder, content, cause):
    result = folder.judge(folder.write("log", content))
    assert (result.exit_code, result.stdout) == (2, "")
    assert cause in result.stderr


def test_a_missing_file_does_not_stop_the_others(folder):
    result = replay(folder.policy, folder.path / "absent", folder.lines(conversation(1)), "--json")
    assert (judged(result), result.exit_code) == ([(0, "allow")], 2)
    assert "absent: cannot read the file" in result.stderr


@pytest.mark.parametrize(
    ("module", "limit", "value", "record"),
    [
        (limits, "MAX_RECORD", 2000, [["user", "x" * 3000]]),
        (limits, "MAX_RECORD", 2000, [["user", "x" * 300_000]]),
        (limits, "MAX_VALUES", 100, {"messages": [], "notes": [{}] * 100}),
        (limits, "MAX_VALUES", 100, {"run_type": "chain", "inputs": json.dumps([{}] * 100)}),
        (recorded, "MAX_BLOCKS", 5, [["user", [{}] * 6]]),
        (pairing, "MAX_MESSAGES", 5, paying(1) * 3),
        (pairing, "MAX_CALLS_IN_A_MESSAGE", 5, [asks(*[call("think")] * 6)]),
        (judging, "MAX_COMMITS", 5, paying(1) * 6),
    ],
    ids=range(8),
)
def test_a_record_past_a_limit_is_refused(folder, monkeypatch, module, limit, value, record):
    monkeypatch.setattr(module, limit, value)
    result = folder.judge(folder.lines(record, conversation(1)))
    assert (judged(result), result.exit_code) == ([(1, "allow")], 2)
    assert f"{value:,}" in result.stderr


@pytest.mark.parametrize("indent", [None, 1])
@pytest.mark.parametrize("in_array", [False, True])
def test_a_record_of_too_many_values_is_never_parsed(folder, monkeypatch, indent, in_array):
    monkeypatch.setattr(limits, "MAX_VALUES", 1000)
    crowded = json.dumps({"messages": [{}] * 1_000_000}, indent=indent).replace("\n", "\n ")
    text = f"[\n {FIRST},\n {crowded},\n {FIRST}\n]" if in_array else f" {crowded}\n{FIRST}"
    file = folder.write("log", text)
    tracemalloc.start()
    problems = [record.problem for record in json_files.read_records(file)]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(problems) == 2 + in_array and problems[-1] is None
    assert "more than the limit of 1,000 values" in problems[-2]
    assert peak < file.stat().st_size


def test_punctuation_in_text_is_no_value(folder, monkeypatch):
    monkeypatch.setattr(limits, "MAX_VALUES", 100)
    noted = [asks(call("reset", note='{}, \\"[' * 200))]
    crowded = [asks(call("reset", note=[{}] * 200))]
    assert (folder.verdicts(noted), folder.verdicts(crowded)) == (["allow"], ["deny"])


def test_an_array_of_what_is_no_conversation_is_soon_given_up(folder):
    result = folder.judge(folder.write("log", json.dumps([{}] * 5000)))
    assert result.stderr.count("error:") == 101 and "in a row" in result.stderr


@pytest.mark.parametrize(("layout", "separator"), [("{}", "\n"), ("[{}]", ",")])
def test_a_large_file_is_never_held_whole(folder, layout, separator):
    record = json.dumps([["user", "x" * 10_000]])
    file = folder.write("log", layout.format(separator.join([record] * 1000)))
    tracemalloc.start()
    count = sum(not record.problem for record in json_files.read_records(file))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert count == 1000
    assert peak < file.stat().st_size / 10
