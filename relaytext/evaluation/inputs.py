"""Made-up inputs that suit a program, so that its results are finite and depend on all its layers."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import chain
from typing import Any

import numpy

from relaytext.analysis.problems import named
from relaytext.analysis.types import inference
from relaytext.analysis.types.terms import field_types
from relaytext.errors import RelayTypeError, RelayValueError
from relaytext.evaluation.arguments import assigned, entry_of, parameters_of
from relaytext.evaluation.uses import Need, Use, needs_of
from relaytext.evaluation.values import ConstructorValue, EvaluationError, Value
from relaytext.ir import (
    Constant,
    Expr,
    GlobalTypeVar,
    Graph,
    Module,
    TensorType,
    TupleType,
    Type,
    TypeCall,
    TypeVar,
    Var,
)
from relaytext.ir.agreement import types_agree
from relaytext.ir.attrs import leaves_of
from relaytext.ir.dtypes import int_range
from relaytext.ir.limits import MAX_UNPACKED
from relaytext.ir.short import shown
from relaytext.ir.types import AnyDim, Dim
from relaytext.op.arrays import Array, dtype_named

#: A size for a ``?`` on each axis. The last is also for the axes after it, and for named sizes.
Sizes = tuple[int, ...]
#: These are tried in turn, until the program is well typed with them.
_OPEN_SIZES = (
    *[(size, size) for size in (2, 1, 3, 4, 6, 8)],
    *[(batch, size) for size in (4, 16, 64, 224) for batch in (2, 1)],
)
#: For a second look at a program, which must not rely on the sizes above.
OTHER_SIZES = ((3, 5), (3, 3), (5, 5), (3, 16), (3, 64), (3, 224))
DATA_DEPTH = 3
#: How many more levels a value of a data type may take to end.
_LEVELS_TO_END = 9
_COMBINED_FLAGS = 4
_MOST_SIZES_OF_THE_PROGRAM = 4
_MOST_AXES = 32  # numpy 1 has no more


def random_inputs(
    node: Module | Expr, *, seed: int = 0, shapes: Mapping[str, Any] | None = None
) -> dict[str, Value] | list[Value]:
    """A value for each parameter, by name. If two have one name, it is a list in their order.

    The numbers suit how a parameter is used. A ``?`` gets a small size, unless ``shapes`` has the parameter.

    >>> from relaytext import parse
    >>> mod = parse("fn (%x: Tensor[(?, 5), float32], %i: Tensor[(9), int32]) { take(sqrt(%x), %i, axis=1) }")
    >>> inputs = random_inputs(mod, shapes={"x": (4, 5)})
    >>> inputs["x"].shape, bool(inputs["x"].min() > 0), bool(inputs["i"].max() < 5)
    ((4, 5), True, True)
    """
    params = parameters_of(entry_of(node))
    values = InputMaker(node, assigned(params, shapes)).values(params, seed)
    by_name = {param.name_hint: value for param, value in values.items()}
    return by_name if len(by_name) == len(values) else [values.get(param) for param in params]


def random_constants(mod: Module, constants: Sequence[Constant], seed: int = 0) -> dict[Constant, Array]:
    """An array for each of some constants whose data is absent, of the type that the text records."""
    return InputMaker(mod, {}).values(constants, seed)


def check_seed(seed: int) -> None:
    if not isinstance(seed, (int, numpy.integer)) or seed < 0:
        raise RelayValueError(f"the seed is an integer from 0 up, not {seed!r}")


class InputMaker:
    """Works out once what the inputs of a program must be like, and then makes them for any seed."""

    def __init__(
        self, node: Module | Expr, shapes: Mapping[Var, Any], sizes: Sequence[Sizes] = _OPEN_SIZES
    ) -> None:
        self._node, self._graph, self._sizes = node, Graph(node), sizes
        self._data_types = node.type_definitions if isinstance(node, Module) else {}
        found = inference(node)
        declared = {
            param: param.type_annotation or found.types[param] for param in parameters_of(entry_of(node))
        }
        given = {param: _with_shape(param, declared[param], shape) for param, shape in shapes.items()}
        self._types = found.types
        self.chose_sizes = any(map(_is_open, (declared | given).values()))
        if given or self.chose_sizes:
            self._types = self._with_sizes(declared | given, allowed_problems=len(found.problems))
        self.needs = needs_of(self._graph, self._types)

    def _with_sizes(
        self, declared: Mapping[Var, Type | None], allowed_problems: int
    ) -> dict[Expr, Type | None]:
        """The types of all nodes, with sizes for the ``?`` of the inputs that the program can take."""
        first_try = None
        for sizes in chain(self._sizes, self._sizes_of_the_program()):
            inputs: dict[Expr, Type] = {
                param: _closed(type_, sizes) for param, type_ in declared.items() if type_
            }
            found = inference(self._node, inputs)
            types = {**found.types, **inputs}
            if len(found.problems) <= allowed_problems or not self.chose_sizes:
                return types
            first_try = first_try or types
        return first_try or {}

    def _sizes_of_the_program(self) -> Iterator[Sizes]:
        """A ``?`` may have to fit a weight: everywhere, as features, or as the channels of an image."""
        types = [self._types.get(node) for node in self._graph.order]
        known = [size for type_ in types for size in _sizes_in(type_) if isinstance(size, int) and size > 1]
        for size in list(dict.fromkeys(known))[:_MOST_SIZES_OF_THE_PROGRAM]:
            yield from ((2, size), (size,), (2, size, 32), (2, 32, 32, size))

    def values(self, leaves: Collection[Any], seed: int, depth: int = DATA_DEPTH) -> dict[Any, Value]:
        """A value for each of some parameters or constants. An unused one may get none.

        A value of a recursive data type looks for a way to end after ``depth`` levels.
        """
        check_seed(seed)
        numbers, values = _Numbers(int(seed)), {}
        for leaf in leaves:
            try:
                values[leaf] = self._value(numbers, self._types.get(leaf), self.needs.get(leaf), depth)
            except RelayValueError as error:
                if self._graph.use_counts[leaf] or leaf in self._graph.roots:
                    raise EvaluationError(
                        f"no value can be made up for {named(leaf)}: {error}", leaf
                    ) from None
        return values

    def _value(self, numbers: _Numbers, type_: Type | None, need: Need | None, depth: int) -> Value:
        if type_ is None:
            raise RelayValueError("its type is not known; give it a shape or an annotation")
        if isinstance(type_, TypeVar):
            type_ = TensorType((), "float32")
        if isinstance(type_, TensorType):
            return numbers.array(
                [size if isinstance(size, int) else 2 for size in type_.shape], type_.dtype, need
            )
        if isinstance(type_, TupleType):
            return tuple([self._value(numbers, field, need, depth) for field in type_.fields])
        name = type_.func if isinstance(type_, TypeCall) else type_
        data = self._data_types.get(name.name_hint) if isinstance(name, GlobalTypeVar) else None
        if data is None or not data.constructors or depth < -_LEVELS_TO_END:
            raise RelayValueError(f"relaytext makes no values of {shown(type_)}")
        nested = {each: sum(map(_is_data, each.inputs)) for each in data.constructors}
        options = [each for each in nested if nested[each] == min(nested.values())]
        if depth > 0:
            options = [each for each in nested if nested[each]] or options
        chosen = options[numbers.next_below(len(options))]
        fields = [
            self._value(numbers, of, None, depth - 1) for of in field_types(data, chosen, type_.parts())
        ]
        return ConstructorValue(chosen.name_hint, fields)


def _is_data(type_: Type) -> bool:
    return isinstance(type_, (TypeCall, GlobalTypeVar))


def _sizes_in(type_: Type | None) -> Iterator[Dim]:
    return (leaf for leaf in leaves_of(type_) if not isinstance(leaf, str) and leaf is not None)


def _is_open(type_: Type | None) -> bool:
    return any(not isinstance(size, int) for size in _sizes_in(type_))


def _closed(type_: Type, sizes: Sizes) -> Type:
    """A type with sizes in place of ``?``. Named sizes all get the same, on whatever axis."""
    if isinstance(type_, TupleType):
        return TupleType([_closed(field, sizes) for field in type_.fields])
    if not isinstance(type_, TensorType):
        return type_
    shape = [size if isinstance(size, int) else sizes[-1] for size in type_.shape]
    for axis, size in enumerate(type_.shape[: len(sizes)]):
        if isinstance(size, AnyDim):
            shape[axis] = sizes[axis]
    return TensorType(shape, type_.dtype)


def _with_shape(param: Var, declared: Type | None, shape: Any) -> Type:
    if not isinstance(shape, (Type, tuple, list)):
        raise RelayTypeError(
            f"{named(param)} takes a shape, such as (1, 3, 224, 224), not {type(shape).__name__}"
        )
    dtype = declared.dtype if isinstance(declared, TensorType) else "float32"
    given = (
        shape if isinstance(shape, Type) else TensorType([AnyDim() if n is None else n for n in shape], dtype)
    )
    if any(isinstance(size, int) and size < 0 for size in _sizes_in(given)):
        raise EvaluationError(f"a size of {named(param)} is negative", param)
    if declared and not declared.free_names and not types_agree(declared, given):
        raise EvaluationError(f"{named(param)} is {shown(declared)}, so it cannot be {shown(given)}", param)
    if isinstance(declared, TensorType) and isinstance(given, TensorType):
        pairs = zip(given.shape, declared.shape, strict=True)
        return TensorType([new if isinstance(new, int) else old for new, old in pairs], given.dtype)
    return given


class _Numbers:
    def __init__(self, seed: int) -> None:
        self._random, self._seed = numpy.random.default_rng(seed), seed
        self._flags, self._choices, self._bytes = 0, 0, 0

    def next_below(self, count: int) -> int:
        """Seeds in a row give the first choice each of its options."""
        self._choices += 1
        return self._seed % count if self._choices == 1 else int(self._random.integers(count))

    def array(self, shape: Sequence[int], dtype: str, need: Need | None) -> Array:
        wanted, count = dtype_named(dtype), math.prod(shape)
        if min(shape, default=0) < 0 or len(shape) > _MOST_AXES:
            raise RelayValueError(f"no array has the shape {shown(shape)}")
        self._bytes += math.prod(size or 1 for size in shape) * wanted.itemsize
        if self._bytes > MAX_UNPACKED:
            raise RelayValueError(f"made-up values would take more than {MAX_UNPACKED:,} bytes")
        if dtype == "bool" and not shape:
            numbers = self._flag()
        elif need and need.use is Use.PERMUTATION:
            numbers = self._random.permutation(count)
        elif dtype == "bool" or (need and need.use is Use.MASK):
            numbers = self._mask(count, shape[-1] if shape else 1)
        elif wanted.kind in "iu" or (need and need.use is Use.INDEX):
            numbers = self._integers(count, dtype if wanted.kind in "iu" else "int32", need, bool(shape))
        else:
            numbers = self._floats(count, "float64" if dtype == "float64" else "float32", need)
        return numpy.asarray(numbers, wanted).reshape(shape)

    def _flag(self) -> Any:
        """Seeds in a row give the first flags all their combinations, so that each branch is taken."""
        self._flags += 1
        if self._flags > _COMBINED_FLAGS:
            return self._random.integers(2)
        return (self._seed >> (self._flags - 1) & 1) == 0

    def _mask(self, count: int, width: int) -> Any:
        """Each row has something on and, if there is room, something off, whichever of them hides."""
        rows = (self._random.random(count) < 0.75).reshape(-1, max(width, 1))
        rows[:, -1] = False
        rows[:, 0] = True
        return rows

    def _integers(self, count: int, dtype: str, need: Need | None, has_axes: bool) -> Any:
        possible = int_range(dtype)
        low, high = (-9, 9) if has_axes else (1, 5)  # a scalar may count the rounds of a loop
        if need and need.use in (Use.INDEX, Use.BOUNDED):
            low, high = math.ceil(need.low), max(math.ceil(need.low), math.floor(need.high))
        elif need and need.use is Use.POSITIVE:
            low, high = 1, 5
        elif dtype in ("int8", "uint8") and has_axes:  # quantized data uses all its bits
            low, high = possible[0], possible[-1]
        return self._random.integers(
            max(low, possible[0]), min(high, possible[-1]), count, dtype, endpoint=True
        )

    def _floats(self, count: int, dtype: Any, need: Need | None) -> Any:
        if need is None:
            return self._random.standard_normal(count, dtype)
        numbers = self._random.random(count, dtype)
        numbers *= need.high - need.low
        numbers += need.low
        return numbers
