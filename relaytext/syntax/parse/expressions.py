"""Builds names, constants, calls and the other expressions."""

from __future__ import annotations

import re
from typing import Any

from relaytext.ir import (
    Call,
    Clause,
    Constant,
    Constructor,
    Expr,
    GlobalVar,
    If,
    Match,
    Op,
    OpaqueExpr,
    Pattern,
    PatternConstructor,
    PatternTuple,
    PatternVar,
    PatternWildcard,
    RefCreate,
    RefRead,
    RefWrite,
    Tensor,
    TensorType,
    Tuple,
    TupleGetItem,
    TupleType,
    Var,
)
from relaytext.ir.attrs import DEVICE_OPERATORS, NO_ATTRS, short_devices
from relaytext.ir.ops import operators
from relaytext.ir.spelling import PLAIN, Spelling, Text
from relaytext.syntax.grammar.lexer import Fault, is_comment, lexer_for, terminal
from relaytext.syntax.grammar.literals import (
    WIDE_DTYPES,
    is_capitalised,
    is_signature,
    read_scalar,
    read_word,
    without_sigil,
)
from relaytext.syntax.parse.comments import Arm, CommentCollector
from relaytext.syntax.parse.metadata import Table, is_record
from relaytext.syntax.parse.scopes import Hidden
from relaytext.syntax.parse.statements import StatementBuilder
from relaytext.syntax.parse.values import Attr
from relaytext.wording import counted

_BINARY = {
    "*": "multiply", "/": "divide", "+": "add", "-": "subtract", "==": "equal", "!=": "not_equal",
    "<": "less", "<=": "less_equal", ">": "greater", ">=": "greater_equal",
}  # fmt: skip
_REFERENCES: dict[str, Any] = {"ref": RefCreate, "ref_read": RefRead, "ref_write": RefWrite}
_UNSUFFIXED = re.compile(r"-?[0-9.]+(?:e[-+]?[0-9]+)?")
_LONGEST_SIGNATURE = 2000


class ExpressionBuilder(StatementBuilder):
    def __init__(self, source: Text, table: Table, comments: CommentCollector | None) -> None:
        super().__init__(source, table, comments)
        self.constructors: dict[str, Constructor] = {}
        self.constructor_scopes: dict[str, list[set[str]]] = {}
        #: Operators, globals and constructors: one node for each name.
        self.named: dict[str, Expr] = {}
        #: Types that stand among arguments, until they turn out to be a constructor's fields.
        self.stray_types: list[int] = []
        self._scalars: dict[str, Tensor] = {}

    # Names and constants

    def global_var(self, at: int) -> Expr:
        name = without_sigil(self.tokens[at])
        if f"@{name}" not in self.named:
            self.named[f"@{name}"] = GlobalVar(name, source=self.source, at=at)
        return self.named[f"@{name}"]

    def name(self, at: int) -> Expr:
        token = self.tokens[at]
        node = self.named.get(token) or self._first_named(at)
        if type(node) is not Constructor or token[0] == "`" or self.next_token(at) == "(":
            return node
        return (
            node.replace(spelling=Spelling(bare=True))
            if node.inputs
            else Call(node, (), source=self.source, at=at)
        )

    def _first_named(self, at: int) -> Expr:
        token = self.tokens[at]
        name = read_word(token)
        node: Expr | None = self.constructors.get(name)
        if node is None:
            node = (
                Constructor(name, source=self.source, at=at)
                if is_capitalised(name)
                else Op.make(name, self.source, at)
            )
        lacks_sigil = type(node) is Op and self.next_token(at) != "(" and self.scopes.find(f"%{token}")
        if lacks_sigil and name not in operators():
            self.stray_types.append(at)  # a variable without its %, unless it is a type among fields
            return node
        self.named[token] = node
        return node

    def literal(self, at: int) -> Expr:
        token = self.tokens[at]
        if token in self.constructors and self._is_numbered_constructor(at):
            return self.name(at)
        if token[-1].isdigit() and (dtype := self._dtype_in_comment(at)):
            return Constant(
                read_scalar(token, dtype), source=self.source, at=at, spelling=Spelling(digits=token)
            )
        if token not in self._scalars:
            self._scalars[token] = read_scalar(token)
        return Constant.make(self._scalars[token], self.source, at)

    def _dtype_in_comment(self, at: int) -> str | None:
        """TVM 0.7 and before gave a 64-bit scalar no suffix, so only its comment tells."""
        if not _UNSUFFIXED.fullmatch(self.tokens[at]):
            return None
        at += 1
        while is_comment(self.tokens[at]):
            if terminal("ANNOTATION").fullmatch(self.tokens[at]) and (found := self.annotation(at)[0]):
                return next((dtype for dtype in WIDE_DTYPES if found == TensorType((), dtype)), None)
            at += 1
        return None

    def _is_numbered_constructor(self, at: int) -> bool:
        """One of TVM's passes names constructors 0, 1, ... Unlike a number, one is called or has a temp."""
        after = self.tokens[at + 1]
        labelled = self.tokens[at - 1] == "=" and self.tokens[at - 2][1:].isdigit()
        return (
            labelled or after == "(" or (after.startswith("/* ty=") and "[" in after.partition(" span=")[0])
        )

    def meta_expr(self, at: int) -> Any:
        token = self.tokens[at]
        if is_record(token):
            if self.next_token(at) not in (")", ",") or self.tokens[at - 1] not in ("(", ","):
                raise Fault(f"{token} holds a call's attributes, so it must be the last argument", at)
            self.stray_types.append(at)
            return _Record(self.tokens[at], at=at)
        after = self.tokens[at + 1]
        return self.table.read_expr(token, self.source, at, after if after.startswith("/*") else "")

    # Calls

    def call(self, callee: Expr, start: int, args: list[Expr] | None, end: int) -> Expr:
        if self.stray_types or type(callee) is Constructor:
            return self._unusual_call(callee, start, args or [], end)
        return Call.make(callee, tuple(args) if args else (), NO_ATTRS, (), self.source, start - 1)

    def _unusual_call(self, callee: Expr, start: int, args: list[Expr], end: int) -> Expr:
        attrs = NO_ATTRS
        if args and isinstance(last := args[-1], _Record):
            self.stray_types.pop()
            attrs = self.table.read_record(last.name, callee.name if isinstance(callee, Op) else None)
            args = args[:-1]
        elif isinstance(callee, Constructor) and (bare := self._signature(callee, start, args, end)):
            return bare
        return Call(callee, tuple(args), attrs, source=self.source, at=start - 1)

    def _signature(self, constructor: Constructor, start: int, args: list[Expr], end: int) -> Expr | None:
        """The constructor itself, if what looks like its arguments is the types of its fields."""
        if not args or end - start > _LONGEST_SIGNATURE or not all(map(_could_be_type, args)):
            return None
        tokens = [*self.tokens[start : end + 1], ""]
        outer, self.type_scopes = (
            self.type_scopes,
            list(self.constructor_scopes.get(constructor.name_hint, ())),
        )
        try:
            fields: TupleType = self.run("type", tokens, lexer_for("type").kinds(tokens))
        except Fault:
            return None
        finally:
            self.type_scopes = outer
        if not is_signature(constructor.name_hint, fields.fields, self.constructors):
            return None
        while self.stray_types and self.stray_types[-1] > start:
            self.stray_types.pop()
        return (
            constructor if constructor.inputs else constructor.replace(inputs=fields.fields, spelling=PLAIN)
        )

    def stray_type(self, at: int, *_: Any) -> Expr:
        self.stray_types.append(at)
        return Op("")

    def stray_function_type(self, at: int, params: Any, *_: Any) -> Expr:
        self.close_type_params(params)
        return self.stray_type(at)

    def call_with_attrs(self, callee: Expr, start: int, args: list[Expr] | None, parts: list[Attr]) -> Expr:
        attrs = self.attrs(parts)
        if type(callee) is Op and callee.name in DEVICE_OPERATORS:
            for key in short_devices(callee.name, attrs):
                attrs |= {key: self.as_device(attrs[key], parts[0][-1])}
        return Call.make(callee, tuple(args) if args else (), attrs, (), self.source, start - 1)

    def binary(self, left: Expr, at: int, right: Expr) -> Expr:
        return Call(Op(_BINARY[self.tokens[at]]), (left, right), source=self.source, at=at)

    # Other expressions

    def projection(self, operand: Expr, at: int) -> Expr:
        return TupleGetItem(operand, int(self.tokens[at][1:21]), source=self.source, at=at)

    def tuple_expr(self, at: int, first: Expr | None = None, rest: list[Expr] | None = None) -> Expr:
        return Tuple(() if first is None else (first, *(rest or ())), source=self.source, at=at)

    def if_else(self, at: int, cond: Expr, true_branch: Expr, false_branch: Expr) -> Expr:
        return If(cond, true_branch, false_branch, source=self.source, at=at)

    def reference(self, at: int, args: list[Expr]) -> Any:
        keyword = self.tokens[at]
        if len(args) != (count := 2 if keyword == "ref_write" else 1):
            raise Fault(f"{keyword} takes {counted(count, 'argument')}, not {len(args)}", at)
        return _REFERENCES[keyword](*args, source=self.source, at=at)

    def match(self, at: int, partial: int | None, data: Expr, start: int, clauses: Any, end: int) -> Expr:
        if self.comments:
            self.comments.arms(start, end, [arm for _, arm in clauses or ()])
        return Match(
            data, [clause for clause, _ in clauses or ()], partial is None, source=self.source, at=at
        )

    def clause_head(self, pattern: Pattern, at: int) -> tuple[Pattern, int, Hidden]:
        if self.tokens[at + 1] != "{":  # a brace counts as a level itself
            self.deepen(at)
        return pattern, at, self.bind_together(pattern.binders())

    def clause(self, head: tuple[Pattern, int, Hidden], body: Expr) -> tuple[Clause, Arm | None]:
        pattern, at, hidden = head
        if self.tokens[at + 1] != "{":
            self.deepen(at, -1)
        self.scopes.unbind(hidden)
        return Clause(pattern, body), self.comments.arm(at, body) if self.comments else None

    def wildcard(self) -> Pattern:
        return PatternWildcard()

    def pattern_var(self, var: Var) -> Pattern:
        return PatternVar(var)

    def pattern_tuple(self, patterns: list[Pattern] | None) -> Pattern:
        return PatternTuple(patterns or ())

    def pattern_constructor(self, at: int, patterns: list[Pattern] | None) -> Pattern:
        name = read_word(self.tokens[at])
        constructor = self.constructors.get(name) or Constructor(name, source=self.source, at=at)
        return PatternConstructor(constructor, patterns or ())


class _Record(Op):
    """``meta[relay.attrs.X][0]`` among a call's arguments, until the call takes it."""


def _could_be_type(arg: Expr) -> bool:
    return isinstance(arg, (Op, Constructor, OpaqueExpr, Tuple, RefCreate)) or (
        isinstance(arg, Call) and not arg.args
    )
