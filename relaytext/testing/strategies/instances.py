"""Finding types and attributes with which a pattern is well typed."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from random import Random
from typing import Any, NamedTuple

from relaytext import ir
from relaytext.analysis.problems import named
from relaytext.analysis.types import infer_types
from relaytext.analysis.types.single import NodeSolver
from relaytext.errors import RelayValueError
from relaytext.ir import Call, Expr, TensorType, TupleType, Type, Var
from relaytext.ir.attrs import leaves_of
from relaytext.ir.short import shown
from relaytext.op.registry import operator_of
from relaytext.op.sizes import Refusal
from relaytext.target import UNCONSTRAINED, VirtualDevice
from relaytext.testing.strategies.choices import ByteChooser, Chooser
from relaytext.testing.strategies.constants import constant, literal_for
from relaytext.testing.strategies.drafts import SIZES, Draft, Proposal, Recipe, roles_of
from relaytext.testing.strategies.recipes import ANY_CALL, RECIPES
from relaytext.transform.patterns.template import PlainForm

#: The search ends after this many calls were tried, or sooner if it has enough instances.
_MAX_CALLS = 16_000
_ENOUGH = 24
_TRIES_PER_CALL = 4
_MAX_CONSTANT = 200_000
#: A check often asks for the sizes that an accelerator takes, or for those that it does not.
_SIZES_OF_HARDWARE = (16, 32, 64, 5, 7, 128)
#: Where a pattern writes one of these on a call of a wildcard, it wants a function.
_FUNCTION_ATTRIBUTES = {"Composite", "Compiler", "Primitive", "PartitionedFromPattern", "global_symbol"}
#: Data that no recipe proposes, but that a pattern may need.
_UNUSUAL = ANY_CALL._replace(ranks=range(8), dtypes=(*ANY_CALL.dtypes, "float64", "int16", "bfloat16"))
#: The attributes that say where the argument of an operator is, and where its result is.
_DEVICE_KEYS = {"on_device": ["virtual_device"], "device_copy": ["src_virtual_device", "dst_virtual_device"]}


class Instance(NamedTuple):
    """An expression that matches a pattern, with a variable for each wildcard."""

    root: Expr
    type: Type
    wildcards: dict[Var, Type]
    #: What the type rule calls each argument of an operator.
    roles: dict[Expr, str]


class InstanceMaker:
    """Makes instances of one pattern. It searches for some at once, so that an example never has to."""

    def __init__(
        self, form: PlainForm, operators: Sequence[str] = (), accepts: Callable[[Expr], bool] | None = None
    ) -> None:
        """``accepts`` gets each instance, with its types, and may turn it down."""
        self.form, self.accepts, root = form, accepts, form.root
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
        if accepts:
            self.sizes += _SIZES_OF_HARDWARE
        #: True if each operator gets data that its recipe is meant for. Only a pattern can force others.
        self.is_usual = True
        try:
            self._found = self._search()
        except Refusal:
            self.is_usual = False
            self._found = self._search()

    def instance(self, chooser: Chooser, data: TensorType | None) -> Instance:
        """An instance, whose first argument has the type ``data`` if that is easily done."""
        for wanted in (data, None):
            with suppress(Refusal):
                return _Attempt(self, chooser, wanted).instance()
        return chooser.pick(self._found)

    def _search(self) -> list[Instance]:
        random, calls = Random(0), 0
        found: list[Instance] = []
        closest: tuple[int, Refusal] | None = None
        while len(found) < _ENOUGH and calls < _MAX_CALLS // (4 if found else 1):
            # The plainer the choices are, the likelier it is that the parts fit each other.
            plainness = random.random() if calls else 1
            choices = [0 if random.random() < plainness else random.randrange(256) for _ in range(256)]
            attempt = _Attempt(self, ByteChooser(bytes(choices)), None)
            try:
                found.append(attempt.instance())
            except Refusal as refusal:
                if closest is None or attempt.parts_done > closest[0]:
                    closest = attempt.parts_done, refusal
            calls += 1 + attempt.calls_tried
        if closest and not found:
            raise Refusal(str(closest[1]))
        return found


class _Attempt:
    """Types the parts of a pattern in order. A wildcard gets its type from the first part that uses it."""

    def __init__(self, maker: InstanceMaker, chooser: Chooser, data: TensorType | None) -> None:
        self._maker, self._chooser, self._data = maker, chooser, data
        self._types: dict[Expr, Type] = {}
        self._made: dict[Expr, Expr] = {}
        self._roles: dict[Expr, str] = {}
        self.parts_done = self.calls_tried = 0

    def instance(self) -> Instance:
        root = self._maker.root
        for part in self._maker.parts:
            if isinstance(part, Call) and (part.op_name or _is_open(part.op)):
                self._call(part)
            else:
                self._other(part)
            self.parts_done += 1
        type_ = self._known(root) or self._settle(root, self._guess(ANY_CALL, []))
        for part, dtype in self._maker.form.dtypes.items():
            if getattr(self._known(part), "dtype", None) != dtype:
                raise Refusal(f"{named(part)} is not of the dtype {dtype}")
        wildcards = {var: found for var, found in self._types.items() if isinstance(var, Var)}
        constants = self._constants(wildcards)
        made = ir.remake(self._made.get(root, root), given=constants)
        wildcards = {var: found for var, found in wildcards.items() if var not in constants}
        if accepts := self._maker.accepts:
            self.parts_done += 1
            alone = ir.remake(
                made, given={var: Var(var.name_hint, found) for var, found in wildcards.items()}
            )
            if not accepts(infer_types(located(alone, UNCONSTRAINED)[0])):
                raise Refusal("the check turned down every match")
        return Instance(made, type_, wildcards, self._roles)

    def _constants(self, wildcards: Mapping[Var, Type]) -> dict[Expr, Expr]:
        """Constants for the wildcards that need one. A check may ask for more, so then others too."""
        wanted = [var for var in wildcards if var in self._maker.form.constants]
        constants: dict[Expr, Expr] = {}
        for position, (var, type_) in enumerate(wildcards.items()):
            role = self._roles.get(var, "")
            is_literal = literal_for(role) is not None and not getattr(type_, "shape", True)
            by_chance = self._maker.accepts and (is_literal or self._chooser.one_in(2 if position else 8))
            if (var in wanted or by_chance) and (made := constant(self._chooser, type_, role, _MAX_CONSTANT)):
                constants[var] = made
            elif var in wanted:
                raise Refusal(f"{named(var)} cannot be a constant of {shown(type_)}")
        return constants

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
        if (dtype := self._maker.form.dtypes.get(part)) and isinstance(proposed, TensorType):
            proposed = TensorType(proposed.shape, dtype)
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
            sizes = [self._chooser.pick(self._maker.sizes) for _ in limit.shape]
        pairs = zip(limit.shape, sizes, strict=True)
        return TensorType([size if fixed == ir.Any() else fixed for fixed, size in pairs], limit.dtype)

    def _guess(self, recipe: Recipe, beside: Sequence[Expr]) -> TensorType:
        """A type for a wildcard, which may take after the operands beside it."""
        if self._data and recipe.suits(self._data):
            return self._data
        chooser = self._chooser
        guess = (recipe if self._maker.is_usual or chooser.one_in(2) else _UNUSUAL).data(
            chooser, self._maker.sizes
        )
        stated = (self._known(part) or getattr(part, "type_annotation", None) for part in beside)
        if others := [found for found in stated if isinstance(found, TensorType)]:
            other = self._within(chooser.pick(others), guess)
            assert isinstance(other, TensorType)
            return chooser.pick((TensorType(guess.shape, other.dtype), other, guess))
        return guess

    def _call(self, part: Call) -> None:
        is_wrapped = not part.op_name and not _FUNCTION_ATTRIBUTES.isdisjoint(part.attrs)
        callee = part.op if part.op_name else self._made.get(part.op) or self._operator_for(part)
        assert isinstance(callee, ir.Op)
        for tries_left in reversed(range(_TRIES_PER_CALL)):
            self.calls_tried += 1
            try:
                proposal = self._proposal(callee.name, part.replace(attrs={}) if is_wrapped else part)
                break
            except Refusal:
                if not tries_left:
                    raise
        for arg, type_ in zip(part.args, proposal.args, strict=True):
            if self._types.setdefault(arg, type_) != type_:
                raise Refusal(f"{callee.name}: {named(arg)} would need two types")
        self._roles.update(zip(part.args, roles_of(callee.name), strict=False))
        args = [self._made.get(arg, arg) for arg in part.args]
        if is_wrapped:
            params = [Var(f"p{position}", type_) for position, type_ in enumerate(proposal.args)]
            function = ir.Function(params, Call(callee, params, proposal.attrs), attrs=part.attrs)
            self._made[part] = Call(function, args)
        else:
            self._made[part] = Call(callee, args, proposal.attrs)
        self._types[part], self._data = proposal.result, None

    def _operator_for(self, part: Call) -> Expr:
        names = [name for name in self._maker.operators if len(roles_of(name)) == len(part.args)]
        if not names:
            raise Refusal(f"no operator takes the arguments of {named(part.op)}")
        return self._made.setdefault(part.op, ir.Op(self._chooser.pick(names)))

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
        if name in RECIPES and self._maker.is_usual and not recipe.suits(data):
            raise Refusal(f"{name}: it is not meant for {data}")
        draft = Draft(self._chooser, name, data, fixed=part.attrs, sizes=self._maker.sizes)
        try:
            recipe.propose(draft)
        except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError):
            # A recipe counts on the data and the attributes that it would choose. The rule judges others.
            draft = Draft(self._chooser, name, data, fixed=part.attrs, sizes=self._maker.sizes)
        if first is not data:
            draft.args[0] = first
        try:
            return draft.finished(len(part.args), lambda at, arg: self._fitted(part.args[at], arg))
        except RelayValueError as error:
            raise Refusal(str(error)) from error

    def _other(self, part: Expr) -> None:
        children = part.children()
        alike = (part.true_branch, part.false_branch) if isinstance(part, ir.If) else children
        for child in children:
            if self._known(child) is None:
                guess: Type = self._guess(ANY_CALL, alike)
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
    """An instance with the devices that its pattern leaves open, and the device of each of its parts.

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
