"""Replacing variables by expressions."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from relaytext.analysis.problems import named
from relaytext.collector import pauses_collector
from relaytext.errors import RelayTextError, RelayTypeError, RelayValueError
from relaytext.ir import (
    Constant,
    Expr,
    Function,
    Graph,
    Tensor,
    TensorType,
    Type,
    Var,
    free_vars,
    on_device,
    replacements,
    type_of,
)
from relaytext.ir.absent import kept_apart
from relaytext.ir.agreement import either_is_open, types_agree
from relaytext.ir.expr import signature_of
from relaytext.ir.node import same_types
from relaytext.ir.short import shown
from relaytext.transform.comments import with_comments
from relaytext.transform.rewriting import is_typed, rebuilt
from relaytext.wording import clip, near_miss


class ExprBinder:
    """Replaces free variables, all at once. The variables that the values bring in stay free.

    >>> x, y = Var("x"), Var("y")
    >>> ExprBinder({x: y}).visit(x)
    %y
    """

    def __init__(self, values: Mapping[Var, Expr]) -> None:
        self.values = _expressions(values)

    def visit(self, expr: Expr) -> Expr:
        return _substituted(_graph_of(expr), self.values)


@pauses_collector
def Bind(expr: Expr, values: Mapping[Any, Any]) -> Expr:
    """Replace variables. A function loses the mapped parameters, and gains the variables that come in.

    A key is a variable or its name. A value is an expression, an array or a Python number.

    >>> import relaytext
    >>> f = relaytext.parse_expr("fn (%x, %k: float32) { multiply(%x, %k) }")
    >>> print(relaytext.print(Bind(f, {"k": 2})))
    fn (%x) {
      multiply(%x, 2f)
    }
    """
    if not isinstance(expr, Function):
        graph = _graph_of(expr)
        return _substituted(graph, _resolved(values, graph.free))
    body = Graph(expr.body)
    mapped = _resolved(values, [*expr.params, *body.free])
    kept = [param for param in expr.params if param not in mapped]
    known = {*kept, *body.binders, *set(body.free).difference(expr.params)}
    arriving = [mapped[var] for var in body.free if var in mapped]
    brought = (var for value in arriving for var in _free_vars(value) if var not in known)
    return _function(expr, (*kept, *dict.fromkeys(brought)), body, mapped)


def _free_vars(value: Expr) -> Sequence[Var]:
    if value.is_atom:
        return (value,) if type(value) is Var else ()
    return free_vars(value)


def substitute_bound_vars(function: Function, values: Mapping[Var, Expr]) -> Function:
    """Replace variables. A mapped parameter must be mapped to a variable, which takes its position."""
    if not isinstance(function, Function):
        raise RelayTypeError(f"expected a function, not {type(function).__name__}")
    mapped = _expressions(values)
    params: dict[Var, None] = {}
    for old in function.params:
        new = mapped.get(old, old)
        if not isinstance(new, Var):
            raise old.error(f"the parameter {named(old)} can only become a variable; Bind takes any value")
        if new in params:
            raise old.error(f"{named(new)} would be a parameter twice")
        params[new] = None
    return _function(function, tuple(params), Graph(function.body), mapped)


def _function(old: Function, params: tuple[Var, ...], body: Graph, values: Mapping[Var, Expr]) -> Function:
    before, after = old.children(), (*params, _substituted(body, values))
    if after == before:
        return old
    new = old.replace(params=params, body=after[-1])
    if old.checked_type and not new.checked_type and new.body.checked_type:
        new = new.remade(after, signature_of(new))
    if any(param.spelling.comments or param.spelling.as_result for param in old.params):
        new = with_comments(Graph(old), new, {old: new})
    return new


def _graph_of(expr: Expr) -> Graph:
    if not isinstance(expr, Expr):
        raise RelayTypeError(f"expected an expression or a function, not {type(expr).__name__}")
    return Graph(expr)


def _substituted(graph: Graph, values: Mapping[Var, Expr]) -> Expr:
    (root,) = graph.roots
    for var in graph.binders.keys() & values.keys():
        raise var.error(f"{named(var)} is bound inside the expression, so it cannot be replaced")
    given = {var: values[var] for var in graph.free if values.get(var, var) is not var}
    if same_types(list(given), list(given.values())) or not is_typed(graph):
        new = replacements([root], given=given, order=graph.order, keeps_types=True).get(root, root)
    else:
        new = rebuilt(root, graph, lambda old, new: given.get(old, new), Graph(*given.values()).order)  # type: ignore[call-overload]
    is_mixed = any(value.source and value.source.lacks_entries for value in given.values())
    return kept_apart([new], root.source)[0] if is_mixed else new


def _items(values: Mapping[Any, Any]) -> Iterable[tuple[Any, Any]]:
    if not isinstance(values, Mapping):
        raise RelayTypeError(f"expected a mapping from variables to values, not {type(values).__name__}")
    return values.items()


def _expressions(values: Mapping[Var, Expr]) -> dict[Var, Expr]:
    for var, value in _items(values):
        if not isinstance(var, Var) or not isinstance(value, Expr):
            raise RelayTypeError(
                f"expected a variable mapped to an expression, not {type(var).__name__} to "
                f"{type(value).__name__}; Bind also takes names, arrays and numbers"
            )
    return dict(values)


def _resolved(values: Mapping[Any, Any], variables: Sequence[Var]) -> dict[Var, Expr]:
    by_name: dict[str, list[Var]] = {}
    resolved: dict[Var, Expr] = {}
    for key, value in _items(values):
        if type(key) is not Var and not by_name:
            for var in dict.fromkeys(variables):
                by_name.setdefault(var.name_hint, []).append(var)
        var = key if type(key) is Var else _variable(key, by_name)
        if var in resolved:
            raise var.error(f"{named(var)} is given twice, once by its name")
        if not isinstance(value, Expr):
            value = _constant(var, value)
        elif var is not key:  # under a variable, an expression goes in unchecked, as in TVM
            _check_fits(var, type_of(value) or _inferred(value))
        resolved[var] = value
    return resolved


def _variable(key: object, by_name: Mapping[str, Sequence[Var]]) -> Var:
    if not isinstance(key, str):
        raise RelayTypeError(f"a key must be a variable or its name, not {type(key).__name__}")
    if key not in by_name:
        raise RelayValueError(f"there is no parameter named {clip(key)}{near_miss(key, by_name)}")
    first, *others = by_name[key]
    if others:
        raise others[0].error(f"{len(others) + 1} variables are named {clip(key)}; give the one you mean")
    return first


def _constant(var: Var, value: Any) -> Expr:
    """A constant has no device of its own, so it is pinned to that of the variable."""
    declared = type_of(var)
    is_array = hasattr(value, "__array__") or hasattr(value, "numpy")
    if not is_array and not isinstance(value, (int, float)):
        kind = type(value).__name__
        raise RelayTypeError(f"{named(var)} needs an expression, an array or a number, not {kind}")
    dtype = declared.dtype if isinstance(declared, TensorType) and not is_array else None
    if dtype == "bool" and value not in (0, 1):
        raise var.error(f"{named(var)}: {value} does not fit in bool")
    try:
        tensor = Tensor.of(value, dtype)
    except RelayTextError as error:
        raise var.error(f"{named(var)}: {error}") from None
    found = TensorType.make(tensor.shape, tensor.dtype)
    _check_fits(var, found)
    constant = Constant(tensor, checked_type=var.checked_type and found)
    if var.virtual_device.is_fully_unconstrained:
        return constant
    pinned = on_device(constant, var.virtual_device, constrain_result=True)
    return pinned.replace(checked_type=constant.checked_type)


def _inferred(value: Expr) -> Type | None:
    from relaytext.analysis.types import inference

    return inference(value).types.get(value)


def _check_fits(var: Var, found: Type | None) -> None:
    declared = var.type_annotation or var.checked_type
    if (
        declared is not None
        and found is not None
        and not types_agree(found, declared, excused=either_is_open)
    ):
        raise var.error(f"{named(var)} is {shown(declared)}, but its value is {shown(found)}")
