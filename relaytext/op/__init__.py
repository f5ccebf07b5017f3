"""What an operator is: its record and its type rule. Users also find a builder of calls for each one here.

>>> from relaytext import Var, op
>>> op.nn.softmax(Var("x"), axis=1).attrs
Attrs({'axis': 1})
"""

import importlib as _importlib
import typing as _typing

# The builders ask type inference, so they live in a higher layer. Only their public names are here.


def __getattr__(name: str) -> _typing.Any:
    if name.startswith("_"):
        raise AttributeError(name)
    return _importlib.import_module("relaytext.builders").builder(name)


def __dir__() -> list[str]:
    return list(_importlib.import_module("relaytext.builders").names_after(""))
