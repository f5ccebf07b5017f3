"""Layouts such as ``NCHW4c``: a capital is an axis, and ``4c`` is a factor of 4 that was split off ``C``."""

from __future__ import annotations

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

from relaytext.ir import TensorType
from relaytext.ir.short import shown, shown_size
from relaytext.ir.types import Dim
from relaytext.op.sizes import Refusal, ceil_divided, differ, times
from relaytext.wording import clip

_AXIS = re.compile(r"[A-Z]|[1-9][0-9]{0,8}[a-z]")


class TensorLayout(NamedTuple):
    text: str
    #: For each axis of the tensor, its capital.
    letters: str
    #: The axes that were split off, and their sizes.
    factors: Mapping[int, int]
    capitals: frozenset[str]

    def sizes(self, given: TensorType, role: str) -> dict[str, Dim]:
        """The whole size of each capital.

        >>> read_layout("NC4c").sizes(TensorType((1, 2, 4)), "data")
        {'N': 1, 'C': 8}
        """
        if len(given.shape) != len(self.letters):
            raise Refusal(
                f"the layout {self.text} has {len(self.letters)} axes, but the {role} is {shown(given)}"
            )
        if not self.factors:
            return dict(zip(self.letters, given.shape, strict=True))
        sizes = {
            self.letters[axis]: size for axis, size in enumerate(given.shape) if axis not in self.factors
        }
        for axis, factor in self.factors.items():
            if differ(given.shape[axis], factor):
                found = shown_size(given.shape[axis])
                raise Refusal(
                    f"the layout {self.text} needs {factor} where the {role} {shown(given)} has {found}"
                )
            sizes[self.letters[axis]] = times(sizes[self.letters[axis]], factor)
        return sizes

    def shape(self, sizes: Mapping[str, Dim]) -> list[Dim]:
        """The inverse of ``sizes``. A size that its factor does not divide is padded."""
        if not self.factors:
            return [sizes[letter] for letter in self.letters]
        outer = dict(sizes)
        for axis, factor in self.factors.items():
            outer[self.letters[axis]] = ceil_divided(outer[self.letters[axis]], factor)
        return [self.factors.get(axis) or outer[letter] for axis, letter in enumerate(self.letters)]


@lru_cache(maxsize=256)
def read_layout(text: str) -> TensorLayout:
    axes = _AXIS.findall(text[:200])
    capitals = [axis for axis in axes if len(axis) == 1]
    letters = "".join(axis[-1] for axis in axes).upper()
    if "".join(axes) != text or not text or sorted(capitals) != sorted(set(letters)):
        raise Refusal(f'"{clip(text)}" is not a layout, such as "NCHW" or "NCHW4c"')
    factors = {position: int(axis[:-1]) for position, axis in enumerate(axes) if len(axis) > 1}
    return TensorLayout(text, letters, factors, frozenset(capitals))
