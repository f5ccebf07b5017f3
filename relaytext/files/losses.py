"""What a file would lose if its printed form replaced it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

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
        found += [
            f"{node.location if node else source.name}: {old} hides another variable, and would become {new}"
            for node, old, new in printed.renamed
        ]
    has_tir = any(isinstance(function, PrimFunc) for function in module.functions.values())
    if style and module.spelling.kept and not has_tir:
        found.append(f"{source.name}: the metadata has entries that nothing uses, which would be dropped")
    # These come from the two texts, not from the nodes, so that a comment which the reader missed shows.
    kept = Counter(gist for _, gist, _ in _comments(printed.text))
    for offset, gist, is_inner in _comments(source.text):
        kept[gist] -= 1
        if is_inner:
            found.append(f"{source.locate(offset)}: a comment within a type or a device would have to move")
        elif kept[gist] < 0 and (gist or not style):
            found.append(
                f"{source.locate(offset)}: this {'' if gist else 'type or span '}comment would have no place"
            )
    return found


def _comments(text: str) -> Iterator[tuple[int, str, bool]]:
    """Each comment's offset, its words (none if it has a type or a span), and whether a token holds it."""
    for start, end in lexer_for("file").scan(text):
        token = text[start:end]
        if terminal("ANNOTATION").fullmatch(token):
            yield start, "", False
        elif not OMITTED.match(token):
            yield from ((start, " ".join(each.split()), each != token) for each in comments_within(token))
