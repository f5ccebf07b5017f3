"""What runs on each device, and the copies between devices."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

from relaytext.analysis import Copy, placement
from relaytext.analysis.devices.annotations import operator_name, unannotated
from relaytext.errors import clip, printable
from relaytext.ir import Module, walk
from relaytext.target import VirtualDevice

_MOST_OPERATORS = 5


def device_report(mod: Module) -> dict[str, Any]:
    """The operator calls of each device and every copy, as plain data."""
    places = placement(mod)
    calls: dict[VirtualDevice, Counter[str]] = {}
    for node in walk(mod):
        if (name := operator_name(node)) and name not in ("on_device", "device_copy"):
            calls.setdefault(places[node], Counter())[name] += 1
    for copy in places.copies:
        for end in (copy.source, copy.destination):
            calls.setdefault(end, Counter())
    names = _names(calls)
    devices = [
        {
            "device": names[device],
            "target": device.target and str(device.target).rstrip(),
            "operators": dict(counts.most_common()),
        }
        for device, counts in sorted(calls.items(), key=lambda item: names[item[0]])
    ]
    return {"devices": devices, "copies": [_copy(copy, names) for copy in places.copies]}


def _names(devices: Iterable[VirtualDevice]) -> dict[VirtualDevice, str]:
    """Short names. Devices that differ only in their targets are numbered."""
    seen: Counter[str] = Counter()
    names = {}
    for device in devices:
        seen[name := str(device)] += 1
        names[device] = name if seen[name] == 1 else f"{name} #{seen[name]}"
    return names


def _copy(copy: Copy, names: dict[VirtualDevice, str]) -> dict[str, Any]:
    span = unannotated(copy.call.args[0]).span or copy.call.span
    location = copy.call.location
    return {
        "source": names[copy.source],
        "destination": names[copy.destination],
        "bytes": copy.bytes,
        "span": span and span.source_name,
        "line": location and location.line,
    }


def report_text(report: dict[str, Any]) -> str:
    """A table of the devices and one of the copies."""
    rows = [
        (row["device"], f"{sum(row['operators'].values()):,}", _commonest(row["operators"]))
        for row in report["devices"]
    ]
    lines = [*_table([("device", "calls", "operators"), *rows], numeric=(1,)), ""]
    copies = report["copies"]
    if not copies:
        return "\n".join([*lines, "no copies"])
    cells = [
        (
            str(row["line"] or ""),
            row["source"],
            row["destination"],
            "?" if row["bytes"] is None else f"{row['bytes']:,}",
            clip(row["span"] or ""),
        )
        for row in copies
    ]
    lines += _table([("line", "from", "to", "bytes", "span"), *cells], numeric=(0, 3))
    sizes = [row["bytes"] for row in copies if row["bytes"] is not None]
    total = f", {'at least ' * (len(sizes) < len(copies))}{sum(sizes):,} bytes" if sizes else ""
    return "\n".join([*lines, f"{len(copies):,} {'copy' if len(copies) == 1 else 'copies'}{total}"])


def _commonest(operators: dict[str, int]) -> str:
    shown = [f"{clip(name)} {count:,}" for name, count in list(operators.items())[:_MOST_OPERATORS]]
    rest = len(operators) - len(shown)
    return ", ".join(shown) + (f" and {rest:,} more" if rest else "")


def _table(rows: Sequence[Sequence[str]], numeric: Sequence[int]) -> list[str]:
    rows = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [
        "  ".join(
            cell.rjust(widths[i]) if i in numeric else cell.ljust(widths[i]) for i, cell in enumerate(row)
        ).rstrip()
        for row in rows
    ]
