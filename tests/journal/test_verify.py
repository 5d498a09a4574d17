import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from episem_guard.audit import verification
from episem_guard.journal.base import digest
from episem_guard.journal.sql import chain
from tests.journal.entries import commit, id_of, listed, receipts, sql
from tests.journal.payroll import work_a_day

RECEIPT_TABLES = ("episem_records", "episem_receipts", "episem_commits")


@pytest.fixture(autouse=True)
def _small_pages(monkeypatch):
    monkeypatch.setattr(verification, "PAGE", 2)


def verify(url, *options):
    result = receipts(url, "verify", "--json", *options)
    found = json.loads(result.stdout)
    assert result.exit_code == bool(found["problems"])
    return found


def problems(url, *options):
    return "\n".join(f"{p['receipt']}: {p['problem']}" for p in verify(url, *options)["problems"])


def remove(url, thread):
    statements = [f"DELETE FROM {table} WHERE receipt_id = :id" for table in RECEIPT_TABLES]
    sql(url, *statements, id=id_of(url, thread))


def rechain(url):
    """What somebody who can write to the database, and knows the format, would do next."""
    link = chain.GENESIS
    for position, body in sql(url, "SELECT position, body FROM episem_records ORDER BY position"):
        link = chain.link(link, body)
        sql(
            url,
            "UPDATE episem_records SET hash = :link WHERE position = :position",
            "UPDATE episem_head SET hash = :link, position = :position",
            link=link,
            position=position,
        )


def edit(url, thread, old, new):
    name = id_of(url, thread)
    statement = "UPDATE episem_records SET body = replace(body, :old, :new) WHERE receipt_id = :id"
    sql(url, statement, old=old, new=new, id=name)
    return name


def test_what_an_agent_records_verifies(durable_url, opened):
    day = work_a_day(durable_url)
    assert {thread: (r.verdict, r.outcome) for thread, r in day.items()} == {
        "allowed": ("allow", "executed"),
        "denied": ("deny", "withheld"),
        "approved": ("unknown", "executed"),
        "rejected": ("unknown", "withheld"),
        "doubtful": ("allow", "in_doubt"),
        "invalid": ("deny", "withheld"),
        "last": ("allow", "executed"),
    }
    before = verify(durable_url)
    assert (before["receipts"], before["in_doubt"], before["problems"]) == (7, 1, [])
    opened(durable_url).settle(day["doubtful"].id, ran=False, by="operations", note="")
    after = verify(durable_url, "--expect-head", before["head"])
    assert (after["records"], after["in_doubt"]) == (before["records"] + 1, 0)
    assert after["problems"] == []


def test_a_journal_of_format_1_verifies_and_can_be_added_to(day, opened):
    commit(opened(day))
    found = verify(day)
    assert (found["receipts"], found["problems"]) == (8, [])


def test_an_approval_covers_a_missing_fact_whose_detail_has_changed(sqlite_day):
    edit(sqlite_day, "approved", '[]}],"inputs"', '[],"detail":"it was left out"}],"inputs"')
    rechain(sqlite_day)
    (receipt,) = listed(sqlite_day, "--thread", "approved", "--show-sensitive")
    assert receipt["missing"] != receipt["approval"]["missing"]
    assert problems(sqlite_day) == ""


def test_an_edited_receipt_is_named(day):
    name = edit(day, "allowed", '"amount":100.0', '"amount":10.0')
    assert f"{name}: record 1 does not match its hash" in problems(day)
    assert {problem["receipt"] for problem in verify(day)["problems"]} == {name}


def test_a_removed_receipt_leaves_a_gap(day):
    remove(day, "denied")
    assert problems(day) == "None: record 3 is missing"


def test_reordered_receipts_break_the_chain(day):
    for table in ("episem_records", "episem_receipts"):
        for old, new in ((3, 0), (6, 3), (0, 6)):
            sql(day, f"UPDATE {table} SET position = {new} WHERE position = {old}")
    assert "record 3 does not match its hash" in problems(day)


@pytest.mark.parametrize(
    ("statements", "finding"),
    [
        (["UPDATE episem_records SET body = body || ' ' WHERE position = 9"], "record 9 does not"),
        (["DELETE FROM episem_records WHERE position = 9"], "record 9 is missing"),
        (
            [
                f"UPDATE episem_records SET position = {new} WHERE position = {old}"
                for old, new in ((9, 0), (10, 9), (0, 10))
            ],
            "record 9 does not",
        ),
    ],
    ids=["changed", "removed", "reordered"],
)
def test_workers_in_separate_scopes_make_one_chain(durable_url, opened, statements, finding):
    def work_at_once():
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(lambda n: commit(workers[n % 4], [f"scope {n}"]), range(8)))

    workers = [opened(durable_url) for _ in range(4)]
    work_at_once()
    head = verify(durable_url)["head"]
    work_at_once()
    found = verify(durable_url, "--expect-head", head)
    assert (found["records"], found["problems"]) == (32, [])
    sql(durable_url, *statements)
    assert finding in problems(durable_url)
    rechain(durable_url)
    assert "expected head is not in the chain" in problems(durable_url, "--expect-head", head)


def test_removing_the_last_receipt_shows_against_the_head(day):
    head = verify(day)["head"]
    remove(day, "last")
    assert "its end was removed" in problems(day)
    rechain(day)
    assert problems(day) == ""
    assert "expected head is not in the chain" in problems(day, "--expect-head", head)


@pytest.mark.parametrize(
    ("statement", "finding"),
    [
        ("DELETE FROM episem_commits WHERE position = 1", "history in episem_commits"),
        ("UPDATE episem_commits SET args = '{}'", "history in episem_commits"),
        ("UPDATE episem_commits SET may_have_run = 2", "history in episem_commits"),
        ("UPDATE episem_commits SET changes = '[]'", "history in episem_commits"),
        ("UPDATE episem_commits SET change_position = 0", "history in episem_commits"),
        ("UPDATE episem_receipts SET run_key = NULL", "row in episem_receipts"),
        ("DELETE FROM episem_receipts WHERE position = 3", "row in episem_receipts"),
        ("DELETE FROM episem_records", "but no record"),
        ("DELETE FROM episem_records WHERE position = 1", "incomplete"),
        ("UPDATE episem_records SET body = 'x' WHERE position = 1", "cannot be read"),
        ("UPDATE episem_records SET body = x'ff' WHERE position = 3", "cannot be read"),
        ("UPDATE episem_records SET receipt_id = 'x' WHERE position = 3", "another receipt's"),
        ("UPDATE episem_policies SET text = replace(text, '<=', '>=')", "policy"),
        ("DELETE FROM episem_policies", "policy"),
    ],
)
def test_tampering_with_any_table_is_found(sqlite_day, statement, finding):
    sql(sqlite_day, statement)
    assert finding in problems(sqlite_day)


@pytest.mark.parametrize(
    ("thread", "old", "new", "finding"),
    [
        ("allowed", '"active":true', '"active":false', "its facts give deny"),
        ("allowed", '"active":true', '"other":true', "its facts give unknown"),
        ("last", '"name":"E-1"', '"name":"E-4"', "its facts give deny"),
        ("allowed", '"history":{"pay":[]}', '"history":null', "its facts give unknown"),
        ("allowed", '"evaluated":true', '"evaluated":false', "never evaluated"),
        (
            "denied",
            '"employed","verdict":"allow"',
            '"employed","verdict":"deny"',
            "rules' verdicts",
        ),
        ("denied", '"outcome":"withheld"', '"outcome":"executed"', "although its verdict is deny"),
        ("approved", '"decision":"approve"', '"decision":"reject"', "a person rejected it"),
        ("approved", '"approval":{"args":{', '"approval":{"args":{"x":1,', "nor an approval"),
    ],
)
def test_a_rechained_forgery_still_has_to_follow_from_its_facts(
    sqlite_day, thread, old, new, finding
):
    edit(sqlite_day, thread, old, new)
    rechain(sqlite_day)
    assert finding in problems(sqlite_day)
    assert "hash" not in problems(sqlite_day)


@pytest.mark.parametrize(
    ("thread", "old", "new", "finding"),
    [
        ("allowed", '"active":true', '"active":false', "its facts give deny"),
        ("allowed", '"active":true', '"other":true', "its facts give unknown"),
        ("last", '"count":3', '"count":2', "not the one that it read"),
        ("last", '"since":-', '"since":', "not the one that it read"),
        ("last", '"name":"E-4","amount"', '"name":"E-1","amount"', "its facts give deny"),
    ],
)
def test_so_does_a_forgery_of_contents_and_their_digest(sqlite_url, thread, old, new, finding):
    name = work_a_day(sqlite_url)[thread].id
    its_first = "position = (SELECT min(position) FROM episem_records WHERE receipt_id = :id)"
    ((text,),) = sql(sqlite_url, f"SELECT text FROM episem_contents WHERE {its_first}", id=name)
    forged = text.replace(old, new)
    sql(
        sqlite_url,
        f"UPDATE episem_contents SET text = :forged WHERE {its_first}",
        "UPDATE episem_records SET body = replace(body, :old, :new)",
        id=name,
        forged=forged,
        old=digest(text),
        new=digest(forged),
    )
    rechain(sqlite_url)
    assert finding in problems(sqlite_url)
