"""New types for the parameters of ``@main``, and what the text says that no longer holds then."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from relaytext.errors import RelayTypeError, RelayValueError
from relaytext.ir import (
    Call,
    Expr,
    Function,
    GlobalVar,
    Let,
    Module,
    TensorType,
    Tuple,
    Type,
    Var,
    free_vars,
    type_of,
    walk,
)
from relaytext.ir.expr import unannotated
from relaytext.ir.graph import inputs_of
from relaytext.ir.order import post_order
from relaytext.ir.types import AnyDim
from relaytext.op.registry import operator_of
from relaytext.wording import clip, near_miss


def changed_inputs(node: Module | Expr, inputs: Mapping[str, Any]) -> dict[Var, Type]:
    """The parameters that ``inputs`` gives another type, and that type."""
    if not isinstance(inputs, Mapping):
        raise RelayTypeError("inputs maps the names of parameters to shapes or types")
    entry = node["main"] if isinstance(node, Module) else node
    by_name = defaultdict(list)
    for var in entry.params if isinstance(entry, Function) else free_vars(entry):
        by_name[var.name_hint].append(var)
    changed = {}
    for key, given in inputs.items():
        name = str(key) if str(key) in by_name else str(key).removeprefix("%")
        if name not in by_name:
            raise RelayValueError(f"there is no parameter %{clip(name)}{near_miss(name, by_name, '%')}")
        if len(by_name[name]) > 1:
            raise RelayValueError(f"{len(by_name[name])} parameters have the name %{clip(name)}")
        (var,) = by_name[name]
        if (new := _as_type(var, given)) != var.type_annotation:
            changed[var] = new
    return changed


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


def dependents(node: Module | Expr, changed: Mapping[Var, Type]) -> set[Expr]:
    """The expressions whose types may follow from those of the changed variables."""
    functions = node.functions if isinstance(node, Module) else {}
    nodes = list(walk(node))
    values = {each.var: each.value for each in nodes if isinstance(each, Let)}
    feeds: dict[Expr, list[Expr]] = defaultdict(list)
    callees: dict[Expr, Expr | None] = {}

    def function_behind(callee: Expr | None) -> Expr | None:
        path: dict[Expr, None] = {}
        while callee is not None and callee not in callees and callee not in path:
            path[callee] = None
            if isinstance(inner := unannotated(callee), Function):
                callees[callee] = inner
            elif isinstance(inner, GlobalVar):
                callee = functions.get(inner.name_hint)
            else:
                callee = inner.body if isinstance(inner, Let) else values.get(inner)  # type: ignore[call-overload]
        found = callees.get(callee) if callee else None
        callees.update(dict.fromkeys(path, found))
        return found

    for each in nodes:
        for child in (each.body,) if isinstance(each, Let) else each.children():
            feeds[child].append(each)
        if isinstance(each, Let):
            feeds[each.value].append(each.var)
        elif each.binds and not isinstance(each, Function):
            for operand in inputs_of(each):
                feeds[operand] += each.binders()
        elif isinstance(each, GlobalVar) and each.name_hint in functions:
            feeds[functions[each.name_hint]].append(each)
        elif isinstance(each, Call):
            callee, args = each.op, each.args
            if (operator := operator_of(each)) and operator.calls_tir and len(args) > 1:
                callee, args = args[0], args[1].fields if isinstance(args[1], Tuple) else ()
            if isinstance(function := function_behind(callee), Function):
                for arg, param in zip(args, function.params, strict=False):
                    feeds[arg].append(param)
    roots: list[Expr] = [*changed]
    return set(post_order(roots, lambda each: feeds.get(each, ())))
