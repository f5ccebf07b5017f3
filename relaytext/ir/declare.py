"""How a kind of node is declared. Each field states its role, and the generic code follows from the roles.

As ``dataclasses`` does, this writes the source of each class's methods and compiles it, so they are as quick
as methods written by hand.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import cache
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, ClassVar, Literal, NamedTuple, NoReturn

from relaytext.errors import FrozenError, RelayTypeError
from relaytext.wording import clip, near_miss

if TYPE_CHECKING:
    from typing_extensions import Self, dataclass_transform
else:

    def dataclass_transform(**_):
        return lambda cls: cls


#: ``operand``  an expression that the node uses
#: ``block``    an expression that sees the node's binders, and that may never be computed
#: ``binder``   a variable that the node binds
#: ``nested``   a part that is no expression but holds some, such as a clause
#: ``data``     a value that the program's meaning depends on
#: ``note``     a value that it does not depend on, such as a name or a span
#: ``derived``  a value that is worked out from the others
Role = Literal["operand", "block", "binder", "nested", "data", "note", "derived"]
CHILD_ROLES = ("operand", "block", "binder", "nested")
REQUIRED: Any = object()
#: The methods that make a node.
_MAKERS = ("__new__", "make", "remade", "_changed")
#: So that a field can name the class of its children, which is declared after this module.
_BY_NAME: dict[object, type] = {}

#: Sets a field of a node that nobody else has seen yet.
settle = object.__setattr__


class Field(NamedTuple):
    role: Role
    #: The class of the value, or of each of ``many``. A field whose default is None also takes None.
    kind: Any
    many: bool = False
    default: Any = REQUIRED
    kw_only: bool = False
    #: Makes a value of the right class from a shorthand, such as a device from "cuda:0".
    convert: Callable[[Any], Any] | None = None
    #: The method of a ``Labeller`` that says what counts in the value, if not all of it does.
    compared_as: str = ""

    def comparison(self, key: str) -> tuple[str, str] | None:
        """How equality compares the field, where a walk over the children does not cover it."""
        if self.role == "data":
            return key, self.compared_as
        if self.role == "nested":
            return key, "nested"
        return (key, "count") if self.many and self.role in CHILD_ROLES else None

    def checker(self, owner: str) -> Callable[[Any], Any]:
        """A function that gives the value to store, or refuses."""
        kind, convert = self.kind, self.convert

        def refuse(value: object, wanted: str) -> NoReturn:
            raise RelayTypeError(f"{owner} takes {wanted}, not {clip(type(value).__name__)}")

        def one(value: Any) -> Any:
            if convert:
                return convert(value)
            if not isinstance(value, kind):
                refuse(value, " or ".join(k.__name__ for k in (kind if type(kind) is tuple else (kind,))))
            return value

        def several(values: Any) -> tuple[Any, ...]:
            if type(values) not in (tuple, list) and (
                isinstance(values, str) or not hasattr(values, "__iter__")
            ):
                refuse(values, "a list")
            found = tuple(values)
            for value in found:
                if not isinstance(value, kind):
                    return tuple(map(one, found))
            return found

        return several if self.many else one


def field(role: Role, kind: Any, *, default: Any = REQUIRED, kw_only: bool = False, **more: Any) -> Any:
    return Field(role, kind, default=default, kw_only=kw_only, **more)


def derived(default: Any, *, init: Literal[False] = False) -> Any:
    return Field("derived", object, default=default)


def operand(*, many: bool = False) -> Any:
    return Field("operand", "Expr", many)


def block() -> Any:
    return Field("block", "Expr")


def binder(*, many: bool = False) -> Any:
    return Field("binder", "Var", many)


class Frozen:
    """Refuses assignment."""

    __slots__ = ()

    if not TYPE_CHECKING:  # a type checker would take these for leave to assign any name

        def __setattr__(self, name, value=None):
            raise FrozenError(f"a {type(self).__name__} never changes, so {name} cannot be set; make a copy")

        __delattr__ = __setattr__


@dataclass_transform(
    eq_default=False, frozen_default=True, field_specifiers=(field, derived, operand, block, binder)
)
class Declared(type):
    """Gives a class slots and methods for the fields that it declares."""

    def __new__(mcs, name: str, bases: tuple[type, ...], body: dict[str, Any]) -> Declared:
        own = {key: body.pop(key) for key, value in list(body.items()) if isinstance(value, Field)}
        own = {key: spec._replace(kind=_BY_NAME.get(spec.kind, spec.kind)) for key, spec in own.items()}
        fields = {key: spec for base in bases for key, spec in getattr(base, "declared", {}).items()} | own
        fields = dict(sorted(fields.items(), key=lambda item: item[1].kw_only))
        positional = tuple(key for key, spec in fields.items() if not spec.kw_only and spec.role != "derived")
        cls: Any = super().__new__(
            mcs,
            name,
            bases,
            {**body, "__slots__": (*own, *body.get("__slots__", ())), "__match_args__": positional},
        )
        _BY_NAME.setdefault(name, cls)
        cls.declared = MappingProxyType(fields)
        cls.binds = any(spec.role in ("binder", "nested") for spec in fields.values())
        cls.has_blocks = any(spec.role in ("block", "nested") for spec in fields.values())
        cls.compared = tuple(filter(None, [spec.comparison(key) for key, spec in fields.items()]))
        for method_name in ("__new__", "make", *_METHODS):
            if method_name not in body:
                setattr(cls, method_name, _OnFirstUse(cls, method_name))
        return cls  # type: ignore[no-any-return]


@cache
def _open_twin(cls: type) -> type:
    """A subclass that allows assignment. A node is filled in as one, and then takes the real class."""
    body = {"__setattr__": object.__setattr__, "__delattr__": object.__delattr__, "__slots__": ()}
    return type.__new__(Declared, cls.__name__, (cls,), body)


class _OnFirstUse:
    """Stands for a method until it is needed, since compiling them all would slow every start."""

    def __init__(self, cls: Any, name: str) -> None:
        self._cls, self._name = cls, name

    def __get__(self, instance: object, owner: type) -> Any:
        cls, name = self._cls, self._name
        names: dict[str, Any] = {"cls": cls, "blank": object.__new__, "refilled": _refilled}
        if name in _MAKERS:
            names["Open"] = _open_twin(cls)
        for key, spec in cls.declared.items():
            names[f"default_{key}"], names[f"kind_{key}"] = spec.default, spec.kind
            names[f"check_{key}"] = spec.checker(f"{cls.__name__}.{key}")
        exec(_METHODS[name](cls) if name in _METHODS else _constructor(cls, name), names)
        method = names[name] if name in _METHODS else staticmethod(names[name])
        setattr(cls, name, method)
        return method.__get__(instance, owner)


def _filled(cls: Any, head: str, values: Mapping[str, str], hooks: Sequence[str]) -> str:
    """The source of a function that makes a node whose fields have the given expressions."""
    lines = [f"new.{key} = {values.get(key, f'default_{key}')}" for key in cls.declared]
    lines += [f"new.{hook}()" for hook in hooks if hasattr(cls, hook)]
    return "\n    ".join([head, "new = blank(Open)", *lines, "new.__class__ = cls", "return new"])


def _checked(key: str, spec: Field, value: str) -> str:
    test = f"{value} is default_{key}" + ("" if spec.many else f" or isinstance({value}, kind_{key})")
    return f"{value} if {test} else check_{key}({value})"


def _constructor(cls: Any, name: str) -> str:
    fields = {key: spec for key, spec in cls.declared.items() if spec.role != "derived"}
    params = [key if spec.default is REQUIRED else f"{key}=default_{key}" for key, spec in fields.items()]
    if name == "make":
        return _filled(cls, f"def make({', '.join(params)}):", {key: key for key in fields}, ["_derive"])
    if len(cls.__match_args__) < len(params):
        params.insert(len(cls.__match_args__), "*")
    values = {key: _checked(key, spec, key) for key, spec in fields.items()}
    return _filled(cls, f"def __new__(_, {', '.join(params)}):", values, ["_check", "_derive"])


def _gatherer(name: str, *roles: Role) -> Callable[[Any], str]:
    def part(key: str, spec: Field) -> str:
        if spec.role != "nested":
            return f"*self.{key}," if spec.many else f"self.{key},"
        return f"*[e for p in self.{key} for e in p.{name}()]," if spec.many else f"*self.{key}.{name}(),"

    def source(cls: Any) -> str:
        parts = [part(key, spec) for key, spec in cls.declared.items() if spec.role in (*roles, "nested")]
        return f"def {name}(self): return ({' '.join(parts)})"

    return source


def _remade(cls: Any) -> str:
    values = {key: f"self.{key}" for key, spec in cls.declared.items() if spec.role != "derived"}
    values["checked_type"] = "checked_type"
    if "type_args" in values:  # they were inferred along with the type
        values["type_args"] = "self.type_args if checked_type is self.checked_type else ()"
    start = "0"
    for key, spec in cls.declared.items():
        if spec.role == "nested":
            parts = f"self.{key}" if spec.many else f"[self.{key}]"
            values[key] = f"refilled({parts}, children, {start})" + ("" if spec.many else "[0]")
            start += f" + sum([len(part.children()) for part in {parts}])"
        elif spec.role in CHILD_ROLES:
            end = f"{start} + " + (f"len(self.{key})" if spec.many else "1")
            value = f"children[{start} : {end}]" if spec.many else f"children[{start}]"
            takes_any = spec.kind.__name__ == "Expr"
            values[key] = value if takes_any else _checked(key, spec, value)
            start = end
    return _filled(cls, "def remade(self, children, checked_type=None):", values, ["_derive"])


def _changed(cls: Any) -> str:
    values = {
        key: f"self.{key} if {key!r} not in changes else {_checked(key, spec, f'changes[{key!r}]')}"
        for key, spec in cls.declared.items()
        if spec.role != "derived"
    }
    return _filled(cls, "def _changed(self, changes):", values, ["_check", "_derive"])


def _refilled(parts: Sequence[Node], children: tuple[Any, ...], start: int) -> tuple[Node, ...]:
    refilled = []
    for part in parts:
        end = start + len(part.children())
        refilled.append(part.remade(children[start:end]))
        start = end
    return tuple(refilled)


def _label(cls: Any) -> str:
    parts = []
    for key, spec in cls.declared.items():
        if spec.role == "data":
            parts.append(f"labeller.{spec.compared_as}(self.{key})" if spec.compared_as else f"self.{key}")
        elif spec.role == "nested":
            each = f"tuple([part.label(labeller) for part in self.{key}])"
            parts.append(each if spec.many else f"self.{key}.label(labeller)")
        elif spec.role in CHILD_ROLES and spec.many:
            parts.append(f"len(self.{key})")
    return f"def label(self, labeller): return {', '.join([repr(cls.__name__), *parts])}"


_METHODS: dict[str, Callable[[Any], str]] = {
    "children": _gatherer("children", "operand", "block", "binder"),
    "operands": _gatherer("operands", "operand", "block"),
    "binders": _gatherer("binders", "binder"),
    "remade": _remade,
    "_changed": _changed,
    "label": _label,
}


class Node(Frozen, metaclass=Declared):
    """Anything with declared fields: an expression, a pattern, a type or a module.

    A class may define ``_check``, which refuses fields that do not go together, and ``_derive``, which
    settles the derived ones.
    """

    if not TYPE_CHECKING:
        __slots__ = ("__weakref__",)

    declared: ClassVar[Mapping[str, Field]]
    #: Whether nodes of this kind can bind variables, and whether they can have blocks.
    binds: ClassVar[bool]
    has_blocks: ClassVar[bool]
    compared: ClassVar[tuple[tuple[str, str], ...]]

    if TYPE_CHECKING:

        @classmethod
        def make(cls, *values: Any) -> Self:
            """A node from all its fields in order, with no checks. Lists must be tuples already."""

        def children(self) -> tuple[Any, ...]:
            """The expressions just below this node. The variables that it binds come before their scope."""

        def operands(self) -> tuple[Any, ...]:
            """The children that it uses."""

        def binders(self) -> tuple[Any, ...]:
            """The children that it binds."""

        def remade(self, children: tuple[Any, ...], checked_type: Any = None) -> Self:
            """A copy with as many other children, which must be expressions, and the given type."""

        def _changed(self, changes: Mapping[str, Any]) -> Self:
            """A copy with the fields that ``changes`` names, which are checked as the constructor does."""

        def label(self, labeller: Any) -> Hashable:
            """What it says apart from its children, in a form that can be compared and hashed."""

    def arguments(self) -> dict[str, Any]:
        """What the constructor would take to make this node."""
        return {key: getattr(self, key) for key, spec in self.declared.items() if spec.role != "derived"}

    def replace(self, **changes: Any) -> Self:
        """A copy with some fields changed."""
        for key in changes:
            if key not in self.declared or self.declared[key].role == "derived":
                offer = near_miss(key, self.arguments())
                raise RelayTypeError(f"a {type(self).__name__} has no field {key}{offer}")
        return self._changed(changes)

    def __reduce__(self) -> tuple[Any, ...]:
        return _restored, (type(self), *self.arguments().values())


def _restored(kind: type[Node], *values: Any) -> Node:
    return kind.make(*values)
