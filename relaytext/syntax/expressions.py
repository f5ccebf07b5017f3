"""Builds expressions."""

from __future__ import annotations

from typing import Any, NamedTuple

from relaytext.errors import clip
from relaytext.ir import (
    Attrs,
    Call,
    Clause,
    Constant,
    Constructor,
    Expr,
    Function,
    GlobalVar,
    If,
    Let,
    Match,
    Op,
    Pattern,
    PatternConstructor,
    PatternTuple,
    PatternVar,
    PatternWildcard,
    RefCreate,
    RefRead,
    RefWrite,
    Tensor,
    Tuple,
    TupleGetItem,
    TupleType,
    Type,
    TypeVar,
    Var,
)  # fmt: skip
from relaytext.ir.attrs import NO_ATTRS, fields_of
from relaytext.ir.document import Document, Remarks
from relaytext.ir.frozen import settle
from relaytext.ir.limits import MAX_BLOCKS
from relaytext.ir.ops import operators
from relaytext.syntax.constructors import is_capitalised, is_signature
from relaytext.syntax.lexer import Fault, lexer_for
from relaytext.syntax.literals import REBOUND, read_scalar, read_word, without_sigil
from relaytext.syntax.metadata import Table, is_record
from relaytext.syntax.remarks import RemarkCollector, is_atom
from relaytext.syntax.scopes import Hidden, Scopes, key_of
from relaytext.syntax.values import Attr, ValueBuilder
from relaytext.target import VirtualDevice
from relaytext.target.device import UNCONSTRAINED

_BINARY = {
    **{"*": "multiply", "/": "divide", "+": "add", "-": "subtract", "==": "equal", "!=": "not_equal"},
    **{"<": "less", "<=": "less_equal", ">": "greater", ">=": "greater_equal"},
}
_REFERENCES: dict[str, Any] = {"ref": RefCreate, "ref_read": RefRead, "ref_write": RefWrite}
_DEVICE_OPS = frozenset({"on_device", "device_copy", "memory.alloc_storage"})
_SHARED = (Op, GlobalVar, Constructor)
_LONGEST_SIGNATURE = 2000

#: A let's variable, its value, the number of its token and the name that it hid. A temp leaves None.
Statement = tuple[Var, Expr, int, Hidden] | None
LetHead = tuple[Var, int, Hidden]


class Signature(NamedTuple):
    type_params: tuple[TypeVar, ...] | None
    params: list[Var]
    ret_type: Type | None
    attrs: Attrs
    device: VirtualDevice
    hidden: Hidden


class ExpressionBuilder(ValueBuilder):
    def __init__(self, source: Document, table: Table, remarks: RemarkCollector | None) -> None:
        super().__init__(source, table)
        self.remarks = remarks
        self.scopes = Scopes()
        self.visible = self.scopes.visible
        self.constructors: dict[str, Constructor] = {}
        #: Operators, globals and constructors whose type is not declared: one node for each name.
        self.named: dict[str, Expr] = {}
        self.temps: dict[str, Expr] = {}
        self.unused_temps: dict[str, int] = {}
        self.declared_free: dict[str, Var] = {}
        #: Types that stand among arguments, until they turn out to be a constructor's fields.
        self.stray_types: list[int] = []
        self._scalars: dict[str, Tensor] = {}
        self._depth = 0

    # Variables

    def binder(
        self, at: int, placed: tuple[VirtualDevice, bool] | None, type_: Any, comment: int | None
    ) -> Var:
        key = self.tokens[at]
        name = key[1:]
        if not name.isidentifier():
            name = without_sigil(key.removesuffix(REBOUND))
            if key.endswith(REBOUND):
                return self._rebound(name, at, bare=placed is None and type_ is None)
            key = key_of(name)
        var = Var(name, type_, source=self.source, at=at)
        if placed is not None:
            settle(var, "virtual_device", placed[0])
            settle(var, "angled", placed[1])
        if comment is not None:
            self.annotated(var, comment)
        scopes = self.scopes
        if key in scopes.promised:
            return scopes.become(scopes.promised.pop(key), var)
        scopes.latest[key] = var
        return var

    def _rebound(self, name: str, at: int, bare: bool) -> Var:
        if not bare:
            raise Fault(f"a variable marked {REBOUND} takes its type and device from its first binder", at)
        key, scopes = key_of(name), self.scopes
        if key not in scopes.latest:
            scopes.latest[key] = scopes.promised[key] = Var(name, source=self.source, at=at)
        return scopes.latest[key]

    def placed(self, at: int, value: Any, others: list[Attr] | None) -> tuple[VirtualDevice, bool]:
        if others:
            key = next(iter(self.attrs(others)))
            raise Fault(f"a variable takes only virtual_device here, not {clip(key)}", others[0][-1])
        return self.as_device(value, at + 1), self.tokens[at][0] == "<"

    def local(self, at: int) -> Expr:
        return self.visible.get(self.tokens[at]) or self._resolve(at)

    def _resolve(self, at: int) -> Expr:
        """A name in quotes, a free variable, or fields of a variable: ``%pair.1``."""
        token = self.tokens[at]
        if token.endswith(REBOUND):
            raise Fault(f"only a binder can be marked {REBOUND}", at)
        name = without_sigil(token)
        end, fields = len(name), []
        while (found := self.scopes.find(key_of(name[:end]))) is None:
            dot = name.rfind(".", 0, end)
            if token[1] == '"' or dot < 0 or not name[dot + 1 : end].isdecimal() or len(fields) > MAX_BLOCKS:
                return self.scopes.use_early(name, at)
            fields.append(name[dot + 1 : end])
            end = dot
        node: Expr = found
        for digits in reversed(fields):
            node = TupleGetItem(node, int(digits[:20]), source=self.source, at=at)
        return node

    def temp(self, at: int) -> Expr:
        token = self.tokens[at]
        if token not in self.temps and (token := _temp_name(token)) not in self.temps:
            raise Fault(f"{clip(token)} is not defined here", at)
        self.unused_temps.pop(token, None)
        return self.temps[token]

    def variable_value(self, at: int) -> Expr:
        return self.temp(at) if self.tokens[at][1].isdigit() else self.local(at)

    # Statements

    def label(self, at: int, value: Expr, end: int) -> None:
        token = self.tokens[at]
        if token[1] == "0":
            token = _temp_name(token)
        if token in self.unused_temps:
            self.source.unused.append((self.unused_temps[token], token))
        self.temps[token] = value
        self.unused_temps[token] = at
        if self.remarks and not is_atom(value):
            self.remarks.statement(at, end, value.at)

    def free_var(self, at: int, var: Var, end: int | None) -> None:
        key = key_of(var.name_hint)
        if self.declared_free.setdefault(key, var) is not var or self.visible.get(key, var) is not var:
            raise Fault(f"%{clip(var.name_hint)} is already defined", at + 1)
        self.scopes.free[key] = var
        if self.remarks:
            self.remarks.statement(at, end or at + 1, var.at)

    def let_head(self, at: int, var: Var, equals: int) -> LetHead:
        if self.scopes.early:
            var = self.scopes.adopt(var)
        # `let %a = %a + 1` means the old %a, but a function may call itself.
        hides = self.scopes.find(key_of(var.name_hint)) is not None
        sees_itself = not hides or self.next_token(equals) == "fn"
        return var, at, self.scopes.bind((var,)) if sees_itself else []

    def let(self, head: LetHead, value: Expr, end: int) -> Statement:
        var, at, hidden = head
        self.scopes.confirm(var, value)
        if self.remarks:
            self.remarks.statement(at, end, at)
        return var, value, at, hidden or self.scopes.bind((var,))

    def first_let(self, head: LetHead, value: Expr, end: int) -> list[Statement]:
        return [self.let(head, value, end)]

    def sequence(self, value: Expr, end: int) -> Statement:
        return Var("", source=self.source, at=end), value, end, []

    def fold(self, statements: list[Statement], body: Expr) -> Expr:
        for var, value, at, hidden in filter(None, reversed(statements)):
            body = Let(var, value, body, source=self.source, at=at)
            self.scopes.unbind(hidden)
        return body

    def open_block(self, at: int) -> int:
        self._depth += 1
        if self._depth > MAX_BLOCKS:
            raise Fault(f"blocks are nested more than {MAX_BLOCKS} deep", at)
        return at

    def block(self, start: int, body: Expr, end: int) -> Expr:
        self._depth -= 1
        if self.remarks:
            self.remarks.block(start, end, body)
        return body

    def group(self, start: int, inner: Expr, end: int) -> Expr:
        if self.remarks and isinstance(inner, Let):
            self.remarks.block(start, end, inner)
        return inner

    def next_token(self, at: int) -> str:
        """The token after this one, comments aside."""
        at += 1
        while self.tokens[at].startswith(("/*", "//", "#")) and self.tokens[at + 1]:
            at += 1
        return self.tokens[at]

    # Functions

    def signature(self, type_params: Any, params: list[Var] | None, ret_type: Type | None) -> Signature:
        params = params or []
        return Signature(type_params, params, ret_type, NO_ATTRS, UNCONSTRAINED, self._bind_together(params))

    def signature_with_attrs(
        self, type_params: Any, params: Any, parts: list[Attr], ret_type: Any
    ) -> Signature:
        attrs, device = self.attrs(parts), UNCONSTRAINED
        if "virtual_device" in attrs.written:
            at = next(
                p[-1]
                for p in parts
                if (p[0] == "virtual_device" if len(p) == 3 else "virtual_device" in p[0])
            )
            device = self.as_device(attrs.written["virtual_device"], at)
            attrs = Attrs({key: value for key, value in attrs.written.items() if key != "virtual_device"})
        params = params or []
        return Signature(type_params, params, ret_type, attrs, device, self._bind_together(params))

    def _bind_together(self, variables: list[Var]) -> Hidden:
        hidden = self.scopes.bind(variables)
        if len(dict(hidden)) < len(hidden):
            first: dict[str, Var] = {}
            for var in variables:
                if first.setdefault(var.name_hint, var) is not var:
                    raise Fault(f"%{clip(var.name_hint)} is bound twice in one list", var.at)
        return hidden

    def function(self, at: int, signature: Signature, body: Expr) -> Function:
        type_params, params, ret_type, attrs, device, hidden = signature
        self.scopes.unbind(hidden)
        self.close_type_params(type_params)
        return Function(params, body, ret_type, type_params or (), attrs, device, source=self.source, at=at)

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
        return node.replace(bare=True) if node.inputs else Call(node, (), source=self.source, at=at)

    def _first_named(self, at: int) -> Expr:
        token = self.tokens[at]
        name = read_word(token)
        node: Expr | None = self.constructors.get(name)
        if node is None:
            node = (Constructor if is_capitalised(name) else Op)(name, source=self.source, at=at)
        slip = type(node) is Op and self.next_token(at) != "(" and self.scopes.find(f"%{token}")
        if slip and name not in operators():
            raise Fault(f"{clip(name)} is not an operator; did you mean %{clip(name)}?", at)
        self.named[token] = node
        return node

    def literal(self, at: int) -> Expr:
        token = self.tokens[at]
        if token in self.constructors and self._is_numbered_constructor(at):
            return self.name(at)
        if token not in self._scalars:
            self._scalars[token] = read_scalar(token)
        return Constant(self._scalars[token], source=self.source, at=at)

    def _is_numbered_constructor(self, at: int) -> bool:
        """TVM's defunctionalization names constructors 0, 1, ... Unlike a number, one is called or labelled."""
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
        return self.table.read_expr(token, self.source, at)

    # Calls

    def call(self, callee: Expr, start: int, args: list[Expr] | None, end: int) -> Expr:
        if self.stray_types or type(callee) is Constructor:
            return self._unusual_call(callee, start, args or [], end)
        return Call(callee, tuple(args) if args else (), source=self.source, at=start - 1)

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
        try:
            fields: TupleType = self.run("type", tokens, lexer_for("type").kinds(tokens))
        except Fault:
            return None
        if not is_signature(constructor.name_hint, fields.fields, self.constructors):
            return None
        while self.stray_types and self.stray_types[-1] > start:
            self.stray_types.pop()
        return constructor if constructor.inputs else constructor.replace(inputs=fields.fields)

    def stray_type(self, at: int, *_: Any) -> Expr:
        self.stray_types.append(at)
        return Op("")

    def stray_function_type(self, at: int, params: Any, *_: Any) -> Expr:
        self.close_type_params(params)
        return self.stray_type(at)

    def call_with_attrs(self, callee: Expr, start: int, args: list[Expr] | None, parts: list[Attr]) -> Expr:
        attrs = self.attrs(parts)
        if type(callee) is Op and callee.name in _DEVICE_OPS:
            fields = fields_of(callee.name, attrs)
            short = [
                k
                for k, v in attrs.written.items()
                if type(v) is str and k in fields and fields[k].type == "device"
            ]
            if short:
                attrs |= {key: self.as_device(attrs[key], parts[0][-1]) for key in short}
        return Call(callee, tuple(args) if args else (), attrs, source=self.source, at=start - 1)

    def binary(self, left: Expr, at: int, right: Expr) -> Expr:
        return Call(Op(_BINARY[self.tokens[at]]), (left, right), source=self.source, at=at)

    def annotated(self, node: Expr, at: int) -> Expr:
        """Give a node what its comment says, unless an earlier one has."""
        checked_type, span = self._annotations.get(self.tokens[at]) or self.annotation(at)
        if type(node) not in _SHARED:
            if node.checked_type is None:
                settle(node, "checked_type", checked_type)
            if span is not None and node.span is None:
                settle(node, "span", span)
        return node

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
            raise Fault(f"{keyword} takes {count} argument{'s' * (count > 1)}, not {len(args)}", at)
        return _REFERENCES[keyword](*args, source=self.source, at=at)

    def match(self, at: int, partial: int | None, data: Expr, start: int, clauses: Any, end: int) -> Expr:
        if self.remarks:
            self.remarks.arms(start, end, [arm for _, arm in clauses or ()])
        return Match(
            data, [clause for clause, _ in clauses or ()], partial is None, source=self.source, at=at
        )

    def clause_head(self, pattern: Pattern, at: int) -> tuple[Pattern, int, Hidden]:
        return pattern, at, self._bind_together([leaf for leaf in pattern.leaves() if isinstance(leaf, Var)])

    def clause(
        self, head: tuple[Pattern, int, Hidden], body: Expr
    ) -> tuple[Clause, tuple[int, Remarks] | None]:
        pattern, at, hidden = head
        self.scopes.unbind(hidden)
        return Clause(pattern, body), self.remarks.arm(at, body) if self.remarks else None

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
    return isinstance(arg, (Op, Tuple, RefCreate)) or (isinstance(arg, Call) and not arg.args)


def _temp_name(token: str) -> str:
    """``%07`` is ``%7``."""
    return "%" + (token[1:].lstrip("0") or "0")
