"""Quotes and backslashes in option strings."""

from __future__ import annotations

import re

from relaytext.errors import RelayValueError
from relaytext.target.messages import show

# Few targets have quotes, so these patterns are left for `re` to compile when one does.
_INSIDE = r"[^'\\]*(?:\\.[^'\\]*)*"
_PIECES = {separator: rf"(?s)(?:[^{separator}'\\]+|\\.?|'{_INSIDE}')+|'" for separator in " ,"}


def split(text: str, separator: str) -> list[str]:
    """Cut at each separator that is neither quoted nor escaped, and drop the empty pieces."""
    if "'" not in text and "\\" not in text:
        pieces = text.split(separator)
        return [piece for piece in pieces if piece] if "" in pieces else pieces
    pieces = re.findall(_PIECES[separator], text)
    if "'" in pieces:
        raise RelayValueError(f"a quote is not closed in {show(text)}")
    return pieces


def unquote(text: str) -> str:
    """Remove quotes that enclose everything, then the backslashes outside any other quotes."""
    if "\\" not in text:
        return text[1:-1] if text[:1] == "'" == text[-1] and text.count("'") == 2 else text
    if re.fullmatch(f"(?s)'{_INSIDE}'", text):
        text = text[1:-1]
    return re.sub(rf"(?s)('{_INSIDE}'?)|\\(.?)", r"\1\2", text)


def quote(text: str, separators: str) -> str:
    """Escape ``text``, and put it in quotes if it has one of the separators."""
    text = text.replace("\\", "\\\\").replace("'", "\\'")
    for separator in separators:
        if separator in text:
            return f"'{text}'"
    return text
