"""Lambda lifting: nested functions become global ones."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from functools import cached_property

from relaytext.analysis.devices.annotations import (
    Marker,
    closure_of,
    is_primitive,
    move_of,
    own_functions,
    unannotated,
)
from relaytext.analysis.devices.constraints import Constraints
from relaytext.analysis.devices.domains import Domain, parts_of, place_of
from relaytext.analysis.devices.places import known_type, read_devices
from relaytext.analysis.problems import require_module
from relaytext.ir import (
    Attrs,
    Call,
    Expr,
    Function,
    FuncType,
    GlobalVar,
    Let,
    Module,
    Type,
    TypeVar,
    Var,
    free_vars,
    rewrite,
    structural_hash,
    walk,
)
from relaytext.ir.collector import collector_paused
from relaytext.ir.order import post_order
from relaytext.target import UNCONSTRAINED, VirtualDevice


@collector_paused()
def lambda_lift(mod: Module) -> Module:
    """Make a global of every nested function that is not ``Primitive``.

    One that captures variables becomes ``fn (captures, Closure=1) { the function }``, and each capture keeps
    its device. A global's name comes from its contents. Equal functions with the same captures share one.

    >>> from relaytext import parse
    >>> lifted = lambda_lift(parse("def @main(%x) { fn (%y) { add(%x, %y) } }"))
    >>> lifted[lifted["main"].body.op].params
    (%x,)
    """
    require_module(mod)
    return _Lifter(mod).lifted()


def _outside_primitives(node: Expr) -> Sequence[Expr]:
    return () if type(node) is Function and is_primitive(node) else node.children()


class _Lifter:
    def __init__(self, mod: Module) -> None:
        self.mod = mod
        self.roots = own_functions(mod)
        self.order: list[Expr] = post_order(self.roots.values(), _outside_primitives)
        lets = [node for node in self.order if isinstance(node, Let)]
        self.values = {let.var: let.value for let in lets}
        #: The variable by which a function can call itself.
        self.own_names = {unannotated(let.value): let.var for let in lets}
        self.type_vars = {
            param.fingerprint: param
            for node in self.order
            if isinstance(node, Function)
            for param in node.type_params
        }
        self.functions = dict(mod.functions)
        self.names: dict[Hashable, str] = {}
        self.namesakes: Counter[int] = Counter()
        #: A number for each domain, which is the same for those with the same devices throughout.
        self.layouts: dict[Domain, int] = {}
        self.layout_numbers: dict[Hashable, int] = {}

    @cached_property
    def places(self) -> Constraints:
        return read_devices(self.mod)

    def lifted(self) -> Module:
        staying = {*self.roots.values(), *map(closure_of, self.roots.values())}
        done: dict[Expr, Expr] = {}
        for old in self.order:
            before = _outside_primitives(old)
            new = old
            if not done.keys().isdisjoint(before):
                new = old.with_children([self.within(old, c, done[c]) if c in done else c for c in before])
            if isinstance(new, Function) and isinstance(old, Function) and before and old not in staying:
                new = self.lift(old, new)
            if new is not old:
                done[old] = new
        if not done:
            return self.mod
        rewritten = {name: done[function] for name, function in self.roots.items() if function in done}
        return self.mod.replace(functions=self.functions | rewritten)

    def within(self, parent: Expr, old: Expr, new: Expr) -> Expr:
        """A function had its device written on it. The call that makes its closure may need that too."""
        if not isinstance(old, Function) or old.virtual_device.is_fully_unconstrained:
            return new
        if (isinstance(parent, Call) and parent.op is old) or move_of(parent):
            return new
        is_apart = self.places.device(parent) != self.places.device(old)
        return Marker().pinned(new, old.virtual_device) if is_apart else new

    def lift(self, old: Function, function: Function) -> Expr:
        """Add a global for ``function`` (``old`` with nothing nested), and give what stands for it."""
        free = free_vars(function)
        itself = self.own_names.get(old)
        captured = [var for var in free if var is not itself]
        # All variables are made anew, since a shared node that binds one may also stay where it is.
        captures = {var: self.capture(var, old) for var in captured}
        fresh: dict[Expr, Expr] = {var: captures.get(var, var) for var in free}
        lifted = rewrite(function, lambda n: fresh.get(n) or (n.replace() if isinstance(n, Var) else n))
        assert isinstance(lifted, Function)
        type_params = self.free_type_vars(lifted)
        is_closure = bool(captures or type_params)
        if is_closure:
            rest = _type_of(function), type_params, Attrs({"Closure": 1}), function.virtual_device
            lifted = Function(list(captures.values()), lifted, *rest)

        def closure(name: str, variables: Iterable[Var]) -> Expr:
            if not is_closure:
                return GlobalVar(name)
            return Call(GlobalVar(name), tuple(variables), checked_type=function.checked_type)

        digest = structural_hash(lifted)
        key = digest, tuple(captured), self.unwritten_devices(old)
        if key not in self.names:
            name = f"lifted_name{digest}"
            while name in self.functions:
                self.namesakes[digest] += 1
                name = f"lifted_name{digest}_{self.namesakes[digest]}"
            if itself in fresh:
                lifted = _tie_knot(lifted, itself, closure(name, captures.values()))
            self.names[key], self.functions[name] = name, lifted
        return closure(self.names[key], captured)

    def capture(self, var: Var, function: Function) -> Var:
        value = self.values.get(var)
        declared = known_type(var) or (value and _type_of(unannotated(value)))
        device = var.virtual_device
        if device.is_fully_unconstrained:
            device = self.places.device(var) if function.virtual_device != UNCONSTRAINED else _written(value)
        return var.replace(type_annotation=declared, virtual_device=device)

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
                own.update(param.fingerprint for param in node.type_params)
        used = (f"\0{name}\0" for type_ in types if type_ for name in type_.fingerprint.split("\0")[1::2])
        return [
            self.type_vars[key] for key in dict.fromkeys(used) if key in self.type_vars and key not in own
        ]


def _tie_knot(lifted: Function, itself: Var, closure: Expr) -> Function:
    """Replace the variable by which a function called itself."""
    device = lifted.virtual_device
    value = closure if device.is_fully_unconstrained else Marker().pinned(closure, device)

    def rule(node: Expr) -> Expr:
        if isinstance(node, Call) and node.op is value:  # a callee is on the device of its call
            return node.replace(op=closure)
        return value if node is itself else node

    return lifted.replace(body=rewrite(lifted.body, rule))


def _type_of(node: Expr) -> Type | None:
    if isinstance(node, Function) and node.checked_type is None and node.ret_type is not None:
        params = [type_ for type_ in map(known_type, node.params) if type_ is not None]
        if len(params) == len(node.params):
            return FuncType(params, node.ret_type, node.type_params)
    return known_type(node)


def _written(value: Expr | None) -> VirtualDevice:
    """The device that a let's value shows at a glance."""
    if isinstance(value, (Var, Function)):
        return value.virtual_device
    move = value and move_of(value)
    return move.destination if move else UNCONSTRAINED
