"""Computing ahead of time what does not depend on a program's inputs."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from math import prod
from typing import Any, TypeVar

from relaytext.analysis.devices.annotations import keeps_its_form
from relaytext.analysis.effects import Effects
from relaytext.analysis.types import inference
from relaytext.analysis.types.single import NodeSolver
from relaytext.collector import pauses_collector
from relaytext.errors import RelayValueError
from relaytext.ir import (
    Call,
    Constant,
    Expr,
    Graph,
    If,
    Let,
    Module,
    Tensor,
    TensorType,
    Tuple,
    TupleGetItem,
    TupleType,
    Type,
    Var,
    replacements,
)
from relaytext.ir.agreement import are_equal, types_agree
from relaytext.ir.attrs import DEVICE_OPERATORS
from relaytext.ir.order import post_order
from relaytext.ir.rebuilding import REPEATED_ARGUMENTS
from relaytext.transform.eliminating import without_emptied_lets
from relaytext.transform.rewriting import has_new_mistakes, is_typed, outcome, retyped

N = TypeVar("N", bound=Module | Expr)
#: A tensor, or a tuple of such values.
Value = Any

#: A result with more elements than this is left to run time, unless its arguments have as many.
MAX_GROWTH = 1000
#: Quantized operators are what accelerators match, and the others mark places for later passes.
_LEFT_ALONE = ("qnn.", "annotation.compiler_", *DEVICE_OPERATORS)
_NEED_ONLY_SIZES = ("shape_of", "ndarray_size")


@pauses_collector
def fold_constants(node: N) -> N:
    """Compute the operator calls whose arguments are constants, and what else is known before a run.

    That is ``shape_of`` of known sizes, fields of tuples, known conditions, and the arguments of ``dyn.*``.

    >>> from relaytext import parse_expr
    >>> print(fold_constants(parse_expr("fn (%x) { if (1 < 2) { %x * sqrt(16f) } else { %x } }")))
    fn (%x) {
      multiply(%x, 4f)
    }
    """
    graph = Graph(node)
    folder = _Folder(node, graph, may_fix_sizes=True)
    result: N = folder.result()
    if folder.sharper_types and has_new_mistakes(node, result):
        # Two branches, say, can need their ? to have one type.
        return _Folder(node, graph, may_fix_sizes=False).result()  # type: ignore[no-any-return]
    return retyped(result) if folder.sharper_types and is_typed(graph) else result


class _Folder:
    def __init__(self, program: Module | Expr, graph: Graph, may_fix_sizes: bool) -> None:
        self._program, self._graph, self._may_fix_sizes = program, graph, may_fix_sizes
        self._effects = Effects(graph)
        sealed = {node for node in graph.order if keeps_its_form(node)}
        self._sealed = graph.enclosing(sealed) if sealed else {}
        #: These are all by the nodes of the program as it was.
        self._values: dict[Expr, Value] = {}
        self._latest: dict[Expr, Expr] = {}
        #: The ``on_device`` that a value stands in, which its results get too.
        self._annotations: dict[Expr, Call] = {}
        #: The types in which a ``?`` has become a size.
        self.sharper_types: dict[Expr, Type] = {}
        self._emptied: list[Expr] = []

    def result(self) -> Any:
        done = replacements((), self._step, order=self._graph.order, keeps_types=True)
        return without_emptied_lets(outcome(self._program, self._graph, done), self._graph, self._emptied)

    def _step(self, old: Expr, new: Expr) -> Expr:
        if type(old) is Constant and isinstance(old.data, Tensor):
            self._values[old] = old.data
        elif not old.is_atom and old not in self._sealed:
            if self.sharper_types:
                self._sharpen(old, new)
            folded = self._folded(old, new)
            if folded is not None:
                self._emptied += [each for each in old.operands() if type(each) is Var]
                new = folded
            self._latest[old] = new
        return new

    def _source(self, node: Expr) -> Expr:
        """A let's value for its variable, unless that names a device."""
        return self._graph.unplaced_value_of(node)

    def _folded(self, old: Expr, new: Any) -> Expr | None:
        if type(old) is Call and old.op_name:
            return None if self._effects.acts(old) else self._call(old, new)
        if type(old) is Tuple:
            fields = [self._source(field) for field in old.fields]
            if all(field in self._values for field in fields):
                self._values[old] = tuple([self._values[field] for field in fields])
                self._emptied += old.fields
                self._inherit_annotation(old, fields)
            return None
        if type(old) is Let and (result := self._source(old.body)) in self._values:
            if old.value not in self._effects:
                self._values[old] = self._values[result]
                self._inherit_annotation(old, [result])
            return None
        if type(old) is TupleGetItem:
            return self._field(old)
        return self._branch(old) if type(old) is If else None

    def _inherit_annotation(self, old: Expr, sources: list[Expr]) -> None:
        if annotation := next(
            (self._annotations[each] for each in sources if each in self._annotations), None
        ):
            self._annotations[old] = annotation

    def _call(self, old: Call, new: Call) -> Expr | None:
        name, sources = str(old.op_name), [self._source(arg) for arg in old.args]
        known = {at: self._values[source] for at, source in enumerate(sources) if source in self._values}
        if name == "on_device" and len(known) == len(sources) == 1:
            self._values[old], self._annotations[old] = known[0], new
            inner = new.args[0]
            is_repeated = inner is not old.args[0] and isinstance(inner, Call) and inner.attrs == new.attrs
            return inner if is_repeated else None
        if name.startswith(_LEFT_ALONE):
            return None
        if len(known) == len(sources) and (value := _computed(new, list(known.values()))) is not None:
            self._inherit_annotation(old, sources)
            return self._constant(old, value)
        if name in _NEED_ONLY_SIZES and len(sources) == 1 and old not in self._effects:
            value = _computed_from_sizes(new, self._type_of(old.args[0]))
            return None if value is None else self._constant(old, value)
        return self._static(old, new, known) if known and name.startswith("dyn.") else None

    def _constant(self, old: Expr, value: Value) -> Expr | None:
        """A node for the value that another turns out to have."""
        if not self._accepts(old, _type_of_value(value)):
            return None
        self._values[old] = value
        constant = _as_node(value, old)
        if annotation := self._annotations.get(old):
            return annotation.replace(args=[constant], checked_type=constant.checked_type)
        return constant

    def _static(self, old: Call, new: Call, known: Mapping[int, Value]) -> Expr | None:
        from relaytext.op.arrays import array_of
        from relaytext.op.expand.dynamic import static_call

        types = [found for arg in old.args if (found := self._type_of(arg))]
        if len(types) < len(old.args) or not self._may_fix_sizes:
            return None
        try:
            arrays = {at: array_of(value) for at, value in known.items() if isinstance(value, Tensor)}
            static = static_call(new, types, arrays)
        except RelayValueError:
            return None
        originals = dict(zip(new.args, old.args, strict=True))
        if static is None or any(originals[arg] in self._effects for arg in originals.keys() - static.args):
            return None
        self._accepts(old, self._type_from_operands(static, originals))
        return static.replace(checked_type=old.checked_type)

    def _field(self, old: TupleGetItem) -> Expr | None:
        whole = self._source(old.tuple_value)
        value = self._values.get(whole)
        if isinstance(value, tuple) and old.index < len(value) and type(whole) is not Tuple:
            self._inherit_annotation(old, [whole])
            return self._constant(old, value[old.index])
        if type(whole) is not Tuple or old.index >= len(whole.fields) or whole in self._effects:
            return None
        return self._same_as(old, whole.fields[old.index])

    def _branch(self, old: If) -> Expr | None:
        condition = self._values.get(self._source(old.cond))
        if not isinstance(condition, Tensor) or condition.dtype != "bool" or condition.shape:
            return None
        taken, dropped = old.true_branch, old.false_branch
        if not condition.item():
            taken, dropped = dropped, taken
        # An effect that the dropped branch shares with the code around it would run elsewhere, or not at all.
        scopes, effects = self._graph.scopes, self._effects
        for node in post_order([dropped], lambda node: node.operands() if node in effects else ()):
            if node in effects and scopes[old].is_within(scopes[node]):
                return None
        return self._same_as(old, taken)

    def _same_as(self, old: Expr, other: Expr) -> Expr | None:
        """What has become of another node, which an old one turns out to be."""
        if not self._accepts(old, self._type_of(other)):
            return None
        if (source := self._source(other)) in self._values:
            self._values[old] = self._values[source]
            self._inherit_annotation(old, [source])
        return self._latest.get(other, other)

    # Types

    @cached_property
    def _types(self) -> Mapping[Expr, Type | None]:
        return inference(self._program).types

    @cached_property
    def _solver(self) -> NodeSolver:
        return NodeSolver(None)

    def _type_of(self, node: Expr) -> Type | None:
        return self.sharper_types.get(self._source(node)) or self._types.get(node)

    def _accepts(self, old: Expr, found: Type | None) -> bool:
        """Whether a node may become one of this type, which is noted if it tells more than the old one."""
        was = self._types.get(old)
        if was and found and not types_agree(was, found, are_equal):
            if not self._may_fix_sizes:
                return False
            self.sharper_types[old] = found
        return True

    def _sharpen(self, old: Expr, new: Expr) -> None:
        if not old.has_blocks and any(self._source(each) in self.sharper_types for each in old.operands()):
            self._accepts(
                old, self._type_from_operands(new, dict(zip(new.operands(), old.operands(), strict=True)))
            )

    def _type_from_operands(self, new: Expr, originals: Mapping[Expr, Expr]) -> Type | None:
        stand_ins = [
            Var("", self._type_of(originals[each])) if each in originals else each for each in new.operands()
        ]
        if isinstance(new, Call) and new.op_name:
            stand_ins[0] = new.op
        return self._solver.type_for(new.remade(tuple(stand_ins)))


def _computed(call: Call, args: list[Value]) -> Value | None:
    """The value of a call. It is None if the call fails, has no kernel, or would take too much room."""
    import numpy

    from relaytext.evaluation.calls import kernel_for

    room = max(MAX_GROWTH, sum([_elements(_type_of_value(arg)) for arg in args]))
    try:
        if _elements(_foreseen_type(call, args)) > room:
            return None
        with numpy.errstate(all="ignore"):
            value = _as_tensors(kernel_for(call)(*map(_as_arrays, args)))
    except RelayValueError:
        return None
    return value if _elements(_type_of_value(value)) <= room else None


def _foreseen_type(call: Call, args: list[Value]) -> Type | None:
    """The type of a call's value, with the sizes that the values of its arguments give."""
    from relaytext.op.expand.dynamic import static_call
    from relaytext.op.typer import site_of

    types = list(map(_type_of_value, args))
    constants = [_as_node(arg, call) for arg in args]
    repeated = REPEATED_ARGUMENTS.get(call.op_name, {})
    bounds = {key: constants[at] for at, key in repeated.items() if at < len(args)}
    call = call.replace(args=constants, attrs=call.attrs | bounds)
    if str(call.op_name).startswith("dyn."):
        call = static_call(call, types, dict(enumerate(map(_as_arrays, args)))) or call
        types = [_type_of_value(arg.data) for arg in call.args if isinstance(arg, Constant)]
    return getattr(site_of(call, types), "result", None)


def _computed_from_sizes(call: Call, data: Type | None) -> Value | None:
    if not isinstance(data, TensorType) or not all(isinstance(size, int) for size in data.shape):
        return None
    import numpy

    from relaytext.evaluation.calls import kernel_for

    try:  # on an array of that shape which takes no memory
        return _as_tensors(kernel_for(call)(numpy.broadcast_to(numpy.float32(0), data.shape)))  # type: ignore[arg-type]
    except ValueError:
        return None


def _elements(found: Type | None) -> int:
    """The least number that a value of this type has."""
    if isinstance(found, TupleType):
        return sum(map(_elements, found.fields))
    return (
        prod(size if isinstance(size, int) else 0 for size in found.shape)
        if isinstance(found, TensorType)
        else 0
    )


def _type_of_value(value: Value) -> Type:
    if isinstance(value, tuple):
        return TupleType(list(map(_type_of_value, value)))
    return TensorType.make(value.shape, value.dtype)


def _as_arrays(value: Value) -> Any:
    from relaytext.op.arrays import array_of

    return tuple(map(_as_arrays, value)) if isinstance(value, tuple) else array_of(value)


def _as_tensors(value: Any) -> Value:
    return tuple(map(_as_tensors, value)) if isinstance(value, tuple) else Tensor.of(value)


def _as_node(value: Value, old: Expr) -> Expr:
    """A constant, or a tuple of them, with the span and the place of an old node."""
    checked = old.checked_type and _type_of_value(value)
    notes: dict[str, Any] = {"checked_type": checked, "span": old.span, "source": old.source, "at": old.at}
    if isinstance(value, tuple):
        return Tuple([_as_node(field, old) for field in value], **notes)
    return Constant(value, **notes)
