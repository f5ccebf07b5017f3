"""The decorator of node classes."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, TypeVar

T = TypeVar("T")

if TYPE_CHECKING:
    from typing_extensions import dataclass_transform

    @dataclass_transform(eq_default=False, frozen_default=True, field_specifiers=(field,))
    def frozen(cls: type[T]) -> type[T]: ...

else:
    # Only the type checker forbids assignment: a frozen dataclass takes three times as long to build.
    # There is no generated repr, which would be exponential on a graph.
    frozen = dataclass(slots=True, eq=False, repr=False)

#: Sets a field of a node that is still being built.
settle = setattr
