"""Replacing variables by expressions."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from relaytext.analysis.devices.places import known_type
from relaytext.analysis.problems import named
from relaytext.errors import RelayTextError, RelayTypeError, RelayValueError, clip, near_miss
from relaytext.ir import (
    Call,
    Constant,
    Expr,
    Function,
    Let,
    Match,
    OpaqueType,
    Tensor,
    TensorType,
    TypeVar,
    Var,
    free_vars,
    walk,
)
from relaytext.ir.collector import collector_paused
from relaytext.ir.expr import binders
from relaytext.ir.frozen import settle

_BINDING = frozenset({Let, Function, Match})


class ExprBinder:
    """Replaces free variables, all at once. The variables that the values bring in stay free.

    >>> x, y = Var("x"), Var("y")
    >>> ExprBinder({x: y}).visit(x)
    %y
    """

    def __init__(self, values: Mapping[Var, Expr]) -> None:
        self.values = _expressions(values)

    @collector_paused()
    def visit(self, expr: Expr) -> Expr:
        return _Body(expr).substituted(self.values)


@collector_paused()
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
        body = _Body(expr)
        return body.substituted(_resolved(values, body.free))
    body = _Body(expr.body)
    mapped = _resolved(values, list(dict.fromkeys([*expr.params, *body.free])))
    kept = [param for param in expr.params if param not in mapped]
    known = {*kept, *body.bound, *(set(body.free) - set(expr.params))}
    arriving = [mapped[var] for var in body.free if var in mapped]
    brought = (var for value in arriving if type(value) is not Constant for var in free_vars(value))
    return _function(expr, [*kept, *dict.fromkeys(v for v in brought if v not in known)], body, mapped)


@collector_paused()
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
    return _function(function, list(params), _Body(function.body), mapped)


def _function(old: Function, params: Sequence[Var], body: _Body, values: Mapping[Var, Expr]) -> Function:
    new_body = body.substituted(values)
    if new_body is old.body and tuple(params) == old.params:
        return old
    same_type = len(params) == len(old.params) and all(map(_same_type, old.params, params))
    keeps_type = same_type and not body.retyped(values)
    return old.replace(params=params, body=new_body, checked_type=old.checked_type if keeps_type else None)


class _Body:
    """An expression, walked once."""

    def __init__(self, expr: Expr) -> None:
        if not isinstance(expr, Expr):
            raise RelayTypeError(f"expected an expression or a function, not {type(expr).__name__}")
        self.expr = expr
        self.order = order = list(walk(expr))
        self.bound = {var for node in order if type(node) in _BINDING for var in binders(node)}
        self.free = [node for node in order if type(node) is Var and node not in self.bound]

    def retyped(self, values: Mapping[Var, Expr]) -> list[Var]:
        """The variables whose values are not known to have their types."""
        return [var for var in self.free if var in values and not _same_type(var, values[var])]

    def substituted(self, values: Mapping[Var, Expr]) -> Expr:
        for var in values:
            if var in self.bound:
                raise var.error(f"{named(var)} is bound inside the expression, so it cannot be replaced")
        done: dict[Expr, Expr] = {var: values[var] for var in self.free if values.get(var, var) is not var}
        doubtful = self._doubtful(self.retyped(values))
        for node in self.order:
            if type(node) is Var:
                if node in doubtful and node.checked_type and node in self.bound:
                    done[node] = node.replace(checked_type=None)
                continue
            before = node.children()
            if before and ((after := tuple(map(done.get, before, before))) != before or node in doubtful):
                new = node.with_children(after)
                if node in doubtful:
                    _forget_types(new)
                if after != before or _has_types(node):
                    done[node] = new
        return done.get(self.expr, self.expr)

    def _doubtful(self, retyped: Sequence[Var]) -> set[Expr]:
        """The nodes whose inferred types depend on those of some variables."""
        if not retyped or not any(map(_has_types, self.order)):
            return set()
        doubtful: set[Expr] = {*retyped, *(var for var in self.bound if var.type_annotation is None)}
        for node in self.order:
            if not doubtful.isdisjoint(node.children()):
                doubtful.add(node)
        return doubtful


def _has_types(node: Expr) -> bool:
    return node.checked_type is not None or (type(node) is Call and len(node.type_args) > 0)


def _forget_types(new: Expr) -> None:
    settle(new, "checked_type", None)
    if type(new) is Call:
        settle(new, "type_args", ())


def _same_type(var: Var, value: Expr) -> bool:
    old = var.type_annotation or var.checked_type
    if type(value) is Constant and isinstance(data := value.data, Tensor):
        return type(old) is TensorType and old.shape == data.shape and old.dtype == data.dtype
    return value is var or (old is not None and old == known_type(value))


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
    for var in variables:
        by_name.setdefault(var.name_hint, []).append(var)
    resolved: dict[Var, Expr] = {}
    for key, value in _items(values):
        var = _variable(key, by_name)
        if var in resolved:
            raise var.error(f"{named(var)} is given twice, once by its name")
        resolved[var] = value if isinstance(value, Expr) else _constant(var, value)
    return resolved


def _variable(key: object, by_name: Mapping[str, Sequence[Var]]) -> Var:
    if isinstance(key, Var):
        return key
    if not isinstance(key, str):
        raise RelayTypeError(f"a key must be a variable or its name, not {type(key).__name__}")
    if key not in by_name:
        raise RelayValueError(f"there is no parameter named {clip(key)}{near_miss(key, by_name)}")
    first, *others = by_name[key]
    if others:
        raise others[0].error(f"{len(others) + 1} variables are named {clip(key)}; give the one you mean")
    return first


def _constant(var: Var, value: Any) -> Constant:
    declared = known_type(var)
    is_array = hasattr(value, "__array__")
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
    if not (declared is None or isinstance(declared, (TypeVar, OpaqueType)) or _fits(tensor, declared)):
        given = TensorType(tensor.shape, tensor.dtype)
        raise var.error(f"{named(var)} is {clip(repr(declared), 200)}, but its value is {given!r}")
    return Constant(tensor)


def _fits(tensor: Tensor, declared: object) -> bool:
    if not isinstance(declared, TensorType) or declared.dtype != tensor.dtype:
        return False
    return len(declared.shape) == len(tensor.shape) and all(
        size == actual or not isinstance(size, int)
        for size, actual in zip(declared.shape, tensor.shape, strict=True)
    )
