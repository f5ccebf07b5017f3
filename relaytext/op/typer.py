"""Applying the rule of an operator to one call."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from relaytext.errors import RelayValueError
from relaytext.ir import Call, TensorType, Type
from relaytext.ir.agreement import types_agree
from relaytext.ir.attrs import as_written
from relaytext.ir.short import shown
from relaytext.op.read.attributes import check_attributes
from relaytext.op.registry import Operator, built_in, find_op, is_of_another_release, unknown_attributes
from relaytext.op.rules import rule_for
from relaytext.op.site import NoRule, Pending, Rule, Site
from relaytext.op.sizes import Refusal
from relaytext.wording import clip, counted, near_miss

_PLAIN_SIZES = frozenset({int})


class Typing(NamedTuple):
    """What a rule made of a call."""

    #: None until more of the arguments are known.
    result: Type | None
    #: The types that the rule found for arguments that had none, by position.
    inferred: Mapping[int, Type]
    #: True if the result has the first argument's type, whatever that turns out to be.
    keeps_type: bool


class Typer:
    """Applies rules, and keeps in ``known`` each result that holds for every like call."""

    def __init__(self, is_old: bool = False) -> None:
        self.known: dict[object, Type] = {}
        #: What TVM 0.19 would have against each call that another release wrote, and that keeps its type.
        self.doubts: dict[Call, str] = {}
        self._is_old = is_old
        self._operators: dict[str | None, tuple[Operator | None, Rule | None]] = {}
        #: The attributes whose types are right, by operator and address.
        self._checked: dict[tuple[str, int], object] = {}
        #: One object for each tensor type, so that like calls have one key.
        self._tensors: dict[object, TensorType] = {}
        #: The keys hold the addresses of these, which therefore must not be used again.
        self._kept: list[object] = []

    def apply(
        self, call: Call, args: Sequence[Type | None], recorded: Type | None = None, key: object = None
    ) -> Typing | None:
        """What the rule makes of a call, or None if no rule applies. A mistake raises a ``Refusal``.

        ``recorded`` is the type that the text gives the call, and ``key`` stands for all like calls.
        """
        name = call.op_name
        if name not in self._operators:
            found = find_op(name)
            self._operators[name] = found, found and rule_for(found)
        operator, rule = self._operators[name]
        if operator is None:
            return None
        if len(args) != operator.num_inputs and is_of_another_release(call, operator, self._is_old):
            return None
        _check_count(operator, len(args))
        if rule is None:
            return None
        site = Site(operator, as_written(call.attrs), args, call, recorded)
        is_usual = not self._is_old and site.attrs.keys() <= site.defaults.keys()
        # The rules are those of TVM 0.19. Where another release recorded something else, it knew better.
        yields = not is_usual and recorded is not None and is_of_another_release(call, operator, self._is_old)
        try:
            if site.attrs and (operator.name, id(call.attrs)) not in self._checked:
                check_attributes(site)
                self._checked[operator.name, id(call.attrs)] = call.attrs
            result = rule.apply(site)
        except Pending:
            return Typing(None, site.inferred, rule.keeps_type)
        except NoRule:
            return None
        except RelayValueError as error:
            if not yields:
                raise Refusal(f"{clip(operator.name)}: {error}") from error
            self.doubts[call] = f"{clip(operator.name)}: in TVM 0.19, {error}"
            return None
        if yields and recorded and not types_agree(result, recorded):
            self.doubts[call] = f"{operator.name}: in TVM 0.19 this is {shown(result)}, not {shown(recorded)}"
            return None
        if type(result) is TensorType and _PLAIN_SIZES.issuperset(map(type, result.shape)):
            result = self._tensors.setdefault((result.dtype, result.shape), result)
        if key is not None and is_usual and site.is_general:
            self.known[key] = result
            self._kept += call.attrs, args
        return Typing(result, site.inferred, False)


def _check_count(operator: Operator, count: int) -> None:
    if operator.num_inputs not in (-1, count):
        raise Refusal(f"{clip(operator.name)} takes {counted(operator.num_inputs, 'argument')}, not {count}")


def site_of(call: Call, args: Sequence[Type]) -> Site:
    """A call with its ``result``, for those who must know all that it means.

    Anything in it that we do not understand raises a ``Refusal``, which names the operator. A call lacks its
    result only if a user has given the operator a kernel and no rule.
    """
    operator = find_op(call.op_name)
    if operator is None:
        raise Refusal(f"{clip(call.op_name or '')} is neither an operator of TVM 0.19 nor a registered one")
    _check_count(operator, len(args))
    site = Site(operator, as_written(call.attrs), args, call, call.checked_type)
    try:
        if not site.attrs.keys() <= operator.fields.keys():
            _check_understood(call, operator)
        check_attributes(site)
        return site if operator.evaluate and not rule_for(operator) else _with_result(site)
    except NoRule as error:
        reason = str(error) or "its attributes are in metadata that is absent or not understood"
        raise Refusal(f"{clip(operator.name)}: {reason}") from None
    except RelayValueError as error:
        raise Refusal(f"{clip(operator.name)}: {error}") from error


def _check_understood(call: Call, operator: Operator) -> None:
    for key in unknown_attributes(call, operator):
        offer = near_miss(str(key), operator.defaults)
        raise Refusal(f"TVM 0.19 has no attribute {clip(str(key))} here, so its meaning is not known{offer}")
    if operator.is_built_in and operator.evaluate is None:
        for key, default in operator.added.items():
            if call.attrs.get(key, default) != default:
                raise Refusal(f"what {clip(key)} means is not known; give register_op an evaluate function")


def made_site(name: str, args: Sequence[Type], attrs: Mapping[str, Any]) -> Site:
    """The same for a call that exists only as a step of an expansion. Its lists must be tuples."""
    return _with_result(Site(built_in(name), attrs, args))


def _with_result(site: Site) -> Site:
    rule = rule_for(site.operator)
    if rule is None:
        raise NoRule("relaytext has no kernel for it; register_op can give it an evaluate function")
    site.result = rule.apply(site)
    return site
