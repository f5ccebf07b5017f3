"""Device planning: from hints to a device for every value, with copies between them."""

from __future__ import annotations

import re
from collections.abc import Container, Iterator

from relaytext.analysis.devices.annotations import operator_name
from relaytext.analysis.devices.conflicts import told_apart
from relaytext.analysis.devices.constraints import Constraints, Demand
from relaytext.analysis.devices.domains import Claim, Clash
from relaytext.analysis.devices.vm import require_config
from relaytext.analysis.problems import named
from relaytext.collector import pauses_collector
from relaytext.errors import RelayValueError
from relaytext.ir import (
    Call,
    Expr,
    Function,
    GlobalVar,
    Graph,
    Module,
    Opaque,
    PrimFunc,
    Var,
    structural_equal,
)
from relaytext.ir.attrs import RECORD
from relaytext.ir.order import post_order
from relaytext.target import CompilationConfig
from relaytext.transform.comments import with_comments
from relaytext.transform.plan.defaults import apply_defaults, avoid_copies
from relaytext.transform.plan.hints import Guess, copy_shared_arguments, settle_hints
from relaytext.transform.plan.output import planned_functions

_BUFFER_SCOPE = re.compile(r'buffers = \{[^}]*\bscope="(?!global")[^"]')


class DeviceConflictError(RelayValueError):
    """Two annotations put one value on two devices. ``annotations`` has their nodes."""

    annotations: tuple[Expr, Expr]


@pauses_collector
def plan_devices(mod: Module, config: CompilationConfig) -> Module:
    """Give every parameter and result a device, and put a ``device_copy`` wherever one is needed.

    >>> from relaytext import parse
    >>> mod = parse('fn (%x) { exp(on_device(%x, virtual_device="cuda")) }')
    >>> main = plan_devices(mod, CompilationConfig(["llvm", "cuda"]))["main"]
    >>> print(main.params[0].virtual_device, main.body.args[0].op, main.virtual_device)
    cuda:0 device_copy cpu:0
    """
    require_config(config)
    given = Constraints(mod, config)
    was_planned = given.is_planned and not given.conflicts
    constraints = before_defaults(given, config)
    apply_defaults(constraints, config)
    changed = {
        name: new
        for name, new in planned_functions(constraints, given).items()
        if new is not mod[name] and not (was_planned and structural_equal(new, mod[name], map_free_vars=True))
    }
    if not changed:
        return mod
    planned = mod.after_pass({**mod.functions, **changed})
    has_comments = any(node.spelling.comments for node in given.moves)  # of annotations, which may be gone
    return with_comments(Graph(mod), planned, {}) if has_comments else planned


def before_defaults(given: Constraints, config: CompilationConfig) -> Constraints:
    """All that the annotations decide. The module may be a copy, with its hints settled."""
    mod = given.module
    _refuse_what_is_not_understood(mod, given)
    if given.is_planned and not given.conflicts:
        return given.read_as_planned()
    settled = settle_hints(mod, given)
    constraints = _solved(settled, given if settled is mod else Constraints(settled, config), config)
    avoid_copies(constraints)
    return constraints


def _solved(mod: Module, plain: Constraints, config: CompilationConfig) -> Constraints:
    """Constraints that hold: with copies of shared arguments if possible, since those are only a guess."""
    repaired, copies = copy_shared_arguments(mod, plain, Guess(plain).as_in_tvm())
    attempts = [Constraints(repaired, config), plain] if copies else [plain]
    for attempt in attempts:
        if not attempt.conflicts:
            return attempt
    # Which user comes first is an accident of order, which partitioning can change.
    repaired, more_copies = copy_shared_arguments(mod, plain, Guess(plain).annotations_first())
    if more_copies and not (attempt := Constraints(repaired, config)).conflicts:
        return attempt
    raise _conflict(*next(_between_annotations(attempts, copies)))


def _between_annotations(
    attempts: list[Constraints], guessed: Container[Expr]
) -> Iterator[tuple[Demand, Clash]]:
    for attempt in attempts:
        for use, clash in attempt.conflicts:
            if clash.wanted.node not in guessed and clash.found.node not in guessed:
                yield use, clash


def _conflict(use: Demand, clash: Clash) -> DeviceConflictError:
    wanted, found = told_apart(clash)
    head = use.user.error(f"{named(use.value)} would have to be on both {found} and {wanted}")
    error = DeviceConflictError(f"{head}\n{_shown(clash.found, found)}\n{_shown(clash.wanted, wanted)}")
    error.annotations = clash.found.node, clash.wanted.node
    return error


def _shown(claim: Claim, device: str) -> str:
    node = claim.node
    if isinstance(node, Function):
        words = "the result of this function is on"
    else:
        words = f"{named(node)} {'is on' if isinstance(node, Var) else 'asks for'}"
    excerpt = f"\n{node.source.excerpt(node.source.offset(node.at))}" if node.source else ""
    return f"{node.error(f'{words} {device}')}{excerpt}"


def _refuse_what_is_not_understood(mod: Module, given: Constraints) -> None:
    for call in given.parameters:
        assert isinstance(call, Call)
        if call in given.moves and not given.moves[call].understood:
            reason = (
                "they are in the metadata, which is missing or from before 2022"
                if RECORD in call.attrs
                else "relaytext check says why"
            )
            raise call.error(f"the attributes of this {operator_name(call)} cannot be interpreted: {reason}")
        if operator_name(call) == "call_lowered" and isinstance(callee := call.args[0], GlobalVar):
            lowered = mod.functions.get(callee.name_hint)
            if isinstance(lowered, PrimFunc) and _has_scopes(lowered):
                raise call.error(f"the buffers of {named(callee)} have memory scopes, and TIR is not read")


def _has_scopes(function: PrimFunc) -> bool:
    """Whether some parameter's buffer is in another memory than the global one."""
    if not isinstance(function.node, Opaque):
        return _BUFFER_SCOPE.search(str(function.node)) is not None
    graph = function.node.graph
    buffers = post_order([graph.links[function.node.index].get("buffer_map", 0)], graph.children.__getitem__)
    scopes = (graph.nodes[graph.links[index].get("storage_scope", 0)].get("repr_str") for index in buffers)
    return any(scope not in (None, "", "global") for scope in scopes)
