"""Applying the rule of an operator to one call."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from relaytext.errors import RelayValueError
from relaytext.ir import Call, Type
from relaytext.op.registry import Operator, find_op, is_of_another_release
from relaytext.op.rules import rule_for
from relaytext.op.site import NoRule, Pending, Rule, Site
from relaytext.op.sizes import Refusal, types_differ
from relaytext.wording import clip, counted


class Typing(NamedTuple):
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
        self._is_old = is_old
        self._operators: dict[str | None, tuple[Operator | None, Rule | None]] = {}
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
        count = len(rule.roles) if rule and rule.roles else operator.num_inputs
        if len(args) != count and count >= 0:
            if is_of_another_release(call, operator, self._is_old):
                return None
            raise Refusal(f"{clip(operator.name)} takes {counted(count, 'argument')}, not {len(args)}")
        if rule is None:
            return None
        site = Site(call, args, rule.roles, operator.defaults, recorded)
        is_usual = not self._is_old and site.attrs.keys() <= operator.defaults.keys()
        # The rules are those of TVM 0.19. Where another release recorded something else, it knew better.
        yields = not is_usual and recorded is not None and is_of_another_release(call, operator, self._is_old)
        try:
            result = rule.apply(site)
        except Pending:
            return Typing(None, site.inferred, rule.keeps_type)
        except NoRule:
            return None
        except RelayValueError as error:
            if yields:
                return None
            raise Refusal(f"{clip(operator.name)}: {error}") from error
        if yields and recorded and types_differ(result, recorded):
            return None
        if key is not None and is_usual and site.is_general:
            self.known[key] = result
            self._kept += call.attrs, args
        return Typing(result, site.inferred, False)
