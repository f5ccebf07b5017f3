"""New types for the parameters of ``@main``, and what the text says that no longer holds then."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Container, Iterable, Mapping, Sequence
from typing import Any

from relaytext.errors import RelayTypeError, RelayValueError
from relaytext.ir import (
    Call,
    Expr,
    Function,
    GlobalVar,
    Graph,
    Let,
    Module,
    TensorType,
    Tuple,
    Type,
    Var,
    free_vars,
    type_of,
)
from relaytext.ir.graph import inputs_of
from relaytext.ir.order import post_order
from relaytext.ir.types import AnyDim
from relaytext.op.registry import operator_of
from relaytext.wording import clip, near_miss


def changed_inputs(node: Module | Expr, inputs: Mapping[Any, Any]) -> dict[Var, Type]:
    """The parameters that ``inputs`` gives another type, and that type."""
    if not isinstance(inputs, Mapping):
        raise RelayTypeError("inputs maps the names of parameters to shapes or types")
    entry = node["main"] if isinstance(node, Module) else node
    params = [*(entry.params if isinstance(entry, Function) else ()), *free_vars(entry)]
    given = {var: _as_type(var, new) for var, new in by_parameter(params, inputs).items()}
    return {var: new for var, new in given.items() if new != var.type_annotation}


def by_parameter(params: Sequence[Var], given: Mapping[Any, Any]) -> dict[Var, Any]:
    """What is given by name, with or without its ``%``, or by variable, each under its parameter."""
    known: dict[Any, list[Var]] = {param: [param] for param in params}
    for param in params:
        known.setdefault(param.name_hint, []).append(param)
    found = {}
    for key, value in given.items():
        name = (
            key if key in known else (key.name_hint if isinstance(key, Var) else str(key)).removeprefix("%")
        )
        if name not in known:
            offer = near_miss(name, [param.name_hint for param in params], "%")
            raise RelayValueError(f"there is no parameter %{clip(name)}{offer}")
        param, *namesakes = known[name]
        if namesakes:
            raise RelayValueError(f"{len(namesakes) + 1} parameters have the name %{clip(name)}")
        if param in found:
            raise RelayValueError(f"%{clip(param.name_hint)} is given twice")
        found[param] = value
    return found


def _as_type(var: Var, given: Any) -> Type:
    if isinstance(given, Type):
        return given
    if not isinstance(given, (tuple, list)):
        raise RelayTypeError(
            f"{var!r} takes a shape, such as (1, 3, 224, 224), or a type, not {clip(repr(given))}"
        )
    old = var.type_annotation or type_of(var)
    if old is not None and not isinstance(old, TensorType):
        raise RelayValueError(f"{var!r} is not a tensor, so it takes a type and not a shape")
    new = TensorType([AnyDim() if size is None else size for size in given], old.dtype if old else "float32")
    if any(isinstance(size, int) and size < 0 for size in new.shape):
        raise RelayValueError(f"a size of {var!r} is negative; Any() stands for one that is not known")
    return new


def dependents(node: Module | Expr, changed: Iterable[Expr]) -> set[Expr]:
    """The expressions whose types may follow from those of the changed ones."""
    graph = Graph(node)
    feeds: dict[Expr, list[Expr]] = defaultdict(list)
    for each in graph.order:
        for child in (each.body,) if isinstance(each, Let) else each.children():
            feeds[child].append(each)
        if each.binds and not isinstance(each, Function):
            for operand in inputs_of(each):
                feeds[operand] += each.binders()
        elif isinstance(each, GlobalVar) and (function := graph.function_of(each)):
            feeds[function].append(each)
        elif isinstance(each, Call):
            callee, args = _callee_and_arguments(each)
            if isinstance(function := graph.function_of(callee), Function):
                for arg, param in zip(args, function.params, strict=False):
                    feeds[arg].append(param)
    return set(post_order(changed, lambda each: feeds.get(each, ())))


def _callee_and_arguments(call: Call) -> tuple[Expr, Sequence[Expr]]:
    """What is called and with what, also where an operator such as ``call_lowered`` makes the call."""
    if (operator := operator_of(call)) and operator.calls_tir and len(call.args) > 1:
        callee, packed = call.args[:2]
        return callee, packed.fields if isinstance(packed, Tuple) else (packed,)
    return call.op, call.args


def compiled_calls(node: Module | Expr, among: Container[Expr]) -> list[tuple[Call, Expr, Sequence[Expr]]]:
    """The calls of functions that are compiled already, each with its callee and its arguments."""
    graph, found = Graph(node), []
    for call in graph.order:
        if isinstance(call, Call) and call in among:
            callee, args = _callee_and_arguments(call)
            function = graph.function_of(callee)
            if isinstance(function, Function):
                is_compiled = bool(function.attrs.get("Extern"))
            else:
                is_compiled = function is not None or callee is not call.op
            if is_compiled:
                found.append((call, callee, args))
    return found
