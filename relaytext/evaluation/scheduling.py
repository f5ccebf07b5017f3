"""Turning the graph of a function into steps, once for all its runs.

A node belongs to the innermost block that holds all its uses, and runs there at its first use. A let needs no
step, since its variable is just another name for the slot of its value.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property, partial
from typing import Any

from relaytext.analysis.effects import operands_in_order
from relaytext.analysis.problems import named
from relaytext.analysis.types import inference
from relaytext.errors import RelayValueError
from relaytext.evaluation.code import ITSELF, Block, Closure, Code, Step, plan_freeing
from relaytext.evaluation.primitives import computation, refusal
from relaytext.evaluation.values import EvaluationError, Value
from relaytext.ir import (
    Call,
    Constant,
    Constructor,
    Expr,
    Function,
    GlobalVar,
    If,
    Let,
    Match,
    MetaRef,
    Module,
    Op,
    Type,
    Var,
)
from relaytext.ir.expr import unannotated
from relaytext.ir.order import post_order
from relaytext.op.arrays import array_of


class Globals:
    """The functions and constructors of a module, as values."""

    def __init__(self, mod: Module | None) -> None:
        self._functions: Mapping[str, Expr] = mod.functions if mod else {}
        self._constructors = mod.constructors if mod and mod.type_definitions else {}
        self._closures: dict[str, Closure] = {}

    def value_of(self, node: Expr) -> Value:
        """The value of a node that has no operands and is not a variable."""
        if type(node) is Constant:
            if isinstance(node.data, MetaRef):
                raise RelayValueError(node.data.complaint)
            return array_of(node.data)
        if type(node) is GlobalVar:
            return self._global(node)
        if type(node) is Constructor:
            fields = [Var("field") for _ in self._constructors.get(node.name_hint, node).inputs]
            return Closure(schedule(fields, Call(node, fields), self))
        if type(node) is Op:
            raise RelayValueError(f"the operator {named(node)} can be called, but it is not a value")
        raise RelayValueError(f"{named(node)} cannot be evaluated")

    def _global(self, node: GlobalVar) -> Closure:
        name = node.name_hint
        if name not in self._closures:
            if (function := self._functions.get(name)) is None:
                raise RelayValueError(f"{named(node)} is not defined")
            if not isinstance(function, Function):
                raise RelayValueError(f"{named(node)} is a TIR function, which cannot be evaluated")
            self._closures[name] = Closure(partial(self._closed_code, function))
        return self._closures[name]

    def _closed_code(self, function: Function) -> Code:
        code = schedule(function.params, function.body, self)
        for var in code.captured:
            raise EvaluationError(f"{named(var)} is not bound by any function, let or pattern", var)
        return code


def schedule(params: Sequence[Var], body: Expr, globals_: Globals) -> Code:
    """The code of a function. Its free variables are what it has ``captured``."""
    return _Scheduler(params, body, globals_).code


def _computed_from(node: Any) -> Sequence[Expr]:
    """The operands that need a value, in the order in which they run."""
    if type(node) is Call and type(node.op) in (Op, Constructor):
        return node.args
    if type(node) is Match:
        return node.data, *[clause.rhs for clause in node.clauses]
    return operands_in_order(node)


class _Scheduler:
    def __init__(self, params: Sequence[Var], body: Expr, globals_: Globals) -> None:
        self._globals, self._body = globals_, body
        #: The innermost block around all the uses of each node.
        self._homes: dict[Expr, Any] = {}
        #: The blocks of each function, if and match.
        self._blocks: dict[Expr, list[Block]] = {}
        #: The block that each variable is bound for. That of a let has the let's value instead.
        self._binders: dict[Expr, Block | Expr] = {}
        #: The node that a let or its variable stands for.
        self._aliases: dict[Expr, Expr] = {}
        #: The values that every frame starts with.
        self._constants: dict[Expr, Value] = {}

        outermost = self._homes[body] = self._function_block(params, None, None)
        self.code = outermost.code
        order = post_order([body], _computed_from)
        for node in reversed(order):
            if not node.is_atom:
                self._place_operands(node)
        for node in order:
            self._add(node, self._homes[node])
        self._close(outermost, body)
        plan_freeing(outermost)
        # What was needed before it had a slot was taken to come from outside. Only a free variable does.
        for node in self.code.captured:
            if type(node) is not Var or node in self._binders:
                raise _out_of_scope(next((var for var, to in self._aliases.items() if to is node), node))

    # Finding the block of each node, users first

    def _place_operands(self, node: Any) -> None:
        home, homes, operands = self._homes[node], self._homes, _computed_from(node)
        places = self._open_blocks(node, home) if node.has_blocks else [home] * len(operands)
        for operand, block in zip(operands, places, strict=True):
            if (known := homes.setdefault(operand, block)) is not block:
                homes[operand] = block.shared_with(known)

    def _open_blocks(self, node: Expr, home: Block) -> list[Block]:
        """The block in which a node uses each of its operands."""
        if type(node) is Let:
            function = unannotated(node.value)
            self._bind(node.var, function if type(function) is Function else node.value)
            return [home, home]
        if type(node) is Function:
            self._blocks[node] = [self._function_block(node.params, node, home)]
            return self._blocks[node]
        if type(node) is If:
            self._blocks[node] = [Block(home.code, node, home) for _ in range(2)]
        elif type(node) is Match:
            self._blocks[node] = [Block(home.code, node, home) for _ in node.clauses]
            for clause, block in zip(node.clauses, self._blocks[node], strict=True):
                for var in clause.binders():
                    self._bind(var, block)
                    block.bound[var] = home.code.new_slot(var)
        else:
            raise EvaluationError(f"{named(node)} cannot be evaluated", node)
        return [home, *self._blocks[node]]

    def _function_block(self, params: Sequence[Var], node: Function | None, parent: Block | None) -> Block:
        code = Code(params)
        code.body = Block(code, node, parent)
        code.body.bound.update(code.slots)
        if node:
            code.slots[node] = ITSELF
        for param in params:
            self._bind(param, code.body)
        return code.body

    def _bind(self, var: Var, binder: Block | Expr) -> None:
        if var in self._binders:
            raise EvaluationError(f"{named(var)} is bound a second time", var)
        self._binders[var] = binder

    # Making the steps, operands first

    def _add(self, node: Any, block: Block) -> None:
        kind = type(node)
        if kind is Var:
            self._add_variable(node, block)
        elif kind is Let:
            self._aliases[node] = self._aliases.get(node.body, node.body)
        elif node.is_atom:
            try:
                self._constants[node] = self._globals.value_of(node)
            except RelayValueError as error:
                self._step(block, node, (), refusal(str(error)))
        elif kind is Function:
            (body,) = self._blocks[node]
            self._close(body, node.body)
            plan_freeing(body)
            self._step(block, node, [*body.code.captured], partial(Closure, body.code))
        elif node.has_blocks:
            subject, *results = _computed_from(node)
            for branch, result in zip(self._blocks[node], results, strict=True):
                self._close(branch, result)
            self._step(block, node, [subject]).branches = self._blocks[node]
        elif kind is Call and (type(node.op) not in (Op, Constructor) or node.op_name == "call_lowered"):
            self._step(block, node, _computed_from(node))
        else:
            self._step(block, node, _computed_from(node), computation(self._with_needed_type(node)))

    def _with_needed_type(self, node: Expr) -> Expr:
        """TVM gives ``argmax`` the width of its argument's first size, which an array does not tell."""
        if type(node) is Call and node.op_name in ("argmax", "argmin") and not node.checked_type:
            return node.replace(checked_type=self._types.get(node))
        return node

    @cached_property
    def _types(self) -> Mapping[Expr, Type | None]:
        return inference(self._body).types

    def _add_variable(self, var: Var, block: Block) -> None:
        if (binder := self._binders.get(var)) is None:
            return
        if isinstance(binder, Expr):
            self._aliases[var] = self._aliases.get(binder, binder)
        home = binder if isinstance(binder, Block) else self._homes[binder]
        if block is not home and not block.is_within(home):
            raise _out_of_scope(var)

    def _step(self, block: Block, node: Expr, operands: Sequence[Expr], compute: Any = None) -> Step:
        code = block.code
        step = Step(node, [self._slot(operand, code) for operand in operands], code.new_slot(node), compute)
        block.steps.append(step)
        return step

    def _slot(self, node: Expr, code: Code) -> int:
        node = self._aliases.get(node, node)
        if (slot := code.slots.get(node)) is not None:
            return slot
        if node in self._constants:
            return code.new_slot(node, self._constants[node])
        slot = code.captured[node] = code.new_slot(node)
        return slot

    def _close(self, block: Block, result: Expr) -> None:
        """End a block with the step that gives its value."""
        steps, slot = block.steps, self._slot(result, block.code)
        if steps and steps[-1].target == slot:
            _mark_tail(steps)
        steps.append(Step(None, [slot]))
        if block is not block.code.body:
            for step in steps:
                block.needs.update(step.inputs, *[branch.needs for branch in step.branches])
            block.needs.difference_update(block.bound.values(), [step.target for step in steps])


def _out_of_scope(var: Expr) -> EvaluationError:
    return EvaluationError(f"{named(var)} is used outside its scope", var)


def _mark_tail(steps: Sequence[Step]) -> None:
    """The last step gives the value of its block. An ``on_device`` around it need not wait for it."""
    position = len(steps) - 1
    while position and _annotates(steps[position], steps[position - 1]):
        position -= 1
    steps[position].tail = [step.node for step in steps[position:]]


def _annotates(step: Step, before: Step) -> bool:
    return type(step.node) is Call and step.node.op_name == "on_device" and step.inputs == [before.target]
