"""Which of the supported calls of one block go into one region."""

from __future__ import annotations

from collections.abc import Container, Hashable, Sequence
from typing import NamedTuple

from relaytext.analysis.devices.annotations import move_of
from relaytext.ir import Call, Expr, TensorType, Tuple, TupleGetItem, TupleType, Type
from relaytext.ir.order import post_order
from relaytext.transform.cutting import Cutter
from relaytext.transform.regions.blocks import CodeBlock, CodeBlocks


class Offload(NamedTuple):
    #: What it computes, inputs first.
    nodes: list[Expr]
    #: The variables and the annotations through which its nodes use each other, and what each stands for.
    aliases: dict[Expr, Expr]
    #: What it uses and does not compute, in the order in which the program comes to them.
    inputs: list[Expr]
    outputs: list[Expr]
    #: The variables that nothing outside it uses.
    hidden: list[Expr]


class _Slot(NamedTuple):
    """Names a region. A path from one region to another leads to a higher level, so none comes back."""

    level: int
    #: The device, and the number of effects that have run before.
    setting: Hashable


class Levels:
    """Gives each call the lowest level that it can have, which makes the fewest regions."""

    def __init__(
        self, cutter: Cutter, blocks: CodeBlocks, block: CodeBlock, supported: Container[Expr]
    ) -> None:
        self._cutter, self._blocks, self._block, self._supported = cutter, blocks, block, supported
        self._order, self._begun = blocks.in_running_order(block)
        self._inputs = {node: blocks.inputs(node) for node in self._order}
        #: Those that use each node. None stands for the end of the block, or for an unused let.
        self._users: dict[Expr, list[Expr | None]] = {node: [] for node in self._order}
        for node, inputs in self._inputs.items():
            for each in inputs:
                if each in self._users:
                    self._users[each].append(node)
        if block.lets and (result := block.lets[-1].body) in self._users:
            self._users[result].append(None)
        for users in self._users.values():
            if not users:
                users.append(None)
        self._slots: dict[Expr, _Slot] = {}
        #: For a variable or an annotation that only hands on the value of a node in a region, that node.
        self._sources: dict[Expr, Expr] = {}
        self._aliases: dict[Expr, list[Expr]] = {}

    def regions(self) -> list[Offload]:
        self._place_early()
        self._settle_from_the_end()
        members: dict[_Slot, list[Expr]] = {}
        for node in self._order:
            if node in self._slots:
                members.setdefault(self._slots[node], []).append(node)
        return [self._region(slot, nodes) for slot, nodes in members.items()]

    def _place_early(self) -> None:
        cutter, slots, effects = self._cutter, self._slots, self._cutter.effects
        #: The lowest level at which each value that is in no region can be an input.
        ready: dict[Expr, int] = {}
        effects_so_far = 0
        feeding = set(post_order([n for n in self._order if n in self._supported], self._handed_on))
        for node in self._order:
            sources = [self._sources.get(each, each) for each in self._inputs[node]]
            if self._is_alias(node) and sources[0] in slots:
                self._sources[node] = sources[0]
                self._aliases.setdefault(sources[0], []).append(node)
            elif type(node) is TupleGetItem and sources[0] in slots:
                slots[node] = slots[sources[0]]
            else:
                is_member = node in self._supported or (node in feeding and self._is_tuple_of_data(node))
                setting = (cutter.device_of(node), effects_so_far) if is_member else None
                level = 0
                for each in sources:
                    if (slot := slots.get(each)) is None:
                        level = max(level, ready.get(each, 0))
                    else:
                        level = max(level, slot.level if slot.setting == setting else slot.level + 1)
                if is_member:
                    slots[node] = _Slot(level, setting)
                else:
                    ready[node] = level
            if effects and self._is_barrier(node):
                effects_so_far += 1

    def _handed_on(self, node: Expr) -> Sequence[Expr]:
        """The inputs of a supported call, and of what only packs, unpacks or names its arguments."""
        is_plumbing = type(node) in (Tuple, TupleGetItem) or self._is_alias(node)
        return self._inputs.get(node, ()) if is_plumbing or node in self._supported else ()

    def _is_barrier(self, node: Expr) -> bool:
        """An effect, or the let of a value that has one. Only lets without effects can then change places."""
        effects, lets = self._cutter.effects, self._cutter.graph.lets
        if node in lets:
            return lets[node].value in effects
        return node in effects and (node.has_blocks or effects.acts(node))

    def _is_alias(self, node: Expr) -> bool:
        if type(node) is not Call:
            return self._cutter.only_names(node)
        move = move_of(node)
        return bool(move and move.is_pin and self._cutter.planned_device_of(node) == move.source)

    def _is_tuple_of_data(self, node: Expr) -> bool:
        if type(node) is not Tuple or self._cutter.constant_of(node):
            return False
        return _is_data(self._cutter.types.get(node))

    def _slots_using(self, node: Expr) -> set[_Slot | None]:
        """The regions that use a value, with None for whatever else does."""
        found: set[_Slot | None] = set()
        waiting = list(self._users[node])
        for user in waiting:
            if user in self._sources:
                waiting += self._users[user]
            else:
                found.add(self._slots.get(user) if user else None)
        return found

    def _settle_from_the_end(self) -> None:
        """A value that only one later region uses moves there. A tuple leaves a region that needs none."""
        slots = self._slots
        for node in reversed(self._order):
            if node not in slots:
                continue
            if type(node) is TupleGetItem and not self._is_field_of_a_tuple(node):
                continue  # it stays with its call, so that regions give tensors
            using = self._slots_using(node)
            only = next(iter(using)) if len(using) == 1 else None
            if only and only.setting == slots[node].setting:
                slots[node] = only
            elif node not in self._supported and slots[node] not in using:
                del slots[node]
                for alias in self._aliases.pop(node, ()):
                    del self._sources[alias]

    def _is_field_of_a_tuple(self, node: Expr) -> bool:
        while type(node) is TupleGetItem:
            node = self._sources.get(node.tuple_value, node.tuple_value)
        return type(node) is Tuple

    def _region(self, slot: _Slot, nodes: list[Expr]) -> Offload:
        used = dict.fromkeys(each for node in nodes for each in self._inputs[node])
        own = [alias for node in nodes for alias in self._aliases.get(node, ())]
        aliases = {alias: self._sources[alias] for alias in own}
        inputs = [each for each in used if each not in aliases and self._slots.get(each) != slot]
        if self._cutter.effects:
            inputs.sort(key=lambda each: self._begun.get(each, -1))
        outputs = [node for node in nodes if self._slots_using(node) != {slot}]
        hidden = [alias for alias in own if self._slots_using(alias) == {slot}]
        return Offload(nodes, aliases, inputs, outputs, hidden)


def _is_data(found: Type | None) -> bool:
    """Whether a type, as far as it is known, holds nothing but tensors."""
    if isinstance(found, TupleType):
        return all(map(_is_data, found.fields))
    return found is None or isinstance(found, TensorType)
