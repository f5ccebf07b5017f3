"""From a traced graph to ONNX's protobuf messages."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from typing import Any

import onnx
from onnx import helper

from relaytext import __version__
from relaytext.export.nodes import OPSET, NodeOutput, OnnxNode, Subgraph
from relaytext.ir import Call, Expr, Opaque
from relaytext.ir.order import post_order
from relaytext.ir.short import shown_size
from relaytext.ir.types import Dim
from relaytext.op.arrays import Array, dtype_named
from relaytext.op.expand.terms import Term, constant
from relaytext.op.sizes import Refusal, symbol

#: A constant with more elements is a weight. Smaller ones may be shapes, which the checker must see.
_LARGEST_SHAPE = 256
_AXES_BECOME_INPUTS = frozenset({"ReduceMax", "ReduceMean", "ReduceMin", "ReduceProd"})


def element_type(dtype: str) -> int:
    if dtype.endswith("float8"):
        raise Refusal(f"ONNX has no {dtype} at opset {OPSET}")
    if dtype == "bfloat16":
        return int(onnx.TensorProto.BFLOAT16)
    return int(helper.np_dtype_to_tensor_dtype(dtype_named(dtype)))


class _Names:
    """Gives each name out once."""

    def __init__(self) -> None:
        self._taken: set[str] = set()
        self._counts: Counter[str] = Counter()

    def fresh(self, wanted: str) -> str:
        name = wanted = wanted.encode(errors="replace").decode() or "_"
        while name in self._taken:
            self._counts[wanted] += 1
            name = f"{wanted}_{self._counts[wanted]}"
        self._taken.add(name)
        return name


class ModelWriter:
    """Makes the ``model`` of a graph. Its ``weights`` are inputs at first, so that it is quick to check."""

    def __init__(self, graph: Subgraph, hints: Mapping[Term, str]) -> None:
        self.weights: dict[str, Array] = {}
        #: The expression that each node comes from, by the node's name.
        self.origins: dict[str, Expr] = {}
        self._hints, self._initializers = hints, list[onnx.TensorProto]()
        self._values, self._nodes, self._sizes = _Names(), _Names(), _Names()
        self._names = {term: self._values.fresh(hints[term]) for term in graph.inputs}
        self._small: dict[object, str] = {}
        self._symbols: dict[object, str] = {}
        self._live = set(post_order(_makers(graph.outputs), _needed_by))
        self._opset = max([OPSET, *(node.opset for node in self._live)])
        self._node_counts = Counter(node.origin for node in self._live)

        proto = self._graph(graph, "main", "output")
        proto.initializer.extend(self._initializers)
        proto.input.extend(self._declared(name, constant(array)) for name, array in self.weights.items())
        self.model = helper.make_model_gen_version(
            proto,
            opset_imports=[helper.make_opsetid("", self._opset)],
            producer_name="relaytext",
            producer_version=__version__,
        )

    def _graph(self, graph: Subgraph, name: str, output_name: str) -> onnx.GraphProto:
        for term in graph.inputs:
            if term not in self._names:
                self._names[term] = self._values.fresh(f"{name}/input")
        nodes = [node for node in graph.nodes if node in self._live]
        own = set(nodes)
        results, copies = [], []
        for at, term in enumerate(graph.outputs):
            results.append(self._values.fresh(f"{output_name}_{at}" if graph.outputs[1:] else output_name))
            if isinstance(term, NodeOutput) and term.node in own and term not in self._names:
                self._names[term] = results[-1]
            else:  # a graph can give only what its own nodes make, and each value once
                copies.append((term, results[-1]))
        protos = [self._node(node) for node in nodes]
        for term, result in copies:
            protos.append(
                helper.make_node("Identity", [self._name(term)], [result], self._nodes.fresh(result))
            )
        inputs = [self._declared(self._names[term], term) for term in graph.inputs]
        return helper.make_graph(protos, name, inputs, list(map(self._declared, results, graph.outputs)))

    def _node(self, node: OnnxNode) -> onnx.NodeProto:
        name = self._nodes.fresh(self._label(node))
        self.origins[name] = node.origin
        inputs, attrs = list(node.inputs), dict(node.attrs)
        if self._opset > OPSET and node.op in _AXES_BECOME_INPUTS:
            inputs.append(constant(attrs.pop("axes"), "int64"))
        given = ["" if term is None else self._name(term) for term in inputs]
        for key, value in attrs.items():
            if isinstance(value, Subgraph):
                attrs[key] = self._graph(value, f"{name}/{key}", f"{name}/{key}/output")
        for at, output in enumerate(node.outputs):
            if output not in self._names:
                self._names[output] = self._values.fresh(f"{name}:{at}")
        return helper.make_node(node.op, given, [self._names[each] for each in node.outputs], name, **attrs)

    def _label(self, node: OnnxNode) -> str:
        """The span of its call, or else the operator. The node's kind tells several nodes of a call apart."""
        origin = node.origin
        label = origin.span.source_name if origin.span else None
        if not label and isinstance(origin, Call):
            label = origin.op_name
        if not label:
            return node.op
        return label if self._node_counts[origin] == 1 else f"{label}/{node.op}"

    def _name(self, term: Term) -> str:
        if term not in self._names:
            assert term.value is not None
            self._names[term] = self._constant(term.value, self._hints.get(term), term.dtype)
        return self._names[term]

    def _constant(self, array: Array, hint: str | None, dtype: str) -> str:
        if array.size > _LARGEST_SHAPE:
            name = self._values.fresh(hint or "weight")
            self.weights[name] = array
            return name
        key = dtype, array.shape, array.tobytes(), hint if array.ndim else None
        if key not in self._small:
            name = self._small[key] = self._values.fresh(hint or "constant")
            self._initializers.append(described_tensor(name, array))
            self._initializers[-1].raw_data = key[2]
        return self._small[key]

    def _declared(self, name: str, term: Term) -> onnx.ValueInfoProto:
        sizes = [self._size(size, f"{name}_size_{axis}") for axis, size in enumerate(term.shape)]
        return helper.make_tensor_value_info(name, element_type(term.dtype), sizes)

    def _size(self, size: Dim, otherwise: str) -> Any:
        """Two sizes of one name are taken to be equal, so only a symbol's name is given out twice."""
        if isinstance(size, int):
            return int(size)
        if not (isinstance(size, Opaque) and symbol(size)):
            return self._sizes.fresh(otherwise)
        if symbol(size) not in self._symbols:
            self._symbols[symbol(size)] = self._sizes.fresh(shown_size(size))
        return self._symbols[symbol(size)]


def described_tensor(name: str, array: Array) -> onnx.TensorProto:
    """An initializer that still lacks its data."""
    return onnx.TensorProto(name=name, dims=array.shape, data_type=element_type(constant(array).dtype))


def _makers(terms: Any) -> list[OnnxNode]:
    return [term.node for term in terms if isinstance(term, NodeOutput)]


def _needed_by(node: OnnxNode) -> list[OnnxNode]:
    return _makers([*node.inputs, *(term for graph in node.subgraphs for term in graph.outputs)])
