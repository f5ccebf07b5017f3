"""Running a program on terms in place of arrays, which leaves its graph behind.

Functions, tuples, data types and references exist only while it is traced. An ``if`` whose condition is not
a constant becomes an ``If``, and a function that ends by calling itself becomes a ``Loop``.

Each method that enters a block is a generator. It yields the generator whose value it needs, and ``_finish``
keeps the stack, so that Python's sets no limit.
"""

from __future__ import annotations

from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Literal, NamedTuple

import numpy

from relaytext.errors import RelayValueError
from relaytext.evaluation.code import ITSELF, Block, BlockStep, Closure, Code
from relaytext.evaluation.primitives import chosen_branch
from relaytext.evaluation.values import Reference
from relaytext.export.building import NO_SUCH_OPERATOR, GraphBuilder
from relaytext.export.nodes import NodeOutput, OnnxNode, Subgraph
from relaytext.ir import Call, Constant, Expr, If, Op, RefCreate, RefWrite, TensorType, TupleType, Type
from relaytext.op.expand.elementwise import is_identity
from relaytext.op.expand.terms import Term, constant, leaves_of, mapped, type_of_terms
from relaytext.op.registry import operator_of
from relaytext.op.rules import rule_for
from relaytext.op.sizes import ANY, Refusal
from relaytext.op.typer import site_of
from relaytext.wording import clip

#: Protobuf reads messages 100 deep, and each ``If`` or ``Loop`` takes three.
MAX_NESTING = 30
#: The calls of functions that are inlined: in all, and of those that are running already.
MAX_CALLS, MAX_RECURSIVE_CALLS = 200_000, 2_000

Trace = Generator[Any, Any, Any]


#: What a refused node gives if its type is not known, so that the calls after it can still be looked at.
UNKNOWN = object()
#: What a branch gives that the part of a loop which is being traced never takes.
_NEVER = object()


class _LoopPart(NamedTuple):
    """A loop's function is traced three times: for whether it goes on, its next arguments, and its result."""

    closure: Closure
    wanted: Literal["test", "step", "result"]

    def may_come_from(self, block: Block) -> bool:
        endings = _endings(block, self.closure)
        return self.wanted == "test" or (self.wanted == "step") in endings


class _NotALoop(Exception):
    """A call takes no turn, or something that is no tensor changes from turn to turn."""


class Tracer:
    def __init__(self) -> None:
        self.builder = GraphBuilder()
        #: Why each node that cannot be exported cannot.
        self.problems: dict[Expr, str] = {}
        #: The names of the weights.
        self.names: dict[Term, str] = {}
        self._constants: dict[int, Term] = {}
        self._seen_code: set[Code] = set()
        #: The graph in which each reference was made, and in which each running function was entered.
        self._homes: dict[Reference, Subgraph] = {}
        self._running: dict[Code, Subgraph] = {}
        self._calls = self._recursive_calls = 0

    def result_of(self, closure: Closure, args: Sequence[Any]) -> Any:
        with numpy.errstate(all="ignore"):
            return _finish(self._call(closure, args))

    def _block(self, block: Block, frame: list[Any], part: _LoopPart | None = None) -> Trace:
        """The value of a block. ``part`` is given if that is the value of a loop's function."""
        if part and part.wanted == "test" and len(endings := _endings(block, part.closure)) == 1:
            return constant(endings.pop())
        for step in block.steps:
            args = [self._read(frame[slot]) for slot in step.inputs]
            if step.node is None:
                return _left(part, args[0])
            tail = part if step.tail else None
            self.builder.origin = step.node
            try:
                if step.branches:
                    value = yield self._branch(step, args[0], frame, tail)
                elif step.compute:
                    value = _left(tail, self._compute(step, args))
                elif tail and _goes_on(step, tail.closure):
                    value = _gone_on(tail, args[:-1])
                else:
                    value = _left(tail, (yield self._call(*_callee_and_arguments(step.node, args))))
            except RelayValueError as error:
                if self._calls > MAX_CALLS:
                    raise
                self.problems.setdefault(step.node, str(error))
                value = UNKNOWN if tail else _stand_in(step.node.checked_type)
            if step.tail:
                return value
            frame[step.target] = value

    def _read(self, value: Any) -> Any:
        if isinstance(value, numpy.ndarray):
            if id(value) not in self._constants:
                self._constants[id(value)] = constant(value)
            return self._constants[id(value)]
        return value

    def _compute(self, step: BlockStep, args: list[Any]) -> Any:
        node = step.node
        if type(node) is Call and type(node.op) is Op:
            return self._operator(node, args)
        assert step.compute
        if args and args[0] is UNKNOWN:
            return _stand_in(node.checked_type)
        if type(node) is RefWrite and self._homes.get(args[0]) is not self.builder.graph:
            raise Refusal("ONNX has no references, and this one is written within a branch or a loop")
        value = step.compute(*args)
        if type(node) is RefCreate:
            self._homes[value] = self.builder.graph
        return value

    def _operator(self, call: Call, args: list[Any]) -> Any:
        name, operator = clip(call.op_name or ""), operator_of(call)
        if is_identity(call):
            return args[0]
        if operator is None or not operator.is_built_in or operator.evaluate:
            raise Refusal(f"{name} is not an operator of TVM 0.19, so ONNX has nothing for it")
        if operator.has_effects:
            raise Refusal(f"{name}: lowered code cannot be exported, since its kernels are TIR functions")
        if _has_unknown(tuple(args)):
            return _stand_in(call.checked_type)
        if rule_for(operator) is None:
            raise Refusal(f"{name}: {NO_SUCH_OPERATOR}")
        site = site_of(call, [type_of_terms(arg) for arg in args])
        try:
            return self.builder.call(site, args)
        except RelayValueError as error:
            raise Refusal(f"{name}: {error}") from error
        except (TypeError, ValueError, IndexError, ArithmeticError) as error:
            raise Refusal(f"{name} is not defined for these arguments: {clip(str(error), 120)}") from error

    @contextmanager
    def _subgraph(self) -> Iterator[Subgraph]:
        outer, origin = self.builder.graph, self.builder.origin
        if outer.depth >= MAX_NESTING:
            raise Refusal(f"an ONNX file cannot nest branches and loops more than {MAX_NESTING} deep")
        self.builder.graph = Subgraph(outer)
        try:
            yield self.builder.graph
        finally:
            self.builder.graph, self.builder.origin = outer, origin

    # Branches

    def _branch(self, step: BlockStep, subject: Any, frame: list[Any], part: _LoopPart | None) -> Trace:
        if subject is UNKNOWN:
            return UNKNOWN
        if type(step.node) is not If:
            return (yield self._block(chosen_branch(step, subject, frame), frame, part))
        if subject.value is not None:
            return (yield self._block(chosen_branch(step, subject.value, frame), frame, part))
        if part and len(possible := list(filter(part.may_come_from, step.branches))) == 1:
            return (yield self._block(possible[0], frame, part))
        graphs, values = [], []
        for block in step.branches:
            with self._subgraph() as graph:
                graphs.append(graph)
                values.append((yield self._block(block, frame, part)))
        if any(value is _NEVER for value in values):  # so the other branch is sure to be taken
            taken = 1 if values[0] is _NEVER else 0
            self.builder.graph.nodes += graphs[taken].nodes
            return values[taken]
        return self._either(subject, graphs, *values)

    def _either(self, condition: Term, graphs: list[Subgraph], yes: Any, no: Any) -> Any:
        """The value of an ``If``. What both branches give alike needs no output."""
        if _has_unknown((yes, no)):
            return UNKNOWN
        pairs = list(zip(leaves_of(yes), leaves_of(no), strict=False))
        differing = [(a, b) for a, b in pairs if a is not b]
        if not all(isinstance(leaf, Term) for pair in differing for leaf in pair):
            raise Refusal(
                "ONNX's If gives only tensors, and this one gives a function, a reference or a data type"
            )
        if [(_truth(a), _truth(b)) for a, b in differing] == [(True, False)]:
            outputs: Sequence[Term] = [condition]
        else:
            graphs[0].outputs, graphs[1].outputs = [a for a, _ in differing], [b for _, b in differing]
            types = [_common_type(a.type, b.type) for a, b in differing]
            attrs = {"then_branch": graphs[0], "else_branch": graphs[1]}
            outputs = self.builder.add(OnnxNode("If", types, [condition], attrs))
        chosen = iter(outputs)
        return _with_leaves(yes, [a if a is b else next(chosen) for a, b in pairs])

    # Calls and loops

    def _call(self, closure: Any, args: Sequence[Any]) -> Trace:
        if closure is UNKNOWN:
            return UNKNOWN
        code, graph = self._code_of(closure), self.builder.graph
        self._calls += 1
        if self._calls > MAX_CALLS:
            raise Refusal(f"inlining would take more than the limit of {MAX_CALLS:,} calls of functions")
        may_loop = True in _endings(code.body, closure)
        if code in self._running:
            if may_loop and self.problems:  # each further turn would only show them again
                return UNKNOWN
            self._recursive_calls += 1
            if self._running[code] is not graph or self._recursive_calls > MAX_RECURSIVE_CALLS:
                raise Refusal(
                    "ONNX has no recursion, only loops: a function that ends by calling itself on tensors"
                )
            return (yield self._inlined(closure, args))
        self._running[code] = graph
        try:
            return (yield self._repeated(closure, tuple(args)) if may_loop else self._inlined(closure, args))
        finally:
            del self._running[code]

    def _code_of(self, closure: Closure) -> Code:
        if not isinstance(closure.code, Code):
            closure.code = closure.code()
        code = closure.code
        if code not in self._seen_code:
            self._seen_code.add(code)
            for node, slot in code.slots.items():
                if type(node) is Constant and node.span and code.blank_frame[slot] is not None:
                    self.names[self._read(code.blank_frame[slot])] = node.span.source_name
        return code

    def _inlined(self, closure: Closure, args: Sequence[Any], part: _LoopPart | None = None) -> Trace:
        code = self._code_of(closure)
        return self._block(code.body, code.frame(closure, args), part)

    def _part(self, closure: Closure, wanted: Any, args: Sequence[Any]) -> Trace:
        return self._inlined(closure, args, _LoopPart(closure, wanted))

    def _repeated(self, closure: Closure, args: tuple[Any, ...]) -> Trace:
        """A ``Loop``, or else each turn by itself, if constants tell how many there are."""
        earlier = dict(self.problems)
        try:
            last = yield self._loop(closure, args)
        except _NotALoop:
            last = UNKNOWN
        if last is not UNKNOWN and self.problems == earlier:
            result = yield self._part(closure, "result", last)
            if result is _NEVER:
                raise Refusal("this loop never ends")
            return result
        as_loop, self.problems = self.problems, dict(earlier)
        result = yield self._inlined(closure, args)
        if self.problems != earlier and as_loop != earlier:
            self.problems = as_loop
        return result

    def _loop(self, closure: Closure, args: tuple[Any, ...]) -> Trace:
        """Add a ``Loop``, and give the arguments of the call that leaves it.

        The state is at first taken to be constant, and grows until a turn changes nothing else.
        """
        first, origin, problems = leaves_of(args), self.builder.origin, dict(self.problems)
        with self._subgraph() as test:  # where it cannot write to a reference, since it is traced again
            goes_on = yield self._part(closure, "test", args)
        self.builder.graph.nodes += test.nodes
        if _has_unknown((goes_on, args)) or _truth(goes_on) is False:
            raise _NotALoop
        carried: dict[int, TensorType] = {}
        while True:
            self.problems, self.builder.origin = dict(problems), origin
            with self._subgraph() as body:
                inputs = {at: Term(type_) for at, type_ in carried.items()}
                state = [inputs.get(at, leaf) for at, leaf in enumerate(first)]
                following = yield self._part(closure, "step", _with_leaves(args, state))
                if following is _NEVER:
                    raise _NotALoop
                if _has_unknown(following):
                    return UNKNOWN
                changed = _carried(state, leaves_of(following), carried)
                if changed == carried:
                    goes_on_again = yield self._part(closure, "test", following)
                    break
            carried = changed
        if goes_on_again is UNKNOWN:
            return UNKNOWN
        if not carried and self.problems == problems:
            raise Refusal("this loop never ends")
        body.inputs = [Term(TensorType((), "int64")), Term(TensorType((), "bool")), *inputs.values()]
        body.outputs = [goes_on_again, *(leaves_of(following)[at] for at in carried)]
        given = [None, goes_on, *(first[at] for at in carried)]
        outputs = self.builder.add(OnnxNode("Loop", list(carried.values()), given, {"body": body}))
        last: dict[int, NodeOutput] = dict(zip(carried, outputs, strict=True))
        return _with_leaves(args, [last.get(at, leaf) for at, leaf in enumerate(first)])


def _finish(trace: Trace) -> Any:
    stack, value, error = [trace], None, None
    while stack:
        try:
            stack.append(stack[-1].throw(error) if error else stack[-1].send(value))
            value = error = None
        except StopIteration as stop:
            stack.pop()
            value, error = stop.value, None
        except (RelayValueError, _NotALoop) as raised:
            stack.pop()
            error = raised.with_traceback(None)
    if error:
        raise error
    return value


def _callee_and_arguments(call: Call, operands: list[Any]) -> tuple[Any, Sequence[Any]]:
    return (operands[0], operands[1]) if call.op_name == "call_lowered" else (operands[-1], operands[:-1])


def _left(part: _LoopPart | None, value: Any) -> Any:
    """What a block gives where it leaves its loop with a value."""
    if part is None or part.wanted == "result":
        return value
    return constant(False) if part.wanted == "test" else _NEVER


def _gone_on(part: _LoopPart, args: list[Any]) -> Any:
    """What a block gives where its loop goes on with other arguments."""
    return {"test": constant(True), "step": tuple(args), "result": _NEVER}[part.wanted]


def _goes_on(step: BlockStep, closure: Closure) -> bool:
    """Whether the last step of a block is a call of the function that it stands in."""
    if step.node is None or step.branches or step.compute:
        return False
    assert isinstance(closure.code, Code)
    return step.inputs[-1] == ITSELF or closure.code.blank_frame[step.inputs[-1]] is closure


def _endings(block: Block, closure: Closure) -> set[bool]:
    """For each way in which a block can end, whether its function goes on by calling itself."""
    blocks, endings = [block], set()
    for each in blocks:
        last = next(step for step in each.steps if step.tail or step.node is None)
        blocks += last.branches
        if not last.branches:
            endings.add(_goes_on(last, closure))
    return endings


def _carried(state: list[Any], following: list[Any], known: dict[int, TensorType]) -> dict[int, TensorType]:
    """The places of a loop's state that change, with types that hold for every turn."""
    changed = {}
    for at, (now, then) in enumerate(zip(state, following, strict=True)):
        if now is not then or at in known:
            if not (isinstance(now, Term) and isinstance(then, Term)):
                raise _NotALoop
            changed[at] = _common_type(now.type, then.type)
    return changed


def _common_type(a: TensorType, b: TensorType) -> TensorType:
    if a.dtype != b.dtype or len(a.shape) != len(b.shape):
        raise Refusal("a value must have one rank and one dtype, whichever way the program goes")
    return TensorType.make(
        tuple(x if x == y else ANY for x, y in zip(a.shape, b.shape, strict=True)), a.dtype
    )


def _truth(term: Term) -> bool | None:
    """The value of a constant scalar bool."""
    return bool(term.value) if term.value is not None and (term.dtype, term.rank) == ("bool", 0) else None


def _stand_in(type_: Type | None) -> Any:
    if isinstance(type_, TupleType):
        return tuple(map(_stand_in, type_.fields))
    return Term(type_) if isinstance(type_, TensorType) else UNKNOWN


def _has_unknown(value: Any) -> bool:
    return any(leaf is UNKNOWN for leaf in leaves_of(value))


def _with_leaves(value: Any, leaves: Sequence[Any]) -> Any:
    remaining = iter(leaves)
    return mapped(lambda _: next(remaining), value)
