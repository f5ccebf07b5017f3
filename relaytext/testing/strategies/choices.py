"""Random choices, arranged so that hypothesis shrinks them well: the first option is always the simplest."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from itertools import chain
from random import Random
from typing import Any, TypeVar

from hypothesis import strategies as st

T = TypeVar("T")
_CHOICE_BYTES = st.binary(min_size=32, max_size=32)


@cache
def _indexes(count: int) -> st.SearchStrategy[int]:
    if count <= 32:
        return st.integers(0, count - 1)
    # Hypothesis favours small integers, which would starve the end of a long list. Its bytes are even.
    return st.binary(min_size=2, max_size=2).map(lambda pair: int.from_bytes(pair, "big") % count)


class Chooser(ABC):
    @abstractmethod
    def index(self, count: int) -> int:
        """A number below ``count``."""

    def pick(self, options: Sequence[T]) -> T:
        return options[self.index(len(options))]

    def one_of(self, *makers: Callable[[], Any]) -> Any:
        return self.pick(makers)()

    def one_in(self, count: int) -> bool:
        return self.index(count) == count - 1

    def maybe(self, make: Callable[[], T], one_in: int = 2) -> T | None:
        return make() if self.one_in(one_in) else None

    def some(self, make: Callable[[], T], most: int) -> list[T]:
        """Up to ``most`` values. Each follows a flag of its own, so the shrinker can drop any of them."""
        found: list[T] = []
        while len(found) < most and self.index(most + 1) > len(found):
            found.append(make())
        return found


class ByteChooser(Chooser):
    """Makes a choice with each of some bytes, and then goes on at random with them as the seed.

    A call takes dozens of choices, and may take several tries. To hypothesis they are one draw, whose bytes
    it can still shrink one by one.
    """

    def __init__(self, choices: bytes) -> None:
        self._choices = chain(choices, _random_bytes(choices))

    def index(self, count: int) -> int:
        return next(self._choices) % count if count > 1 else 0


def _random_bytes(seed: bytes) -> Iterator[int]:
    random = Random(seed)
    while True:
        yield from random.randbytes(64)


class HypothesisChooser(Chooser):
    """The source of randomness for one example. Plain methods cost far less than nested strategies do."""

    def __init__(self, draw: st.DrawFn) -> None:
        self.draw = draw
        self._make: Callable[[], Any] = tuple
        self._unit = st.none().map(lambda _: self._make())

    def index(self, count: int) -> int:
        return self.draw(_indexes(count)) if count > 1 else 0

    def chooser(self) -> ByteChooser:
        return ByteChooser(self.draw(_CHOICE_BYTES))

    def unit(self, make: Callable[[], T]) -> T:
        """Mark the choices of ``make`` as one part, which the shrinker can replace by a part within it."""
        self._make = make
        made: T = self.draw(self._unit)
        return made
