"""The types that a program states, and those that follow from them without type inference."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from relaytext import ir
from relaytext.analysis.devices.annotations import operator_name
from relaytext.ir import Expr, TensorType, TupleType, Type, type_of

#: Operators whose result has the type of their first argument.
_KEEP_TYPE = frozenset({
    "abs", "ceil", "clip", "copy", "cos", "erf", "exp", "floor", "log", "negative", "round", "rsqrt",
    "sigmoid", "sign", "sin", "sqrt", "tanh", "nn.relu", "nn.leaky_relu", "nn.prelu", "nn.bias_add",
    "nn.softmax", "nn.log_softmax", "nn.layer_norm", "nn.instance_norm", "nn.group_norm", "nn.lrn",
    "on_device", "device_copy", "annotation.stop_fusion",
})  # fmt: skip
#: The same for the first field of the result.
_KEEP_TYPE_IN_FIELD = frozenset({"nn.batch_norm", "nn.dropout"})
_BROADCAST = frozenset({"add", "subtract", "multiply", "divide", "maximum", "minimum", "power"})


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


def known_types(module: ir.Module, order: Sequence[Expr]) -> dict[Expr, Type]:
    """``order`` has the module's nodes, children first."""
    variables = {node.value: node.var for node in order if isinstance(node, ir.Let)}
    stated: dict[Expr, Type | None] = {value: type_of(var) for value, var in variables.items()}
    stated |= {node.body: node.ret_type for node in order if isinstance(node, ir.Function) and node.ret_type}
    types: dict[Expr, Type] = {}
    for node in order:
        if found := type_of(node) or stated.get(node) or _implied(node, types, module):
            types[node] = found
            if node in variables:
                types.setdefault(variables[node], found)
    return types


def _implied(node: Expr, types: Mapping[Expr, Type], module: ir.Module) -> Type | None:
    if isinstance(node, ir.Let):
        return types.get(node.body)
    if isinstance(node, ir.Tuple):
        known = all(field in types for field in node.fields)
        return tuple_type([types[field] for field in node.fields]) if known else None
    if isinstance(node, ir.TupleGetItem) and isinstance(whole := types.get(node.tuple_value), TupleType):
        return whole.fields[node.index] if node.index < len(whole.fields) else None
    if isinstance(node, ir.Call) and operator_name(node) in _BROADCAST and len(node.args) == 2:
        a, b = map(types.get, node.args)
        if isinstance(a, TensorType) and isinstance(b, TensorType):
            return a if a == b or not b.shape else None if a.shape else b
    if isinstance(node, ir.Call):
        is_global = isinstance(node.op, ir.GlobalVar)
        callee = module.functions.get(repr(node.op)[1:]) if is_global else types.get(node.op, node.op)
        if isinstance(callee, (ir.Function, ir.FuncType)):
            return None if callee.type_params else callee.ret_type
    return next(filter(None, map(types.get, alike(node))), None)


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
