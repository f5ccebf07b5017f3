"""Holding the inputs of a run to the parameters that they are for."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy

from relaytext.analysis.problems import named
from relaytext.analysis.types import inference
from relaytext.analysis.types.inputs import by_parameter
from relaytext.analysis.types.terms import field_types
from relaytext.errors import RelayTypeError, RelayValueError
from relaytext.evaluation.values import ConstructorValue, EvaluationError, Value, described, holds_floats
from relaytext.ir import (
    Expr,
    Function,
    GlobalTypeVar,
    Module,
    OpaqueType,
    Tensor,
    TensorType,
    TupleType,
    Type,
    TypeCall,
    TypeVar,
    Var,
    free_vars,
    type_of,
)
from relaytext.ir.agreement import types_agree
from relaytext.ir.dtypes import int_range
from relaytext.ir.graph import roots_of
from relaytext.ir.short import shown
from relaytext.ir.tensor import FORMATS
from relaytext.op.arrays import NARROW_FLOATS, Array, array_of, dtype_named, name_of_dtype, type_of_array
from relaytext.op.sizes import symbol
from relaytext.wording import clip, counted

Inputs = Mapping[Any, Any] | Sequence[Any] | None


def entry_of(node: Module | Expr) -> Expr:
    """What runs: ``@main``, or the function or expression itself."""
    roots_of(node)  # which refuses anything else
    return node["main"] if isinstance(node, Module) else node


def parameters_of(entry: Expr) -> list[Var]:
    """The parameters of a function, and then the free variables."""
    return [*(entry.params if isinstance(entry, Function) else ()), *free_vars(entry)]


def assigned(params: Sequence[Var], inputs: Inputs) -> dict[Var, Any]:
    """Inputs that go by name, by variable or in order, each under its parameter."""
    if inputs is None:
        return {}
    if isinstance(inputs, (list, tuple)):
        if len(inputs) > len(params):
            raise EvaluationError(f"the program takes {counted(len(params), 'input')}, not {len(inputs)}")
        return dict(zip(params, inputs, strict=False))
    if not isinstance(inputs, Mapping):
        raise RelayTypeError(f"inputs go in a dict by name or in a list, not in {type(inputs).__name__}")
    try:
        return by_parameter(params, inputs)
    except RelayValueError as error:
        raise EvaluationError(str(error)) from None


def parameter_types(node: Module | Expr, params: Sequence[Var]) -> dict[Var, Type | None]:
    """The type of each parameter. Inference is asked only for those that have no annotation."""
    types = {param: param.type_annotation or type_of(param) for param in params}
    if all(types.values()):
        return types
    inferred = inference(node).types
    return {param: known or inferred.get(param) for param, known in types.items()}


def checked_inputs(node: Module | Expr, params: Sequence[Var], inputs: Inputs) -> dict[Var, Value]:
    """The inputs that are given, as read-only values of their parameters' types."""
    given = assigned(params, inputs)
    takes_type = [param for param, value in given.items() if not isinstance(value, numpy.ndarray)]
    types = parameter_types(node, takes_type)
    reader, values = _InputReader(node), {}
    for param, value in given.items():
        try:
            values[param] = reader.read(value, types.get(param) or param.type_annotation or type_of(param))
        except RelayValueError as error:
            raise EvaluationError(f"the input for {named(param)} {error}", param) from None
    return values


class _InputReader:
    def __init__(self, node: Module | Expr) -> None:
        self._data_types = node.type_definitions if isinstance(node, Module) else {}
        #: What each named size has turned out to be.
        self._sizes: dict[Hashable, int] = {}

    def read(self, given: Any, type_: Type | None) -> Value:
        """A value of a type. A list of the program's can be of any length, so this does not recurse."""
        if type(type_) is TensorType:
            return self._tensor(given, type_)
        parts = [(given, type_)]
        counts: list[int | None] = []
        for part, part_type in parts:  # which grows, a level at a time
            fields = self._fields(part, part_type)
            counts.append(None if fields is None else len(fields))
            parts += fields or ()
        values: list[Value] = [None] * len(parts)
        end = len(parts)
        for position in reversed(range(len(parts))):
            (part, part_type), count = parts[position], counts[position]
            if count is None:
                values[position] = self._tensor(part, part_type if type(part_type) is TensorType else None)
                continue
            made, end = tuple(values[end - count : end]), end - count
            values[position] = (
                ConstructorValue(part.name_hint, made) if type(part) is ConstructorValue else made
            )
        return values[0]

    def _fields(self, given: Any, type_: Type | None) -> list[tuple[Any, Type | None]] | None:
        """The fields of a value with their types, or None for a tensor."""
        if isinstance(type_, TensorType):
            return None
        if type_ is None or isinstance(type_, (TypeVar, OpaqueType)):
            fields = given.fields if isinstance(given, ConstructorValue) else given
            return [(field, None) for field in fields] if isinstance(fields, tuple) else None
        if isinstance(type_, TupleType):
            if not isinstance(given, (tuple, list)) or len(given) != len(type_.fields):
                raise RelayValueError(f"must have a tuple of {len(type_.fields)} for {shown(type_)}")
            return list(zip(given, type_.fields, strict=True))
        if isinstance(type_, (TypeCall, GlobalTypeVar)):
            return self._constructor_fields(given, type_)
        raise RelayValueError(f"would be {shown(type_)}, but only data can be given")

    def _constructor_fields(
        self, given: Any, type_: TypeCall | GlobalTypeVar
    ) -> list[tuple[Any, Type | None]]:
        name = (type_.func if isinstance(type_, TypeCall) else type_).name_hint
        if not isinstance(given, ConstructorValue):
            raise RelayValueError(
                f"must have a ConstructorValue for {clip(name)}, not {type(given).__name__}"
            )
        if (data := self._data_types.get(name)) is None:
            return [(field, None) for field in given.fields]
        declared = {each.name_hint: each for each in data.constructors}.get(given.name_hint)
        if declared is None or len(declared.inputs) != len(given.fields):
            made = f"{clip(str(given.name_hint))} with {counted(len(given.fields), 'field')}"
            raise RelayValueError(f"has {made}, which is no constructor of {clip(name)}")
        return list(zip(given.fields, field_types(data, declared, type_.parts()), strict=True))

    def _tensor(self, given: Any, type_: TensorType | None) -> Array:
        if type_ is not None and type_.dtype not in FORMATS and type_.dtype not in NARROW_FLOATS:
            raise RelayValueError(f"would be {shown(type_)}, but numpy has no such dtype")
        array = as_array(given, type_.dtype if type_ else None).view()
        array.flags.writeable = False
        if type_ is None or (array.shape == type_.shape and name_of_dtype(array.dtype) == type_.dtype):
            return array
        if not types_agree(type_, type_of_array(array)):
            raise RelayValueError(f"must be {shown(type_)}, not {described(array)}")
        for size, found in zip(type_.shape, array.shape, strict=True):
            if (key := symbol(size)) and self._sizes.setdefault(key, found) != found:
                raise RelayValueError(
                    f"has {found} for a named size of {shown(type_)} that is {self._sizes[key]}"
                )
        return array


def as_array(given: Any, dtype: str | None = None) -> Array:
    """An array as it is, whoever made it, or else Python's numbers in ``dtype``."""
    if not isinstance(given, (numpy.ndarray, numpy.generic)):
        if isinstance(given, (int, float, list, tuple, range)):
            return _from_numbers(given, dtype)
        if isinstance(given, Tensor) or (hasattr(given, "numpy") and not hasattr(given, "__array__")):
            return array_of(Tensor.of(given))
    array = numpy.asarray(given)
    if not _is_relay_dtype(array):
        kind = f"an array of {array.dtype}" if given is array else type(given).__name__
        raise RelayValueError(f"must be an array, a number or a list of numbers, not {kind}")
    return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("="))


def _is_relay_dtype(array: Array) -> bool:
    name = name_of_dtype(array.dtype)
    return name in FORMATS or name in NARROW_FLOATS


def _exact_integers(given: Any, dtype: str) -> Array:
    """numpy makes floats of a list that mixes kinds of number, which would round a large integer."""
    numbers, possible = numpy.array(given, object), int_range(dtype)
    for number in numbers.flat:
        if not (float(number).is_integer() and int(number) in possible):
            raise RelayValueError(f"has {number}, which does not fit in {dtype}")
    return numpy.array([int(number) for number in numbers.flat], dtype).reshape(numbers.shape)


def _from_numbers(given: Any, dtype: str | None) -> Array:
    try:
        numbers = numpy.array(given)
    except ValueError:
        raise RelayValueError("has lists of different lengths") from None
    if not _is_relay_dtype(numbers):
        raise RelayValueError("must have only numbers that fit in 64 bits, in lists of equal lengths")
    dtype = dtype or {"b": "bool", "i": "int32", "u": "int32"}.get(numbers.dtype.kind, "float32")
    if dtype in ("int64", "uint64") and holds_floats(numbers):
        return _exact_integers(given, dtype)
    with numpy.errstate(all="ignore"):
        array = numbers.astype(dtype_named(dtype))
        if holds_floats(array):
            is_lost = numpy.isfinite(numbers) & ~numpy.isfinite(array)
        else:
            is_lost = (array != numbers) | ((array < 0) != (numbers < 0))
    if is_lost.any():
        raise RelayValueError(f"has {numbers[is_lost].flat[0]}, which does not fit in {dtype}")
    return array
