"""The form in which a function is run: blocks of steps, which read and write the slots of a frame."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from relaytext.evaluation.values import Value
from relaytext.ir import Expr, Var

#: The slot that takes a value which nothing reads.
DISCARDED = 0
#: The slot that holds the function which is running, so that a local function can call itself.
ITSELF = 1


class BlockStep:
    """One node to compute. Without ``compute`` it calls a function, takes a branch or ends its block."""

    __slots__ = ("node", "inputs", "target", "compute", "branches", "last_uses", "tail")

    def __init__(
        self,
        node: Expr | None,
        inputs: Sequence[int],
        target: int = DISCARDED,
        compute: Callable[..., Value] | None = None,
        branches: Sequence[Block] = (),
    ) -> None:
        #: None for the step that ends a block. Its one input is the block's value.
        self.node: Any = node
        self.inputs, self.target, self.compute, self.branches = inputs, target, compute, branches
        #: The slots that no later step reads.
        self.last_uses: Sequence[int] = ()
        #: If its value is that of its block, so that nothing has to wait for it: the nodes with that value.
        self.tail: Sequence[Expr] = ()


class Block:
    """The body of a function, a branch or a clause."""

    __slots__ = ("steps", "bound", "needs", "unneeded")

    def __init__(self) -> None:
        self.steps: list[BlockStep] = []
        #: The slots that are filled when it is entered, by a call or by a pattern.
        self.bound: dict[Expr, int] = {}
        #: The slots that it reads and the blocks around it fill.
        self.needs: set[int] = set()
        #: The slots to clear on entry.
        self.unneeded: Sequence[int] = ()


class Code:
    """A function, ready to run."""

    __slots__ = ("params", "slots", "blank_frame", "captured", "body")

    def __init__(self, params: Sequence[Var]) -> None:
        self.params = params
        #: The parameters come first, after the two slots that every frame has.
        self.slots: dict[Expr, int] = {param: slot for slot, param in enumerate(params, ITSELF + 1)}
        #: What a frame starts as. It has the constants.
        self.blank_frame: list[Value] = [None] * (ITSELF + 1 + len(params))
        #: The slots of the values that it takes from the function around it.
        self.captured: dict[Expr, int] = {}
        self.body = Block()
        self.body.bound.update(self.slots)

    def new_slot(self, node: Expr, value: Value = None) -> int:
        slot = self.slots[node] = len(self.blank_frame)
        self.blank_frame.append(value)
        return slot

    def frame(self, closure: Closure, args: Sequence[Value]) -> list[Value]:
        frame = self.blank_frame.copy()
        frame[ITSELF : ITSELF + 1 + len(args)] = closure, *args
        if closure.values:
            for slot, value in zip(self.captured.values(), closure.values, strict=True):
                frame[slot] = value
        return frame


class Closure:
    """A function as a value. The code of a global one is made when it is first called."""

    __slots__ = ("code", "values")

    def __init__(self, code: Code | Callable[[], Code], *values: Value) -> None:
        self.code, self.values = code, values


def plan_freeing(body: Block) -> None:
    """Mark the last use of each value of a function. One that a branch uses last is freed within it."""
    work: list[tuple[Block, Sequence[int]]] = [(body, ())]
    while work:
        block, handed_down = work.pop()
        on_entry = [*handed_down, *block.bound.values()]
        unread = {*on_entry, *[step.target for step in block.steps]}
        for step in reversed(block.steps):
            if step.target in unread:
                step.target = DISCARDED
            needed = step.inputs
            if step.branches:
                needed = [*needed, *[slot for branch in step.branches for slot in branch.needs]]
            last_uses = unread.intersection(needed)
            unread -= last_uses
            if step.branches:
                work += [(branch, [*last_uses]) for branch in step.branches]
            else:
                step.last_uses = [*last_uses]
        block.unneeded = [slot for slot in on_entry if slot in unread]
