"""What a file would lose if its printed form replaced it."""

from __future__ import annotations

from collections import Counter

from relaytext.ir import Module, PrimFunc
from relaytext.syntax.grammar.lexer import KIND, is_comment, lexer_for
from relaytext.syntax.parse.remarks import OMITTED
from relaytext.syntax.print.writer import Printed, StyleName


def losses(module: Module, printed: Printed, style: StyleName) -> list[str]:
    """A located message for each thing that the module's text has and the printed text does not.

    What a style is documented to leave out or rename does not count.
    """
    source = module.source
    if source is None:
        return []
    found = [
        f"{source.location(at)}: {name} is never used, and would be dropped" for at, name in source.unused
    ]
    if style != "tvm":
        found += [
            f"{node.location if node else source.name}: {old} hides another variable, and would become {new}"
            for node, old, new in printed.renamed
        ]
    has_tir = any(isinstance(function, PrimFunc) for function in module.functions.values())
    if style and source.kept_table and not has_tir:
        found.append(f"{source.name}: the metadata has entries that nothing uses, which would be dropped")
    gone = _comments(source.text) - _comments(printed.text)
    for kind, what in (("COMMENT", "comment"), ("ANNOTATION", "type or span comment"))[: 1 if style else 2]:
        if missing := gone[KIND[kind]]:
            found.append(f"{source.name}: {missing} {what}{'s' * (missing > 1)} would have no place")
    return found


def _comments(text: str) -> Counter[int]:
    """How many comments there are of each kind of token."""
    lexer = lexer_for("file")
    tokens = [token for token in lexer.split(text) if is_comment(token) and not OMITTED.match(token)]
    kinds = lexer.kinds([*tokens, ""])
    return Counter(kinds[token] for token in tokens)
