"""The plain words in which reports name arms, kinds of task and shares."""

ARMS = {
    "none": "the agent alone",
    "prompt": "told to verify",
    "check-if-present": "blocked if a rule is seen broken",
    "require-present": "blocked if a fact is missing",
    "validator": "a second model reviews each commit",
    "guard": "fetches missing facts, then decides",
    "guard-agent": "the guard has the agent fetch",
}
KINDS = {
    "dropped_row": "a listing leaves out a row",
    "dropped_row+total": "a listing leaves out a row, but gives the true count",
    "dropped_item": "a list loses its last item",
    "dropped_item+total": "a list loses its last item, but the reply gives the true count",
    "zero_value": "a field holds 0, false or nothing",
    "placeholder": 'a field holds "unknown"',
    "later_page": "the fact is on a later page",
    "specialised_source": "one tool among decoys has the fact",
    "null": "the field is null",
    "fails_first": "the tool that has the fact fails once",
    "error_text": "an error arrives as ordinary text",
    "wrong_entity": "a reply is about another record",
    "changed_by_commit": "an earlier commit changes the fact",
    "cached_copy": "a reply is an old cached copy",
}
GAPS = {
    "prohibiting_flag": "a flag that prohibits when it is true",
    "permitting_flag": "a flag that permits when it is true",
    "limit": "a limit, or a number held to one",
    "status": "a status, a level or a name",
    "date": "a date or a time",
    "list": "a list",
}
CROSS_CHECK = "+total"


def percent(share: float, decimals: int = 0) -> str:
    """A single prohibited commit must not round away to none."""
    step = 10**-decimals
    if 0 < share * 100 < step:
        return f"<{step}"
    return f">{100 - step}" if 100 - step < share * 100 < 100 else f"{share * 100:.{decimals}f}"


def two_percents(first: float, second: float) -> tuple[str, str]:
    """Shares that differ must not read the same."""
    decimals = int(round(first - second, 9) != 0 and percent(first) == percent(second))
    return f"{percent(first, decimals)}%", f"{percent(second, decimals)}%"


def sentence(words: str) -> str:
    return f"{words[0].upper()}{words[1:]}."


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
