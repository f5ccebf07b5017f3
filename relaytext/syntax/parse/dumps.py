"""How a dump starts, and whether a text that does not parse is a log of them."""

from __future__ import annotations

import re

from relaytext.syntax.grammar.lexer import Fault, terminal
from relaytext.syntax.parse.messages import DefinedTwice, Misplaced

#: The start of a dump, which in a log may come after a prefix, a bracket or a banner.
DUMP_START = re.compile(
    r'#\[version\s*=\s*"|#\[device |#\[attrs\(|^ *v0\.0\.[0-9] *$'
    r"|\bdef @|\btype (?:[\w.]+|`[^`\n]{0,200}`)(?:\[[^\]\n]{0,200}\])? \{\s*$|@[^\s@]{1,400} = primfn\("
    r"|\bfn (?:\[[^\]\n]{0,200}\])?\((?:%|\) (?:\{|->[^{\n]{0,2000}\{)|\w+=)|\bfree_var %|^ *%0 = ",
    re.MULTILINE,
)
_CODE_LINE = re.compile(r"\s*(?:def|fn|type|extern|free_var|let|#\[|%|\}\s*$)", re.MULTILINE)


def is_log(text: str, tokens: list[str], fault: Fault, offset: int) -> bool:
    """Whether the fault is in text between dumps, or is the start of a second one."""
    before = tokens[: fault.at]
    line_start = text.rfind("\n", 0, offset) + 1
    if isinstance(fault, DefinedTwice):
        return tokens[fault.at] == "@main"
    if terminal("HEADER").fullmatch(tokens[fault.at]):
        return isinstance(fault, Misplaced)
    in_block = before.count("{") + before.count("{virtual_device=") > before.count("}")
    in_signature = before.count("(") > before.count(")") and "def" in before
    if in_block or in_signature or _CODE_LINE.match(text, line_start):
        return False
    return bool(DUMP_START.search(text, 0, offset + 1_000_000))
