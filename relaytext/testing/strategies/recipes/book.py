"""Where the recipes are kept, and the kinds of data that they take."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from relaytext.testing.strategies.drafts import Draft, Recipe

FLOATS = (*["float32"] * 7, "float16")
INTEGERS = ("int32", "int32", "int64", "int8", "uint8")
QUANTIZED = ("int8", "uint8")
NUMBERS = (*FLOATS, *FLOATS, *INTEGERS)
ALL = (*NUMBERS, "bool")
ANY_RANK, HAS_AXES, HAS_CHANNELS = (1, 4, 2, 4, 3, 0, 4, 2, 5), (1, 4, 2, 4, 3, 4, 2, 5), (2, 4, 4, 3, 4, 5)
EVERY_AXIS = 5

RECIPES: dict[str, Recipe] = {}
Propose = Callable[[Draft], object]


def recipe(
    names: str, ranks: Sequence[int] = ANY_RANK, dtypes: Sequence[str] = NUMBERS, open_axes: int = 1
) -> Callable[[Propose], Propose]:
    def declare(propose: Propose) -> Propose:
        RECIPES.update(dict.fromkeys(names.split(), Recipe(propose, ranks, dtypes, open_axes)))
        return propose

    return declare


def divisors(size: Any) -> list[int]:
    return [n for n in (1, 2, 3, 4, 6, 8) if isinstance(size, int) and size % n == 0] or [1]
