"""What the well-typed examples of one strategy may hold, and what they must."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from relaytext import ir
from relaytext.builders import unknown_operator
from relaytext.errors import RelayTypeError, RelayValueError
from relaytext.op.registry import Operator, find_op, operator_of, unknown_attributes
from relaytext.op.sizes import Refusal
from relaytext.testing.strategies.recipes import LAYERS, RECIPES, as_it_comes, binary
from relaytext.testing.strategies.specimens import Breeder
from relaytext.transform.patterns import DFPattern
from relaytext.wording import clip, near_miss

MOVES = ("on_device", "device_copy")


class Menu:
    def __init__(self, ops: Iterable[str] | None, containing: DFPattern | str | None) -> None:
        names = [*RECIPES, *MOVES] if ops is None else _names(ops)
        self.ops = frozenset(names)
        plain = [name for name in names if name in RECIPES]
        #: What a step can add: an operator, or several in a row. Those with attributes to vary come twice.
        self.calls: list[Sequence[str]] = [[name] for name in names if name not in MOVES]
        self.calls += [[name] for name in plain if RECIPES[name].propose not in (as_it_comes, binary)]
        self.layers = [layer.split() for layer in LAYERS if self.ops.issuperset(layer.split())]
        #: For each operator that a user registered.
        self.registered = {name: _calls_of(name) for name in names if name not in (*plain, *MOVES)}
        #: For each text of the pattern.
        self.patterns = [] if containing is None else _breeders(containing, plain)


def _operator(name: str) -> Operator:
    if (operator := find_op(name)) is None:
        raise RelayValueError(str(unknown_operator(name)))
    if not operator.is_built_in and operator.infer is None:
        raise RelayValueError(f"{clip(name)} has no type rule; give register_op one as infer=")
    return operator


def _names(ops: Iterable[str]) -> list[str]:
    names = None if isinstance(ops, str) or not isinstance(ops, Iterable) else list(ops)
    if names is None or not all(isinstance(name, str) for name in names):
        raise RelayTypeError(f'ops must be a list of names such as ["add", "nn.relu"], not {clip(repr(ops))}')
    return sorted(set(names))  # an example must not depend on the order of a set


def _calls_of(name: str) -> Breeder:
    operator = _operator(name)
    if operator.is_built_in:
        raise RelayValueError(
            f"well-typed programs cannot draw on {name}; a pattern in containing= can spell out a call of it"
        )
    counts = [operator.num_inputs] if operator.num_inputs >= 0 else [1, 2, 3]
    roots = [ir.Call(ir.Op(name), [ir.Var("x") for _ in range(count)]) for count in counts]
    return _feasible(roots, [], f"call of {clip(name)}")[0]


def _breeders(pattern: DFPattern | str, operators: Sequence[str]) -> list[Breeder]:
    if isinstance(pattern, str):
        pattern = DFPattern(pattern)
    if not isinstance(pattern, DFPattern):
        raise RelayTypeError(f"containing must be a DFPattern, not {type(pattern).__name__}")
    roots = [template.root for template in pattern.templates]
    for node in ir.Graph(*roots).order:
        if isinstance(node, ir.Op):
            _operator(node.name)
        elif isinstance(node, ir.Call) and (operator := operator_of(node)):
            for key in unknown_attributes(node, operator):
                offer = near_miss(key, operator.defaults)
                raise RelayValueError(f"{clip(operator.name)} has no attribute {clip(key)}{offer}")
    return _feasible(roots, operators, f"program that holds {clip(repr(pattern), 300)}")


def _feasible(roots: Sequence[ir.Expr], operators: Sequence[str], what: str) -> list[Breeder]:
    breeders, reasons = [], []
    for root in roots:
        try:
            breeders.append(Breeder(root, operators))
        except Refusal as refusal:
            reasons.append(refusal)
    if not breeders:
        raise RelayValueError(f"found no well-typed {what}; the closest try ended with: {reasons[0]}")
    return breeders
