"""``relaytext devices``"""

from __future__ import annotations

import argparse
import json
import shlex
import sys

from relaytext.analysis import Problem
from relaytext.analysis.checks import old_attributes
from relaytext.analysis.devices.conflicts import missing_copies
from relaytext.analysis.devices.constraints import Constraints
from relaytext.analysis.devices.places import Placement, placement_of, types_in
from relaytext.cli import FINE, FOUND, nodes
from relaytext.cli.inputs import name_of, read_input
from relaytext.cli.plan import add_targets
from relaytext.errors import RelayValueError
from relaytext.ir import Module, walk
from relaytext.report.devices import device_report, report_text
from relaytext.report.why import why
from relaytext.target import CompilationConfig, Target, VirtualDevice
from relaytext.target.device import CPU, device_name
from relaytext.transform.plan import DeviceConflictError, before_defaults, plan_devices
from relaytext.transform.plan.defaults import apply_defaults
from relaytext.wording import printable


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="a program, or - for standard input")
    parser.add_argument("--json", action="store_true", help="print everything, as JSON")
    parser.add_argument("--why", metavar="NODE", help=f"explain the device of one value: {nodes.HELP}")
    add_targets(parser, required=False)


def run(args: argparse.Namespace) -> int:
    if args.fallback is not None and not args.target:
        raise RelayValueError("--fallback needs --target, once for each device")
    config = CompilationConfig(args.target, args.fallback) if args.target else None
    mod = read_input(args.file)
    for note in old_attributes(walk(mod)):
        print(note, file=sys.stderr)
    try:
        if args.why is not None:
            return _explain(args, Constraints(mod, config))
        return _summarise(args, plan_devices(mod, config) if config else mod)
    except DeviceConflictError as error:
        print(error, file=sys.stderr)
        return FOUND


def _explain(args: argparse.Namespace, constraints: Constraints) -> int:
    errors = []
    if config := constraints.config:
        constraints = before_defaults(constraints, config)
        apply_defaults(constraints, config)
    else:
        errors = _errors(constraints)
        constraints.read_as_planned()
    lines = why(constraints, nodes.find_node(constraints.module, args.why, name_of(args.file)))
    print(json.dumps({"why": [line.strip() for line in lines]}, indent=2) if args.json else "\n".join(lines))
    return _status(errors)


def _summarise(args: argparse.Namespace, mod: Module) -> int:
    constraints, types = Constraints(mod), types_in(mod)
    errors = _errors(constraints)
    places = placement_of(constraints.read_as_planned(), types)
    report = device_report(mod, places, types)
    if args.json:
        print(json.dumps({"planned": constraints.is_planned, **report}, indent=2))
    else:
        print(report_text(report))
    if not constraints.is_planned and not report["regions"]:
        advice = f"{name_of(args.file)} is not planned yet. To give every value a device:"
        print(f"\n{advice}\n  {_plan_command(args.file, places)}", file=sys.stderr if args.json else None)
    return _status(errors)


def _errors(constraints: Constraints) -> list[Problem]:
    return [problem for problem in missing_copies(constraints) if problem.severity == "error"]


def _status(errors: list[Problem]) -> int:
    for problem in errors:
        print(problem, file=sys.stderr)
    return FOUND if errors else FINE


def _plan_command(path: str, places: Placement) -> str:
    """A command with a target for the CPU and for each other type of device that the module names."""
    devices = dict.fromkeys([*places.devices.values(), VirtualDevice(CPU)])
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
