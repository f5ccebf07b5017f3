"""Tools for testing compiler passes: golden files, a check of values, random programs and a reducer.

``strategies`` needs hypothesis and the ``relay_golden`` fixture needs pytest. The rest needs neither.
"""

import typing
from importlib import import_module

# pytest loads the plugin from this package on every run, so nothing is imported before it is asked for.
if typing.TYPE_CHECKING:
    from relaytext.report.compare import assert_same_values as assert_same_values
    from relaytext.testing import strategies as strategies
    from relaytext.testing.reducer import reduce as reduce
    from relaytext.testing.reducer import reductions as reductions
else:

    def __getattr__(name: str) -> object:
        if name == "strategies":
            return import_module("relaytext.testing.strategies")
        if name == "assert_same_values":
            return import_module("relaytext.report.compare").assert_same_values
        if name in ("reduce", "reductions"):
            return getattr(import_module("relaytext.testing.reducer"), name)
        raise AttributeError(f"module 'relaytext.testing' has no attribute {name!r}")
