"""The lines of TVM's layout: which nodes get temps, and in what order.

A node is first *built*, which gives it a text in terms of its children. It becomes *ready* when something
uses it, which usually gives it a temp. A block is built by a generator that yields the nodes it needs built,
so one loop does all the work and nothing recurses.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Generator
from typing import Any, NamedTuple

from relaytext import ir
from relaytext.errors import RelayValueError
from relaytext.ir import Call, Constant, Constructor, Expr, Function, Let, Op, Var
from relaytext.ir.attrs import NO_ATTRS
from relaytext.ir.node import name_of
from relaytext.ir.spelling import PLAIN
from relaytext.syntax.grammar.literals import REBOUND
from relaytext.syntax.print.comments import CommentPrinter
from relaytext.syntax.print.naming import Names, Precautions
from relaytext.syntax.print.style import Style

#: Yields the nodes that must be built before it can go on, and returns a text.
Steps = Generator[Expr, None, str]

REFERENCES: dict[type, str] = {ir.RefCreate: "ref", ir.RefRead: "ref_read", ir.RefWrite: "ref_write"}
_TAKES_A_FIELD = re.compile(r"^(?:%|meta\[|-?[0-9][-+.\w]*[fi])|\*/$")
#: The nodes with children that TVM gives a `ty=` comment.
_WITH_COMMENT = frozenset({Call, ir.Tuple, ir.TupleGetItem, Function})


class _Block(NamedTuple):
    """A node that holds blocks, while it is being built. The whole function or expression has no node."""

    node: Expr | None
    steps: Steps


def indented(*lines: str) -> str:
    return "  " + "\n".join(lines).replace("\n", "\n  ")


class Lines:
    def __init__(
        self, style: Style, names: Names, comments: CommentPrinter, precautions: Precautions
    ) -> None:
        self._style, self._names, self._comments = style, names, comments
        #: Whether a block among a node's operands gets its temp at once.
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
        self._callees: dict[object, str] = {}

    def _run(self, steps: Steps) -> str:
        """Drive the steps of a whole function or expression, and give its text.

        The stack holds nodes that are still to be built, and under each group of them the task that waits.
        """
        built, ready = self._built, self._ready
        stack: list[Any] = [_Block(None, steps)]
        while True:
            task = stack.pop()
            kind = type(task)
            if kind is tuple:  # a node of one line, whose children are built, and the method for its text
                node, text_of = task
                built[node] = text_of(self, node)
            elif kind is _Block:
                try:
                    stack += task, next(task.steps)
                except StopIteration as finished:
                    if task.node is None:
                        return finished.value  # type: ignore[no-any-return]
                    built[task.node] = finished.value
                    if self._eager and type(stack[-1]) is not _Block:
                        self._use(task.node)
            elif task in ready or task in built:
                continue
            elif kind in ONE_LINE:
                stack.append((task, ONE_LINE[kind]))
                for child in reversed(task.children()):
                    if type(child) is not Op and child not in ready:
                        stack.append(child)
            elif task.is_atom:
                self._leaf(task)
            else:
                stack.append(_Block(task, self._steps(task)))

    def _steps(self, node: Expr) -> Steps:
        """Builds a node that holds blocks."""
        raise NotImplementedError

    def _leaf(self, node: Expr) -> None:
        style = self._style
        if isinstance(node, Var):
            if node in self._unbound:
                self._names.out_of_scope.add(self._names.given[node])
            self._built[node] = "" if node in self._unbound else self._binder(node, free=True)
        elif isinstance(node, (Op, Constructor)):
            self._ready[node] = ""  # left to each user, since a callee is not spelled like a value
        elif isinstance(node, ir.GlobalVar):
            self._ready[node] = style.global_name(node.name_hint)
        elif isinstance(node, Constant):
            self._built[node] = "" if style.unshares_constants else style.constant(node)
        elif isinstance(node, ir.OpaqueExpr) and not isinstance(node.node, str):
            self._built[node] = style.value(node.node)
        else:
            raise self._error(node, f"{node!r} cannot be part of an expression")

    def _binder(self, var: Var, free: bool = False) -> str:
        names, style = self._names, self._style
        if var in names.given:
            style.check_rebound(var)
            names.out_of_scope.add(names.given[var])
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
                text += ": " + style.annotation(var.type_annotation)
            text += style.comment(var)
        if not free:
            self._ready[var] = name
        return text

    def _error(self, node: object, message: str) -> Exception:
        located = node if isinstance(node, Expr) and node.source else self._root
        return located.error(message) if located else AssertionError(message)

    def _use(self, node: Expr) -> str:
        """What stands for a built node in its user's text. The first use gives it a temp."""
        if text := self._ready.get(node):
            return text
        if node.is_atom:
            return self._use_atom(node)
        kind = type(node)
        text = self._built.pop(node)
        if node in self._inlined:
            self.needs_functions_apart = True
        if kind is Let:
            text = f"(\n{indented(text)}\n)"
        elif kind in _WITH_COMMENT:
            text += self._style.comment(node)
        elif kind is ir.Match and self._style.for_tvm:
            text = f"({text})"
        temp = self._ready[node] = f"%{self._temps}"
        self._temps += 1
        line = f"{temp} = {text};"
        self._lines.append(line if node.spelling is PLAIN else self._comments.around(line, node))
        return temp

    def _use_atom(self, node: Expr) -> str:
        style = self._style
        if isinstance(node, (Op, Constructor)):
            return style.uncalled(node, is_also_a_variable=self._names.is_variable(name_of(node)))
        if isinstance(node, Var):
            name = self._names.spelled(self._names.given[node])
            if node not in self._unbound:
                style.check_free(node)
                line = f"free_var {self._built.pop(node)};"
                self._lines.append(line if node.spelling is PLAIN else self._comments.around(line, node))
                self._ready[node] = name
            return name
        if isinstance(node, Constant) and style.unshares_constants:
            return style.constant(node) + style.comment(node)
        self._ready[node] = self._built.pop(node) + style.comment(node)
        return self._ready[node]

    def _is_inlined(self, node: Expr) -> bool:
        """Whether a node in a result's place is printed there, because nothing else uses it."""
        if node in self._ready or node.is_atom:
            return False
        root = self._root
        if node is root or (isinstance(root, Function) and node is root.body and self._depth <= 1):
            return True
        if self._uses is None and root:
            self._uses = ir.Graph(root).use_counts
        return self._uses is not None and self._uses[node] <= 1

    def _tail(self, node: Expr) -> str:
        if not self._is_inlined(node):
            return self._use(node)
        text = self._built.pop(node)
        self._inline(node)
        if text.isdigit() and "[" not in self._style.comment(node).partition(" span=")[0]:
            text += "()"  # a constructor that would be taken for a number here
        return text + self._style.comment(node) if type(node) in _WITH_COMMENT else text

    def _inline(self, node: Expr) -> None:
        self.needs_functions_apart |= node in self._inlined
        self._inlined.add(node)

    # Nodes that are one line

    def _call(self, call: Call) -> str:
        ready, op = self._ready, call.op
        parts = [ready.get(arg) or self._use(arg) for arg in call.args]
        if call.attrs is not NO_ATTRS or not self._style.as_read:
            try:
                attrs = self._style.call_attrs(call.attrs, op.name if type(op) is Op else None)
            except RelayValueError as error:
                raise self._error(call, str(error)) from None
            if attrs:
                parts.append(attrs)
        if not isinstance(op, (Op, Constructor)):
            return f"{self._use(op)}({', '.join(parts)})"
        key = op.name if type(op) is Op else op
        name = self._callees.get(key) or self._callees.setdefault(key, self._style.callee(op))
        return name if not parts and self._style.needs_no_brackets(op) else f"{name}({', '.join(parts)})"

    def _tuple(self, node: ir.Tuple) -> str:
        fields = ", ".join(map(self._use, node.fields))
        return f"({fields},)" if len(node.fields) == 1 else f"({fields})"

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


ONE_LINE: dict[type, Callable[[Lines, Any], str]] = {
    Call: Lines._call,
    ir.Tuple: Lines._tuple,
    ir.TupleGetItem: Lines._projection,
}
