"""The host of a URL or a mail address. Whatever two programs could read differently is unknown."""

import re
from ipaddress import IPv4Address, IPv6Address
from typing import Any
from unicodedata import normalize

from episem_guard.expression.kinds import mismatch
from episem_guard.expression.unknown import Unknown

_AMBIGUOUS = Unknown(
    "host needs exactly one plain URL, such as https://example.com/a, or one mail address"
)
_LONGEST = 100_000
_URL = re.compile(
    r"(?!javascript:|vbscript:|data:)[a-z][a-z0-9+.-]*+://(?:[\w.~%!$&()*+=:-]*+@)?"
    r"(?P<host>\[[0-9a-f:]++\]|[^/?#:@\[\]]++)(?::(?P<port>[0-9]{0,5}+))?(?P<rest>[/?#].*)?",
    re.ASCII | re.IGNORECASE,
)
_ANOTHER_URL = re.compile(r"[,;|][a-z][a-z0-9+.-]{0,30}://", re.IGNORECASE)
# Mail servers route by `%` and `!`, and with `/`, `?` or `#` it could be a URL without its scheme.
_ADDRESS = re.compile(r"(?i:mailto:)?[\w.+'=&$*^~-]++@(?P<host>[^@]++)")
_WORDS = r'[^"()<>@,;:/\\\[\]]'
_NAMED = re.compile(
    rf'(?:{_WORDS}|\({_WORDS}*+\)|"[^"\\@]*+"|"[^"\\,;<>]*+")*+<(?P<address>[^<>]++)>'
)
_LABELS = re.compile(r"(?:[a-z0-9_-]{1,63}\.)*(?P<last>[a-z0-9_-]{1,63})")
_NUMERIC = re.compile(r"[0-9]+|0x[0-9a-f]*")


def host(text: Any) -> Any:
    if type(text) is not str:
        return mismatch("host", text)
    text = text.strip(" ")
    if len(text) > _LONGEST or not text.isprintable():
        return _AMBIGUOUS
    try:
        return _canonical(_written_host(text))
    except ValueError:
        return _AMBIGUOUS


def _written_host(text: str) -> str:
    if url := _URL.fullmatch(text):
        if " " in text or _ANOTHER_URL.search(text) or int(url["port"] or 0) > 65_535:
            raise ValueError
        return url["host"]
    # Some programs fold a full-width at sign or comma before they split a list of addresses.
    if (named := _NAMED.fullmatch(text)) and _NAMED.fullmatch(normalize("NFKC", text)):
        text = named["address"]
    if (address := _ADDRESS.fullmatch(text)) is None or address["host"].startswith("["):
        raise ValueError
    return address["host"]


def _canonical(written: str) -> str:
    """One spelling for each host, so that no other spelling gets past a rule."""
    if written.startswith("["):
        address = IPv6Address(written[1:-1])
        if address.ipv4_mapped:
            raise ValueError
        return address.compressed
    name = written.removesuffix(".").lower()
    if len(name) > 253 or normalize("NFKC", written) != normalize("NFC", written):
        raise ValueError
    if not written.isascii():
        composed = normalize("NFC", name)
        name = composed.encode("idna").decode()
        # The standards for such names differ on what they respell, as with ß.
        if composed.isascii() or name.encode().decode("idna") != composed:
            raise ValueError
    if (labels := _LABELS.fullmatch(name)) is None:
        raise ValueError
    # Browsers read 0x7f.1 and 2130706433 as 127.0.0.1.
    return str(IPv4Address(name)) if _NUMERIC.fullmatch(labels["last"]) else name
