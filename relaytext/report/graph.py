"""A program as a picture, in Graphviz's DOT language."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from textwrap import wrap
from typing import NamedTuple

from relaytext import ir
from relaytext.analysis.devices.annotations import operator_name
from relaytext.analysis.devices.places import placement
from relaytext.errors import clip
from relaytext.ir import Expr, Function
from relaytext.ir.order import post_order
from relaytext.report.dot import Cluster, Dot
from relaytext.report.spelling import NAMED, Plain, counted, keyword
from relaytext.target import UNCONSTRAINED, VirtualDevice

_PALETTE = ("#a6cee3", "#b2df8a", "#fdbf6f", "#cab2d6", "#fb9a99", "#ffff99", "#8dd3c7", "#d9c3a5")
_UNKNOWN = "#f2f2f2"
_COPY = "#c0392b"


def to_dot(mod: ir.Module) -> str:
    """A node for each operator, coloured by device, and a cluster for each inner function.

    >>> from relaytext import parse
    >>> dot = to_dot(parse("fn (%x: Tensor[(6), int8]) { exp(%x) }"))
    >>> [line for line in dot.splitlines() if "->" in line]
    ['n0 -> n1 [label=" 6 int8"]', 'n1 -> n2']
    """
    return _Drawing(mod).text()


class _Output(NamedTuple):
    """The node whose result an expression is, and the fields taken from it on the way."""

    node: Expr
    fields: str = ""


class _Drawing:
    def __init__(self, mod: ir.Module) -> None:
        self._style, self._dot = Plain(), Dot()
        self._order = list(ir.walk(mod))
        found = placement(mod)
        self._devices, self._copies = found.devices, {copy.call: copy for copy in found.copies}
        self._names = {function: name for name, function in mod.functions.items()}
        self._colours: dict[VirtualDevice, str] = {}
        self._numbers: dict[Expr, int] = {}
        uses = Counter(child for node in self._order for child in node.children())
        #: Functions that are called where they stand, as after fusion. Data flows straight through them.
        self._inlined = {
            node.op
            for node in self._order
            if isinstance(node, ir.Call)
            and isinstance(node.op, Function)
            and uses[node.op] == 1
            and len(node.args) == len(node.op.params)
            and node.op not in self._names
        }
        self._outputs = self._find_outputs()

    def text(self) -> str:
        clusters = self._find_clusters()
        drawn = [node for node in self._order if node not in self._outputs and node not in self._inlined]
        edges = [(role, source, node) for node in drawn for role, source in self._inputs(node)]
        for node in self._order:
            if isinstance(node, ir.Call) and isinstance(node.op, Function) and node.op in self._inlined:
                edges += [("", *pair) for pair in zip(node.args, node.op.params, strict=True)]
            elif isinstance(node, ir.Match):
                edges += [("", node.data, var) for var in node.binders()]
        sources = {self._output(source).node for _, source, _ in edges}
        for node in drawn:
            if node in sources or not (isinstance(node, NAMED) or _is_scalar(node)):
                self._numbers[node] = self._dot.node(clusters[node], **self._look(node))
        for role, source, node in edges:
            self._edge(role, source, node)
        self._legend()
        return self._dot.text()

    # What is drawn, and where

    def _find_outputs(self) -> dict[Expr, _Output]:
        """For the expressions that only hand on a value, and so get no node."""
        lets = [node for node in self._order if isinstance(node, ir.Let)]
        hands_on: dict[Expr, Expr] = {let.var: let.value for let in lets}
        hands_on |= {let: let.body for let in lets}
        for node in self._order:
            if isinstance(node, ir.TupleGetItem):
                hands_on[node] = node.tuple_value
            elif isinstance(node, ir.Call) and isinstance(node.op, Function) and node.op in self._inlined:
                hands_on[node] = node.op.body
            elif isinstance(node, ir.Call) and operator_name(node) == "on_device" and len(node.args) == 1:
                hands_on[node] = node.args[0]
        outputs: dict[Expr, _Output] = {}
        for node in post_order(hands_on, lambda node: [hands_on[node]] if node in hands_on else []):
            if node in hands_on:
                origin, fields = outputs.get(hands_on[node]) or _Output(hands_on[node])
                index = f".{node.index}" if isinstance(node, ir.TupleGetItem) else ""
                if origin is not node:  # or else a let is its own value
                    outputs[node] = _Output(origin, clip(fields + index, 20))
        return outputs

    def _output(self, node: Expr) -> _Output:
        return self._outputs.get(node) or _Output(node)

    def _find_clusters(self) -> dict[Expr, Cluster]:
        """A node goes in the innermost function that holds all its uses."""
        top = self._dot.top
        clusters: dict[Expr, Cluster] = {}
        for node in reversed(self._order):
            cluster = clusters.setdefault(node, top)
            if isinstance(node, Function) and (len(self._names) > 1 or node not in self._names):
                cluster = clusters[node] = cluster.inner(self._title(node))
            # The parser shares one node among all the calls of a global, and those draw no edge from it.
            is_named_call = isinstance(node, ir.Call) and isinstance(node.op, NAMED)
            for child in node.children()[is_named_call:]:
                clusters[child] = clusters.get(child, cluster).common(cluster)
        return clusters

    def _inputs(self, node: Expr) -> Sequence[tuple[str, Expr]]:
        """The edges into a node, and what each is to it."""
        if isinstance(node, ir.Call):
            callee = [] if isinstance(node.op, NAMED) else [("callee", node.op)]
            return [*callee, *(("", arg) for arg in node.args if not _is_scalar(arg))]
        if isinstance(node, Function):
            return [("", node.body)]
        if isinstance(node, ir.If):
            return list(zip(("condition", "then", "else"), node.children(), strict=True))
        if isinstance(node, ir.Match):
            return [("", node.data), *((_case(clause.lhs), clause.rhs) for clause in node.clauses)]
        return [("", child) for child in node.children()]

    # How it looks

    def _title(self, function: Expr) -> str:
        if function in self._names:
            return f"@{clip(self._names[function])}"
        attrs = function.attrs if isinstance(function, Function) else ir.Attrs()
        names = [attrs[key] for key in ("Compiler", "Composite") if isinstance(attrs.get(key), str)]
        return clip(" ".join(["primitive fn" if attrs.get("Primitive") else "fn", *names]))

    def _look(self, node: Expr) -> dict[str, str]:
        if copy := self._copies.get(node):  # type: ignore[call-overload]
            size = "" if copy.bytes is None else f"\n{counted(copy.bytes, 'byte')}"
            return {
                "label": f"device_copy\n{clip(str(copy.source))} → {clip(str(copy.destination))}{size}",
                "fillcolor": f"{self._colour(copy.source)};0.5:{self._colour(copy.destination)}",
                **{"gradientangle": "270", "style": "filled", "color": _COPY, "penwidth": "2"},
            }
        look = {"fillcolor": self._colour(self._devices.get(node, UNCONSTRAINED))}
        if isinstance(node, ir.Call):
            name = clip(repr(node.op)) if isinstance(node.op, (*NAMED, ir.Var)) else "call"
            if any(map(_is_scalar, node.args)):
                shown = [self._style.value(arg) if _is_scalar(arg) else "·" for arg in node.args]
                name += f"({clip(', '.join(shown), 40)})"
            return (
                look | {"label": name} | ({"tooltip": clip(node.span.source_name, 200)} if node.span else {})
            )
        if isinstance(node, (Function, ir.PrimFunc)):
            label = "result" if isinstance(node, Function) else f"{self._title(node)} (TIR)"
            return look | {"label": label, "shape": "ellipse", "peripheries": "2"}
        if not node.is_atom:
            return look | {"label": keyword(node), "shape": "hexagon", "style": "filled"}
        if isinstance(node, ir.Constant) and not _is_scalar(node):
            return look | {"label": "constant", "shape": "note", "style": "filled", "fontsize": "9"}
        return look | {"label": clip(self._style.value(node), 40), "shape": "ellipse", "fontsize": "9"}

    def _edge(self, role: str, source: Expr, user: Expr) -> None:
        origin, fields = self._output(source)
        type_ = ir.type_of(source) or (None if fields else ir.type_of(origin))
        label = " ".join(filter(None, (role, fields, clip(self._shape(type_), 40) if type_ else "")))
        look = {"label": f" {label}"} if label else {}
        if origin in self._copies or user in self._copies:
            look["color"] = _COPY
        if isinstance(origin, Function):
            look["style"] = "dashed"
        if origin in self._numbers and user in self._numbers:
            self._dot.edge(self._numbers[origin], self._numbers[user], **look)

    def _shape(self, type_: ir.Type, depth: int = 2) -> str:
        if isinstance(type_, ir.TensorType):
            dims = "×".join(map(self._style.value, type_.shape[:20]))
            return dims if dims and type_.dtype == "float32" else f"{dims} {type_.dtype}".lstrip()
        if isinstance(type_, ir.TupleType):
            fields = [self._shape(field, depth - 1) if depth else "..." for field in type_.fields[:20]]
            return f"({', '.join(fields)})"
        return "" if isinstance(type_, (ir.FuncType, ir.OpaqueType)) else self._style.type(type_)

    def _colour(self, device: VirtualDevice) -> str:
        if device.is_fully_unconstrained:
            return _UNKNOWN
        if device not in self._colours:
            count = len(self._colours)
            # Past the palette, steps of the golden ratio keep the hues apart.
            self._colours[device] = (
                _PALETTE[count] if count < len(_PALETTE) else f"{count * 0.618034 % 1:.4f} 0.35 1"
            )
        return self._colours[device]

    def _legend(self) -> None:
        if not self._colours:
            return
        legend, above = self._dot.top.inner("devices"), None
        alike = Counter(map(str, self._colours))
        entries = [
            (_entry(device, alike[str(device)] > 1), colour) for device, colour in self._colours.items()
        ]
        if any(self._devices.get(node, UNCONSTRAINED).is_fully_unconstrained for node in self._numbers):
            entries.append(("not known", _UNKNOWN))
        for label, colour in entries:
            number = self._dot.node(legend, label=label, fillcolor=colour, fontsize="9")
            if above is not None:
                self._dot.edge(above, number, style="invis")
            above = number


def _entry(device: VirtualDevice, is_ambiguous: bool) -> str:
    """A line of the legend. Devices that read alike are told apart by their whole targets."""
    if device.target is None:
        return clip(str(device))
    target = clip(str(device.target), 2000) if is_ambiguous else clip(device.target.kind.name)
    return "\n".join([clip(str(device)), *wrap(target, 50, break_on_hyphens=False)])


def _is_scalar(node: Expr) -> bool:
    return isinstance(node, ir.Constant) and isinstance(node.data, ir.Tensor) and not node.data.shape


def _case(pattern: ir.Pattern) -> str:
    return (
        f"case {clip(repr(pattern.constructor), 30)}"
        if isinstance(pattern, ir.PatternConstructor)
        else "case"
    )
