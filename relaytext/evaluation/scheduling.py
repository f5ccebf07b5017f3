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
from relaytext.evaluation.code import ITSELF, Block, BlockStep, Closure, Code, plan_freeing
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
from relaytext.ir.graph import Scope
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
    """Each block has a scope, which tells where it lies. Unlike those of ``Graph``, a let opens none."""

    def __init__(self, params: Sequence[Var], body: Expr, globals_: Globals) -> None:
        self._globals, self._body = globals_, body
        #: The innermost scope around all the uses of each node.
        self._homes: dict[Expr, Scope] = {}
        #: The scopes that each function, if and match opens.
        self._opened: dict[Expr, list[Scope]] = {}
        #: The block of each scope, and the function that it is a part of.
        self._blocks: dict[Scope, Block] = {}
        self._codes: dict[Scope, Code] = {}
        #: The scope that each variable is bound for. That of a let has the let's value instead.
        self._binders: dict[Expr, Scope | Expr] = {}
        #: The node that a let or its variable stands for.
        self._aliases: dict[Expr, Expr] = {}
        #: The values that a frame starts with.
        self._constants: dict[Expr, Value] = {}

        outermost = self._homes[body] = self._open_function(params, None, None)
        self.code = self._codes[outermost]
        order = post_order([body], _computed_from)
        for node in reversed(order):
            if not node.is_atom:
                self._place_operands(node)
        for node in order:
            self._add(node, self._homes[node])
        plan_freeing(self._closed(outermost, body))
        # What was needed before it had a slot was taken to come from outside. Only a free variable does.
        for node in self.code.captured:
            if type(node) is not Var or node in self._binders:
                raise _out_of_scope(next((var for var, to in self._aliases.items() if to is node), node))

    # Finding the scope of each node, users first

    def _place_operands(self, node: Expr) -> None:
        home, homes, operands = self._homes[node], self._homes, _computed_from(node)
        scopes = self._scopes_of_operands(node, home) if node.has_blocks else [home] * len(operands)
        for operand, scope in zip(operands, scopes, strict=True):
            if (known := homes.setdefault(operand, scope)) is not scope:
                homes[operand] = scope.shared_with(known)

    def _scopes_of_operands(self, node: Expr, home: Scope) -> list[Scope]:
        if type(node) is Let:
            function = unannotated(node.value)
            self._bind(node.var, function if type(function) is Function else node.value)
            return [home, home]
        if type(node) is Function:
            self._opened[node] = [self._open_function(node.params, node, home)]
            return self._opened[node]
        if type(node) is If:
            self._opened[node] = [self._open_branch((), node, home) for _ in range(2)]
        elif type(node) is Match:
            self._opened[node] = [self._open_branch(clause.binders(), node, home) for clause in node.clauses]
        else:
            raise EvaluationError(f"{named(node)} cannot be evaluated", node)
        return [home, *self._opened[node]]

    def _open_function(self, params: Sequence[Var], node: Function | None, parent: Scope | None) -> Scope:
        scope, code = Scope(node, parent), Code(params)
        self._codes[scope], self._blocks[scope] = code, code.body
        if node:
            code.slots[node] = ITSELF
        for param in params:
            self._bind(param, scope)
        return scope

    def _open_branch(self, variables: Sequence[Var], node: Expr, parent: Scope) -> Scope:
        scope, code, block = Scope(node, parent), self._codes[parent], Block()
        self._codes[scope], self._blocks[scope] = code, block
        for var in variables:
            self._bind(var, scope)
            block.bound[var] = code.new_slot(var)
        return scope

    def _bind(self, var: Var, binder: Scope | Expr) -> None:
        if var in self._binders:
            raise EvaluationError(f"{named(var)} is bound a second time", var)
        self._binders[var] = binder

    # Making the steps, operands first

    def _add(self, node: Any, home: Scope) -> None:
        kind = type(node)
        if kind is Var:
            self._add_variable(node, home)
        elif kind is Let:
            self._aliases[node] = self._aliases.get(node.body, node.body)
        elif node.is_atom:
            try:
                self._constants[node] = self._globals.value_of(node)
            except RelayValueError as error:
                self._step(home, node, (), refusal(str(error)))
        elif kind is Function:
            (scope,) = self._opened[node]
            plan_freeing(self._closed(scope, node.body))
            self._step(home, node, [*self._codes[scope].captured], partial(Closure, self._codes[scope]))
        elif node.has_blocks:
            subject, *results = _computed_from(node)
            branches = list(map(self._closed, self._opened[node], results))
            self._step(home, node, [subject]).branches = branches
        elif kind is Call and (type(node.op) not in (Op, Constructor) or node.op_name == "call_lowered"):
            self._step(home, node, _computed_from(node))
        else:
            self._step(home, node, _computed_from(node), computation(self._with_needed_type(node)))

    def _with_needed_type(self, node: Expr) -> Expr:
        """TVM gives ``argmax`` the width of its argument's first size, which an array does not tell."""
        if type(node) is Call and node.op_name in ("argmax", "argmin") and not node.checked_type:
            return node.replace(checked_type=self._types.get(node))
        return node

    @cached_property
    def _types(self) -> Mapping[Expr, Type | None]:
        return inference(self._body).types

    def _add_variable(self, var: Var, home: Scope) -> None:
        if (binder := self._binders.get(var)) is None:
            return
        if isinstance(binder, Expr):
            self._aliases[var] = self._aliases.get(binder, binder)
            binder = self._homes[binder]
        if home is not binder and not home.is_within(binder):
            raise _out_of_scope(var)

    def _step(self, home: Scope, node: Expr, operands: Sequence[Expr], compute: Any = None) -> BlockStep:
        code = self._codes[home]
        step = BlockStep(
            node, [self._slot(operand, code) for operand in operands], code.new_slot(node), compute
        )
        self._blocks[home].steps.append(step)
        return step

    def _slot(self, node: Expr, code: Code) -> int:
        node = self._aliases.get(node, node)
        if (slot := code.slots.get(node)) is not None:
            return slot
        if node in self._constants:
            return code.new_slot(node, self._constants[node])
        slot = code.captured[node] = code.new_slot(node)
        return slot

    def _closed(self, scope: Scope, result: Expr) -> Block:
        """The block of a scope, ended with the step that gives its value."""
        block, code = self._blocks[scope], self._codes[scope]
        steps, slot = block.steps, self._slot(result, code)
        if steps and steps[-1].target == slot:
            _mark_tail(steps)
        steps.append(BlockStep(None, [slot]))
        if block is not code.body:
            for step in steps:
                block.needs.update(step.inputs, *[branch.needs for branch in step.branches])
            block.needs.difference_update(block.bound.values(), [step.target for step in steps])
        return block


def _out_of_scope(var: Expr) -> EvaluationError:
    return EvaluationError(f"{named(var)} is used outside its scope", var)


def _mark_tail(steps: Sequence[BlockStep]) -> None:
    """The last step gives the value of its block. An ``on_device`` around it need not wait for it."""
    position = len(steps) - 1
    while position and _annotates(steps[position], steps[position - 1]):
        position -= 1
    steps[position].tail = [step.node for step in steps[position:]]


def _annotates(step: BlockStep, before: BlockStep) -> bool:
    return type(step.node) is Call and step.node.op_name == "on_device" and step.inputs == [before.target]
