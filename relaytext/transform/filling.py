"""Values for what a text leaves absent: those that follow from the rest of it, and made-up ones."""

from __future__ import annotations

import math
from itertools import accumulate
from typing import Any

from relaytext.ir import Call, Constant, Expr, MetaRef, Module, Tensor, TensorType, TupleType, remake, walk
from relaytext.ir.attrs import leaves_of
from relaytext.ir.dtypes import layout
from relaytext.ir.expr import unannotated
from relaytext.ir.limits import MAX_UNPACKED
from relaytext.ir.rebuilding import REPEATED_ARGUMENTS
from relaytext.ir.spelling import Meta
from relaytext.ir.tensor import FORMATS


def with_random_constants(mod: Module, seed: int) -> Module:
    """The module with data for each absent constant, which suits how the constant is used.

    An absent attribute gets its value where the call's arguments or its recorded type tell it.
    """
    from relaytext.evaluation.inputs import random_constants

    mod = remake(mod, _with_known_cuts, keeps_types=True)
    absent = _absent_constants(mod)
    arrays = random_constants(mod, list(absent.values()), seed)
    tensors = {key: Tensor.of(arrays[node]) for key, node in absent.items()} | _shapes_of_allocations(mod)

    def fill(old: Expr, new: Expr) -> Expr:
        if type(new) is Constant and isinstance(new.data, MetaRef):
            return new.replace(data=tensors[new.data, new.checked_type], checked_type=new.checked_type)
        if type(new) is Call and new.op_name in REPEATED_ARGUMENTS:
            return new.replace(attrs=new.attrs | _repeated_arguments(new), checked_type=old.checked_type)
        return new

    return remake(mod, fill, keeps_types=True)


def _absent_constants(mod: Module) -> dict[Any, Constant]:
    """One node for each entry and type, since the uses of an entry can have a node each."""
    found: dict[Any, Constant] = {}
    room = MAX_UNPACKED
    for node in walk(mod):
        if not (type(node) is Constant and isinstance(node.data, MetaRef)):
            continue
        ref, type_ = node.data, node.checked_type
        if not isinstance(type_, TensorType) or (shape := _known_shape(type_)) is None:
            raise node.error(f"{ref} has no ty= comment with its shape; print the module after InferType")
        if type_.dtype not in (*FORMATS, "bfloat16"):
            raise node.error(f"{ref} is {type_.dtype}, for which no values can be made")
        if found.setdefault((ref, type_), node) is node:
            room -= math.prod(shape) * layout(type_.dtype).bits // 8
            if room < 0:
                raise node.error(f"the constants would take more than {MAX_UNPACKED:,} bytes")
    return found


def _known_shape(type_: object) -> list[int] | None:
    if not isinstance(type_, TensorType):
        return None
    sizes = [int(size) for size in type_.shape if isinstance(size, int)]
    return sizes if len(sizes) == len(type_.shape) else None


def _is_absent(value: Any) -> bool:
    return any(isinstance(leaf, MetaRef) for leaf in leaves_of(value))


def _repeated_arguments(call: Call) -> dict[str, Expr]:
    """The absent attributes that are no more than a copy of an argument."""
    return {
        key: unannotated(call.args[position])
        for position, key in REPEATED_ARGUMENTS[call.op_name].items()
        if position < len(call.args) and _is_absent(call.attrs.get(key))
    }


def _shapes_of_allocations(mod: Module) -> dict[Any, Tensor]:
    """A constant that is the shape of a new tensor is not ours to choose."""
    found = {}
    for call in walk(mod):
        if type(call) is Call and call.op_name == "memory.alloc_tensor" and call.args:
            node, shape = unannotated(call.args[-1]), _known_shape(call.checked_type)
            type_ = node.checked_type
            if type(node) is Constant and shape and isinstance(type_, TensorType):
                found[node.data, type_] = Tensor.of(shape, type_.dtype)
    return found


def _with_known_cuts(_: Expr, call: Expr) -> Expr:
    """TVM keeps the sections of a ``split`` in the metadata. The type of its parts gives them away."""
    if not (type(call) is Call and call.op_name == "split" and isinstance(call.checked_type, TupleType)):
        return call
    written, parts, axis = call.attrs.get("indices_or_sections"), call.checked_type.fields, call.attr("axis")
    if not _is_absent(written):
        return call
    cuts: Any = Meta("runtime.BoxInt", len(parts))
    if isinstance(written, tuple):
        try:
            sizes = [int(part.shape[axis]) for part in parts[:-1]]  # type: ignore[attr-defined]
        except (AttributeError, IndexError, TypeError):  # a part is no tensor, or its size is not known
            return call
        cuts = tuple(Meta("runtime.BoxInt", cut) for cut in accumulate(sizes))
    return call.replace(attrs=call.attrs | {"indices_or_sections": cuts}, checked_type=call.checked_type)
