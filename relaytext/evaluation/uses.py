"""Which numbers suit a value, judged by what the program does with it."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from enum import IntEnum
from typing import NamedTuple, TypeVar

from relaytext.ir import (
    Call,
    Constant,
    Expr,
    Function,
    Graph,
    If,
    Let,
    Match,
    Tensor,
    TensorType,
    Tuple,
    TupleGetItem,
    Type,
    Var,
)
from relaytext.ir.expr import unannotated
from relaytext.ir.tensor import FORMATS
from relaytext.ir.types import Dim
from relaytext.op.read.convolution import convolution
from relaytext.op.read.products import matrix_product
from relaytext.op.registry import operator_of
from relaytext.op.site import NoRule, Site
from relaytext.op.sizes import Refusal
from relaytext.op.typer import site_of

T = TypeVar("T")


class Use(IntEnum):
    """Where a value has several uses, the one that comes last here decides."""

    OFFSET = 1
    GAIN = 2
    WEIGHT = 3
    MASK = 4
    POSITIVE = 5
    BOUNDED = 6
    INDEX = 7
    PERMUTATION = 8


class Need(NamedTuple):
    """A use, and the range of the numbers that suit it. Both ends are included."""

    use: Use
    low: float = 0
    high: float = 0

    @property
    def strictness(self) -> tuple[Use, float]:
        return self.use, self.low - self.high


OFFSET, GAIN = Need(Use.OFFSET, -0.3, 0.3), Need(Use.GAIN, 0.5, 1.5)
MASK, POSITIVE = Need(Use.MASK, 0, 1), Need(Use.POSITIVE, 0.5, 2)
_SCALE, _SMALL_COUNT = Need(Use.BOUNDED, 0.02, 0.08), Need(Use.INDEX, 1, 3)
_FRACTION, _SHIFT = Need(Use.BOUNDED, 0.1, 0.9), Need(Use.INDEX, 0, 3)
#: A factor this large is there to push what a mask hides out of a softmax.
_MASKING_FACTOR = 1000

#: By the name that the type rule gives an argument, or the last word of that.
_BY_ROLE = {
    **dict.fromkeys(["bias", "beta", "mean"], OFFSET),
    **dict.fromkeys(["gamma", "alpha"], GAIN),
    **dict.fromkeys(["var", "weights"], POSITIVE),
    **dict.fromkeys(["scale", "scales"], _SCALE),
    **dict.fromkeys(["point", "points", "shift"], _SHIFT),
    **dict.fromkeys(["shape", "size", "reps", "depth", "strides", "step", "pad_width"], _SMALL_COUNT),
    **dict.fromkeys(["scale_d", "scale_h", "scale_w"], Need(Use.BOUNDED, 1, 2)),
    **dict.fromkeys(["boxes", "threshold", "probabilities"], _FRACTION),
    **dict.fromkeys(["begin", "axis", "axes"], Need(Use.INDEX, 0, 0)),
    **dict.fromkeys(["k", "end", "lengths", "length"], Need(Use.INDEX, 1, 2)),
    "condition": MASK,
}
_DIVISIONS = ("divide", "floor_divide", "trunc_divide", "mod", "floor_mod", "trunc_mod")
#: By the operator and the position of the argument.
_BY_POSITION = {
    **{(name, 0): POSITIVE for name in ("sqrt", "rsqrt", "log", "log2", "log10")},
    **{(name, 1): POSITIVE for name in _DIVISIONS},
    **{(name, 0): Need(Use.BOUNDED, -0.9, 0.9) for name in ("acos", "asin", "atanh")},
    **{(name, 1): _SHIFT for name in ("left_shift", "right_shift")},
    ("acosh", 0): Need(Use.BOUNDED, 1.1, 3),
    ("invert_permutation", 0): Need(Use.PERMUTATION),
    ("nn.cross_entropy", 0): _FRACTION,
}

#: The operators that only move or convert the numbers of their first argument.
MOVING = {
    "annotation.compiler_begin", "annotation.compiler_end", "annotation.stop_fusion", "broadcast_to",
    "broadcast_to_like", "cast", "cast_like", "concatenate", "contrib_reverse_reshape", "copy", "device_copy",
    "dyn.broadcast_to", "dyn.reshape", "dyn.strided_slice", "dyn.tile", "expand_dims", "gather",
    "layout_transform", "nn.batch_flatten", "nn.pad", "on_device", "repeat", "reshape", "reshape_like",
    "reverse", "slice_like", "split", "squeeze", "stack", "strided_slice", "take", "tile", "transpose",
}  # fmt: skip
#: The operators whose result is positive if all their arguments are.
_KEEP_SIGN = {
    "add", "divide", "max", "maximum", "mean", "min", "minimum", "multiply", "nn.relu", "prod", "sqrt", "sum",
}  # fmt: skip
_KEEP_MASK = {"equal", "logical_and", "logical_not", "logical_or", "not_equal"}


def numbers_read_by(call: Call, args: Sequence[T]) -> Sequence[T]:
    """Those of a call's arguments whose numbers it reads, and not only their types."""
    name = call.op_name or ""
    if name in ("zeros_like", "ones_like", "shape_of", "vm.shape_of", "ndarray_size"):
        return ()
    if name == "full_like":
        return args[1:]
    return args[:1] if name.endswith("_like") else args


def needs_of(graph: Graph, types: Mapping[Expr, Type | None]) -> dict[Expr, Need]:
    """The need of each node that has one. It passes back through the calls that leave numbers as they are."""
    return _Needs(graph, types).found


class _Needs:
    def __init__(self, graph: Graph, types: Mapping[Expr, Type | None]) -> None:
        self._graph, self._types = graph, types
        self.found: dict[Expr, Need] = {}
        work = [pair for node in graph.order if type(node) is Call for pair in self._of_arguments(node)]
        while work:
            node, need = work.pop()
            if node not in self.found or need.strictness > self.found[node].strictness:
                self.found[node] = need
                work += [(source, need) for source in self._sources(node, need.use)]

    def _shape(self, node: Expr) -> list[int]:
        """The sizes of a tensor, with 1 for one that is not known."""
        type_ = self._types.get(node)
        sizes = type_.shape if isinstance(type_, TensorType) else ()
        return [size if isinstance(size, int) else 1 for size in sizes]

    def _dtype(self, node: Expr) -> str:
        return type_.dtype if isinstance(type_ := self._types.get(node), TensorType) else ""

    def _count(self, node: Expr) -> int:
        return math.prod(self._shape(node))

    def _literal(self, node: Expr) -> float | None:
        node = unannotated(self._graph.value_of(node))
        data = node.data if isinstance(node, Constant) else None
        is_number = isinstance(data, Tensor) and data.dtype in FORMATS and math.prod(data.shape) == 1
        return data.item() if is_number else None  # type: ignore[union-attr]

    # What a call asks of its arguments

    def _of_arguments(self, call: Call) -> Iterator[tuple[Expr, Need]]:
        operator = operator_of(call)
        if operator is None or len(operator.roles) != len(call.args):
            return
        name = operator.name
        for role, position in operator.roles.items():
            arg = call.args[position]
            if role == "weight" and position:
                yield arg, self._weight(call)
            elif role.endswith("indices") or (role == "targets" and name == "nn.nll_loss"):
                yield arg, Need(Use.INDEX, 0, max(self._index_limit(call) - 1, 0))
            elif need := _BY_POSITION.get((name, position)) or _need_of_role(role):
                yield arg, need
        if name in ("add", "subtract", "multiply", "power"):
            yield from self._of_arithmetic(name, *call.args)
        elif name in ("cast", "cast_like") and self._dtype(call).startswith("uint"):
            if "float" in self._dtype(call.args[0]):
                yield call.args[0], POSITIVE
        elif name == "adv_index" and isinstance(packed := self._graph.value_of(call.args[0]), Tuple):
            for size, index in zip(self._shape(packed.fields[0]), packed.fields[1:], strict=False):
                yield index, Need(Use.INDEX, 0, size - 1)

    def _of_arithmetic(self, name: str, lhs: Expr, rhs: Expr) -> Iterator[tuple[Expr, Need]]:
        if name == "power":
            if (exponent := self._literal(rhs)) is None or exponent < 0 or exponent % 1:
                yield lhs, POSITIVE
            yield rhs, POSITIVE
            return
        for one, other in ((lhs, rhs), (rhs, lhs)):
            if name == "multiply" and abs(self._literal(other) or 0) >= _MASKING_FACTOR:
                yield one, MASK
            elif self._count(one) < self._count(other) and self._count(one) == max(
                self._shape(one), default=1
            ):
                yield one, GAIN if name == "multiply" else OFFSET  # a number, or one for each channel

    def _site(self, call: Call) -> Site:
        args = [self._types.get(arg) for arg in call.args]
        if not all(args):
            raise Refusal("the types of its arguments are not known")
        return site_of(call, args)  # type: ignore[arg-type]

    def _weight(self, call: Call) -> Need:
        """With a variance of 1 over the terms of a sum, each layer keeps the size of its data."""
        is_convolution = "conv" in str(call.op_name)
        try:
            if is_convolution:
                found = convolution(self._site(call))
                terms = _known_product([found.incoming, *found.filters.kernel]) / found.groups
            else:
                terms = _known_product([matrix_product(self._site(call)).inner])
        except (Refusal, NoRule, KeyError):  # such as a weight that is packed
            terms = math.prod(self._shape(call.args[1])[1:])
        variance = 2 if is_convolution else 1  # a relu follows most convolutions, and halves it
        bound = math.sqrt(3 * variance / max(terms, 1))
        return Need(Use.WEIGHT, -bound, bound)

    def _index_limit(self, call: Call) -> int:
        """How many values an index can have."""
        name, shape = call.op_name, self._shape(call.args[0]) or [1]
        try:
            site = self._site(call)
        except Refusal:
            return min(shape)
        if name == "one_hot":
            return site.integer("depth")
        if name == "nn.nll_loss":
            return self._count(call.args[2])
        if name == "sparse_to_dense":
            return min(self._shape(call), default=1)
        if name in ("gather_nd", "scatter_nd"):
            first = site.integer("batch_dims") if name == "gather_nd" else 0
            return min(shape[first : first + self._shape(call.args[1])[0]], default=1)
        if name == "take" and site.value("axis") is None:
            return math.prod(shape)
        if name in ("take", "gather", "scatter_elements"):
            return shape[site.axis("axis")]
        return shape[0] if name == "image.crop_and_resize" else 2

    # Where a value comes from

    def _sources(self, node: Expr, use: Use) -> Sequence[Expr]:
        """The nodes whose numbers must suit a use, so that those of ``node`` do."""
        graph = self._graph
        if type(node) is Var:
            return self._bound_to(node)
        if type(node) is TupleGetItem:
            whole = graph.value_of(node.tuple_value)
            return whole.fields[node.index : node.index + 1] if isinstance(whole, Tuple) else [whole]
        if type(node) is Let:
            return [node.body]
        if type(node) is Tuple:
            return node.fields
        if type(node) is If:
            return node.true_branch, node.false_branch
        if type(node) is Match:
            return [clause.rhs for clause in node.clauses]
        if type(node) is not Call:
            return ()
        if isinstance(callee := graph.callee_of(node), Function):
            return [callee.body]
        return self._passed_on_by(node, use)

    def _bound_to(self, var: Var) -> Sequence[Expr]:
        binder = next(iter(self._graph.binders.get(var, ())), None)
        if isinstance(binder, Let):
            return [binder.value]
        if not isinstance(binder, Function) or not (calls := self._graph.calls.get(binder)):
            return ()
        position = binder.params.index(var)
        return [call.args[position] for call in calls if position < len(call.args)]

    def _passed_on_by(self, call: Call, use: Use) -> Sequence[Expr]:
        name, args = call.op_name, call.args
        if name in MOVING or (name in ("qnn.quantize", "qnn.dequantize") and use is Use.WEIGHT):
            return args[:1]
        if name == "where":
            return args[1:]
        if use is Use.POSITIVE and name in _KEEP_SIGN:
            return args if len(set(args)) == len(args) else ()  # a square is positive anyway
        if use is Use.MASK and (name in _KEEP_MASK or (name == "subtract" and self._literal(args[0]) == 1)):
            return args
        if use is Use.WEIGHT and name in ("multiply", "divide"):  # such as a batch norm that was folded in
            return [max(args, key=self._count)]
        if use is Use.INDEX and name == "add":  # importers add the size to an index that is negative
            return args
        return ()


def _known_product(sizes: Sequence[Dim]) -> int:
    return math.prod(size for size in sizes if isinstance(size, int))


def _need_of_role(role: str) -> Need | None:
    return _BY_ROLE.get(role) or _BY_ROLE.get(role.rpartition("_")[2])
