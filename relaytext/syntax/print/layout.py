"""TVM's layout of a function or an expression: its blocks, and the scopes of their variables."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from typing import Any

from relaytext import ir
from relaytext.ir import Expr, Function, Let, Var
from relaytext.ir.limits import MAX_BLOCKS
from relaytext.ir.spelling import PLAIN
from relaytext.syntax.grammar.literals import REBOUND
from relaytext.syntax.print.comments import CommentPrinter
from relaytext.syntax.print.lines import REFERENCES, Lines, Steps, indented
from relaytext.syntax.print.naming import Names, Precautions
from relaytext.syntax.print.style import Style

_TEMP = re.compile(r"^ *(%[0-9]+) = |(%[0-9]+)", re.MULTILINE)
#: The bodies with temps within them, which TVM repeats word for word if two functions share one.
_REPEATED = frozenset({Let, ir.If, ir.Match, Function})


class Layout(Lines):
    def __init__(
        self, style: Style, names: Names, comments: CommentPrinter, precautions: Precautions
    ) -> None:
        super().__init__(style, names, comments, precautions)
        self._bodies: dict[Expr, tuple[Sequence[Var], str]] = {}

    def definition(self, name: str, function: Function) -> str:
        self._start(function)
        return self._noting_early_temps(self._run(self._function(function, f"def {name}")))

    def expression(self, root: Expr) -> str:
        self._start(root)
        return self._noting_early_temps(self._run(self._scope(root)))

    def _noting_early_temps(self, text: str) -> str:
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

    def _steps(self, node: Expr) -> Steps:
        return PRINTERS[type(node)](self, node)

    def _scope(self, node: Expr) -> Steps:
        self._depth += 1
        if self._depth > MAX_BLOCKS:
            raise self._error(node, f"blocks are nested more than {MAX_BLOCKS} deep")
        outer, self._lines = self._lines, []
        yield node
        result = self._tail(node)
        if node.spelling is not PLAIN:
            result = self._comments.around_result(result, node)
        root = self._root
        if self._depth == 1 and type(node) in _REPEATED and isinstance(root, Function) and node is root.body:
            self._remember_body(root, result)
        lines, self._lines = self._lines, outer
        self._depth -= 1
        lines.append(result)
        return "\n".join(lines)

    def _remember_body(self, function: Function, text: str) -> None:
        repeatable = function.params and self._style.shares_across_functions and not self._comments.count
        if repeatable and function.body not in self._ready and "free_var" not in text and REBOUND not in text:
            self._bodies[function.body] = function.params, text

    def _block(self, node: Expr) -> Steps:
        return f"{{\n{indented((yield from self._scope(node)))}\n}}"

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
        if function.attrs:
            parts.append(style.function_attrs(function.attrs))
        if not function.virtual_device.is_fully_unconstrained:
            parts.append(f"virtual_device={style.device(function.virtual_device)}")
        listed = ", ".join(parts)
        if any(param.spelling is not PLAIN and self._comments.has_some(param) for param in function.params):
            lines = [f"{part}," for part in parts]
            lines[: len(function.params)] = map(self._comments.around, lines, function.params)
            listed = f"\n{indented(*lines)}\n"
        result = f"-> {style.annotation(function.ret_type)} " if function.ret_type else ""
        if self._is_repeat(function):
            body = f"{{\n{indented(self._bodies[function.body][1])}\n}}"
        else:
            body = yield from self._block(function.body)
        self._release(function.params, kept)
        return f"{prefix}({listed}) {result}{body}"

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
        return f"{REFERENCES[type(node)]}({', '.join(parts)})"

    def _match(self, node: ir.Match) -> Steps:
        yield node.data
        subject, arms = self._use(node.data), []
        for clause in node.clauses:
            kept = self._in_scope(variables := clause.binders())
            pattern = self._pattern(clause.lhs)
            arms.append(f"{pattern} => {(yield from self._block(clause.rhs))},")
            self._release(variables, kept)
        return f"match{'' if node.complete else '?'} ({subject}) {{\n{indented(*arms)}\n}}"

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
            if node.spelling is not PLAIN or node.value.spelling is not PLAIN:
                line = self._comments.around(line, node, *([] if node.value.is_atom else [node.value]))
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
        above, mark, commented = self._lines, len(self._lines), self._comments.count
        levels = 1 if kind is Let else 0
        self._depth += levels
        if self._depth > MAX_BLOCKS:
            raise self._error(value, f"blocks are nested more than {MAX_BLOCKS} deep")
        yield value
        self._depth -= levels
        inlined = self._is_inlined(value)
        text = self._tail(value)
        recursive = not covered and self._built.pop(var, None) is not None
        if style.for_tvm and recursive and len(above) > mark:
            text = f"(\n{indented(*above[mark:], text)}\n)"  # with its temps, which use the variable
            del above[mark:]
        elif inlined and kind is Let and (style.for_tvm or self._comments.count > commented):
            text = f"(\n{indented(text)}\n)"
        elif inlined and kind is ir.Match and style.for_tvm:
            text = f"({text})"
        if not covered:
            self._unbound.discard(var)
            self._ready[var] = name
        return text


#: How each kind of node is built, if it is no atom and takes more than one line.
PRINTERS: dict[type, Callable[[Layout, Any], Steps]] = {
    Function: Layout._function,
    Let: Layout._let,
    ir.If: Layout._if,
    ir.Match: Layout._match,
    **dict.fromkeys(REFERENCES, Layout._reference),
}
