"""A hash that agrees with structural equality."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Callable, Hashable
from typing import Any

from relaytext.ir.absent import kept_apart
from relaytext.ir.attrs import Attrs
from relaytext.ir.expr import Call, Function
from relaytext.ir.labels import Labeller, digest
from relaytext.ir.module import Module
from relaytext.ir.node import Constant, Expr, Op, Var
from relaytext.ir.opaque import MetaRef
from relaytext.ir.tensor import Tensor

__all__ = ["structural_hash"]


def structural_hash(node: Any, map_free_vars: bool = False) -> int:
    """A 64-bit hash that is the same for structurally equal values, and the same in every run.

    Free variables always count by position, so one hash suits both kinds of equality.
    """
    from xxhash import xxh3_64_intdigest

    def spell_data(data: Tensor | MetaRef) -> str:
        if isinstance(data, MetaRef) or not data.shape:
            return data.fingerprint
        return f"{data.summary} {xxh3_64_intdigest(data.with_one_nan())}"

    labeller = Labeller()
    tracer = _Tracer(labeller, spell_data)
    if isinstance(node, Module):
        types = sorted((name, data.label(labeller)) for name, data in node.type_definitions.items())
        functions = [f"{name!a}: {tracer.trace(node.functions[name])}" for name in sorted(node.functions)]
        text = "\n".join([*functions, ascii(types), labeller.attrs(node.attrs)])
    elif isinstance(node, Expr):
        (apart,) = kept_apart([node])
        text = tracer.trace(apart)
    else:
        text = labeller.value(Attrs({"": node}))
    return xxh3_64_intdigest(text.encode("utf-8", "surrogatepass"))


def hash_with(labeller: Labeller, root: Expr) -> int:
    """The hash in the name of a lifted function. Goldens hold it, so its trace and its digest are fixed."""
    return int(digest(_Tracer(labeller, ascii).trace(root))[:16], 16)


class _Tracer:
    """Spells out the labels of a graph, parents first. A node that is met again is given by its number."""

    def __init__(self, labeller: Labeller, spell_data: Callable[[Tensor | MetaRef], str]) -> None:
        self._labeller, self._spell_data = labeller, spell_data
        #: The text of each kind of call, variable and constant, since most of them recur.
        self._texts: dict[Hashable, str] = {}
        #: The keys hold the addresses of these scopes of type parameters, so they must stay alive.
        self._scopes: list[object] = []

    def trace(self, root: Expr) -> str:
        labeller, texts = self._labeller, self._texts
        trace: list[str] = []
        met: dict[Expr, int] = {}
        stack: list[Any] = [root]
        while True:  # Python 3.11 leaves a loop with a condition unoptimised for its first eight calls
            if not stack:
                return f"[{', '.join(trace)}]"
            node = stack.pop()
            kind = type(node)
            if kind is ChainMap:  # the end of a generic function
                labeller.type_vars = node
            elif node in met:
                trace.append(f"{met[node]}")
            elif kind is Call and type(node.op) is Op:  # as most nodes are
                met[node] = len(met)
                key: Hashable = node.op.name, id(node.attrs), len(node.args)
                trace.append(texts.get(key) or self._spell(key, node, node.op))
                stack += node.args[::-1]
            elif kind is Var:
                met[node] = len(met)
                key = id(node.type_annotation), id(node.virtual_device), id(labeller.type_vars)
                trace.append(texts.get(key) or self._spell(key, node))
            elif kind is Constant:
                if id(node.data) not in texts:
                    texts[id(node.data)] = f"('Constant', {self._spell_data(node.data)})"
                trace.append(texts[id(node.data)])
            else:
                if not node.by_value:
                    met[node] = len(met)
                if kind is Function and node.type_params:
                    stack.append(labeller.enter(node.type_params))
                    self._scopes.append(labeller.type_vars)
                trace.append(ascii(node.label(labeller)))
                stack += node.children()[::-1]

    def _spell(self, key: Hashable, *nodes: Expr) -> str:
        text = self._texts[key] = ", ".join([ascii(node.label(self._labeller)) for node in nodes])
        return text
