"""Strings, names and numbers, read and written."""

from __future__ import annotations

import math
import re
import struct
from collections.abc import Mapping, Sequence

from relaytext.errors import RelayValueError
from relaytext.ir import Constructor, Opaque, OpaqueType, RefType, TupleType, Type, TypeVar
from relaytext.ir.dtypes import COMMON, DTYPE, FloatImm, IntImm, dtype_of, layout
from relaytext.ir.limits import MAX_DIGITS
from relaytext.ir.tensor import FORMATS, Tensor
from relaytext.syntax.grammar.lexer import LITERALS, terminal
from relaytext.wording import clip, near_miss

#: What TVM puts after a variable that it binds for the second time.
REBOUND = "-malformed-ir"
#: The dtypes whose scalars TVM prints as literals.
LITERAL_DTYPES = frozenset({"int16", "int32", "int64", "float16", "float32", "float64", "bool"})
#: Those of them that had no suffix until TVM 0.7.
WIDE_DTYPES = ("int64", "float64")
#: How a scalar whose dtype is void is written where it cannot be left blank.
VOID = "Tensor[(), ]"

_VOID_PLACE = re.compile(r"^$|(?<=\()(?=,)|(?<=, )(?=[,)])|(?<=-> )(?=[,)\]])|(?<=->)$")
_VOID_NOT_ALONE = re.compile(r"(?<![(\[])Tensor\[\(\), \](?!\])|(?<=\()Tensor\[\(\), \](?=,)")
_ESCAPES = {'"': '\\"', "\\": "\\\\", "\n": "\\n", "\t": "\\t", "\r": "\\r"}
_UNESCAPES = {escape: char for char, escape in _ESCAPES.items()}
_ESCAPE = re.compile(r'(?:\\x[0-9A-Fa-f]{2})+|\\u[0-9A-Fa-f]{4}|\\["\\ntr]')
_NEEDS_ESCAPE = re.compile(r"[^ !#-\[\]-~]")
_NEEDS_ESCAPE_IN_TICKS = re.compile(r"[^\w .:/-]", re.ASCII)  # so that it is safe in a comment, too
_NUMBER = re.compile(r"(-*)(?:(inf|nan)|([0-9]+)(\.[0-9]*)?([eE][-+]?[0-9]+)?)(?:([iuf])([0-9]{0,3}))?")
_RESERVED = re.compile(r"(?:inf|nan)f(?:16|32|64)?|v0\.0\.[0-9]|Tensor|VirtualDevice|SEScope|primfn|METADATA")
_DTYPE_LETTERS = [sorted(name) for name in ("uint", "float", "bfloat", "bool", "boolean")]
_KEYWORDS = frozenset(LITERALS.values())


def _escaped(text: str, needs_escape: re.Pattern[str]) -> str:
    if not needs_escape.search(text):
        return text
    # Bytes that are not UTF-8 are held as surrogates. Any other surrogate needs an escape of ours.
    whole = text.encode("utf-8", "ignore").decode() == text or _is_bytes(text)

    def escape(match: re.Match[str]) -> str:
        char = match[0]
        if not whole and "\ud800" <= char <= "\udfff":
            return f"\\u{ord(char):04X}"
        return _ESCAPES.get(char) or "".join(
            f"\\x{byte:02X}" for byte in char.encode("utf-8", "surrogateescape")
        )

    return needs_escape.sub(escape, text)


def _is_bytes(text: str) -> bool:
    try:
        return text.encode("utf-8", "surrogateescape").decode("utf-8", "surrogateescape") == text
    except UnicodeError:
        return False


def quote(text: str) -> str:
    r"""A string as TVM writes it.

    >>> print(quote('é "q"'))
    "\xC3\xA9 \"q\""
    """
    return f'"{_escaped(text, _NEEDS_ESCAPE)}"'


def unquote(token: str) -> str:
    """What stands between the first and last characters. An unknown escape is kept, as TVM keeps it."""

    def character(match: re.Match[str]) -> str:
        escape = match[0]
        if escape[1] == "x":
            return bytes.fromhex(escape.replace("\\x", "")).decode("utf-8", "surrogateescape")
        return chr(int(escape[2:], 16)) if escape[1] == "u" else _UNESCAPES[escape]

    return _ESCAPE.sub(character, token[1:-1]) if "\\" in token else token[1:-1]


def ticked(name: str) -> str:
    return f"`{_escaped(name, _NEEDS_ESCAPE_IN_TICKS)}`"


def is_word(name: str) -> bool:
    """Whether the name of an operator, a constructor or a type reads back without backticks."""
    whole = terminal("NAME").fullmatch(name) and name[0] != "`"
    return bool(whole) and name not in _KEYWORDS and not _RESERVED.fullmatch(name)


def word(name: str) -> str:
    return name if is_word(name) else ticked(name)


def read_word(token: str) -> str:
    return unquote(token) if token[0] == "`" else token


def is_capitalised(name: str) -> bool:
    """Without its data type, a name is taken for a constructor's if it is like ``Cons``."""
    return name[:1].isupper() and "." not in name


def is_signature(name: str, fields: Sequence[Type], declared: Mapping[str, Constructor]) -> bool:
    """Whether ``name(fields)`` can only be the constructor itself, which is how TVM prints one as a value."""
    has_real_type = any(map(_is_no_expression, fields))
    if name not in declared:
        return has_real_type and is_capitalised(name)
    has_type_var = any(isinstance(field, TypeVar) and field.name_hint not in declared for field in fields)
    return tuple(fields) == declared[name].inputs and (has_real_type or has_type_var)


def _is_no_expression(type_: Type) -> bool:
    if isinstance(type_, (TupleType, RefType)):
        return any(map(_is_no_expression, type_.parts()))
    return not (
        isinstance(type_, TypeVar) or (isinstance(type_, OpaqueType) and isinstance(type_.node, Opaque))
    )


def with_sigil(sigil: str, name: str) -> str:
    """``%name`` or ``@name``, in quotes if it would not read back bare."""
    if name.isascii() and name.isidentifier():
        return sigil + name
    match = terminal("LOCAL" if sigil == "%" else "GLOBAL").match(f"{sigil}{name} ")
    whole = match and match.end() == len(name) + 1 and name[0] != '"'
    return sigil + (name if whole and name.isprintable() and not name.endswith(REBOUND) else quote(name))


def without_sigil(token: str) -> str:
    return unquote(token[1:]) if token[1] == '"' else token[1:]


def with_voids_written(text: str) -> str:
    """The type in a comment, with ``VOID`` wherever TVM has printed a void scalar as nothing.

    >>> with_voids_written("fn (int8, ) ->")
    'fn (int8, Tensor[(), ]) ->Tensor[(), ]'
    """
    return _VOID_PLACE.sub(VOID, text)


def with_voids_blank(text: str) -> str:
    """The inverse. Alone in brackets a void scalar stays, since without it they would be empty."""
    return _VOID_NOT_ALONE.sub("", text) if VOID in text else text


def misspelt_dtype(name: str) -> str:
    """The offer of a dtype, if a bare type name is more likely a typing mistake than a type variable."""
    is_close = len(name) > 3 and (name[-1].isdigit() or sorted(name.lower()) in _DTYPE_LETTERS)
    return near_miss(name.lower(), COMMON) if is_close and not DTYPE.fullmatch(name) else ""


def read_number(token: str) -> float:
    """The value of an attribute or a size. A float without a suffix is how TVM prints a bfloat16."""
    if len(token) < 10 and token.isdigit() and token.isascii():
        return int(token)
    match = _NUMBER.fullmatch(token) if len(token) <= MAX_DIGITS else None
    if match is None:
        reason = f"has more than {MAX_DIGITS} characters" if len(token) > MAX_DIGITS else "is not a number"
        raise RelayValueError(f"{clip(token, 30)} {reason}")
    minuses, special, whole, fraction, exponent, letter, bits = match.groups("")
    sign = "-" if len(minuses) % 2 else ""
    if letter == "f" or (not letter and (fraction or exponent)):
        value = float(sign + (special or whole + fraction + exponent))
        if math.isinf(value) and not special:
            raise RelayValueError(f"{token} does not fit in float64")
        if bits not in ("", "16", "32", "64"):
            raise RelayValueError(f"{token} is not a number: a float has 16, 32 or 64 bits")
        if not letter:
            return FloatImm("bfloat16", value)
        return value if bits in ("", "32") else FloatImm(f"float{bits}", value)
    if special or fraction or exponent:
        raise RelayValueError(f"{token} is not a whole number")
    if not letter:
        dtype_of(int(sign + whole))
        return int(sign + whole)
    return IntImm(f"{'uint' if letter == 'u' else 'int'}{bits or 32}", int(sign + whole))


def read_scalar(token: str, dtype: str | None = None) -> Tensor:
    """The value of a literal in an expression. ``dtype`` is that of one without a suffix."""
    if dtype:
        return Tensor.of(read_number(f"{token}{dtype[0]}64"))
    if token in ("True", "False"):
        return Tensor.of(token == "True")
    value = read_number(token)
    if dtype_of(value) == "bfloat16":
        raise RelayValueError(f"a float needs its suffix: write {token}f for {token}")
    return Tensor.of(value)


def float_digits(value: float, narrow: str = "d") -> str:
    """Six digits, as TVM prints, or as many more as it takes to read back the same."""
    if math.isnan(value):
        return "-nan" if math.copysign(1, value) < 0 else "nan"
    for digits in range(6, 18):
        text = f"{value:.{digits}g}"
        try:
            if struct.pack(narrow, float(text)) == struct.pack(narrow, value):
                break
        except OverflowError:  # rounding took it past the largest value
            continue
    return text


def number_text(value: float, dtype: str | None = None) -> str:
    """An attribute's number, or with ``dtype`` a constant's, which has been rounded to it.

    >>> number_text(0.1), number_text(2**40), number_text(0.333333343267, "float32")
    ('0.1f', '1099511627776', '0.33333334f')
    """
    if isinstance(value, bool):
        return str(value)
    if dtype is None and type(value) is int:
        return str(value)
    kind, bits, _ = layout(dtype or dtype_of(value))
    if kind == "bfloat":
        plain = f"{value:f}"
        return plain if float(plain) == value and len(plain) < 40 else float.__repr__(float(value))
    if kind == "float":
        digits = float_digits(value, "<" + FORMATS[dtype] if dtype else "d")
        return f"{digits}f" if bits == 32 else f"{digits}f{bits}"
    return f"{int(value)}" if (kind, bits) == ("int", 32) else f"{int(value)}{kind[0]}{bits}"
