"""Questions about programs: what is wrong with them, and where their values live."""

from relaytext.analysis.checks import check
from relaytext.analysis.devices.conflicts import check_devices
from relaytext.analysis.devices.places import Copy, Placement, functions_by_target, is_planned, placement
from relaytext.analysis.devices.vm import DeviceTable, vm_param_devices
from relaytext.analysis.problems import Problem

__all__ = [
    "Copy", "DeviceTable", "Placement", "Problem", "check", "check_devices", "functions_by_target",
    "is_planned", "placement", "vm_param_devices",
]  # fmt: skip
