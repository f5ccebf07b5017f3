"""The types of a program's expressions, worked out in one pass from its inputs to its results.

A call whose arguments are not known yet waits for them, and gives a hole in the meantime.
"""

from __future__ import annotations

from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from typing import Any

from relaytext.analysis.problems import Problem, named, problem
from relaytext.analysis.types.coverage import uncovered
from relaytext.analysis.types.schedule import Binding, Schedule
from relaytext.analysis.types.terms import (
    Compound,
    Hole,
    Mismatch,
    Term,
    Unifier,
    as_term,
    as_type,
    compound,
    described,
    holes_in,
    instantiated,
    is_sealed,
    resolved,
    taken_apart,
)
from relaytext.errors import RelayValueError
from relaytext.ir import (
    Call,
    Constant,
    Constructor,
    Expr,
    Function,
    FuncType,
    GlobalVar,
    If,
    Let,
    Match,
    Module,
    Op,
    Pattern,
    PatternConstructor,
    PatternTuple,
    PatternVar,
    RefCreate,
    RefRead,
    RefType,
    RefWrite,
    Tensor,
    TensorType,
    Tuple,
    TupleGetItem,
    TupleType,
    Type,
    TypeCall,
    Var,
)
from relaytext.op.registry import has_old_header
from relaytext.op.typer import Typer
from relaytext.wording import clip, counted

_BOOL, _NOTHING = TensorType((), "bool"), TupleType(())


class Solver:
    """``terms`` has the type of each expression that was solved, and ``problems`` the mistakes."""

    def __init__(
        self, mod: Module | None, inputs: Mapping[Var, Type] | None = None, stale: Container[Expr] = ()
    ) -> None:
        """``inputs`` overrides annotations. What the text says of the types of ``stale`` nodes is ignored."""
        self.terms: dict[Expr, Term] = {}
        self.problems: dict[Expr, Problem] = {}
        self.functions = mod.functions if mod else {}
        self.inputs, self.stale = inputs or {}, stale
        definitions = mod.type_definitions.values() if mod else ()
        self._data_types = {each.name_hint: data for data in definitions for each in data.constructors}
        self._constructors = mod.constructors if mod else {}
        self._typer = Typer(has_old_header(mod))
        self._unifier = Unifier()
        self._signatures: dict[Function, Compound] = {}
        self._results: dict[Function, Term] = {}
        self._local_functions: dict[Var, Function] = {}
        self._constants: dict[object, Type] = {}
        self._constructor_types: dict[str, Type] = {}
        self._lets: dict[Var, Let] = {}

    def solve(self, roots: Sequence[Expr]) -> list[Expr]:
        """Solve everything under the roots, and return it, children first, without the operators called."""
        schedule = Schedule(roots, self.functions)
        self._lets, self._local_functions = schedule.lets, schedule.local_functions
        self.run(schedule.steps)
        return [step for step in schedule.steps if type(step) is not Binding]

    def run(self, steps: Iterable[Any]) -> None:
        terms, known, woken = self.terms, self._typer.known, self._unifier.woken
        term_of, lets = terms.__getitem__, self._lets
        for node in steps:
            kind = type(node)
            try:
                if kind is Call and type(node.op) is Op:
                    args = [*map(term_of, node.args)]
                    key = node.op.name, id(node.attrs), *map(id, args)  # like calls share these objects
                    terms[node] = known.get(key) or self._operator_call(node, args, key)
                elif kind is Binding:
                    self._bind(node.node)
                elif kind is not Var:
                    terms[node] = _VISITORS.get(kind, Solver._unknown)(self, node)
                elif node in lets and lets[node].value in terms:
                    self._bind(lets[node])
                elif node not in terms:
                    terms[node] = self._variable(node)
            except RelayValueError as error:  # a type has passed a limit
                self._fail(node.node if kind is Binding else node, str(error))
            while woken:
                woken.pop()()

    def types(self, order: Sequence[Expr]) -> dict[Expr, Type | None]:
        """The outcome. Where nothing else tells a type, the one that the text records is taken."""
        types: dict[Expr, Any] = self.terms
        if {Hole, Compound}.isdisjoint(map(type, types.values())):
            return types
        types = dict(types)
        unsolved = [node for node in order if isinstance(types[node], (Hole, Compound))]
        for node in unsolved:
            if isinstance(resolved(types[node]), Hole) and (recorded := self.recorded(node)):
                self._unifier.unify(types[node], as_term(recorded))
                while self._unifier.woken:
                    self._unifier.woken.pop()()
        done: dict[Compound, Type | None] = {}
        for node in unsolved:
            types[node] = self._completed(node, self.terms[node], done) or self.recorded(node)
        return types

    def results(self, types: Mapping[Expr, Type | None]) -> dict[Function, Type | None]:
        """The result of each function. One that is not known keeps its annotation, unless that is stale."""
        results: dict[Function, Type | None] = {}
        for function, term in self._results.items():
            if isinstance(whole := types[function], FuncType):
                results[function] = whole.ret_type
            else:
                written = None if function in self.stale else function.ret_type
                results[function] = self._completed(function, term, {}) or written
        return results

    def doubts(self) -> list[Problem]:
        """A note on each call of another release that TVM 0.19 would refuse, or give another type."""
        return [problem(call, message, "note") for call, message in self._typer.doubts.items()]

    def forget(self) -> None:
        """Forget every node, but keep the results of operators' rules."""
        for table in (self.terms, self.problems, self._signatures, self._results):
            table.clear()
        self._unifier = Unifier()

    # Helpers

    def recorded(self, node: Expr) -> Type | None:
        return None if node in self.stale or node in self.problems else node.checked_type

    def _completed(self, node: Expr, term: Term, done: dict[Compound, Type | None]) -> Type | None:
        try:
            return as_type(term, done)
        except RelayValueError as error:
            self._fail(node, str(error))
            return None

    def _unknown(self, node: Expr) -> Term:
        """The type of a node that no rule applies to."""
        recorded = self.recorded(node)
        return as_term(recorded) if recorded else Hole(is_sealed=True)

    def _fail(self, node: Expr, message: str) -> Term:
        """Report a mistake. The node's type is unknown then, so nothing that follows from it is reported."""
        self.problems.setdefault(node, problem(node, message))
        unknown = Hole(is_sealed=True)
        self.terms.setdefault(node, unknown)
        return unknown

    def _unify(self, node: Expr, a: Term, b: Term, complaint: str, subject: object = "") -> Term | None:
        """Unify two types, or else report ``complaint``, which has places for them and for ``subject``."""
        if a is b:
            return a
        try:
            return self._unifier.unify(a, b)
        except Mismatch:
            name = named(subject) if isinstance(subject, Expr) else subject
            self._fail(node, complaint.format(a=described(a), b=described(b), subject=name))
            return None

    def _later(
        self, node: Expr, waits: Iterable[Sequence[Hole]], result: Term, redo: Callable[[], Term]
    ) -> None:
        """When any one group of holes is filled, work a node out again and hold it to ``result``."""
        is_done = False

        def resume() -> None:
            nonlocal is_done
            if is_done:
                return
            is_done = True
            try:
                self._unify(node, result, redo(), "{subject} gives {b}, but it is used as {a}", node)
            except RelayValueError as error:
                self._fail(node, str(error))

        for holes in waits:
            self._unifier.wait(holes, resume)

    def _widen(self, node: Expr, merged: Term) -> None:
        """Give a node the ? of the type that it was unified with, as TVM does. A variable keeps its type."""
        work = [(node, merged)]
        while work:
            node, merged = work.pop()
            before = self.terms.get(node, merged)
            if before is merged or node.is_atom or isinstance(node, Function):
                continue
            if not (isinstance(before, Type) and isinstance(merged, Type)):
                continue
            if (wider := self._unifier.unify(before, merged)) is before:
                continue
            self.terms[node] = wider
            if isinstance(node, Tuple) and isinstance(wider, TupleType):
                work += zip(node.fields, wider.fields, strict=False)
            else:
                work += [(part, wider) for part in _results_of(node)]

    def _annotation(self, node: Expr, written: Type | None) -> Term:
        if written is None or node in self.stale:
            return Hole(loose=written)
        return written if type(written) is TensorType else as_term(written)

    # Leaves

    def _variable(self, var: Var) -> Term:
        written = var.type_annotation
        if type(written) is TensorType and not self.stale:
            return written
        if var in self.inputs:
            return self.inputs[var]
        if var in self._local_functions and (written is None or var in self.stale):
            return self._signature(self._local_functions[var])
        return self._annotation(var, written)

    def _constant(self, node: Constant) -> Term:
        # The data has only the code of a custom dtype, where annotations have the name that TVM knew it by.
        if not isinstance(node.data, Tensor) or node.data.dtype.startswith("custom"):
            return self._unknown(node)
        key = node.data.shape, node.data.dtype
        return self._constants.get(key) or self._constants.setdefault(key, TensorType.make(*key))

    def _global(self, node: GlobalVar) -> Term:
        function = self.functions.get(node.name_hint)
        if not isinstance(function, Function):
            return self._unknown(node)
        return self.terms.get(function) or self._signature(function)

    def _constructor(self, node: Constructor) -> Term:
        if node.name_hint not in self._data_types:
            return self._unknown(node)
        if known := self._constructor_types.get(node.name_hint):
            return known
        data, fields = self._data_types[node.name_hint], self._constructors[node.name_hint].inputs
        made = TypeCall(data.header, data.type_vars)
        whole = compound(FuncType, data.type_vars, [*map(as_term, fields), made])
        if isinstance(whole, Type):  # one that has holes is not kept, since each use needs its own
            self._constructor_types[node.name_hint] = whole
        return whole

    # Operators

    def _operator_call(self, call: Call, args: Sequence[Term], key: object) -> Term:
        """``key`` stands for all like calls. It is None once an argument has had a hole in it."""
        types: Sequence[Any] = args
        for arg in args:
            if type(arg) is Hole or type(arg) is Compound:
                types, key = [*map(as_type, args)], None
                break
        try:
            recorded = self.recorded(call) if call.checked_type else None
            outcome = self._typer.apply(call, types, recorded, key)
        except RelayValueError as error:
            return self._fail(call, str(error))
        if outcome is None:
            return self._unknown(call)
        result, inferred, keeps_type = outcome
        if key is not None and result is not None:
            return result
        for position, needed in inferred.items():
            complaint = f"{{subject}}: argument {position + 1} must be {{a}}, not {{b}}"
            if not self._unify(call, needed, args[position], complaint, call.op):
                return Hole(is_sealed=True)
        waits = [holes for arg in args if (holes := holes_in(arg))]
        term: Term
        if result is not None:
            term = result
        elif keeps_type and not is_sealed(args[0]):
            term = args[0]
        elif any(hole.is_sealed for holes in waits for hole in holes):
            term = self._unknown(call)
        else:
            term = Hole()
        self._later(call, waits, term, lambda: self._operator_call(call, args, None))
        return term

    # Functions

    def _signature(self, function: Function) -> Compound:
        """The type of a function as far as it is known before its body is."""
        if function not in self._signatures:
            for param in function.params:
                if param not in self.terms:
                    self.terms[param] = self._variable(param)
            parts = [
                *map(self.terms.__getitem__, function.params),
                self._annotation(function, function.ret_type),
            ]
            self._signatures[function] = Compound(FuncType, function.type_params, parts)
        return self._signatures[function]

    def _function(self, function: Function) -> Term:
        result = self.terms[function.body]
        if function.ret_type is not None or function in self._signatures:
            signature = self._signatures.get(function)
            declared = signature.parts[-1] if signature else self._annotation(function, function.ret_type)
            complaint = "the function must return {a}, but {subject} gives {b}"
            result = self._unify(function, declared, result, complaint, function.body) or Hole(is_sealed=True)
            self._widen(function.body, result)
        self._results[function] = result
        return compound(
            FuncType, function.type_params, [*map(self.terms.__getitem__, function.params), result]
        )

    def _call(self, call: Call) -> Term:
        callee, args = resolved(self.terms[call.op]), [self.terms[arg] for arg in call.args]
        if isinstance(callee, Hole):
            if callee.is_sealed:
                return self._unknown(call)
            result = Hole()
            used_as = Compound(FuncType, (), [*args, result])
            is_fine = self._unify(
                call, callee, used_as, "{subject} cannot take itself as an argument", call.op
            )
            return result if is_fine else Hole(is_sealed=True)
        function = taken_apart(callee)
        if function is None or function.kind is not FuncType:
            return self._fail(
                call, f"{named(call.op)} is called, but it is {described(callee)}, not a function"
            )
        *params, returned = instantiated(function)
        if len(params) != len(args):
            return self._fail(
                call, f"{named(call.op)} takes {counted(len(params), 'argument')}, not {len(args)}"
            )
        for position, (param, arg) in enumerate(zip(params, args, strict=True), 1):
            if param is not arg:
                complaint = f"{{subject}}: argument {position} must be {{a}}, not {{b}}"
                if not self._unify(call, param, arg, complaint, call.op):
                    return Hole(is_sealed=True)
        if is_sealed(returned):
            return self._unknown(call)
        if function.detail:  # the arguments may have filled the holes of its type parameters
            return as_type(returned) or returned
        return returned

    # Bindings and branches

    def _bind(self, node: Expr) -> None:
        if isinstance(node, Let):
            self._bind_variable(node, node.var, self.terms[node.value])
            self._widen(node.value, self.terms[node.var])
        elif isinstance(node, Match):
            patterns = [clause.lhs for clause in node.clauses]
            fits = [self._bind_pattern(node, pattern, self.terms[node.data]) for pattern in patterns]
            if node.complete and all(fits) and (missing := uncovered(patterns, self._data_types)):
                self._fail(node, f"no clause of the match covers {missing}; add one, or write match?")

    def _bind_variable(self, node: Expr, var: Var, value: Term) -> None:
        if var in self.terms and var not in self._local_functions:  # a use has come first, or a second binder
            declared = self.terms[var]
        elif var.type_annotation is None or (var in self.stale and var in self._local_functions):
            self.terms[var] = self._unknown(var) if is_sealed(value) else value
            return
        else:
            declared = self._annotation(var, var.type_annotation)
        complaint = "{subject} is declared as {a}, but its value is {b}"
        self.terms[var] = self._unify(node, declared, value, complaint, var) or Hole(is_sealed=True)

    def _bind_pattern(self, match: Match, pattern: Pattern, subject: Term) -> bool:
        """Give the variables of a pattern their types, and say whether all of it is understood and fits."""
        if isinstance(pattern, PatternVar):
            self._bind_variable(match, pattern.var, subject)
        if not isinstance(pattern, (PatternTuple, PatternConstructor)):
            return True
        fields = self._fields(match, pattern, subject)
        parts = fields or [Hole(is_sealed=True) for _ in pattern.patterns]
        fits = [self._bind_pattern(match, *pair) for pair in zip(pattern.patterns, parts, strict=True)]
        return fields is not None and all(fits) and not is_sealed(subject)

    def _fields(
        self, match: Match, pattern: PatternTuple | PatternConstructor, subject: Term
    ) -> list[Term] | None:
        count = len(pattern.patterns)
        if isinstance(pattern, PatternTuple):
            fields: list[Term] = [Hole() for _ in range(count)]
            name, whole = f"a tuple of {count}", compound(TupleType, None, fields)
        else:
            name = named(pattern.constructor)
            constructor = taken_apart(self._constructor(pattern.constructor))
            if constructor is None or pattern.constructor.name_hint not in self._data_types:
                return None
            *fields, whole = instantiated(constructor)
            if len(fields) != count:
                self._fail(match, f"{name} takes {counted(len(fields), 'argument')}, not {count}")
                return None
        if is_sealed(subject):
            for hole in holes_in(whole):
                hole.is_sealed = True
        if not self._unify(
            match, whole, subject, "the match is on {b}, but a pattern is {subject}", clip(name)
        ):
            return None
        return [as_type(field) or field for field in fields]

    def _joined(self, node: Expr, complaint: str) -> Term:
        branches = _results_of(node)
        terms = [self.terms[branch] for branch in branches]
        known = [term for term in terms if not is_sealed(term)]
        result = known[0] if known else Hole()
        for term in known[1:]:
            if (merged := self._unify(node, result, term, complaint)) is None:
                return Hole(is_sealed=True)
            result = merged
        for branch in branches:
            self._widen(branch, result)
        return result if len(known) == len(terms) else self._unknown(node)

    def _if(self, node: If) -> Term:
        self._unify(
            node, _BOOL, self.terms[node.cond], "the condition of an if must be a scalar bool, not {b}"
        )
        return self._joined(node, "the branches of the if give {a} and {b}")

    def _match(self, node: Match) -> Term:
        return self._joined(node, "the clauses of the match give {a} and {b}")

    def _let(self, node: Let) -> Term:
        return self.terms[node.body]

    # Tuples and references

    def _tuple(self, node: Tuple) -> Term:
        return compound(TupleType, None, [*map(self.terms.__getitem__, node.fields)])

    def _field(self, node: TupleGetItem) -> Term:
        whole = resolved(self.terms[node.tuple_value])
        if isinstance(whole, Hole):
            if whole.is_sealed:
                return self._unknown(node)
            self._later(node, [[whole]], result := Hole(), lambda: self._field(node))
            return result
        if isinstance(whole, TupleType):
            fields: Sequence[Term] = whole.fields
        elif isinstance(whole, Compound) and whole.kind is TupleType:
            fields = whole.parts
        else:
            return self._fail(node, f"{described(whole)} is not a tuple, so it has no field {node.index}")
        if node.index >= len(fields):
            return self._fail(node, f"{described(whole)} has no field {node.index}")
        return fields[node.index]

    def _ref_create(self, node: RefCreate) -> Term:
        return compound(RefType, None, [self.terms[node.value]])

    def _held(self, node: RefRead | RefWrite) -> Term:
        if is_sealed(self.terms[node.ref]):
            return self._unknown(node) if isinstance(node, RefRead) else Hole(is_sealed=True)
        value = Hole()
        complaint = "{subject} must be a reference, not {b}"
        is_fine = self._unify(
            node, Compound(RefType, None, [value]), self.terms[node.ref], complaint, node.ref
        )
        return resolved(value) if is_fine else Hole(is_sealed=True)

    def _ref_write(self, node: RefWrite) -> Term:
        self._unify(
            node, self._held(node), self.terms[node.value], "the reference holds {a}, but is given {b}"
        )
        return _NOTHING


def _results_of(node: Expr) -> Sequence[Expr]:
    """The expressions one of which is a node's value."""
    if isinstance(node, If):
        return node.true_branch, node.false_branch
    if isinstance(node, Match):
        return [clause.rhs for clause in node.clauses]
    return (node.body,) if isinstance(node, Let) else ()


_VISITORS: dict[type, Callable[[Solver, Any], Term]] = {
    Call: Solver._call,
    Constant: Solver._constant,
    Constructor: Solver._constructor,
    Function: Solver._function,
    GlobalVar: Solver._global,
    If: Solver._if,
    Let: Solver._let,
    Match: Solver._match,
    RefCreate: Solver._ref_create,
    RefRead: Solver._held,
    RefWrite: Solver._ref_write,
    Tuple: Solver._tuple,
    TupleGetItem: Solver._field,
}
