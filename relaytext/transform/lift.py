"""Lambda lifting: nested functions become global ones."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any

from relaytext.analysis.devices.annotations import Marker, closure_of, is_primitive, move_of, own_functions
from relaytext.analysis.devices.constraints import Constraints
from relaytext.analysis.devices.domains import Domain, parts_of, place_of
from relaytext.analysis.devices.places import read_devices, types_in
from relaytext.analysis.problems import require_module
from relaytext.collector import pauses_collector
from relaytext.ir import (
    Attrs,
    Call,
    Expr,
    Function,
    GlobalVar,
    Graph,
    Let,
    Module,
    Type,
    TypeVar,
    Var,
    remake,
    replacements,
    type_of,
    walk,
)
from relaytext.ir.attrs import fields_of, spelling_of, stated
from relaytext.ir.expr import signature_of, unannotated
from relaytext.ir.graph import Scope
from relaytext.ir.hashing import hash_with
from relaytext.ir.labels import Labeller
from relaytext.ir.node import children_of
from relaytext.ir.ops import RecordField
from relaytext.ir.order import post_order
from relaytext.ir.rebuilding import copies_of
from relaytext.target import UNCONSTRAINED, VirtualDevice
from relaytext.transform.comments import with_comments

_CLOSURE = Attrs({"Closure": 1})


@pauses_collector
def lambda_lift(mod: Module) -> Module:
    """Make a global of every nested function that is not ``Primitive``.

    One that captures variables becomes ``fn (captures, Closure=1) { the function }``, and each capture keeps
    its device. A value that is also used outside the function is computed there, and captured too. A global's
    name comes from its contents. Equal functions with the same captures share one.

    >>> from relaytext import parse
    >>> lifted = lambda_lift(parse("def @main(%x) { fn (%y) { add(%x, %y) } }"))
    >>> lifted[lifted["main"].body.op].params
    (%x,)
    """
    require_module(mod)
    return _Lifter(mod).lifted()


def _outside_primitives(node: Expr) -> Sequence[Expr]:
    return () if type(node) is Function and is_primitive(node) else node.children()


class _Namer(Labeller):
    """The names of lifted functions are part of the format of goldens, so what they hash is fixed."""

    def said_by(self, attrs: Attrs, op_name: str | None) -> Mapping[Any, Any]:
        fields = {} if op_name == "dft" else dict(fields_of(op_name, attrs))
        if "exclusive" in fields:
            fields["exclusive"] = RecordField("Integer", False, 0)
            if spelling_of(attrs):  # they are from one of TVM's records, which has this field even if False
                attrs = Attrs({"exclusive": False}) | attrs
        return stated(attrs, fields)


class _Lifter:
    def __init__(self, mod: Module) -> None:
        self.mod = mod
        self.roots = own_functions(mod)
        self.order: list[Expr] = post_order(self.roots.values(), _outside_primitives)
        lets = [node for node in self.order if isinstance(node, Let)]
        #: The variable by which a function can call itself.
        self.own_names = {unannotated(let.value): let.var for let in lets}
        self.type_vars = {
            param.name_hint: param
            for node in self.order
            if isinstance(node, Function)
            for param in node.type_params
        }
        self.functions = dict(mod.functions)
        #: What each node was before the functions within it were lifted.
        self.originals: dict[Expr, Expr] = {}
        self.inferred = types_in(mod)
        self.namer = _Namer()
        self.names: dict[Hashable, str] = {}
        self.namesakes: Counter[int] = Counter()
        #: A number for each domain, which is the same for those with the same devices throughout.
        self.layouts: dict[Domain, int] = {}
        self.layout_numbers: dict[Hashable, int] = {}

    @cached_property
    def graph(self) -> Graph:
        return Graph(self.mod)

    @cached_property
    def places(self) -> Constraints:
        return read_devices(self.mod)

    @cached_property
    def scopes(self) -> dict[Expr, Scope]:
        """A node that two global functions share is computed in each, so each is looked at alone."""
        return {node: scope for root in self.roots.values() for node, scope in Graph(root).scopes.items()}

    def lifted(self) -> Module:
        staying = {*self.roots.values(), *map(closure_of, self.roots.values())}
        nested = {node for node in self.order if type(node) is Function and not is_primitive(node)} - staying
        if not nested:
            return self.mod

        def rule(old: Expr, new: Expr) -> Expr:
            if new is not old and not nested.isdisjoint(before := old.children()):
                after = [self.within(old, *pair) for pair in zip(before, new.children(), strict=True)]
                new = new.remade(tuple(after), new.checked_type)
            if old in nested and isinstance(old, Function) and isinstance(new, Function):
                return self.lift(old, new)
            if new is not old:
                self.originals[new] = old
            return new

        done = replacements(self.roots.values(), rule, order=self.order, keeps_types=True)
        rewritten = {name: done[function] for name, function in self.roots.items() if function in done}
        result = self.mod.after_pass(self.functions | rewritten)
        # Of equal functions only the first is kept, so the comments of the others need a place.
        is_shared = len(self.functions) < len(self.mod.functions) + len(nested)
        return with_comments(self.graph, result, done) if is_shared else result

    def within(self, parent: Expr, old: Expr, new: Expr) -> Expr:
        """A function had its device written on it. The call that makes its closure may need that too."""
        if new is old or not isinstance(old, Function) or old.virtual_device.is_fully_unconstrained:
            return new
        if (isinstance(parent, Call) and parent.op is old) or move_of(parent):
            return new
        is_apart = self.places.device(parent) != self.places.device(old)
        return Marker().pinned(new, old.virtual_device) if is_apart else new

    def lift(self, old: Function, function: Function) -> Expr:
        """Add a global for ``function`` (``old`` with nothing nested), and give what stands for it."""
        itself = self.own_names.get(old)
        inside, outside = self.split(old, function, itself)
        bound = {var for node in inside if node.binds for var in node.binders()}
        free = [node for node in inside if node in outside or (type(node) is Var and node not in bound)]
        captured = [node for node in free if node is not itself]
        captures = {node: self.capture(node, old) for node in captured}
        # A copy, since a shared node that binds a variable may also stay where it is.
        lifted: Any = copies_of([node for node in inside if node is not itself], captures)[function]
        type_params = self.free_type_vars(lifted)
        is_closure = bool(captures or type_params)
        if is_closure:
            params, ret_type = list(captures.values()), _stated_type(function)
            lifted = Function(params, lifted, ret_type, type_params, _CLOSURE, function.virtual_device)
            lifted = lifted.replace(checked_type=function.checked_type and signature_of(lifted))

        def closure(name: str, values: Iterable[Expr]) -> Expr:
            if not is_closure:
                return GlobalVar(name, checked_type=function.checked_type)
            return Call(
                GlobalVar(name, checked_type=lifted.checked_type),
                tuple(values),
                checked_type=function.checked_type,
            )

        digest = hash_with(self.namer, lifted)
        key = digest, tuple(captured), self.unwritten_devices(old)
        if key not in self.names:
            name = f"lifted_name{digest}"
            while name in self.functions:
                self.namesakes[digest] += 1
                name = f"lifted_name{digest}_{self.namesakes[digest]}"
            if itself is not None and itself in free:
                lifted = _tie_knot(lifted, itself, closure(name, captures.values()))
            self.names[key], self.functions[name] = name, lifted
        here, mark = function.virtual_device, Marker()
        # In a planned function, a captured value from another device is pinned to that one.
        places = [here if here.is_fully_unconstrained else var.virtual_device for var in captures.values()]
        return closure(
            self.names[key],
            [
                value if there == here else mark.pinned(value, there)
                for value, there in zip(captured, places, strict=True)
            ],
        )

    def split(self, old: Function, function: Expr, itself: Var | None) -> tuple[list[Expr], set[Expr]]:
        """A function's nodes, down to the values that are computed outside it, and those values."""
        if not self.has_sharing:
            return post_order([function], children_of), set()
        level = self.scopes[old].depth

        def depth(node: Expr) -> int:
            """A function, or what stands for one, is made again wherever it is needed."""
            scope = self.scopes.get(self.originals.get(node, node))
            return level + 1 if scope is None or node.is_atom or type(node) is Function else scope.depth

        # What needs the function itself cannot be computed before it.
        too_late: set[Expr | None] = {itself}
        for node in post_order([function], lambda node: node.children() if depth(node) >= level else ()):
            if not too_late.isdisjoint(node.children()):
                too_late.add(node)

        def is_outside(node: Expr) -> bool:
            return depth(node) <= level and node not in too_late and node not in self.in_primitives

        inside = post_order([function], lambda node: () if is_outside(node) else node.children())
        return inside, set(filter(is_outside, inside))

    @cached_property
    def has_sharing(self) -> bool:
        uses = [node for user in self.order for node in user.operands() if not node.is_atom]
        return len(set(uses)) < len(uses)

    @cached_property
    def in_primitives(self) -> set[Expr]:
        """A primitive function stays closed."""
        return set(
            Graph(*[node for node in self.order if type(node) is Function and is_primitive(node)]).order
        )

    def capture(self, var: Expr, function: Function) -> Var:
        if not isinstance(var, Var):
            is_planned = not function.virtual_device.is_fully_unconstrained
            device = self.places.device(self.originals.get(var, var)) if is_planned else _written(var)
            return Var(
                "value",
                var.checked_type or self.inferred(self.originals.get(var, var)),
                device,
                checked_type=var.checked_type,
            )
        value = self.graph.lets[var].value if var in self.graph.lets else None
        declared = _stated_type(var) or (value and _stated_type(unannotated(value)))
        device = var.virtual_device
        if device.is_fully_unconstrained:
            device = self.places.device(var) if function.virtual_device != UNCONSTRAINED else _written(value)
        return var.replace(type_annotation=declared, virtual_device=device, checked_type=var.checked_type)

    def unwritten_devices(self, function: Function) -> Hashable:
        """Where the functions that it is given want their arguments. Twins can differ in that alone."""
        if function.virtual_device.is_fully_unconstrained:
            return None
        params = [self.places.domains[param] for param in function.params]
        for domain in post_order(params, parts_of, self.layouts):
            layout = place_of(domain).device, tuple(map(self.layouts.get, parts_of(domain)))
            self.layouts[domain] = self.layout_numbers.setdefault(layout, len(self.layout_numbers))
        return tuple(self.layouts[param] for param in params)

    def free_type_vars(self, function: Function) -> list[TypeVar]:
        if not self.type_vars:
            return []
        types: list[Type | None] = []
        own: set[str] = set()
        for node in walk(function):
            if isinstance(node, Var):
                types.append(node.type_annotation)
            elif isinstance(node, Call):
                types += node.type_args
            elif isinstance(node, Function):
                types.append(node.ret_type)
                own.update(param.name_hint for param in node.type_params)
        used = (name for type_ in types if type_ for name in type_.free_names)
        return [
            self.type_vars[key] for key in dict.fromkeys(used) if key in self.type_vars and key not in own
        ]


def _tie_knot(lifted: Function, itself: Var, closure: Expr) -> Function:
    """Replace the variable by which a function called itself."""
    device = lifted.virtual_device
    value = closure if device.is_fully_unconstrained else Marker().pinned(closure, device)

    def rule(_: Expr, node: Expr) -> Expr:
        if isinstance(node, Call) and node.op is value:  # a callee is on the device of its call
            return node.replace(op=closure, checked_type=node.checked_type)
        return value if node is itself else node

    return remake(lifted, rule, keeps_types=True)


def _stated_type(node: Expr) -> Type | None:
    """Goldens hold lifted programs, so an untyped one gains no annotation that inference would give."""
    if isinstance(node, Function):
        return node.checked_type or (node.ret_type and signature_of(node))
    if isinstance(node, Var) and node.type_annotation:
        return node.type_annotation
    return type_of(node)


def _written(value: Expr | None) -> VirtualDevice:
    """The device that a let's value shows at a glance."""
    if isinstance(value, (Var, Function)):
        return value.virtual_device
    move = value and move_of(value)
    return move.destination if move else UNCONSTRAINED
