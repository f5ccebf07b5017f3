"""What all expressions share, and those that have no children."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from dataclasses import field
from operator import methodcaller
from typing import TYPE_CHECKING, Any, SupportsIndex

from relaytext.errors import Location, RelayTypeError, RelayValueError, clip
from relaytext.ir.document import Document, Span
from relaytext.ir.frozen import frozen, settle
from relaytext.ir.opaque import MetaRef, Opaque
from relaytext.ir.order import post_order
from relaytext.ir.tensor import Tensor
from relaytext.ir.types import GlobalTypeVar, Type
from relaytext.target import VirtualDevice
from relaytext.target.device import UNCONSTRAINED

if TYPE_CHECKING:
    from numpy.typing import NDArray
    from typing_extensions import Self


@frozen
class Expr:
    """A node of a program's graph. It never changes, and it equals only itself."""

    checked_type: Type | None = field(default=None, kw_only=True)
    span: Span | None = field(default=None, kw_only=True)
    #: The text that the node was read from, and the number of its token there.
    source: Document | None = field(default=None, kw_only=True)
    at: int = field(default=0, kw_only=True)

    def children(self) -> tuple[Expr, ...]:
        """The expressions just below this one. The variables that it binds come before their scope."""
        return ()

    def with_children(self, children: Sequence[Expr]) -> Self:
        """A copy with other children, in the order of ``children()``, and all else the same."""
        return self

    def replace(self, **changes: Any) -> Self:
        """A copy with some fields changed."""
        return dataclasses.replace(self, **changes)

    def _spelled_like(self, other: Expr) -> Self:
        settle(self, "checked_type", other.checked_type)
        settle(self, "span", other.span)
        settle(self, "source", other.source)
        settle(self, "at", other.at)
        return self

    @property
    def location(self) -> Location | None:
        """The file, line and column that the node was read from."""
        return self.source.location(self.at) if self.source else None

    def error(self, message: str) -> RelayValueError:
        """An error that starts with the node's location, if it has one."""
        return RelayValueError(f"{self.location}: {message}" if self.source else message)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {', '.join(map(_brief, self.children()[:8])) or 'nothing'}>"

    def __reduce_ex__(self, protocol: SupportsIndex) -> str | tuple[Any, ...]:
        if any(child.children() for child in self.children()):
            return _first_root, flatten([self])
        return object.__reduce_ex__(self, 2)


def _brief(node: Expr) -> str:
    return type(node).__name__ if node.children() else repr(node)


_TYPE_OR_NONE = (Type, type(None))
children_of = methodcaller("children")
Rows = list[tuple[Expr, list[int]]]


def flatten(roots: Sequence[Expr]) -> tuple[Rows, list[int]]:
    """A graph as a list of childless nodes, for pickle and deepcopy, which would recurse on a chain."""
    hole = Var("")
    numbers: dict[Expr, int] = {}
    rows: Rows = []
    for node in post_order(roots, children_of):
        numbers[node] = len(rows)
        below = [numbers[child] for child in node.children()]
        rows.append((node.with_children([hole] * len(below)) if below else node, below))
    return rows, [numbers[root] for root in roots]


def unflatten(rows: Rows, roots: list[int]) -> list[Expr]:
    nodes: list[Expr] = []
    for node, below in rows:
        nodes.append(node.with_children([nodes[number] for number in below]) if below else node)
    return [nodes[number] for number in roots]


def _first_root(rows: Rows, roots: list[int]) -> Expr:
    return unflatten(rows, roots)[0]


def as_device(device: VirtualDevice | str | None) -> VirtualDevice:
    if isinstance(device, VirtualDevice):
        return device
    return UNCONSTRAINED if device is None else VirtualDevice.parse(device)


@frozen
class Var(Expr):
    """A local variable. Its name is only a hint: two with the same name are still two variables."""

    name_hint: str
    type_annotation: Type | None = None
    virtual_device: VirtualDevice = UNCONSTRAINED
    #: True if the device was written in angle brackets.
    angled: bool = field(default=False, kw_only=True)

    def __post_init__(self) -> None:
        if not (isinstance(self.name_hint, str) and isinstance(self.type_annotation, _TYPE_OR_NONE)):
            raise RelayTypeError("a Var takes a name and a type, such as TensorType((2, 3), 'float32')")
        if self.virtual_device is not UNCONSTRAINED:
            settle(self, "virtual_device", as_device(self.virtual_device))

    def __repr__(self) -> str:
        return f"%{self.name_hint}"


@frozen
class GlobalVar(Expr):
    """``@name``. It stands for the module's function of that name."""

    name_hint: str

    def __repr__(self) -> str:
        return f"@{self.name_hint}"


@frozen
class Op(Expr):
    """An operator, known to TVM or not."""

    name: str

    def __repr__(self) -> str:
        return self.name


@frozen
class Constructor(Expr):
    """A constructor of a data type, and the types of its fields where they are known."""

    name_hint: str
    inputs: Sequence[Type] = ()
    #: What TVM's JSON says of it besides. Text says neither.
    belong_to: GlobalTypeVar | None = None
    tag: int | None = field(default=None, kw_only=True)
    #: True if, as a value, it was written without the types of its fields.
    bare: bool = field(default=False, kw_only=True)

    def __post_init__(self) -> None:
        settle(self, "inputs", tuple(self.inputs))

    def __repr__(self) -> str:
        return self.name_hint


@frozen
class Constant(Expr):
    """A tensor, from a Python number or a numpy array. ``data`` is a MetaRef if the metadata was left out."""

    data: Tensor | MetaRef
    #: The metadata entry that it was read from.
    entry: Opaque | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        if not isinstance(self.data, (Tensor, MetaRef)):
            settle(self, "data", Tensor.of(self.data))

    def replace(self, **changes: Any) -> Self:
        return Expr.replace(self, **{"entry": None if "data" in changes else self.entry, **changes})

    def numpy(self) -> NDArray[Any]:
        if isinstance(self.data, MetaRef):
            raise self.error(self.data.complaint)
        return self.data.numpy()

    def __repr__(self) -> str:
        return f"<Constant {self.data.summary if isinstance(self.data, Tensor) else self.data}>"


@frozen
class OpaqueExpr(Expr):
    """An expression of a kind that relaytext does not know, kept as TVM's node."""

    node: Opaque | MetaRef | str

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {clip(str(self.node), 40)!r}>"
