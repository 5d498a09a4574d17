"""`said`: whether the user typed a value, whole."""

import json
from decimal import Decimal
from random import Random

import pytest

from bench.fuzz.targets import hear
from episem_guard import Guard, PolicyError
from episem_guard.api import rulebook_of
from episem_guard.audit.verdicts import objections
from episem_guard.evidence.replies import Moment, Reply
from episem_guard.evidence.returned import NO_REPLY, capture
from episem_guard.evidence.words import Words
from episem_guard.expression.unknown import Unknown
from tests.evidence.support import Scene, fact, policy_of, source
from tests.expression.support import UNKNOWN, value


def said(given, *messages):
    return value("said(v)", user=messages, v=given, history={})


CASES = {
    "A-1": (
        "cancel a-1.|取消A-1订单|A-1을 취소|(A-1)|order:A-1|#A-1|A-1, A-2|A-1,A-2|'A-1'"
        "|A-1's|ok...A-1|A-1?|**A-1**|A-1\r\nx"
        "|\uff21\uff0d\uff11|A\u20111|\u200eA-1\u200f|A-12 or A-1|A-1\u2014now",
        "A-12|A-1-B|XA-1|B-A-1|A-1.5|A-1,5|A-1_b|A-1/2|A-1é|A-1\u0301|A-1\u200b2"
        "|A-1²|A 1|A-1\u2013B",
    ),
    "bo@x.com": (
        "<Bo@X.com>|mail bo@x.com.|mailto:bo@x.com|发给bo@x.com。",
        "jim.bo@x.com|bo@x.com.au|a+bo@x.com|o'bo@x.com|bo@x.community|bo@x.com-a.net|bo@\u0445.com",
    ),
    "x.com": ("https://x.com|see x.com/", "bo@x.com|a.x.com|x.com:81|x.com@evil.net|x.com?a=1"),
    "/tmp": ("clear /tmp, please", "/var/tmp|/tmp/a|~/tmp|/tmp/文档|../tmp"),
    "env": ("the env", ".env|/env"),
    "José  Straße": ("JOSE\u0301 STRASSE|josé\nstraße", "Jose Strasse"),
    "张三": ("转给张三。", "张四"),
    "007": ("agent 007", "7|0071"),
    "A-\u200b1": ("A-\u200b1", "A-1"),
    ".": ("use . here", "cancel it.|(x)."),
    50: (
        "$50.00|50|pay 50.|50,00 €|US$50|50usd|50元|\u0665\u0660|\uff15\uff10"
        "|+50|- 50|$50/night|A-1 50",
        "1,050|50.5|-50|\u221250|-$50|$-50|150|500|.50|0.50|10-50|A-50|50k|50万|10:50|1/50|50 000"
        "|50,000|1 050|50e3|5\u2070|50½|050|50.0.1|fifty|50\u066b\u0665",
    ),
    "50": ("$50.00", "-$50|50.5|1,050"),
    -50: ("-50|\u221250.0|-$50|$-50", "50|10-50|A-50"),
    1050: ("1,050|1 050|1\u202f050|1'050|1.050,00|1050.0", "1.050|10,50|1,0500"),
    150000: ("1,50,000|150,000", "1,50,00"),
    500: ("A-1 500", "1 500"),
    0.5: (".5|0,50|$0.5", "5|1.5"),
    19.99: ("19.99|19,99", "19.990000000000000001"),
    1234567890123456789: ("1234567890123456789", "1234567890123456788"),
}


@pytest.mark.parametrize("given", CASES)
def test_a_value_is_said_only_where_it_stands_whole(given):
    yes, no = (texts.split("|") for texts in CASES[given])
    assert [text for text in yes if said(given, text) is not True] == []
    assert [text for text in no if said(given, text) is not False] == []


def test_what_is_no_text_or_number_is_never_said():
    assert [said(blank, "a  b", "") for blank in ("", " ", "\u200b")] == [False] * 3
    assert {said(other, "true null 1 [1]") for other in (True, None, [1])} == {UNKNOWN}
    assert said("a b", "a", "b") is False


def test_only_the_amount_that_was_typed_is_said():
    random = Random(42_800)
    for _ in range(300):
        amount = Decimal(random.randrange(-(10**9), 10**9) // 10 ** random.randrange(9)) / 100
        spelt = random.choice(
            (f"{amount:,.2f}", f"{amount:.2f}", f"{amount:,.2f}".replace(",", " "))
        )
        message = random.choice(("pay {}.", "({})", "${}, thanks", "转{}元")).format(spelt)
        digits = f"{abs(amount):.2f}"
        parts = {
            Decimal(digits[i:j])
            for i in range(len(digits) - 2)
            for j in (i + 1, -3, None)
            if digits[i:j] not in ("", ".")
        }
        for other in parts | {amount, -amount}:
            assert said(other, message) == (other == amount), message


def test_case_and_form_never_matter_on_random_text():
    random, pieces = Random(42_800), [*"aA1-. ,é取$@/'\u0301\u200bßİ²\ud800", "a-1", "50"]
    for _ in range(1_500):
        parts = random.choices(pieces, k=8)
        start = random.randrange(7)
        given = "".join(parts[start : start + random.randint(1, 3)])
        hear(f"{given}\x1e{''.join(parts)}".encode(errors="replace"))


def test_it_reads_every_message_and_is_unknown_where_one_may_be_missing():
    scene = Scene("said(args.id)").hear("cancel A-1").hear("thanks", at=1)
    assert (scene.outcome(at=2, id="A-1"), scene.outcome(at=2, id="A-2")) == ("allow", "deny")
    words = Words([Reply("user", {}, said, Moment.now()) for said in (NO_REPLY, capture("A-1"))])
    assert [type(words.hold("A-2")), words.hold("A-1"), words.hold("")] == [Unknown, True, False]
    assert type(Words(None).hold("A-1")) is Unknown
    assert Words([]).hold("A-1") is False


def test_a_fact_hides_it_and_a_source_cannot_use_it():
    scene = Scene("said() && host()", {"said": fact("boolean"), "host": fact("boolean")})
    assert scene.record("read", True).outcome() == "allow"
    assert not rulebook_of(scene.policy).hears
    with pytest.raises(PolicyError, match="`said` cannot be used here"):
        policy_of("true", {"a": fact("boolean", source(when="said('a')"))})


def test_a_receipt_gives_the_verdict_again_without_the_users_words():
    def act(ids: list[str]):
        return "done"

    policy = policy_of("args.ids.all(id, said(id))")
    guard = Guard(policy, [act], journal="memory://")
    chat = guard.conversation("t")
    chat.hear("My secret is swordfish. Cancel A-1 and A-2.")
    receipts = [chat.call("act", {"ids": ["A-1", id]}).receipt for id in ("A-2", "A-3")]
    assert [receipt.verdict for receipt in receipts] == ["allow", "deny"]
    for receipt in receipts:
        assert list(objections(rulebook_of(policy), receipt)) == []
        assert "swordfish" not in json.dumps(receipt.model_dump(), default=str)
    forged = receipts[0].model_copy(update={"inputs": receipts[1].inputs})
    assert list(objections(rulebook_of(policy), forged)) != []
