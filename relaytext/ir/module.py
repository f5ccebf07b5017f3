"""A module: named functions and data types."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

from relaytext.errors import Location, RelayKeyError, RelayTypeError, RelayValueError
from relaytext.ir.absent import kept_apart
from relaytext.ir.attrs import NO_ATTRS, Attrs, as_attrs
from relaytext.ir.callers import contradicted, without_stale_calls
from relaytext.ir.declare import field, settle
from relaytext.ir.expr import Function, PrimFunc, signature_of, text_of
from relaytext.ir.graph import free_vars
from relaytext.ir.node import Constructor, Expr, GlobalVar, Located, Rows, flatten, unflatten
from relaytext.ir.opaque import Opaque
from relaytext.ir.spelling import Span
from relaytext.ir.types import GlobalTypeVar, TypeVar, check_type_parameters
from relaytext.wording import clip, near_miss

if TYPE_CHECKING:
    from typing_extensions import Self

__all__ = ["Module", "TypeData"]

_EMPTY: Mapping[str, Any] = MappingProxyType({})


class TypeData(Located):
    """``type header[type_vars] { constructors }``"""

    header: GlobalTypeVar = field("data", GlobalTypeVar)
    type_vars: Sequence[TypeVar] = field("data", TypeVar, many=True, default=())
    constructors: Sequence[Constructor] = field("data", Constructor, many=True, default=())
    span: Span | None = field("note", Span, default=None, kw_only=True)

    def _check(self) -> None:
        check_type_parameters(self.type_vars)

    def label(self, labeller: Any) -> Any:
        outer = labeller.enter(self.type_vars)
        constructors = tuple((c.name_hint, tuple(map(labeller.type, c.inputs))) for c in self.constructors)
        labeller.type_vars = outer
        return len(self.type_vars), constructors


class Module(Located):
    """Functions and data types by name. Like a node, it never changes and equals only itself."""

    functions: Mapping[str, Function | PrimFunc] = field("data", Mapping, default=_EMPTY)
    type_definitions: Mapping[str, TypeData] = field("data", Mapping, default=_EMPTY)
    attrs: Attrs = field("data", Attrs, default=NO_ATTRS, convert=as_attrs)
    #: The fields of TVM's IRModule that text does not show, such as its source map.
    extras: Mapping[str, Opaque] = field("note", Mapping, default=_EMPTY, kw_only=True)

    def _check(self) -> None:
        names = dict.fromkeys(map(_name, self.functions))
        functions = _functions(names, list(self.functions.values()))
        if not all(isinstance(data, TypeData) for data in self.type_definitions.values()):
            raise RelayTypeError("the data types of a module must be TypeData")
        types = {data.header.name_hint: data for data in self.type_definitions.values()}
        if len(names) < len(self.functions) or len(types) < len(self.type_definitions):
            raise RelayValueError("two functions or two data types of a module have the same name")
        functions = _functions(names, kept_apart(list(functions.values()), self.source))
        settle(self, "functions", MappingProxyType(without_stale_calls(functions, contradicted(functions))))
        settle(self, "type_definitions", MappingProxyType(types))
        settle(self, "extras", MappingProxyType(dict(self.extras)))
        if len(self.constructors) < sum(len(data.constructors) for data in types.values()):
            raise RelayValueError("two constructors of a module have the same name")

    @classmethod
    def from_expr(cls, expr: Expr) -> Module:
        """A module whose ``@main`` is the function, or else computes ``expr`` from its free variables."""
        main = expr if isinstance(expr, Function) else Function(free_vars(expr), expr, implicit=True)
        return cls({"main": main})

    @property
    def constructors(self) -> dict[str, Constructor]:
        return {c.name_hint: c for data in self.type_definitions.values() for c in data.constructors}

    @property
    def unused(self) -> list[tuple[str, Location]]:
        """The temps and free variables that its functions' texts define and never use, with their places."""
        nodes: list[Expr] = []
        for function in self.functions.values():
            nodes.append(function)
            if isinstance(function, Function) and function.implicit:  # the text was only its body
                nodes.append(function.body)
        return list(dict.fromkeys(each for node in nodes for each in node.spelling.unused))

    def with_function(self, name: str | GlobalVar, function: Function | PrimFunc) -> Module:
        """A copy in which ``@name`` is added or replaced."""
        return self.replace(functions={**self.functions, _name(name): function})

    def replace(self, **changes: Any) -> Self:
        """A copy with some fields changed. The callers of a function whose type changes lose their types."""
        new = Located.replace(self, **changes)
        if len(new.functions) == 1:
            return new
        changed = {
            name
            for name, old in self.functions.items()
            if (now := new.functions.get(name, old)) is not old and _signature(old) != _signature(now)
        }
        if not changed:
            return new
        cleared = without_stale_calls(new.functions, changed)
        # The new functions keep their types, since the caller made them for each other.
        kept = {name for name, old in self.functions.items() if new.functions.get(name) is old}
        return new.remade(tuple([cleared[name] if name in kept else f for name, f in new.functions.items()]))

    def remade(self, children: tuple[Any, ...], checked_type: Any = None) -> Self:
        return self.after_pass(dict(zip(self.functions, children, strict=True)))

    def after_pass(self, functions: Mapping[str, Any]) -> Self:
        """A copy with functions that a pass has made from its own, so that they are known to go together."""
        arguments = self.arguments() | {"functions": _functions(functions, [*functions.values()])}
        return self.make(*arguments.values())

    def __getitem__(self, key: str | GlobalVar) -> Any:
        if (name := _name(key)) not in self.functions:
            raise RelayKeyError(f"there is no function @{name}{near_miss(name, self.functions, '@')}")
        return self.functions[name]

    def __contains__(self, key: object) -> bool:
        return (key.name_hint if isinstance(key, GlobalVar) else key) in self.functions

    def __repr__(self) -> str:
        return f"<Module of {clip(', '.join(f'@{name}' for name in self.functions), 200) or 'no functions'}>"

    def __str__(self) -> str:
        return text_of(self)

    def __reduce__(self) -> tuple[Any, ...]:
        rest = {key: dict(v) if type(v) is MappingProxyType else v for key, v in self.arguments().items()}
        return _restored, (list(self.functions), *flatten(list(rest.pop("functions").values())), rest)


def _signature(function: Function | PrimFunc) -> object:
    """What callers depend on. A function whose type is not known is like no other."""
    if not isinstance(function, Function):
        return None
    return signature_of(function) or function


def _name(key: str | GlobalVar) -> str:
    if not isinstance(key, (str, GlobalVar)):
        raise RelayTypeError(f"a function's name is a str or a GlobalVar, not {type(key).__name__}")
    return key.name_hint if isinstance(key, GlobalVar) else key


def _functions(names: Mapping[str, Any], values: Sequence[Any]) -> Mapping[str, Function | PrimFunc]:
    functions = dict(zip(names, values, strict=False))
    for name, function in functions.items():
        if not isinstance(function, (Function, PrimFunc)):
            raise RelayTypeError(f"@{name} must be a Function, not {type(function).__name__}")
    return MappingProxyType(functions)


def _restored(names: list[str], rows: Rows, roots: list[int], rest: dict[str, Any]) -> Module:
    functions: dict[str, Any] = dict(zip(names, unflatten(rows, roots), strict=True))
    return Module(functions, **rest)


def to_module(program: Module | Expr) -> Module:
    return program if isinstance(program, Module) else Module.from_expr(program)
