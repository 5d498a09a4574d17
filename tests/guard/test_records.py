"""A record that the guard cannot find is unknown, and no verdict depends on the worker."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest
import time_machine

from episem_guard import Approve, Edit, Guard, Ledger, Policy, PolicyError, Reject
from episem_guard.evidence import events
from episem_guard.guard import recovery
from episem_guard.guard.lease import Lease
from tests.guard.shop import FACTS, Shop

ASKS, RUNS = "commits: {pay: {confirm: true}}", "commits: {pay: {}}"
AGREED = """
  agreed:
    schema: {type: boolean}
    from: [{user: last, when: "result == 'Go.'", value: "true"}]
"""
ON_WORD = "commits: {pay: {changes: [], rules: {agreed: agreed()}}}"
PAID = "commits: {cancel: {rules: {paid: 'order(args.order_id).paid'}}}"


def pay(chat, amount=900, **keys):
    return chat.call("pay", {"amount": amount}, **keys)


@pytest.mark.parametrize("loss", ["deploy", "prune", "both", "shadow", "unguarded"])
@pytest.mark.parametrize("answer", [Reject("No."), Edit({"amount": 5})])
def test_a_refusal_or_an_edit_binds_without_its_question(shop, loss, answer):
    assert pay(shop.chat(ASKS), call_id="c").status == "paused"
    if loss in ("prune", "both"):
        shop.prune()
    body = {"prune": ASKS, "shadow": ASKS, "unguarded": "unguarded: [pay]"}.get(loss, RUNS)
    pay(shop.chat(body, enforce=loss != "shadow"), call_id="c", answer=answer)
    if loss not in ("shadow", "unguarded"):
        pay(shop.chat(RUNS), call_id="c")
    assert shop.done in ([], [5]) and (shop.done == [] or isinstance(answer, Edit))


def test_an_answer_that_was_pruned_is_asked_for_again(shop):
    guard = shop.worker(ASKS)
    guard.answer(pay(guard.conversation("t"), call_id="c").question_id, Reject())
    shop.prune()
    chat = shop.chat(RUNS)
    assert pay(chat, call_id="c").status == "paused"
    assert pay(chat, call_id="c", answer=Approve()).status == "ran"


def test_one_message_serves_one_commit_whatever_it_changes(shop):
    chat = shop.chat(ON_WORD, facts=AGREED)
    chat.hear("Go.")
    assert [pay(chat, n).status for n in (1, 2)] == ["ran", "withheld"]
    renamed = shop.chat(ON_WORD.replace("agreed", "ok"), facts=AGREED.replace("agreed", "ok"))
    assert pay(renamed).status == "withheld"
    shop.prune()
    chat.hear("Go.")
    assert pay(renamed).status == "ran"


def test_a_message_under_a_policy_that_reads_none_still_ends_the_last(shop):
    chat = shop.chat(ON_WORD, facts=AGREED)
    chat.hear("Go.")
    shop.chat(RUNS).hear("Stop.")
    assert pay(chat).status == "withheld"


def test_a_message_that_comes_while_the_call_is_judged_counts(shop):
    def get_order(order_id: str) -> dict:
        other.hear("Stop.")
        return {"paid": True}

    facts = AGREED + FACTS
    body = "commits: {pay: {rules: {both: agreed() && order('A').paid}}}"
    tools = [get_order, shop.tools()[-1]]
    chat, other = (shop.chat(body, facts=facts, tools=tools) for _ in range(2))
    chat.hear("Go.")
    assert (pay(chat).status, shop.done) == ("withheld", [])


def test_a_call_that_is_judged_again_reads_again(shop):
    def get_order(order_id: str) -> dict:
        if not reads:
            other.hear("Go.")
        reads.append(order_id)
        return {"paid": True}

    reads, facts = [], AGREED + FACTS.replace("  order:\n", "  order:\n    max_age: 0s\n")
    body = "commits: {pay: {rules: {both: agreed() && order('A').paid}}}"
    tools = [get_order, shop.tools()[-1]]
    chat, other = (shop.chat(body, facts=facts, tools=tools) for _ in range(2))
    chat.hear("Go.")
    assert (pay(chat).status, reads) == ("ran", ["A", "A"])


def test_a_commit_on_another_worker_makes_a_reads_evidence_stale(shop):
    body = "reads: {profile: {rules: {open: \"!order('A-1').paid\"}}}\n" + RUNS
    first, second = shop.chat(body), shop.chat(body)
    assert first.call("profile", {"id": "u_1"}).status == "ran"
    pay(second)
    shop.orders["A-1"]["paid"] = True
    assert first.call("profile", {"id": "u_1"}).status == "withheld"


def test_a_commits_reply_is_evidence_on_another_worker(shop):
    facts = """
  made:
    of: {id: string}
    schema: {type: boolean}
    from: [{commit: pay, when: result.id == id, value: "true"}]
"""
    body = "commits: {pay: {}, cancel: {rules: {made: made(args.order_id)}}}"
    first, second, third = (shop.chat(body, facts=facts) for _ in range(3))
    pay(first, 1), pay(first, 2)
    assert second.call("cancel", {"order_id": "P-2"}).status == "ran"
    assert third.call("cancel", {"order_id": "P-2"}).status == "withheld"


@pytest.mark.parametrize("first", [{}, {"memo": ""}])
@pytest.mark.parametrize("retry", [{}, {"memo": ""}])
def test_a_retry_is_known_however_it_spells_a_default(shop, first, retry):
    def pay(amount: int, memo: str = "") -> str:
        shop.done.append(amount)
        return "Paid."

    chat = shop.chat(RUNS, tools=[pay], facts="")
    chat.call("pay", {"amount": 5} | first, call_id="c")
    assert chat.call("pay", {"amount": 5.0} | retry, call_id="c").result == "Paid."
    assert shop.done == [5]


def test_a_retry_is_known_after_a_deploy_gives_the_tool_a_default(shop):
    def with_memo(amount: int, memo: str = "") -> str:
        raise AssertionError

    with_memo.__name__ = "pay"
    pay(shop.chat(RUNS), call_id="c")
    retry = pay(shop.chat(RUNS, tools=[with_memo], facts=""), call_id="c")
    assert (retry.status, retry.result) == ("repeated", {"id": "P-900"})


def test_a_deny_rests_on_fresh_evidence(shop, monkeypatch):
    chat = shop.chat(PAID)
    chat.call("get_order", {"order_id": "A-1"})
    shop.orders["A-1"]["paid"] = True
    assert chat.call("cancel", {"order_id": "A-1"}).status == "withheld"
    monkeypatch.setattr(recovery, "FRESH", timedelta(0))
    assert chat.call("cancel", {"order_id": "A-1"}).status == "ran"
    assert chat.call("cancel", {"order_id": "A-2"}).status == "withheld"
    assert shop.read == ["A-1", "A-1", "A-2"]


def test_a_judge_of_the_users_words_is_not_asked_until_it_agrees(shop, monkeypatch):
    facts = """
  words: {schema: {type: string}, from: [{user: last, when: "true", value: result}]}
  keen:
    of: {id: string}
    schema: {type: boolean}
    from: [{tool: profile, value: "!result.active"}]
"""
    monkeypatch.setattr(recovery, "FRESH", timedelta(0))
    chat = shop.chat("commits: {pay: {rules: {keen: keen(words())}}}", facts=facts)
    chat.hear("Perhaps.")
    assert [pay(chat).receipt.verdict for _ in range(3)] == 3 * ["deny"]
    assert shop.read == ["Perhaps."]


def test_a_ledger_counts_a_reply_just_recorded_as_a_guard_counts_its_query():
    policy = Policy.parse("""
version: 2
name: till
facts: {open: {schema: {type: boolean}, max_age: 0s, from: [{tool: till, value: result.open}]}}
commits: {pay: {changes: [], rules: {open: open()}}}
""")
    ledger, old = Ledger(), Ledger()
    ledger.record("till", {}, {"open": True})
    old.record("till", {}, {"open": True}, at=datetime.now(UTC) - timedelta(seconds=1))
    assert [policy.decide("pay", {}, each).verdict for each in (ledger, old)] == [
        "allow",
        "unknown",
    ]
    later = datetime.now(UTC) + timedelta(minutes=1)
    assert policy.decide("pay", {}, ledger, now=later).verdict == "unknown"
    ledger.record("till", {}, {"open": True})
    ledger.record("pay", {}, "Paid.")
    assert policy.decide("pay", {}, ledger).verdict == "unknown"


COUNTS = """
reads: {get_order: {rules: {few: size(history.get_order) < 2, own: "args.order_id != 'B-1'"}}}
commits: {cancel: {rules: {seen: "history.get_order.exists(r, r.args.order_id == args.order_id)"}}}
"""


def test_history_holds_the_reads_whose_reply_the_model_got(shop):
    first, second = shop.chat(COUNTS), shop.chat(COUNTS)
    for order_id in ("B-1", "A-1"):
        first.call("get_order", {"order_id": order_id}, turn=1)
    assert second.call("cancel", {"order_id": "A-1"}, turn=1).status == "withheld"
    statuses = [second.call("cancel", {"order_id": o}, turn=2).status for o in ("A-1", "B-1")]
    assert statuses == ["ran", "withheld"]
    shop.verify()


def test_reads_at_once_cannot_pass_a_limit_together(shop):
    chats = [shop.chat(COUNTS) for _ in range(4)]
    with ThreadPoolExecutor(4) as pool:
        outcomes = list(pool.map(lambda chat: chat.call("get_order", {"order_id": "A-1"}), chats))
    assert [outcome.status for outcome in outcomes].count("ran") == 2


@pytest.mark.parametrize("loss", ["prune", "uncounted"])
def test_a_read_that_the_log_lacks_makes_its_history_unknown(shop, loss):
    before = COUNTS if loss == "prune" else "reads: {get_order: {}}"
    shop.chat(before).call("get_order", {"order_id": "A-1"})
    if loss == "prune":
        shop.prune()
    assert shop.chat(COUNTS).call("get_order", {"order_id": "A-1"}).receipt.verdict == "unknown"


def test_a_reply_of_an_earlier_turn_is_still_seen_beside_a_new_read(shop):
    facts = """
  seen:
    of: {order_id: string}
    schema: {type: object}
    read_by: agent
    from: [{tool: get_order, value: result}]
"""
    body = "commits: {cancel: {changes: [], rules: {seen: seen(args.order_id).total > 0.0}}}"
    chat, args, statuses = shop.chat(body, facts=facts), {"order_id": "A-1"}, []
    for turn in range(3):
        chat.call("get_order", args, turn=turn)
        chat.call("get_order", args, turn=turn)
        statuses.append(chat.call("cancel", args, turn=turn).status)
    assert statuses == ["withheld", "ran", "ran"]


def test_a_window_counts_back_from_the_clock(shop):
    body = "commits: {pay: {history_window: 1h, rules: {once: size(history.pay) == 0}}}"
    chat, shop.now = shop.chat(body), datetime(2020, 1, 1, tzinfo=UTC)
    assert [pay(chat).status for _ in range(2)] == ["ran", "withheld"]
    shop.wait(hours=2)
    assert pay(chat).receipt.at == shop.now


@pytest.mark.parametrize("clock", [lambda: None, lambda: datetime(2020, 1, 1), lambda: 1 / 0])  # noqa: DTZ001
def test_a_clock_that_fails_permits_nothing(shop, clock):
    outcome = pay(shop.chat(RUNS, clock=clock))
    assert (outcome.status, outcome.receipt.verdict, shop.done) == ("withheld", "unknown", [])


def test_reload_keeps_history_and_an_invalid_file_changes_nothing(shop, tmp_path):
    path = tmp_path / "shop.yaml"
    text = "version: 2\nname: shop\ncommits: {pay: {rules: {few: size(history.pay) < %s}}}"
    path.write_text(text % 1)
    guard = Guard(path, shop.tools())
    chat = guard.conversation("t")
    assert [pay(chat).status for _ in range(2)] == ["ran", "withheld"]
    for broken in (text % "", (text % 9).replace("pay", "pai")):
        path.write_text(broken)
        with pytest.raises(PolicyError):
            guard.reload()
        assert pay(chat).status == "withheld"
    path.write_text(text % 2)
    guard.reload()
    assert [pay(chat).status for _ in range(2)] == ["ran", "withheld"]


async def test_a_framework_runs_the_tool_once_with_the_arguments_that_were_judged(shop):
    chat, ran = shop.chat("commits: {pay: {rules: {small: args.amount <= 100}}}"), []

    async def run():
        ran.append(1)
        return "Paid."

    async def call(amount, turn):
        outcome = await chat.acall(
            "pay", {"amount": amount}, call_id="c", run=lambda: run(), turn=turn
        )
        return outcome.status

    statuses = [await call(*each) for each in ((5, 1), (5, 1), (5, 2), (500, 3))]
    assert (statuses, ran, shop.done) == (["ran", "repeated", "ran", "withheld"], [1, 1], [])


def test_an_edit_never_runs_the_frameworks_own_arguments(shop):
    chat, ran = shop.chat(ASKS), []
    pay(chat, call_id="c", run=lambda: ran.append(900))
    edited = pay(chat, call_id="c", run=lambda: ran.append(900), answer=Edit({"amount": 5}))
    assert edited.status == "withheld" and '{"amount": 5}' in edited.message
    assert (pay(chat, 5, run=lambda: ran.append(5)).status, ran) == ("ran", [5])


@pytest.mark.parametrize(
    "source", ["{tool: get_order, args: {order_id: \"'A-1'\"},", "{commit: pay, when: 'true',"]
)
def test_a_commit_ends_the_replies_before_it_though_the_clock_steps_back(shop, monkeypatch, source):
    by = "read_by: agent, " if "tool" in source else ""
    facts = f"\n  ready: {{schema: {{type: boolean}}, {by}from: [{source} value: 'true'}}]}}"
    body = "commits: {pay: {changes: []}, cancel: {changes: [ready], rules: {ready: ready()}}}"
    chat = shop.chat(body, facts=facts)
    with time_machine.travel(datetime.now(UTC)) as clock:
        chat.call("get_order", {"order_id": "A-1"})
        pay(chat)
        clock.shift(timedelta(minutes=-1))
        assert chat.call("cancel", {"order_id": "A-1"}).status == "ran"
        monkeypatch.setattr(events, "_IMPORT", "another process")
        assert shop.chat(body, facts=facts).call("cancel", {"order_id": "A-1"}).status == "withheld"


def test_another_workers_commit_ends_a_reading_though_the_clock_jumps_ahead(shop):
    facts = FACTS.replace("  order:\n", "  order:\n    max_age: 2h\n")
    body = "commits: {cancel: {rules: {open: '!order(args.order_id).paid'}}}"
    first, second = (shop.chat(body, facts=facts) for _ in range(2))
    with time_machine.travel(datetime.now(UTC)) as clock:
        first.call("get_order", {"order_id": "A-1"})
        assert second.call("cancel", {"order_id": "A-1"}).status == "ran"
        shop.orders["A-1"]["paid"] = True
        clock.shift(timedelta(hours=1))
        assert first.call("cancel", {"order_id": "A-1"}).status == "withheld"


def test_another_workers_reply_is_aged_by_the_journals_clock(postgres_url, monkeypatch):
    facts = """
  ready: {schema: {type: boolean}, from: [{commit: pay, when: 'true', value: 'true'}]}"""
    body = """
reads: {profile: {rules: {ready: ready()}}}
commits: {pay: {changes: []}}"""
    shop = Shop(postgres_url)
    with time_machine.travel(datetime.now(UTC) + timedelta(days=1)):
        first, second = (shop.chat(body, facts=facts) for _ in range(2))
        pay(first)
        monkeypatch.setattr(events, "_IMPORT", "another process")
        assert second.call("profile", {"id": "u_1"}).status == "ran"
    for guard in shop.guards:
        guard.close()


def test_a_read_just_after_another_workers_commit_is_not_stale(shop):
    facts = FACTS.replace("  order:\n", "  order:\n    read_by: agent\n")
    body = "commits: {cancel: {rules: {open: '!order(args.order_id).paid'}}}"
    chats = [shop.chat(body, facts=facts) for _ in range(2)]
    for turn in range(20):
        chats[turn % 2].call("get_order", {"order_id": "A-1"})
        assert chats[turn % 2].call("cancel", {"order_id": "A-1"}).status == "ran"


@pytest.mark.parametrize("loss", [None, "prune", "erase"])
@pytest.mark.parametrize(
    ("before", "after"),
    [("note", ""), ("", "note"), ("note", "order_id"), ("order_id, note", "note")],
)
def test_a_retry_runs_once_whatever_a_deploy_does_to_the_secrets(shop, before, after, loss):
    args = {"order_id": "A-1", "note": "4111222233334444"}
    for marks in (before, after):
        chat = shop.chat(f"commits: {{cancel: {{sensitive: [{marks}]}}}}")
        chat.call("cancel", args, call_id="c")
        if loss:
            getattr(shop, loss)()
    assert shop.done == ["A-1"]


def test_a_retry_that_overtakes_its_first_try_under_other_secrets_runs_once(shop, monkeypatch):
    args = {"order_id": "A-1", "note": "4111222233334444"}
    first = shop.chat("commits: {cancel: {sensitive: [note]}}")
    retry, acquire = shop.chat("commits: {cancel: {}}"), Lease.acquire

    def after_the_first_try(*given):
        monkeypatch.setattr(Lease, "acquire", acquire)
        first.call("cancel", args, call_id="c")
        return acquire(*given)

    monkeypatch.setattr(Lease, "acquire", after_the_first_try)
    assert retry.call("cancel", args, call_id="c").status == "repeated"
    assert shop.done == ["A-1"]


def test_a_secret_under_a_mistaken_name_is_not_stored(shop):
    chat = shop.chat("commits: {cancel: {sensitive: [note]}}")
    outcome = chat.call("cancel", {"order_id": "A-1", "notes": "4111222233334444"})
    assert outcome.status == "withheld" and "notes" in outcome.message
    assert "4111" not in outcome.receipt.model_dump_json()


@pytest.mark.parametrize(("was_there", "verdict"), [("", "unknown"), (", get_order: {}", "allow")])
def test_a_read_that_may_have_been_renamed_has_no_known_history(shop, was_there, verdict):
    shop.chat(f"reads: {{profile: {{}}{was_there}}}").call("profile", {"id": "u_1"})
    body = "reads: {get_order: {}}\ncommits: {pay: {rules: {r: size(history.get_order) == 0}}}"
    assert pay(shop.chat(body)).receipt.verdict == verdict


def test_another_value_for_the_login_of_a_scope_is_a_changed_scope(shop):
    body = "commits: {pay: {scope: customer(), rules: {once: size(history.pay) == 0}}}"
    chat = shop.chat(body)
    chat.call("profile", {"id": "u_1"})
    assert pay(chat).status == "ran"
    moved = shop.chat(body, facts=FACTS.replace("result.id}", "\"result.id + '0'\"}"))
    assert "accept-scope" in pay(moved).message and len(shop.done) == 1


@pytest.mark.parametrize("hours_back", [0, 1])
def test_a_read_stays_after_a_commit_though_the_clock_jumps(durable_url, monkeypatch, hours_back):
    facts = FACTS.replace("  order:\n", "  order:\n    read_by: agent\n    max_age: 2h\n")
    body = "commits: {cancel: {rules: {open: '!order(args.order_id).paid'}}}"
    shop, order = Shop(durable_url), {"order_id": "A-1"}
    with time_machine.travel(datetime.now(UTC)) as clock:
        first, second = (shop.chat(body, facts=facts) for _ in range(2))
        first.call("get_order", order)
        first.call("cancel", order)
        clock.shift(timedelta(hours=-hours_back))
        first.call("get_order", order)
        clock.shift(timedelta(hours=1))
        monkeypatch.setattr(events, "_IMPORT", "another process")
        assert [second.call("cancel", order).status for _ in range(2)] == ["ran", "withheld"]
    for guard in shop.guards:
        guard.close()


def test_a_retry_gets_its_reply_after_a_deploy_removes_an_argument(shop):
    def cancel(order_id: str) -> str:
        return "Cancelled twice."

    body, order = "commits: {cancel: {}}", {"order_id": "A-1"}
    shop.chat(body, facts="").call("cancel", order, call_id="c")
    retried = shop.chat(body, facts="", tools=[cancel]).call("cancel", order, call_id="c")
    assert (retried.status, retried.result) == ("repeated", "Cancelled.")


def test_another_workers_reads_keep_their_order_though_the_clock_steps_back(
    durable_url, monkeypatch
):
    facts = FACTS.replace("  order:\n", "  order:\n    read_by: agent\n    max_age: 2h\n")
    body = "commits: {cancel: {rules: {open: '!order(args.order_id).paid'}}}"
    shop, order = Shop(durable_url), {"order_id": "A-1"}
    with time_machine.travel(datetime.now(UTC)) as clock:
        first, second = (shop.chat(body, facts=facts) for _ in range(2))
        first.call("get_order", order, turn=1)
        clock.shift(timedelta(hours=-1))
        assert first.call("cancel", order, turn=2).status == "ran"
        time.sleep(0.1)
        first.call("get_order", order, turn=3)
        monkeypatch.setattr(events, "_IMPORT", "another process")
        statuses = [second.call("cancel", order, turn=turn).status for turn in (4, 5)]
        assert statuses == ["ran", "withheld"]
    for guard in shop.guards:
        guard.close()


@pytest.mark.parametrize("before_the_step", [1, 2])
def test_reads_on_both_sides_of_a_step_back_do_not_seem_to_overlap(
    durable_url, monkeypatch, before_the_step
):
    policy = Policy.parse("""
    version: 2
    name: notes
    facts:
      revision:
        schema: {type: integer}
        read_by: agent
        max_age: 3h
        from: [{tool: read_note, value: result.revision}]
    commits:
      write_note: {rules: {is_latest: args.revision == revision()}}
    """)
    revisions = []

    def read_note():
        # Each takes longer than the last, so only the log tells their order.
        time.sleep(0.03 * len(revisions))
        revisions.append(len(revisions))
        return {"revision": revisions[-1]}

    def write_note(revision: int):
        return "written"

    tools = [read_note, write_note]
    with (
        time_machine.travel(datetime.now(UTC)) as clock,
        closing(Guard(policy, tools, journal=durable_url)) as first,
        closing(Guard(policy, tools, journal=durable_url)) as second,
    ):
        for turn in range(before_the_step + 1):
            clock.shift(timedelta(hours=-1 if turn == before_the_step else 0))
            first.conversation("t").call("read_note", {}, turn=turn)
        monkeypatch.setattr(events, "_IMPORT", "another process")
        chat = second.conversation("t")
        outcomes = [chat.call("write_note", {"revision": each}, turn=9) for each in revisions]
    assert [each.receipt.verdict for each in outcomes] == [*["deny"] * before_the_step, "allow"]
