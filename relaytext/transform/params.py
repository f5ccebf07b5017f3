"""Moving weights into and out of a module."""

from __future__ import annotations

import math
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
    MetaRef,
    Module,
    Tensor,
    TensorType,
    Var,
    remake,
    walk,
)
from relaytext.ir.dtypes import layout
from relaytext.ir.expr import signature_of
from relaytext.ir.limits import MAX_UNPACKED
from relaytext.ir.tensor import FORMATS
from relaytext.target import UNCONSTRAINED
from relaytext.transform.bind import Bind
from relaytext.transform.rewriting import rewrite


def main_of(mod: Module) -> Function:
    """``@main``, provided that its parameters can change."""
    if not isinstance(mod, Module):
        raise RelayTypeError(f"expected a module or an expression, not {type(mod).__name__}")
    if not isinstance(main := mod["main"], Function):
        raise RelayValueError("@main is not a Relay function")
    for node in walk(mod):
        if isinstance(node, GlobalVar) and node.name_hint == "main":
            raise node.error("@main is used here, so its parameters cannot change")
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
        if (
            isinstance(node, Constant)
            and isinstance(data := node.data, Tensor)
            and data.shape
            and node not in enclosed
        ):
            type_ = TensorType(data.shape, data.dtype)
            # Bind pins a weight to the device of its parameter, which then takes the place of both.
            pin = graph.users[node][0] if len(graph.users[node]) == 1 else node
            pinned = (move := move_of(pin)) and move.is_pin and move.source
            device = pinned or devices.get(node, UNCONSTRAINED)
            var = Var(next(names), type_, device, checked_type=node.checked_type, span=node.span)
            params[pin if pinned else node] = var
            values[var.name_hint] = data.as_weight()
    if not params:
        return mod, values
    body = remake(main.body, given=params, keeps_types=True)
    split = main.replace(params=[*main.params, *params.values()], body=body, checked_type=None)
    split = split.replace(checked_type=main.checked_type and signature_of(split))
    return mod.with_function("main", split), values


def with_random_constants(mod: Module, seed: int) -> Module:
    """The module with data for each absent constant: floats from 0 to 1, and 0 or 1 for other dtypes.

    Such values suit whatever the constant is: a variance, a scale, or an index.
    """
    import numpy

    dice, room = numpy.random.default_rng(seed), MAX_UNPACKED
    tensors: dict[tuple[MetaRef, TensorType], Tensor] = {}

    def fill(node: Expr) -> Expr:
        nonlocal room
        if not (isinstance(node, Constant) and isinstance(ref := node.data, MetaRef)):
            return node
        type_ = node.checked_type
        if not isinstance(type_, TensorType) or not all(isinstance(size, int) for size in type_.shape):
            raise node.error(f"{ref} has no ty= comment with its shape; print the module after InferType")
        if type_.dtype not in (*FORMATS, "bfloat16"):
            raise node.error(f"{ref} is {type_.dtype}, for which no values can be made")
        if (ref, type_) not in tensors:
            shape = tuple(size for size in type_.shape if isinstance(size, int))
            if (room := room - math.prod(shape) * layout(type_.dtype).bits // 8) < 0:
                raise node.error(f"the constants would take more than {MAX_UNPACKED:,} bytes")
            tensors[ref, type_] = _random(dice, shape, type_.dtype)
        return node.replace(data=tensors[ref, type_], checked_type=type_)

    return rewrite(mod, fill)


def _random(dice: Any, shape: tuple[int, ...], dtype: str) -> Tensor:
    size = math.prod(shape)
    if dtype == "bfloat16":  # the upper half of a float32
        values = dice.random(size, "float32").astype("<f4").view("<u2")[1::2]
    else:
        values = (
            dice.random(size, "float32") if "float" in dtype else dice.integers(2, size=size, dtype="uint8")
        )
        values = values.astype(f"<{FORMATS[dtype]}")
    return Tensor(dtype, shape, values.tobytes())
