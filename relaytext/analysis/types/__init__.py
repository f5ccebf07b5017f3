"""Type inference."""

from __future__ import annotations

from collections.abc import Container, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

from relaytext.analysis.problems import Problem, in_reading_order, named, problem
from relaytext.analysis.types.inputs import changed_inputs, compiled_calls, dependents
from relaytext.analysis.types.solver import Solver
from relaytext.analysis.types.terms import Hole, described
from relaytext.collector import pauses_collector
from relaytext.errors import RelayValueError
from relaytext.ir import Call, Expr, Function, Module, Op, Type, Var
from relaytext.ir.agreement import either_is_open, first_allows, one_is_more_generic, types_agree
from relaytext.ir.declare import settle
from relaytext.ir.graph import roots_of
from relaytext.wording import clip

__all__ = ["Inference", "TypeCheckError", "infer_types", "inference", "untrue_comments"]

N = TypeVar("N", bound=Module | Expr)
_MAX_SHOWN = 20


class TypeCheckError(RelayValueError):
    """A program is ill-typed. ``problems`` has each independent mistake, in the order of the text."""

    def __init__(self, text: str, problems: Sequence[Problem] = ()) -> None:
        super().__init__(text)
        self.problems = list(problems)


class Inference(NamedTuple):
    #: The expressions, children first. An operator that is called has no type of its own, and is left out.
    order: list[Expr]
    #: The type of each, or None where it cannot be known.
    types: dict[Expr, Type | None]
    #: What each function returns, which can be known where a parameter is not.
    results: dict[Function, Type | None]
    problems: list[Problem]
    #: The expressions whose annotations were put aside, because ``inputs`` changed what they follow from.
    stale: Container[Expr]
    #: Notes on the calls that keep the type which another release of TVM gave them.
    doubts: list[Problem]


@pauses_collector
def inference(node: Module | Expr, inputs: Mapping[Any, Any] | None = None) -> Inference:
    """The types and the mistakes of a program. This changes nothing, and a mistake does not raise."""
    if inputs is None or inputs == {}:
        return _solved(node, {}, ())
    changed = changed_inputs(node, inputs)
    found = _solved(node, changed, dependents(node, changed))
    return found._replace(problems=in_reading_order([*found.problems, *_built_for_other_types(node, found)]))


def _solved(node: Module | Expr, inputs: Mapping[Var, Type], stale: Container[Expr]) -> Inference:
    solver = Solver(node if isinstance(node, Module) else None, inputs, stale)
    order = solver.solve(roots_of(node))
    types = solver.types(order)
    problems = in_reading_order(solver.problems.values())
    return Inference(order, types, solver.results(types), problems, stale, solver.doubts())


def _built_for_other_types(node: Module | Expr, found: Inference) -> Iterator[Problem]:
    """An error at each kernel that gets other types than before, since inference cannot build it anew."""
    calls = compiled_calls(node, among=found.stale)
    before = _solved(node, {}, ()).types if calls else {}
    reported = {each.node for each in found.problems}
    for call, callee, args in calls:
        for arg in args:
            old, new = before[arg], found.types[arg]
            if old and new and not types_agree(old, new, first_allows) and call not in reported:
                yield problem(call, f"{named(callee)} was built for {described(old)}, not {described(new)}")
                break


@pauses_collector
def infer_types(node: N, *, inputs: Mapping[str, Any] | None = None) -> N:
    """A copy in which each expression has its ``checked_type``, and each variable and result an annotation.

    ``inputs`` gives parameters of ``@main`` another shape or type. A type that cannot be known is None.

    >>> from relaytext import parse
    >>> mod = parse("fn (%x: Tensor[(2, 3), int8]) { transpose(%x, axes=None) }")
    >>> infer_types(mod, inputs={"x": (4, 3)})["main"].ret_type
    Tensor[(3, 4), int8]
    """
    found = inference(node, inputs)
    if found.problems:
        raise TypeCheckError(_report(found), found.problems)
    copies = _typed_copies(found)
    roots = tuple([copies[root] for root in roots_of(node)])
    return node.remade(roots) if isinstance(node, Module) else roots[0]  # type: ignore[return-value]


def untrue_comments(found: Inference) -> Iterator[Problem]:
    """A note where a ``ty=`` comment disagrees with the inferred type, and those of the operands do not."""
    untrue: set[Expr] = set()
    for node in found.order:
        recorded, inferred = node.checked_type, found.types[node]
        if untrue and not untrue.isdisjoint(node.operands()):
            if recorded is None or inferred is None or _disagree(recorded, inferred):
                untrue.add(node)
        elif recorded and inferred and recorded is not inferred and _disagree(recorded, inferred):
            untrue.add(node)
            said = f"{described(inferred)}, but its ty= comment says {described(recorded)}"
            yield problem(node, f"{named(node)} is {said}", "note")


def _disagree(a: Type, b: Type) -> bool:
    if a.free_names or b.free_names:  # TVM's printer can rename a type variable in a comment
        return False
    return not types_agree(a, b, excused=lambda x, y: either_is_open(x, y) or one_is_more_generic(x, y))


def _typed_copies(found: Inference) -> dict[Expr, Expr]:
    """``remake`` would make each node twice, once for its children and once for its type."""
    copies: dict[Expr, Expr] = {}
    copy_of, types = copies.__getitem__, found.types
    node: Any
    for node in found.order:
        kind, checked = type(node), types[node]
        if kind is Call and type(node.op) is Op:
            copies[node] = node.remade((node.op, *map(copy_of, node.args)), checked)
        elif kind is Var:
            copies[node] = copy = node.remade((), checked)
            if checked is not node.type_annotation and (checked or node in found.stale):
                settle(copy, "type_annotation", checked)
        elif node not in copies:
            copies[node] = copy = node.remade(tuple(map(copy_of, node.children())), checked)
            if kind is Function:
                settle(copy, "ret_type", found.results[node])
    return copies


def _report(found: Inference) -> str:
    lines = []
    for each in found.problems[:_MAX_SHOWN]:
        lines.append(str(each))
        node = each.node
        if node and node.source:
            lines.append(node.source.excerpt(node.source.offset(node.at)))
        if isinstance(node, Call) and node.args:
            given = [described(found.types[arg] or Hole()) for arg in node.args[:10]]
            more = ", ..." if len(node.args) > len(given) else ""
            lines.append(f"  given {clip(', '.join(given), 1000)}{more}")
    if len(found.problems) > _MAX_SHOWN:
        lines.append(f"and {len(found.problems) - _MAX_SHOWN:,} more")
    return "\n".join(lines)
