"""The many ways to pass targets to a compiler, each brought to one form."""

from __future__ import annotations

import warnings
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias, TypeVar

from relaytext.errors import RelayTypeError, RelayValueError
from relaytext.target.device import device_name, device_type_of
from relaytext.target.messages import show, wrong_type
from relaytext.target.target import Target, TargetLike

Targets: TypeAlias = "TargetLike | Sequence[TargetLike]"
T = TypeVar("T")


class TargetHostWarning(DeprecationWarning, UserWarning):
    """A ``target_host`` argument was given. In TVM that is a UserWarning."""


def target_and_host(
    target: TargetLike | None, host: TargetLike | None
) -> tuple[Target | None, Target | None]:
    _warn_about(host)
    if target is None:
        if host is not None:
            raise RelayValueError("a target_host needs a target")
        return None, None
    found = Target(target)
    if found.host is None and host is not None:
        found = found.with_host(host)
    return found, found.host


def target_list(targets: Any) -> list[Target]:
    if isinstance(targets, Mapping) and "kind" not in targets:
        targets = list(targets.values())
    return [Target(target) for target in targets] if isinstance(targets, list) else [Target(targets)]


def target_list_and_host(targets: Targets, host: TargetLike | None) -> list[Target]:
    _warn_about(host)
    found = target_list(targets)
    if not found:
        raise RelayValueError("at least one target is needed")
    if found[0].host is not None or host is None:
        return found
    shared = Target(host)
    return [target.with_host(shared) for target in found]


def target_map_and_host(
    table: Mapping[Any, T], host: TargetLike | None
) -> tuple[dict[Target, T], Target | None]:
    _warn_about(host)
    if not isinstance(table, Mapping):
        raise wrong_type("a target map", "a dict", table)
    result: dict[Target, T] = {}
    shared = None
    for spec, value in table.items():
        target = Target(spec)
        shared = shared or target.host or Target.canon_target(host)
        if target.host is None:
            target = target.with_host(shared)
        if target in result:
            raise RelayValueError(f"two keys of the target map are the same target, {show(str(target))}")
        result[target] = value
    return result, shared


def targets_by_device_type(target: TargetLike | Mapping[Any, TargetLike] | None = None) -> dict[int, Target]:
    """The VM's target map, from one target or a dict keyed by device. None is the current target.

    >>> targets_by_device_type({"cpu": "c", "cuda": "cuda"})[2].kind.name
    'cuda'
    """
    if target is None:
        target = Target.current(allow_none=False)
    if not isinstance(target, (str, Target, Mapping)):
        raise RelayTypeError(f"a target map must be a string, a Target or a dict, not {show(target)}")
    if not isinstance(target, Mapping) or "kind" in target:
        only = Target(target)
        if (code := only.get_target_device_type()) < 0:
            raise RelayValueError(f"the device type of the target kind {show(only.kind.name)} is not known")
        return {code: only}
    result: dict[int, Target] = {}
    for device, spec in target.items():
        code, found = device_type_of(device), Target(spec)
        if code < 0:
            raise RelayValueError(f"each key of a target map must name a device, not {show(device)}")
        if result.setdefault(code, found) != found:
            raise RelayValueError(f"the target map has two targets for {device_name(code)}")
    return result


def _warn_about(host: TargetLike | None) -> None:
    if host is not None:
        message = "target_host is deprecated; pass Target(target, host=target_host) instead"
        warnings.warn(message, TargetHostWarning, stacklevel=4)
