"""The types of a program, and what the reducer can put in place of a value of some type."""

from __future__ import annotations

from collections.abc import Sequence

from relaytext import ir
from relaytext.analysis.devices.annotations import operator_name
from relaytext.analysis.types import inference
from relaytext.ir import Expr, TensorType, TupleType, Type

#: Operators whose result has the type of their first argument.
_KEEP_TYPE = frozenset({
    "abs", "ceil", "clip", "copy", "cos", "erf", "exp", "floor", "log", "negative", "round", "rsqrt",
    "sigmoid", "sign", "sin", "sqrt", "tanh", "nn.relu", "nn.leaky_relu", "nn.prelu", "nn.bias_add",
    "nn.softmax", "nn.log_softmax", "nn.layer_norm", "nn.instance_norm", "nn.group_norm", "nn.lrn",
    "on_device", "device_copy", "annotation.stop_fusion",
})  # fmt: skip
#: The same for the first field of the result.
_KEEP_TYPE_IN_FIELD = frozenset({"nn.batch_norm", "nn.dropout"})


def alike(node: Expr) -> Sequence[Expr]:
    """The expressions just below a node that have its type, whatever that is."""
    if isinstance(node, ir.Call):
        return node.args[:1] if operator_name(node) in _KEEP_TYPE else ()
    if isinstance(node, ir.TupleGetItem):
        whole = node.tuple_value
        if isinstance(whole, ir.Call) and operator_name(whole) in _KEEP_TYPE_IN_FIELD and node.index == 0:
            return whole.args[:1]
        return whole.fields[node.index : node.index + 1] if isinstance(whole, ir.Tuple) else ()
    if isinstance(node, ir.Match):
        return [clause.rhs for clause in node.clauses]
    return (node.true_branch, node.false_branch) if isinstance(node, ir.If) else ()


def known_types(module: ir.Module) -> dict[Expr, Type]:
    return {node: type_ for node, type_ in inference(module).types.items() if type_}


def tuple_type(fields: Sequence[Type]) -> TupleType | None:
    """None if it would be too deep or too large to build."""
    try:
        return TupleType(fields)
    except ValueError:
        return None


def suits_a_parameter(type_: Type) -> bool:
    """Whether it is the type of data, and TVM's parser reads it as we print it."""
    if isinstance(type_, TensorType):
        return bool(type_.shape) or type_.dtype.startswith(("int", "uint", "float", "bool"))
    is_data = isinstance(type_, (TupleType, ir.TypeCall, ir.GlobalTypeVar))
    return is_data and all(map(suits_a_parameter, type_.parts()))


def zeros(type_: Type) -> Expr | None:
    """An expression of this type that needs nothing else, if there is one."""
    if isinstance(type_, TupleType):
        fields = list(filter(None, map(zeros, type_.fields)))
        return ir.Tuple(fields) if len(fields) == len(type_.fields) else None
    if not isinstance(type_, TensorType) or not all(isinstance(dim, int) for dim in type_.shape):
        return None
    if not type_.shape and type_.dtype in ("float32", "int32", "bool"):
        return ir.const(0, type_.dtype)
    return ir.Call(
        ir.Op("zeros"), (), ir.Attrs({"shape": type_.shape, "dtype": type_.dtype}), checked_type=type_
    )
