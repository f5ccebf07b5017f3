"""The data flow of a lowered program, whose kernels write their results into tensors that they are given."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from relaytext.ir import Call, Constant, Expr, GlobalVar, Graph, Tuple


class Kernel(NamedTuple):
    """A call of a lowered function: its name, and what it takes, each with a word for its role."""

    name: str
    inputs: list[tuple[str, Expr]]


class Kernels:
    """``origins`` has the node that a let's variable or an ``on_device`` stands for."""

    def __init__(self, graph: Graph, origins: Mapping[Expr, Expr]) -> None:
        self._origins = origins
        self.calls: dict[Expr, Kernel] = {}
        #: The kernel that fills a tensor, for each that is filled once.
        self.writers: dict[Expr, Expr] = {}
        #: The nodes that only pack arguments or manage memory.
        self.hidden: set[Expr] = set()
        written: dict[Expr, Sequence[Expr]] = {}
        calls = [node for node in graph.order if type(node) is Call]
        for call in calls:
            if call.op_name in ("vm.invoke_tvm_op", "call_lowered") and len(call.args) in (2, 3):
                callee, *packs = map(self._origin, call.args)
                if type(callee) is GlobalVar and all(type(pack) is Tuple for pack in packs):
                    self.calls[call] = Kernel(callee.name_hint, [("", arg) for arg in packs[0].operands()])
                    written[call] = packs[1].operands() if packs[1:] else ()
                    self.hidden.update(pack for pack in packs if graph.use_counts[pack] == 1)
        counts = Counter(self._origin(tensor) for tensors in written.values() for tensor in tensors)
        for writer, tensors in written.items():
            for tensor in tensors:
                self._note_result(writer, tensor, is_only_writer=counts[self._origin(tensor)] == 1)
        if self.writers:
            self.hidden.update(call for call in calls if call.op_name == "memory.kill")
            self.hidden -= {
                self._origin(arg)
                for call in calls
                if call.op_name == "memory.alloc_tensor" and call not in self.writers
                for arg in call.args
            }

    def _origin(self, node: Expr) -> Expr:
        return self._origins.get(node, node)

    def _note_result(self, writer: Expr, tensor: Expr, is_only_writer: bool) -> None:
        inputs, allocation = self.calls[writer].inputs, self._origin(tensor)
        if not (is_only_writer and type(allocation) is Call and allocation.op_name == "memory.alloc_tensor"):
            inputs.append(("writes", tensor))
            return
        self.writers[allocation] = writer
        needs = list(allocation.args)
        if (
            needs
            and type(storage := self._origin(needs[0])) is Call
            and storage.op_name == "memory.alloc_storage"
        ):
            self.hidden.add(storage)
            needs[:1] = storage.args
        computed = {self._origin(need): need for need in needs if type(self._origin(need)) is not Constant}
        inputs += [("size", need) for need in computed.values()]
