"""`host` and `regex.extractAll`."""

from random import Random

import pytest

from bench.fuzz.targets import locate
from episem_guard import PolicyError
from tests.evidence.support import policy_of
from tests.expression.support import UNKNOWN, value


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("HTTPS://Acme.COM.:443/a@b?c=https://x.net#d", "acme.com"),
        ("https://user:pw@acme.com", "acme.com"),
        ("https://acme.com@evil.net", "evil.net"),
        ("https://evil.net#@acme.com", "evil.net"),
        ("https://evil.net?@acme.com", "evil.net"),
        ("s3://my_bucket/key", "my_bucket"),
        ("http://[0:0::1]:80/", "::1"),
        ("http://10.0.0.1", "10.0.0.1"),
        ("https://BÜCHER.de", "xn--bcher-kva.de"),
        ("https://\u0430cme.com", "xn--cme-5cd.com"),
        (" o'neil+a@Acme.com ", "acme.com"),
        ("mailto:bo@acme.com", "acme.com"),
        ("José M. Lee (Sales) <bo@acme.com>", "acme.com"),
        ('"Lee, Bo" <bo@acme.com>', "acme.com"),
        ('"bo@acme.com" <x@evil.net>', "evil.net"),
    ],
)
def test_the_host_has_one_spelling(text, expected):
    assert value("host(v)", v=text) == expected


@pytest.mark.parametrize(
    "text",
    [
        *("", "acme.com", "//acme.com", "https:acme.com", "https:///acme.com", "file:///a", 7),
        *("https://acme.com\\@evil.net", "https://acme.com\\.evil.net", "https://a@b@acme.com"),
        *(
            "https://acme.com:evil.net",
            "https://acme.com:99999",
            "https://acme%2ecom",
            "http://a..b",
        ),
        *("https://acme.com https://evil.net", "https://acme.com/,https://evil.net"),
        *("https://ac\tme.com", "https://acme.com\n", "https://ac\u200bme.com", "http://a.com.."),
        *("https://\uff41cme.com", "https://acme\u3002com", "https://faß.de", "http://\u212a.com"),
        *("http://0x7f.1", "http://2130706433", "http://010.0.0.1", "http://[::ffff:a00:1]"),
        *("javascript://acme.com/%0aalert(1)", "mailto:bo@acme.com?cc=x@evil.net"),
        *("bo@acme.com,x@evil.net", "bo@acme.com x@evil.net", "x@evil.net@acme.com"),
        *("x@evil.net <bo@acme.com>", "Lee, Bo <bo@acme.com>", "<bo@acme.com> <x@evil.net>"),
        *('"x@evil.net, " <bo@acme.com>', '"x@evil.net"@acme.com', "x%evil.net@acme.com"),
        *("evil.net/x@acme.com", "bo@acme.com\r\nBcc: x@evil.net", "x\uff20evil.net <bo@acme.com>"),
        *("bo@[10.0.0.1]", "git@acme.com:a/b", "all:bo@acme.com;", "bo@acme.com (x@evil.net)"),
    ],
)
def test_what_could_be_read_in_two_ways_has_no_host(text):
    assert value("host(v)", v=text) == UNKNOWN


def test_other_parsers_agree_with_every_host_that_is_known():
    random, known = Random(42_800), 0
    pieces = [*'@:/\\?#.<>", ()%[]é', *["a.com", "b.net", "80", "x"] * 4]
    for _ in range(6_000):
        form = random.choice(("https://{}", "{}<x@a.com>", "x@{}", "{}@a.com"))
        text = form.format("".join(random.choices(pieces, k=random.randint(1, 4))))
        locate(text.encode())
        known += value("host(v)", v=text) != UNKNOWN if known < 50 else 0
    assert known == 50


@pytest.mark.parametrize(
    ("text", "pattern", "expected"),
    [
        ("é1 é22", r"é\d+", ["é1", "é22"]),
        ("a=1 b= c=3", r"\w=(\d*)", ["1", "3"]),
        ("abc", r"\d", []),
        ("cafe\u0301", "café", UNKNOWN),
        ("ab", "(a)(b)", UNKNOWN),
        ("ab", "(", UNKNOWN),
        pytest.param("a" * 10_001, "a", UNKNOWN, id="too many"),
    ],
)
def test_extract_all(text, pattern, expected):
    assert value("regex.extractAll(t, p)", t=text, p=pattern) == expected


def test_a_pattern_with_two_groups_is_refused_at_load():
    with pytest.raises(PolicyError, match="at most one group"):
        policy_of("size(regex.extractAll(args.a, '(a)(b)')) == 0")
