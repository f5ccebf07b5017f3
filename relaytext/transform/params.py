"""Moving weights into and out of a module."""

from __future__ import annotations

from collections.abc import Mapping
from itertools import count
from typing import Any

from relaytext.analysis.devices.annotations import move_of
from relaytext.analysis.devices.places import planned_devices
from relaytext.errors import RelayTypeError, RelayValueError
from relaytext.ir import (
    Constant,
    Expr,
    Function,
    GlobalVar,
    Graph,
    Module,
    Tensor,
    TensorType,
    Var,
    remake,
    walk,
)
from relaytext.ir.expr import signature_of
from relaytext.target import UNCONSTRAINED
from relaytext.transform.bind import Bind
from relaytext.wording import counted


def use_of_main(mod: Module) -> Expr | None:
    """A place where ``@main`` is called or named, so that its parameters cannot change."""
    return next(
        (node for node in walk(mod) if isinstance(node, GlobalVar) and node.name_hint == "main"), None
    )


def main_of(mod: Module) -> Function:
    """``@main``, provided that its parameters can change."""
    if not isinstance(mod, Module):
        raise RelayTypeError(f"expected a module or an expression, not {type(mod).__name__}")
    if not isinstance(main := mod["main"], Function):
        raise RelayValueError("@main is not a Relay function")
    if use := use_of_main(mod):
        raise use.error("@main is used here, so its parameters cannot change")
    return main


def bind_params(mod: Module, weights: Mapping[str, Tensor]) -> Module:
    """The module with each parameter of ``@main`` that has a weight replaced by it."""
    if not weights:
        return mod
    main = main_of(mod)
    values = {p.name_hint: weights[p.name_hint] for p in main.params if p.name_hint in weights}
    bound = Bind(main, values)
    assert isinstance(bound, Function)
    return mod.with_function("main", bound)


def _weight_of(node: Expr) -> Tensor | None:
    """The data of a constant that is neither a scalar nor absent."""
    data = node.data if isinstance(node, Constant) else None
    return data if isinstance(data, Tensor) and data.shape else None


def weights_that_stay(split: Module) -> list[str]:
    """For a module that ``split_params`` gave, a line for each reason why it still holds some weights."""
    others = [function for name, function in split.functions.items() if name != "main"]
    inner = set(filter(_weight_of, walk(split["main"])))
    outer = set(filter(_weight_of, Graph(*others).order)) - inner
    reasons = [
        (inner, "in a fused, composite or partitioned function, which may not use outer variables"),
        (outer, "in a global function other than @main"),
    ]
    return [f"{counted(len(found), 'weight stays', 'weights stay')} {why}" for found, why in reasons if found]


def split_params(mod: Any) -> tuple[Any, dict[str, Any]]:
    """The inverse of ``Bind``: the tensors of ``@main`` as new parameters, and their values by name.

    Scalars stay, and so do the tensors of a fused or partitioned function, which has to stay closed.

    >>> import numpy, relaytext
    >>> text = "fn (%x) { %x * meta[relay.Constant][0] + 1f }"
    >>> mod = relaytext.parse(text, meta={"relay.Constant": [numpy.ones(2)]})
    >>> bare, weights = split_params(mod)
    >>> bare["main"].params, weights
    ((%x, %p0), {'p0': array([1., 1.])})
    """
    if isinstance(mod, Expr):
        module, weights = split_params(Module.from_expr(mod))
        return module["main"] if isinstance(mod, Function) else module["main"].body, weights
    main = main_of(mod)
    graph, devices = Graph(main), planned_devices(mod)
    order = graph.order
    closed: list[Expr] = [
        node for node in order if isinstance(node, Function) and node.attrs and node is not main
    ]
    enclosed = set(Graph(*closed).order)
    taken = {node.name_hint for node in order if isinstance(node, Var)}
    names = (name for number in count() if (name := f"p{number}") not in taken)
    params: dict[Expr, Var] = {}
    values: dict[str, Any] = {}
    for node in order:
        if node in enclosed or (weight := _weight_of(node)) is None:
            continue
        replaced: Expr = node
        device = devices.get(node, UNCONSTRAINED)
        # Bind pins a weight to the device of its parameter, which then takes the place of both.
        users = graph.users[node]
        if len(users) == 1 and (move := move_of(users[0])) and move.is_pin:
            replaced, device = users[0], move.source
        type_ = TensorType(weight.shape, weight.dtype)
        var = Var(next(names), type_, device, checked_type=node.checked_type, span=node.span)
        params[replaced] = var
        values[var.name_hint] = weight.as_weight()
    if not params:
        return mod, values
    body = remake(main.body, given=params, keeps_types=True)
    split = main.replace(params=[*main.params, *params.values()], body=body, checked_type=None)
    split = split.replace(checked_type=main.checked_type and signature_of(split))
    return mod.with_function("main", split), values
