"""Matching one text of a pattern at one node."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from relaytext.analysis.problems import named
from relaytext.analysis.types.terms import described
from relaytext.errors import RelayTextError, RelayTypeError, RelayValueError
from relaytext.ir import (
    Call,
    Constant,
    Constructor,
    Expr,
    Graph,
    Op,
    Tensor,
    TensorType,
    Tuple,
    TupleGetItem,
    Type,
    TypeVar,
    Var,
    structural_equal,
)
from relaytext.ir.attrs import converted, fields_of, plain
from relaytext.ir.equality import Labeller
from relaytext.ir.tensor import FORMATS
from relaytext.ir.types import AnyDim
from relaytext.op.registry import operator_of
from relaytext.syntax.grammar.lexer import lexer_for, terminal
from relaytext.syntax.grammar.literals import float_digits
from relaytext.syntax.parse.reader import read
from relaytext.wording import clip

TypeOf = Callable[[Expr], Type | None]

_WILDCARD = re.compile(r"%\w+")
#: The orders of operands that one match may try. Each commutative call in a pattern can double them.
MAX_ORDERS = 100_000


def read_with_wildcards(text: str, name: str) -> Expr:
    """An expression in which every variable that nothing binds is free, declared or not."""
    if not isinstance(text, str):
        raise RelayTypeError(f"a {name} is Relay text, not {type(text).__name__}")
    tokens = lexer_for("file").split(text)
    used = [token for token in tokens if terminal("LOCAL").match(token)]
    declared = {tokens[at + 1] for at, token in enumerate(tokens) if token == "free_var"}
    # `%t.0` is a field and `%n-1` a subtraction, since a wildcard is a plain word.
    words = {match[0] for token in used if token not in declared and (match := _WILDCARD.match(token))}
    if "def" in tokens[:1] or "type" in tokens[:1]:
        raise RelayValueError(f"a {name} is one expression, not a module")
    head = " ".join(f"free_var {word};" for word in sorted(words - declared))
    node, _ = read(f"{head}\n{text}", f"<{name}>", None, first_line=0)
    if not isinstance(node, Expr):
        raise RelayValueError(f"a {name} is one expression, not a module")
    return node


class Hit(NamedTuple):
    template: Template
    #: The node that each part of the pattern has matched.
    nodes: dict[Expr, Expr]
    #: The parts whose two operands matched the other way round.
    swapped: tuple[Expr, ...]
    #: The wildcards that stand for values, and those values. One can also stand for the operator of a call.
    parameters: list[Var]
    inputs: list[Expr]


class Miss(NamedTuple):
    #: How many tests were passed before this one.
    progress: int
    node: Expr
    #: Gives the reason. Few misses are ever read, so it is not put into words sooner.
    why: Callable[[], str]


class Template:
    """One text of a pattern."""

    def __init__(self, text: str) -> None:
        self.root = read_with_wildcards(text, "pattern")
        graph = Graph(self.root)
        for part in graph.order:
            if part.binds:
                raise part.error("a pattern cannot bind a variable, so it takes no let, fn or match")
            if isinstance(part, Var) and not part.virtual_device.is_fully_unconstrained:
                raise part.error(
                    "a wildcard takes no device; match on_device(...), or look one up in a check"
                )
        self.wildcards = graph.free
        #: The parts that have children, inputs first.
        self.inner = [part for part in graph.order if not part.is_atom]
        calls = [part for part in self.inner if isinstance(part, Call) and len(part.args) == 2]
        self._commuting = {call for call in calls if (known := operator_of(call)) and known.commutes}
        self._shape = [
            part for part in reversed(graph.order) if type(part) not in (Var, Op) or part is self.root
        ]
        self._details: list[Expr] = [
            part for part in self.inner[::-1] if isinstance(part, Call) and part.attrs
        ]
        self._details += [var for var in self.wildcards if var.type_annotation]

    def attempts(self, root: Expr, type_of: TypeOf) -> Iterator[Hit | Miss]:
        """The outcome of each order of the commutative operands. The shape is tested before the details."""
        choices: list[tuple[int, dict[Expr, Expr], tuple[Expr, ...]]] = [(0, {self.root: root}, ())]
        for _ in range(MAX_ORDERS):
            if not choices:
                return
            start, nodes, swapped = choices.pop()
            for step in range(start, len(self._shape)):
                part = self._shape[step]
                node = nodes[part]
                if why := _shape_differs(part, node):
                    passed = 2 * step
                    break
                passed = 2 * step + 1
                children = node.children() if type(part) is not Var else ()
                if part in swapped:
                    children = children[0], children[2], children[1]
                elif part in self._commuting:
                    choices.append((step, dict(nodes), (*swapped, part)))
                if why := _assign(part.children(), children, nodes):
                    break
            else:
                for part in self._details:
                    node, passed = nodes[part], passed + 1
                    if why := _detail_differs(part, node, type_of):
                        break
            yield Miss(passed, node, why) if why else self._hit(nodes, swapped)
        raise RelayValueError(f"this pattern can match its operands in more than {MAX_ORDERS:,} orders")

    def _hit(self, nodes: dict[Expr, Expr], swapped: tuple[Expr, ...]) -> Hit:
        parameters = [var for var in self.wildcards if type(nodes[var]) not in (Op, Constructor)]
        return Hit(self, nodes, swapped, parameters, [nodes[var] for var in parameters])


Why = Callable[[], str] | None


def _shape_differs(part: Expr, node: Expr) -> Why:
    if type(part) is Var:
        return None
    if type(part) is Call:
        fits = type(node) is Call and len(part.args) == len(node.args)
        fits = fits and (type(part.op) is not Op or part.op == node.op)  # type: ignore[attr-defined]
    elif type(part) is Constant and type(node) is Constant:
        fits = _same_value(part.data, node.data)
    else:
        labeller = Labeller()
        fits = part.by_value == node.by_value and part.label(labeller) == node.label(labeller)
    return None if fits else lambda: f"{_shown(node)} stands where the pattern has {_shown(part)}"


def _assign(parts: Sequence[Expr], children: Sequence[Expr], nodes: dict[Expr, Expr]) -> Why:
    for part, child in zip(parts, children, strict=True):
        if type(part) is not Op:
            known = nodes.setdefault(part, child)
            if known is not child and not (child.by_value and structural_equal(known, child)):
                return lambda: f"{named(part)} would be both {_shown(known)} and another, {_shown(child)}"
        elif part != child:
            return lambda: f"{_shown(child)} stands where the pattern has {part!r}"
    return None


def _detail_differs(part: Expr, node: Expr, type_of: TypeOf) -> Why:
    if isinstance(part, Call) and isinstance(node, Call):
        return _attribute_differs(part, node)
    wanted = part.type_annotation if isinstance(part, Var) else None
    if wanted and not _type_fits(found := type_of(node), wanted):
        shown = described(found) if found else "of an unknown type"
        return lambda: f"{_shown(node)}, as {named(part)}, is {shown}, not {described(wanted)}"
    return None


def _attribute_differs(part: Call, call: Call) -> Why:
    fields = fields_of(call.op_name, call.attrs)
    for key, wanted in part.attrs.items():
        try:
            found = call.attr(key)
        except RelayTextError as error:
            return error.__str__
        if key in fields:
            found, wanted = plain(converted(found, fields[key])), plain(converted(wanted, fields[key]))
        if not _same_value(*(_per_side(wanted, found) if key == "padding" else (wanted, found))):
            return lambda: f"{named(call.op)} has {clip(str(key))}={_value(found)}, not {_value(wanted)}"
    return None


def _per_side(a: Any, b: Any) -> tuple[Any, Any]:
    """TVM repeats a short padding, so ``[1, 2]`` is ``[1, 2, 1, 2]``."""
    return (
        (a * len(b), b * len(a))
        if type(a) is type(b) is tuple and a and b and len(a) + len(b) <= 12
        else (a, b)
    )


def _same_value(wanted: Any, found: Any) -> bool:
    """Numbers are compared by value, whatever their widths."""
    if _is_scalar(wanted) and _is_scalar(found) and (wanted.dtype == "bool") == (found.dtype == "bool"):
        digits = _number(wanted)
        if isinstance(digits, float) and wanted.dtype in FORMATS:  # 0.1, not 0.10000000149
            digits = float(float_digits(digits, "<" + FORMATS[wanted.dtype]))
        return _rounds_to(digits, _number(found), found.dtype)
    if isinstance(wanted, (int, float)) and isinstance(found, (int, float)):
        return _rounds_to(wanted, found, "float32")
    if type(wanted) is tuple and type(found) is tuple:
        return len(wanted) == len(found) and all(map(_same_value, wanted, found))
    return structural_equal(wanted, found, map_free_vars=True)


def _is_scalar(value: object) -> bool:
    return isinstance(value, Tensor) and not value.shape and value.dtype in (*FORMATS, "bfloat16")


def _number(scalar: Any) -> float:
    return scalar.item() if scalar.dtype in FORMATS else float(scalar.numpy())


def _rounds_to(wanted: float, found: float, dtype: str) -> bool:
    """Whether ``found`` is ``wanted``, or is what a float dtype makes of it, short of zero."""
    if isinstance(wanted, float) and isinstance(found, float) and found and wanted != found:
        with suppress(RelayValueError):
            return _number(Tensor.of(wanted, dtype)) == found
    return wanted == found


def _type_fits(found: Type | None, wanted: Type) -> bool:
    if found is None or isinstance(wanted, TypeVar):
        return isinstance(wanted, TypeVar)
    if isinstance(wanted, TensorType) and isinstance(found, TensorType):
        sizes = zip(wanted.shape, found.shape, strict=False)
        agree = all(isinstance(size, AnyDim) or size == actual for size, actual in sizes)
        return agree and len(wanted.shape) == len(found.shape) and wanted.dtype == found.dtype
    if not wanted.parts() or type(found) is not type(wanted):
        return found == wanted
    same_head = getattr(found, "func", None) == getattr(wanted, "func", None)
    return (
        same_head
        and len(found.parts()) == len(wanted.parts())
        and all(map(_type_fits, found.parts(), wanted.parts()))
    )


def _shown(node: Expr) -> str:
    if isinstance(node, Constant) and _is_scalar(node.data):
        return f"{_number(node.data):g}"
    if isinstance(node, TupleGetItem):
        return f"field {node.index}"
    if isinstance(node, Tuple):
        return f"a tuple of {len(node.fields)}"
    return named(node)


def _value(value: Any) -> str:
    if type(value) is tuple:
        return clip(f"[{', '.join(map(_value, value))}]", 200)
    return clip(f'"{value}"' if isinstance(value, str) else str(value), 200)
