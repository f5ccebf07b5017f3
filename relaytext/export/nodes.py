"""ONNX's nodes as terms, so that a lowering can mix them with Relay's operators."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from typing import Any

from onnx import defs

from relaytext.ir import TensorType
from relaytext.op.expand.terms import Term, constant
from relaytext.op.sizes import Refusal

#: Most runtimes and importers read this one right. Only bitwise operators and a few scatters need the next.
OPSET = 17

#: The nodes that take their inputs as they are, since they only move elements or are made for bytes.
_MOVES = frozenset({
    "Cast", "Concat", "ConvInteger", "DequantizeLinear", "Expand", "Gather", "GatherElements", "GatherND",
    "Identity", "MatMulInteger", "Reshape", "Shape", "Slice", "Split", "Squeeze", "Transpose", "Unsqueeze",
})  # fmt: skip
#: Runtimes have few kernels for these dtypes, so a node computes in a wider one that holds all their values.
_WIDER = {
    "bfloat16": "float32",
    "bool": "int32",
    "int8": "int32",
    "uint8": "int32",
    "int16": "int32",
    "uint16": "int32",
    "uint32": "int64",
}
_TAKE_BOOLS = frozenset({"And", "Equal", "NonZero", "Not", "Or", "Xor"})
_ONNX_DTYPES = {"float32": "float", "float64": "double"}


class Subgraph:
    """The nodes of the model's own graph, of a branch or of the body of a loop."""

    def __init__(self, parent: Subgraph | None = None) -> None:
        self.depth: int = parent.depth + 1 if parent else 0
        self.nodes: list[OnnxNode] = []
        self.inputs: list[Term] = []
        self.outputs: list[Term] = []


class OnnxNode:
    """One node. An input that is left out is None, and an attribute may be a ``Subgraph``."""

    __slots__ = ("op", "inputs", "attrs", "outputs", "opset", "origin")

    def __init__(
        self, op: str, types: Sequence[TensorType], inputs: Sequence[Term | None], attrs: dict[str, Any]
    ) -> None:
        self.op, self.inputs, self.attrs = op, inputs, attrs
        self.outputs = [NodeOutput(type_, self) for type_ in types]
        is_newer = op.startswith("Bitwise") or attrs.get("reduction") in ("min", "max")
        self.opset = OPSET + 1 if is_newer else OPSET
        #: The expression that it comes from, once it is in a graph.
        self.origin: Any = None

    @property
    def subgraphs(self) -> list[Subgraph]:
        return [value for value in self.attrs.values() if isinstance(value, Subgraph)]


class NodeOutput(Term):
    """A result of a node. Until that is in a graph, its ``args`` are the node's inputs."""

    __slots__ = ("node",)

    def __init__(self, type_: TensorType, node: OnnxNode) -> None:
        super().__init__(type_, args=[each for each in node.inputs if each is not None])
        self.node = node


def node(op: str, result: TensorType, *inputs: Any, **attrs: Any) -> Term:
    """A node with one result. An input is a term, None, or a list of integers, which is an int64 constant."""
    return nodes(op, [result], *inputs, **attrs)[0]


def nodes(op: str, results: Sequence[TensorType], *inputs: Any, **attrs: Any) -> list[Term]:
    """The same with several results. If ONNX has no such node for these dtypes, it raises a ``Refusal``."""
    given = [each if each is None or isinstance(each, Term) else constant(each, "int64") for each in inputs]
    schema, types = _schema(op), list(results)
    for at, term in enumerate(given):
        if term is None:
            continue
        formal = schema.inputs[min(at, len(schema.inputs) - 1)]
        if _needs_widening(op, formal.name, term.dtype):
            term = given[at] = term.astype(_WIDER[term.dtype])
            for place, output in enumerate(schema.outputs[: len(types)]):
                if output.type_str == formal.type_str:
                    types[place] = TensorType.make(types[place].shape, term.dtype)
        if f"tensor({_ONNX_DTYPES.get(term.dtype, term.dtype)})" not in formal.types:
            raise Refusal(f"ONNX has no {op} for {inputs[at].dtype}")
    made = OnnxNode(op, types, given, attrs).outputs
    return [output.astype(result.dtype) for output, result in zip(made, results, strict=True)]


def fenced(term: Term) -> Term:
    """The same value, behind a node that keeps onnxruntime from fusing what makes it with what uses it."""
    return term if term.value is not None else node("Max", term.type, term)


def _needs_widening(op: str, input_name: str, dtype: str) -> bool:
    if op in _MOVES or dtype not in _WIDER:
        return False
    if dtype == "bool":
        return op not in _TAKE_BOOLS and input_name != "condition"
    return not (op in ("Clip", "MaxPool") and dtype in ("int8", "uint8"))


@cache
def _schema(op: str) -> Any:
    return defs.get_schema(op, OPSET + 1 if op.startswith("Bitwise") else OPSET)
