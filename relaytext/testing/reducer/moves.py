"""The ways to make a program smaller. Each lists its sites, and can be made at any number of them at once."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any, NamedTuple

from relaytext import ir
from relaytext.ir import Call, Expr, Function, Module
from relaytext.ir.attrs import as_written
from relaytext.ir.equality import same_but_for_widths
from relaytext.ir.order import post_order
from relaytext.testing.reducer.cutting import can_be_cut, cut, flatten, results_of, returning, spine
from relaytext.testing.reducer.survey import Redirects, Survey
from relaytext.transform.extracting import needed_by


class Sites(NamedTuple):
    places: Sequence[Any]
    apply: Callable[[Sequence[Any]], Module]


Move = Callable[[Survey], Sites]


def _each(survey: Survey, edits: Iterable[Redirects]) -> Sites:
    return Sites(
        list(edits), lambda chosen: survey.edited({k: v for edit in chosen for k, v in edit.items()})
    )


def _grouped(pairs: Iterable[tuple[Any, Any]]) -> dict[Any, set[Any]]:
    groups = defaultdict(set)
    for owner, member in pairs:
        groups[owner].add(member)
    return groups


def _without(items: Sequence[Any], indexes: set[int]) -> list[Any]:
    return [item for index, item in enumerate(items) if index not in indexes]


def drop_functions(survey: Survey) -> Sites:
    """``@main`` stays, or else the last function: a tool that finds none fails, but for another reason."""
    module, functions = survey.module, survey.module.functions

    def apply(names: Sequence[str]) -> Module:
        kept = needed_by(module, map(ir.GlobalVar, functions.keys() - names or list(functions)[:1]))
        return module.replace(functions=kept.functions)

    return Sites([name for name in functions if name != "main"], apply)


def drop_data_types(survey: Survey) -> Sites:
    module, types = survey.module, survey.module.type_definitions

    def apply(names: Sequence[str]) -> Module:
        kept = needed_by(module, [*(types.keys() - names), *module.functions.values()]).type_definitions
        return module.replace(type_definitions={name: data for name, data in types.items() if name in kept})

    return Sites(list(types), apply)


def cut_nodes(survey: Survey) -> Sites:
    return Sites(list(filter(can_be_cut, survey.order)), partial(cut, survey))


def flatten_entries(survey: Survey) -> Sites:
    return Sites(survey.entries, partial(flatten, survey))


def inline_lets(survey: Survey) -> Sites:
    return _each(survey, ({let: let.body, let.var: let.value} for let in survey.plain_lets))


def _callers(survey: Survey) -> dict[Function, list[Call]]:
    """The calls of each function that is used in no other way."""
    uses: defaultdict[Expr | None, list[tuple[Expr, Expr]]] = defaultdict(list)
    for node in survey.order:
        if isinstance(node, (Function, ir.GlobalVar)):
            function = node if isinstance(node, Function) else survey.module.functions.get(node.name_hint)
            uses[function] += [(node, user) for user in survey.users[node]]
    found = {}
    for used, pairs in uses.items():
        if isinstance(used, Function) and pairs:
            calls = [user for node, user in pairs if isinstance(user, Call) and node not in user.args]
            if len(calls) == len(pairs) and all(len(call.args) == len(used.params) for call in calls):
                found[used] = calls
    return found


def inline_calls(survey: Survey) -> Sites:
    """A function that is called in one place only, and not from within itself, gives way to its body."""
    functions = survey.module.functions
    order = post_order(functions, lambda name: sorted(survey.calls[name] & functions.keys()))
    rank = {name: index for index, name in enumerate(order)}
    # Callees come first, except where a call closes a cycle.
    fixed = {callee for name in order for callee in survey.calls[name] if rank.get(callee, -1) >= rank[name]}
    fixed.add("main")
    calls = {
        call: function
        for function, (call, *others) in _callers(survey).items()
        if not others and not function.type_params and _global_name(call) not in fixed
    }

    def apply(chosen: Sequence[Call]) -> Module:
        redirects: Redirects = {}
        for call in chosen:
            redirects[call] = calls[call].body
            redirects.update(zip(calls[call].params, call.args, strict=True))
        moved = set(map(_global_name, chosen))
        return survey.edited(redirects, [name for name in functions if name not in moved])

    return Sites(list(calls), apply)


def _global_name(call: Call) -> str | None:
    return call.op.name_hint if isinstance(call.op, ir.GlobalVar) else None


def drop_parameters(survey: Survey) -> Sites:
    callers: dict[Function, list[Call]] = {entry: [] for entry in survey.entries}
    callers |= _callers(survey)

    def apply(chosen: Sequence[tuple[Function, int]]) -> Module:
        redirects: Redirects = {}
        for function, indexes in _grouped(chosen).items():
            redirects[function] = function.replace(
                params=_without(function.params, indexes), checked_type=None
            )
            for call in callers[function]:
                callee = call.op.replace(checked_type=None) if isinstance(call.op, ir.GlobalVar) else call.op
                redirects[call] = call.replace(op=callee, args=_without(call.args, indexes))
        return survey.edited(redirects)

    return Sites([(f, i) for f in callers for i, p in enumerate(f.params) if not survey.users[p]], apply)


def drop_results(survey: Survey) -> Sites:
    spines = {entry: spine(entry) for entry in survey.entries}

    def apply(chosen: Sequence[tuple[Function, int]]) -> Module:
        redirects: Redirects = {}
        for entry, indexes in _grouped(chosen).items():
            lets, tail = spines[entry]
            redirects[entry] = returning(survey, entry, lets, _without(results_of(tail), indexes), True)
        return survey.edited(redirects)

    tuples = {entry: tail for entry, (_, tail) in spines.items() if isinstance(tail, ir.Tuple)}
    return Sites([(entry, i) for entry, tail in tuples.items() for i in range(len(tail.fields))], apply)


def drop_clauses(survey: Survey) -> Sites:
    def apply(chosen: Sequence[tuple[ir.Match, int]]) -> Module:
        redirects: Redirects = {}
        for match, indexes in _grouped(chosen).items():
            clauses = _without(match.clauses, indexes) or match.clauses[:1]
            redirects[match] = match.replace(clauses=clauses, complete=False)
        return survey.edited(redirects)

    matches = [node for node in survey.order if isinstance(node, ir.Match) and len(node.clauses) > 1]
    return Sites([(match, i) for match in matches for i in range(len(match.clauses))], apply)


def drop_attributes(survey: Survey) -> Sites:
    """Those of functions and of the module. An operator's attributes decide its type, so they stay."""
    module = survey.module

    def apply(chosen: Sequence[tuple[Module | Function, Any]]) -> Module:
        changed = {
            owner: owner.replace(
                attrs=ir.Attrs({k: v for k, v in as_written(owner.attrs).items() if k not in keys})
            )
            for owner, keys in _grouped(chosen).items()
        }
        attrs = changed.pop(module, module).attrs
        return survey.edited(changed).replace(attrs=attrs)

    owners: list[Module | Function] = [module, *[node for node in survey.order if isinstance(node, Function)]]
    return Sites([(owner, key) for owner in owners for key in owner.attrs], apply)


def _bypass(options_of: Callable[[Survey, Expr], Sequence[Redirects]], which: int, survey: Survey) -> Sites:
    """Replace nodes by the first (0) or the last (-1) of the things that could stand for them."""
    options = (options_of(survey, node) for node in survey.order)
    return _each(survey, (found[which] for found in options if len(found) > -which))


def _of_same_type(survey: Survey, node: Expr) -> list[Redirects]:
    if isinstance(node, ir.Match):
        return list(filter(None, (_clause_alone(survey, node, clause) for clause in node.clauses)))
    if isinstance(node, ir.If):
        return [{node: node.true_branch}, {node: node.false_branch}]
    whole = node.tuple_value if isinstance(node, ir.TupleGetItem) else node
    if isinstance(node, ir.TupleGetItem) and isinstance(whole, ir.Tuple):
        return [{node: field} for field in whole.fields[node.index : node.index + 1]]
    if not isinstance(whole, Call) or (wanted := survey.types.get(node)) is None:
        return []
    typed = [arg for arg in whole.args if arg in survey.types]
    return [{node: arg} for arg in typed if same_but_for_widths(survey.types[arg], wanted)]


def _clause_alone(survey: Survey, match: ir.Match, clause: ir.Clause) -> Redirects | None:
    used = [var for var in clause.binders() if survey.users[var]]
    stand_ins: Redirects = {var: stand_in for var in used if (stand_in := survey.stand_in(var))}
    return {match: clause.rhs, **stand_ins} if len(stand_ins) == len(used) else None


def _of_unknown_type(survey: Survey, node: Expr) -> list[Redirects]:
    if node in survey.types or not can_be_cut(node) or isinstance(node, (ir.If, ir.Match)):
        return []
    whole = node.tuple_value if isinstance(node, ir.TupleGetItem) else node
    if whole is not node and not isinstance(whole, Call):
        return [{node: whole}]
    if any(isinstance(user, ir.TupleGetItem) for user in survey.users[node]):
        return []  # it goes with the last of its projections
    parts = whole.args if isinstance(whole, Call) else whole.operands()
    return [{node: part} for part in [*parts[:1], *filter(can_be_cut, parts[1:])]]


#: These keep a program well typed. Cutting comes early, since it keeps the form that a failure may need,
#: such as lets or fused functions, where inlining would fail at each site in turn.
SAFE_MOVES: list[Move] = [
    drop_functions,
    cut_nodes,
    drop_results,
    inline_lets,
    drop_parameters,
    inline_calls,
    partial(_bypass, _of_same_type, 0),
    partial(_bypass, _of_same_type, -1),
    flatten_entries,
    drop_clauses,
    drop_attributes,
    drop_data_types,
]
#: These replace a node whose type is not known by one of its operands, which may have another.
GUESSES: list[Move] = [partial(_bypass, _of_unknown_type, 0), partial(_bypass, _of_unknown_type, -1)]
