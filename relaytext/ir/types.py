"""Types. They are values: two that say the same are equal."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import field

from relaytext.errors import RelayTypeError, RelayValueError
from relaytext.ir.document import Span
from relaytext.ir.dtypes import normal_dtype, number_key
from relaytext.ir.frozen import frozen, settle
from relaytext.ir.limits import check_extent
from relaytext.ir.nested import Nested
from relaytext.ir.opaque import MetaRef, Opaque

_TYPE_VAR = re.compile("\0[^\0]*\0")


class AnyDim:
    """``?``, a size that is not known until the program runs."""

    fingerprint = "?"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, AnyDim)

    def __hash__(self) -> int:
        return hash("?")

    def __repr__(self) -> str:
        return "?"


Dim = int | AnyDim | Opaque | MetaRef


@frozen
class Type(Nested):
    span: Span | None = field(default=None, kw_only=True)
    depth: int = field(init=False)
    size: int = field(init=False)
    _fingerprint: str = field(init=False)

    def __post_init__(self) -> None:
        self._measure()

    def parts(self) -> Sequence[Type]:
        return ()

    def _measure(self, size: int = 0) -> None:
        depth = 0
        for part in self.parts():
            if not isinstance(part, Type):
                raise RelayTypeError(f"expected a type, not {type(part).__name__}")
            depth, size = max(depth, part.depth), size + part.size
        check_extent("type", depth + 1, size)
        settle(self, "depth", depth + 1)
        settle(self, "size", size + 1)
        settle(self, "_fingerprint", "")

    def _describe(self) -> str:
        raise NotImplementedError

    @property
    def fingerprint(self) -> str:
        """A text that is the same exactly for equal types. A free type variable stands in it between NULs."""
        if not self._fingerprint:
            for part in (*self.deep_parts(), self):
                settle(part, "_fingerprint", part._fingerprint or part._describe())
        return self._fingerprint

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Type) and self.fingerprint == other.fingerprint

    def __hash__(self) -> int:
        return hash(self.fingerprint)

    def __repr__(self) -> str:
        return self.fingerprint.replace("\0", "").replace(":int32", "")


def rename_type_vars(fingerprint: str, names: Mapping[str, str]) -> str:
    """Replace the fingerprints of some type variables within a type's."""
    return _TYPE_VAR.sub(lambda match: names.get(match[0], match[0]), fingerprint)


def _listed(types: Sequence[Type]) -> str:
    return ", ".join([each.fingerprint for each in types])


@frozen
class TensorType(Type):
    """``Tensor[(1, ?), float32]``. A scalar has the shape ``()``."""

    shape: Sequence[Dim]
    dtype: str = "float32"

    def __post_init__(self) -> None:
        settle(self, "shape", tuple([dim if type(dim) is int else _dim(dim) for dim in self.shape]))
        settle(self, "dtype", normal_dtype(self.dtype))
        self._measure(len(self.shape))

    def _describe(self) -> str:
        dims = (number_key(dim) if isinstance(dim, int) else dim.fingerprint for dim in self.shape)
        return f"Tensor[({', '.join(dims)}), {self.dtype}]"


def _dim(dim: Dim) -> Dim:
    if isinstance(dim, bool) or not (isinstance(dim, (AnyDim, Opaque, MetaRef)) or hasattr(dim, "__index__")):
        raise RelayTypeError(f"a size is an integer or Any(), not {dim!r}")
    return dim if isinstance(dim, (int, AnyDim, Opaque, MetaRef)) else int(dim)


@frozen
class TupleType(Type):
    fields: Sequence[Type]

    def __post_init__(self) -> None:
        settle(self, "fields", tuple(self.fields))
        self._measure()

    def parts(self) -> Sequence[Type]:
        return self.fields

    def _describe(self) -> str:
        return f"({_listed(self.fields)})"


@frozen
class TypeVar(Type):
    """A type parameter. It belongs to the nearest function or data type that lists its name."""

    name_hint: str
    kind: int = 0  # TVM's TypeKind, which its text does not show

    def _describe(self) -> str:
        return f"\0{self.name_hint!r}\0"


def type_parameters(params: Sequence[TypeVar]) -> tuple[TypeVar, ...]:
    if len({param.name_hint for param in params}) < len(params):
        raise RelayValueError("two type parameters of one list have the same name")
    return tuple(params)


@frozen
class GlobalTypeVar(Type):
    """The name of a data type. Alone it means the same as applied to no arguments."""

    name_hint: str

    def _describe(self) -> str:
        return f"{self.name_hint!r}[]"


@frozen
class TypeCall(Type):
    """``List[int32]``"""

    func: GlobalTypeVar
    args: Sequence[Type] = ()

    def __post_init__(self) -> None:
        settle(self, "args", tuple(self.args))
        self._measure()

    def parts(self) -> Sequence[Type]:
        return self.args

    def _describe(self) -> str:
        return f"{self.func.name_hint!r}[{_listed(self.args)}]"


@frozen
class FuncType(Type):
    """``fn [A](A, int32) -> A``"""

    arg_types: Sequence[Type]
    ret_type: Type
    type_params: Sequence[TypeVar] = ()
    type_constraints: Opaque | None = (
        None  # only the type of an operator has any, and text does not show them
    )

    def __post_init__(self) -> None:
        settle(self, "arg_types", tuple(self.arg_types))
        settle(self, "type_params", type_parameters(self.type_params))
        self._measure()

    def parts(self) -> Sequence[Type]:
        return (*self.arg_types, self.ret_type)

    def _describe(self) -> str:
        text = f"({_listed(self.arg_types)}) -> {_listed([self.ret_type])}"
        if not self.type_params:
            return f"fn {text}"
        names = {param.fingerprint: f"T{self.depth}.{i}" for i, param in enumerate(self.type_params)}
        return f"fn [{', '.join(names.values())}]{rename_type_vars(text, names)}"


@frozen
class RefType(Type):
    value: Type

    def parts(self) -> Sequence[Type]:
        return (self.value,)

    def _describe(self) -> str:
        return f"ref({_listed([self.value])})"


@frozen
class OpaqueType(Type):
    """A type that text can only give as ``meta[...]``, such as TVM's ``IncompleteType``."""

    node: Opaque | MetaRef

    def _describe(self) -> str:
        return self.node.fingerprint
