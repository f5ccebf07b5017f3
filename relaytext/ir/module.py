"""A module: named functions and data types."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import field
from types import MappingProxyType
from typing import Any

from relaytext.errors import RelayTextError, RelayTypeError, RelayValueError, clip, near_miss
from relaytext.ir.attrs import NO_ATTRS, Attrs
from relaytext.ir.document import Document, Span
from relaytext.ir.expr import Function, PrimFunc
from relaytext.ir.frozen import frozen, settle
from relaytext.ir.node import Constructor, Expr, GlobalVar, Rows, flatten, unflatten
from relaytext.ir.opaque import Opaque
from relaytext.ir.types import GlobalTypeVar, TypeVar, type_parameters
from relaytext.ir.variables import free_vars


class UnknownGlobalError(RelayTextError, KeyError):
    __str__ = RelayTextError.__str__  # KeyError would put the message in quotes


@frozen
class TypeData:
    """``type header[type_vars] { constructors }``"""

    header: GlobalTypeVar
    type_vars: Sequence[TypeVar] = ()
    constructors: Sequence[Constructor] = ()
    span: Span | None = field(default=None, kw_only=True)
    #: The number of its first token in the module's source.
    at: int | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        settle(self, "type_vars", type_parameters(self.type_vars))
        settle(self, "constructors", tuple(self.constructors))


@frozen
class Module:
    """Functions and data types by name. Like a node, it never changes and equals only itself."""

    functions: Mapping[str, Function | PrimFunc] = field(default_factory=dict)
    type_definitions: Mapping[str, TypeData] = field(default_factory=dict)
    attrs: Attrs = NO_ATTRS
    source: Document | None = field(default=None, kw_only=True)
    #: The fields of TVM's IRModule that text does not show, such as its source map.
    extras: Mapping[str, Opaque] = field(default_factory=dict, kw_only=True)

    def __post_init__(self) -> None:
        functions = {_name(key): function for key, function in self.functions.items()}
        for name, function in functions.items():
            if not isinstance(function, (Function, PrimFunc)):
                raise RelayTypeError(f"@{name} must be a Function, not {type(function).__name__}")
        types = {data.header.name_hint: data for data in self.type_definitions.values()}
        if len(functions) < len(self.functions) or len(types) < len(self.type_definitions):
            raise RelayValueError("two functions or two data types of a module have the same name")
        settle(self, "functions", MappingProxyType(functions))
        settle(self, "type_definitions", MappingProxyType(types))
        settle(self, "attrs", Attrs(self.attrs or ()))
        if len(self.constructors) < sum(len(data.constructors) for data in types.values()):
            raise RelayValueError("two constructors of a module have the same name")

    @classmethod
    def from_expr(cls, expr: Expr) -> Module:
        """A module whose ``@main`` is the function, or else computes ``expr`` from its free variables."""
        if not isinstance(expr, Function):
            expr = Function(free_vars(expr), expr)
        return cls({"main": expr})

    @property
    def constructors(self) -> dict[str, Constructor]:
        return {c.name_hint: c for data in self.type_definitions.values() for c in data.constructors}

    def replace(self, **changes: Any) -> Module:
        """A copy with some fields changed."""
        return dataclasses.replace(self, **changes)

    def with_function(self, name: str, function: Function | PrimFunc) -> Module:
        """A copy in which ``@name`` is added or replaced."""
        return self.replace(functions={**self.functions, name: function})

    def __getitem__(self, key: str | GlobalVar) -> Any:
        if (name := _name(key)) not in self.functions:
            raise UnknownGlobalError(f"there is no function @{name}{near_miss(name, self.functions, '@')}")
        return self.functions[name]

    def __contains__(self, key: str | GlobalVar) -> bool:
        return _name(key) in self.functions

    def __repr__(self) -> str:
        return f"<Module of {clip(', '.join(f'@{name}' for name in self.functions), 200) or 'no functions'}>"

    def __reduce__(self) -> tuple[Any, ...]:
        rest = dict(self.type_definitions), self.attrs, self.source, self.extras
        return _rebuild, (list(self.functions), *flatten(list(self.functions.values())), *rest)


def _name(key: str | GlobalVar) -> str:
    return key.name_hint if isinstance(key, GlobalVar) else key


def _rebuild(names: list[str], rows: Rows, roots: list[int], *rest: Any) -> Module:
    types, attrs, source, extras = rest
    functions: dict[str, Any] = dict(zip(names, unflatten(rows, roots), strict=True))
    return Module(functions, types, attrs, source=source, extras=extras)
