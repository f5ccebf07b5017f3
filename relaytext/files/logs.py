"""Finds the Relay dumps in a pass log, a notebook's output or a Python repr."""

from __future__ import annotations

import io
import re
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import pairwise
from typing import NamedTuple

from relaytext.errors import ParseError, RelayTypeError, Source
from relaytext.files.log_cutting import DumpCutter, indent_of
from relaytext.files.log_lines import LineWindow, lines_of
from relaytext.ir import Module
from relaytext.syntax.grammar.lexer import is_comment, lexer_for
from relaytext.syntax.parse.dumps import DUMP_START
from relaytext.syntax.parse.reader import as_module, plain_text, read

_FRAGMENT = "(a fragment)"
#: How many lines above a dump are searched for its label.
_LABEL_LINES = 12

_FRAGMENT_START = re.compile(r"(?<!\S)(?:%[0-9]+ = |let %)")
_CARETS = re.compile(r"(?:^|\|)\s*\^[\^~\s]*$")
#: A name or a signature with words after it, where a dump would have its brace.
_QUOTED = re.compile(r"def @[\w.]+,? [a-z]|(?:fn |def @[\w.]+)\([^(){}]*\)\s*[^-\s{/]")
_FIELD = re.compile(r"(.+?)(?:\.[0-9]+){1,9}")
_NOT_UTF8 = re.compile("[\udc80-\udcff]")
_BANNER = re.compile(r"pass|before|after|print ?ir", re.IGNORECASE)


class Dump(NamedTuple):
    """One program in a log. It has a ``module`` if it could be read, and an ``error`` if not."""

    label: str
    line: int
    module: Module | None
    error: ParseError | None

    @property
    def is_fragment(self) -> bool:
        """Whether it is only some statements from within a function. Its label says so too."""
        return self.label.endswith(_FRAGMENT)


def read_log(text: str | io.TextIOBase, *, name: str | None = None) -> Iterator[Dump]:
    r"""Each dump in a text, with the banner before it and the line where it starts.

    An open file is read only as far as its dumps are asked for, and one at a time.

    >>> [(dump.label, dump.line) for dump in read_log("noise\nAfter FoldConstant:\ndef @main() {\n  1\n}\n")]
    [('After FoldConstant:', 3)]
    """
    if not isinstance(text, (str, io.TextIOBase)):
        raise RelayTypeError(f"expected a log as a str or an open text file, not {type(text).__name__}")
    lines = LineWindow(lines_of(plain_text(text).split("\n") if isinstance(text, str) else text))
    between: deque[str] = deque(maxlen=_LABEL_LINES)
    row, is_last_broken = 0, False
    #: Whether the lines may be the rest of a dump that was broken off, which has been reported.
    in_wreck = False
    while lines.has(row):
        lines.forget_before(row)
        line = lines.number(row)
        if (column := _start(lines, row, fragments=not in_wreck)) is None:
            if lines[row].rstrip().endswith("#[metadata]") and not is_last_broken:
                source = Source(lines[row], name, line)
                error = ParseError("this metadata is cut off from its dump", source, 0)
                yield Dump("#[metadata]", line, None, error)
            in_wreck = in_wreck and not lines[row].startswith("}")
            between.append(lines[row])
            row += 1
            continue
        cutter = DumpCutter(lines, row, column)
        label = _label(between, cutter)
        between.clear()
        code, row = cutter.cut()
        lines.forget_before(row)
        dump = _dump(Source(code, name, line), label)
        is_last_broken = dump.error is not None
        in_wreck = is_last_broken and not code.rstrip().endswith("}")
        del code  # neither it nor the dump may stay while the next one is read
        yield dump
        del dump


def _start(lines: LineWindow, row: int, fragments: bool) -> int | None:
    """The column where a dump starts in a line, unless the line only quotes a piece of one."""
    line = lines[row]
    starts = [DUMP_START.search(line)]
    if fragments and line.rstrip().endswith((";", "{")):
        starts.append(_FRAGMENT_START.search(line))
    if not any(starts):
        return None
    column = min(start.start() + indent_of(start[0]) for start in starts if start)
    is_inline_code = len(re.findall("`+", line[:column])) % 2 and "`" in line[column:]
    is_prose = _QUOTED.match(line, column, column + 300)
    is_excerpt = "^" in lines[row + 1] and _CARETS.search(lines[row + 1][-1000:])
    return None if is_inline_code or is_prose or is_excerpt else column


def _dump(source: Source, label: str) -> Dump:
    code, name, line = source.text, source.name, source.first_line
    if not code.isascii() and (byte := _NOT_UTF8.search(code)):
        message = f"this dump is not UTF-8 (byte 0x{ord(byte[0]) & 0xFF:02X})"
        return Dump(label, line, None, ParseError(message, source, byte.start()))
    try:
        return Dump(label, line, as_module(*read(code, name, None, line)), None)
    except ParseError as error:
        broken = Dump(label, line, None, error.with_traceback(None))
    if _FRAGMENT_START.match(code.lstrip()):
        with suppress(ParseError):
            module = as_module(*read(_with_free_variables(_with_result(code)), name, None, line - 1))
            return Dump(f"{label} {_FRAGMENT}".lstrip(), line, module, None)
    return broken


def _with_result(fragment: str) -> str:
    """The result of a fragment takes in each value that it defines and does not use, so that none is lost."""
    spans = [(a, b) for a, b in lexer_for("file").scan(fragment) if a < b and not is_comment(fragment[a:b])]
    tokens = [fragment[start:end] for start, end in spans]
    has_result = tokens[-1] != ";"
    unused: dict[str, None] = {}
    depth = result_start = 0
    for at, (token, following) in enumerate(pairwise([*tokens, ""])):
        if token[0] in "({})":
            depth += 1 if token[0] in "({" else -1
        elif token == ";" and depth == 0:
            result_start = spans[at][1]
        elif token[0] == "%":
            is_temp, is_let = token[1:].isdigit() and following == "=", tokens[at - 1] == "let"
            if depth == 0 and (is_temp or (is_let and not has_result)):
                unused[token] = None
            else:
                unused.pop(field[1] if (field := _FIELD.fullmatch(token)) else token, None)
                unused.pop(token, None)
    if not unused:
        return fragment
    values = ", ".join([*unused, ""] if has_result else unused)
    return f"{fragment[:result_start]} ({values}{fragment[result_start:]})"


def _with_free_variables(fragment: str) -> str:
    """Statements from within a function, under a line that declares what they use.

    A temp that is not defined, such as ``%210``, becomes the variable ``%v210``.
    """
    spans = list(lexer_for("file").scan(fragment))
    tokens = [fragment[start:end] for start, end in spans]
    defined = {token for token, following in pairwise(tokens) if following == "="}
    names = {token: None for token in tokens if token[:1] == "%" and not token[1:].isdigit()}
    prefix = "%v"
    while any(name.startswith(prefix) and name[len(prefix) :].isdigit() for name in names):
        prefix += "_"
    pieces, done = [], 0
    for token, (start, end) in zip(tokens, spans, strict=True):
        if token[:1] == "%" and token[1:].isdigit() and token not in defined:
            names[renamed := prefix + token[1:]] = None
            gap = " " if fragment.startswith(".", end) else ""  # or a field would be part of the name
            pieces += [fragment[done:start], renamed, gap]
            done = end
    # A variable that the fragment binds hides its declaration, and `%pair.1` beside `%pair` is a field.
    free = [name for name in names if not ((field := _FIELD.fullmatch(name)) and field[1] in names)]
    return "".join([*(f"free_var {name}; " for name in free), "\n", *pieces, fragment[done:]])


def _label(between: Sequence[str], cutter: DumpCutter) -> str:
    """The last line that reads like a banner, with the rest of it, or else simply the last line."""
    lines = [*map(cutter.without_stamp, between), cutter.lead]
    worded = [" ".join(line[:1000].split())[:300] for line in lines if any(map(str.isalpha, line[:300]))][-3:]
    banners = [row for row, line in enumerate(worded) if _BANNER.search(line)]
    first = banners[-1] if banners else len(worded) - 1
    if first > 0 and worded[first - 1].endswith(":"):
        first -= 1
    return " ".join(worded[first:])
