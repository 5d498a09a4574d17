"""Limits on one reply, on a thread's replies, and on their age."""

import json
from datetime import UTC, datetime, timedelta

import pytest

from episem_guard.api import rulebook_of
from episem_guard.evidence.knowledge import Evidence
from episem_guard.evidence.replies import MAX_BYTES, Moment, Reply
from episem_guard.evidence.returned import capture
from episem_guard.expression.unknown import Need
from tests.evidence.support import Scene, fact, mcp, policy_of, source

FACTS = {"n": fact("integer", source(value="result.n"), of={"id": "integer"}, max_age="2s")}


def live():
    return Evidence(rulebook_of(policy_of("true", FACTS)), {})


@pytest.mark.parametrize(
    ("make", "limit"),
    [
        (lambda: " " * (2**24 + 1), "16,777,216 characters"),
        (lambda: mcp(*[" " * 2**23] * 3), "16,777,216 characters"),
        (lambda: [[0] * 1001] * 1000, "1,000,000 values"),
        (lambda: "[" * 70 + "]" * 70, "64 levels"),
        (lambda: json.loads("[" * 70 + "]" * 70), "64 levels"),
    ],
)
def test_the_limit_that_a_reply_is_past_is_named(make, limit):
    scene = Scene("n(1) > 0", FACTS).record("read", make(), id=1)
    assert scene.outcome() == "invalid"
    assert f"the limit of {limit}" in scene.detail()


def test_a_thread_keeps_only_so_many_bytes_and_knows_what_it_dropped():
    evidence, returned = live(), capture({"n": 1, "text": "a" * 2**20})
    for number in range(100):
        evidence.add(Reply("read", {"id": number}, returned, Moment.now()))
        assert 2**20 <= evidence.size <= MAX_BYTES
    evidence.absorb()
    now = datetime.now(UTC)
    assert evidence.find(Need("n", (99,)), now).value == 1
    assert evidence.find(Need("n", (0,)), now).reason == "stale"


@pytest.mark.parametrize(
    ("by_wall_clock", "by_ticks", "is_stale"),
    [(0, 0, False), (-3600, 0, False), (-3600, 3, True), (0, 3, True), (3, 0, True)],
)
@pytest.mark.parametrize("journal_ahead", [-90, 90])
def test_a_live_reply_ages_by_whichever_of_the_hosts_clocks_went_further(
    by_wall_clock, by_ticks, is_stale, journal_ahead
):
    evidence, (at, tick) = live(), Moment.now()
    began = Moment(at - timedelta(seconds=by_wall_clock), tick - by_ticks * 10**9)
    evidence.add(Reply("read", {"id": 1}, capture({"n": 1}), began))
    evidence.absorb()
    finding = evidence.find(Need("n", (1,)), at + timedelta(seconds=journal_ahead))
    assert finding.reason == "stale" if is_stale else finding.value == 1
