"""Matrix products, operators with a parameter for each channel, losses and transforms of signals."""

from __future__ import annotations

import re
from contextlib import suppress

from relaytext.ir import TensorType, TupleType
from relaytext.ir.short import shown, shown_size
from relaytext.ir.types import Dim
from relaytext.op.rules import rule
from relaytext.op.rules.elementwise import check_same_shape
from relaytext.op.site import Site, same_dtype
from relaytext.op.sizes import (
    Refusal,
    Shape,
    best_known,
    broadcast,
    differ,
    divided,
    floor_divided,
    plus,
    replaced,
    shapes_differ,
    tensor,
    types_differ,
)
from relaytext.wording import clip

# Matrix products


def check_inner(call: Site, given: Dim, taken: Dim) -> None:
    if differ(given, taken):
        has = f"the data {shown(call.type('data'))} has {shown_size(given)} features"
        raise Refusal(f"{has}, but the weight {shown(call.type('weight'))} takes {shown_size(taken)}")


def checked_units(call: Site, found: Dim) -> Dim:
    """The number of units, given what the weight has."""
    units = call.maybe_size("units")
    if units is not None and differ(units, found):
        weight = shown(call.type("weight"))
        raise Refusal(f"units is {shown_size(units)}, but the weight {weight} has {shown_size(found)}")
    return found if units is None else units


def _product(call: Site, outer: Shape, inner: Dim, is_transposed: bool) -> TensorType:
    dtype, units = call.tensor("data").dtype, call.maybe_size("units")
    if units is not None and not call.is_known("weight"):
        call.expect("weight", tensor((units, inner) if is_transposed else (inner, units), dtype))
    else:
        rows, columns = call.tensor("weight", 2).shape
        check_inner(call, inner, columns if is_transposed else rows)
        units = checked_units(call, rows if is_transposed else columns)
    return tensor((*outer, units), call.dtype("out_dtype", dtype))


@rule("nn.dense", "data weight")
def dense(call: Site) -> TensorType:
    shape = call.at_least("data", 1).shape
    return _product(call, shape[:-1], shape[-1], is_transposed=True)


@rule("nn.matmul", "data weight")
def matmul(call: Site) -> TensorType:
    if call.flag("transpose_a"):
        *batch, inner, rows = call.at_least("data", 2).shape
        return _product(call, (*batch, rows), inner, call.flag("transpose_b"))
    shape = call.at_least("data", 1).shape
    return _product(call, shape[:-1], shape[-1], call.flag("transpose_b"))


def _batched_product(call: Site, transpose_b: bool) -> TensorType:
    data, weight = call.tensor("data", 3), call.tensor("weight", 3)
    rows, given = data.shape[:0:-1] if call.flag("transpose_a") else data.shape[1:]
    taken, columns = weight.shape[:0:-1] if transpose_b else weight.shape[1:]
    check_inner(call, given, taken)
    if differ(data.shape[0], weight.shape[0]) and 1 not in (data.shape[0], weight.shape[0]):
        raise Refusal(f"{shown(data)} and {shown(weight)} must have the same batch size, or one must have 1")
    batch = weight.shape[0] if data.shape[0] == 1 else data.shape[0]
    if weight.shape[0] != 1:
        batch = best_known(batch, weight.shape[0])
    return tensor((batch, rows, columns), call.dtype("out_dtype", data.dtype))


@rule("nn.batch_matmul", "data weight")
def batch_matmul(call: Site) -> TensorType:
    if "transpose_b" not in call.attrs and "transpose_a" not in call.attrs and (recorded := call.recorded()):
        # Before TVM 0.8 the second operand was always transposed, and no attribute said so.
        with suppress(Refusal):
            if not types_differ(older := _batched_product(call, transpose_b=True), recorded):
                return older
    return _batched_product(call, call.flag("transpose_b"))


_TERM = r"[A-Za-z]*(?:\.\.\.[A-Za-z]*)?"


@rule("einsum")
def einsum(call: Site) -> TensorType:
    operands, equation = call.tensors("data"), call.text("equation").replace(" ", "")
    if not re.fullmatch(rf"{_TERM}(?:,{_TERM})*(?:->{_TERM})?", equation):
        call.wrong("equation", 'of the form "ij,jk->ik"')
    inputs, arrow, output = equation.replace("...", ".").partition("->")
    terms = inputs.split(",")
    if len(terms) != len(operands):
        raise Refusal(f"the equation has {len(terms)} operands, but the call has {len(operands)}")
    sizes: dict[str, Shape] = {".": ()}
    for term, operand in zip(terms, operands, strict=True):
        for label, part in _labelled(term, operand).items():
            sizes[label] = broadcast(sizes.get(label, ()), part)
    if not arrow:
        output = "." + "".join(sorted(label for label in sizes if label != "." and inputs.count(label) == 1))
    if len(set(output)) < len(output) or not sizes.keys() >= set(output):
        raise Refusal("each label of the result must be a label of an operand, and can be given only once")
    return tensor([size for label in output for size in sizes[label]], same_dtype(*operands))


def _labelled(term: str, operand: TensorType) -> dict[str, Shape]:
    """The sizes that each label stands for. A dot stands for any number of them."""
    spare = len(operand.shape) - len(term.replace(".", ""))
    if spare < 0 or (spare and "." not in term):
        raise Refusal(f'"{clip(term.replace(".", "..."))}" does not label the axes of {shown(operand)}')
    parts: dict[str, Shape] = {}
    at = 0
    for label in term:
        part = operand.shape[at : at + (spare if label == "." else 1)]
        if shapes_differ(parts.setdefault(label, part), part):
            raise Refusal(f"the axes of {shown(operand)} that are labelled {label} must have the same size")
        at += len(part)
    return parts


# A parameter for each channel


@rule("nn.bias_add", "data bias")
@rule("nn.prelu", "data alpha")
@rule("nn.layer_norm", "data gamma beta")
def per_channel(call: Site) -> TensorType:
    data = call.tensor("data")
    channels = data.shape[call.axis("axis", data)]
    for role, given in zip(call.roles, call.args, strict=True):
        fits = isinstance(given, TensorType) and given.shape == (channels,) and given.dtype == data.dtype
        if role != "data" and not fits:
            call.expect(role, tensor((channels,), data.dtype))
    return data


@rule("nn.instance_norm", "data gamma beta")
def instance_norm(call: Site) -> TensorType:
    call.at_least("data", 3)
    return per_channel(call)


@rule("nn.group_norm", "data gamma beta")
def group_norm(call: Site) -> TensorType:
    data = per_channel(call)
    divided(data.shape[call.axis("axis", data)], call.integer("num_groups", least=1), "num_groups")
    return data


@rule("nn.batch_norm", "data gamma beta moving_mean moving_var")
def batch_norm(call: Site) -> TupleType:
    data = per_channel(call)
    vector = tensor((data.shape[call.axis("axis", data)],), data.dtype)
    return TupleType((data, vector, vector))


# Losses


@rule("nn.cross_entropy nn.cross_entropy_with_logits", "predictions targets")
def cross_entropy(call: Site) -> TensorType:
    predictions, targets = call.tensor("predictions", 2), call.tensor("targets", 2)
    check_same_shape(predictions, targets)
    return tensor((), same_dtype(predictions, targets))


@rule("nn.nll_loss", "predictions targets weights")
def nll_loss(call: Site) -> TensorType:
    predictions, targets = call.at_least("predictions", 1), call.integers("targets")
    axis = min(1, len(predictions.shape) - 1)
    call.expect("targets", tensor(replaced(predictions.shape, axis), targets.dtype))
    call.expect("weights", tensor((predictions.shape[axis],), predictions.dtype))
    is_reduced = call.text("reduction", "mean", "sum", "none") != "none"
    return tensor(() if is_reduced else targets.shape, predictions.dtype)


# Signals


@rule("dft", "real_part imaginary_part")
def dft(call: Site) -> TupleType:
    real, imaginary = call.at_least("real_part", 1), call.tensor("imaginary_part")
    same_dtype(real, imaginary)
    check_same_shape(real, imaginary)
    return TupleType((real, imaginary))


@rule("stft", "data window")
def stft(call: Site) -> TensorType:
    data = call.tensor("data")
    same_dtype(data, call.tensor("window", 1))
    if len(data.shape) not in (1, 2):
        call.misfit("data", "a signal or a batch of signals")
    *batch, length = data.shape
    width, hop = call.integer("n_fft", least=1), call.integer("hop_length", least=1)
    if isinstance(length, int) and width > length:
        raise Refusal(f"the window of {width} is larger than the signal {shown(data)}")
    frames = plus(floor_divided(plus(length, -width), hop), 1)
    return tensor((*batch, width // 2 + 1 if call.flag("onesided") else width, frames, 2), data.dtype)
