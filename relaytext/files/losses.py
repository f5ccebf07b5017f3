"""What a file would lose if its printed form replaced it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from relaytext.ir import Module, PrimFunc
from relaytext.syntax.grammar.lexer import comments_within, lexer_for, terminal
from relaytext.syntax.parse.comments import OMITTED
from relaytext.syntax.print.writer import Printed, StyleName


def losses(module: Module, printed: Printed, style: StyleName) -> list[str]:
    """A located message for each thing that the module's text has and the printed text does not.

    What a style is documented to leave out or rename does not count.
    """
    source = module.source
    if source is None:
        return []
    found = [f"{place}: {name} is never used, and would be dropped" for name, place in module.unused]
    if style != "tvm":
        for node, old, new in printed.renamed:
            place = (node and node.location) or source.name
            found.append(f"{place}: {old} hides another variable, and would become {new}")
    has_tir = any(isinstance(function, PrimFunc) for function in module.functions.values())
    if style and module.spelling.kept and not has_tir:
        found.append(f"{source.name}: the metadata has entries that nothing uses, which would be dropped")
    # These come from the two texts, not from the nodes, so that a comment which the reader missed shows.
    kept = Counter(comment.words for comment in _comments(printed.text))
    for comment in _comments(source.text):
        kept[comment.words] -= 1
        if comment.is_within_token:
            loss = "a comment within a type or a device would have to move"
        elif kept[comment.words] >= 0:
            continue
        elif comment.words:
            loss = "this comment would have no place"
        elif style is None:
            loss = "this type or span comment would have no place"
        else:
            continue
        found.append(f"{source.locate(comment.offset)}: {loss}")
    return found


class _Comment(NamedTuple):
    offset: int
    #: Empty for a comment that holds a type or a span.
    words: str
    is_within_token: bool


def _comments(text: str) -> Iterator[_Comment]:
    for start, end in lexer_for("file").scan(text):
        token = text[start:end]
        if terminal("ANNOTATION").fullmatch(token):
            yield _Comment(start, "", False)
        elif not OMITTED.match(token):
            for comment in comments_within(token):
                yield _Comment(start, " ".join(comment.split()), comment != token)
