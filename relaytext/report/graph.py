"""A program as a picture, in Graphviz's DOT language."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from textwrap import wrap
from typing import NamedTuple

from relaytext import ir
from relaytext.analysis.devices.annotations import regions_of
from relaytext.analysis.devices.places import placement_of, read_devices, types_in
from relaytext.ir import Expr, Function
from relaytext.ir.order import post_order
from relaytext.report.dot import Cluster, Dot
from relaytext.report.folds import Folds
from relaytext.report.groups import Groups, partitions_of
from relaytext.report.kernels import Kernels
from relaytext.report.spelling import NAMED, Plain, keyword
from relaytext.target import UNCONSTRAINED, VirtualDevice
from relaytext.wording import clip, counted

_PALETTE = ("#a6cee3", "#b2df8a", "#fdbf6f", "#cab2d6", "#fb9a99", "#ffff99", "#8dd3c7", "#d9c3a5")
_UNKNOWN = "#f2f2f2"
_COPY = "#c0392b"
#: In rows. Nobody can follow a longer edge, and a few of them make Graphviz slow or crash it.
_LONGEST_EDGE = 40


def to_dot(mod: ir.Module, *, fold: bool = False) -> str:
    """A node for each operator, coloured by device, and a cluster for each inner function.

    With ``fold``, each call of a region or a composite is one box.

    >>> from relaytext import parse
    >>> dot = to_dot(parse("fn (%x: Tensor[(6), int8]) { exp(%x) }"))
    >>> [line for line in dot.splitlines() if "->" in line]
    ['n0 -> n1 [label=" 6 int8"]', 'n1 -> n2 [label=" 6 int8"]']
    """
    return _Drawing(mod, fold).text()


class _Output(NamedTuple):
    """The node whose result an expression is, and the fields taken from it on the way."""

    node: Expr
    fields: str = ""


class _Drawing:
    def __init__(self, mod: ir.Module, fold: bool) -> None:
        self._style, self._dot = Plain(), Dot()
        self._graph = graph = ir.Graph(mod)
        self._types = types_in(mod)
        found = placement_of(read_devices(mod), self._types)
        self._devices, self._copies = found.devices, {copy.call: copy for copy in found.copies}
        self._regions = regions_of(mod, graph)
        self._names: dict[Expr, str] = {function: name for name, function in mod.functions.items()}
        self._colours: dict[VirtualDevice | str, str] = {}
        self._numbers: dict[Expr, int] = {}
        self._folds = Folds(graph, is_on=fold)
        self._groups = Groups(graph, partitions_of(mod), closed=self._folds.hidden)
        self._outputs = self._find_outputs()

    def text(self) -> str:
        hidden = {*self._outputs, *self._groups.all, *self._groups.packs, *self._kernels.hidden}
        hidden |= self._folds.hidden
        drawn = [node for node in self._graph.order if node not in hidden]
        edges = [(role, source, node) for node in drawn for role, source in self._inputs(node)]
        for node in drawn:
            if node.binds and type(node) is not Function:  # as a match takes its value apart
                edges += [("", node.operands()[0], var) for var in node.binders()]
        sources = {self._output(source).node for _, source, _ in edges}
        # A TIR function needs no node of its own where a kernel's box names it.
        run = {kernel.name for kernel in self._kernels.calls.values()}
        sources.update(function for function, name in self._names.items() if name not in run)
        drawn = [node for node in drawn if node in sources or not node.by_value]
        clusters = self._find_clusters()
        looks = {node: self._look(node) for node in drawn}
        for node, look in looks.items():
            self._numbers[node] = self._dot.node(clusters.get(node, self._dot.top), **look)
        edges = [edge for edge in edges if self._output(edge[1]).node in self._numbers]
        heights = self._heights(edges)
        for role, source, node in edges:
            origin = self._output(source).node
            start = self._numbers[origin]
            if heights[origin] - heights[node] > _LONGEST_EDGE:
                start = self._dot.node(clusters.get(node, self._dot.top), **_stub(origin, looks[origin]))
            self._dot.edge(start, self._numbers[node], **self._edge_look(role, source, node))
        self._legend()
        return self._dot.text()

    # What is drawn, and where

    def _find_outputs(self) -> dict[Expr, _Output]:
        """For the expressions that only hand on a value, and so get no node."""
        hands_on: dict[Expr, Expr] = {}
        for node in self._graph.order:
            if type(node) is ir.Let:
                hands_on |= {node.var: node.value, node: node.body}
            elif type(node) is ir.TupleGetItem:
                hands_on[node] = node.tuple_value
            elif type(node) is ir.Call and node.op_name == "on_device" and len(node.args) == 1:
                hands_on[node] = node.args[0]
        hands_on |= self._groups.stand_ins
        outputs = self._followed(hands_on)
        whole = {node: origin for node, (origin, fields) in outputs.items() if not fields}
        self._kernels = Kernels(self._graph, whole)
        return self._followed(hands_on | self._kernels.writers) if self._kernels.writers else outputs

    def _followed(self, hands_on: Mapping[Expr, Expr]) -> dict[Expr, _Output]:
        outputs: dict[Expr, _Output] = {}
        for node in post_order(hands_on, lambda node: [hands_on[node]] if node in hands_on else []):
            if node in hands_on:
                origin, fields = outputs.get(hands_on[node]) or _Output(hands_on[node])
                if type(node) is ir.TupleGetItem and node not in self._groups.stand_ins:
                    fields = clip(f"{fields}.{node.index}", 20)
                if origin is not node:  # or else a let is its own value
                    outputs[node] = _Output(origin, fields)
        return outputs

    def _output(self, node: Expr) -> _Output:
        return self._outputs.get(node) or _Output(node)

    def _heights(self, edges: Sequence[tuple[str, Expr, Expr]]) -> dict[Expr, int]:
        """The longest way from each node down to a result, which is about its row in the picture."""
        below: dict[Expr, list[Expr]] = {node: [] for node in self._numbers}
        for _, source, node in edges:
            below[self._output(source).node].append(node)
        heights: dict[Expr, int] = {}
        for node in post_order(reversed(below), below.__getitem__):
            heights[node] = 1 + max([heights.get(user, 0) for user in below[node]], default=0)
        return heights

    def _find_clusters(self) -> dict[Expr, Cluster]:
        """A node goes in the innermost function that holds all its uses."""
        functions = [node for node in reversed(self._graph.order) if type(node) is Function]
        functions = [function for function in functions if function not in self._folds.hidden]
        tops = [fn for fn in functions if fn in self._names and fn not in self._groups.all]
        if len(tops) == 1:  # it needs no frame
            functions.remove(tops[0])
        around = self._graph.enclosing(set(functions)) if functions else {}
        boxes: dict[Expr | None, Cluster] = {None: self._dot.top}
        for function in functions:
            boxes[function] = boxes[around.get(function)].inner(self._title(function))
        return {node: boxes[function] for node, function in around.items()} | {f: boxes[f] for f in functions}

    def _inputs(self, node: Expr) -> Sequence[tuple[str, Expr]]:
        """The edges into a node, and what each is to it."""
        if isinstance(node, ir.Call):
            kernel = self._kernels.calls.get(node)
            inputs = kernel.inputs if kernel else [("", arg) for arg in node.args]
            is_named = isinstance(node.op, NAMED) or node in self._folds.calls
            callee = [] if is_named else [("callee", node.op)]
            return [*callee, *((role, arg) for role, arg in inputs if not self._scalar(arg))]
        if isinstance(node, ir.If):
            return list(zip(("condition", "then", "else"), node.operands(), strict=True))
        if isinstance(node, ir.Match):
            return [("", node.data), *((_case(clause.lhs), clause.rhs) for clause in node.clauses)]
        return [("", operand) for operand in node.operands()]

    def _scalar(self, node: Expr) -> Expr | None:
        """The number that an argument comes to, which is written in its call's box."""
        origin, fields = self._outputs.get(node) or (node, "")
        return origin if _is_scalar(origin) and not fields else None

    # How it looks

    def _title(self, function: Expr) -> str:
        attrs = function.attrs if isinstance(function, Function) else ir.Attrs()
        marks = [attrs[key] for key in ("Compiler", "Composite") if isinstance(attrs.get(key), str)]
        if function in self._names:
            return clip(f"@{self._names[function]}", 80)
        return clip(" ".join(marks or ["primitive fn" if attrs.get("Primitive") else "fn"]))

    def _owner(self, node: Expr) -> VirtualDevice | str:
        """The external compiler that takes a node, or else its device."""
        region = self._regions.get(self._folds.calls.get(node, node))
        return region.compiler if region else self._devices.get(node, UNCONSTRAINED)

    def _look(self, node: Expr) -> dict[str, str]:
        if copy := self._copies.get(node):  # type: ignore[call-overload]
            size = "" if copy.bytes is None else f"\n{counted(copy.bytes, 'byte')}"
            return {
                "label": f"device_copy\n{clip(str(copy.source))} → {clip(str(copy.destination))}{size}",
                "fillcolor": f"{self._colour(copy.source)};0.5:{self._colour(copy.destination)}",
                "gradientangle": "270",
                "style": "filled",
                "color": _COPY,
                "penwidth": "2",
            }
        look = {"fillcolor": self._colour(self._owner(node))}
        if function := self._folds.calls.get(node):
            return look | {
                "label": f"{self._title(function)}\n{self._folds.contents(node)}",
                "penwidth": "2",
            }
        if isinstance(node, ir.Call):
            name = clip(repr(node.op)) if isinstance(node.op, (*NAMED, ir.Var)) else "call"
            scalars = list(map(self._scalar, node.args))
            if kernel := self._kernels.calls.get(node):
                name += f"\n@{_short(kernel.name, 60)}"
            elif any(scalars):
                shown = [self._style.value(scalar) if scalar else "·" for scalar in scalars]
                name += f"({clip(', '.join(shown), 40)})"
            if node.span:
                look["tooltip"] = clip(node.span.source_name, 200)
            return look | {"label": name}
        if isinstance(node, (Function, ir.PrimFunc)):
            label = "result" if isinstance(node, Function) else f"{self._title(node)} (TIR)"
            return look | {"label": label, "shape": "ellipse", "peripheries": "2"}
        if not node.is_atom:
            return look | {"label": keyword(node), "shape": "hexagon", "style": "filled"}
        if isinstance(node, ir.Constant) and not _is_scalar(node):
            return look | {"label": "constant", "shape": "note", "style": "filled", "fontsize": "9"}
        return look | {"label": _short(self._style.value(node), 40), "shape": "ellipse", "fontsize": "9"}

    def _edge_look(self, role: str, source: Expr, user: Expr) -> dict[str, str]:
        origin, fields = self._output(source)
        type_ = self._types(source)
        label = " ".join(filter(None, (role, fields, clip(self._shape(type_), 40) if type_ else "")))
        look = {"label": f" {label}"} if label else {}
        if origin in self._copies or user in self._copies:
            look["color"] = _COPY
        if isinstance(origin, Function):
            look["style"] = "dashed"
        return look

    def _shape(self, type_: ir.Type, depth: int = 2) -> str:
        if isinstance(type_, ir.TensorType):
            dims = "×".join(
                str(int(dim)) if isinstance(dim, int) else self._style.value(dim) for dim in type_.shape[:20]
            )
            return dims if dims and type_.dtype == "float32" else f"{dims} {type_.dtype}".lstrip()
        if isinstance(type_, ir.TupleType):
            fields = [self._shape(field, depth - 1) if depth else "..." for field in type_.fields[:20]]
            return f"({', '.join(fields)})"
        return "" if isinstance(type_, (ir.FuncType, ir.OpaqueType)) else self._style.type(type_)

    def _colour(self, device: VirtualDevice | str) -> str:
        if device == UNCONSTRAINED:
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
        if any(self._owner(node) == UNCONSTRAINED for node in self._numbers):
            entries.append(("host" if self._regions else "not known", _UNKNOWN))
        for label, colour in entries:
            number = self._dot.node(legend, label=label, fillcolor=colour, fontsize="9")
            if above is not None:
                self._dot.edge(above, number, style="invis")
            above = number


def _entry(device: VirtualDevice | str, is_ambiguous: bool) -> str:
    """A line of the legend. Devices that read alike are told apart by their whole targets."""
    if isinstance(device, str) or device.target is None:
        return clip(str(device))
    target = clip(str(device.target), 2000) if is_ambiguous else clip(device.target.kind.name)
    return "\n".join([clip(str(device)), *wrap(target, 50, break_on_hyphens=False)])


def _stub(origin: Expr, look: dict[str, str]) -> dict[str, str]:
    """A small node that names a far one, in place of an edge that would cross half the picture."""
    line = f"\nline {place.line}" if not origin.is_atom and (place := origin.location) else ""
    return look | {"label": f"from {look['label']}{line}", "style": "filled,dashed", "fontsize": "9"}


def _short(name: str, width: int) -> str:
    """A name without its middle, since those of weights and kernels differ at the end."""
    return name if len(name) <= width else f"{name[: width // 3]}…{name[-width * 2 // 3 :]}"


def _is_scalar(node: Expr) -> bool:
    return isinstance(node, ir.Constant) and isinstance(node.data, ir.Tensor) and not node.data.shape


def _case(pattern: ir.Pattern) -> str:
    return (
        f"case {clip(repr(pattern.constructor), 30)}"
        if isinstance(pattern, ir.PatternConstructor)
        else "case"
    )
