"""Cutting nodes out of a program. What they fed gets a new parameter, and what fed them becomes a result."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress

from relaytext import ir
from relaytext.ir import Expr, Function, Let
from relaytext.ir.graph import inputs_of
from relaytext.ir.order import post_order
from relaytext.testing.reducer.editor import Editor, Redirects, suits_a_parameter


def is_computed(node: Expr) -> bool:
    return not isinstance(node, (Function, Let)) and bool(node.children())


def can_be_cut(node: Expr) -> bool:
    if isinstance(node, ir.Constant):
        return not isinstance(node.data, ir.Tensor) or bool(node.data.shape)
    return is_computed(node)


def cut(editor: Editor, nodes: Sequence[Expr]) -> ir.Module:
    """A node whose type is not known has no stand-in, so it stays for as long as something needs it."""
    gone = set(nodes)
    redirects = {node: stand_in for node in nodes if (stand_in := editor.stand_in(node))}
    for let in editor.plain_lets:
        if let.value in gone:
            redirects |= {let: let.body, let.var: let.value}
            gone.add(let.var)
    for entry in editor.entries:
        lets, tail = spine(entry)
        lets = [let for let in lets if let not in redirects]
        kept = [result for result in results_of(tail) if result not in gone]
        results = [*_orphans(editor, entry, [*kept, *[let.value for let in lets]], gone, redirects), *kept]
        if tail in gone or results != results_of(tail):
            as_tuple = isinstance(tail, ir.Tuple) and tail not in gone
            redirects[entry] = returning(editor, entry, lets, results, as_tuple)
    return editor.edited(redirects)


def flatten(editor: Editor, entries: Sequence[Function]) -> ir.Module:
    """Cut out every block at once. The operations that were within become results, their variables inputs."""
    redirects: Redirects = {}
    for entry in entries:
        free = set[Expr](entry.params)
        kept: dict[Expr, None] = {}
        for node in ir.walk(entry.body):
            if not node.children() and not isinstance(node, ir.Var):
                free.add(node)
            elif is_computed(node) and not isinstance(node, (ir.If, ir.Match)):
                lost = {part: editor.stand_in(part) for part in node.children() if part not in free}
                if all(lost.values()):
                    redirects |= {part: new for part, new in lost.items() if new}
                    free.add(node)
                    kept[node] = None
        used = {part for node in kept for part in node.children()}
        redirects[entry] = returning(editor, entry, [], [node for node in kept if node not in used], False)
    return editor.edited(redirects)


def spine(function: Function) -> tuple[list[Let], Expr]:
    """The lets that a function starts with, and what follows them."""
    lets, node = [], function.body
    while isinstance(node, Let):
        lets.append(node)
        node = node.body
    return lets, node


def results_of(tail: Expr) -> list[Expr]:
    return list(tail.fields) if isinstance(tail, ir.Tuple) else [tail]


def returning(
    editor: Editor, entry: Function, lets: Sequence[Let], results: Sequence[Expr], as_tuple: bool
) -> Function:
    """An entry with other results. It states their type and device if it stated those of the old."""
    body = results[0] if len(results) == 1 and not as_tuple else ir.Tuple(results)
    type_ = editor.types.get(body)
    if type_ is None and all(result in editor.types for result in results):
        with suppress(ValueError):  # the type may be too deep or too large to build
            type_ = ir.TupleType([editor.types[result] for result in results])
    for let in reversed(lets):
        body = let.replace(body=body, checked_type=None)
    device = entry.virtual_device
    if results and not device.is_fully_unconstrained:
        device = editor.device_of(results[-1])
    ret_type = type_ if entry.ret_type and type_ and suits_a_parameter(type_) else None
    return entry.replace(body=body, ret_type=ret_type, virtual_device=device, checked_type=None)


def _orphans(
    editor: Editor, entry: Function, needed: Sequence[Expr], gone: set[Expr], redirects: Redirects
) -> list[Expr]:
    """The values that stay, but whose users all go. Only those outside any block can become results."""
    lets, tail = spine(entry)
    variables = {let.var for let in lets if editor.users[let.var]}
    outer = set(post_order([*[let.value for let in lets], *results_of(tail)], _outside_blocks))
    live, orphans = set(needed), []
    for node in reversed(list(ir.walk(entry.body))):
        if (
            node not in live
            and node not in gone
            and node in outer
            and (is_computed(node) or node in variables)
        ):
            live.add(node)
            orphans.append(node)
        if node in live:
            for operand in (redirects[node],) if node in redirects else node.operands():
                # This loop meets a let's value before its variable, so the value is marked along with it.
                live.add(redirects.get(operand, operand) if isinstance(operand, ir.Var) else operand)
    return orphans[::-1]


def _outside_blocks(node: Expr) -> Sequence[Expr]:
    return () if isinstance(node, Let) else inputs_of(node)
