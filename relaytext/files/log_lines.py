"""The plain lines of a log, out of whatever wraps them: a notebook, HTML, a repr or an error report."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from html.parser import HTMLParser
from itertools import chain, dropwhile, islice

from relaytext.syntax.parse.reader import plain_text

#: A line's number in the file, and its text. Several lines can come out of one line of the file.
Line = tuple[int, str]

_JSON_STRING = re.compile(r'"[^"\\]*(?:\\.[^"\\]*)*"?')
_HTML_START = re.compile(r"(?=\s*<[!a-z]).*?<(html|pre|code)[\s>]", re.IGNORECASE)
_ESCAPED_DUMP = re.compile(r'(?:\{|;|"\])\\n')
_ESCAPE = re.compile(r"\\(x[0-9a-f]{2}|u[0-9a-f]{4}|.)")
_CLOSING_QUOTE = re.compile(r"""['"][\s,)\]}]{0,20}$""")
_LONG_LINE = 10_000
#: A notebook shows what it is within this many lines.
_NOTEBOOK_HEAD = 1000
_NEXT_ON_LINE = re.compile(r"\}[^{}\"\n]*?(?=def @|fn \(%|fn \(\) \{)")
_REPORT_HEADING = re.compile(r"\bIn `[^`]+`:\s*$")
_MESSAGE_START = re.compile(r"(?<=[)}/0-9]) (?=[A-Za-z]+:? [A-Za-z`])")
_MESSAGE_END = re.compile(r";( ;)?\s*$")
_STRING_OR_COMMENT = re.compile(rf"{_JSON_STRING.pattern}|/\*.*?(?:\*/|$)")


def lines_of(raw: Iterable[str]) -> Iterator[Line]:
    """``raw`` has the lines of the file, which are read only as they are needed."""
    lines: Iterator[Line] = enumerate((plain_text(line).removesuffix("\n") for line in raw), 1)
    first = list(islice(dropwhile(lambda line: not line[1].strip(), lines), 1))
    if first and first[0][1].lstrip().startswith("{"):
        first += islice(lines, _NOTEBOOK_HEAD)
    lines = chain(first, lines)
    if any('"nbformat"' in line or '"cell_type"' in line for _, line in first):
        lines = _out_of_notebook(lines)
    return _with_messages_as_comments(_out_of_strings(_out_of_html(lines)))


def _split(number: int, text: str) -> list[Line]:
    return [(number, line) for line in text.split("\n")]


def _out_of_notebook(lines: Iterable[Line]) -> Iterator[Line]:
    """The strings of a notebook. They are read one by one, which keeps their line numbers."""
    for number, line in lines:
        for literal in _JSON_STRING.findall(line):
            try:
                yield from _split(number, plain_text(json.loads(literal, strict=False)).removesuffix("\n"))
            except ValueError:  # the file is broken off here
                yield number, literal[1:]


class _HtmlText(HTMLParser):
    """Collects the text that a page shows, line by line."""

    def __init__(self, source: list[Line]) -> None:
        super().__init__()
        self._numbers = [number for number, _ in source]
        self._shown: list[tuple[int, list[str]]] = [(self._numbers[0], [])]
        self.feed("\n".join(line for _, line in source))
        self.close()

    def lines(self) -> list[Line]:
        return [(number, "".join(pieces).replace("\xa0", " ")) for number, pieces in self._shown]

    def _start_line(self, lines_down: int) -> None:
        row = min(self.getpos()[0] + lines_down, len(self._numbers))
        self._shown.append((self._numbers[row - 1], []))

    def handle_data(self, data: str) -> None:
        for lines_down, piece in enumerate(data.split("\n")):
            if lines_down:
                self._start_line(lines_down)
            self._shown[-1][1].append(piece)

    def handle_endtag(self, tag: str) -> None:
        if tag in ("br", "div", "p", "pre", "tr", "li", "h1", "h2", "h3") and self._shown[-1][1]:
            self._start_line(0)

    def handle_starttag(self, tag: str, attrs: object) -> None:
        self.handle_endtag(tag)


def _out_of_html(lines: Iterable[Line]) -> Iterator[Line]:
    """``mod.show()`` leaves HTML in a notebook, and a saved page is nothing else."""
    rest = iter(lines)
    for number, line in rest:
        source = [(number, line)]
        if "<" in line and (start := _HTML_START.match(line)):
            end = f"</{start[1].lower()}>"
            while end not in source[-1][1].lower() and (following := next(rest, None)):
                source.append(following)
            with suppress(AssertionError):  # which is how the parser refuses a malformed declaration
                source = _HtmlText(source).lines()
        yield from source


def _out_of_strings(lines: Iterable[Line]) -> Iterator[Line]:
    """A string literal that holds a dump gives the lines in it."""
    for number, line in lines:
        if "\\" in line:
            line = line.removesuffix("\\")  # which continues a line of Python or of a shell
            if "\\n" in line and _is_escaped_dump(line):
                line = _ESCAPE.sub(_unescaped, _CLOSING_QUOTE.sub(r"\\n\g<0>", line))
        if len(line) > _LONG_LINE and "}" in line:  # each dump on a line would cost a copy of the rest of it
            line = _NEXT_ON_LINE.sub("\\g<0>\n", line)
        yield from _split(number, line)


def _is_escaped_dump(line: str) -> bool:
    is_code = line.lstrip().startswith("def @") or line.rstrip().endswith(("{", ";"))
    return not is_code and bool(_ESCAPED_DUMP.search(line))


def _unescaped(escape: re.Match[str]) -> str:
    code = escape[1]
    return chr(int(code[1:], 16)) if len(code) > 1 else {"n": "\n", "t": "\t", "r": ""}.get(code, code)


def _with_messages_as_comments(lines: Iterable[Line]) -> Iterator[Line]:
    """Until 0.7, TVM reported a type error as the function with the message after the faulty call.

    A message ends in a semicolon, which may be many lines on, and the statement's own comes after that.
    """
    in_report = in_message = False
    for number, line in lines:
        if in_message:
            in_message = not _MESSAGE_END.search(line)
            line = f"  // {line}"
        elif in_report and line.startswith(" ") and (start := _message_start(line)):
            code, message = line[:start], line[start:]
            is_statement = re.match(r"\s*(?:%[0-9]+ = |let |\})", code)
            in_message = not _MESSAGE_END.search(message)
            line = f"{code}{';' if is_statement else ''} //{_MESSAGE_END.sub('', message)}"
        elif in_report or "In `" in line:
            in_report = bool(_REPORT_HEADING.search(line)) or (in_report and not line.startswith("}"))
        yield number, line


def _message_start(line: str) -> int | None:
    code = _STRING_OR_COMMENT.sub(lambda found: "/" * len(found[0]), line)
    start = _MESSAGE_START.search(code)
    return start.start() if start else None


class LineWindow:
    """The lines by their row, from the dump that is being read on. A log need not fit in memory."""

    def __init__(self, lines: Iterator[Line]) -> None:
        self._source = lines
        self._held: list[Line] = []
        self._first_row = 0

    def has(self, row: int) -> bool:
        missing = row + 1 - self._first_row - len(self._held)
        if missing > 0:
            self._held += islice(self._source, missing)
        return row - self._first_row < len(self._held)

    def __getitem__(self, row: int) -> str:
        """Past the end a line is empty."""
        return self._held[row - self._first_row][1] if self.has(row) else ""

    def __setitem__(self, row: int, text: str) -> None:
        self._held[row - self._first_row] = self.number(row), text

    def number(self, row: int) -> int:
        return self._held[row - self._first_row][0]

    def forget_before(self, row: int) -> None:
        del self._held[: row - self._first_row]
        self._first_row = row
