"""``relaytext devices``"""

from __future__ import annotations

import argparse
import json
import shlex
import sys

from relaytext.analysis import check_devices, is_planned, placement
from relaytext.analysis.checks import old_attributes
from relaytext.cli import FINE, FOUND
from relaytext.cli.inputs import name_of, read_input
from relaytext.errors import printable
from relaytext.ir import Module, walk
from relaytext.report.devices import device_report, report_text
from relaytext.target import Target, VirtualDevice
from relaytext.target.device import CPU, device_name


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="a planned program, or - for standard input")
    parser.add_argument("--json", action="store_true", help="print everything, as JSON")


def run(args: argparse.Namespace) -> int:
    mod = read_input(args.file)
    for note in old_attributes(walk(mod)):
        print(note, file=sys.stderr)
    if not is_planned(mod):
        if args.json:
            print(json.dumps({"planned": False}))
        advice = f"{name_of(args.file)} is not planned yet. To give every value a device:"
        print(advice, f"  {_plan_command(args.file, mod)}", sep="\n", file=sys.stderr if args.json else None)
        return FOUND
    report = device_report(mod)
    print(json.dumps({"planned": True, **report}, indent=2) if args.json else report_text(report))
    errors = [problem for problem in check_devices(mod) if problem.severity == "error"]
    for problem in errors:
        print(problem, file=sys.stderr)
    return FOUND if errors else FINE


def _plan_command(path: str, mod: Module) -> str:
    """A command with a target for the CPU and for each other type of device that the module names."""
    devices = dict.fromkeys([*placement(mod).devices.values(), VirtualDevice(CPU)])
    targets: dict[int, str] = {}
    for device in sorted(devices, key=lambda device: (device.device_type, device.target is None)):
        name = "llvm" if device.device_type == CPU else device_name(device.device_type)
        if device.target is not None:
            targets.setdefault(device.device_type, str(device.target).rstrip())
        elif name in Target.list_kinds():
            targets.setdefault(device.device_type, name)
    options = [word for target in targets.values() for word in ("--target", target)]
    file = f"./{path}" if path.startswith("-") and path != "-" else path
    return printable(shlex.join(["relaytext", "plan", file, *options]))
