"""The words that messages and reports share."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

_MOST_LISTED = 5


def clip(text: str, width: int = 60) -> str:
    """Shorten a piece of input so that a message can quote it."""
    return printable(text if len(text) <= width else text[: width - 3] + "...")


def printable(text: str) -> str:
    """A name or a label from a file, without the control characters that a terminal would obey."""
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def near_miss(word: str, choices: Iterable[str], sigil: str = "") -> str:
    """The end of a message that offers the closest choice, or nothing if none is close.

    >>> near_miss("flaot32", ["int8", "float32"])
    '; did you mean float32?'
    """
    from difflib import get_close_matches

    # difflib is quadratic in a word's length.
    close = get_close_matches(word[:200], [choice for choice in choices if len(choice) <= 200], n=1)
    return f"; did you mean {sigil}{printable(close[0])}?" if close else ""


def counted(count: int, noun: str, plural: str = "") -> str:
    """
    >>> counted(1, "use"), counted(1200, "use"), counted(2, "axis", "axes")
    ('1 use', '1,200 uses', '2 axes')
    """
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def listed(items: Sequence[str], total: int | None = None) -> str:
    """The first few of some items, of which there may be a ``total`` that is larger.

    >>> listed(list("abcdefg"))
    'a, b, c, d, e and 2 more'
    """
    more = (len(items) if total is None else total) - _MOST_LISTED
    first = ", ".join(items[:_MOST_LISTED])
    return f"{first} and {more:,} more" if more > 0 else first
