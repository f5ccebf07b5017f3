"""The ``Target`` value."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from contextvars import ContextVar
from types import MappingProxyType
from typing import Any, TypeAlias, TypeVar, Union

from relaytext.errors import RelayValueError
from relaytext.target.messages import wrong_type

TargetLike: TypeAlias = Union["Target", str, Mapping[str, Any]]
T = TypeVar("T")

_entered: ContextVar[tuple[Target, ...]] = ContextVar("entered_targets", default=())


class Features(Mapping[str, Any]):
    """What a kind's parser found out about a target. As an attribute, an unknown feature is None."""

    __slots__ = ("_found",)

    def __init__(self, found: Mapping[str, Any]) -> None:
        self._found = found

    def __getitem__(self, name: str) -> Any:
        return self._found[name]

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return self._found.get(name)

    def __iter__(self) -> Iterator[str]:
        return iter(self._found)

    def __len__(self) -> int:
        return len(self._found)

    def __repr__(self) -> str:
        return repr(dict(self._found))


class Target:
    """What to compile for: an immutable value made from an option string, a tag, JSON or a dict.

    ``host`` replaces any host that ``spec`` has.

    >>> target = Target("cuda -arch=sm_80", host="llvm")
    >>> target.attrs["arch"], target.host.kind.name
    ('sm_80', 'llvm')
    >>> Target(str(target)) == Target(target.export()) == target
    True
    """

    __slots__ = ("_name", "_tag", "_keys", "_attrs", "_host", "_features", "_regular", "_text", "_mark")

    _name: str
    _tag: str
    _keys: tuple[str, ...]
    _attrs: dict[str, Any]
    _host: Target | None
    _features: Mapping[str, Any] | None  # None until the kind's parser has been asked
    _regular: bool  # known to come back unchanged when its own config is read
    _text: str | None
    _mark: str | None

    def __new__(cls, spec: TargetLike, host: TargetLike | None = None) -> Target:
        target = reader.read(spec, 0)
        return target if host is None else target.with_host(host)

    @staticmethod
    def verbatim(
        kind: str,
        *,
        tag: str = "",
        keys: Iterable[str] = (),
        attrs: Mapping[str, Any] | None = None,
        host: Target | None = None,
        features: Mapping[str, Any] | None = None,
    ) -> Target:
        """A target with exactly these parts: any kind and attributes, no defaults and no parser.

        >>> dict(Target.verbatim("npu", attrs={"cores": 4, "libs": ["nn"]}).attrs)
        {'cores': 4, 'libs': ('nn',)}
        """
        if isinstance(keys, (str, Mapping)) or not isinstance(keys, Iterable):
            raise wrong_type("a target's keys", "a list of strings", keys)
        if host is not None and not isinstance(host, Target):
            raise wrong_type("a target's host", "a Target", host)
        target = assemble(
            values.checked(str, kind, "a target's kind"),
            values.checked(str, tag, "a target's tag"),
            values.checked(list[str], tuple(keys), "a target's keys"),
            {} if attrs is None else values.frozen_table(attrs, "a target's attributes"),
            host,
            None if features is None else values.frozen_table(features, "a target's features"),
            False,
        )
        return values.within_limits(target)

    @property
    def kind(self) -> kinds.TargetKind:
        return kinds.kind_named(self._name)

    @property
    def tag(self) -> str:
        return self._tag

    @property
    def keys(self) -> tuple[str, ...]:
        return self._keys

    @property
    def attrs(self) -> Mapping[str, Any]:
        """The options, read-only. Arrays are tuples."""
        return MappingProxyType(self._attrs)

    @property
    def host(self) -> Target | None:
        return self._host

    @property
    def features(self) -> Features:
        if self._features is None:
            self._features = reader.derive_features(self)
        return Features(self._features)

    @property
    def fingerprint(self) -> str:
        """ASCII text that equal targets share, and no others, in every run."""
        if self._mark is None:
            parts = (self._name, self._tag, self._keys, self._attrs, self._host)
            self._mark = f"Target{values.fingerprint(parts)}"
        return self._mark

    def get_target_device_type(self) -> int:
        """The option ``target_device_type`` or else the kind's; -1 for an unknown kind."""
        chosen = self._attrs.get("target_device_type")
        return chosen if type(chosen) is int else self.kind.default_device_type

    def with_host(self, host: TargetLike | None = None) -> Target:
        """This target with another host, or with none."""
        new = None if host is None else reader.read(host, 1)
        return values.within_limits(
            assemble(self._name, self._tag, self._keys, self._attrs, new, self._features, self._regular)
        )

    def export(self) -> dict[str, Any]:
        """The config, in plain dicts and lists."""
        return printer.export(self)

    def __str__(self) -> str:
        if self._text is None:
            self._text = printer.text(self)
        return self._text

    def __repr__(self) -> str:
        return f"Target({str(self)!r})"

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Target):
            return NotImplemented
        return self is other or self.fingerprint == other.fingerprint

    def __hash__(self) -> int:
        return hash(self._mark or self.fingerprint)

    def __reduce__(self) -> tuple[Any, ...]:
        features = None if self._features is None else values.thawed(self._features)
        return _unpickle, (
            self._name,
            self._tag,
            self._keys,
            values.thawed(self._attrs),
            self._host,
            features,
        )

    def __enter__(self) -> Target:
        _entered.set((*_entered.get(), self))
        return self

    def __exit__(self, *exception: object) -> None:
        _entered.set(_entered.get()[:-1])

    @staticmethod
    def current(allow_none: bool = True) -> Target | None:
        """The target of the innermost ``with target:`` in this thread or task."""
        if entered := _entered.get():
            return entered[-1]
        if allow_none:
            return None
        raise RelayValueError("there is no current target; pass one, or enter one with `with Target(...):`")

    @staticmethod
    def list_kinds() -> list[str]:
        return list(kinds.registry())

    @staticmethod
    def list_tags() -> list[str]:
        return sorted(kinds.tags())

    @staticmethod
    def canon_target(target: TargetLike | None) -> Target | None:
        """``target`` as a Target. None stays None."""
        return None if target is None else Target(target)

    @staticmethod
    def canon_target_and_host(
        target: TargetLike | None, target_host: TargetLike | None = None
    ) -> tuple[Target | None, Target | None]:
        """The target and its host. ``target_host`` counts only if the target has none."""
        return canon.target_and_host(target, target_host)

    @staticmethod
    def canon_multi_target(multi_targets: canon.Targets | None) -> list[Target] | None:
        """One target, a list of them or the values of a dict, as a list. None stays None."""
        return None if multi_targets is None else canon.target_list(multi_targets)

    @staticmethod
    def canon_multi_target_and_host(
        target: canon.Targets, target_host: TargetLike | None = None
    ) -> list[Target]:
        """One target or more. If the first has no host, ``target_host`` becomes the host of all."""
        return canon.target_list_and_host(target, target_host)

    @staticmethod
    def canon_target_map_and_host(
        target_map: Mapping[Any, T], target_host: TargetLike | None = None
    ) -> tuple[dict[Target, T], Target | None]:
        """The map with Targets as its keys, and the first host found, which later keys share."""
        return canon.target_map_and_host(target_map, target_host)


def assemble(
    name: str,
    tag: str,
    keys: tuple[str, ...],
    attrs: dict[str, Any],
    host: Target | None,
    features: Mapping[str, Any] | None,
    regular: bool,
) -> Target:
    """Make a target of parts that are already checked and frozen."""
    target = object.__new__(Target)
    target._name = name
    target._tag = tag
    target._keys = keys
    target._attrs = attrs
    target._host = host
    target._features = features
    target._regular = regular
    target._text = target._mark = None
    return target


def _unpickle(name: str, tag: str, keys: Any, attrs: Any, host: Target | None, features: Any) -> Target:
    return Target.verbatim(name, tag=tag, keys=keys, attrs=attrs, host=host, features=features)


# Targets hold targets, so these modules need the class above, and its methods need them.
from relaytext.target import canon, printer, reader, values  # noqa: E402
from relaytext.target import kind as kinds  # noqa: E402
