"""What differs between two modules outside the bodies of their functions."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping

from relaytext import ir
from relaytext.ir.labels import Labeller
from relaytext.report.diff.changes import Place
from relaytext.report.diff.findings import Finding
from relaytext.report.diff.labels import Notes
from relaytext.report.diff.tolerance import Tolerance
from relaytext.report.diff.values import contrast, tensors
from relaytext.report.spelling import Plain
from relaytext.wording import clip, counted, listed


def renamed_functions(a: ir.Module, b: ir.Module) -> dict[str, str]:
    """The new names of functions that changed in nothing else."""
    gone, come = (sorted(x.functions.keys() - y.functions.keys()) for x, y in ((a, b), (b, a)))
    if not gone or not come:
        return {}
    names = defaultdict(list)
    for name in reversed(come):
        names[ir.structural_hash(_nameless(b, name))].append(name)
    renamed = {}
    for name in gone:
        function = _nameless(a, name)
        alike = names[ir.structural_hash(function)]
        if alike and ir.structural_equal(function, _nameless(b, alike[-1]), map_free_vars=True):
            renamed[name] = alike.pop()
    return renamed


def _nameless(module: ir.Module, name: str) -> ir.Expr:
    """A function, with its calls of itself made anonymous."""
    function: ir.Expr = module[name]
    return ir.remake(
        function,
        lambda _, node: ir.GlobalVar("") if type(node) is ir.GlobalVar and node.name_hint == name else node,
    )


def item_findings(
    a: ir.Module, b: ir.Module, renamed: Mapping[str, str], tolerance: Tolerance
) -> Iterator[Finding]:
    style = Plain()
    notes = Notes("module attribute", Place(), Labeller(), style, tolerance)
    notes.attrs(a.attrs, b.attrs, {}, {})
    yield from notes.findings()
    for name in sorted({*a.type_definitions, *b.type_definitions}):
        yield from _data_type(a, b, name, style)
    for name in sorted(a.functions.keys() - b.functions.keys()):
        if name in renamed:
            place = Place(name, a[name].location, b[renamed[name]].location)
            yield Finding("changed", f"renamed to @{clip(renamed[name], 120)}", place)
        else:
            yield Finding("removed", f"- {_function(a[name])}", Place(name, old=a[name].location))
    for name in sorted(b.functions.keys() - a.functions.keys() - set(renamed.values())):
        yield Finding("added", f"+ {_function(b[name])}", Place(name, new=b[name].location))


def weight_findings(
    old: Mapping[str, ir.Tensor], new: Mapping[str, ir.Tensor], tolerance: Tolerance
) -> Iterator[Finding]:
    """For the weights that two archives hold beside their programs."""
    for name in {**old, **new}:
        weight = f"weight {clip(name)} of the archive"
        if name not in new:
            yield Finding("removed", f"- {weight}", Place())
        elif name not in old:
            yield Finding("added", f"+ {weight}", Place())
        elif old[name] != new[name] and not tolerance.covers(old[name], new[name]):
            yield Finding("constant", f"{weight}: {tensors(old[name], new[name])}", Place())


def _function(function: ir.Expr) -> str:
    if not isinstance(function, ir.Function):
        return "TIR function"
    calls = sum(type(node) is ir.Call for node in ir.walk(function))
    return f"function of {counted(len(function.params), 'parameter')} and {counted(calls, 'call')}"


def _data_type(a: ir.Module, b: ir.Module, name: str, style: Plain) -> Iterator[Finding]:
    old, new = a.type_definitions.get(name), b.type_definitions.get(name)
    place = Place(None, old.location if old else None, new.location if new else None)
    if old and new:
        if old.label(Labeller()) != new.label(Labeller()):
            yield Finding("changed", f"type {clip(name)} {', '.join(_constructors(old, new, style))}", place)
    elif only := old or new:
        constructors = listed([_spelled(constructor, style) for constructor in only.constructors])
        text = f"type {clip(name)}{style.type_params(only.type_vars)} {{ {constructors} }}"
        yield Finding("removed", f"- {text}", place) if old else Finding("added", f"+ {text}", place)


def _constructors(old: ir.TypeData, new: ir.TypeData, style: Plain) -> list[str]:
    ours, theirs = ({c.name_hint: c for c in data.constructors} for data in (old, new))
    notes = [f"- {_spelled(ours[name], style)}" for name in ours if name not in theirs]
    notes += [f"+ {_spelled(theirs[name], style)}" for name in theirs if name not in ours]
    shifted = len(old.type_vars) != len(new.type_vars)
    common = [name for name in ours if name in theirs]
    for name in common:
        alone = (
            ir.TypeData(data.header, data.type_vars, [c[name]]) for data, c in ((old, ours), (new, theirs))
        )
        before, after = (data.label(Labeller())[1] for data in alone)
        if before != after and ours[name].inputs != theirs[name].inputs:
            notes.append(contrast(_spelled(ours[name], style), _spelled(theirs[name], style)))
        elif before != after:
            shifted = True
    if shifted:
        notes.append(
            f"parameters {contrast(*(style.type_params(d.type_vars) or 'none' for d in (old, new)))}"
        )
    if common != (order := [name for name in theirs if name in ours]):
        notes.append(f"constructors reordered: {contrast(', '.join(common), ', '.join(order))}")
    return notes


def _spelled(constructor: ir.Constructor, style: Plain) -> str:
    fields = f"({style.types(constructor.inputs)})" if constructor.inputs else ""
    return clip(f"{constructor!r}{fields}", 200)
