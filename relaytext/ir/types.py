"""Types. They are values: two that say the same are equal."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import repeat
from typing import TYPE_CHECKING, Any

from relaytext.errors import RelayTypeError, RelayValueError
from relaytext.ir.declare import Node, derived, field, settle
from relaytext.ir.dtypes import dtype_of, normal_dtype, number_key
from relaytext.ir.limits import Nested, check_extent, deep_parts
from relaytext.ir.opaque import MetaRef, Opaque
from relaytext.ir.spelling import Span

__all__ = [
    "FuncType", "GlobalTypeVar", "OpaqueType", "RefType", "TensorType", "TupleType", "Type", "TypeCall",
    "TypeVar",
]  # fmt: skip


class AnyDim:
    """``?``, a size that is not known until the program runs."""

    __slots__ = ()
    fingerprint = "?"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, AnyDim)

    def __hash__(self) -> int:
        return hash("?")

    def __repr__(self) -> str:
        return "?"


Dim = int | AnyDim | Opaque | MetaRef


class Type(Nested, Node):
    span: Span | None = field("note", Span, default=None, kw_only=True)
    _fingerprint: str = derived("")

    if TYPE_CHECKING:

        @property
        def _size(self) -> int: ...
        @property
        def free_names(self) -> Sequence[str]:
            """The type variables that it mentions and does not bind, in order."""

    else:
        _depth = _size = 1
        free_names = ()

    def parts(self) -> Sequence[Type]:
        return ()

    def _parts(self) -> Sequence[Type]:
        return self.parts()

    def _describe(self, names: Mapping[str, str]) -> str:
        raise NotImplementedError

    @property
    def fingerprint(self) -> str:
        """A text that is the same exactly for equal types."""
        if not self._fingerprint:
            for part in (*deep_parts(self), self):
                settle(part, "_fingerprint", part._fingerprint or part._describe({}))
        return self._fingerprint

    def fingerprint_under(self, names: Mapping[str, str]) -> str:
        """The fingerprint, with other names for some of its free type variables."""
        return self._describe(names) if names and self.free_names else self._fingerprint or self.fingerprint

    def __eq__(self, other: object) -> bool:
        return self is other or (isinstance(other, Type) and self.fingerprint == other.fingerprint)

    def __hash__(self) -> int:
        return hash(self.fingerprint)

    def __repr__(self) -> str:
        return self.fingerprint.replace("\0", "").replace(":int32", "")


class _Composite(Type):
    _depth: int = derived(1)
    _size: int = derived(1)
    free_names: Sequence[str] = derived(())

    def _derive(self) -> None:
        depth = size = 0
        names: list[str] = []
        for part in self.parts():
            depth, size = max(depth, part._depth), size + part._size
            names += part.free_names
        check_extent("type", depth + 1, size)
        settle(self, "_depth", depth + 1)
        settle(self, "_size", size + 1)
        if names:
            own = {param.name_hint for param in getattr(self, "type_params", ())}
            settle(self, "free_names", tuple([name for name in dict.fromkeys(names) if name not in own]))


def _listed(types: Sequence[Type], names: Mapping[str, str]) -> str:
    return ", ".join(map(Type.fingerprint_under, types, repeat(names)))


def _dim(dim: Any) -> Dim:
    if (type(dim) is int and 0 <= dim < 2**63) or isinstance(dim, (AnyDim, Opaque, MetaRef)):
        return dim
    if isinstance(dim, bool) or not hasattr(dim, "__index__"):
        raise RelayTypeError(f"a size is an integer or Any(), not {type(dim).__name__}")
    size = dim if isinstance(dim, int) else int(dim)
    dtype_of(size)  # which refuses one that is too wide
    return size


class TensorType(Type):
    """``Tensor[(1, ?), float32]``. A scalar has the shape ``()``."""

    shape: Sequence[Dim] = field("data", (), many=True, convert=_dim)
    dtype: str = field("data", (), default="float32", convert=normal_dtype)

    def _check(self) -> None:
        check_extent("type", 1, len(self.shape))

    @property
    def _size(self) -> int:
        return len(self.shape) + 1

    def _describe(self, names: Mapping[str, str]) -> str:
        dims = [number_key(dim) if isinstance(dim, int) else dim.fingerprint for dim in self.shape]
        return f"Tensor[({', '.join(dims)}), {self.dtype}]"


class TupleType(_Composite):
    fields: Sequence[Type] = field("data", Type, many=True)

    def parts(self) -> Sequence[Type]:
        return self.fields

    def _describe(self, names: Mapping[str, str]) -> str:
        return f"({_listed(self.fields, names)})"


class TypeVar(Type):
    """A type parameter. It belongs to the nearest function or data type that lists its name."""

    name_hint: str = field("data", str)
    kind: int = field("note", int, default=0)  # TVM's TypeKind, which its text does not show

    @property
    def free_names(self) -> Sequence[str]:
        return (self.name_hint,)

    def _describe(self, names: Mapping[str, str]) -> str:
        return names.get(self.name_hint) or f"\0{self.name_hint!r}\0"


def check_type_parameters(params: Sequence[TypeVar]) -> None:
    if params and len({param.name_hint for param in params}) < len(params):
        raise RelayValueError("two type parameters of one list have the same name")


class GlobalTypeVar(Type):
    """The name of a data type. Alone it means the same as applied to no arguments."""

    name_hint: str = field("data", str)

    def _describe(self, names: Mapping[str, str]) -> str:
        return f"{self.name_hint!r}[]"


class TypeCall(_Composite):
    """``List[int32]``"""

    func: GlobalTypeVar = field("data", GlobalTypeVar)
    args: Sequence[Type] = field("data", Type, many=True, default=())

    def parts(self) -> Sequence[Type]:
        return self.args

    def _describe(self, names: Mapping[str, str]) -> str:
        return f"{self.func.name_hint!r}[{_listed(self.args, names)}]"


class FuncType(_Composite):
    """``fn [A](A, int32) -> A``"""

    arg_types: Sequence[Type] = field("data", Type, many=True)
    ret_type: Type = field("data", Type)
    type_params: Sequence[TypeVar] = field("data", TypeVar, many=True, default=())
    #: Only the type of an operator has any, and text does not show them.
    type_constraints: Opaque | None = field("note", Opaque, default=None)

    def _check(self) -> None:
        check_type_parameters(self.type_params)

    def parts(self) -> Sequence[Type]:
        return (*self.arg_types, self.ret_type)

    def _describe(self, names: Mapping[str, str]) -> str:
        own = {param.name_hint: f"T{self._depth}.{i}" for i, param in enumerate(self.type_params)}
        inner = {name: names[name] for name in self.free_names if name in names} | own
        head = f"fn [{', '.join(own.values())}]" if own else "fn "
        return f"{head}({_listed(self.arg_types, inner)}) -> {self.ret_type.fingerprint_under(inner)}"


class RefType(_Composite):
    value: Type = field("data", Type)

    def parts(self) -> Sequence[Type]:
        return (self.value,)

    def _describe(self, names: Mapping[str, str]) -> str:
        return f"ref({self.value.fingerprint_under(names)})"


class OpaqueType(Type):
    """A type that text can only give as ``meta[...]``, such as TVM's ``IncompleteType``."""

    node: Opaque | MetaRef = field("data", (Opaque, MetaRef))

    def _describe(self, names: Mapping[str, str]) -> str:
        return self.node.fingerprint
