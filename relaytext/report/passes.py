"""Which pass made each change in a log.

TVM's passes run other passes: each ends with InferType, and some run whole pipelines on scratch modules. So
the banner over the first dump that shows a change often names the wrong pass.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

from relaytext.files.logs import Dump
from relaytext.ir import Constant, Expr, Function, Module, Tensor, Var, remake, structural_equal, walk

_TVM_NAME = re.compile(r"pass name: ([^,\s]+)")
_NAME = re.compile(r"(?:\b(?:before|after|running)\b[\s:]*|\bpass\b[\s:]*)+([A-Za-z_][\w.]*\w)[^\w]*$", re.I)
_PRINT_IR = re.compile(r"PrintIR\((.+)\)")


class Banner(NamedTuple):
    """What the label of a dump says."""

    number: int
    line: int
    #: The pass, or the whole label if it names none.
    name: str
    is_before: bool
    #: Whether the log shows only the passes that the user chose, as TVM's PassPrintingInstrument does.
    is_chosen: bool

    @classmethod
    def of(cls, number: int, dump: Dump) -> Banner:
        label, lower = dump.label, dump.label.lower()
        found = _TVM_NAME.search(label) or _NAME.search(label) or _PRINT_IR.search(label)
        name = found[1] if found else label or f"dump {number}"
        is_before = "after" not in lower and ("before" in lower or "running pass" in lower)
        return cls(number, dump.line, name, is_before, "print ir " in lower or "printir(" in lower)

    @property
    def is_inference(self) -> bool:
        return self.name == "InferType"


@dataclass
class _Stage:
    """Dumps in a row that show the same program. The first and the last are kept, for their lines."""

    first: Module
    last: Module
    banners: list[Banner]

    @property
    def passes(self) -> list[Banner]:
        """The banners but those of InferType, which may be a part of another pass."""
        return [banner for banner in self.banners if not banner.is_inference]

    @property
    def inputs(self) -> tuple[str, ...] | None:
        """The names of the parameters of ``@main``, without the numbers that TVM's printer adds."""
        main = self.first.functions.get("main")
        if not isinstance(main, Function):
            return None
        return tuple(param.name_hint.rstrip("0123456789") for param in main.params)


class Step(NamedTuple):
    """A change to the program."""

    before: Module
    after: Module
    #: The pass that made it, or else where it lies, as in ``between A and B``.
    cause: str
    #: The dumps that stand for it, with the one to show first.
    banners: tuple[Banner, ...]


class History(NamedTuple):
    steps: list[Step]
    #: The dumps of the program.
    banners: list[Banner]
    #: The dumps of scratch modules and of a pass's unfinished work.
    left_out: list[Banner]


def history(dumps: Iterable[tuple[int, Dump]]) -> History:
    """The changes in a log, given its numbered dumps."""
    unreadable: set[int] = set()
    weights: dict[bytes, bytes] = {}

    def readable() -> Iterator[_Stage]:
        for number, dump in dumps:
            if dump.module is None:
                unreadable.add(number)
            else:
                _share_weights(dump.module, weights)
                yield _Stage(dump.module, dump.module, [Banner.of(number, dump)])

    everything = _joined(readable())
    stages = _joined(_without_unfinished(_joined(_without_scratch(everything))))
    banners = [banner for stage in stages for banner in stage.banners]
    left_out = sorted({banner for stage in everything for banner in stage.banners}.difference(banners))
    return History([_step(old, new, unreadable) for old, new in pairwise(stages)], banners, left_out)


def _share_weights(module: Module, known: dict[bytes, bytes]) -> None:
    """Every stage stays in memory, and most have the same weights."""
    for node in walk(module):
        if isinstance(node, Constant) and isinstance(node.data, Tensor):
            node.data.share_memory(known)


def _joined(stages: Iterable[_Stage]) -> list[_Stage]:
    joined: list[_Stage] = []
    for stage in stages:
        if joined and structural_equal(joined[-1].last, stage.first):
            joined[-1].last = stage.last
            joined[-1].banners += stage.banners
        else:
            joined.append(_Stage(stage.first, stage.last, list(stage.banners)))
    return joined


def _without_scratch(stages: list[_Stage]) -> Iterator[_Stage]:
    """A scratch module has TVM's own inputs or none, and the log returns from it to the program.

    Folding runs a constant expression as a module, and lowering a fused function, whose inputs are ``%p0``
    and so on. To learn the type of a part, a pass adds that to a module as ``@_tmp``.
    """
    last_seen = {stage.inputs: position for position, stage in enumerate(stages)}
    program: _Stage | None = None
    for position, stage in enumerate(stages):
        if "_tmp" in stage.first and not stage.passes:
            continue
        is_away = program and stage.inputs != program.inputs and last_seen[program.inputs] > position
        if not (is_away and (set(stage.inputs or ()) <= {"p"} or not stage.passes)):
            program = stage
            yield stage


def _without_unfinished(stages: list[_Stage]) -> Iterator[_Stage]:
    """What only InferType shows is the work in progress of a pass that the log names later."""
    last_named = max((position for position, stage in enumerate(stages) if stage.passes), default=0)
    kept: _Stage | None = None
    for position, stage in enumerate(stages):
        if stage.passes or position >= last_named or stage.banners[0].is_chosen:
            counts = True
        elif kept is None:  # an importer infers the types of ever larger parts, and the last is the program
            following = stages[position + 1]
            counts = bool(following.passes) and following.inputs == stage.inputs
        else:
            counts = _only_types_differ(kept.last, stage.first)
        if counts:
            kept = stage
            yield stage


def _only_types_differ(old: Module, new: Module) -> bool:
    def untyped(_: Expr, node: Expr) -> Expr:
        if isinstance(node, Var):
            return node.replace(type_annotation=None)
        return node.replace(ret_type=None) if isinstance(node, Function) else node

    return structural_equal(remake(old, untyped), remake(new, untyped))


def _step(old: _Stage, new: _Stage, unreadable: set[int]) -> Step:
    previous, first = old.banners[-1], new.banners[0]
    current = first
    is_bracketed = previous.is_before and not first.is_before and previous.name == first.name
    is_nested = first.is_inference and not is_bracketed and not _only_types_differ(old.last, new.first)
    if is_nested:  # InferType only shows what another pass did
        previous = old.passes[-1] if old.passes else previous
        current = new.passes[0] if new.passes else first

    is_unseen = is_nested and current.is_chosen and not (previous.is_before or current.is_before)
    banners: tuple[Banner, ...]
    if is_unseen or not unreadable.isdisjoint(range(previous.number, current.number)):
        cause, banners = f"between {previous.name} and {first.name}", (first,)
    elif not current.is_before and not (is_nested and current.is_inference):
        cause = current.name
        banners = (current, first, previous) if previous.is_before else (current, first)
    elif previous.is_before:
        cause, banners = previous.name, (previous,)
    elif current.is_before:
        cause, banners = f"between {previous.name} and {current.name}", (current, first)
    else:
        cause, banners = f"a pass after {previous.name} that has no dump of its own", (first,)
    return Step(old.last, new.first, cause, banners)
