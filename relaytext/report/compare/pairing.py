"""Giving two programs the same inputs."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy

from relaytext.analysis.problems import named
from relaytext.evaluation.arguments import Inputs, assigned, checked_inputs, parameter_types
from relaytext.evaluation.inputs import DATA_DEPTH, OTHER_SIZES, InputMaker
from relaytext.evaluation.machine import Program
from relaytext.evaluation.uses import Use
from relaytext.evaluation.values import EvaluationError, Value, with_leaves
from relaytext.ir import Type, Var
from relaytext.ir.agreement import are_equal, first_allows, types_agree
from relaytext.op.arrays import Array, type_of_array
from relaytext.report.compare.variations import Variation
from relaytext.wording import counted

_LEARNED = (Use.WEIGHT, Use.GAIN, Use.OFFSET, Use.POSITIVE, Use.BOUNDED)


class SharedInputs:
    """The inputs of two programs. Those that are not given are made up, and are the same for both."""

    def __init__(self, a: Program, b: Program, inputs: Inputs, shapes: Mapping[str, Any]) -> None:
        self._a, self._b = a, b
        self._types_a, self._types_b = (parameter_types(each.node, each.params) for each in (a, b))
        #: The parameter of ``a`` for each one of ``b`` that has a partner.
        self._partners = self._paired()
        for_a, self._for_b = self._split(inputs)
        self._given = checked_inputs(a.node, a.params, for_a)
        checked_inputs(
            b.node, b.params, {var: v for var, v in self._for_b.items() if var not in self._partners}
        )
        used_by_a, used_by_b, partners = set(a.used_params), b.used_params, set(self._partners.values())
        _require("first", [var for var in a.used_params if var not in partners and var not in for_a])
        _require("second", [var for var in used_by_b if var not in self._partners and var not in self._for_b])
        used = used_by_a | {self._partners[var] for var in used_by_b if var in self._partners}
        #: The parameters of ``a`` that get made-up values.
        self.made_up = [var for var in a.params if var in used and var not in for_a]
        self.made_up_for_b = [theirs for theirs, ours in self._partners.items() if ours not in for_a]
        self._shapes = self._known_types() | assigned(a.params, shapes)
        self._maker = InputMaker(a.node, self._shapes) if self.made_up else None

    def _paired(self) -> dict[Var, Var]:
        by_name = _by_name(self._a.params)
        partners = {var: by_name[name] for name, var in _by_name(self._b.params).items() if name in by_name}
        taken = set(partners.values())
        ours = [var for var in self._a.params if var not in taken]
        theirs = [var for var in self._b.params if var not in partners]
        pairs = list(zip(theirs, ours, strict=False))
        if len(ours) == len(theirs) and all(_same(self._types_a[x], self._types_b[y]) for y, x in pairs):
            partners.update(pairs)
        return partners

    def _split(self, inputs: Inputs) -> tuple[dict[Var, Any], dict[Var, Any]]:
        """What is given for ``a``, and what for ``b`` alone. An input can go by its name in either."""
        if not isinstance(inputs, Mapping):
            return assigned(self._a.params, inputs), {}
        keys_a, keys_b = (_keys_of(each.params) for each in (self._a, self._b))
        of_b = {key: value for key, value in inputs.items() if key in keys_b and key not in keys_a}
        for_a = assigned(self._a.params, {key: value for key, value in inputs.items() if key not in of_b})
        for_b = assigned(self._b.params, of_b)
        for var in [var for var in for_b if var in self._partners and self._partners[var] not in for_a]:
            for_a[self._partners[var]] = for_b.pop(var)
        return for_a, for_b

    def _known_types(self) -> dict[Var, Type]:
        """More exact types for the parameters of ``a``: those of their inputs, or else of their partners."""
        known: dict[Var, Type] = {}
        for theirs, ours in self._partners.items():
            loose, exact = self._types_a[ours], self._types_b[theirs]
            if exact and (loose is None or types_agree(loose, exact, first_allows)):
                known[ours] = exact
        known |= {var: type_of_array(v) for var, v in self._given.items() if isinstance(v, numpy.ndarray)}
        return {var: type_ for var, type_ in known.items() if not _same(self._types_a[var], type_)}

    def for_a(self, seed: int, depth: int = DATA_DEPTH) -> dict[Var, Value]:
        return self._with(self._given, self._maker.values(self.made_up, seed, depth) if self._maker else {})

    def resized(self, seed: int) -> dict[Var, Value] | None:
        """Inputs of ``a`` with other sizes for its ``?``, if it has any left."""
        if not (self._maker and self._maker.chose_sizes):
            return None
        try:
            maker = InputMaker(self._a.node, self._shapes, OTHER_SIZES)
            values = self._with(self._given, maker.values(self.made_up, seed))
            self.for_b(values)
        except EvaluationError:  # such as a named size that an input which is given has too
            return None
        return values

    def varied(self, of_a: Mapping[Var, Value], variation: Variation) -> dict[Var, Value] | None:
        """Inputs with a change to the made-up ones that a variation is for, if there are such."""
        chosen = [var for var in self.made_up if self._use_of(var, of_a[var]) is variation.use]
        return self.changed(of_a, chosen, variation.change) if chosen else None

    def _use_of(self, param: Var, value: Value) -> Use | None:
        if isinstance(value, numpy.ndarray) and value.dtype == bool:
            return Use.MASK
        need = self._maker.needs.get(param) if self._maker else None
        return need.use if need else None

    def changed(
        self, of_a: Mapping[Var, Value], params: Iterable[Var], change: Callable[[Array], Array]
    ) -> dict[Var, Value]:
        return self._with(of_a, {var: with_leaves(of_a[var], change) for var in params})

    def _with(self, of_a: Mapping[Var, Value], new: Mapping[Var, Value]) -> dict[Var, Value]:
        return {**of_a, **checked_inputs(self._a.node, self._a.params, new)}

    def for_b(self, of_a: Mapping[Var, Value]) -> dict[Var, Value]:
        shared = {theirs: of_a[ours] for theirs, ours in self._partners.items() if ours in of_a}
        return self._b.checked(shared | self._for_b)

    def data(self) -> set[Var]:
        """The parameters of both that are not used as weights, gains and the like."""
        needs = (self._maker or InputMaker(self._a.node, {})).needs
        ours = {var for var in self._a.params if var not in needs or needs[var].use not in _LEARNED}
        return ours | {theirs for theirs, partner in self._partners.items() if partner in ours}


def _by_name(params: Sequence[Var]) -> dict[str, Var]:
    counts = Counter(param.name_hint for param in params)
    return {param.name_hint: param for param in params if counts[param.name_hint] == 1}


def _keys_of(params: Sequence[Var]) -> set[object]:
    return {key for param in params for key in (param, param.name_hint, f"%{param.name_hint}")}


def _same(a: Type | None, b: Type | None) -> bool:
    return types_agree(a, b, are_equal) if a and b else a is b


def _require(which: str, missing: Sequence[Var]) -> None:
    if missing:
        more = f" and {counted(len(missing) - 1, 'other parameter')}" if missing[1:] else ""
        reason = f"only the {which} program has {named(missing[0])}{more}, so the inputs must give it"
        raise EvaluationError(reason, missing[0])
