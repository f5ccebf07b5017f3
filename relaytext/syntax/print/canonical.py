"""The canonical style: the same bytes for a program however it was spelled."""

from __future__ import annotations

import math
from collections.abc import Hashable, Mapping
from typing import Any

from relaytext import ir
from relaytext.ir.attrs import Meta, as_written, essential, fields_of, value_key
from relaytext.syntax.print.style import Style
from relaytext.target import VirtualDevice
from relaytext.target.device import DEVICE_NAMES


class CanonicalStyle(Style):
    as_read = False
    shares_across_functions = False
    restarts_temps = True
    unshares_constants = True

    def spell_attrs(self, attrs: ir.Attrs, op_name: str | None) -> str:
        return self.pairs(essential(attrs, fields_of(op_name, attrs)))

    def pairs(self, items: Mapping[Any, Any], bare_keys: bool = True) -> str:
        keys = sorted(items, key=lambda key: (False, key) if isinstance(key, str) else (True, value_key(key)))
        return ", ".join([f"{self.key(key, bare_keys)}={self.value(items[key])}" for key in keys])

    def mapping(self, attrs: ir.Attrs) -> str:
        return f"{{{self.pairs(as_written(attrs), bare_keys=False)}}}"

    def meta(self, value: Meta) -> str:
        return self.value(value.value)

    def identity(self, value: Any) -> Hashable:
        return value_key(value.data if isinstance(value, ir.Constant) else value)

    def number(self, number: float) -> str:
        if isinstance(number, float) and math.isnan(number):
            number = ir.FloatImm(getattr(number, "dtype", "float32"), math.nan)
        wide = isinstance(number, ir.IntImm) and number.dtype == "int64" and not -(2**31) <= number < 2**31
        return super().number(int(number) if wide else number)

    def scalar(self, scalar: ir.Tensor) -> str:
        return super().scalar(scalar).replace("-nan", "nan")

    def spell_device(self, device: VirtualDevice) -> str:
        if device.is_fully_unconstrained:
            return self.spelled_out(device)
        number = "" if device.virtual_device_id == -1 else device.virtual_device_id
        return self.declare(f"{DEVICE_NAMES.get(device.device_type, 'device')}{number}", device)

    def declared_as(self, device: VirtualDevice) -> str:
        return self.spelled_out(device)

    def primfn(self, function: ir.PrimFunc) -> str:
        return "\n".join(filter(None, map(str.rstrip, super().primfn(function).split("\n"))))

    def comment(self, node: ir.Expr) -> str:
        absent = type(node) is ir.Constant and isinstance(node.data, ir.MetaRef)
        return f" /* ty={self.type(node.checked_type)} */" if absent and node.checked_type else ""
