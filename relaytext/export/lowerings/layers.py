"""Matrix products, softmaxes and norms."""

from __future__ import annotations

from string import ascii_lowercase

from relaytext.export.lowerings import COMMON_FLOATS, lowering
from relaytext.export.nodes import fenced, node
from relaytext.ir import TensorType
from relaytext.ir.dtypes import int_range
from relaytext.op.expand.terms import Term, apply, constant
from relaytext.op.read.products import equation, labelled, matrix_product
from relaytext.op.site import Site
from relaytext.op.sizes import Refusal


def as_unsigned(data: Term, zero_point: Term | None) -> tuple[Term, Term] | None:
    """Bytes and their one constant zero point, as uint8. Only then are onnxruntime's products exact."""
    points = [0] if zero_point is None else zero_point.known()
    if data.dtype not in ("int8", "uint8") or points is None:
        return None
    distinct = set(constant(points).constant("zero point").ravel().tolist())
    if len(distinct) != 1 or (point := distinct.pop()) not in int_range(data.dtype):
        return None
    if data.dtype == "int8":
        data, point = (data.astype("int32") + 128).astype("uint8"), point + 128
    return data, constant(point, "uint8")


def _swapped(data: Term, is_transposed: bool) -> Term:
    return data.move_axis(-1, -2) if is_transposed else data


@lowering("nn.batch_matmul nn.dense nn.matmul qnn.batch_matmul qnn.dense")
def multiplied(call: Site, data: Term, weight: Term, *parameters: Term) -> Term | None:
    transposes_data, transposes_weight, *_ = matrix_product(call)
    zero_point, of_weight = parameters[:2] or (None, None)
    if (
        call.made.dtype == "int32"
        and (a := as_unsigned(data, zero_point))
        and (b := as_unsigned(weight, of_weight))
    ):
        operands = _swapped(a[0], transposes_data), _swapped(b[0], transposes_weight)
        return node("MatMulInteger", call.made, *operands, a[1], b[1])
    if parameters:
        return None
    data, weight = data.astype(call.made.dtype), weight.astype(call.made.dtype)
    if data.rank == 2 and data.is_float:
        return node(
            "Gemm", call.made, data, weight, transA=int(transposes_data), transB=int(transposes_weight)
        )
    operands = _swapped(data, transposes_data), _swapped(weight, transposes_weight)
    if data.dtype == "float64":  # onnxruntime 1.23 cannot run it once a transpose or a scale is fused in
        return fenced(node("MatMul", call.made, *map(fenced, operands)))
    return node("MatMul", call.made, *operands)


@lowering("einsum")
def einsum(call: Site, operands: tuple[Term, ...]) -> Term:
    """Every axis gets a small letter and its full size, since runtimes differ on dots and on broadcasting."""
    found = equation(call)
    if sum(map(len, found.sizes.values())) > len(ascii_lowercase):
        raise Refusal(f"ONNX's Einsum has only {len(ascii_lowercase)} labels")
    unused = iter(ascii_lowercase)
    letters = {label: "".join(next(unused) for _ in sizes) for label, sizes in found.sizes.items()}
    full = {
        each: size for label in letters for each, size in zip(letters[label], found.sizes[label], strict=True)
    }
    terms, inputs = [], []
    for term, operand in zip(found.terms, operands, strict=True):
        parts = labelled(term, operand.type)
        own = "".join(letters[label][len(letters[label]) - len(parts[label]) :] for label in term)
        # An axis of size 1 that is broadcast can just as well be left out.
        dropped = [axis for axis, each in enumerate(own) if operand.shape[axis] == 1 and full[each] != 1]
        terms.append("".join(each for axis, each in enumerate(own) if axis not in dropped))
        operand = operand.astype("int64") if operand.dtype == "uint64" else operand.widened()
        inputs.append(apply("squeeze", operand, axis=dropped))
    text = f"{','.join(terms)}->{''.join(letters[label] for label in found.output)}"
    return node("Einsum", TensorType(call.made.shape, inputs[0].dtype), *inputs, equation=text)


@lowering("nn.fast_softmax nn.log_softmax nn.softmax")
def softmax(call: Site, data: Term) -> Term:
    return node("LogSoftmax" if "log" in call.name else "Softmax", call.made, data, axis=call.axis())


def _is_plain_norm(call: Site, data: Term, axis: int) -> bool:
    return data.dtype in COMMON_FLOATS and call.axis() == axis and call.flag("scale") and call.flag("center")


@lowering("nn.batch_norm")
def batch_norm(call: Site, data: Term, *vectors: Term) -> tuple[Term, ...] | None:
    if not _is_plain_norm(call, data, 1):
        return None
    epsilon = float(call.number("epsilon"))
    return node("BatchNormalization", data.type, data, *vectors, epsilon=epsilon), *vectors[2:]


@lowering("nn.layer_norm")
def layer_norm(call: Site, data: Term, gamma: Term, beta: Term) -> Term | None:
    if not _is_plain_norm(
        call, data, data.rank - 1
    ):  # ONNX takes in all the axes after the one that is named
        return None
    if data.shape[-1] == 1:  # which onnxruntime refuses
        return None
    return node("LayerNormalization", call.made, data, gamma, beta, epsilon=float(call.number("epsilon")))


@lowering("nn.instance_norm")
def instance_norm(call: Site, data: Term, gamma: Term, beta: Term) -> Term | None:
    if not _is_plain_norm(call, data, 1):
        return None
    return node("InstanceNormalization", call.made, data, gamma, beta, epsilon=float(call.number("epsilon")))


@lowering("nn.lrn")
def lrn(call: Site, data: Term) -> Term | None:
    attrs = {name: float(call.number(name)) for name in ("alpha", "beta", "bias")}
    is_usual = (data.dtype, data.rank, call.axis()) == ("float32", 4, 1) and min(attrs.values()) > 0
    if not is_usual or call.integer("size") % 2 == 0:
        return None
    return node("LRN", call.made, data, size=call.integer("size"), **attrs)


@lowering("qnn.dequantize")
def dequantize(call: Site, data: Term, scale: Term, zero_point: Term) -> Term | None:
    point = zero_point.known()
    if data.dtype not in ("int8", "uint8") or call.made.dtype != "float32" or scale.rank or zero_point.rank:
        return None
    if point is None or point.item() not in int_range(data.dtype):
        return None
    return node("DequantizeLinear", call.made, data, scale, zero_point.astype(data.dtype))
