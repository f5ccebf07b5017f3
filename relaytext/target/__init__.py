"""Targets, virtual devices and compilation configs."""

# The class comes first: the modules that read, print and canonicalise targets are built on it.
from relaytext.target.target import Target  # isort: skip
from relaytext.target.canon import targets_by_device_type
from relaytext.target.config import CompilationConfig
from relaytext.target.device import UNCONSTRAINED as UNCONSTRAINED
from relaytext.target.device import VirtualDevice
from relaytext.target.kind import TargetKind
from relaytext.target.register import register_target_kind, register_uma_target

__all__ = [
    "CompilationConfig",
    "Target",
    "TargetKind",
    "VirtualDevice",
    "register_target_kind",
    "register_uma_target",
    "targets_by_device_type",
]
