"""One text of a pattern, read and taken apart."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from relaytext.errors import ParseError, RelayTypeError, RelayValueError
from relaytext.ir import Call, Expr, Graph, Op, Var, replacements
from relaytext.ir.attrs import exprs_in
from relaytext.ir.dtypes import DTYPE, normal_dtype
from relaytext.ir.order import post_order
from relaytext.op.registry import operator_of
from relaytext.syntax.grammar.lexer import lexer_for, terminal
from relaytext.syntax.parse.reader import read

#: The calls that have a meaning of their own in a pattern. Each stands for what its argument matches.
MARKERS = EITHER, IS_CONSTANT, HAS_DTYPE = "either", "is_constant", "has_dtype"

_WILDCARD = re.compile(r"%\w+")


def read_with_wildcards(text: str, name: str) -> Expr:
    """An expression in which every variable that nothing binds is free, declared or not."""
    if not isinstance(text, str):
        raise RelayTypeError(f"a {name} is Relay text, not {type(text).__name__}")
    tokens = lexer_for("file").split(text)
    declared = {tokens[at + 1] for at, token in enumerate(tokens) if token == "free_var"}
    used = [token for token in tokens if terminal("LOCAL").match(token) and token not in declared]
    # `%t.0` is a field and `%n-1` a subtraction, since a wildcard is a plain word.
    words = {match[0] for token in used if (match := _WILDCARD.match(token))}
    if not text.strip():
        raise RelayValueError(f"a {name} cannot be empty")
    if tokens[0] in ("def", "type"):
        raise RelayValueError(f"a {name} is one expression, not a module")
    head = " ".join(f"free_var {word};" for word in sorted(words - declared))
    try:
        root, _ = read(f"{head}\n{text}", f"<{name}>", None, first_line=0)
    except ParseError as error:
        message, _, _ = error.message.partition("\nThis looks like a log")
        raise ParseError(message, error.source, error.offset) from None
    if not isinstance(root, Expr):
        raise RelayValueError(f"a {name} is one expression, not a module")
    for part in Graph(root).order:
        if isinstance(part, Call) and Graph(*exprs_in(part.attrs)).variables:
            hint = "leave it out, and read it with found.calls[0].attr(...) in a function"
            raise part.error(f"an attribute cannot be a wildcard; {hint}")
    return root


def marker_of(part: Expr) -> str | None:
    return part.op_name if type(part) is Call and part.op_name in MARKERS else None


class PlainForm(NamedTuple):
    """One of the programs that a template matches, without ``either``, ``is_constant`` and ``has_dtype``."""

    root: Expr
    #: The parts of it that must be constants, and those that must have a dtype.
    constants: set[Expr]
    dtypes: dict[Expr, str]


class Template:
    """A text of a pattern. Its *parts* are its nodes, as against those of the program."""

    def __init__(self, text: str) -> None:
        self.root = read_with_wildcards(text, "pattern")
        graph = Graph(self.root)
        for part in graph.order:
            _check_part(part)
        self.wildcards = graph.free
        #: The parts that are tested, each before those below it. The operator of a call is tested with it.
        self.steps: list[Expr] = post_order([self.root], parts_below)[::-1]
        self.rank = {part: at for at, part in enumerate(self.steps)}
        self.markers = {part: marker for part in self.steps if (marker := marker_of(part))}
        #: The parts that match a node with children, inputs first.
        self.inner = [part for part in self.steps[::-1] if not part.is_atom and part not in self.markers]
        pairs = [part for part in self.inner if isinstance(part, Call) and len(part.args) == 2]
        self.commuting = {call for call in pairs if (known := operator_of(call)) and known.commutes}
        reached = post_order([self.root], lambda part: parts_below(part) if part in self.markers else ())
        #: The parts that can match the root of a match.
        self.tops = [part for part in reached if part not in self.markers]

    def plain_forms(self) -> list[PlainForm]:
        """Forms that between them have every alternative of every ``either``."""
        eithers = [part for part in self.steps if self.markers.get(part) == EITHER]
        width = max([len(parts_below(part)) for part in eithers], default=1)
        chosen = [{part: min(n, len(parts_below(part)) - 1) for part in eithers} for n in range(width)]
        # One alternative at a time, for the eithers that lie within the alternatives of others.
        chosen += [
            {**first, part: n} for first in chosen for part in eithers for n in range(len(parts_below(part)))
        ]
        distinct = {self._taken(choice): choice for choice in chosen}
        return [self._plain_form(choice) for choice in distinct.values()]

    def _taken(self, choice: Mapping[Expr, int]) -> tuple[Expr, ...]:
        def below(part: Expr) -> Sequence[Expr]:
            return [parts_below(part)[choice[part]]] if part in choice else parts_below(part)

        return tuple(post_order([self.root], below))

    def _plain_form(self, choice: Mapping[Expr, int]) -> PlainForm:
        redirects = {part: parts_below(part)[choice.get(part, 0)] for part in self.markers}
        done = replacements([self.root], redirects=redirects)
        taken = [part for part in self._taken(choice) if isinstance(part, Call)]
        return PlainForm(
            done.get(self.root, self.root),
            {done[part] for part in taken if part.op_name == IS_CONSTANT},
            {done[part]: normal_dtype(part.attrs["dtype"]) for part in taken if part.op_name == HAS_DTYPE},
        )


def parts_below(part: Expr) -> Sequence[Expr]:
    """A part's children, without the operator of a call."""
    return part.args if type(part) is Call and type(part.op) is Op else part.children()


def _check_part(part: Expr) -> None:
    if part.binds:
        raise part.error("a pattern cannot bind a variable, so it takes no let, fn or match")
    if isinstance(part, Var) and not part.virtual_device.is_fully_unconstrained:
        raise part.error("a wildcard takes no device; match on_device(...), or look one up in a check")
    if not isinstance(part, Call):
        return
    if part.op_name == EITHER and (len(part.args) < 2 or part.attrs):
        raise part.error("either takes two or more alternatives, as in either(nn.relu(%x), %x)")
    if part.op_name == IS_CONSTANT and (len(part.args) != 1 or part.attrs):
        raise part.error("is_constant takes one wildcard, as in is_constant(%w)")
    if part.op_name == HAS_DTYPE:
        dtype = part.attrs.get("dtype")
        if (
            len(part.args) != 1
            or len(part.attrs) != 1
            or not (isinstance(dtype, str) and DTYPE.fullmatch(dtype))
        ):
            raise part.error('has_dtype takes one value and a dtype, as in has_dtype(%x, dtype="int8")')
