"""Shorthands for building programs in Python."""

from __future__ import annotations

from typing import Any

from relaytext.ir.attrs import Attrs
from relaytext.ir.expr import Call
from relaytext.ir.node import Constant, Expr, Op, as_device
from relaytext.ir.tensor import Tensor
from relaytext.target import VirtualDevice


def const(value: Any, dtype: str | None = None) -> Constant:
    """A constant from a Python number (int32, float32 or bool by default) or a numpy array."""
    return Constant(Tensor.of(value, dtype))


def on_device(
    body: Expr, device: VirtualDevice | str, constrain_result: bool = False, constrain_body: bool = True
) -> Call:
    """Say where ``body`` is computed. With ``constrain_result`` its value must also stay there."""
    attrs: dict[str, object] = {}
    if not (place := as_device(device)).is_fully_unconstrained:
        attrs["virtual_device"] = place
    if constrain_result:
        attrs["constrain_result"] = True
    if not constrain_body:
        attrs["constrain_body"] = False
    return Call(Op("on_device"), (body,), Attrs(attrs))


def device_copy(data: Expr, src_device: VirtualDevice | str, dst_device: VirtualDevice | str) -> Call:
    """Copy ``data`` from one device to another."""
    attrs = {"src_virtual_device": as_device(src_device), "dst_virtual_device": as_device(dst_device)}
    return Call(Op("device_copy"), (data,), Attrs(attrs))
