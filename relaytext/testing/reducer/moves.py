"""The ways to make a program smaller. Each lists its sites, and can be made at any number of them at once."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any, NamedTuple

from relaytext import ir
from relaytext.ir import Call, Expr, Function, Module
from relaytext.ir.agreement import are_equal, types_agree
from relaytext.ir.attrs import as_written
from relaytext.testing.reducer.cutting import can_be_cut, cut, flatten, results_of, returning, spine
from relaytext.testing.reducer.editor import Editor, Redirects
from relaytext.transform.eliminating import eliminate_dead_code, needed_by
from relaytext.transform.inlining import inline


class Sites(NamedTuple):
    places: Sequence[Any]
    apply: Callable[[Sequence[Any]], Module]


Move = Callable[[Editor], Sites]


def _each(editor: Editor, edits: Iterable[Redirects]) -> Sites:
    return Sites(
        list(edits), lambda chosen: editor.edited({k: v for edit in chosen for k, v in edit.items()})
    )


def _grouped(pairs: Iterable[tuple[Any, Any]]) -> dict[Any, set[Any]]:
    groups = defaultdict(set)
    for owner, member in pairs:
        groups[owner].add(member)
    return groups


def _without(items: Sequence[Any], indexes: set[int]) -> list[Any]:
    return [item for index, item in enumerate(items) if index not in indexes]


def drop_dead_code(editor: Editor) -> Sites:
    return Sites([editor.module], lambda _: eliminate_dead_code(editor.module))


def drop_functions(editor: Editor) -> Sites:
    """``@main`` stays, or else some function does: a tool that finds none would fail for another reason."""
    module, functions = editor.module, editor.module.functions

    def apply(names: Sequence[str]) -> Module:
        staying = (functions.keys() - names) or list(functions)[:1]
        kept = needed_by(module, map(ir.GlobalVar, staying))
        return module.replace(functions=kept.functions)

    return Sites([name for name in functions if name != "main"], apply)


def drop_data_types(editor: Editor) -> Sites:
    module, types = editor.module, editor.module.type_definitions

    def apply(names: Sequence[str]) -> Module:
        kept = needed_by(module, [*(types.keys() - names), *module.functions.values()]).type_definitions
        return module.replace(type_definitions={name: data for name, data in types.items() if name in kept})

    return Sites(list(types), apply)


def cut_nodes(editor: Editor) -> Sites:
    return Sites(list(filter(can_be_cut, editor.order)), partial(cut, editor))


def flatten_entries(editor: Editor) -> Sites:
    return Sites(editor.entries, partial(flatten, editor))


def inline_lets(editor: Editor) -> Sites:
    return _each(editor, ({let: let.body, let.var: let.value} for let in editor.plain_lets))


def _callers(editor: Editor) -> dict[Function, list[Call]]:
    """The calls of each function that is used in no other way."""
    uses: defaultdict[Expr | None, list[tuple[Expr, Expr]]] = defaultdict(list)
    for node in editor.order:
        if isinstance(node, (Function, ir.GlobalVar)):
            uses[editor.graph.function_of(node)] += [(node, user) for user in editor.users[node]]
    found = {}
    for used, pairs in uses.items():
        if isinstance(used, Function) and pairs:
            calls = [user for node, user in pairs if isinstance(user, Call) and node not in user.args]
            if len(calls) == len(pairs) and all(len(call.args) == len(used.params) for call in calls):
                found[used] = calls
    return found


def inline_calls(editor: Editor) -> Sites:
    """A function that is called in one place only gives way to its body."""
    called_once = [function for function, calls in editor.graph.calls.items() if len(calls) == 1]
    return Sites(called_once, lambda chosen: inline(editor.module, set(chosen).__contains__))


def drop_parameters(editor: Editor) -> Sites:
    callers: dict[Function, list[Call]] = {entry: [] for entry in editor.entries}
    callers |= _callers(editor)

    def apply(chosen: Sequence[tuple[Function, int]]) -> Module:
        redirects: Redirects = {}
        for function, indexes in _grouped(chosen).items():
            redirects[function] = function.replace(
                params=_without(function.params, indexes), checked_type=None
            )
            for call in callers[function]:
                callee = call.op.replace(checked_type=None) if isinstance(call.op, ir.GlobalVar) else call.op
                redirects[call] = call.replace(op=callee, args=_without(call.args, indexes))
        return editor.edited(redirects)

    return Sites([(f, i) for f in callers for i, p in enumerate(f.params) if not editor.users[p]], apply)


def drop_results(editor: Editor) -> Sites:
    spines = {entry: spine(entry) for entry in editor.entries}

    def apply(chosen: Sequence[tuple[Function, int]]) -> Module:
        redirects: Redirects = {}
        for entry, indexes in _grouped(chosen).items():
            lets, tail = spines[entry]
            redirects[entry] = returning(editor, entry, lets, _without(results_of(tail), indexes), True)
        return editor.edited(redirects)

    tuples = {entry: tail for entry, (_, tail) in spines.items() if isinstance(tail, ir.Tuple)}
    return Sites([(entry, i) for entry, tail in tuples.items() for i in range(len(tail.fields))], apply)


def drop_clauses(editor: Editor) -> Sites:
    def apply(chosen: Sequence[tuple[ir.Match, int]]) -> Module:
        redirects: Redirects = {}
        for match, indexes in _grouped(chosen).items():
            clauses = _without(match.clauses, indexes) or match.clauses[:1]
            redirects[match] = match.replace(clauses=clauses, complete=False)
        return editor.edited(redirects)

    matches = [node for node in editor.order if isinstance(node, ir.Match) and len(node.clauses) > 1]
    return Sites([(match, i) for match in matches for i in range(len(match.clauses))], apply)


def drop_attributes(editor: Editor) -> Sites:
    """Those of functions and of the module. An operator's attributes decide its type, so they stay."""
    module = editor.module

    def apply(chosen: Sequence[tuple[Module | Function, Any]]) -> Module:
        changed = {
            owner: owner.replace(
                attrs=ir.Attrs({k: v for k, v in as_written(owner.attrs).items() if k not in keys})
            )
            for owner, keys in _grouped(chosen).items()
        }
        attrs = changed.pop(module, module).attrs
        return editor.edited(changed).replace(attrs=attrs)

    owners: list[Module | Function] = [module, *[node for node in editor.order if isinstance(node, Function)]]
    return Sites([(owner, key) for owner in owners for key in owner.attrs], apply)


def _take_the_first(options_of: Callable[[Editor, Expr], Sequence[Redirects]], editor: Editor) -> Sites:
    """Replace nodes by the first of the things that could stand for them."""
    options = (options_of(editor, node) for node in editor.order)
    return _each(editor, (found[0] for found in options if found))


def _take_the_last(options_of: Callable[[Editor, Expr], Sequence[Redirects]], editor: Editor) -> Sites:
    options = (options_of(editor, node) for node in editor.order)
    return _each(editor, (found[-1] for found in options if len(found) > 1))


def _of_same_type(editor: Editor, node: Expr) -> list[Redirects]:
    if isinstance(node, ir.Match):
        return list(filter(None, (_clause_alone(editor, node, clause) for clause in node.clauses)))
    if isinstance(node, ir.If):
        return [{node: node.true_branch}, {node: node.false_branch}]
    whole = node.tuple_value if isinstance(node, ir.TupleGetItem) else node
    if isinstance(node, ir.TupleGetItem) and isinstance(whole, ir.Tuple):
        return [{node: field} for field in whole.fields[node.index : node.index + 1]]
    if not isinstance(whole, Call) or (wanted := editor.types.get(node)) is None:
        return []
    typed = [arg for arg in whole.args if arg in editor.types]
    return [{node: arg} for arg in typed if types_agree(editor.types[arg], wanted, are_equal)]


def _clause_alone(editor: Editor, match: ir.Match, clause: ir.Clause) -> Redirects | None:
    used = [var for var in clause.binders() if editor.users[var]]
    stand_ins: Redirects = {var: stand_in for var in used if (stand_in := editor.stand_in(var))}
    return {match: clause.rhs, **stand_ins} if len(stand_ins) == len(used) else None


def _of_unknown_type(editor: Editor, node: Expr) -> list[Redirects]:
    if node in editor.types or not can_be_cut(node) or isinstance(node, (ir.If, ir.Match)):
        return []
    whole = node.tuple_value if isinstance(node, ir.TupleGetItem) else node
    if whole is not node and not isinstance(whole, Call):
        return [{node: whole}]
    if any(isinstance(user, ir.TupleGetItem) for user in editor.users[node]):
        return []  # it goes with the last of its projections
    parts = whole.args if isinstance(whole, Call) else whole.operands()
    return [{node: part} for part in [*parts[:1], *filter(can_be_cut, parts[1:])]]


#: These keep a program well typed. Cutting comes early, since it keeps the form that a failure may need,
#: such as lets or fused functions, where inlining would fail at each site in turn.
SAFE_MOVES: list[Move] = [
    drop_dead_code,
    drop_functions,
    cut_nodes,
    drop_results,
    inline_lets,
    drop_parameters,
    inline_calls,
    partial(_take_the_first, _of_same_type),
    partial(_take_the_last, _of_same_type),
    flatten_entries,
    drop_clauses,
    drop_attributes,
    drop_data_types,
]
#: These replace a node whose type is not known by one of its operands, which may have another.
GUESSES: list[Move] = [partial(_take_the_first, _of_unknown_type), partial(_take_the_last, _of_unknown_type)]
