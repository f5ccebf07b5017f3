"""What runs on each device and external compiler, and the bytes that pass between them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from relaytext import ir
from relaytext.analysis import Copy, Placement
from relaytext.analysis.devices.annotations import Region, regions_of
from relaytext.analysis.devices.places import Types, size_of
from relaytext.ir.expr import unannotated
from relaytext.report.spelling import Plain
from relaytext.target import UNCONSTRAINED, VirtualDevice
from relaytext.wording import clip, counted, printable

Row = dict[str, Any]

_MOVES = ("on_device", "device_copy")
_MOST_OPERATORS = 5
_MOST_CALLS = 40


def device_report(mod: ir.Module, places: Placement, types: Types) -> dict[str, list[Row]]:
    """As plain data: the operators of each device, the copies, and what a partitioned module hands over."""
    graph = ir.Graph(mod)
    regions = regions_of(mod, graph)
    calls = [node for node in graph.order if isinstance(node, ir.Call)]
    operators = {call: name for call in calls if (name := call.op_name) and name not in _MOVES}
    hosted = [call for call in operators if call not in regions]
    entries = [
        (call, region, args)
        for call in calls
        for region, args in _entered(call, mod, regions)
        if call not in regions
    ]
    entries.sort(key=lambda entry: entry[0].at)
    ends = [end for copy in places.copies for end in (copy.source, copy.destination)]
    names = _names([*(places[call] for call in hosted), *ends, *(places[call] for call, _, _ in entries)])

    inside = {region: _Contents() for region in regions.values()}
    for call in calls:
        if call in regions:
            inside[regions[call]].add(call)
    compilers = {region.compiler: _Contents() for region in inside}
    for region, contents in inside.items():
        compilers[region.compiler].operators.update(contents.operators)
        compilers[region.compiler].composites.update(contents.composites)
    devices: dict[VirtualDevice, Counter[str]] = {device: Counter() for device in names}
    for call in hosted:
        devices[places[call]][operators[call]] += 1

    rows: list[Row] = [
        {
            "device": names[device],
            "target": device.target and str(device.target).rstrip(),
            "operators": dict(devices[device].most_common()),
        }
        for device in sorted(devices, key=names.__getitem__)
    ]
    rows += [{"device": name, "target": None, **compilers[name].export()} for name in sorted(compilers)]
    style = Plain()
    return {
        "devices": rows,
        "copies": [_copy(copy, names) for copy in places.copies],
        "regions": [
            {
                "name": region.name,
                "compiler": region.compiler,
                "caller": names[places[call]],
                **inside[region].export(),
                "bytes_in": size_of(*map(types, args)),
                "bytes_out": size_of(types(call)),
                **_place(call),
            }
            for call, region, args in entries
        ],
        "not_offloaded": [
            {
                "operator": operators[call],
                "device": names[places[call]],
                "type": (type_ := types(call)) and style.type(type_),
                **_place(call),
            }
            for call in sorted(hosted if regions else (), key=lambda call: call.at)
        ],
    }


class _Contents:
    """The operators and composites of a region, or of all the regions of one compiler."""

    def __init__(self) -> None:
        self.operators: Counter[str] = Counter()
        self.composites: Counter[str] = Counter()

    def add(self, call: ir.Call) -> None:
        if call.op_name and call.op_name not in _MOVES:
            self.operators[call.op_name] += 1
        elif isinstance(call.op, ir.Function) and isinstance(name := call.op.attrs.get("Composite"), str):
            self.composites[name] += 1

    def export(self) -> Row:
        return {
            "operators": dict(self.operators.most_common()),
            "composites": dict(self.composites.most_common()),
        }


def _entered(
    call: ir.Call, mod: ir.Module, regions: Mapping[ir.Expr, Region]
) -> Iterator[tuple[Region, Sequence[ir.Expr]]]:
    """The region that a call runs, if any, and what it hands over."""
    callee, args = call.op, call.args
    if call.op_name in ("call_lowered", "vm.invoke_tvm_op") and len(args) > 1:
        callee, args = args[0], args[1:2]
    if isinstance(callee, ir.GlobalVar):
        callee = mod.functions.get(callee.name_hint, callee)
    if (region := regions.get(callee)) and region.function is callee:
        yield region, args


def _names(devices: Iterable[VirtualDevice]) -> dict[VirtualDevice, str]:
    """Short names. Devices that differ only in their targets are numbered."""
    seen: Counter[str] = Counter()
    names = {}
    for device in dict.fromkeys(devices):
        seen[name := "host" if device == UNCONSTRAINED else str(device)] += 1
        names[device] = name if seen[name] == 1 else f"{name} #{seen[name]}"
    return names


def _place(node: ir.Expr, named_by: ir.Expr | None = None) -> Row:
    span, location = (named_by and named_by.span) or node.span, node.location
    return {"span": span and span.source_name, "line": location and location.line}


def _copy(copy: Copy, names: dict[VirtualDevice, str]) -> Row:
    ends = {"source": names[copy.source], "destination": names[copy.destination]}
    return {**ends, "bytes": copy.bytes, **_place(copy.call, unannotated(copy.call.args[0]))}


def report_text(report: dict[str, list[Row]]) -> str:
    """The same as tables, with a blank line between them."""
    devices, regions, copies = report["devices"], report["regions"], report["copies"]
    rows = [(row["device"], sum(row["operators"].values()), _commonest(row["operators"])) for row in devices]
    parts = [_table("device calls> operators", rows)]
    if composites := [
        (row["device"], n, name) for row in devices for name, n in row.get("composites", {}).items()
    ]:
        parts.append(_table("compiler calls> composite", composites))
    if regions:
        parts.append(_regions(regions))
    if report["not_offloaded"]:
        parts.append(_not_offloaded(report["not_offloaded"]))
    if copies:
        cells = [(r["line"], r["source"], r["destination"], _size(r["bytes"]), r["span"]) for r in copies]
        total = f"{len(copies):,} {'copy' if len(copies) == 1 else 'copies'}{_total(copies, 'bytes')}"
        parts.append([*_table("line> from to bytes> span", cells), total])
    elif not regions:
        parts.append(["no copies"])
    return "\n\n".join("\n".join(lines) for lines in parts)


def _regions(regions: list[Row]) -> list[str]:
    rows = [
        (
            row["line"],
            "fn" if row["name"] is None else f"@{row['name']}",
            row["compiler"],
            _size(row["bytes_in"]),
            _size(row["bytes_out"]),
            _commonest(row["composites"] or row["operators"]),
        )
        for row in regions
    ]
    totals = [f"{total} {way}" for way in ("in", "out") if (total := _total(regions, f"bytes_{way}"))]
    return [
        *_table("line> region compiler bytes_in> bytes_out> contents", rows),
        "".join([counted(len(regions), "region"), *totals]),
    ]


def _not_offloaded(calls: list[Row]) -> list[str]:
    rows = [(row["line"], row["device"], row["operator"], row["type"] or "?", row["span"]) for row in calls]
    more = len(rows) - _MOST_CALLS
    lines = _table("line> device not_offloaded type span", rows[:_MOST_CALLS])
    return [*lines, f"and {more:,} more; --json lists all"] if more > 0 else lines


def _size(size: int | None) -> str:
    return "?" if size is None else f"{size:,}"


def _total(rows: list[Row], key: str) -> str:
    sizes = [row[key] for row in rows if row[key] is not None]
    return f", {'at least ' * (len(sizes) < len(rows))}{sum(sizes):,} bytes" if sizes else ""


def _commonest(counts: dict[str, int]) -> str:
    shown = [f"{clip(name)} {count:,}" for name, count in list(counts.items())[:_MOST_OPERATORS]]
    rest = len(counts) - len(shown)
    return ", ".join(shown) + (f" and {rest:,} more" if rest else "")


def _table(heads: str, rows: Iterable[Sequence[object]]) -> list[str]:
    """``heads`` has a word for each column. One that ends in ``>`` is aligned to the right."""
    words = heads.split()
    cells = [[word.rstrip(">").replace("_", " ") for word in words]]
    cells += [["" if cell is None else printable(clip(str(cell), 200)) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    formats = [
        f"{'>' if word.endswith('>') else '<'}{width}" for word, width in zip(words, widths, strict=True)
    ]
    return ["  ".join(map(format, row, formats)).rstrip() for row in cells]
