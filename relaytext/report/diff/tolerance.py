"""Floats that count as equal although they are not."""

from __future__ import annotations

import math
import numbers
from array import array
from dataclasses import dataclass
from typing import Any

from relaytext import ir
from relaytext.errors import RelayValueError
from relaytext.ir.attrs import fields_of, value_key
from relaytext.ir.dtypes import dtype_of
from relaytext.ir.rebuilding import remake
from relaytext.report.diff.values import NOTHING, given

_FLOATS = ("float16", "bfloat16", "float32", "float64")


@dataclass(frozen=True)
class Tolerance:
    """Two floats are close if ``abs(old - new) <= atol + rtol * abs(new)``, as in numpy."""

    rtol: float = 0.0
    atol: float = 0.0

    def __post_init__(self) -> None:
        for name, bound in (("rtol", self.rtol), ("atol", self.atol)):
            if not (isinstance(bound, numbers.Real) and 0 <= bound < math.inf):
                raise RelayValueError(f"{name} must be a finite number that is not negative, not {bound!r}")

    def __bool__(self) -> bool:
        return bool(self.rtol or self.atol)

    def covers(self, old: Any, new: Any) -> bool:
        """Whether two constants or attribute values differ in nothing but floats that are close."""
        if not self:
            return False
        if type(old) is type(new) is ir.Constant:
            old, new = old.data, new.data
        if type(old) is type(new) is ir.Tensor:
            is_float = old.dtype in _FLOATS and old.summary == new.summary
            return bool(old == new) or (is_float and self._tensors(old, new))
        are_floats = isinstance(old, float) and isinstance(new, float) and dtype_of(old) == dtype_of(new)
        if are_floats and self._numbers(old, new):
            return True
        if type(old) is type(new) is ir.Attrs and old.keys() == new.keys():
            return all(self.covers(old[key], new[key]) for key in old)
        if type(old) is type(new) is tuple and len(old) == len(new):
            return all(map(self.covers, old, new))
        return not isinstance(old, ir.Expr) and value_key(old) == value_key(new)

    def _numbers(self, old: float, new: float) -> bool:
        return math.isfinite(new) and abs(old - new) <= self.atol + self.rtol * abs(new)

    def _tensors(self, old: ir.Tensor, new: ir.Tensor) -> bool:
        import numpy

        with numpy.errstate(all="ignore"):
            before, after = (tensor.numpy().astype(float) for tensor in (old, new))
            return numpy.allclose(before, after, self.rtol, self.atol, equal_nan=True)

    def equates(self, a: Any, b: Any, map_free_vars: bool) -> bool:
        """Whether two programs are equal once each float of ``b`` that is close has the value of ``a``'s.

        So no verdict rests on the alignment, nor on how the floats are paired here.
        """
        if isinstance(a, ir.Module) and isinstance(b, ir.Module):
            common = a.functions.keys() & b.functions.keys()
            functions = {name: self._snapped(a[name], b[name]) for name in common}
            b = b.replace(functions={**b.functions, **functions}, attrs=self._attrs(a.attrs, b.attrs, None))
        elif isinstance(a, ir.Expr) and isinstance(b, ir.Expr):
            b = self._snapped(a, b)
        else:
            return self.covers(a, b)
        return ir.structural_equal(a, b, map_free_vars)

    def _snapped(self, a: ir.Expr, b: ir.Expr) -> ir.Expr:
        ours, theirs = ([node for node in ir.walk(side) if not node.by_value] for side in (a, b))
        twins = dict(zip(theirs, ours, strict=False))

        def snap(old: ir.Expr, new: ir.Expr) -> ir.Expr:
            twin, children = twins.get(old), new.children()
            if twin is None or type(twin) is not type(new) or len(twin.children()) != len(children):
                return new
            # One constant may stand for several of the other side, so each use has its own turn.
            close = tuple(map(self._constant, twin.children(), children))
            # Types are kept, since those that a text records for absent values count.
            new = new if close == old.children() else old.remade(close, old.checked_type)
            if isinstance(twin, (ir.Call, ir.Function)) and isinstance(new, (ir.Call, ir.Function)):
                attrs = self._attrs(twin.attrs, new.attrs, new.op_name if type(new) is ir.Call else None)
                return new if attrs is new.attrs else new.replace(attrs=attrs, checked_type=old.checked_type)
            return new

        return self._constant(a, remake(b, snap))

    def _constant(self, old: ir.Expr, new: ir.Expr) -> ir.Expr:
        if type(old) is ir.Constant and type(new) is ir.Constant and old.data != new.data:
            return ir.Constant(old.data) if self.covers(old, new) else new
        return new

    def _attrs(self, old: ir.Attrs, new: ir.Attrs, op_name: str | None) -> ir.Attrs:
        fields = fields_of(op_name, new)
        pairs = {key: (given(key, old, fields), given(key, new, fields)) for key in (*old, *new)}
        close = {
            key: ours
            for key, (ours, theirs) in pairs.items()
            if NOTHING is not ours
            and NOTHING is not theirs
            and self.covers(ours, theirs)
            and value_key(ours) != value_key(theirs)
        }
        return new | close if close else new


class Rounding(Tolerance):
    """Two floats are close if one is the other to six digits, which is all that TVM's text has."""

    def __bool__(self) -> bool:
        return True

    def _numbers(self, old: float, new: float) -> bool:
        return f"{old:g}" == f"{new:g}" and any(_has_six_digits(number) for number in (old, new))

    def _tensors(self, old: ir.Tensor, new: ir.Tensor) -> bool:
        return not old.shape and old.dtype != "bfloat16" and self._numbers(old.item(), new.item())


def _has_six_digits(number: float) -> bool:
    """Whether it is what a literal of six digits comes to, as a double or as a float32."""
    literal = float(f"{number:g}")
    return number in (literal, array("f", [literal])[0])


ROUNDING = Rounding()
