"""``to_onnx``, and writing its model to a file."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Mapping
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

import numpy

from relaytext.analysis.problems import Problem, in_reading_order, named, problem
from relaytext.analysis.types import infer_types
from relaytext.errors import RelayTextError, RelayValueError
from relaytext.evaluation.arguments import checked_inputs, entry_of, parameters_of
from relaytext.evaluation.code import Closure
from relaytext.evaluation.scheduling import Globals, schedule
from relaytext.ir import Expr, Function, Module, TensorType, TupleType, Type, Var, type_of
from relaytext.ir.short import shown
from relaytext.op.arrays import Array
from relaytext.op.expand.terms import Term, constant, leaves_of, mapped
from relaytext.wording import clip

if TYPE_CHECKING:
    from onnx import ModelProto

    from relaytext.export.writing import ModelWriter

#: Protobuf cannot hold 2 GiB, and the graph needs some room too.
MAX_INLINE_BYTES = 2**31 - 2**26
_ALIGNMENT = 4096
_MOST_LISTED = 50


class ExportError(RelayValueError):
    """A program cannot become an ONNX model. ``problems`` has each node that stands in the way, and why."""

    def __init__(self, problems: Iterable[Problem]) -> None:
        self.problems = in_reading_order(problems)
        lines = [str(each) for each in self.problems[:_MOST_LISTED]]
        if len(self.problems) > _MOST_LISTED:
            lines.append(f"and {len(self.problems) - _MOST_LISTED:,} more")
        super().__init__("\n".join([*lines, "the program cannot be exported to ONNX"]))


def to_onnx(node: Module | Expr, *, params: Mapping[str, Any] | None = None) -> ModelProto:
    """``@main``, a function or an expression as an ONNX model, which computes what ``evaluate`` does.

    The parameters that ``params`` has values for become initializers, and the others inputs.
    """
    written = _checked_model(node, params)
    if (size := _size_of(written.weights)) > MAX_INLINE_BYTES:
        raise RelayValueError(
            f"the weights take {size / 1e9:.1f} GB, which is more than a ModelProto holds; "
            "save the module as a .onnx file, which puts them in a file beside it"
        )
    return _with_inline_weights(written)


def onnx_files(
    node: Module | Expr, path: str, params: Mapping[str, Any] | None = None
) -> dict[str, list[bytes | memoryview]]:
    """The content of a ``.onnx`` file, and of the file of weights beside it if they are too large for it."""
    written = _checked_model(node, params)
    if _size_of(written.weights) <= MAX_INLINE_BYTES:
        return {path: [_with_inline_weights(written).SerializeToString()]}
    pieces: list[bytes | memoryview] = []
    offset = 0
    for tensor, array in _initializers(written):
        place = {"location": f"{os.path.basename(path)}.data", "offset": offset, "length": array.nbytes}
        tensor.data_location = tensor.EXTERNAL
        for key, value in place.items():
            tensor.external_data.add(key=key, value=str(value))
        gap = -array.nbytes % _ALIGNMENT  # so that a runtime can map each weight
        pieces += numpy.ascontiguousarray(array).reshape(-1).view("uint8").data, bytes(gap)
        offset += array.nbytes + gap
    return {f"{path}.data": pieces, path: [written.model.SerializeToString()]}


def _size_of(weights: Mapping[str, Array]) -> int:
    return sum(array.nbytes for array in weights.values())


def _initializers(written: ModelWriter) -> list[tuple[Any, Array]]:
    """Turn the weights from inputs into initializers, which still lack their data."""
    from relaytext.export.writing import described_tensor

    graph = written.model.graph
    del graph.input[len(graph.input) - len(written.weights) :]
    first = len(graph.initializer)
    graph.initializer.extend(described_tensor(name, array) for name, array in written.weights.items())
    return list(zip(graph.initializer[first:], written.weights.values(), strict=True))


def _with_inline_weights(written: ModelWriter) -> ModelProto:
    for tensor, array in _initializers(written):
        tensor.raw_data = array.tobytes()
    return written.model


def _checked_model(node: Module | Expr, params: Mapping[str, Any] | None) -> ModelWriter:
    if find_spec("onnx") is None:
        raise RelayTextError('exporting needs the onnx package: install relaytext with its extra, ".[onnx]"')
    import onnx

    from relaytext.export.writing import ModelWriter

    entry = entry_of(node)
    written = ModelWriter(*_traced(infer_types(node), params or {}))
    try:
        onnx.checker.check_model(written.model, full_check=True)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError) as error:
        name = re.search(r"node name: (.*?)\): ", str(error))
        culprit = written.origins.get(name[1] if name else "", entry)
        raise ExportError(
            [problem(culprit, f"ONNX's checker refuses this: {clip(str(error), 300)}")]
        ) from None
    return written


def _traced(node: Module | Expr, params: Mapping[str, Any]) -> tuple[Any, dict[Term, str]]:
    """The graph of a typed program, and names for its inputs and weights."""
    from relaytext.export.tracing import Tracer

    entry, tracer = entry_of(node), Tracer()
    if isinstance(node, Module) and not isinstance(entry, Function):
        raise ExportError([problem(entry, "@main is a TIR function")])
    graph, variables = tracer.builder.graph, parameters_of(entry)
    values: dict[Expr, Any] = {
        var: mapped(constant, value) for var, value in checked_inputs(node, variables, params).items()
    }
    for var in variables:
        if var not in values:
            values[var] = _input(var, type_of(var))
            graph.inputs += leaves_of(values[var])
        tracer.names |= _names(var.name_hint, values[var])
    _check_names([var for var in variables if var.name_hint not in params], graph.inputs, tracer.names)

    own = entry.params if isinstance(entry, Function) else ()
    body = entry.body if isinstance(entry, Function) else entry
    code = schedule(own, body, Globals(node if isinstance(node, Module) else None))
    try:
        result = tracer.result_of(
            Closure(code, *map(values.get, code.captured)), [values[var] for var in own]
        )
    except RelayValueError as error:
        raise ExportError([problem(entry, str(error))]) from None
    if tracer.problems:
        raise ExportError(problem(*pair) for pair in tracer.problems.items())
    graph.outputs = leaves_of(result)
    if not graph.outputs or not all(isinstance(each, Term) for each in graph.outputs):
        raise ExportError([problem(entry, "the result of an ONNX model must be one or more tensors")])
    return graph, tracer.names


def _input(var: Var, type_: Type | None) -> Any:
    from relaytext.export.writing import element_type

    if isinstance(type_, TupleType):
        return tuple(_input(var, field) for field in type_.fields)
    if not isinstance(type_, TensorType):
        found = f"has the type {shown(type_)}" if type_ else "has no type"
        raise ExportError(
            [problem(var, f"{named(var)} {found}, but the inputs of an ONNX model are tensors")]
        )
    try:
        element_type(type_.dtype)
    except RelayValueError as error:
        raise ExportError([problem(var, f"{named(var)}: {error}")]) from None
    return Term(type_)


def _names(name: str, value: Any) -> dict[Term, str]:
    """The fields of a tuple go by their numbers, as in ``x.0``."""
    if not isinstance(value, tuple):
        return {value: name}
    return {
        term: each for at, field in enumerate(value) for term, each in _names(f"{name}.{at}", field).items()
    }


def _check_names(variables: list[Var], inputs: list[Term], names: Mapping[Term, str]) -> None:
    seen: set[str] = set()
    for name in map(names.__getitem__, inputs):
        if name in seen:
            var = [var for var in variables if name.startswith(var.name_hint)][-1]
            raise ExportError([problem(var, f"two inputs would be named {clip(name)}")])
        seen.add(name)
