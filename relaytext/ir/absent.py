"""Keeps apart the absent ``meta[...]`` entries of different texts, whose indexes are unrelated."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from typing import Any

from relaytext.ir.attrs import Attrs, as_written, leaves_of, spelling_of
from relaytext.ir.declare import Node, settle
from relaytext.ir.expr import Function
from relaytext.ir.graph import Graph
from relaytext.ir.node import Expr
from relaytext.ir.opaque import MetaRef
from relaytext.ir.rebuilding import replacements
from relaytext.ir.spelling import Text
from relaytext.ir.types import Type
from relaytext.target import VirtualDevice


def absent_ref(value: Any) -> MetaRef | None:
    if isinstance(value, VirtualDevice) and value.absent_index is not None:
        return MetaRef("VirtualDevice", value.absent_index)
    return value if isinstance(value, MetaRef) else None


def values_of(node: Node) -> dict[str, Any]:
    """The fields of a node that are not its children and can hold a value from the metadata."""
    keys = [key for key, spec in node.declared.items() if spec.role == "data" or spec.kind is Type]
    return {key: getattr(node, key) for key in keys}


def absent_in(node: Expr) -> list[MetaRef]:
    """The absent entries that a node itself names."""
    return [ref for leaf in leaves_of(tuple(values_of(node).values())) if (ref := absent_ref(leaf))]


def _texts_of(root: Expr) -> frozenset[Text]:
    if type(root) is Function and root._texts is not None:
        return root._texts
    texts = frozenset(filter(None, {node.source for node in Graph(root).order}))
    if type(root) is Function:
        settle(root, "_texts", texts)
    return texts


def _origin(text: Text | None) -> Hashable:
    """One text that is read twice is still one text."""
    return text and (text.name, text.first_line, text.text)


def are_of_one_text(a: Expr, b: Expr) -> bool:
    """False for two nodes with absent entries whose indexes are unrelated."""
    return not (a.source and b.source and absent_in(a)) or _origin(a.source) == _origin(b.source)


def kept_apart(roots: Sequence[Any], first: Text | None = None) -> Sequence[Any]:
    """The expressions, with a new index for each absent entry that an earlier text has too."""
    texts = frozenset[Text]().union(*map(_texts_of, roots))
    if len({_origin(text) for text in texts if text.lacks_entries}) < 2:
        return roots
    origins: dict[Expr, Hashable] = {}
    named: dict[Hashable, dict[MetaRef, None]] = {_origin(first): {}}
    for root in roots:
        order = Graph(root).order
        # A node that a pass made has no text, and names what the nodes around it name.
        around = next((node.source for node in reversed(order) if node.source), None)
        for node in order:
            if node not in origins and (refs := absent_in(node)):
                origins[node] = _origin(node.source or around)
                named.setdefault(origins[node], {}).update(dict.fromkeys(refs))

    ends: Counter[str] = Counter()
    for ref in (ref for refs in named.values() for ref in refs):
        ends[ref.type_key] = max(ends[ref.type_key], ref.index + 1)
    owners: dict[MetaRef, Hashable] = {}
    moved: dict[tuple[Hashable, MetaRef], MetaRef] = {}
    for origin, refs_of_text in named.items():
        for ref in refs_of_text:
            if owners.setdefault(ref, origin) != origin:
                moved[origin, ref] = MetaRef(ref.type_key, ends[ref.type_key])
                ends[ref.type_key] += 1

    def renumber(old: Expr, new: Expr) -> Expr:
        if old not in origins:
            return new
        return new.replace(**{
            key: renumbered(value, lambda ref: moved.get((origins[old], ref), ref))
            for key, value in values_of(old).items()
        })  # fmt: skip

    done = replacements(roots, renumber, keeps_types=True) if moved else {}
    return [done.get(root, root) for root in roots]


def renumbered(value: Any, new_ref: Callable[[MetaRef], MetaRef]) -> Any:
    if not any((ref := absent_ref(leaf)) and new_ref(ref) != ref for leaf in leaves_of(value)):
        return value
    if ref := absent_ref(value):
        return new_ref(ref) if value is ref else VirtualDevice.absent(new_ref(ref).index)
    if isinstance(value, Attrs):
        return Attrs(renumbered(tuple(as_written(value).items()), new_ref), spelling_of(value))
    if isinstance(value, Node):
        return value.replace(**{key: renumbered(part, new_ref) for key, part in values_of(value).items()})
    if type(value) is tuple:
        return tuple([renumbered(item, new_ref) for item in value])
    return renumbered(value.value, new_ref)
