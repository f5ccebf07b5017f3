"""What an operator is: its record, its type rule, and a builder of calls.

>>> from relaytext import Var, op
>>> op.nn.softmax(Var("x"), axis=1).attrs
Attrs({'axis': 1})
"""

import typing as _typing


def __getattr__(name: str) -> _typing.Any:
    if name.startswith("_"):
        raise AttributeError(name)
    from relaytext.op.builders import builder

    return builder(name)


def __dir__() -> list[str]:
    from relaytext.op.builders import names_after

    return names_after("")
