"""What all expressions share, and those that have no children."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, ClassVar

from relaytext.errors import Location, RelayTypeError, RelayValueError
from relaytext.ir.declare import CHILD_ROLES, Node, field, settle
from relaytext.ir.opaque import MetaRef, Opaque
from relaytext.ir.order import post_order
from relaytext.ir.spelling import PLAIN, Span, Spelling, Text
from relaytext.ir.tensor import Tensor
from relaytext.ir.types import GlobalTypeVar, TensorType, Type
from relaytext.target import UNCONSTRAINED, VirtualDevice
from relaytext.wording import clip

if TYPE_CHECKING:
    from numpy.typing import NDArray
    from typing_extensions import Self

__all__ = ["Constant", "Constructor", "Expr", "GlobalVar", "Op", "OpaqueExpr", "Var", "const", "type_of"]


class Located(Node):
    """What can be read from a text: an expression, a data type or a module."""

    #: The text, and the number of the node's token there.
    source: Text | None = field("note", Text, default=None, kw_only=True)
    at: int = field("note", int, default=0, kw_only=True)
    spelling: Spelling = field("note", Spelling, default=PLAIN, kw_only=True)

    @property
    def location(self) -> Location | None:
        """The file, line and column that the node was read from."""
        return self.source.location(self.at) if self.source else None

    def error(self, message: str) -> RelayValueError:
        """An error that starts with the node's location, if it has one."""
        return RelayValueError(f"{self.location}: {message}" if self.source else message)


class Expr(Located):
    """A node of a program's graph. It never changes, and it equals only itself."""

    checked_type: Type | None = field("note", Type, default=None, kw_only=True)
    span: Span | None = field("note", Span, default=None, kw_only=True)

    #: Whether it is printed where it is used, and so has no line of its own.
    is_atom: ClassVar[bool] = False
    #: Whether it stands for what it says, so that it does not matter whether two uses share one node.
    by_value: ClassVar[bool] = False

    if TYPE_CHECKING:

        def children(self) -> tuple[Expr, ...]: ...
        def operands(self) -> tuple[Expr, ...]: ...
        def binders(self) -> tuple[Var, ...]: ...

    def with_children(self, children: Sequence[Expr]) -> Self:
        """A copy with other children, in the order of ``children()``. It keeps its type if theirs is kept."""
        before, after = self.children(), tuple(children)
        if len(before) != len(after) or not all(isinstance(each, Expr) for each in after):
            raise RelayTypeError(
                f"this {type(self).__name__} takes {len(before)} expressions as its children"
            )
        if not after:
            return self
        return self.remade(after, self.checked_type if same_types(before, after) else None)

    def replace(self, **changes: Any) -> Self:
        """A copy with some fields changed. It keeps its type only if nothing that decides it has changed."""
        new = Node.replace(self, **changes)
        if "checked_type" not in changes and not all(_keeps_type(self, new, key) for key in changes):
            settle(new, "checked_type", None)
            if "type_args" in self.declared and "type_args" not in changes:
                settle(new, "type_args", ())
        return new

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {', '.join(map(_brief, self.children()[:8])) or 'nothing'}>"

    def __reduce__(self) -> tuple[Any, ...]:
        if any(each.children() for each in self.children()):
            return _first_root, flatten([self])
        return Node.__reduce__(self)


def type_of(expr: Expr) -> Type | None:
    """The ``checked_type``, or else what a variable's annotation or a constant's data says."""
    if not isinstance(expr, Expr):
        raise RelayTypeError(f"expected an expression, not {type(expr).__name__}")
    if expr.checked_type is not None:
        return expr.checked_type
    if isinstance(expr, Constant) and isinstance(expr.data, Tensor):
        is_named = not expr.data.dtype.startswith("custom")  # data has only the code of a custom dtype
        return TensorType.make(expr.data.shape, expr.data.dtype) if is_named else None
    return expr.type_annotation if isinstance(expr, Var) else None


def same_types(before: Sequence[Expr], after: Sequence[Expr]) -> bool:
    """Whether each expression is the one that it was, or is known to have its type."""
    for old, new in zip(before, after):  # noqa: B905 (the callers know the lengths, and this is a hot loop)
        if old is not new:
            was, now = old.checked_type or type_of(old), new.checked_type or type_of(new)
            if was is None and old != new:  # only two operators of one name are equal without a type
                return False
            if was is not now and was != now:
                return False
    return True


def _keeps_type(old: Expr, new: Expr, key: str) -> bool:
    spec = old.declared[key]
    if spec.role == "note" or spec.kind is VirtualDevice:
        return True
    if (before := getattr(old, key)) is (after := getattr(new, key)):
        return True
    if spec.role == "nested" or spec.role not in CHILD_ROLES:
        return bool(before == after)
    if not spec.many:
        return same_types([before], [after])
    return len(before) == len(after) and same_types(before, after)


def _brief(node: Expr) -> str:
    return type(node).__name__ if node.children() else repr(node)


def children_of(node: Expr) -> tuple[Expr, ...]:
    return node.children()


Rows = list[tuple[Expr, list[int]]]


def flatten(roots: Sequence[Expr]) -> tuple[Rows, list[int]]:
    """A graph as a list of shallow nodes, for pickle and deepcopy, which would recurse on a chain."""
    hole = Var("")
    numbers: dict[Expr, int] = {}
    rows: Rows = []
    for node in post_order(roots, children_of):
        numbers[node] = len(rows)
        below = node.children()
        shallow = tuple([each if each.is_atom else hole for each in below])
        rows.append((node.remade(shallow, node.checked_type) if below else node, [numbers[e] for e in below]))
    return rows, [numbers[root] for root in roots]


def unflatten(rows: Rows, roots: list[int]) -> list[Expr]:
    nodes: list[Expr] = []
    for node, below in rows:
        nodes.append(node.remade(tuple([nodes[n] for n in below]), node.checked_type) if below else node)
    return [nodes[number] for number in roots]


def _first_root(rows: Rows, roots: list[int]) -> Expr:
    return unflatten(rows, roots)[0]


def as_device(device: VirtualDevice | str | None) -> VirtualDevice:
    if isinstance(device, VirtualDevice):
        return device
    return UNCONSTRAINED if device is None else VirtualDevice.parse(device)


class Var(Expr):
    """A local variable. Its name is only a hint: two with the same name are still two variables."""

    name_hint: str = field("note", str)
    type_annotation: Type | None = field("data", Type, default=None, compared_as="type")
    virtual_device: VirtualDevice = field(
        "data", VirtualDevice, default=UNCONSTRAINED, convert=as_device, compared_as="device"
    )

    is_atom = True

    def __repr__(self) -> str:
        return f"%{self.name_hint}"


class _Value(Expr):
    is_atom = by_value = True


class GlobalVar(_Value):
    """``@name``. It stands for the module's function of that name."""

    name_hint: str = field("data", str)

    def __repr__(self) -> str:
        return f"@{self.name_hint}"


class Op(_Value):
    """An operator, known to TVM or not. Two with one name are equal."""

    name: str = field("data", str)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Op) and self.name == other.name

    def __hash__(self) -> int:
        return hash(self.name)

    def __repr__(self) -> str:
        return self.name


class Constructor(_Value):
    """A constructor of a data type, and the types of its fields where they are known."""

    name_hint: str = field("data", str)
    inputs: Sequence[Type] = field("note", Type, many=True, default=())
    #: What TVM's JSON says of it besides. Text says neither.
    belong_to: GlobalTypeVar | None = field("note", GlobalTypeVar, default=None)
    tag: int | None = field("note", int, default=None, kw_only=True)

    def label(self, labeller: Any) -> Any:
        # Where its data type is not in the text, only a capital tells a constructor from an operator.
        return "Op", self.name_hint

    def __repr__(self) -> str:
        return self.name_hint


def name_of(node: Op | Constructor | GlobalVar | Var) -> str:
    return node.name if isinstance(node, Op) else node.name_hint


class Constant(_Value):
    """A tensor, from a Python number or a numpy array. ``data`` is a MetaRef if the metadata was left out."""

    data: Tensor | MetaRef = field("data", (Tensor, MetaRef), convert=Tensor.of)

    def replace(self, **changes: Any) -> Self:
        if "data" in changes:
            changes.setdefault("spelling", self.spelling._replace(entry=None, digits=""))
        return Expr.replace(self, **changes)

    def numpy(self) -> NDArray[Any]:
        if isinstance(self.data, MetaRef):
            raise self.error(self.data.complaint)
        return self.data.numpy()

    def __repr__(self) -> str:
        return f"<Constant {self.data.summary if isinstance(self.data, Tensor) else self.data}>"


def const(value: Any, dtype: str | None = None) -> Constant:
    """A constant from a Python number (int32, float32 or bool by default) or a numpy array."""
    return Constant(Tensor.of(value, dtype))


class OpaqueExpr(_Value):
    """An expression of a kind that relaytext does not know, kept as TVM's node."""

    node: Opaque | MetaRef | str = field("data", (Opaque, MetaRef, str))

    def label(self, labeller: Any) -> Any:
        node = self.node
        return (
            ("primfn", "\n".join(tir_lines(node))) if isinstance(node, str) else ("Opaque", node.fingerprint)
        )

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {clip(str(self.node), 40)!r}>"


def tir_lines(text: str) -> list[str]:
    """What counts in the text of a TIR function: indentation and blank lines do not."""
    return list(filter(None, map(str.strip, text.split("\n"))))
