"""Short texts that let a reader recognise a vertex and find it."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import cached_property

from relaytext import ir
from relaytext.ir.attrs import essential, fields_of
from relaytext.report.diff.changes import Place
from relaytext.report.diff.flow import VARIABLES, Flow, Vertex
from relaytext.report.spelling import Plain
from relaytext.wording import clip, counted, listed

_DEPTH, _ITEMS, _WIDTH = 3, 5, 160


def pattern(lhs: ir.Pattern, depth: int = _DEPTH) -> str:
    if not isinstance(lhs, (ir.PatternTuple, ir.PatternConstructor)):
        return repr(lhs.var) if isinstance(lhs, ir.PatternVar) else "_"
    inner = ", ".join([pattern(part, depth - 1) for part in lhs.patterns]) if depth else "..."
    if isinstance(lhs, ir.PatternTuple):
        return f"({inner})"
    return f"{lhs.constructor!r}({inner})" if lhs.patterns else repr(lhs.constructor)


def title(vertex: Vertex) -> str:
    """What it is, in a word or two."""
    if vertex.kind in VARIABLES:
        name = clip(repr(vertex.node))
        return f"let {name}" if vertex.kind == "let" else name
    if vertex.kind == "clause":
        return f"clause {clip(pattern(vertex.node.clauses[0].lhs))}"
    if vertex.kind == "field":
        return f"field .{vertex.node.index}"
    return clip(vertex.head)


def operators(vertices: Sequence[Vertex]) -> tuple[str, ...]:
    return tuple(vertex.node.op_name for vertex in vertices if vertex.kind == "call" and vertex.node.op_name)


def role(user: Vertex, slot: int) -> str:
    """What an input is to its user."""
    if user.kind in ("root", "fn", "block"):
        return "the result"
    if user.kind == "if":
        return ("if condition", "if branch", "else branch")[slot]
    if user.kind == "match":
        return f"match clause {slot}" if slot else "match value"
    if user.kind == "call" and len(user.inputs) > len(user.node.args):
        return f"call argument {slot}" if slot else "callee"
    if user.kind == "tuple":
        return f"tuple field {slot}"
    return f"{title(user)} argument {slot + 1}" if user.kind in ("call", "ref_write") else title(user)


def operand(vertex: Vertex, style: Plain) -> str:
    """A value that is only referred to."""
    vertex = vertex.result
    if vertex.kind == "leaf":
        return clip(style.value(vertex.node))
    if vertex.kind in VARIABLES:
        return clip(repr(vertex.node))
    if vertex.kind == "field" and vertex.inputs[0].kind != "field":
        return f"{operand(vertex.inputs[0], style)}.{vertex.node.index}"
    return f"{title(vertex)}(...)" if vertex.kind == "call" else title(vertex)


def located(vertex: Vertex, style: Plain) -> str:
    vertex = vertex.result
    where = vertex.node.location if vertex.kind != "leaf" and vertex.kind not in VARIABLES else None
    return operand(vertex, style) + (f" of line {where.line}" if where else "")


def declaration(var: ir.Var, style: Plain, typed: bool = True) -> str:
    device = "" if var.virtual_device.is_fully_unconstrained else f" on {var.virtual_device}"
    annotation = f": {clip(style.type(var.type_annotation))}" if typed and var.type_annotation else ""
    return f"{clip(repr(var))}{annotation}{device}"


def piece(vertices: Sequence[Vertex], style: Plain) -> str:
    """Connected vertices that one side has alone. What the text has no room for is counted."""
    sketch = _Sketch(style)
    inner = {below for v in vertices for below in (*v.inputs, *v.binds) if below.index < v.index}
    tops = [vertex for vertex in vertices if vertex not in inner]
    text = listed([sketch.whole(top) for top in tops[:_ITEMS]], len(tops))
    if len(text) > _WIDTH or any(v.kind == "call" and v not in sketch.shown for v in vertices):
        heads = Counter(clip(v.head) for v in vertices if v.kind in ("call", "let") and v.head != "call")
        census = ", ".join(f"{count:,} {head}" for head, count in heads.most_common())
        text = f"{clip(text, _WIDTH)} (in all {census})" if census else clip(text, _WIDTH)
    params = [v for v in vertices if v.kind == "param" and v in inner and v.owner and v.owner.partner]
    if params:
        shown = listed([declaration(v.node, style) for v in params[:_ITEMS]], len(params))
        text += f" with parameters {shown}" if len(params) > 1 else f" with parameter {shown}"
    return text


class _Sketch:
    def __init__(self, style: Plain) -> None:
        self._style = style
        self.shown: set[Vertex] = set()

    def whole(self, vertex: Vertex, depth: int = _DEPTH) -> str:
        self.shown.add(vertex)
        kind, node, style = vertex.kind, vertex.node, self._style
        if kind in ("param", "free"):
            return f"{'parameter' if kind == 'param' else 'free variable'} {declaration(node, style)}"
        if kind == "block":
            lets = [let for let in vertex.binds if let.is_alone]
            shown = [self.whole(let, depth - 1) for let in lets[:_ITEMS]]
            if len(lets) > _ITEMS:
                shown.append("...")
            if depth < _DEPTH:  # it is within something else
                shown.append(self._part(vertex.result, depth))
            return "; ".join(shown) or "block"
        parts = [self._part(below, depth) for below in vertex.inputs[:_ITEMS]]
        if len(vertex.inputs) > _ITEMS:
            parts.append("...")
        if kind == "let":
            return f"let {declaration(node, style, typed=False)} = {parts[0]}"
        if kind == "field":
            return f"{parts[0]}.{node.index}"
        if kind == "fn":
            return f"fn ({counted(len(vertex.binds), 'parameter')}) {{ {parts[0]} }}"
        if kind == "clause":
            return f"{title(vertex)} => {parts[0]}"
        if kind != "call":
            return f"{'' if kind == 'tuple' else kind}({', '.join(parts)})"
        callee = parts.pop(0) if len(vertex.inputs) > len(node.args) else title(vertex)
        if attrs := essential(node.attrs, fields_of(node.op_name, node.attrs)):
            parts.append(clip(style.pairs(attrs), 80))
        return f"{callee}({', '.join(parts)})"

    def _part(self, vertex: Vertex, depth: int) -> str:
        if depth > 0 and vertex.is_alone and vertex.kind not in VARIABLES and vertex not in self.shown:
            return self.whole(vertex, depth - 1)
        return operand(vertex, self._style)


class Places:
    """Where in the two texts a vertex is."""

    def __init__(self, function: str | None, old: Flow, new: Flow) -> None:
        self._function, self._flows = function, (old, new)

    def of(self, a: Vertex | None, b: Vertex | None, leaf: ir.Expr | None = None) -> Place:
        """The place of an old and a new vertex. A leaf of theirs may have a better span."""
        old, new = (vertex.node.location if vertex else None for vertex in (a, b))
        nodes = (leaf, b and b.node, a and a.node)
        span = next((node.span.source_name for node in nodes if node and node.span), None)
        vertex = b or a
        function = (vertex and vertex.group and vertex.group.partition) or self._function
        return Place(function, old, new, span, None if old or new else self._landmarks.get(vertex))

    @cached_property
    def _landmarks(self) -> dict[Vertex | None, str]:
        found: dict[Vertex | None, str] = {}
        for flow in self._flows:
            alike = defaultdict(list)
            for vertex in flow.vertices:
                if vertex.kind not in (*VARIABLES, "leaf", "block"):
                    alike[vertex.head].append(vertex)
            for head, same in alike.items():
                found |= {v: f"{head} {k} of {len(same)}" for k, v in enumerate(same, 1) if len(same) > 1}
        return found
