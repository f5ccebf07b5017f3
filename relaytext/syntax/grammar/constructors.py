"""How text tells a constructor from an operator, and a constructor's fields from a call of it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from relaytext.ir import Constructor, Type, TypeVar


def is_capitalised(name: str) -> bool:
    """Without its data type, a name is taken for a constructor's if it is like ``Cons``."""
    return name[:1].isupper() and "." not in name


def is_signature(name: str, fields: Sequence[Type], declared: Mapping[str, Constructor]) -> bool:
    """Whether ``name(fields)`` can only be the constructor itself, which is how TVM prints one as a value."""
    has_real_type = any("[" in field.fingerprint or "->" in field.fingerprint for field in fields)
    if name not in declared:
        return has_real_type and is_capitalised(name)
    has_type_var = any(isinstance(field, TypeVar) and field.name_hint not in declared for field in fields)
    return tuple(fields) == declared[name].inputs and (has_real_type or has_type_var)
