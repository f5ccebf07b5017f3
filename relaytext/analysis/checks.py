"""Mistakes in a program, and notes on what is unusual in it."""

from __future__ import annotations

from collections.abc import Container, Iterable, Iterator, Sequence

from relaytext.analysis.devices.annotations import OLD_ATTRIBUTES, move_of, operator_name
from relaytext.analysis.problems import Problem, Severity, in_reading_order, named, problem, require_module
from relaytext.analysis.variables import captures_of_primitives, scope_problems
from relaytext.ir import (
    Call,
    Constructor,
    Expr,
    Function,
    FuncType,
    GlobalTypeVar,
    GlobalVar,
    Graph,
    Match,
    Module,
    Op,
    Pattern,
    PatternConstructor,
    PatternTuple,
    TensorType,
    Type,
    TypeCall,
    TypeData,
    Var,
)
from relaytext.ir.absent import absent_in
from relaytext.ir.attrs import DEVICE_OPERATORS, RECORD, exprs_in, fields_of
from relaytext.ir.node import name_of
from relaytext.op.registry import (
    Operator,
    find_op,
    has_old_header,
    is_of_another_release,
    op_names,
    operator_of,
    unknown_attributes,
)
from relaytext.wording import clip, counted, near_miss

#: Looking for a near miss takes time in proportion to the number of choices, so it is not done without end.
_MAX_NEAR_MISSES = 50


def check(mod: Module, *, strict: bool = False) -> list[Problem]:
    """The problems of a module, in the order of its text. ``check_devices`` has those of its devices.

    What a valid dump can have, such as a vendor's operator, is a note. With ``strict``, an operator or an
    attribute that is neither TVM's nor registered is an error. An unknown name is reported once.

    >>> from relaytext import parse
    >>> print(*check(parse("fn (%x) { add(nn.rellu(%x)) }")), sep="\\n")
    <string>:1:11: add takes 2 arguments, not 1
    <string>:1:15: note: nn.rellu is not an operator of TVM 0.19; did you mean nn.relu?
    """
    require_module(mod)
    graph = Graph(mod)
    checker = _Checker(mod, graph, if_unknown="error" if strict else "note")
    problems = [found for node in graph.order for found in checker.problems(node)]
    for data in mod.type_definitions.values():
        fields = [field for constructor in data.constructors for field in constructor.inputs]
        problems += checker.data_types(data, fields)
    problems += scope_problems(graph, checker.if_undefined)
    problems += captures_of_primitives(graph)
    problems += _type_problems(mod, {found.node for found in problems if found.severity == "error"})
    problems += old_attributes(graph.order)
    problems += [Problem(f"{clip(name)} is never used", place) for name, place in mod.unused]
    return in_reading_order(problems)


def _type_problems(mod: Module, reported: Container[Expr | None]) -> list[Problem]:
    from relaytext.analysis.types import inference, untrue_comments

    found = inference(mod)
    return [
        each
        for each in (*found.problems, *found.doubts, *untrue_comments(found))
        if each.node not in reported
    ]


def old_attributes(nodes: Iterable[Expr]) -> list[Problem]:
    """A note on the first use of each attribute that gave a device before 2022."""
    notes: dict[str, Problem] = {}
    for node in nodes:
        if isinstance(node, Function) or (isinstance(node, Call) and _names_a_device(node)):
            for key in node.attrs:
                if key in OLD_ATTRIBUTES and key not in notes:
                    message = f"{key} is a device attribute from before 2022, which is not interpreted"
                    notes[key] = problem(node, message, "note")
    return list(notes.values())


def _names_a_device(call: Call) -> bool:
    return operator_name(call) in DEVICE_OPERATORS


class _Checker:
    def __init__(self, mod: Module, graph: Graph, if_unknown: Severity) -> None:
        self.graph, self.if_unknown = graph, if_unknown
        self.functions, self.constructors = mod.functions, mod.constructors
        self.type_definitions = mod.type_definitions
        frame = mod.spelling.frame
        #: A lone expression is cut out of a module, so it may use what that module defines.
        self.if_undefined: Severity = "note" if frame and frame.lone else "error"
        #: Dumps are often printed without the TIR functions that they call.
        self.lowered = {
            callee.name_hint
            for call in graph.order
            if isinstance(call, Call) and (known := operator_of(call)) and known.calls_tir
            for callee in call.args[:1]
            if isinstance(callee, GlobalVar)
        }
        self.is_old = has_old_header(mod)
        self.looks_for_absent = any(
            not text or text.lacks_entries for text in {node.source for node in graph.order}
        )
        self.seen: set[object] = set()
        self.near_misses = 0

    def first_time(self, *key: object) -> bool:
        is_new = key not in self.seen
        self.seen.add(key)
        return is_new

    def offer(self, word: str, choices: Iterable[str], sigil: str = "") -> str:
        self.near_misses += 1
        return near_miss(word, choices, sigil) if self.near_misses <= _MAX_NEAR_MISSES else ""

    def problems(self, node: Expr) -> Iterator[Problem]:
        if isinstance(node, Call):
            yield from self.argument_count(node, node.op, len(node.args))
            if node.attrs and (operator := operator_of(node)):
                yield from self.attributes(node, operator)
        elif isinstance(node, (Op, GlobalVar, Constructor)):
            yield from self.name(node)
        elif isinstance(node, Match):
            for pattern in _constructor_patterns([clause.lhs for clause in node.clauses]):
                yield from self.argument_count(node, pattern.constructor, len(pattern.patterns))
        elif isinstance(node, (Var, Function)):
            written = node.type_annotation if isinstance(node, Var) else node.ret_type
            if written and type(written) is not TensorType:
                yield from self.data_types(node, [written])
        if self.looks_for_absent and (absent := absent_in(node)):
            self.looks_for_absent = False  # one note says it for the whole text
            message = f"{clip(str(absent[0]))} is not known: the text came without its metadata"
            yield problem(node, message, "note")

    def data_types(self, owner: Expr | TypeData, written: Sequence[Type]) -> Iterator[Problem]:
        """The data types in some annotations must be defined, and have an argument for each parameter."""
        node = owner if isinstance(owner, Expr) else None
        for name, given in _data_types_in(written):
            if not self.first_time(TypeData, name, given):
                continue
            if (data := self.type_definitions.get(name)) is None:
                offer = self.offer(name, self.type_definitions)
                message = f"the data type {clip(name)} is not defined{offer}"
                yield Problem(message, owner.location, "note", node)
            elif given != len(data.type_vars):
                message = f"{clip(name)} takes {counted(len(data.type_vars), 'type argument')}, not {given}"
                yield Problem(message, owner.location, "error", node)

    def name(self, node: Op | GlobalVar | Constructor) -> Iterator[Problem]:
        if not self.first_time(type(node), name_of(node)):
            return
        if isinstance(node, GlobalVar):
            if node.name_hint not in self.functions:
                offer = self.offer(node.name_hint, self.functions, "@")
                severity = "note" if node.name_hint in self.lowered else self.if_undefined
                yield problem(node, f"{named(node)} is not defined{offer}", severity)
        elif isinstance(node, Constructor):
            if node.name_hint not in self.constructors:
                offer = self.offer(node.name_hint, self.constructors)
                # With no data type in sight, it may as well be a vendor's operator with a capital.
                severity = self.if_undefined if self.constructors else self.if_unknown
                yield problem(node, f"no data type has the constructor {named(node)}{offer}", severity)
        elif find_op(node.name) is None:
            offer = self.offer(node.name, op_names())
            yield problem(node, f"{named(node)} is not an operator of TVM 0.19{offer}", self.if_unknown)

    def argument_count(self, node: Expr, callee: Expr, given: int) -> Iterator[Problem]:
        taken = self.arity(callee)
        if taken is not None and 0 <= taken != given:
            message = f"{named(callee)} takes {counted(taken, 'argument')}, not {given}"
            if (
                isinstance(node, Call)
                and (known := operator_of(node))
                and is_of_another_release(node, known, self.is_old)
            ):
                yield problem(node, f"{message}, in TVM 0.19", "note")
            else:
                yield problem(node, message)

    def arity(self, callee: Expr) -> int | None:
        if isinstance(callee, Op):
            return known.num_inputs if (known := find_op(callee.name)) else None
        if isinstance(callee, Constructor):
            declared = self.constructors.get(callee.name_hint)
            return len(declared.inputs) if declared else None
        if isinstance(callee, Var) and isinstance(callee.type_annotation, FuncType):
            return len(callee.type_annotation.arg_types)
        function = self.graph.function_of(callee)
        return len(function.params) if isinstance(function, Function) else None

    def attributes(self, call: Call, operator: Operator) -> Iterator[Problem]:
        name = operator.name
        if not self.first_time(name, id(call.attrs)):
            return
        fields, unknown = fields_of(name, call.attrs), unknown_attributes(call, operator)
        for key in unknown:
            if not (key in OLD_ATTRIBUTES and _names_a_device(call)) and self.first_time(name, str(key)):
                offer = self.offer(str(key), operator.defaults)
                release = " in TVM 0.19" if operator.is_built_in else ""
                message = f"{name} has no attribute {clip(str(key))}{release}{offer}"
                yield problem(call, message, self.if_unknown)
        for key, value in call.attrs.items() if exprs_in(call.attrs) else ():
            if (
                isinstance(value, GlobalVar)
                and key in fields
                and fields[key].type in ("str", "String", "dtype")
            ):
                yield problem(call, f"{key} takes a string in double quotes; single quotes name a global")
        move = move_of(call)
        if move and not move.understood and not unknown and RECORD not in call.attrs:
            yield problem(call, f'{name} needs a device such as "cuda:0", and True or False for a flag')


def _data_types_in(types: Sequence[Type]) -> Iterator[tuple[str, int]]:
    """The name of each data type within some types, and the number of its arguments."""
    stack = list(types)
    while stack:
        type_ = stack.pop()
        if isinstance(type_, TypeCall):
            yield type_.func.name_hint, len(type_.args)
        elif isinstance(type_, GlobalTypeVar):
            yield type_.name_hint, 0
        stack += type_.parts()


def _constructor_patterns(patterns: Sequence[Pattern]) -> Iterator[PatternConstructor]:
    for pattern in patterns:
        if isinstance(pattern, PatternConstructor):
            yield pattern
        if isinstance(pattern, (PatternConstructor, PatternTuple)):
            yield from _constructor_patterns(pattern.patterns)
