"""What an expansion computes with. A term has a type, and says how its value follows from other terms."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from math import prod
from typing import Any, NamedTuple

import numpy

from relaytext.ir import TensorType, TupleType, Type
from relaytext.ir.order import post_order
from relaytext.ir.types import Dim
from relaytext.op.arrays import NARROW_FLOATS, Array, dtype_named, type_of_array
from relaytext.op.site import Site, is_float
from relaytext.op.sizes import ANY, Refusal
from relaytext.op.typer import made_site

#: Beyond the end of any axis.
_FAR = 2**62


def _operator(name: str, is_reflected: bool = False) -> Callable[[Any, Any], Term]:
    if is_reflected:
        return lambda right, left: apply(name, left, right)
    return lambda left, right: apply(name, left, right)


class Term:
    """A tensor: an argument, a constant, or a call of ``site`` on ``args``.

    A number beside a term takes its dtype. ``/`` is Relay's ``divide``, which truncates integers.

    >>> (Term(TensorType((2, 1), "int8")) * constant([1, 2, 3], "int8") + 1).type
    Tensor[(2, 3), int8]
    """

    __slots__ = ("type", "site", "args", "value", "was_read")
    __array_ufunc__ = None  # so that numpy leaves `array * term` to us

    def __init__(
        self,
        type_: TensorType,
        site: Site | None = None,
        args: Sequence[Any] = (),
        value: Array | None = None,
    ) -> None:
        self.type, self.site, self.args, self.value = type_, site, args, value
        #: True if an expansion depends on the value, and not only on the type.
        self.was_read = False

    def known(self) -> Array | None:
        """The value, if it is at hand: always in the evaluator, and for a constant in the exporter."""
        self.was_read = True
        return self.value

    def constant(self, role: str) -> Array:
        if (value := self.known()) is None:
            raise Refusal(f"the {role} must be a constant")
        return value

    @property
    def shape(self) -> Sequence[Dim]:
        return self.type.shape

    @property
    def dtype(self) -> str:
        return self.type.dtype

    @property
    def rank(self) -> int:
        return len(self.type.shape)

    @property
    def is_float(self) -> bool:
        return is_float(self.type.dtype)

    def size(self, axis: int) -> Size:
        """A size as a number, or else as an int64 scalar that is computed at run time."""
        if isinstance(size := self.shape[axis], int):
            return int(size)
        return apply("shape_of", self, dtype="int64").take(axis % self.rank, 0)

    @property
    def sizes(self) -> list[Size]:
        return [self.size(axis) for axis in range(self.rank)]

    __add__, __radd__ = _operator("add"), _operator("add", True)
    __sub__, __rsub__ = _operator("subtract"), _operator("subtract", True)
    __mul__, __rmul__ = _operator("multiply"), _operator("multiply", True)
    __truediv__, __rtruediv__ = _operator("divide"), _operator("divide", True)
    __floordiv__, __rfloordiv__ = _operator("floor_divide"), _operator("floor_divide", True)
    __mod__, __rmod__ = _operator("floor_mod"), _operator("floor_mod", True)
    __lshift__, __rshift__ = _operator("left_shift"), _operator("right_shift")
    __lt__, __le__ = _operator("less"), _operator("less_equal")
    __gt__, __ge__ = _operator("greater"), _operator("greater_equal")
    __and__, __or__ = _operator("logical_and"), _operator("logical_or")

    def __neg__(self) -> Term:
        return apply("negative", self)

    def __invert__(self) -> Term:
        return apply("logical_not", self)

    def __bool__(self) -> bool:
        raise Refusal("this needs a size or a value that is known only at run time")

    def astype(self, dtype: str) -> Term:
        return self if dtype == self.dtype else apply("cast", self, dtype=dtype)

    def widened(self) -> Term:
        """Half floats are summed in float32."""
        return self.astype("float32") if self.dtype in NARROW_FLOATS else self

    def clip(self, least: Any, most: Any) -> Term:
        if isinstance(least, Term) or isinstance(most, Term):
            return apply("maximum", apply("minimum", self, most), least)
        return apply("clip", self, a_min=least, a_max=most)

    def sum(self, axes: Iterable[int], keepdims: bool = False) -> Term:
        return self.reduce("sum", axes, keepdims)

    def reduce(self, name: str, axes: Iterable[int], keepdims: bool = False) -> Term:
        """Unlike Relay's reductions, this leaves the tensor as it is if there are no axes."""
        axes = tuple(axes)
        return apply(name, self, axis=axes, keepdims=keepdims) if axes else self

    def reshape(self, sizes: Sequence[Size]) -> Term:
        if not any(isinstance(size, Term) for size in sizes):
            is_same = tuple(sizes) == tuple(self.shape)
            return self if is_same else apply("reshape", self, newshape=sizes, allowzero=True)
        return _of_sizes(apply("dyn.reshape", self, vector(sizes), allowzero=True), sizes)

    def flatten(self) -> Term:
        return self if self.rank == 1 else apply("reshape", self, newshape=[-1])

    def broadcast_to(self, sizes: Sequence[Size]) -> Term:
        if not any(isinstance(size, Term) for size in sizes):
            return self if tuple(sizes) == tuple(self.shape) else apply("broadcast_to", self, shape=sizes)
        return _of_sizes(apply("dyn.broadcast_to", self, vector(sizes)), sizes)

    def expand_dims(self, axis: int, count: int = 1) -> Term:
        return apply("expand_dims", self, axis=axis, num_newaxis=count) if count else self

    def along(self, axis: int, rank: int) -> Term:
        """A vector as a tensor that broadcasts along one of ``rank`` axes. A scalar stays as it is."""
        return self.expand_dims(1, rank - 1 - axis) if self.rank else self

    def transpose(self, axes: Iterable[int]) -> Term:
        axes = tuple(axes)
        return self if axes == tuple(range(self.rank)) else apply("transpose", self, axes=axes)

    def move_axis(self, source: int, destination: int) -> Term:
        axes = list(range(self.rank))
        axes.insert(destination % self.rank, axes.pop(source))
        return self.transpose(axes)

    def slice(self, axis: int, start: Size | None, stop: Size | None, step: int = 1) -> Term:
        """As ``start:stop:step`` in Python."""
        if start is None:
            start = 0 if step > 0 else _FAR
        if stop is None:
            stop = _FAR if step > 0 else -_FAR
        if isinstance(start, Term) or isinstance(stop, Term):
            bounds = [vector([bound]) for bound in (start, stop, step)]
            return apply("dyn.strided_slice", self.move_axis(axis, 0), *bounds).move_axis(0, axis)
        if (start, step) == (0, 1) and isinstance(size := self.shape[axis], int) and stop >= size:
            return self
        return apply("strided_slice", self, begin=[start], end=[stop], strides=[step], axes=[axis])

    def take(self, indices: Any, axis: int) -> Term:
        """The indices must be in range."""
        indices = indices if isinstance(indices, Term) else constant(indices, "int64")
        return apply("take", self, indices, axis=axis, mode="fast")

    def pad(self, widths: dict[int, tuple[int, int]], value: Any = 0) -> Term:
        """With amounts before and after some axes."""
        if not any(map(any, widths.values())):
            return self
        pairs = tuple(widths.get(axis, (0, 0)) for axis in range(self.rank))
        return apply("nn.pad", self, value, pad_width=pairs)


Size = int | Term


class Instead(NamedTuple):
    """A normal form that is one other call, which may give a tuple."""

    site: Site
    args: Sequence[Any]


def constant(value: Any, dtype: str | None = None) -> Term:
    array = numpy.asarray(value) if dtype is None else numpy.asarray(value).astype(dtype_named(dtype))
    return Term(type_of_array(array), value=array)


def as_term(value: Any, dtype: str) -> Term:
    return value.astype(dtype) if isinstance(value, Term) else constant(value, dtype)


def apply(name: str, *args: Any, **attrs: Any) -> Term:
    """A call of an operator that gives one tensor. A list of terms is a tuple argument."""
    operands: list[Any] = []
    for arg in args:
        if isinstance(arg, list):
            arg = tuple(arg)
        elif not isinstance(arg, Term):
            arg = constant(arg, next(each.dtype for each in args if isinstance(each, Term)))
        operands.append(arg)
    lists = {key: tuple(value) for key, value in attrs.items() if isinstance(value, (list, range))}
    site = made_site(name, [type_of_terms(operand) for operand in operands], attrs | lists)
    return Term(site.made, site, operands)


def type_of_terms(value: Any) -> Type:
    return value.type if isinstance(value, Term) else TupleType([type_of_terms(field) for field in value])


def leaves_of(value: Any) -> list[Any]:
    """What a tuple holds at any depth, or else the value itself."""
    if isinstance(value, (tuple, list)):
        return [leaf for field in value for leaf in leaves_of(field)]
    return [value]


def where(condition: Term, yes: Any, no: Any) -> Term:
    dtype = yes.dtype if isinstance(yes, Term) else no.dtype
    return apply("where", condition, as_term(yes, dtype), as_term(no, dtype))


def concatenate(terms: Sequence[Term], axis: int) -> Term:
    return terms[0] if len(terms) == 1 else apply("concatenate", list(terms), axis=axis)


def vector(sizes: Sequence[Size]) -> Term:
    if not any(isinstance(size, Term) for size in sizes):
        return constant(sizes, "int64")
    parts = [size.expand_dims(0) if isinstance(size, Term) else constant([size], "int64") for size in sizes]
    return concatenate(parts, 0)


def counting(size: Size, dtype: str = "int64") -> Term:
    """0, 1, 2 and so on, up to ``size``."""
    if isinstance(size, int):
        return constant(numpy.arange(size), dtype)
    return apply("arange", 0, size, 1, dtype="int64").astype(dtype)


def size_product(sizes: Iterable[Size]) -> Size:
    sizes = list(sizes)
    result: Size = prod(size for size in sizes if isinstance(size, int))
    for size in sizes:
        if isinstance(size, Term):
            result = size if isinstance(result, int) and result == 1 else size * result
    return result


def _of_sizes(term: Term, sizes: Sequence[Size]) -> Term:
    """Give back to the result of a ``dyn.*`` call those of its sizes that are known."""
    term.type = TensorType.make(tuple(size if isinstance(size, int) else ANY for size in sizes), term.dtype)
    return term


def conformed(value: Any, result: Type) -> Any:
    """What an expansion gave, in the dtypes of the call. It may have computed in wider ones."""
    if isinstance(result, TupleType):
        return tuple(map(conformed, value, result.fields))
    assert isinstance(result, TensorType)
    return value.astype(result.dtype)


def steps_to(value: Any) -> list[Term]:
    """All the terms that a value depends on, each after its arguments."""
    return post_order(leaves_of(value), lambda term: leaves_of(term.args))


def mapped(change: Callable[[Any], Any], value: Any) -> Any:
    """A tensor or a tuple, with each tensor in it changed."""
    if isinstance(value, (tuple, list)):
        return tuple([mapped(change, field) for field in value])
    return change(value)
