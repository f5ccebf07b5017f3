"""Cutting a part out of a program."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from itertools import count
from typing import Any

from relaytext import ir
from relaytext.analysis.devices.annotations import Marker
from relaytext.analysis.devices.places import placement_of, read_devices
from relaytext.analysis.problems import named, require_module
from relaytext.analysis.types import inference
from relaytext.errors import RelayTypeError, RelayValueError
from relaytext.ir import Call, Expr, Function, GlobalVar, Graph, Let, Module, Type, Var
from relaytext.ir.expr import dependencies, signature_of, unannotated
from relaytext.ir.graph import Scope
from relaytext.ir.node import name_of
from relaytext.ir.order import post_order
from relaytext.ir.spelling import Frame, Spelling
from relaytext.target import UNCONSTRAINED, VirtualDevice


class Cutter:
    """Knows what it takes to cut a module's graph: the type and the device of each value."""

    def __init__(self, module: Module) -> None:
        self.module, self.graph = module, Graph(module)
        taken = {var.name_hint for var in self.graph.variables}
        self._new_names = (name for number in count() if (name := f"input{number}") not in taken)

    @cached_property
    def types(self) -> dict[Expr, Type]:
        return {node: found for node, found in inference(self.module).types.items() if found}

    @cached_property
    def _devices(self) -> Mapping[Expr, VirtualDevice]:
        """Where values are, as far as the module tells. Each device is spelled as in the text."""
        order = self.graph.order
        stated = [node.virtual_device for node in order if isinstance(node, (Var, Function))]
        if all(device.is_fully_unconstrained for device in stated):
            return {}
        calls = [node for node in order if isinstance(node, Call)]
        stated += [
            value for call in calls for value in call.attrs.values() if isinstance(value, VirtualDevice)
        ]
        spelled = {device: device for device in reversed(stated)}
        return {
            node: spelled.get(device, device)
            for node, device in placement_of(read_devices(self.module), ir.type_of).devices.items()
        }

    def device_of(self, node: Expr) -> VirtualDevice:
        return self._devices.get(node, UNCONSTRAINED)

    def parameter_for(self, node: Expr) -> Var:
        """A new variable with the type and the device of a node, and its name if it is a variable."""
        found = self.types.get(node)
        checked = node.checked_type and found
        if not isinstance(node, Var):
            return Var(
                next(self._new_names), found, self.device_of(node), checked_type=checked, span=node.span
            )
        device = self.device_of(node) if node.virtual_device.is_fully_unconstrained else node.virtual_device
        return node.replace(
            type_annotation=found or node.type_annotation, virtual_device=device, checked_type=checked
        )


def needed_by(module: Module, roots: Iterable[Expr | str]) -> Module:
    """The module with only the functions and data types that some expressions, or named data types, need."""
    functions, types = module.functions, module.type_definitions
    owners = {c.name_hint: name for name, data in types.items() for c in data.constructors}

    def named_by(part: Any) -> Sequence[Any]:
        if isinstance(part, str):
            return [t for c in types[part].constructors for t in c.inputs] if part in types else ()
        if isinstance(part, ir.GlobalTypeVar):
            return [part.name_hint]
        if isinstance(part, Type):
            return [*part.parts(), *([part.func] if isinstance(part, ir.TypeCall) else [])]
        if isinstance(part, GlobalVar):
            return [functions[part.name_hint]] if part.name_hint in functions else ()
        if isinstance(part, (ir.Constructor, ir.Op)):
            return [owners[name_of(part)]] if name_of(part) in owners else ()
        stated = [getattr(part, key, None) for key in ("checked_type", "type_annotation", "ret_type")] * bool(
            types
        )
        return [*filter(None, stated), *getattr(part, "type_args", ()), *dependencies(part)]

    reached = post_order(roots, named_by)
    called = {part.name_hint for part in reached if isinstance(part, GlobalVar)}
    return module.replace(
        functions={name: function for name, function in functions.items() if name in called},
        type_definitions={part: types[part] for part in reached if isinstance(part, str) and part in types},
    )


def extract(mod: Module, outputs: Expr | Sequence[Expr], inputs: Expr | Sequence[Expr] = ()) -> Module:
    """The module whose ``@main`` computes ``outputs``, from ``inputs`` and the parameters still needed.

    >>> from relaytext import parse
    >>> mod = parse("def @main(%x: float32, %y: float32) { exp(abs(%x) + %y) }")
    >>> total = mod["main"].body.args[0]
    >>> print(extract(mod, [total], inputs=[total.args[0]]), end="")
    def @main(%input0: float32, %y: float32) {
      add(%input0, %y)
    }
    """
    if isinstance(mod, Expr):
        return extract(Module.from_expr(mod), outputs, inputs)["main"]  # type: ignore[no-any-return]
    require_module(mod)
    cutter = Cutter(mod)
    known = set(cutter.graph.order)
    results, cut = _listed(outputs, known), list(dict.fromkeys(_listed(inputs, known)))
    if not results:
        raise RelayValueError("there is nothing to extract: give at least one output")
    whole = set(cutter.graph.roots)  # to compute a global function is to compute its result
    main = _main(cutter, [f.body if f in whole and isinstance(f, Function) else f for f in results], cut)
    rest = needed_by(mod, [main])
    functions: dict[str, Any] = {**rest.functions}
    if "main" in functions:  # the part calls the function that it came from
        name = next(name for number in count(1) if (name := f"main{number}") not in mod)
        functions[name] = functions.pop("main")
        renamed = {
            g: g.replace(name_hint=name) for g in known if isinstance(g, GlobalVar) and g.name_hint == "main"
        }
        done: dict[Expr, Any] = ir.replacements([*functions.values(), main], given=renamed, keeps_types=True)
        functions, main = {key: done.get(f, f) for key, f in functions.items()}, done.get(main, main)
    frame = mod.spelling.frame and Frame(mod.spelling.frame.header)
    return rest.replace(functions={**functions, "main": main}, spelling=Spelling(frame=frame))


def _listed(nodes: Any, known: set[Expr]) -> list[Expr]:
    if not isinstance(nodes, (Expr, Iterable)) or isinstance(nodes, str):
        raise RelayTypeError(f"expected expressions of the module, not {type(nodes).__name__}")
    found = [nodes] if isinstance(nodes, Expr) else list(nodes)
    for node in found:
        if not isinstance(node, Expr):
            raise RelayTypeError(f"expected an expression of the module, not {type(node).__name__}")
        if node not in known:
            raise node.error(f"{named(node)} is not part of this module")
        if isinstance(node, (ir.Op, ir.PrimFunc)):
            raise node.error(f"{named(node)} is not a value")
    return found


def _main(cutter: Cutter, results: list[Expr], cut: list[Expr]) -> Function:
    graph, gone = cutter.graph, set(cut)
    lets = {node.var: node for node in graph.order if isinstance(node, Let)}
    owners = [scope.owner for scope in _scopes_around(graph, results)] if lets else []
    # A function that holds the part cannot come along as well, so its variable becomes a parameter.
    holders = {owner for owner in owners if type(owner) is Function}
    lets = {var: let for var, let in lets.items() if unannotated(let.value) not in holders}

    def below(node: Any) -> Sequence[Expr]:
        if node in gone or node in lets:
            return () if node in gone else (lets[node].value,)
        return (node.body,) if type(node) is Let and node.var in gone else node.children()

    reached = post_order(results, below)
    if any(type(node) is ir.RefRead for node in graph.order):
        reached = post_order([*_effects_before(graph, owners, reached), *results], below)
    # A let that the part reaches stays where it is. One around the part is put around the result.
    inside = set(reached)
    bound = {var for node in reached if node not in gone for var in node.binders()} - gone
    loose = [
        var
        for var in graph.variables
        if var in inside and var in lets and var not in gone and var not in bound
    ]
    skipped: dict[Expr, Expr] = {let: let.body for var in cut if (let := lets.get(var))}  # type: ignore[call-overload]
    needed = [var for var in graph.variables if var in inside and var not in bound and var not in lets]
    params = {node: cutter.parameter_for(node) for node in dict.fromkeys([*cut, *needed])}

    body = _gathered(cutter, results)
    for var in reversed(loose):
        body = lets[var].remade((var, lets[var].value, body), lets[var].checked_type and body.checked_type)
    # The function that the part came from may come along, and binds the old variables.
    fresh: dict[Expr, Expr] = {var: var.remade((), var.checked_type) for var in (*bound, *loose)}
    body = ir.remake(body, given=fresh | params, redirects=skipped, keeps_types=True)
    generic = dict.fromkeys(
        name for p in params.values() for name in getattr(p.type_annotation, "free_names", ())
    )
    main = Function(
        list(params.values()), body, body.checked_type, list(map(ir.TypeVar, generic)),
        virtual_device=cutter.device_of(results[0]),
    )  # fmt: skip
    part = Graph(main)
    for var in [*part.out_of_scope, *(var for var, binders in part.binders.items() if len(binders) > 1)]:
        raise var.error(f"{named(var)} is bound within one part of what is extracted, and needed outside it")
    return main.replace(checked_type=body.checked_type and signature_of(main))


def _scopes_around(graph: Graph, nodes: Sequence[Expr]) -> list[Scope]:
    """From the outermost in."""
    return post_order([graph.scopes[node] for node in nodes], lambda s: [s.parent] if s.depth else [])


def _effects_before(graph: Graph, owners: Sequence[Expr | None], reached: Sequence[Expr]) -> list[Expr]:
    """If a part uses references, the variables of the lets around it that may write to one."""
    if not any(isinstance(node, (ir.RefRead, ir.RefCreate)) or _calls_a_function(node) for node in reached):
        return []
    writing: set[Expr] = set()
    for node in graph.order:
        is_write = type(node) is ir.RefWrite or _calls_a_function(node)
        if is_write or (type(node) is not Function and not writing.isdisjoint(node.children())):
            writing.add(node)
    return [owner.var for owner in owners if isinstance(owner, Let) and owner.value in writing]


def _calls_a_function(node: Expr) -> bool:
    return type(node) is Call and not isinstance(node.op, (ir.Op, ir.Constructor))


def _gathered(cutter: Cutter, results: Sequence[Expr]) -> Expr:
    """One result, or a tuple of several. A tuple is on one device, so a field from another is copied."""
    if len(results) == 1:
        return results[0]
    home, mark = cutter.device_of(results[0]), Marker()
    fields = [
        node if home.join(there := cutter.device_of(node)) is not None else mark.copied(node, there, home)
        for node in results
    ]
    types = [cutter.types[node] for node in results if node.checked_type and node in cutter.types]
    return ir.Tuple(fields, checked_type=ir.TupleType(types) if len(types) == len(results) else None)


def around(mod: Module, centre: Expr, radius: int) -> tuple[list[Expr], list[Expr]]:
    """The outputs and inputs of the part that lies up to ``radius`` steps before or after a node."""
    graph = Graph(mod)
    values = {node.var: node.value for node in graph.order if isinstance(node, Let)}

    def source(node: Any) -> Expr:
        while node in values:
            node = values[node]
        return node  # type: ignore[no-any-return]

    steps = [node for node in graph.order if not node.is_atom and not node.has_blocks]
    feeds = {node: [each for each in node.operands() if _is_computed(source(each))] for node in steps}
    producers = {node: [source(each) for each in operands] for node, operands in feeds.items()}
    consumers: dict[Expr, list[Expr]] = {}
    for node, found in producers.items():
        for each in found:
            consumers.setdefault(each, []).append(node)
    kept = {source(centre)}
    for neighbours in (producers, consumers):
        front = {source(centre)}
        for _ in range(min(radius, len(steps))):
            front = {each for node in front for each in neighbours.get(node, ()) if each in feeds} - kept
            kept |= front
    ordered = [node for node in graph.order if node in kept]
    outputs = [node for node in ordered if kept.isdisjoint(consumers.get(node, ()))]
    return outputs, [each for node in ordered for each in feeds.get(node, ()) if source(each) not in kept]


def _is_computed(node: Expr) -> bool:
    return not node.is_atom and not isinstance(node, Function)
