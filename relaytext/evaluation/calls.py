"""Computing one call of an operator: by its normal form, its kernel, its expansion or a user's function."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy

from relaytext.collector import call_back
from relaytext.errors import RelayValueError
from relaytext.evaluation.kernels import kernel, moving_kernel
from relaytext.ir import Call, TensorType, TupleType, Type
from relaytext.ir.agreement import types_agree
from relaytext.ir.short import shown
from relaytext.op.arrays import (
    NARROW_FLOATS,
    Array,
    check_fits_in_memory,
    dtype_named,
    name_of_dtype,
    type_of_array,
    type_of_value,
)
from relaytext.op.expand import expansion, normal_form
from relaytext.op.expand.elementwise import is_identity
from relaytext.op.expand.terms import Instead, Term, conformed, leaves_of, mapped, steps_to
from relaytext.op.site import Site
from relaytext.op.sizes import Refusal
from relaytext.op.typer import site_of
from relaytext.wording import clip

Run = Callable[..., Any]
#: The values that a preparation depends on, by their places among the tensors of the arguments.
_Read = dict[int, bytes]


def kernel_for(call: Call) -> Run:
    """A function from the values of a call's arguments to its value. It never writes to them.

    What is undefined raises a ``RelayValueError``, which names the operator but not the place.

    >>> from relaytext import parse_expr
    >>> kernel_for(parse_expr("free_var %x; round(%x)"))(numpy.array([0.5, -2.5]))
    array([ 1., -3.])
    """
    if is_identity(call):
        return lambda value: value
    return _Operation(call)


class _Operation:
    """A call, which stays prepared for the types that it was last given."""

    __slots__ = ("_call", "_prepared")

    def __init__(self, call: Call) -> None:
        self._call = call
        #: The types and the step for them, as one value, since threads share a program.
        self._prepared: tuple[object, Run | None] = None, None

    def __call__(self, *args: Any) -> Any:
        types = [(arg.shape, arg.dtype) if type(arg) is numpy.ndarray else _outline(arg) for arg in args]
        last_types, step = self._prepared
        if step is None or types != last_types:
            step = _first_step(self._call, args)
            self._prepared = types, step
        try:
            return step(*args)
        except RelayValueError as error:
            raise Refusal(f"{clip(self._call.op_name or '')}: {error}") from error.__cause__
        except MemoryError:
            raise Refusal(f"{self._call.op_name}: a tensor is too large for memory") from None
        except (TypeError, ValueError, IndexError, ArithmeticError) as error:
            # An odd call that Relay's types allow, such as a shift of floats or the maximum of nothing.
            given = ", ".join(shown(type_of_value(arg)) for arg in args) or "these attributes"
            raise Refusal(
                f"{self._call.op_name} is not defined for {given}: {clip(str(error), 120)}"
            ) from error


def _outline(value: Any) -> object:
    if isinstance(value, numpy.ndarray):
        return value.shape, value.dtype
    return [_outline(field) for field in value] if isinstance(value, tuple) else None


def _first_step(call: Call, args: Sequence[Any]) -> Run:
    site = site_of(call, [type_of_value(arg) for arg in args])
    return partial(_users_kernel, site) if site.operator.evaluate else PreparedCall(site)


class PreparedCall:
    """A call whose types are fixed. It is prepared on its first run, when it can see the values."""

    __slots__ = ("_site", "_last")

    def __init__(self, site: Site) -> None:
        self._site = site
        #: How it runs and what that depends on, as one value, since threads share a program.
        self._last: tuple[Run | None, _Read] = None, {}

    def __call__(self, *args: Any) -> Any:
        run, read = self._last
        if read:
            arrays = leaves_of(args)
            if any(arrays[place].tobytes() != value for place, value in read.items()):
                run = None
        if run is None:
            run, _ = self._last = self._prepared(args)
        return run(*args)

    def _prepared(self, args: Sequence[Any]) -> tuple[Run, _Read]:
        site, name = self._site, self._site.name
        check_fits_in_memory(site.result)
        plainer, direct = normal_form.get(name), _kernel(site)
        if direct and not plainer:
            return direct, {}
        leaves = mapped(lambda array: Term(type_of_array(array), value=array), args)
        result = plainer(site, *leaves) if plainer else None
        if result is None and not direct:
            if (expand := expansion.get(name)) is None:
                raise Refusal("relaytext has no kernel for it; register_op can give it an evaluate function")
            result = expand(site, *leaves)
        given = leaves_of(leaves)
        read = {
            place: array.tobytes() for place, array in enumerate(leaves_of(args)) if given[place].was_read
        }
        if isinstance(result, Instead):
            step, kept = PreparedCall(result.site), [leaves.index(arg) for arg in result.args]
            return (lambda *args: step(*[args[at] for at in kept])), read
        if direct and result is None:
            return direct, read
        return _Steps(given, conformed(result, site.result)), read


class _Steps:
    """An expansion, ready to run again and again. What follows from constants alone is computed once."""

    __slots__ = ("_constants", "_steps", "_result")

    def __init__(self, given: Sequence[Term], result: Any) -> None:
        places = {term: place for place, term in enumerate(given)}
        order = [term for term in steps_to(result) if term not in places]
        places |= {term: place for place, term in enumerate(order, len(given))}
        fixed: dict[Term, Array] = {}
        self._steps: list[tuple[int, PreparedCall, Any]] = []
        for term in order:
            if term.site is None:
                assert term.value is not None
                fixed[term] = _frozen(term.value)
            elif all(arg in fixed for arg in leaves_of(term.args)):
                fixed[term] = _frozen(PreparedCall(term.site)(*mapped(fixed.__getitem__, term.args)))
            else:
                self._steps.append(
                    (places[term], PreparedCall(term.site), mapped(places.__getitem__, term.args))
                )
        self._constants = [fixed.get(term) for term in order]
        self._result = mapped(places.__getitem__, result)

    def __call__(self, *args: Any) -> Any:
        values: list[Any] = [*leaves_of(args), *self._constants]
        value_at = values.__getitem__
        for place, step, sources in self._steps:
            values[place] = step(*[values[at] if type(at) is int else mapped(value_at, at) for at in sources])
        return mapped(value_at, self._result)


def _frozen(array: Array) -> Array:
    view = array.view()
    view.flags.writeable = False
    return view


def _kernel(site: Site) -> Run | None:
    if moves := moving_kernel.get(site.name):
        return lambda *args: _typed(moves(site, *args), site.result)
    if (computes := kernel.get(site.name)) is None:
        return None
    if any(not isinstance(arg, TensorType) or arg.dtype in NARROW_FLOATS for arg in site.args):
        return lambda *args: _typed(computes(site, *mapped(_widened, args)), site.result)
    return lambda *args: _typed(computes(site, *args), site.result)


def _widened(array: Array) -> Array:
    return array.astype("float32") if name_of_dtype(array.dtype) in NARROW_FLOATS else array


def _typed(value: Any, result: Type) -> Any:
    """What a kernel gave, as arrays of the call's dtypes."""
    if type(result) is TensorType:
        return numpy.asarray(value, dtype_named(result.dtype))
    assert isinstance(result, TupleType)
    return tuple(map(_typed, value, result.fields))


def _users_kernel(site: Site, *args: Any) -> Any:
    assert site.operator.evaluate
    try:
        value = call_back(site.operator.evaluate, list(mapped(_frozen, args)), site.all_attributes())
    except Exception as error:
        reason = str(error) if isinstance(error, ValueError) else f"its registered kernel raised {error!r}"
        raise Refusal(clip(reason, 500) or "its registered kernel refuses this call") from error
    value = mapped(_as_users_array, value)
    if hasattr(site, "result") and not types_agree(found := type_of_value(value), site.result):
        raise Refusal(f"its registered kernel gave {shown(found)}, but its type is {shown(site.result)}")
    return value


def _as_users_array(value: Any) -> Array:
    if not isinstance(value, (numpy.ndarray, numpy.generic)):
        raise Refusal(f"its registered kernel must return an array or a tuple, not {clip(repr(value))}")
    dtype_named(name_of_dtype(value.dtype))
    return _frozen(numpy.array(value))  # a copy, since the kernel may fill one buffer again and again
