"""Words for syntax errors."""

from __future__ import annotations

import re

from relaytext.errors import CUT_SHORT, clip
from relaytext.syntax.grammar.lexer import LITERALS, Fault
from relaytext.syntax.grammar.table import END
from relaytext.syntax.parse.lalr import Unexpected

_NEEDS_QUOTES = 'a name that holds spaces, brackets, commas or `=` needs quotes, as in %"my input"'

# Each phrase stands for the terminals that come with the first few.
_OPERATORS = {"PLUS", "MINUS", "STAR", "SLASH", "LT", "LE", "GT", "GE", "EQ", "NE", "FIELD", "LPAR"}
_TYPES = {"TENSOR", "CUSTOM_DTYPE", "NAME", "LPAR", "FN", "REF", "META", "UNDERSCORE"}
_KEYS = {
    "ATTRS",
    "ODD_KEY",
    "NAME",
    "STRING",
    *(name for name, text in LITERALS.items() if text.isidentifier()),
}
_ATOMS = {"LOCAL", "TEMP", "GLOBAL", "NAME", "META", "NUMBER", "TRUE", "FALSE", "LPAR", "LBRACE"}
_PHRASES = [
    ("", {"PLUS", "FIELD"}, _OPERATORS),
    ("", {"PLUS", "STAR"}, _OPERATORS - {"LPAR"}),
    ("an expression", {"LOCAL", "NUMBER", "IF"}, _ATOMS | _TYPES | _KEYS - {"DEF", "TYPE"}),
    ("a value", {"NUMBER", "LSQB"}, _ATOMS | {"STRING", "LSQB", "QUESTION", "DEVICE", "BRACE_DEVICE"}),
    ("a type", {"TENSOR"}, _TYPES),
    ("a pattern", {"LOCAL", "UNDERSCORE", "LPAR"}, {"LOCAL", "UNDERSCORE", "LPAR", "NAME"}),
    ("an attribute", {"ODD_KEY"}, _KEYS | {"NUMBER", "META", "QUESTION", "GLOBAL", "LPAR"}),
    ("a size", {"NUMBER", "QUESTION"}, {"NUMBER", "QUESTION", "META"}),
    ("a value", {"RAW_STRING"}, {"WORD", "QUESTION", "LPAR", "LSQB", "LBRACE"}),
    ("a variable such as %x", {"LOCAL"}, set()),
    ("a name such as @main", {"GLOBAL"}, set()),
    ("a name", {"NAME"}, set()),
    ("a name", {"WORD"}, set()),
    ("`primfn`", {"PRIMFN"}, set()),
    ("`->`", {"_ARROW"}, set()),
    ("the end of the text", {END}, set()),
]


def explain(error: Unexpected, tokens: list[str]) -> Fault:
    at, expected = error.at, error.expected
    found, before = tokens[at], tokens[at - 1] if at else ""
    after = tokens[at + 1] if found else ""
    wanted = _in_words(expected)
    if not found:
        return Fault(f"{CUT_SHORT}: expected {wanted}", at)
    if not after and (found.startswith("/*") or (found[0] == '"' and not _is_closed(found))):
        return Fault(f"this {'comment' if found[0] == '/' else 'string'} is never closed", at)
    if found == "…" or found == after == "." or (found == "." and before.endswith("..")):
        return Fault(f"{CUT_SHORT}: `...` stands where part of the program was", at)
    if _follows_binder(before, expected) and found in ("{", "<") and re.match(r"\w", after):
        key = after.partition("=")[0]
        return Fault(f"a variable takes only virtual_device here, not {clip(key)}", at + 1)
    if found == "}" and before == ";":
        return Fault("expected an expression: a block ends with its result, which takes no `;`", at)
    shown = (
        f"`{clip(found.partition(chr(10))[0], 40)}`" if found[0].isprintable() else f"U+{ord(found[0]):04X}"
    )
    return Fault(f"expected {wanted}, found {shown}{_hint(before, found, expected)}", at)


def _follows_binder(before: str, expected: set[str]) -> bool:
    return before.startswith("%") and "PLUS" not in expected and not before[1:].isdigit()


def _is_closed(string: str) -> bool:
    return string[1:].replace("\\\\", "").replace('\\"', "").endswith('"')


def _hint(before: str, found: str, expected: set[str]) -> str:
    if re.match("-[0-9]", found) and "MINUS" in expected:
        return "; to subtract, put a space after the `-`"
    if found == "-" and "NUMBER" in expected:
        return "; there is no unary minus, so write negative(...)"
    if found == "if" and before == "else":
        return "; write else { if ... }"
    if _follows_binder(before, expected) and re.match(r"[\w(\[=]", found):
        return f"; {_NEEDS_QUOTES}"
    if expected == {"EQUALS"} and before.isidentifier() and found in (":", ",", ")"):
        return f"; a variable is written %{clip(before)}, and {_NEEDS_QUOTES}"
    if found in "“”":
        return '; a string takes straight quotes, as in "NHWC"'
    return ""


def _in_words(expected: set[str]) -> str:
    left, phrases = set(expected), []
    for phrase, signs, covered in _PHRASES:
        if signs <= left:
            left -= signs | covered
            phrases += [phrase] if phrase else []
    phrases[:0] = sorted(
        f"`{LITERALS[name]}`" for name in left if name in LITERALS and "#" not in LITERALS[name]
    )
    return " or ".join(filter(None, [", ".join(phrases[:-1]), *phrases[-1:]])) or "something else"
