"""Hypothesis strategies for programs and their parts.

By default a program is well scoped and nothing more: it may hold any kind of node, name, number and device.
With ``well_typed=True`` it comes typed, TVM accepts it, it terminates, and its devices can be planned.

``devices`` lists the devices to use, as objects or as strings such as ``"cuda:1"``. ``()`` leaves them out.
The default is any device at all, or ``cpu:0`` and ``cuda:0`` for a well-typed program.

``ops`` lists the operators to use, and ``containing`` is a pattern that every example holds, or a pattern
and the ``check`` that a match of it must pass. Either implies ``well_typed=True``.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import cache
from typing import TypeVar

from hypothesis import strategies as st

from relaytext.errors import RelayTypeError, RelayValueError
from relaytext.ir import Call, Expr, Function, Module, Op, TensorType, Type, Var
from relaytext.ir.node import as_device
from relaytext.target import Target, VirtualDevice
from relaytext.testing.strategies.allowed import AllowedCalls, Check, HeldPattern
from relaytext.testing.strategies.typed import WellTypedMaker
from relaytext.testing.strategies.untyped import WellScopedMaker
from relaytext.testing.strategies.values import ValueMaker
from relaytext.transform.patterns import DFPattern

__all__ = ["exprs", "functions", "modules", "targets", "types", "virtual_devices"]

T = TypeVar("T")
Devices = Iterable[VirtualDevice | str] | None
Names = Iterable[str] | None
Held = DFPattern | str | tuple[DFPattern | str, Check | None] | None


def modules(
    *, well_typed: bool | None = None, devices: Devices = None, ops: Names = None, containing: Held = None
) -> st.SearchStrategy[Module]:
    """Modules whose functions have no free variables. A well-typed one has a ``@main``."""
    return _programs(lambda maker: maker.module(), well_typed, devices, ops, containing)


def functions(
    *, well_typed: bool | None = None, devices: Devices = None, ops: Names = None, containing: Held = None
) -> st.SearchStrategy[Function]:
    """Functions that need nothing from a module and have no free variables."""
    return _programs(lambda maker: maker.function(), well_typed, devices, ops, containing)


def exprs(
    *, well_typed: bool | None = None, devices: Devices = None, ops: Names = None, containing: Held = None
) -> st.SearchStrategy[Expr]:
    """Expressions that need nothing from a module. They may have free variables."""
    return _programs(lambda maker: maker.open_expr(), well_typed, devices, ops, containing)


def types() -> st.SearchStrategy[Type]:
    """Types of every kind. Each type variable is bound by a function type around it."""

    def make(draw: st.DrawFn) -> Type:
        values = ValueMaker(draw)
        values.data_types = {"Unit": 0, "List": 1}
        return values.type(3)

    return _drawn(make)


def virtual_devices() -> st.SearchStrategy[VirtualDevice]:
    """Devices with any of their four parts set, and those whose metadata is absent."""
    return _drawn(lambda draw: ValueMaker(draw).device())


def targets() -> st.SearchStrategy[Target]:
    """Targets of known and unknown kinds, with options and hosts."""
    return _drawn(lambda draw: ValueMaker(draw).target())


@st.composite
def _drawn(draw: st.DrawFn, make: Callable[[st.DrawFn], T]) -> T:
    return make(draw)


def _programs(
    make: Callable[[WellTypedMaker | WellScopedMaker], T],
    well_typed: bool | None,
    devices: Devices,
    ops: Names,
    containing: Held,
) -> st.SearchStrategy[T]:
    if isinstance(devices, (str, bool, VirtualDevice)):
        raise RelayTypeError(f'devices must be a list such as ["cpu:0", "cuda:0"] or (), not {devices!r}')
    chosen = None if devices is None else [as_device(device) for device in devices]
    is_steered = ops is not None or containing is not None
    if is_steered and well_typed is False:
        raise RelayValueError("ops and containing steer well-typed programs, so well_typed cannot be False")
    if not (well_typed or is_steered):
        return _drawn(lambda draw: make(WellScopedMaker(draw, chosen)))
    places = [VirtualDevice("cpu", 0), VirtualDevice("cuda", 0)] if chosen is None else chosen
    if any(device.device_type < 0 for device in places):
        raise RelayValueError("each device of a well-typed program needs a device type")
    _load_the_evaluator()
    held = None if containing is None else HeldPattern.of(containing)
    allowed = AllowedCalls(ops, held)
    programs = _drawn(lambda draw: make(WellTypedMaker(draw, places, allowed)))
    # A check may also look at what lies around a match, which differs from one example to the next.
    return programs.filter(held.is_accepted_in) if held and held.check else programs


@cache
def _load_the_evaluator() -> None:
    """Its imports take longer than hypothesis allows for an example, so they must not wait for the first."""
    from relaytext.report.compare import compare

    program = Call(Op("exp"), [Var("x", TensorType((2,)))])
    compare(program, program)
