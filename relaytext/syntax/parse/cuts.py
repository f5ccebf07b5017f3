"""Where to cut a token such as ``%a-1`` that the lexer took for one name."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable
from itertools import pairwise

from relaytext.syntax.grammar.lexer import KIND, name_length


def declared_names(tokens: list[str], kinds: dict[str, int], binders: Iterable[str]) -> frozenset[str]:
    """The variables that a text declares, or none if no other token starts with one of them."""
    found = {token for token, kind in kinds.items() if kind == KIND["LOCAL"]}
    if all(token[1:].isidentifier() for token in found):
        return frozenset()
    typed = {a for a, b in pairwise(tokens) if b == ":" and a in found}
    counts = Counter(tokens)  # `%x:A` is a name and a type, unless it is used under that name
    bound = {key for key in binders if ":" not in key or counts[key] > 1}
    plain = {
        match[1] for token in found - typed if (match := re.fullmatch(r"(%\w+)(?::[A-Za-z]\w*)?", token))
    }
    names = frozenset(typed | bound | plain)
    return names if any(name_length(token, names) < len(token) for token in found) else frozenset()
