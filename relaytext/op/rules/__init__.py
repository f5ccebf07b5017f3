"""The type rules of TVM's operators, a module for each family. A module is imported when it is needed."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import TypeVar

from relaytext.collector import call_back
from relaytext.ir import Type
from relaytext.op.registry import Infer, Operator, built_in
from relaytext.op.site import NoRule, Pending, Rule, Site
from relaytext.op.sizes import Refusal
from relaytext.wording import clip

#: The commonest come first, since they are searched in this order.
FAMILIES = (
    "elementwise", "shapes", "layers", "convolution", "reduce", "indexing", "pooling", "create", "image",
    "quantized", "memory", "packed", "sparse", "vision",
)  # fmt: skip

Apply = TypeVar("Apply", bound=Callable[[Site], Type])
_rules: dict[str, Rule] = {}


def rule(names: str, *, keeps_type: bool = False, alike: str = "") -> Callable[[Apply], Apply]:
    """Make a function the rule of some operators. ``names`` and ``alike`` are lists of words."""

    def declare(apply: Apply) -> Apply:
        for name in names.split():
            roles = built_in(name).roles
            _rules[name] = Rule(apply, roles, keeps_type, [roles[role] for role in alike.split()])
        return apply

    return declare


def rule_for(operator: Operator) -> Rule | None:
    if operator.name in _rules:
        return _rules[operator.name]
    if not operator.is_built_in:
        return Rule(partial(_ask, operator.infer), {}) if operator.infer else None
    for family in FAMILIES:
        import_module(f"{__name__}.{family}")
        if operator.name in _rules:
            break
    return _rules.get(operator.name)


def _ask(infer: Infer, call: Site) -> Type:
    """Apply a user's rule."""
    if any(arg is None for arg in call.args):
        raise Pending
    attrs = call.all_attributes()
    try:
        result = call_back(infer, list(call.args), attrs)
    except Exception as error:
        call.require_attributes()
        reason = str(error) if isinstance(error, ValueError) else f"its registered rule raised {error!r}"
        raise Refusal(clip(reason, 500) or "its registered rule refuses this call") from error
    if result is None:
        raise NoRule
    if not isinstance(result, Type):
        raise Refusal(f"its registered rule must return a type, not {clip(repr(result))}")
    return result
