"""Users' text on its way to a terminal or a comment."""


def printable(text: str) -> str:
    """One line, with control characters spelt out."""
    return "".join(
        character if character.isprintable() else character.encode("unicode_escape").decode()
        for character in text
    )


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
