"""What runs on each device and external compiler, and the bytes that pass between them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from relaytext import ir
from relaytext.analysis import Copy, Placement
from relaytext.analysis.devices.annotations import Region, regions_of
from relaytext.analysis.devices.places import Types, size_of
from relaytext.ir.expr import unannotated
from relaytext.ir.short import type_text
from relaytext.report.tables import figure, percentage, share, table
from relaytext.report.workload import Workload, lowered_callee, total
from relaytext.target import UNCONSTRAINED, VirtualDevice
from relaytext.wording import clip, counted, listed

Row = dict[str, Any]

#: The operators that only move values or manage their memory, by how their names start.
_HOUSEKEEPING = ("on_device", "device_copy", "memory.", "vm.")
_MOST_CALLS = 40


def device_report(mod: ir.Module, places: Placement, types: Types) -> dict[str, list[Row]]:
    """As plain data: the operators of each device, the copies, and what a partitioned module hands over."""
    return _Report(mod, places, types).export()


class _Entry(NamedTuple):
    """A call of a region, with the values that go in and those that come out."""

    call: ir.Call
    region: Region
    inputs: Sequence[ir.Expr]
    result: ir.Expr


class _Report:
    def __init__(self, mod: ir.Module, places: Placement, types: Types) -> None:
        self._places, self._types = places, types
        self._graph = graph = ir.Graph(mod)
        self._regions = regions_of(mod, graph)
        self._workload = Workload(mod, graph, types)
        self._in_composites = graph.enclosing(set(filter(_composite_name, graph.order)))
        self._calls = [node for node in graph.order if type(node) is ir.Call]
        self._operators = {call: name for call in self._calls if (name := self._operator(call))}
        outside = [call for call in self._calls if call not in self._regions]
        self._hosted = [call for call in outside if call in self._operators or self._composite(call)]
        self._entries = sorted(filter(None, map(self._entry, outside)), key=lambda entry: entry.call.at)
        ends = [end for copy in places.copies for end in (copy.source, copy.destination)]
        callers = [*self._hosted, *(entry.call for entry in self._entries)]
        self._names = _device_names([*(places[call] for call in callers), *ends])
        self._macs = {call: self._workload.macs(call) for call in self._operators}

    def _operator(self, call: ir.Call) -> str | None:
        """The operator of a call that computes something. In a lowered program, that is a kernel."""
        if kernel := lowered_callee(call, self._graph):
            return None if kernel in self._regions else repr(self._graph.value_of(call.args[0]))
        return None if call.op_name is None or call.op_name.startswith(_HOUSEKEEPING) else call.op_name

    def _composite(self, call: ir.Call) -> str | None:
        return _composite_name(self._graph.callee_of(call))

    def _entry(self, call: ir.Call) -> _Entry | None:
        callee = self._workload.callee(call)
        region = self._regions.get(callee) if callee else None
        if region is None or region.function is not callee:
            return None
        if call.op_name is None:
            return _Entry(call, region, call.args, call)
        # A lowered call has its inputs in a tuple, and in the VM also the tensors that it fills.
        return _Entry(call, region, [call.args[1]], call.args[2] if len(call.args) > 2 else call)

    def export(self) -> dict[str, list[Row]]:
        inside: dict[Region, list[ir.Call]] = {region: [] for region in self._regions.values()}
        for call in self._calls:
            if call in self._regions:
                inside[self._regions[call]].append(call)
        return {
            "devices": self._devices(inside),
            "copies": [self._copy(copy) for copy in self._places.copies],
            "regions": [self._region(entry, inside[entry.region]) for entry in self._entries],
            "not_offloaded": [self._call(call) for call in sorted(self._others(), key=lambda call: call.at)],
        }

    def _devices(self, inside: dict[Region, list[ir.Call]]) -> list[Row]:
        hosted: dict[VirtualDevice, list[ir.Call]] = {device: [] for device in self._names}
        for call in self._hosted:
            hosted[self._places[call]].append(call)
        offloaded: dict[str, list[ir.Call]] = {}
        for region, calls in inside.items():
            offloaded.setdefault(region.compiler, []).extend(calls)
        rows: list[Row] = []
        for device in sorted(hosted, key=self._names.__getitem__):
            target = device.target and str(device.target).rstrip()
            rows.append({"device": self._names[device], "target": target, **self._contents(hosted[device])})
        for compiler in sorted(offloaded):
            rows.append({"device": compiler, "target": None, **self._contents(offloaded[compiler])})
        whole = total(row["macs"] for row in rows)
        return [row | {"macs_percent": percentage(row["macs"], whole)} for row in rows]

    def _contents(self, calls: Sequence[ir.Call]) -> Row:
        return {
            "operators": _census(map(self._operators.get, calls)),
            "composites": _census(map(self._composite, calls)),
            "macs": total(self._macs.get(call, 0) for call in calls),
        }

    def _region(self, entry: _Entry, calls: Sequence[ir.Call]) -> Row:
        region = entry.region
        symbol = region.function.attrs.get("global_symbol")
        return {
            "name": region.name or (symbol if isinstance(symbol, str) else None),
            "compiler": region.compiler,
            "caller": self._names[self._places[entry.call]],
            **self._contents(calls),
            "outside_composites": _census(map(self._operators.get, self._not_in_composites(calls))),
            "bytes_in": size_of(*map(self._types, entry.inputs)),
            "bytes_out": size_of(self._types(entry.result)),
            **_place(entry.call),
        }

    def _not_in_composites(self, calls: Iterable[ir.Call]) -> list[ir.Call]:
        return [call for call in calls if call not in self._in_composites]

    def _others(self) -> list[ir.Call]:
        """The calls that no region has, or before partitioning, that no composite has."""
        calls = [call for call in self._hosted if call in self._operators]
        if self._regions:
            return calls
        return self._not_in_composites(calls) if self._in_composites else []

    def _call(self, call: ir.Call) -> Row:
        fills_tensors = call.op_name == "vm.invoke_tvm_op" and len(call.args) > 2
        type_ = self._types(call.args[2] if fills_tensors else call)
        return {
            "operator": self._operators[call],
            "device": self._names[self._places[call]],
            "type": type_ and type_text(type_),
            **_place(call),
        }

    def _copy(self, copy: Copy) -> Row:
        ends = {"source": self._names[copy.source], "destination": self._names[copy.destination]}
        return {**ends, "bytes": copy.bytes, **_place(copy.call, unannotated(copy.call.args[0]))}


def _composite_name(node: ir.Expr | None) -> str | None:
    name = node.attrs.get("Composite") if type(node) is ir.Function else None
    return name if isinstance(name, str) else None


def _census(names: Iterable[str | None]) -> dict[str, int]:
    return dict(Counter(filter(None, names)).most_common())


def _device_names(devices: Iterable[VirtualDevice]) -> dict[VirtualDevice, str]:
    """Short names. Devices that differ only in their targets are numbered."""
    seen: Counter[str] = Counter()
    names = {}
    for device in dict.fromkeys(devices):
        name = "host" if device == UNCONSTRAINED else str(device)
        seen[name] += 1
        names[device] = name if seen[name] == 1 else f"{name} #{seen[name]}"
    return names


def _place(node: ir.Expr, named_by: ir.Expr | None = None) -> Row:
    span, location = (named_by and named_by.span) or node.span, node.location
    return {"span": span and span.source_name, "line": location and location.line}


def report_text(report: dict[str, list[Row]]) -> str:
    """The same as tables, with a blank line between them."""
    devices, regions, copies = report["devices"], report["regions"], report["copies"]
    parts = [_device_table(devices)]
    composites = [(row["device"], n, name) for row in devices for name, n in row["composites"].items()]
    if composites:
        parts.append(table(["device", "calls", "composite"], composites, right=["calls"]))
    if regions:
        parts.append(_region_table(regions))
    if report["not_offloaded"]:
        parts.append(_call_table(report["not_offloaded"], "not offloaded" if regions else "in no composite"))
    if copies:
        parts.append(_copy_table(copies))
    elif not regions:
        parts.append(["no copies"])
    return "\n\n".join("\n".join(lines) for lines in parts)


def _device_table(devices: list[Row]) -> list[str]:
    has_shares = any(row["macs"] for row in devices)
    rows = []
    for row in devices:
        shares = [share(row["macs_percent"])] if has_shares else []
        rows.append([row["device"], sum(row["operators"].values()), *shares, _commonest(row["operators"])])
    heads = ["device", "calls", "MACs", "operators"] if has_shares else ["device", "calls", "operators"]
    return table(heads, rows, right=["calls", "MACs"])


def _region_table(regions: list[Row]) -> list[str]:
    rows = [
        (
            row["line"],
            "fn" if row["name"] is None else f"@{row['name']}",
            row["compiler"],
            figure(row["bytes_in"]),
            figure(row["bytes_out"]),
            _commonest(row["composites"] | row["outside_composites"]),
        )
        for row in regions
    ]
    heads = ["line", "region", "compiler", "bytes in", "bytes out", "contents"]
    totals = [counted(len(regions), "region")]
    totals += [f"{size} {way}" for way in ("in", "out") if (size := _bytes(regions, f"bytes_{way}"))]
    return [*table(heads, rows, right=["line", "bytes in", "bytes out"]), ", ".join(totals)]


def _call_table(calls: list[Row], title: str) -> list[str]:
    rows = [(row["line"], row["device"], row["operator"], row["type"] or "?", row["span"]) for row in calls]
    lines = table(["line", "device", title, "type", "span"], rows[:_MOST_CALLS], right=["line"])
    more = len(rows) - _MOST_CALLS
    return [*lines, f"and {more:,} more; --json lists all"] if more > 0 else lines


def _copy_table(copies: list[Row]) -> list[str]:
    rows = [
        (row["line"], row["source"], row["destination"], figure(row["bytes"]), row["span"]) for row in copies
    ]
    totals = filter(None, [counted(len(copies), "copy", "copies"), _bytes(copies, "bytes")])
    return [*table(["line", "from", "to", "bytes", "span"], rows, right=["line", "bytes"]), ", ".join(totals)]


def _bytes(rows: list[Row], key: str) -> str:
    sizes = [row[key] for row in rows if row[key] is not None]
    if not sizes:
        return ""
    return f"{sum(sizes):,} bytes" if len(sizes) == len(rows) else f"at least {sum(sizes):,} bytes"


def _commonest(counts: dict[str, int]) -> str:
    return listed([f"{clip(name)} {count:,}" for name, count in Counter(counts).most_common()])
