"""What planning makes of ``on_device`` hints before it unifies anything."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from relaytext.analysis.devices.annotations import ATOMS
from relaytext.analysis.devices.constraints import Constraints
from relaytext.ir import Call, Expr, Function, Let, Module, TupleGetItem, device_copy, remake
from relaytext.ir.order import post_order
from relaytext.target import UNCONSTRAINED, VirtualDevice


def settle_hints(mod: Module, read: Constraints) -> Module:
    """Pin the hint on a let's value or a function's body, and move a hint on a tuple out to its field.

    A field is then copied alone, and a variable or a result lives where the hint says.
    """
    hints = {call for call, move in read.moves.items() if move.is_hint}

    def pin(value: Expr) -> Expr:
        if value not in hints or not isinstance(value, Call):
            return value
        if not isinstance(value.args[0], ATOMS):
            return _flagged(value, constrain_result=True)
        # Nothing is computed here, so a variable that has to live elsewhere can be fetched.
        fetched = _flagged(value, constrain_result=True, constrain_body=False)
        return value.replace(args=(fetched,), checked_type=value.checked_type)

    def settle(old: Expr, new: Expr) -> Expr:
        if isinstance(new, TupleGetItem) and (hint := new.tuple_value) in hints and isinstance(hint, Call):
            new = hint.replace(args=(new,), checked_type=new.checked_type)
            hints.add(new)
        elif isinstance(new, Let) and (value := pin(new.value)) is not new.value:
            return new.replace(value=value, checked_type=new.checked_type)
        elif isinstance(new, Function) and (body := pin(new.body)) is not new.body:
            return new.replace(body=body, checked_type=new.checked_type)
        elif old in hints:
            hints.add(new)
        return new

    return _rewritten(mod, read, settle) if hints else mod


def _flagged(hint: Call, **flags: bool) -> Call:
    return hint.replace(attrs=hint.attrs | flags, checked_type=hint.checked_type)


class Guess:
    """The device that each node is first wanted on, and the arguments that are also wanted on another.

    It goes by the annotations alone, and takes every call for an operator's.
    """

    def __init__(self, read: Constraints) -> None:
        self._read = read
        self.devices: dict[Expr, VirtualDevice] = {}
        self.shared: set[Expr] = set()
        #: The annotations whose arguments are where they say, and so need no copy.
        self.obeyed: set[Expr] = set()

    def as_in_tvm(self) -> Guess:
        """An argument stays with the user that a walk from the result comes to first."""
        if self._read.moves:
            post_order(self._read.roots, self._hand_down)
        return self

    def annotations_first(self) -> Guess:
        """An argument stays where an annotation has it, and a hint reaches through a field or a let."""
        self.obeyed.update(self._read.moves)
        for call, move in self._read.moves.items():
            self._want(call.operands()[-1], move.source)
        for node in reversed(self._read.order):
            if isinstance(node, TupleGetItem):
                self._want(node.tuple_value, self.devices.get(node, UNCONSTRAINED))
            elif isinstance(node, Let):
                self._want(node.body, self.devices.get(node, UNCONSTRAINED))
            self._hand_down(node)
        return self

    def _want(self, node: Expr, device: VirtualDevice) -> bool:
        joined = self.devices.get(node, UNCONSTRAINED).join(device)
        if joined is not None:
            self.devices[node] = joined
        return joined is not None

    def _hand_down(self, node: Expr) -> Sequence[Expr]:
        if not isinstance(node, Call):
            return self._read.operands[node]
        moves, device = self._read.moves, self.devices.get(node, UNCONSTRAINED)
        if move := moves.get(node):
            self._want(node, move.destination)
            device = device if move.source.is_fully_unconstrained else move.source
        if not device.is_fully_unconstrained:
            for arg in node.args:
                if not self._want(arg, device) and (arg not in moves or moves[arg].is_copy):
                    self.shared.add(arg)
        return node.args


def copy_shared_arguments(mod: Module, read: Constraints, guess: Guess) -> tuple[Module, set[Expr]]:
    """Copy each argument that calls on different devices share. Gives the new module and the new copies."""
    shared = guess.shared
    copies: set[Expr] = set()

    def canonical(node: Expr) -> VirtualDevice:
        return read.canonical(guess.devices.get(node, UNCONSTRAINED))

    def repair(old: Expr, new: Expr) -> Expr:
        if not isinstance(old, Call) or not isinstance(new, Call):
            return new
        if shared.isdisjoint(old.args) or old in guess.obeyed:
            return new
        args = list(new.args)
        for i, arg in enumerate(old.args):
            if arg in shared and UNCONSTRAINED != canonical(old) != canonical(arg):
                copy = device_copy(args[i], canonical(arg), canonical(old))
                args[i] = copy.replace(checked_type=arg.checked_type)
                copies.add(args[i])
        return new.replace(args=args, checked_type=new.checked_type) if tuple(args) != new.args else new

    return _rewritten(mod, read, repair) if shared else mod, copies


def _rewritten(mod: Module, read: Constraints, rule: Callable[[Expr, Expr], Expr]) -> Module:
    """Sealed functions stay as they are."""
    return remake(
        mod, rule, given={function: function for function in read.sealed}, order=read.order, keeps_types=True
    )
