"""Words for how two values differ: attributes, devices, tensors and texts."""

from __future__ import annotations

from collections.abc import Mapping
from itertools import zip_longest
from typing import Any

from relaytext import ir
from relaytext.errors import RelayValueError
from relaytext.ir.absent import renumbered
from relaytext.ir.attrs import converted, leaves_of, plain, value_key
from relaytext.ir.node import tir_lines
from relaytext.ir.nodegraph import NOT_COMPARED
from relaytext.ir.ops import RecordField
from relaytext.report.spelling import Plain
from relaytext.target import VirtualDevice
from relaytext.wording import clip, counted

_WIDTH = 100
NOTHING = object()


def given(key: Any, attrs: Mapping[Any, Any], fields: Mapping[str, RecordField]) -> Any:
    """An attribute's value in the type of its field, or else its default, or else NOTHING."""
    if (field := fields.get(key)) is None:
        return plain(attrs.get(key, NOTHING))
    if key not in attrs and not field.may_be_left_out:
        return NOTHING
    return plain(converted(attrs.get(key, field.default), field))


def reference(value: Any) -> ir.MetaRef | None:
    """The entry that a value stands for, if the metadata is absent."""
    if isinstance(value, (ir.Constant, ir.OpaqueExpr)):
        value = value.data if isinstance(value, ir.Constant) else value.node
    return value if isinstance(value, ir.MetaRef) else None


def unnumbered(value: Any) -> Any:
    """A value with the same index for all its references to absent metadata."""
    return renumbered(value, lambda ref: ir.MetaRef(ref.type_key, 0))


def references_in(value: Any) -> list[ir.MetaRef]:
    return [leaf for leaf in leaves_of(value) if isinstance(leaf, ir.MetaRef)]


def said_by(node: ir.Expr) -> dict[str, Any]:
    """The fields that a node's meaning depends on, apart from its children."""
    return {key: getattr(node, key) for key, spec in node.declared.items() if spec.role == "data"}


def contrast(old: str, new: str) -> str:
    """``old -> new``. Long texts are cut to the part where they begin to differ."""
    same = next((i for i, (a, b) in enumerate(zip_longest(old, new)) if a != b), 0)
    start = same - _WIDTH // 3
    if start > 0 and max(len(old), len(new)) > _WIDTH:
        old, new = f"...{old[start:]}", f"...{new[start:]}"
    return f"{clip(old, _WIDTH)} -> {clip(new, _WIDTH)}"


def values(old: Any, new: Any, style: Plain) -> str:
    """For two values that are known to differ, even where they look alike."""
    if isinstance(old, VirtualDevice) and isinstance(new, VirtualDevice):
        return devices(old, new)
    if isinstance(old, ir.Constant) and isinstance(new, ir.Constant):
        return constants(old, new, style)
    if isinstance(old, ir.Tensor) and isinstance(new, ir.Tensor):
        return tensors(old, new)
    if isinstance(old, ir.OpaqueExpr) and isinstance(new, ir.OpaqueExpr):
        if isinstance(old.node, str) and isinstance(new.node, str):
            return _texts(old.node, new.node)
        old, new = old.node, new.node
    if isinstance(old, ir.Opaque) and isinstance(new, ir.Opaque):
        return _opaque(old, new)
    before, after = style.value(old), style.value(new)
    if before != after:
        return contrast(before, after)
    if isinstance(old, (int, float)):
        return contrast(value_key(old), value_key(new))
    if isinstance(old, ir.Type):
        return contrast(repr(old), repr(new))
    if isinstance(old, (tuple, Mapping)) and type(old) is type(new):
        for key in range(len(old)) if isinstance(old, tuple) else old:
            if (isinstance(old, tuple) or key in new) and not ir.structural_equal(old[key], new[key]):
                return f"[{style.value(key)}] {values(old[key], new[key], style)}"
    return f"{clip(before)} has other contents"


def devices(old: VirtualDevice, new: VirtualDevice) -> str:
    """
    >>> devices(VirtualDevice("cpu", 0, "llvm"), VirtualDevice("cpu", 0, "llvm -num-cores=4"))
    'cpu:0, target + num-cores=4'
    """
    text = str(old) if str(old) == str(new) else f"{old} -> {new}"
    if old.target == new.target or (str(old) != str(new) and old.device_type != new.device_type):
        return text
    if old.target and new.target and old.target.kind.name == new.target.kind.name:
        options = _options(old.target.export(), new.target.export())
        if options:
            return f"{text}, target {', '.join(options)}"
    return f"{text}, target {contrast(str(old.target or 'none'), str(new.target or 'none'))}"


def _options(old: dict[str, Any], new: dict[str, Any], prefix: str = "") -> list[str]:
    found = []
    for key in old | new:
        if key not in old or key not in new:
            value = old.get(key, new.get(key))
            shown = value.get("kind", value) if isinstance(value, dict) else value
            found.append(f"{'-' if key in old else '+'} {prefix}{key}={clip(str(shown))}")
        elif isinstance(old[key], dict) and isinstance(new[key], dict):
            found += _options(old[key], new[key], f"{prefix}{key}.")
        elif repr(old[key]) != repr(new[key]):
            found.append(f"{prefix}{key} {contrast(str(old[key]), str(new[key]))}")
    return found


def constants(old: ir.Constant, new: ir.Constant, style: Plain) -> str:
    before, after = (style.constant(node).removeprefix("constant ") for node in (old, new))
    if before == after and isinstance(old.data, ir.Tensor) and isinstance(new.data, ir.Tensor):
        return f"constant {tensors(old.data, new.data)}"
    return f"constant {contrast(before, after)}"


def tensors(old: ir.Tensor, new: ir.Tensor) -> str:
    if old.summary != new.summary:
        return contrast(old.summary, new.summary)
    import numpy

    try:
        before, after = old.numpy(), new.numpy()
    except RelayValueError:
        return f"{old.summary}, the data differs"
    bits = f"u{before.itemsize}"  # so that -0.0 differs from 0.0
    with numpy.errstate(all="ignore"):
        differs = (before.view(bits) != after.view(bits)) & ((before == before) | (after == after))
        count = int(numpy.count_nonzero(differs))
        first = numpy.unravel_index(differs.argmax(), old.shape)
        share = f"{count:,} of {counted(before.size, 'value')} {'differs' if count == 1 else 'differ'}"
        if count > 1:
            share += f" by up to {numpy.abs(before[differs].astype(float) - after[differs]).max():.3g}"
    return f"{old.summary}, {share}, [{', '.join(map(str, first))}] {before[first]!s} -> {after[first]!s}"


def _texts(old: str, new: str) -> str:
    pairs = zip_longest(tir_lines(old), tir_lines(new), fillvalue="nothing")
    return next(contrast(a, b) for a, b in pairs if a != b)


def _opaque(old: ir.Opaque, new: ir.Opaque) -> str:
    """Follow the first field that differs down TVM's nodes."""
    path = old.type_key
    while old.type_key == new.type_key:
        ours, theirs = _fields(old), _fields(new)
        name = next((name for name in ours | theirs if ours.get(name) != theirs.get(name)), None)
        if name is None:
            return f"{clip(path, _WIDTH)} has other contents"
        a, b = ours.get(name, "nothing"), theirs.get(name, "nothing")
        path = f"{path}.{name}"[: 2 * _WIDTH]
        if not (isinstance(a, ir.Opaque) and isinstance(b, ir.Opaque)):
            shown = tensors(a, b) if type(a) is type(b) is ir.Tensor else contrast(str(a), str(b))
            return f"{clip(path, _WIDTH)} {shown}"
        old, new = a, b
    return f"{clip(path, _WIDTH)} {contrast(old.type_key or 'None', new.type_key or 'None')}"


def _fields(node: ir.Opaque) -> dict[str, Any]:
    graph, raw = node.graph, node.graph.nodes[node.index]
    items = raw.get("data", ())
    links = graph.links[node.index] | dict(
        zip(raw.get("keys") or map(str, range(len(items))), items, strict=True)
    )
    fields: dict[str, Any] = {"text": raw.get("repr_str"), **raw.get("attrs", {})}
    fields |= {name: ir.Opaque(graph, index) for name, index in links.items()}
    fields |= {name: graph.tensors[index] for name, index in graph.tensor_links.get(node.index, {}).items()}
    return {name: value for name, value in fields.items() if name not in NOT_COMPARED}
