"""The loop that runs a program. It keeps its own stack, so that Python's sets no limit."""

from __future__ import annotations

from collections.abc import Callable, Container, Mapping, Sequence
from typing import Any
from weakref import WeakKeyDictionary

import numpy

from relaytext.analysis.problems import named
from relaytext.collector import pauses_collector
from relaytext.errors import RelayTypeError, RelayValueError
from relaytext.evaluation.arguments import Inputs, checked_inputs, entry_of, parameters_of
from relaytext.evaluation.code import DISCARDED, BlockStep, Closure, Code
from relaytext.evaluation.primitives import chosen_branch
from relaytext.evaluation.scheduling import Globals, schedule
from relaytext.evaluation.values import EvaluationError, Reference, Value, described, parts_of, with_leaves
from relaytext.ir import Call, Expr, Function, Module, Op, Var
from relaytext.wording import counted

MAX_CALLS = 1_000_000
#: Gets a node, the values of its operands if it is computed in one step, and its own value.
Observer = Callable[[Any, Sequence[Value], Value], object]
#: Gets an if or a match and the position of the branch that is due, and gives that of the one to take.
Steer = Callable[[Expr, int], int]

#: The last few programs stay prepared, for as long as their owners keep them.
_KEPT_PROGRAMS = 4
_scheduled: WeakKeyDictionary[Module | Expr, Code] = WeakKeyDictionary()


def evaluate(
    node: Module | Expr,
    inputs: Inputs = None,
    *,
    watch: Callable[[Call, Value], object] | None = None,
    max_calls: int = MAX_CALLS,
) -> Value:
    """Run ``@main``, a function or an expression, on inputs that go by name or in order.

    ``watch`` gets each call of an operator with its value. ``max_calls`` bounds the calls of functions.

    >>> from relaytext import parse
    >>> evaluate(parse("fn (%x: Tensor[(2), int8]) { %x * %x }"), {"x": [3, -4]})
    array([ 9, 16], dtype=int8)
    """
    if watch is not None and not callable(watch):
        raise RelayTypeError(f"watch is a function of a call and its value, not {type(watch).__name__}")
    check_max_calls(max_calls)
    program = Program(node)
    observer = None if watch is None else lambda call, _, value: watch(call, value)
    result = program.run(program.checked(inputs), observer, max_calls=max_calls)
    try:
        return with_leaves(result, lambda array: array if array.flags.writeable else array.copy())
    except MemoryError:
        raise EvaluationError("the result is too large for memory", program.entry) from None


def check_max_calls(max_calls: int) -> None:
    if type(max_calls) is not int or max_calls < 0:
        raise RelayValueError(f"max_calls is a count, not {max_calls!r}")


class _OperatorCalls:
    def __contains__(self, node: object) -> bool:
        return type(node) is Call and type(node.op) is Op and node.op.name != "call_lowered"


OPERATOR_CALLS = _OperatorCalls()


class Program:
    """A module, a function or an expression that is ready to run."""

    def __init__(self, node: Module | Expr) -> None:
        self.node, self.entry = node, entry_of(node)
        self._code = _scheduled.get(node) or self._schedule()
        #: Its parameters, and then its free variables.
        self.params = parameters_of(self.entry) if self._code.captured else list(self._code.params)

    @pauses_collector
    def _schedule(self) -> Code:
        globals_ = Globals(self.node if isinstance(self.node, Module) else None)
        if not isinstance(self.entry, Function):
            if isinstance(self.node, Module):
                raise EvaluationError("@main is a TIR function, which cannot be evaluated", self.entry)
            return schedule((), self.entry, globals_)  # its steps hold it, so a cache would never let it go
        code = _scheduled[self.node] = schedule(self.entry.params, self.entry.body, globals_)
        for oldest in list(_scheduled)[:-_KEPT_PROGRAMS]:
            _scheduled.pop(oldest, None)
        return code

    @property
    def used_params(self) -> list[Var]:
        unused, slots = set(self._code.body.unneeded), self._code.slots
        return [param for param in self.params if slots[param] not in unused]

    def checked(self, inputs: Inputs) -> dict[Var, Value]:
        """The inputs as values of their parameters' types. Only those that nothing uses may be missing."""
        values = checked_inputs(self.node, self.params, inputs)
        if missing := [param for param in self.used_params if param not in values]:
            more = f", nor to {counted(len(missing) - 1, 'other parameter')}" if missing[1:] else ""
            raise EvaluationError(f"no input is given to {named(missing[0])}{more}", missing[0])
        return values

    def run(
        self,
        values: Mapping[Any, Value],
        observer: Observer | None = None,
        observed: Container[Expr] = OPERATOR_CALLS,
        max_calls: int = MAX_CALLS,
        steer: Steer | None = None,
    ) -> Value:
        """The result for inputs that were ``checked``. ``observer`` gets each of the ``observed`` nodes.

        The arrays of the result may be read-only views of inputs and constants.
        """
        code, value_of = self._code, values.get
        frame = code.frame(Closure(code, *map(value_of, code.captured)), [*map(value_of, code.params)])
        with numpy.errstate(all="ignore"):
            result = _run(code, frame, observer, observed, max_calls, steer)
        for part in () if type(result) is numpy.ndarray else parts_of(result):
            if isinstance(part, (Closure, Reference)):
                raise EvaluationError(f"the result holds {described(part)}, which is not data", self.entry)
        return result


def _run(
    code: Code,
    frame: list[Value],
    observer: Observer | None,
    observed: Container[Expr],
    max_calls: int,
    steer: Steer | None,
) -> Value:
    steps, calls = iter(code.body.steps), 0
    #: The steps that wait for the value of a block, each with its frame and the steps that follow it.
    waiting: list[tuple[BlockStep, list[Value], Any]] = []
    while True:
        step = next(steps)
        args = [frame[slot] for slot in step.inputs]
        for slot in step.last_uses:
            frame[slot] = None

        if step.compute:
            try:
                value = step.compute(*args)
            except (RelayValueError, MemoryError) as error:
                raise _stopped_at(step.node, error) from error.__cause__
        elif step.node is None:  # the end of a block
            if not waiting:
                return args[0]
            step, frame, steps = waiting.pop()
            value = args.pop()
        else:
            if not step.tail or (observer and any(node in observed for node in step.tail)):
                waiting.append((step, frame, steps))
            try:
                if step.branches or not isinstance(step.node, Call):
                    block = chosen_branch(step, args[0], frame)
                    if steer:
                        block = step.branches[steer(step.node, step.branches.index(block))]
                elif (calls := calls + 1) > max_calls:
                    made = counted(max_calls, "call")
                    raise RelayValueError(f"the program has made {made} of functions, the limit of max_calls")
                else:
                    block, frame = _entered(step.node, args)
            except RelayValueError as error:
                raise _stopped_at(step.node, error) from None
            for slot in block.unneeded:
                frame[slot] = None
            steps = iter(block.steps)
            continue

        if observer and step.node in observed:
            observer(step.node, args, value)
        if step.target != DISCARDED:
            frame[step.target] = value
        del value


def _entered(call: Call, operands: Sequence[Value]) -> tuple[Any, list[Value]]:
    """The body of the function that a call runs, and a frame for it."""
    if type(call.op) is not Op:
        *args, closure = operands
    elif len(operands) == 2 and type(operands[1]) is tuple:
        closure, args = operands[0], [*operands[1]]
    else:
        raise RelayValueError("it takes a function and a tuple of arguments")
    if type(closure) is not Closure:
        raise RelayValueError(f"{described(closure)} is called, but it is not a function")
    code = closure.code
    if not isinstance(code, Code):
        code = closure.code = code()
    if len(args) != len(code.params):
        raise RelayValueError(
            f"{named(call.op)} takes {counted(len(code.params), 'argument')}, not {len(args)}"
        )
    return code.body, code.frame(closure, args)


def _stopped_at(node: Expr, error: Exception) -> EvaluationError:
    if isinstance(error, EvaluationError) and error.node:
        return error
    reason = "the result is too large for memory" if isinstance(error, MemoryError) else str(error)
    name = node.op_name if isinstance(node, Call) else None
    return EvaluationError(f"{name}: {reason}" if name and not reason.startswith(name) else reason, node)
