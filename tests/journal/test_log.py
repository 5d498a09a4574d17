"""A thread's log, and its ties to commits."""

import gc
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from episem_guard.journal.base import ConflictError, JournalError
from tests.journal.entries import HOUR, changes, claim, commit, entry

SPEND = [("spent", "yes-1", {"by": "pay"})]


def kinds(journal):
    return [event.kind for event in journal.events("t")]


def test_events_are_written_with_the_intent_and_the_outcome(journal):
    said = journal.append("t", "said", "m", {"text": "yes"})
    hold = journal.claim(claim(thread=("t", 0)))
    assert hold.events == [said]
    hold.begin(entry(events=SPEND, log_position=said.position))
    assert kinds(journal) == ["said", "spent"]
    hold.finish("failed", None, events=[("shown", "k", {}), ("spent", "yes-1", {"by": None})])
    later = journal.claim(claim(thread=("t", said.position))).events
    assert [(e.kind, e.body) for e in later] == [("shown", {}), ("spent", {"by": None})]


def test_an_entry_whose_event_exists_writes_nothing(journal):
    first = commit(journal, events=SPEND)
    again = [("shown", "k", {}), *SPEND]
    with pytest.raises(ConflictError):
        journal.note(entry(events=again, outcome="withheld"))
    hold = journal.claim(claim())
    with pytest.raises(ConflictError):
        hold.begin(entry(events=again))
    assert ([r.id for r in journal.receipts()], kinds(journal)) == ([first.id], ["spent"])
    assert journal.claim(claim()) is None
    hold.withhold(entry(outcome="withheld", events=again[:1]))
    assert kinds(journal) == ["spent", "shown"]


def test_of_commits_in_different_scopes_one_spends_an_event(journal):
    def spends(number):
        try:
            return bool(commit(journal, [str(number)], events=SPEND))
        except ConflictError:
            return False

    with ThreadPoolExecutor(4) as pool:
        assert sum(pool.map(spends, range(8))) == len(journal.receipts()) == 1


@pytest.mark.parametrize("kind", ["said", "put", "blanked"])
def test_an_entry_is_refused_once_the_conversation_has_moved_on(journal, kind):
    read = journal.append("t", "said", "first", {}).position
    journal.append("t", "shown", "k", {})
    journal.append("other", kind, "k", {})
    commit(journal, log_position=read)
    journal.append("t", kind, "k", {})
    with pytest.raises(ConflictError):
        commit(journal, log_position=read)
    assert len(journal.receipts()) == 1


def test_a_call_with_no_thread_has_no_log(journal):
    with pytest.raises(JournalError, match="no thread id"):
        commit(journal, thread_id=None, events=SPEND)
    assert journal.receipts() == []


def test_catching_up_needs_no_hold(journal):
    said = journal.append("t", "said", "m", {})
    commit(journal, changes=[("limit", None)])
    running = journal.claim(claim())
    running.begin(entry())
    events, found = journal.catch_up("t", 0, {"s": 0, "idle": 0}, HOUR)
    assert (events, found) == ([said], {"s": changes(journal), "idle": []})
    assert [change.ended is None for change in found["s"]] == [False, True]
    del running
    gc.collect()
    ended, deadline = None, time.monotonic() + 30
    while ended is None:
        assert time.monotonic() < deadline, "a commit whose worker is gone never ended"
        (change,) = journal.catch_up(None, 0, {"s": found["s"][0].position}, HOUR)[1]["s"]
        ended = change.ended


def test_open_questions_are_found_in_any_thread(journal):
    first, _, third = (journal.append(t, "asked", k, {"t": t}) for t, k in ["a1", "b2", "b3"])
    journal.append("b", "answered", "2", {})
    journal.append("b", "answered", "1", {})
    assert journal.unanswered() == [first, third]
    assert journal.unanswered("b") == [third] == [journal.find("asked", "3")]
    assert journal.find("answered", "3") is None
