"""Finding types and attributes with which a pattern is well typed."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from random import Random
from typing import Any, NamedTuple

from relaytext import ir
from relaytext.analysis.problems import named
from relaytext.analysis.types.single import NodeSolver
from relaytext.errors import RelayValueError
from relaytext.ir import Call, Expr, TensorType, TupleType, Type, Var
from relaytext.ir.attrs import leaves_of
from relaytext.op.registry import operator_of
from relaytext.op.sizes import Refusal
from relaytext.target import UNCONSTRAINED, VirtualDevice
from relaytext.testing.strategies.choices import Chooser, Dice
from relaytext.testing.strategies.drafts import SIZES, Draft, Proposal, Recipe, roles_of
from relaytext.testing.strategies.recipes import ANY_CALL, RECIPES

#: The search ends after this many calls were tried, or sooner if it has enough specimens.
_MAX_CALLS = 16_000
_ENOUGH = 24
_TRIES_PER_CALL = 4
#: Data that no recipe proposes, but that a pattern may need.
_UNUSUAL = ANY_CALL._replace(ranks=range(8), dtypes=(*ANY_CALL.dtypes, "float64", "int16", "bfloat16"))
#: The attributes that say where the argument of an operator is, and where its result is.
_DEVICE_KEYS = {"on_device": ["virtual_device"], "device_copy": ["src_virtual_device", "dst_virtual_device"]}


class Specimen(NamedTuple):
    """An expression that matches a pattern, with a variable for each wildcard."""

    root: Expr
    type: Type
    wildcards: dict[Var, Type]
    #: What the type rule calls each argument of an operator.
    roles: dict[Expr, str]


class Breeder:
    """Makes specimens of one pattern. It searches for some at once, so that an example never has to."""

    def __init__(self, root: Expr, operators: Sequence[str] = ()) -> None:
        graph = ir.Graph(root)
        located(root, UNCONSTRAINED)
        self.root, self.parts = root, [part for part in graph.order if not part.is_atom]
        #: Those that a wildcard may stand for where it is called.
        self.operators = operators
        written: list[Any] = [var.type_annotation for var in graph.free]
        for part in self.parts:
            if isinstance(part, Call) and (operator := operator_of(part)):
                written += [part.attrs, *[operator.defaults[key] for key in operator.added]]
        numbers = sorted({int(n) for n in leaves_of(tuple(written)) if isinstance(n, int) and 1 < n < 2**20})
        #: A size that the pattern writes in one place is likely to be needed in another.
        self.sizes = [*SIZES, *numbers, *numbers, *[2 * number for number in numbers], 16]
        #: True if each operator gets data that its recipe is meant for. Only a pattern can force others.
        self.is_usual = True
        try:
            self._found = self._search()
        except Refusal:
            self.is_usual = False
            self._found = self._search()

    def specimen(self, dice: Chooser, data: TensorType | None) -> Specimen:
        """A specimen, whose first argument has the type ``data`` if that is easily done."""
        for wanted in (data, None):
            with suppress(Refusal):
                return _Attempt(self, dice, wanted).specimen()
        return dice.pick(self._found)

    def _search(self) -> list[Specimen]:
        random, calls = Random(0), 0
        found: list[Specimen] = []
        closest: tuple[int, Refusal] | None = None
        while len(found) < _ENOUGH and calls < _MAX_CALLS // (4 if found else 1):
            # The plainer the choices are, the likelier it is that the parts fit each other.
            plainness = random.random() if calls else 1
            throws = [0 if random.random() < plainness else random.randrange(256) for _ in range(256)]
            attempt = _Attempt(self, Dice(bytes(throws)), None)
            try:
                found.append(attempt.specimen())
            except Refusal as refusal:
                if closest is None or attempt.parts_done > closest[0]:
                    closest = attempt.parts_done, refusal
            calls += 1 + attempt.calls_tried
        if closest and not found:
            raise Refusal(str(closest[1]))
        return found


class _Attempt:
    """Types the parts of a pattern in order. A wildcard gets its type from the first part that uses it."""

    def __init__(self, breeder: Breeder, dice: Chooser, data: TensorType | None) -> None:
        self._breeder, self._dice, self._data = breeder, dice, data
        self._types: dict[Expr, Type] = {}
        self._made: dict[Expr, Expr] = {}
        self._roles: dict[Expr, str] = {}
        self.parts_done = self.calls_tried = 0

    def specimen(self) -> Specimen:
        root = self._breeder.root
        for part in self._breeder.parts:
            if isinstance(part, Call) and (part.op_name or _is_open(part.op)):
                self._call(part)
            else:
                self._other(part)
            self.parts_done += 1
        type_ = self._known(root) or self._settle(root, self._guess(ANY_CALL, []))
        wildcards = {var: found for var, found in self._types.items() if isinstance(var, Var)}
        return Specimen(self._made.get(root, root), type_, wildcards, self._roles)

    def _known(self, part: Expr) -> Type | None:
        if isinstance(part, Var) or part in self._types:
            return self._types.get(part)
        if (found := NodeSolver(None).type_for(part)) is None:
            raise Refusal(f"the type of {named(part)} cannot be known")
        return found

    def _settle(self, part: Expr, proposed: Type) -> Type:
        self._types[part] = self._fitted(part, proposed)
        return self._types[part]

    def _fitted(self, part: Expr, proposed: Type) -> Type:
        """The type that a part has, or else the nearest to ``proposed`` that the pattern allows it."""
        return self._known(part) or self._within(getattr(part, "type_annotation", None), proposed)

    def _within(self, limit: Type | None, proposed: Type) -> Type:
        if isinstance(limit, TupleType):
            return TupleType([self._within(field, proposed) for field in limit.fields])
        if limit is None or isinstance(limit, ir.TypeVar):
            return proposed
        if not isinstance(limit, TensorType):
            raise Refusal(f"a wildcard must be a tensor or a tuple, not {limit}")
        sizes = proposed.shape if isinstance(proposed, TensorType) else ()
        if len(sizes) != len(limit.shape):
            sizes = [self._dice.pick(self._breeder.sizes) for _ in limit.shape]
        pairs = zip(limit.shape, sizes, strict=True)
        return TensorType([size if fixed == ir.Any() else fixed for fixed, size in pairs], limit.dtype)

    def _guess(self, recipe: Recipe, beside: Sequence[Expr]) -> TensorType:
        """A type for a wildcard, which may take after the operands beside it."""
        if self._data and recipe.suits(self._data):
            return self._data
        dice = self._dice
        guess = (recipe if self._breeder.is_usual or dice.one_in(2) else _UNUSUAL).data(
            dice, self._breeder.sizes
        )
        stated = (self._known(part) or getattr(part, "type_annotation", None) for part in beside)
        if others := [found for found in stated if isinstance(found, TensorType)]:
            other = self._within(dice.pick(others), guess)
            assert isinstance(other, TensorType)
            return dice.pick((TensorType(guess.shape, other.dtype), other, guess))
        return guess

    def _call(self, part: Call) -> None:
        callee = part.op if part.op_name else self._made.get(part.op) or self._operator_for(part)
        assert isinstance(callee, ir.Op)
        for tries_left in reversed(range(_TRIES_PER_CALL)):
            self.calls_tried += 1
            try:
                proposal = self._proposal(callee.name, part)
                break
            except Refusal:
                if not tries_left:
                    raise
        for arg, type_ in zip(part.args, proposal.args, strict=True):
            if self._types.setdefault(arg, type_) != type_:
                raise Refusal(f"{callee.name}: {named(arg)} would need two types")
        self._roles.update(zip(part.args, roles_of(callee.name), strict=False))
        self._made[part] = Call(callee, [self._made.get(arg, arg) for arg in part.args], proposal.attrs)
        self._types[part], self._data = proposal.result, None

    def _operator_for(self, part: Call) -> Expr:
        names = [name for name in self._breeder.operators if len(roles_of(name)) == len(part.args)]
        if not names:
            raise Refusal(f"no operator takes the arguments of {named(part.op)}")
        return self._made.setdefault(part.op, ir.Op(self._dice.pick(names)))

    def _proposal(self, name: str, part: Call) -> Proposal:
        recipe = RECIPES.get(name, ANY_CALL)
        first: Any = self._guess(recipe, part.args[1:])
        data = first = self._fitted(part.args[0], first) if part.args else first
        if isinstance(first, TupleType) and first.fields:
            data = first.fields[0]
        if not isinstance(data, TensorType):
            raise Refusal(f"{name}: its first argument cannot be {first}")
        if name in RECIPES and ir.Any() in data.shape[recipe.open_axes :]:
            raise Refusal(f"{name}: the sizes of {data} must be known")
        if name in RECIPES and self._breeder.is_usual and not recipe.suits(data):
            raise Refusal(f"{name}: it is not meant for {data}")
        draft = Draft(self._dice, name, data, fixed=part.attrs, sizes=self._breeder.sizes)
        try:
            recipe.propose(draft)
        except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError):
            # A recipe counts on the data and the attributes that it would choose. The rule judges others.
            draft = Draft(self._dice, name, data, fixed=part.attrs, sizes=self._breeder.sizes)
        if first is not data:
            draft.args[0] = first
        try:
            return draft.finished(len(part.args), lambda at, arg: self._fitted(part.args[at], arg))
        except RelayValueError as error:
            raise Refusal(str(error)) from error

    def _other(self, part: Expr) -> None:
        children = part.children()
        for child in children:
            if self._known(child) is None:
                guess: Type = self._guess(ANY_CALL, children[isinstance(part, ir.If) :])
                if isinstance(part, ir.TupleGetItem):
                    guess = TupleType([guess] * min(part.index + 2, 100))
                is_condition = isinstance(part, ir.If) and child is part.cond
                self._settle(child, TensorType((), "bool") if is_condition else guess)
        stand_ins = [Var("part", self._known(child)) for child in children]
        if (found := NodeSolver(None).type_for(part.remade(tuple(stand_ins)))) is None:
            raise Refusal(f"the parts of {named(part)} do not fit together")
        self._made[part] = part.remade(tuple([self._made.get(child, child) for child in children]))
        self._types[part] = found


def _is_open(part: Expr) -> bool:
    return isinstance(part, Var) and part.type_annotation is None


def located(root: Expr, device: VirtualDevice) -> tuple[Expr, dict[Expr, VirtualDevice]]:
    """A specimen with the devices that its pattern leaves open, and the device of each of its parts.

    That is ``device``, unless the pattern has an ``on_device`` or a ``device_copy`` that names another.
    """
    order = ir.Graph(root).order[::-1]
    moves = {
        node: _DEVICE_KEYS[node.op_name]
        for node in order
        if isinstance(node, Call) and node.op_name in _DEVICE_KEYS
    }
    if not moves:
        return root, dict.fromkeys(order, device)
    written = (call.attrs[key] for call, keys in moves.items() for key in keys[::-1] if key in call.attrs)
    places = {root: next(written, VirtualDevice("cpu", 0) if device.is_fully_unconstrained else device)}
    attrs: dict[Expr, ir.Attrs] = {}
    for node in order:
        here = below = places[node]
        if isinstance(node, Call) and node in moves:
            attrs[node] = ir.Attrs(dict.fromkeys(moves[node], here)) | node.attrs
            below, result = attrs[node][moves[node][0]], attrs[node][moves[node][-1]]
            if result != here and (node.op_name == "device_copy" or node.attr("constrain_result")):
                raise Refusal(f"{node.op_name}: its result is on {result}, but is needed on {here}")
        for child in node.children():
            if places.setdefault(child, below) != below and not isinstance(child, ir.Op):
                raise Refusal(f"{named(child)} is needed on both {places[child]} and {below}")
    return ir.remake(root, lambda old, new: new.replace(attrs=attrs[old]) if old in attrs else new), places
