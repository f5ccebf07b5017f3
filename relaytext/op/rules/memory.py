"""What lowering leaves: calls of compiled functions, and explicit memory."""

from __future__ import annotations

import struct

from relaytext.ir import (
    Constant,
    FuncType,
    GlobalTypeVar,
    Tensor,
    TensorType,
    TupleType,
    Type,
    TypeCall,
)
from relaytext.ir.tensor import FORMATS
from relaytext.op.read.axes import check_count
from relaytext.op.rules import rule
from relaytext.op.site import NoRule, Site, is_integer
from relaytext.op.sizes import Shape, tensor

_STORAGE, _INT64, _NOTHING = TypeCall(GlobalTypeVar("Storage")), tensor((), "int64"), TupleType(())


@rule("call_lowered")
def call_lowered(call: Site) -> Type:
    callee = call.type("callee")
    if not isinstance(callee, FuncType):
        call.misfit("callee", "a function")
    if callee.type_params:
        raise NoRule
    call.expect("arguments", TupleType(callee.arg_types))
    return callee.ret_type


@rule("vm.invoke_tvm_op")
def invoke_tvm_op(call: Site) -> TupleType:
    for role in ("arguments", "outputs"):
        if call.is_known(role) and not isinstance(call.type(role), TupleType):
            call.misfit(role, "a tuple")
    if call.is_known("callee"):
        result = call_lowered(call)
        call.expect("outputs", result if isinstance(result, TupleType) else TupleType((result,)))
    return _NOTHING


@rule("memory.kill")
def kill(call: Site) -> TupleType:
    return _NOTHING


@rule("memory.alloc_storage")
def alloc_storage(call: Site) -> Type:
    call.expect("size", _INT64)
    if call.is_known("shape"):
        call.integers("shape")
    call.expect("alignment", _INT64)
    return _STORAGE


@rule("memory.alloc_tensor")
def alloc_tensor(call: Site) -> TensorType:
    call.expect("storage", _STORAGE)
    call.integers("offset", 0)
    return tensor(_allocated_shape(call), call.dtype())


def _allocated_shape(call: Site) -> Shape:
    constant = call.value("const_shape")
    if constant is None:
        return call.sizes("assert_shape")
    data = constant.data if isinstance(constant, Constant) else constant
    if (
        not isinstance(data, Tensor)
        or len(data.shape) > 1
        or not is_integer(data.dtype)
        or data.dtype not in FORMATS
    ):
        call.wrong("const_shape", "a constant vector of integers")
    return [size for (size,) in struct.iter_unpack("<" + FORMATS[data.dtype], data.data)]


@rule("vm.reshape_tensor")
def reshape_tensor(call: Site) -> TensorType:
    data, shape = call.tensor("data"), call.sizes("newshape")
    call.integers("shape")
    check_count(data.shape, shape)
    return tensor(shape, data.dtype)
