"""TVM's layout of an expression: which nodes get temps, in what order, and in which block.

A node is first *built*, which gives it a text in terms of its children. It becomes *ready* when something
uses it, which usually gives it a temp. A block is built by a generator that yields the nodes it needs built,
so one loop does all the work and nothing recurses.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Generator, Iterator, Sequence
from itertools import chain
from typing import Any

from relaytext import ir
from relaytext.errors import RelayValueError
from relaytext.ir import Call, Constant, Constructor, Expr, Function, Let, Op, Var
from relaytext.ir.attrs import NO_ATTRS
from relaytext.ir.document import Document, Remarks
from relaytext.ir.expr import is_atom
from relaytext.ir.limits import MAX_BLOCKS
from relaytext.ir.node import children_of
from relaytext.syntax.printing.naming import Names, Precautions
from relaytext.syntax.printing.remarks import with_remarks
from relaytext.syntax.printing.style import Style
from relaytext.syntax.tokens.literals import REBOUND

#: Yields the nodes that must be built before it can go on, and returns a text.
Steps = Generator[Expr, None, str]

_REFERENCES = {ir.RefCreate: "ref", ir.RefRead: "ref_read", ir.RefWrite: "ref_write"}
_TAKES_A_FIELD = re.compile(r"^(?:%|meta\[|-?[0-9][-+.\w]*[fi])|\*/$")
_TEMP = re.compile(r"^ *(%[0-9]+) = |(%[0-9]+)", re.MULTILINE)
_WITHOUT_COMMENT = frozenset({Let, ir.If, ir.Match, *_REFERENCES})


def indented(text: str) -> str:
    return "  " + text.replace("\n", "\n  ")


class Layout:
    def __init__(
        self, style: Style, names: Names, commented: Document | None, precautions: Precautions
    ) -> None:
        self._style, self._names = style, names
        self._eager = precautions.eager_blocks
        #: The precautions that this print turned out to need.
        self.needs_eager_blocks = self.needs_functions_apart = False
        #: The nodes that were printed in place. A later function has no way to refer to one.
        self._inlined: set[Expr] = set()
        self._built: dict[Expr, str] = {}
        self._ready: dict[Expr, str] = {}
        self._lines: list[str] = []
        self._temps = 0
        self._depth = 0
        self._root: Expr | None = None
        self._uses: Counter[Expr] | None = None
        #: Let variables whose value is being printed, and which that value's temps precede.
        self._unbound: set[Expr] = set()
        self._bodies: dict[Expr, tuple[Sequence[Var], str]] = {}
        self._callees: dict[Expr, str] = {}
        #: The text whose comments are printed, and those that have not been yet.
        self._commented = commented if commented and commented.remarks else None
        self._remarks = {at: found[::-1] for at, found in commented.remarks.items()} if commented else {}

    def definition(self, name: str, function: Function) -> str:
        self._start(function)
        return self._checked(self._run(self._function(function, f"def {name}")))

    def expression(self, root: Expr) -> str:
        self._start(root)
        return self._checked(self._run(self._scope(root)))

    def _checked(self, text: str) -> str:
        """In TVM's order a temp can be used above the block that defines it, which only we can read.

        It would also be mistaken for an earlier function's, where each function numbers its own.
        """
        if not self._style.as_read and self._uses is not None and not self._eager:
            defined = set()
            for definition, use in _TEMP.findall(text):
                defined.add(definition)
                if use and use not in defined:
                    self.needs_eager_blocks = True
        return text

    def _start(self, root: Expr) -> None:
        self._root, self._uses = root, None
        for var in self._names.start_function(root):
            self._ready.pop(var, "")
        self._built.clear()
        if not self._style.shares_across_functions:
            self._ready.clear()
            self._inlined.clear()
        if self._style.restarts_temps:
            self._temps = 0

    def _run(self, steps: Steps) -> str:
        built, ready = self._built, self._ready
        stack: list[Any] = [[None, steps]]
        while True:
            node = stack.pop()
            kind = type(node)
            if kind is tuple:  # its children are built
                built[node[0]] = node[1](self, node[0])
            elif kind is list:  # a block under way
                try:
                    stack += node, next(node[1])
                except StopIteration as done:
                    if node[0] is None:
                        return done.value  # type: ignore[no-any-return]
                    built[node[0]] = done.value
                    if self._eager and type(stack[-1]) is not list:
                        self._use(node[0])
            elif node in ready or node in built:
                continue
            elif kind in _FLAT:
                stack.append((node, _FLAT[kind]))
                for child in reversed(node.children()):
                    if child not in ready:
                        stack.append(child)
            elif kind in _BLOCKS:
                stack.append([node, _BLOCKS[kind](self, node)])
            else:
                self._leaf(node)

    def _leaf(self, node: Expr) -> None:
        style = self._style
        if isinstance(node, Var):
            if node in self._unbound:
                self._names.delicate.add(self._names.given[node])
            self._built[node] = "" if node in self._unbound else self._binder(node, free=True)
        elif isinstance(node, (Op, Constructor)):
            self._ready[node] = _LATER  # it is spelled one way as a callee and another as a value
        elif isinstance(node, ir.GlobalVar):
            self._ready[node] = style.global_name(node.name_hint)
        elif isinstance(node, Constant):
            self._built[node] = "" if style.unshares_constants else style.constant(node)
        elif isinstance(node, ir.OpaqueExpr) and not isinstance(node.node, str):
            self._built[node] = style.value(node.node)
        else:
            raise self._error(node, f"{node!r} cannot be part of an expression")

    def _error(self, node: object, message: str) -> Exception:
        located = node if isinstance(node, Expr) and node.source else self._root
        return located.error(message) if located else AssertionError(message)

    def _use(self, node: Expr) -> str:
        """What stands for a built node in its user's text. The first use gives it a temp."""
        if text := self._ready.get(node):
            return text
        kind = type(node)
        if kind in _ATOMS:
            return self._use_atom(node)
        text = self._built.pop(node)
        if node in self._inlined:
            self.needs_functions_apart = True
        if kind is Let:
            text = f"(\n{indented(text)}\n)"
        elif kind not in _WITHOUT_COMMENT:
            text += self._style.comment(node)
        elif kind is ir.Match and self._style.for_tvm:
            text = f"({text})"
        temp = self._ready[node] = f"%{self._temps}"
        self._temps += 1
        line = f"{temp} = {text};"
        self._lines.append(self.remarked(line, node) if self._commented else line)
        return temp

    def _use_atom(self, node: Expr) -> str:
        style = self._style
        if isinstance(node, (Op, Constructor)):
            return style.uncalled(node, is_also_a_variable=self._names.is_variable(repr(node)))
        if isinstance(node, Var):
            name = self._names.spelled(self._names.given[node])
            if node not in self._unbound:
                style.check_free(node)
                self._lines.append(self.remarked(f"free_var {self._built.pop(node)};", node))
                self._ready[node] = name
            return name
        if isinstance(node, Constant) and style.unshares_constants:
            return style.constant(node) + style.comment(node)
        self._ready[node] = self._built.pop(node) + style.comment(node)
        return self._ready[node]

    def _is_inlined(self, node: Expr) -> bool:
        """Whether a node in a result's place is printed there, because nothing else uses it."""
        if node in self._ready or type(node) in _ATOMS:
            return False
        root = self._root
        if node is root or (isinstance(root, Function) and node is root.body and not self._depth > 1):
            return True
        if self._uses is None and root:
            self._uses = Counter(chain.from_iterable(map(children_of, ir.walk(root))))
        return self._uses is not None and self._uses[node] <= 1

    def _tail(self, node: Expr) -> str:
        if not self._is_inlined(node):
            return self._use(node)
        text = self._built.pop(node)
        self._inline(node)
        if text.isdigit() and "[" not in self._style.comment(node).partition(" span=")[0]:
            text += "()"  # a constructor that would be taken for a number here
        return text if type(node) in _WITHOUT_COMMENT else text + self._style.comment(node)

    def _inline(self, node: Expr) -> None:
        self.needs_functions_apart |= node in self._inlined
        self._inlined.add(node)

    def remarked(self, line: str, *nodes: Expr) -> str:
        found = [
            group for node in nodes if node.source is self._commented for group in self.take_remarks(node.at)
        ]
        return with_remarks(line, found) if found else line

    def take_remarks(self, at: int | None) -> list[Remarks]:
        return self._remarks.pop(at, [])[::-1] if at is not None else []

    def _result(self, node: Expr) -> str:
        text = self._tail(node)
        if self._commented is None or node.source is not self._commented:
            return text
        waiting = self._remarks.get(~node.at) if is_atom(node) else None
        return with_remarks(
            text, [waiting.pop()] if waiting else [] if is_atom(node) else self.take_remarks(node.at)
        )

    # Nodes that are one line

    def _call(self, call: Call) -> str:
        ready, op = self._ready, call.op
        parts = [ready.get(arg) or self._use(arg) for arg in call.args]
        is_named = isinstance(op, (Op, Constructor))
        if call.attrs is not NO_ATTRS or self._style.for_tvm:
            try:
                attrs = self._style.call_attrs(call.attrs, op.name if isinstance(op, Op) else None)
            except RelayValueError as error:
                raise self._error(call, str(error)) from None
            if attrs:
                parts.append(attrs)
        if not is_named:
            return f"{self._use(op)}({', '.join(parts)})"
        name = self._callees.get(op) or self._callees.setdefault(op, self._style.callee(op))  # type: ignore[arg-type]
        return name if not parts and self._style.needs_no_brackets(op) else f"{name}({', '.join(parts)})"  # type: ignore[arg-type]

    def _tuple(self, node: ir.Tuple) -> str:
        return f"({', '.join(map(self._use, node.fields))}{',' * (len(node.fields) == 1)})"

    def _projection(self, node: ir.TupleGetItem) -> str:
        operand = node.tuple_value
        text = self._use(operand)
        if isinstance(operand, Var):
            name = self._names.given[operand]
            bare = text[1] != '"' and operand not in self._unbound
            bare = bare and not self._names.needs_brackets(f"{name}.{node.index}")
        else:
            bare = _TAKES_A_FIELD.search(text) is not None
        return f"{text}.{node.index}" if bare else f"({text}).{node.index}"

    # Nodes that hold blocks

    def _scope(self, node: Expr) -> Steps:
        self._depth += 1
        if self._depth > MAX_BLOCKS:
            raise self._error(node, f"blocks are nested more than {MAX_BLOCKS} deep")
        outer, self._lines = self._lines, []
        yield node
        result = self._result(node)
        root = self._root
        if self._depth == 1 and type(node) in _REPEATED and isinstance(root, Function) and node is root.body:
            self._remember_body(root, result)
        lines, self._lines = self._lines, outer
        self._depth -= 1
        lines.append(result)
        return "\n".join(lines)

    def _remember_body(self, function: Function, text: str) -> None:
        repeatable = function.params and self._style.shares_across_functions and not self._commented
        if repeatable and function.body not in self._ready and "free_var" not in text and REBOUND not in text:
            self._bodies[function.body] = function.params, text

    def _block(self, node: Expr) -> Steps:
        return f"{{\n{indented((yield from self._scope(node)))}\n}}"

    def _binder(self, var: Var, free: bool = False) -> str:
        names, style = self._names, self._style
        if var in names.given:
            style.check_rebound(var)
            names.delicate.add(names.given[var])
            names.taken.add(names.given[var])
            if free:
                names.note_free(var)
            name = names.spelled(names.given[var])
            text = name + REBOUND
        else:
            text = name = names.give(var, free=free)
            if not var.virtual_device.is_fully_unconstrained:
                text += style.placed(var)
            if var.type_annotation is not None:
                text += ": " + style.type(var.type_annotation)
            text += style.comment(var)
        if not free:
            self._ready[var] = name
        return text

    def _release(self, variables: Sequence[Var], kept: Sequence[Var], keep_names: bool = False) -> None:
        """End the scope of some variables, but for those that were already in scope."""
        for var in variables:
            if var not in kept and self._ready.pop(var, "") and not keep_names:
                self._names.taken.discard(self._names.given[var])

    def _in_scope(self, variables: Sequence[Var]) -> list[Var]:
        return [var for var in variables if var in self._ready or var in self._built]

    def _function(self, function: Function, prefix: str = "fn ") -> Steps:
        style = self._style
        prefix += style.type_params(function.type_params)
        kept = self._in_scope(function.params)
        parts = list(map(self._binder, function.params))
        if function.attrs.written:
            parts.append(style.function_attrs(function.attrs))
        if not function.virtual_device.is_fully_unconstrained:
            parts.append(f"virtual_device={style.device(function.virtual_device)}")
        result = f"-> {style.type(function.ret_type)} " if function.ret_type else ""
        if self._is_repeat(function):
            body = f"{{\n{indented(self._bodies[function.body][1])}\n}}"
        else:
            body = yield from self._block(function.body)
        self._release(function.params, kept)
        return f"{prefix}({', '.join(parts)}) {result}{body}"

    def _is_repeat(self, function: Function) -> bool:
        """Whether the body was printed for an earlier definition. TVM then uses the same text again."""
        params, _ = self._bodies.get(function.body, (None, ""))
        return (
            params == function.params and function.body not in self._ready and self._is_inlined(function.body)
        )

    def _if(self, node: ir.If) -> Steps:
        yield node.cond
        cond = self._use(node.cond)
        true_branch = yield from self._block(node.true_branch)
        false_branch = yield from self._block(node.false_branch)
        return f"if ({cond}) {true_branch} else {false_branch}"

    def _reference(self, node: Expr) -> Steps:
        parts = []
        for child in node.children():
            yield child
            parts.append(self._use(child))
        return f"{_REFERENCES[type(node)]}({', '.join(parts)})"

    def _match(self, node: ir.Match) -> Steps:
        yield node.data
        subject, arms = self._use(node.data), []
        for clause in node.clauses:
            kept = self._in_scope(variables := clause.variables)
            pattern = self._pattern(clause.lhs)
            arms.append(f"{pattern} => {(yield from self._block(clause.rhs))},")
            self._release(variables, kept)
        return f"match{'' if node.complete else '?'} ({subject}) {{\n{indented(chr(10).join(arms))}\n}}"

    def _pattern(self, pattern: ir.Pattern) -> str:
        if isinstance(pattern, ir.PatternVar):
            self._style.check_local(pattern.var)
            return self._binder(pattern.var)
        if isinstance(pattern, ir.PatternTuple):
            return f"({', '.join(map(self._pattern, pattern.patterns))})"
        if isinstance(pattern, ir.PatternConstructor):
            name = self._style.constructor_name(pattern.constructor)
            return f"{name}({', '.join(map(self._pattern, pattern.patterns))})" if pattern.patterns else name
        return "_"

    def _let(self, first: Let) -> Steps:
        outer, variables, kept = self._lines, [], []
        lines: list[str] = []
        node: Expr = first
        while isinstance(node, Let) and (
            node is first or (node not in self._built and self._is_inlined(node))
        ):
            if node is not first:
                self._inline(node)
            variables.append(node.var)
            kept += self._in_scope([node.var])
            self._style.check_local(node.var)
            binder = self._binder(node.var)
            value = yield from self._let_value(node, was_in_scope=node.var in kept[-1:])
            line = f"let {binder} = {value};"
            self._lines = lines  # only the temps of the first value go above the chain
            if self._commented:
                line = self.remarked(line, node, *([] if is_atom(node.value) else [node.value]))
            lines.append(line)
            node = node.body
        self._depth -= 1  # the result is in the same block
        lines.append((yield from self._scope(node)))
        self._depth += 1
        self._lines = outer
        self._release(variables, kept, keep_names=self._style.for_tvm)
        return "\n".join(lines)

    def _let_value(self, node: Let, was_in_scope: bool) -> Steps:
        var, value, style = node.var, node.value, self._style
        kind = type(value)
        # Only a function that is printed in place has the let above all of it.
        covered = was_in_scope or (kind is Function and value not in self._built and self._is_inlined(value))
        if not covered:
            self._unbound.add(var)
            name = self._ready.pop(var)
        above, mark = self._lines, len(self._lines)
        self._depth += kind is Let
        if self._depth > MAX_BLOCKS:
            raise self._error(value, f"blocks are nested more than {MAX_BLOCKS} deep")
        yield value
        self._depth -= kind is Let
        inlined = self._is_inlined(value)
        text = self._tail(value)
        recursive = not covered and self._built.pop(var, None) is not None
        if style.for_tvm and recursive and len(above) > mark:
            text, above[mark:] = "\n".join([*above[mark:], text]), []
            text = f"(\n{indented(text)}\n)"
        elif inlined and kind is Let and (style.for_tvm or self._commented):
            text = f"(\n{indented(text)}\n)"
        elif inlined and kind is ir.Match and style.for_tvm:
            text = f"({text})"
        if not covered:
            self._unbound.discard(var)
            self._ready[var] = name
        return text


_REPEATED = frozenset({Let, ir.If, ir.Match, Function})
_LATER = ""
_ATOMS = frozenset({Var, Op, Constructor, ir.GlobalVar, Constant, ir.OpaqueExpr, ir.PrimFunc})
_FLAT: dict[type, Callable[[Layout, Any], str]] = {
    Call: Layout._call,
    ir.Tuple: Layout._tuple,
    ir.TupleGetItem: Layout._projection,
}
_BLOCKS: dict[type, Callable[[Layout, Any], Iterator[Expr]]] = {
    Function: Layout._function,
    Let: Layout._let,
    ir.If: Layout._if,
    ir.Match: Layout._match,
    **dict.fromkeys(_REFERENCES, Layout._reference),
}
