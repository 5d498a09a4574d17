"""Whether a value stands, whole, in what the user typed."""

from collections.abc import Iterable, Iterator
from decimal import Decimal
from functools import cached_property
from unicodedata import decimal, normalize

import regex

from episem_guard.data.values import MAX_DIGITS

_RESPELT = str.maketrans({"\u2010": "-", "\u2212": "-", "\u2019": "'"})
# Compatibility forms would turn 5² into 52, and Acme™ into AcmeTM.
_FOLDABLE = regex.compile(r"[^\p{No}\p{So}]+")
_INVISIBLE = regex.compile(r"\p{Cf}")
_BLANK = regex.compile(r"\s+")

_UNSPACED = (
    r"[\p{Han}\p{scx=Hiragana}\p{scx=Katakana}\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]"
)
"""Scripts in which nothing shows where a word ends."""
_LETTER = r"[\p{L}\p{N}\p{M}\p{Pc}\p{Cf}]"
_SPACED = rf"(?:(?!{_UNSPACED}){_LETTER})"
_JOINER = r"[-\u2012\u2013.@/\\+&%~']"
_NOT_BEFORE = (
    rf"{_SPACED}(?!{_UNSPACED})",
    rf"{_LETTER}{_JOINER}{{1,8}}(?<!\.\.\.)",
    r"[-\u2012\u2013./\\+~](?<!\.\.\.|://)",
    r"\d[,:\u066b\u066c](?=\d)",
)
_NOT_AFTER = (
    r"\p{M}",
    rf"(?<!{_UNSPACED}){_SPACED}",
    rf"(?!\.\.\.|'s\b){_JOINER}{{1,8}}{_LETTER}",
    rf"[?#=]{_SPACED}",
    r":\d",
    r"(?<=\d)[,\u066b\u066c]\d",
)
_STARTS = regex.compile("".join(f"(?<!{part})" for part in _NOT_BEFORE))
_ENDS = regex.compile("".join(f"(?!{part})" for part in _NOT_AFTER))
_HAS_LETTER = regex.compile(r"[\p{L}\p{N}]")

_CURRENCY = "(?:usd|eur|gbp|chf|cad|aud|jpy|cny|inr)"
_NUMERAL = regex.compile(
    r"(?P<sign>[-+\u2012\u2013]?)(?:\p{Sc} ?|" + _CURRENCY + r")?(?P<inner>-?)"
    r"(?P<digits>(?:\d{1,3}(?: \d{3}(?!\d))++|\d++|(?<!\.)(?=\.\d))(?:[.,'\u066b\u066c]\d++)*+)"
    r"(?:" + _CURRENCY + r"|/\p{L}++)?"
)
_MULTIPLIER = regex.compile("[十百千万萬億亿兆割折만천백억]")
_NOTATIONS = [
    (regex.compile(rf"(?P<whole>{whole})(?:{point}(?P<fraction>{fraction}))?"))
    for whole, point, fraction in (
        (r"0?|[1-9]\d*|[1-9]\d{0,2}(?:,\d{3})+|[1-9]\d?(?:,\d\d)+,\d{3}", r"\.", r"\d+"),
        (r"[1-9]\d{0,2}(?:[ ']\d{3})+", "[.,]", r"\d+"),
        (r"0|[1-9]\d*|[1-9]\d{0,2}(?:\.\d{3})+", ",", r"\d\d?"),
    )
]
"""The first that fits is the reading, so 1,050 is a thousand and fifty, and 1.050 is not."""
_PLAIN_NUMBER = regex.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?")


class Typed:
    """Some messages, prepared once for any number of questions."""

    def __init__(self, messages: Iterable[str]) -> None:
        self._as_typed = list(map(_folded, messages))
        self._as_seen = [_INVISIBLE.sub("", message) for message in self._as_typed]

    def holds(self, value: str | Decimal) -> bool:
        if isinstance(value, Decimal):
            return value in self._numbers
        text = _folded(value).strip()
        if len(text) <= MAX_DIGITS and _PLAIN_NUMBER.fullmatch(text):
            return Decimal(text) in self._numbers
        if not _HAS_LETTER.search(text):
            return bool(text) and any(f" {text} " in f" {message} " for message in self._as_seen)
        # A value with an invisible character is not the one that the user sees.
        messages = self._as_typed if _INVISIBLE.search(text) else self._as_seen
        return any(_is_whole_in(text, message) for message in messages)

    @cached_property
    def _numbers(self) -> frozenset[Decimal]:
        return frozenset(number for message in self._as_seen for number in _numbers_in(message))


def _folded(text: str) -> str:
    if not text.isascii():
        text = _FOLDABLE.sub(
            lambda run: normalize("NFKC", normalize("NFKC", run[0]).casefold()), text
        )
    return _BLANK.sub(" ", text.lower().translate(_RESPELT))


def _is_whole_in(text: str, message: str) -> bool:
    start = message.find(text)
    while start >= 0:
        if _STARTS.match(message, start) and _ENDS.match(message, start + len(text)):
            return True
        start = message.find(text, start + 1)
    return False


def _numbers_in(message: str) -> Iterator[Decimal]:
    at = 0
    while found := _NUMERAL.search(message, at):
        start, at = found.start(), max(found.end(), found.start() + 1)
        # A currency's sign parts a number from the letters before it, as in US$50.
        is_priced = (
            not found["sign"] and found.start("digits") > start and not message[start].isalpha()
        )
        if not (_STARTS.match(message, start) or (is_priced and not found["inner"])):
            # In "A-1 500", the digits after the blank are a number of their own.
            if (blank := found["digits"].find(" ")) >= 0 and found["digits"].count(" ") < 8:
                at = found.start("digits") + blank
        elif _ENDS.match(message, at) and not _MULTIPLIER.match(message, at):
            is_negative = bool(found["inner"]) or found["sign"] not in ("", "+")
            if (number := _read(found["digits"])) is not None:
                yield number.copy_negate() if is_negative else number


def _read(numeral: str) -> Decimal | None:
    if len(numeral) > MAX_DIGITS:
        return None
    ascii_digits = "".join(str(decimal(character, character)) for character in numeral)
    ascii_digits = ascii_digits.replace("\u066b", ".").replace("\u066c", ",")
    for notation in _NOTATIONS if ascii_digits.isascii() else ():
        if parts := notation.fullmatch(ascii_digits):
            whole = "".join(filter(str.isdigit, parts["whole"]))
            return Decimal(f"0{whole}.{parts['fraction'] or 0}")
    return None
