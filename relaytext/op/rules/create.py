"""Operators that make a tensor from sizes, from a scalar or from a random key."""

from __future__ import annotations

import math

from relaytext.ir import Constant, MetaRef, Opaque, OpaqueExpr, Tensor, TensorType, TupleType
from relaytext.ir.tensor import FORMATS
from relaytext.ir.types import Dim
from relaytext.op.rules import rule
from relaytext.op.site import NoRule, Site, axis_within, is_float
from relaytext.op.sizes import ANY, Refusal, repeated, tensor

_KEY = tensor((10,), "uint64")


@rule("ones zeros", "")
def filled(call: Site) -> TensorType:
    return tensor(call.sizes("shape"), call.dtype())


@rule("full", "fill_value")
def full(call: Site) -> TensorType:
    return tensor(call.sizes("shape"), call.dtype("dtype", call.tensor("fill_value", 0).dtype))


@rule("full_like", "data fill_value", alike="data fill_value")
def full_like(call: Site) -> TensorType:
    call.tensor("fill_value", 0)
    return call.tensor("data")


@rule("dyn.ones dyn.zeros", "shape")
def dyn_filled(call: Site) -> TensorType:
    return tensor(repeated(ANY, call.length("shape")), call.dtype())


@rule("dyn.full", "fill_value shape")
def dyn_full(call: Site) -> TensorType:
    dtype = call.dtype("dtype", call.tensor("fill_value", 0).dtype)
    return tensor(repeated(ANY, call.length("shape")), dtype)


@rule("arange", "start stop step", alike="start stop step")
def arange(call: Site) -> TensorType:
    dtype = call.dtype()
    for role in call.roles:
        call.expect(role, tensor((), dtype))
    start, stop, step = (_bound(call, role) for role in call.roles)
    if step == 0:
        raise Refusal("the step must not be 0")
    if start is None or stop is None or step is None:
        return tensor((ANY,), dtype)
    count = (stop - start) / step
    if not math.isfinite(count):
        raise Refusal("the start, the stop and the step must be finite")
    return tensor([max(math.ceil(count), 0)], dtype)


def _bound(call: Site, name: str) -> float | None:
    """TVM reads the bounds of a range from attributes, which repeat the arguments."""
    value = call.value(name)
    data = (
        value.data if isinstance(value, Constant) else value.node if isinstance(value, OpaqueExpr) else value
    )
    if isinstance(data, MetaRef) and data.type_key == "relay.Constant":
        argument = call.expr(name)
        data = argument.data if isinstance(argument, Constant) else data
    if isinstance(data, Tensor) and not data.shape and data.dtype in FORMATS:
        return data.item()
    if isinstance(data, Tensor) or (
        isinstance(data, (MetaRef, Opaque)) and data.type_key == "relay.Constant"
    ):
        raise NoRule
    return None


@rule("shape_of vm.shape_of")
def shape_of(call: Site) -> TensorType:
    rank, dtype = len(call.tensor("data").shape), call.dtype("dtype", "int32")
    if rank:
        return tensor((rank,), dtype)
    # TVM types the shape of a scalar as a scalar, and the calls after it depend on that.
    empty = tensor((0,), dtype)
    return empty if call.recorded() == empty else tensor((), dtype)


@rule("ndarray_size")
def ndarray_size(call: Site) -> TensorType:
    call.tensor("data")
    return tensor((), call.dtype("dtype", "int32"))


def _one_hot(call: Site, depth: Dim) -> TensorType:
    shape = call.integers("indices").shape
    on_value = call.tensor("on_value", 0)
    call.tensor("off_value", 0)
    axis = axis_within(call.integer("axis"), len(shape) + 1)
    return tensor((*shape[:axis], depth, *shape[axis:]), call.dtype("dtype", on_value.dtype))


@rule("one_hot", "indices on_value off_value", alike="on_value off_value")
def one_hot(call: Site) -> TensorType:
    return _one_hot(call, call.integer("depth", least=1))


@rule("dyn.one_hot", "indices on_value off_value depth", alike="on_value off_value")
def dyn_one_hot(call: Site) -> TensorType:
    call.one_number("depth")
    return _one_hot(call, ANY)


@rule("meshgrid")
def meshgrid(call: Site) -> TupleType:
    vectors = call.tensors("data")
    if any(len(vector.shape) > 1 or vector.dtype != vectors[0].dtype for vector in vectors):
        call.misfit("data", "a tuple of scalars or vectors of one dtype")
    shape = [vector.shape[0] if vector.shape else 1 for vector in vectors]
    if call.text("indexing", "ij", "xy") == "xy":
        shape[:2] = reversed(shape[:2])
    return TupleType([tensor(shape, vectors[0].dtype)] * len(vectors))


# Random numbers


@rule("random.threefry_split", "key")
def threefry_split(call: Site) -> TupleType:
    call.expect("key", _KEY)
    return TupleType((_KEY, _KEY))


@rule("random.threefry_generate", "key")
def threefry_generate(call: Site) -> TupleType:
    call.expect("key", _KEY)
    return TupleType((_KEY, tensor(call.sizes("out_shape"), "uint64")))


@rule("random.normal", "key mean scale", alike="mean scale")
@rule("random.uniform", "key low high", alike="low high")
def distribution(call: Site) -> TupleType:
    dtype = call.dtype("out_dtype")
    if not is_float(dtype):
        call.wrong("out_dtype", "a floating-point dtype")
    for role in call.roles:
        call.expect(role, _KEY if role == "key" else tensor((), dtype))
    return TupleType((_KEY, tensor(call.sizes("out_shape"), dtype)))


@rule("random.multinomial", "key probabilities")
def multinomial(call: Site) -> TupleType:
    call.expect("key", _KEY)
    batch = call.at_least("probabilities", 1).shape[:-1]
    return TupleType((_KEY, tensor((*batch, call.integer("num_samples", least=1)), "int32")))
