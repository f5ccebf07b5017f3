"""Operators that make a tensor from sizes, from a scalar or from a random key."""

from __future__ import annotations

from relaytext.ir import TensorType, TupleType
from relaytext.ir.types import Dim
from relaytext.op.assumed import INDEX_DTYPE
from relaytext.op.read.axes import new_axis
from relaytext.op.read.slices import range_length
from relaytext.op.rules import rule
from relaytext.op.site import Site, is_float
from relaytext.op.sizes import ANY, repeated, tensor

_KEY = tensor((10,), "uint64")


@rule("ones zeros")
def filled(call: Site) -> TensorType:
    return tensor(call.sizes("shape"), call.dtype())


@rule("full")
def full(call: Site) -> TensorType:
    return tensor(call.sizes("shape"), call.dtype("dtype", call.tensor("fill_value", 0).dtype))


@rule("full_like", alike="data fill_value")
def full_like(call: Site) -> TensorType:
    call.tensor("fill_value", 0)
    return call.tensor("data")


@rule("dyn.ones dyn.zeros")
def dyn_filled(call: Site) -> TensorType:
    return tensor(repeated(ANY, call.length("shape")), call.dtype())


@rule("dyn.full")
def dyn_full(call: Site) -> TensorType:
    dtype = call.dtype("dtype", call.tensor("fill_value", 0).dtype)
    return tensor(repeated(ANY, call.length("shape")), dtype)


@rule("arange", alike="start stop step")
def arange(call: Site) -> TensorType:
    dtype = call.dtype()
    for role in call.roles:
        call.expect(role, tensor((), dtype))
    length = range_length(call)
    return tensor([ANY if length is None else length], dtype)


@rule("shape_of vm.shape_of")
def shape_of(call: Site) -> TensorType:
    rank, dtype = len(call.tensor("data").shape), call.dtype("dtype", INDEX_DTYPE)
    if rank:
        return tensor((rank,), dtype)
    # TVM types the shape of a scalar as a scalar, and the calls after it depend on that.
    empty = tensor((0,), dtype)
    return empty if call.recorded() == empty else tensor((), dtype)


@rule("ndarray_size")
def ndarray_size(call: Site) -> TensorType:
    call.tensor("data")
    return tensor((), call.dtype("dtype", INDEX_DTYPE))


def _one_hot(call: Site, depth: Dim) -> TensorType:
    indices, on_value = call.tensor("indices"), call.tensor("on_value", 0)
    call.tensor("off_value", 0)
    shape = list(indices.shape)
    shape.insert(new_axis(call, indices), depth)
    return tensor(shape, call.dtype("dtype", on_value.dtype))


@rule("one_hot", alike="on_value off_value")
def one_hot(call: Site) -> TensorType:
    return _one_hot(call, call.integer("depth", least=1))


@rule("dyn.one_hot", alike="on_value off_value")
def dyn_one_hot(call: Site) -> TensorType:
    call.one_number("depth")
    return _one_hot(call, ANY)


@rule("meshgrid")
def meshgrid(call: Site) -> TupleType:
    vectors = call.tensors("data")
    if any(len(vector.shape) > 1 or vector.dtype != vectors[0].dtype for vector in vectors):
        call.misfit("data", "a tuple of scalars or vectors of one dtype")
    shape = [vector.shape[0] if vector.shape else 1 for vector in vectors]
    if call.text("indexing") == "xy":
        shape[:2] = reversed(shape[:2])
    return TupleType([tensor(shape, vectors[0].dtype)] * len(vectors))


# Random numbers


@rule("random.threefry_split")
def threefry_split(call: Site) -> TupleType:
    call.expect("key", _KEY)
    return TupleType((_KEY, _KEY))


@rule("random.threefry_generate")
def threefry_generate(call: Site) -> TupleType:
    call.expect("key", _KEY)
    return TupleType((_KEY, tensor(call.sizes("out_shape"), "uint64")))


@rule("random.normal", alike="mean scale")
@rule("random.uniform", alike="low high")
def distribution(call: Site) -> TupleType:
    dtype = call.dtype("out_dtype")
    if not is_float(dtype):
        call.wrong("out_dtype", "a floating-point dtype")
    for role in call.roles:
        call.expect(role, _KEY if role == "key" else tensor((), dtype))
    return TupleType((_KEY, tensor(call.sizes("out_shape"), dtype)))


@rule("random.multinomial")
def multinomial(call: Site) -> TupleType:
    call.expect("key", _KEY)
    batch = call.at_least("probabilities", 1).shape[:-1]
    return TupleType((_KEY, tensor((*batch, call.integer("num_samples", least=1)), "int32")))
