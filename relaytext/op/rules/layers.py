"""Matrix products, operators with a parameter for each channel, losses and transforms of signals."""

from __future__ import annotations

from relaytext.ir import TensorType, TupleType
from relaytext.ir.short import shown
from relaytext.op.read.products import equation, matrix_product
from relaytext.op.rules import rule
from relaytext.op.rules.elementwise import check_same_shape
from relaytext.op.site import Site, same_dtype
from relaytext.op.sizes import (
    Refusal,
    divided,
    floor_divided,
    plus,
    replaced,
    tensor,
)

# Matrix products


@rule("nn.dense nn.matmul nn.batch_matmul")
def multiplied(call: Site) -> TensorType:
    return tensor(matrix_product(call).shape, call.dtype("out_dtype", call.tensor("data").dtype))


@rule("einsum")
def einsum(call: Site) -> TensorType:
    found = equation(call)
    shape = [size for label in found.output for size in found.sizes[label]]
    return tensor(shape, same_dtype(*call.tensors("data")))


# A parameter for each channel


@rule("nn.bias_add nn.layer_norm nn.prelu")
def per_channel(call: Site) -> TensorType:
    data = call.tensor("data")
    channels = data.shape[call.axis("axis", data)]
    for role, given in zip(call.roles, call.args, strict=True):
        fits = isinstance(given, TensorType) and given.shape == (channels,) and given.dtype == data.dtype
        if role != "data" and not fits:
            call.expect(role, tensor((channels,), data.dtype))
    return data


@rule("nn.instance_norm")
def instance_norm(call: Site) -> TensorType:
    call.at_least("data", 3)
    return per_channel(call)


@rule("nn.group_norm")
def group_norm(call: Site) -> TensorType:
    data = per_channel(call)
    divided(data.shape[call.axis("axis", data)], call.integer("num_groups", least=1), "num_groups")
    return data


@rule("nn.batch_norm")
def batch_norm(call: Site) -> TupleType:
    data = per_channel(call)
    vector = tensor((data.shape[call.axis("axis", data)],), data.dtype)
    return TupleType((data, vector, vector))


# Losses


@rule("nn.cross_entropy nn.cross_entropy_with_logits")
def cross_entropy(call: Site) -> TensorType:
    predictions, targets = call.tensor("predictions", 2), call.tensor("targets", 2)
    check_same_shape(predictions, targets)
    return tensor((), same_dtype(predictions, targets))


@rule("nn.nll_loss")
def nll_loss(call: Site) -> TensorType:
    predictions, targets = call.at_least("predictions", 1), call.integers("targets")
    axis = min(1, len(predictions.shape) - 1)
    call.expect("targets", tensor(replaced(predictions.shape, axis), targets.dtype))
    call.expect("weights", tensor((predictions.shape[axis],), predictions.dtype))
    is_reduced = call.text("reduction") != "none"
    return tensor(() if is_reduced else targets.shape, predictions.dtype)


# Signals


@rule("dft")
def dft(call: Site) -> TupleType:
    real, imaginary = call.at_least("real_part", 1), call.tensor("imaginary_part")
    same_dtype(real, imaginary)
    check_same_shape(real, imaginary)
    return TupleType((real, imaginary))


@rule("stft")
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
