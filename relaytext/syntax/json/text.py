"""The JSON text of a node graph: reading it, and TVM's layout of it."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from typing import Any

from relaytext.errors import CUT_SHORT, ParseError, RelayValueError, Source
from relaytext.ir import Tensor
from relaytext.ir.nodegraph import NodeGraph
from relaytext.syntax.json.linking import GraphError, linked

TVM_VERSION = "0.19.0"

# TVM's reader knows only the first five escapes, so other characters are written as they are. But a
# surrogate cannot be stored in a file, and an escape character could be taken for a colour code.
_ESCAPES = {'"': '\\"', "\\": "\\\\", "\n": "\\n", "\t": "\\t", "\r": "\\r"}
_NEEDS_ESCAPE = re.compile('["\\\\\n\t\r\x1b\ud800-\udfff]')
_TENSORS = re.compile(r'"b64ndarrays"\s*:\s*\[')
_FIRST_TENSOR, _NEXT_TENSOR = re.compile(r'\s*"'), re.compile(r'\s*,\s*"')
_VISIBLE = re.compile(r"\S")
_STRING_OR_NO_BREAK_SPACE = re.compile(r'("[^"\\]*(?:\\.[^"\\]*)*"?)|\xa0')


def read_graph(source: Source, start: int = 0) -> NodeGraph:
    """The graph whose JSON runs from ``start`` to the end of the text."""
    text = source.text
    with suppress(ValueError, RecursionError):  # if this fails, the plain way below says what is wrong
        return linked(*_with_tensors_cut_out(text, start))
    if "\xa0" in text:
        text = text[:start] + _STRING_OR_NO_BREAK_SPACE.sub(lambda match: match[1] or " ", text[start:])
    try:
        document, end = json.JSONDecoder(strict=False).raw_decode(text, _next_visible(text, start))
        if (end := _next_visible(text, end)) < len(text):
            raise json.JSONDecodeError("There is more after its end", text, end)
    except json.JSONDecodeError as error:
        ends_early = error.pos >= len(text.rstrip()) or error.msg.startswith("Unterminated")
        reason = (
            f"{CUT_SHORT} within its JSON" if ends_early else f"this is not valid JSON: {error.msg.lower()}"
        )
        raise ParseError(reason, source, min(error.pos, len(text.rstrip()))) from None
    except (RecursionError, ValueError):
        raise ParseError("this JSON is nested too deep or has too long a number", source, start) from None
    with located(source, start):
        return linked(document)


def _with_tensors_cut_out(text: str, start: int) -> tuple[Any, list[Tensor]]:
    """The decoded JSON, and apart from it the tensors, whose ends ``str.find`` reaches many times sooner."""
    if not (opening := _TENSORS.search(text, start)):
        raise ValueError("there is no list of tensors")
    tensors: list[Tensor] = []
    at = opening.end()
    while quote := (_NEXT_TENSOR if tensors else _FIRST_TENSOR).match(text, at):
        at = text.index('"', quote.end()) + 1
        tensors.append(Tensor.decode(text[quote.end() : at - 1]))
    document = json.loads(f"{text[start : opening.end()]}null{text[at:]}", strict=False)
    if not isinstance(document, dict) or document.pop("b64ndarrays", None) != [None]:
        raise ValueError("that list was not the graph's own")
    return document, tensors


def _next_visible(text: str, start: int) -> int:
    found = _VISIBLE.search(text, start)
    return found.start() if found else len(text)


@contextmanager
def located(source: Source, start: int) -> Iterator[None]:
    """Turn a fault in a graph into an error that points at the node in the text."""
    try:
        yield
    except RelayValueError as error:
        place = error.place if isinstance(error, GraphError) else "root"
        member, earlier = ("type_key", place) if isinstance(place, int) else (place, 0)
        found = next(islice(re.compile(f'"{member}"').finditer(source.text, start), earlier, None), None)
        raise ParseError(str(error), source, found.start() if found else start) from None


def string(text: str) -> str:
    return f'"{text if text.isidentifier() else _NEEDS_ESCAPE.sub(_escaped, text)}"'


def _escaped(match: re.Match[str]) -> str:
    return _ESCAPES.get(match[0]) or f"\\u{ord(match[0]):04x}"


def compact(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ",".join([f"{string(key)}:{compact(item)}" for key, item in value.items()]) + "}"
    if isinstance(value, list):
        return f"[{','.join(map(compact, value))}]"
    return string(value) if isinstance(value, str) else str(value)


def in_tvm_layout(root: int, nodes: list[dict[str, Any]], tensors: list[str], attrs: Any) -> list[str]:
    """The pieces of a graph's JSON, with TVM's line breaks and the spaces it leaves before them."""

    def broken(brackets: str, items: list[str], indent: str) -> str:
        return f"{brackets[0]}\n{indent}  " + f", \n{indent}  ".join(items) + f"\n{indent}{brackets[1]}"

    def member(value: Any, indent: str) -> str:
        if isinstance(value, dict):
            items = [f"{string(key)}: {string(item)}" for key, item in value.items()]
            return broken("{}", items, indent) if len(items) > 1 else f"{{{''.join(items)}}}"
        if isinstance(value, str):
            return string(value)
        if len(value) <= 10 and not any(isinstance(item, str) for item in value):
            return str(value)
        return broken("[]", list(map(compact, value)), indent)

    listed = [
        broken("{}", [f"{string(k)}: {member(v, ' ' * 6)}" for k, v in n.items()], "    ") for n in nodes
    ]
    pieces = [f'{{\n  "root": {root}, \n  "nodes": {broken("[]", listed, "  ")}, \n  "b64ndarrays": [']
    for number, tensor in enumerate(tensors):  # in pieces, so that the weights are copied only once
        pieces += [', \n    "' if number else '\n    "', tensor, '"']
    return [*pieces, "\n  " if tensors else "", f'], \n  "attrs": {member(attrs, "  ")}\n}}']
