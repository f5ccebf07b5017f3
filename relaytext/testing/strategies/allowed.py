"""What the well-typed examples of one strategy may hold, and what they must."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from relaytext import ir
from relaytext.builders import unknown_operator
from relaytext.errors import RelayTypeError, RelayValueError
from relaytext.op.registry import Operator, find_op, operator_of, unknown_attributes
from relaytext.op.sizes import Refusal
from relaytext.testing.strategies.instances import InstanceMaker
from relaytext.testing.strategies.recipes import LAYERS, RECIPES, as_it_comes, binary
from relaytext.transform.patterns import DFPattern, Found
from relaytext.transform.patterns.template import PlainForm
from relaytext.wording import clip, near_miss

MOVES = ("on_device", "device_copy")
Check = Callable[[Found], object]


class HeldPattern(NamedTuple):
    """A pattern that each example must hold, with a match that passes the ``check`` if there is one."""

    pattern: DFPattern
    check: Check | None

    @classmethod
    def of(cls, containing: Any) -> HeldPattern:
        is_pair = isinstance(containing, tuple) and len(containing) == 2
        pattern, check = containing if is_pair else (containing, None)
        if not isinstance(pattern, (DFPattern, str)) or not (check is None or callable(check)):
            given = clip(repr(containing))
            raise RelayTypeError(
                f"containing must be a DFPattern, or one and a check in a tuple, not {given}"
            )
        return cls(DFPattern(pattern) if isinstance(pattern, str) else pattern, check)

    def is_accepted_at(self, root: ir.Expr) -> bool:
        found = self.pattern.match(root)
        return found is not None and self._passes(found)

    def is_accepted_in(self, program: Any) -> bool:
        return any(map(self._passes, self.pattern.find(program)))

    def _passes(self, found: Found) -> bool:
        return self.check is None or bool(self.check(found))


class AllowedCalls:
    def __init__(self, ops: Iterable[str] | None, held: HeldPattern | None) -> None:
        names = [*RECIPES, *MOVES] if ops is None else _names(ops)
        self.ops = frozenset(names)
        plain = [name for name in names if name in RECIPES]
        #: What a step can add: an operator, or several in a row. Those with attributes to vary come twice.
        self.calls: list[Sequence[str]] = [[name] for name in names if name not in MOVES]
        self.calls += [[name] for name in plain if RECIPES[name].propose not in (as_it_comes, binary)]
        self.layers = [layer.split() for layer in LAYERS if self.ops.issuperset(layer.split())]
        #: For each operator that a user registered.
        self.registered = {name: _calls_of(name) for name in names if name not in (*plain, *MOVES)}
        #: For each form that the pattern can take.
        self.patterns = [] if held is None else _makers(held, plain)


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


def _calls_of(name: str) -> InstanceMaker:
    operator = _operator(name)
    if operator.is_built_in:
        raise RelayValueError(
            f"well-typed programs cannot draw on {name}; a pattern in containing= can spell out a call of it"
        )
    return _feasible(_as_calls(PlainForm(ir.Op(name), set(), {})), [], None, f"call of {clip(name)}")[0]


def _as_calls(form: PlainForm) -> list[PlainForm]:
    """The name of an operator alone stands for any call of it."""
    if not isinstance(form.root, ir.Op):
        return [form]
    taken = _operator(form.root.name).num_inputs
    counts = [taken] if taken >= 0 else [1, 2, 3]
    return [form._replace(root=ir.Call(form.root, [ir.Var("x") for _ in range(count)])) for count in counts]


def _makers(held: HeldPattern, operators: Sequence[str]) -> list[InstanceMaker]:
    plain = [form for template in held.pattern.templates for form in template.plain_forms()]
    forms = [each for form in plain for each in _as_calls(form)]
    roots = [form.root for form in forms]
    for node in ir.Graph(*roots).order:
        if isinstance(node, ir.Op):
            _operator(node.name)
        elif isinstance(node, ir.Call) and (operator := operator_of(node)):
            for key in unknown_attributes(node, operator):
                offer = near_miss(key, operator.defaults)
                raise RelayValueError(f"{clip(operator.name)} has no attribute {clip(key)}{offer}")
    accepts = held.is_accepted_at if held.check else None
    return _feasible(forms, operators, accepts, f"program that holds {clip(repr(held.pattern), 300)}")


def _feasible(
    forms: Sequence[PlainForm], operators: Sequence[str], accepts: Callable[[ir.Expr], bool] | None, what: str
) -> list[InstanceMaker]:
    makers, reasons = [], []
    for form in forms:
        try:
            makers.append(InstanceMaker(form, operators, accepts))
        except Refusal as refusal:
            reasons.append(refusal)
    if not makers:
        raise RelayValueError(f"found no well-typed {what}; the closest try ended with: {reasons[0]}")
    return makers
