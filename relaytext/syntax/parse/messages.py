"""Words for syntax errors."""

from __future__ import annotations

import re

from relaytext.errors import CUT_SHORT
from relaytext.syntax.grammar.lexer import LITERALS, Fault
from relaytext.syntax.grammar.table import END
from relaytext.syntax.parse.lalr import Unexpected
from relaytext.wording import clip

_NEEDS_QUOTES = 'a name that holds spaces, brackets, commas or `=` needs quotes, as in %"my input"'

# Each phrase stands for the terminals that come with the first few.
_OPERATORS = {"PLUS", "MINUS", "STAR", "SLASH", "LT", "LE", "GT", "GE", "EQ", "NE", "FIELD", "LPAR"}
_TYPES = {"TENSOR", "PLAIN_TENSOR", "CUSTOM_DTYPE", "NAME", "LPAR", "FN", "REF", "META", "UNDERSCORE"}
_KEYS = {
    "ATTRS",
    "ODD_KEY",
    "NAME",
    "STRING",
    *(name for name, text in LITERALS.items() if text.isidentifier()),
}
_AFTER_A_KEY = {"EQUALS", "LBRACE", "BRACE_DEVICE"}
_ATOMS = {"LOCAL", "TEMP", "GLOBAL", "NAME", "META", "NUMBER", "TRUE", "FALSE", "LPAR", "LBRACE"}
_PHRASES = [
    ("", {"PLUS", "FIELD"}, _OPERATORS),
    ("", {"PLUS", "STAR"}, _OPERATORS - {"LPAR"}),
    ("an expression", {"LOCAL", "NUMBER", "IF"}, _ATOMS | _TYPES | _KEYS - {"DEF", "TYPE"}),
    (
        "a value",
        {"NUMBER", "LSQB"},
        _ATOMS | {"STRING", "LSQB", "INTEGERS", "QUESTION", "DEVICE", "BRACE_DEVICE"},
    ),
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


class Misplaced(Fault):
    """A token that cannot stand where it does."""


class CutShort(Fault):
    def __init__(self, complaint: str, at: int) -> None:
        super().__init__(f"{CUT_SHORT}: {complaint}", at)
        self.complaint = complaint


class DefinedTwice(Fault):
    """A second function of one name."""


def explain(error: Unexpected, tokens: list[str]) -> Fault:
    at, expected = error.at, error.expected
    found, before = tokens[at], tokens[at - 1] if at else ""
    after = tokens[at + 1] if found else ""
    wanted = "`=`" if expected == _AFTER_A_KEY else _in_words(expected)
    if not found:
        return CutShort(f"expected {wanted}", at)
    if not after and (found.startswith("/*") or (found[0] == '"' and not _is_closed(found))):
        return Fault(f"this {'comment' if found[0] == '/' else 'string'} is never closed", at)
    if found == "…" or found == after == "." or (found == "." and before.endswith("..")):
        return CutShort("`...` stands where part of the program was", at)
    if _follows_binder(before, expected) and found in ("{", "<") and re.match(r"\w", after):
        key = after.partition("=")[0]
        return Fault(f"a variable takes only virtual_device here, not {clip(key)}", at + 1)
    if found == "}" and before == ";":
        return Fault("expected an expression: a block ends with its result, which takes no `;`", at)
    first_line = found.partition("\n")[0]
    shown = f"`{clip(first_line, 40)}`" if found[0].isprintable() else f"U+{ord(found[0]):04X}"
    return Misplaced(f"expected {wanted}, found {shown}", at, advice=_hint(before, found, expected))


def wrapped_line(text: str, offset: int) -> str:
    """A hint, if the line break before a fault, or one just after it, may be a terminal's."""
    for end in (text.rfind("\n", 0, offset), text.find("\n", offset, offset + 60)):
        line = text[text.rfind("\n", 0, max(end, 0)) + 1 : max(end, 0)]
        is_open = len(line) >= 40 and line.count("(") > line.count(")") and re.search("[%@]", line)
        if is_open and re.match(r"[%@.\w]\n[.\w]", text[end - 1 : end + 2]):
            return "\nA line ends within a word here, as if a terminal had wrapped it; join the lines."
    return ""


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
    if before == "case" or (found == "case" and "RBRACE" in expected):
        return "; a clause is written `pattern => { ... },` with no `case`"
    if (found == "<" and "LSQB" in expected) or re.fullmatch(r"@\w+<\w+", before):
        return "; type parameters go in square brackets, as in @f[a, b]"
    if "SEMICOLON" in expected and (found == "let" or found[0] == "%"):
        return (
            "; a statement ends with `;`, and the text of TVM 0.5 and before, which has none, cannot be read"
        )
    if _follows_binder(before, expected) and re.match(r"[\w(\[=]", found):
        return f"; {_NEEDS_QUOTES}"
    if expected == _AFTER_A_KEY and before.isidentifier() and found in (":", ",", ")"):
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
