"""Passes. Each gives a new program and leaves the old one as it is."""

from relaytext.transform.bind import Bind, ExprBinder, substitute_bound_vars
from relaytext.transform.lift import lambda_lift
from relaytext.transform.plan import DeviceConflictError, plan_devices
from relaytext.transform.rewriting import rebuild, rewrite

__all__ = [
    "Bind",
    "DeviceConflictError",
    "ExprBinder",
    "lambda_lift",
    "plan_devices",
    "rebuild",
    "rewrite",
    "substitute_bound_vars",
]
