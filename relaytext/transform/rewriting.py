"""Rewriting a program by a rule. A typed program stays typed, and a commented one keeps its comments."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from typing import Any, TypeVar, overload

from relaytext.errors import RelayTypeError
from relaytext.ir import Call, Constant, Expr, Function, Graph, Module, Op, Var, remake, replacements
from relaytext.ir.agreement import are_equal, types_agree
from relaytext.ir.expr import unannotated
from relaytext.ir.rebuilding import REPEATED_ARGUMENTS, Rule, replaced, with_repeated_arguments
from relaytext.transform.comments import with_comments

N = TypeVar("N", bound=Module | Expr)


def is_typed(graph: Graph) -> bool:
    return any(node.checked_type for node in graph.order)


def outcome(node: N, graph: Graph, done: Mapping[Expr, Expr]) -> N:
    """The program once the nodes of its ``graph`` are what ``done`` says, with all its comments."""
    result: Any = replaced(node, done)
    if result is node:
        return node
    if (
        isinstance(node, Expr)
        and node.spelling.frame
        and not result.spelling.frame
        and type(result) is not Var
    ):
        result = result.replace(spelling=result.spelling._replace(frame=node.spelling.frame))
    return with_comments(graph, result, done)  # type: ignore[no-any-return]


def rebuilt(node: N, graph: Graph, rule: Rule, fixed: Collection[Expr] = ()) -> N:
    """``rebuild``, for a caller that has the graph of the node already. ``fixed`` nodes are not copied."""
    keeper = None
    if is_typed(graph):
        from relaytext.analysis.types.keeping import TypeKeeper

        keeper = TypeKeeper(node, rule, fixed)
    done = replacements((), keeper.step if keeper else rule, order=graph.order)
    resized: list[Expr] = []
    if _repeats_arguments(graph):
        done = _with_distant_arguments_repeated(graph, done)
        resized = [new for old, new in done.items() if _is_resized(old, new)]
    result: Any = _without_stale_annotations(outcome(node, graph, done), resized)
    if keeper:
        result = keeper.finished(result)
    if isinstance(result, Module) and result is not node:
        result = result.replace()  # which keeps apart the absent entries that came in from another text
    return result  # type: ignore[no-any-return]


def _repeats_arguments(graph: Graph) -> bool:
    return any(type(node) is Op and node.name in REPEATED_ARGUMENTS for node in graph.order)


def _with_distant_arguments_repeated(graph: Graph, done: dict[Expr, Expr]) -> dict[Expr, Expr]:
    """An attribute also follows a constant that reaches its call through a let or a parameter."""
    changes: dict[Expr, dict[str, Expr]] = {}
    for old in graph.order:
        if isinstance(old, Call) and isinstance(new := done.get(old, old), Call) and new.op == old.op:
            for position, key in REPEATED_ARGUMENTS.get(old.op_name, {}).items():
                if key not in new.attrs or position >= min(len(old.args), len(new.args)):
                    continue
                was = _origin(graph, old.args[position])
                if type(was) is Constant and was in done and type(unannotated(new.args[position])) is Var:
                    now = done[was] if type(done[was]) is Constant else new.args[position]
                    changes.setdefault(new, {})[key] = now
    if not changes:
        return done

    def rule(old: Expr, new: Any) -> Any:
        return new.replace(attrs=new.attrs | changes[old]) if old in changes else new

    again = replacements([done.get(root, root) for root in graph.roots], rule, keeps_types=True)
    return again | {old: again.get(new, new) for old, new in done.items()}


def _origin(graph: Graph, node: Expr) -> Expr:
    """What a value stands for: through lets, and through the parameter of a function that is called once."""
    node = unannotated(graph.value_of(unannotated(node)))
    for function in graph.binders.get(node, ()) if type(node) is Var else ():
        calls = graph.calls.get(function, [])
        if isinstance(function, Function) and len(calls) == 1:
            arguments: dict[Expr, Expr] = dict(zip(function.params, calls[0].args, strict=False))
            return unannotated(graph.value_of(unannotated(arguments.get(node, node))))
    return node


def _is_resized(old: Expr, new: Expr) -> bool:
    if not (isinstance(old, Call) and isinstance(new, Call) and old.op == new.op):
        return False
    return old.op_name in REPEATED_ARGUMENTS and old.attrs is not new.attrs


def _without_stale_annotations(node: N, resized: list[Expr]) -> N:
    """A size that came from a constant is in the annotations of results and lets too, so those go with it."""
    if not resized:
        return node
    from relaytext.analysis.types.inputs import dependents

    stale, lets = dependents(node, resized), Graph(node).lets

    def rule(old: Expr, new: Expr) -> Expr:
        if old in stale and old in lets:
            return new.replace(type_annotation=None)
        return new.replace(ret_type=None) if old in stale and isinstance(old, Function) else new

    result = remake(node, rule)
    return retyped(result) if any(each.checked_type for each in stale) else result


def has_new_mistakes(before: Module | Expr, after: Module | Expr) -> bool:
    """Whether a pass has made a program ill-typed, or more so."""
    from relaytext.analysis.types import inference

    mistakes = len(inference(after).problems)
    return mistakes > 0 and mistakes > len(inference(before).problems)


def retyped(node: N) -> N:
    """A program in which each node has the type that inference gives it. Annotations stay as they are."""
    from relaytext.analysis.types import inference

    types, graph = inference(node).types, Graph(node)
    free = set(graph.free)

    def rule(old: Expr, new: Expr) -> Expr:
        found = types.get(old)
        if (
            found is None
            or old in free
            or (old.checked_type and types_agree(old.checked_type, found, are_equal))
        ):
            return new
        return new.remade(new.children(), found)

    return remake(node, rule, order=graph.order, keeps_types=True)


@overload
def rebuild(node: Module, rule: Callable[[Expr, Expr], Expr]) -> Module: ...
@overload
def rebuild(node: Expr, rule: Callable[[Expr, Expr], Expr]) -> Expr: ...
def rebuild(node: Module | Expr, rule: Callable[[Expr, Expr], Expr]) -> Module | Expr:
    """Like ``rewrite``, but calls ``rule(old, new)``, so that facts about the input can be looked up."""
    _require_function(rule)
    graph = Graph(node)

    def with_attributes_in_step(old: Expr, new: Expr) -> Expr:
        result = rule(old, new)
        if result is not new and type(new) is Call and type(result) is Call:
            return with_repeated_arguments(new, result)
        return result

    return rebuilt(node, graph, with_attributes_in_step if _repeats_arguments(graph) else rule)


@overload
def rewrite(node: Module, rule: Callable[[Expr], Expr]) -> Module: ...
@overload
def rewrite(node: Expr, rule: Callable[[Expr], Expr]) -> Expr: ...
def rewrite(node: Module | Expr, rule: Callable[[Expr], Expr]) -> Module | Expr:
    """Replace each expression, bottom-up, by what ``rule`` makes of it.

    The rule sees a shared node once, with its children already replaced, and returns the node to keep it.
    What nothing touched comes back as the same object.

    >>> x, y = Var("x"), Var("y")
    >>> rewrite(Call(Op("exp"), [x]), lambda node: y if node is x else node).args
    (%y,)
    """
    _require_function(rule)
    return rebuild(node, lambda _, new: rule(new))


def _require_function(rule: object) -> None:
    if not callable(rule):
        raise RelayTypeError(f"a rule is a function, not {type(rule).__name__}")
