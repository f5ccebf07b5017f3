"""A replacement that is given as a text. What it repeats of the pattern, it takes from the match."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

from relaytext.analysis.problems import named
from relaytext.analysis.types.remembered import inferred_type
from relaytext.analysis.types.single import NodeSolver
from relaytext.errors import RelayValueError
from relaytext.ir import (
    Attrs,
    Call,
    Constant,
    Expr,
    Graph,
    Op,
    Tensor,
    TensorType,
    Type,
    Var,
    remake,
    replacements,
    type_of,
    walk,
)
from relaytext.ir.absent import absent_in
from relaytext.ir.attrs import RECORD, TYPE_KEY, as_written, essential, fields_of
from relaytext.ir.labels import Labeller
from relaytext.ir.rebuilding import with_repeated_arguments
from relaytext.ir.spelling import PLAIN
from relaytext.op.registry import find_op, operator_of
from relaytext.op.rules import rule_for
from relaytext.transform.patterns import differences
from relaytext.transform.patterns.matching import Hit
from relaytext.transform.patterns.subject import WholeProgram
from relaytext.transform.patterns.template import Template, marker_of, read_with_wildcards
from relaytext.wording import clip, near_miss

#: Attributes that change no value: they repeat the shape of a weight, or only count in training.
_IDLE_ATTRIBUTES = frozenset({"channels", "kernel_size", "units", "rate"})
#: The operators that have no weight whose shape gives their ``kernel_size``.
_WITHOUT_A_KERNEL = ("nn.conv2d_backward_weight", "nn.correlation", "nn.sparse_conv2d")


class ReplacementText:
    """Makes the replacement anew for each match."""

    def __init__(
        self, text: str, templates: Sequence[Template], program: WholeProgram, is_checked: bool
    ) -> None:
        self.root = read_with_wildcards(text, "replacement")
        self.graph, self.program = Graph(self.root), program
        for template in templates:
            names = [var.name_hint for var in template.wildcards]
            for name in self._wildcards_not_in(names):
                where = "the pattern" if len(templates) == 1 else "one of the pattern's texts"
                raise RelayValueError(f"%{clip(name)} is no wildcard of {where}{near_miss(name, names, '%')}")
        calls = [part for part in self.graph.order if isinstance(part, Call)]
        for call in filter(marker_of, calls):
            raise call.error(f"{call.op_name} has a meaning only in a pattern, not in a replacement")
        #: The parts that stand for values, as against those that are only called.
        self._values = [self.root, *[each for part in self.graph.order for each in _values_in(part)]]
        for part in filter(_is_an_operator, self._values):
            raise RelayValueError(
                f"a replacement needs the arguments of {named(part)}, as in {named(part)}(%x)"
            )
        #: A replacement that only removes calls may lose attributes, if a check could look at them.
        self._may_lose = is_checked and not calls
        #: The numbers, and the arithmetic on nothing but numbers.
        self.numbers: set[Expr] = set()
        for part in self.graph.order:
            if _is_number(part) or (_is_arithmetic(part) and self.numbers.issuperset(_values_in(part))):
                self.numbers.add(part)
        self.labeller, self.solver = Labeller(), NodeSolver(None)

    def _wildcards_not_in(self, names: Sequence[str]) -> list[str]:
        return [var.name_hint for var in self.graph.free if var.name_hint not in names]

    def __call__(self, match: Hit, nodes: Mapping[Expr, Expr]) -> Expr:
        for name in self._wildcards_not_in([var.name_hint for var in match.wildcards]):
            raise match.root.error(
                f"the replacement uses %{clip(name)}, but this match took another alternative"
            )
        instance = _Instance(self, match, nodes)
        for part in self._values:
            if part in instance.given and _is_an_operator(operator := instance.given[part]):
                raise match.root.error(
                    f"{named(part)} is {named(operator)}, so a replacement can only call it"
                )
        result = instance.made()
        for part in match.inner:
            if isinstance(part, Call) and part not in instance.kept and not self._may_lose:
                self._refuse_a_loss(part, match.nodes[part], instance.fresh)
        return result

    def _refuse_a_loss(self, part: Call, call: Any, fresh: Sequence[Call]) -> None:
        for key in _free_attributes(part, call):
            if not _is_idle(key, call) and not _is_restated(key, call, fresh):
                what = "the attributes" if key == RECORD else f"the attribute {clip(str(key))}"
                raise call.error(
                    f"the replacement would lose {what} of {named(call)}; write it in the pattern or on the "
                    "call that takes its place, or give a function as the replacement"
                )


class _Instance:
    """The replacement for one match."""

    def __init__(self, text: ReplacementText, match: Hit, nodes: Mapping[Expr, Expr]) -> None:
        self._text, self._match, self._nodes = text, match, nodes
        wildcards = {var.name_hint: var for var in match.wildcards}
        #: For a part of the replacement, the part of the pattern that it repeats.
        self._twins: dict[Expr, Expr] = {var: wildcards[var.name_hint] for var in text.graph.free}
        self.given = {var: nodes[twin] for var, twin in self._twins.items()}
        self._parts = {
            self._outline(part, list(map(match.unmarked, children))): part
            for part in match.nodes
            if type(part) not in (Var, Op) and part not in match.template.markers
            for children in self._orders_of(part)
        }
        calls = [part for part in match.inner if isinstance(part, Call)]
        callees = Counter(call.op for call in calls)
        self._only_call_of = {call.op: call for call in calls if callees[call.op] == 1}
        #: The types of the new nodes, if a number may need one.
        self._types: dict[Expr, Type | None] = {}
        #: The parts of the pattern whose attributes live on.
        self.kept: set[Expr] = set()
        #: The new calls that carry on no call of the pattern.
        self.fresh: list[Call] = []

    def _orders_of(self, part: Expr) -> list[Sequence[Expr]]:
        """The orders of children that repeat a part. A replacement may be meant to swap those of the root."""
        match = self._match
        if not isinstance(part, Call) or part not in match.template.commuting:
            return [part.children()]
        as_matched = (part.op, *match.below(part))
        return [as_matched] if part is match.unmarked(match.template.root) else [as_matched, part.children()]

    def made(self) -> Expr:
        done = replacements((), self._step, given=self.given, order=self._text.graph.order)
        return done.get(self._text.root, self._text.root)

    def _step(self, part: Expr, new: Expr) -> Expr:
        if type(part) is Op:
            return part
        twins = self._twins
        twin = self._parts.get(self._outline(part, [twins.get(each, each) for each in part.children()]))
        if twin and not _sets_more(part, twin):
            twins[part] = twin
            self.kept.add(twin)
            return self._nodes[twin]
        new = _unplaced(new)
        if isinstance(part, Call) and isinstance(new, Call):
            if self._text.numbers:
                new = self._with_fitting_numbers(part, new)
            model = self._only_call_of.get(twins.get(part.op, part.op))
            if model and isinstance(matched := self._nodes[model], Call):
                self.kept.add(model)
                new = _with_free_attributes(new, model, matched)
            else:
                self.fresh.append(new)
        if self._text.numbers and not part.is_atom and not part.binds:
            self._types[part] = self._type_for(part, new)
            if self._types[part] is None and isinstance(part, Call) and isinstance(new, Call):
                return self._with_numbers_as_written(part, new)
        return new

    def _type_for(self, part: Expr, new: Expr) -> Type | None:
        def stand_in(below: Expr, child: Expr) -> Expr:
            if child.by_value:
                return child
            return Var("", inferred_type(child) if _is_number(child) else self._type_of(below))

        pairs = zip(part.children(), new.children(), strict=True)
        return self._text.solver.type_for(new.remade(tuple([stand_in(*pair) for pair in pairs])))

    def _with_numbers_as_written(self, part: Call, new: Call) -> Call:
        """A number that has matched one of another dtype is itself where only that fits, as an index does."""
        pairs = zip(part.args, new.args, strict=True)
        written = new.replace(args=[_unplaced(own) if _is_number(own) else arg for own, arg in pairs])
        self._types[part] = self._type_for(part, written)
        return written if self._types[part] else new

    def _outline(self, part: Expr, children: Sequence[Expr]) -> Hashable:
        """What a part of the replacement has in common with the part of the pattern that it repeats."""
        return part.label(self._text.labeller), *children

    def _type_of(self, part: Expr) -> Type | None:
        part = self._text.graph.value_of(part)
        if part in self._twins:
            node = self._match.nodes[self._twins[part]]
            return type_of(node) or self._text.program.type_of(node)
        return self._types.get(part) or type_of(part)

    def _with_fitting_numbers(self, part: Call, new: Call) -> Call:
        """A number takes the dtype of the operand that it has to be like."""
        operator = operator_of(new)
        rule = rule_for(operator) if operator and operator.is_built_in else None
        alike = [at for at in rule.alike if at < len(part.args)] if rule else []
        numbers = [at for at in alike if part.args[at] in self._text.numbers]
        others = [self._type_of(part.args[at]) for at in alike if numbers and at not in numbers]
        dtype = next((found.dtype for found in others if isinstance(found, TensorType)), None)
        if dtype is None:
            return new
        args = list(new.args)
        for at in numbers:
            if inferred_type(args[at]) != TensorType((), dtype):
                args[at] = _in_dtype(part.args[at], dtype)
        return new.replace(args=args)


def _values_in(part: Expr) -> Sequence[Expr]:
    return part.args if isinstance(part, Call) else part.operands()


def _is_an_operator(node: Expr) -> bool:
    """A constructor whose data type is not in the text is an ``Op`` too, but it can be a value."""
    return isinstance(node, Op) and find_op(node.name) is not None


def _is_arithmetic(part: Expr) -> bool:
    """Whether a part calls an operator with no attributes, so that only its arguments give it a dtype."""
    return isinstance(part, Call) and bool(part.args) and not part.attrs and _is_an_operator(part.op)


def _sets_more(part: Expr, twin: Expr) -> bool:
    """Whether a call states an attribute that the pattern left free, which even a default overrides."""
    return isinstance(part, Call) and isinstance(twin, Call) and not part.attrs.keys() <= twin.attrs.keys()


def _is_idle(key: Any, call: Call) -> bool:
    operator = operator_of(call)
    if operator and operator.is_built_in and operator.name not in _WITHOUT_A_KERNEL:
        return key == TYPE_KEY or key in _IDLE_ATTRIBUTES
    return bool(key == TYPE_KEY)


def _is_restated(key: Any, call: Call, fresh: Sequence[Call]) -> bool:
    """Whether each new call of the same operator sets an attribute, or if there is none, some other does."""
    if namesakes := [new for new in fresh if new.op == call.op]:
        return all(key in new.attrs for new in namesakes)
    return any(key in new.attrs for new in fresh)


def _is_number(part: Expr) -> bool:
    return type(part) is Constant and differences.is_scalar(part.data)


def _unplaced(node: Expr) -> Expr:
    """A node without its place in the replacement. An absent constant keeps it, to tell its text by."""
    spelling = node.spelling._replace(frame=None, unused=())
    if node.source and node.source.lacks_entries and absent_in(node):
        return node.replace(spelling=spelling)
    return node.replace(source=None, at=0, spelling=spelling if any(spelling) else PLAIN)


def _free_attributes(part: Call, call: Call) -> list[Any]:
    """Those that a call has, beyond its defaults, and of which the pattern says nothing."""
    return [
        key for key in essential(call.attrs, fields_of(call.op_name, call.attrs)) if key not in part.attrs
    ]


def _with_free_attributes(new: Call, part: Call, matched: Call) -> Expr:
    """A new call of the operator of a matched one, with the attributes that the pattern left free."""
    free = {key: value for key, value in as_written(matched.attrs).items() if key not in part.attrs}
    if RECORD in free and new.attrs:
        raise matched.error(f"the attributes of {named(matched)} cannot be read, so they cannot be changed")
    attrs = Attrs(free) | new.attrs if new.attrs or len(free) < len(matched.attrs) else matched.attrs
    labeller = Labeller()
    if new.args == matched.args and labeller.attrs(attrs, new.op_name) == labeller.attrs(
        matched.attrs, new.op_name
    ):
        return matched
    return with_repeated_arguments(matched, new.replace(attrs=attrs, span=matched.span))


def _in_dtype(arithmetic: Expr, dtype: str) -> Expr:
    numbers = {part: Constant(_scalar(part, dtype)) for part in walk(arithmetic) if _is_number(part)}
    return remake(arithmetic, lambda _, new: new if new.is_atom else _unplaced(new), given=numbers)


def _scalar(number: Any, dtype: str) -> Tensor:
    value = differences.as_written(number.data)
    if "float" not in dtype and isinstance(value, float) and value.is_integer():
        value = int(value)
    if dtype == "bool" and value not in (0, 1):
        raise number.error(f"{value} does not fit in bool")
    try:
        return Tensor.of(value, dtype)
    except RelayValueError as error:
        raise number.error(str(error)) from None
