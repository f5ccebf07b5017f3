"""Builds what binds or uses a name: variables, temps, lets, blocks and functions."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from relaytext.ir import Attrs, Expr, Function, If, Let, Match, TupleGetItem, Type, TypeVar, Var
from relaytext.ir.attrs import NO_ATTRS, as_written
from relaytext.ir.declare import settle
from relaytext.ir.limits import MAX_BLOCKS
from relaytext.ir.spelling import Text
from relaytext.syntax.grammar.lexer import Fault, is_comment
from relaytext.syntax.grammar.literals import REBOUND, without_sigil
from relaytext.syntax.parse.comments import CommentCollector, respell
from relaytext.syntax.parse.metadata import Table
from relaytext.syntax.parse.scopes import Hidden, Scopes, key_of
from relaytext.syntax.parse.temps import Temps
from relaytext.syntax.parse.values import Attr, ValueBuilder
from relaytext.target import VirtualDevice
from relaytext.target.device import UNCONSTRAINED
from relaytext.wording import clip

#: A let's variable, its value, the number of its token and the name that it hid. A temp leaves None.
Statement = tuple[Var, Expr, int, Hidden] | None
#: The same before the value is read, and whether that value is another let without brackets.
LetHead = tuple[Var, int, Hidden, bool]


class FunctionHead(NamedTuple):
    type_params: tuple[TypeVar, ...] | None
    params: list[Var]
    ret_type: Type | None
    attrs: Attrs
    device: VirtualDevice
    hidden: Hidden


class StatementBuilder(ValueBuilder):
    def __init__(self, source: Text, table: Table, comments: CommentCollector | None) -> None:
        super().__init__(source, table)
        self.comments = comments
        self.scopes, self.temps = Scopes(), Temps()
        self.declared_free: dict[str, Var] = {}
        #: The tokens where the latest block or let started, and where the latest block ended.
        self.block_start = self.block_end = 0
        #: Each definition's function by its first parameter, with the token that ends it.
        self.definitions: dict[Var, tuple[Function, int]] = {}
        self._visible = self.scopes.visible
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
        var = Var.make(name, type_, UNCONSTRAINED, self.source, at)
        if placed is not None:
            settle(var, "virtual_device", placed[0])
            respell(var, angled=placed[1])
        if comment is not None:
            self.annotated(var, comment)
        scopes = self.scopes
        if key in scopes.promised:
            return scopes.become(scopes.promised.pop(key), var)
        scopes.latest[key] = var
        return var

    def void_binder(self, at: int, placed: tuple[VirtualDevice, bool] | None, comment: int | None) -> Var:
        return self.binder(at, placed, self.void_type(), comment)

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
        return self._visible.get(self.tokens[at]) or self._resolve(at)

    def _resolve(self, at: int) -> Expr:
        """A name in quotes, a free variable, or fields of a variable: ``%pair.1``."""
        token = self.tokens[at]
        if token.endswith(REBOUND):
            raise Fault(f"only a binder can be marked {REBOUND}", at)
        name = without_sigil(token)
        end = len(name)
        fields: list[str] = []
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
        token, temps = self.tokens[at], self.temps
        temps.waiting.pop(token, None)
        return temps.nodes.get(token) or temps.look_up(token, at)

    def variable_value(self, at: int) -> Expr:
        is_temp = self.tokens[at][1].isdigit()
        node = self.temp(at) if is_temp else self.local(at)
        if is_temp and not self.temps.is_settled:
            raise Fault(f"{clip(self.tokens[at])} is not defined here", at)
        return node

    # Statements

    def label(self, at: int, value: Expr, end: int) -> None:
        self.temps.define(self.tokens[at], at, value, self.block_start)
        if self.comments and not value.is_atom:
            self.comments.statement(at, end, value.at)

    def free_var(self, at: int, var: Var, end: int | None) -> None:
        key = key_of(var.name_hint)
        if key in self.scopes.early and self.scopes.early[key].at < self.block_start:
            var = self.scopes.become(self.scopes.early.pop(key).var, var)  # as with a temp that is used early
        if self.declared_free.setdefault(key, var) is not var or self._visible.get(key, var) is not var:
            raise Fault(f"%{clip(var.name_hint)} is already defined", at + 1)
        self.scopes.free[key] = var
        if self.comments:
            self.comments.statement(at, end or at + 1, var.at)

    def let_head(self, at: int, var: Var, equals: int) -> LetHead:
        self.block_start = at
        if self.scopes.early:
            var = self.scopes.adopt(var)
        # `let %a = %a + 1` means the old %a, but a function may call itself.
        hides = self.scopes.find(key_of(var.name_hint)) is not None
        sees_itself = not hides or self.next_token(equals) == "fn"
        if nests := self.tokens[equals + 1] == "let":
            self.deepen(equals + 1)
        return var, at, self.scopes.bind((var,)) if sees_itself else [], nests

    def let(self, head: LetHead, value: Expr, end: int) -> Statement:
        var, at, hidden, nests = head
        if nests:
            self._depth -= 1
        if self.temps.is_settled:
            self.scopes.confirm(var, value)
        if self.comments:
            self.comments.statement(at, end, at)
        return var, value, at, hidden or self.scopes.bind((var,))

    def first_let(self, head: LetHead, value: Expr, end: int) -> list[Statement]:
        return [self.let(head, value, end)]

    def sequence(self, value: Expr, end: int) -> Statement:
        return Var("", source=self.source, at=end), value, end, []

    def fold(self, statements: list[Statement], body: Expr) -> Expr:
        for var, value, at, hidden in filter(None, reversed(statements)):
            body = Let.make(var, value, body, self.source, at)
            self.scopes.unbind(hidden)
        return body

    def open_block(self, at: int) -> int:
        self.deepen(at)
        self.block_start = at
        return at

    def deepen(self, at: int, levels: int = 1) -> None:
        self._depth += levels
        if self._depth > MAX_BLOCKS:
            raise Fault(f"blocks are nested more than {MAX_BLOCKS} deep", at)

    def block(self, start: int, body: Expr, end: int) -> Expr:
        self._depth -= 1
        self.block_end = end
        if self.comments:
            self.comments.block(start, end, body)
        return body

    def group(self, start: int, inner: Expr, end: int) -> Expr:
        if self.comments and isinstance(inner, Let):
            self.comments.block(start, end, inner)
        return inner

    def next_token(self, at: int) -> str:
        """The token after this one, comments aside."""
        at += 1
        while is_comment(self.tokens[at]) and self.tokens[at + 1]:
            at += 1
        return self.tokens[at]

    # Functions

    def signature(self, type_params: Any, start: int, params: Any, end: int, ret_type: Any) -> FunctionHead:
        return self._head(type_params, start, params or [], end, ret_type, NO_ATTRS, UNCONSTRAINED)

    def _head(self, type_params: Any, start: int, params: list[Var], end: int, *rest: Any) -> FunctionHead:
        if self.comments:
            self.comments.arms(start, end, [self.comments.arm(param.at) for param in params])
        return FunctionHead(type_params, params, *rest, hidden=self.bind_together(params))  # type: ignore[misc]

    def signature_with_attrs(
        self, type_params: Any, start: int, params: Any, parts: list[Attr], ret_type: Any
    ) -> FunctionHead:
        attrs, device = self.attrs(parts), UNCONSTRAINED
        if "virtual_device" in as_written(attrs):
            at = next(
                p[-1]
                for p in parts
                if (p[0] == "virtual_device" if len(p) == 3 else "virtual_device" in p[0])
            )
            device = self.as_device(as_written(attrs)["virtual_device"], at)
            attrs = Attrs({key: value for key, value in as_written(attrs).items() if key != "virtual_device"})
        return self._head(type_params, start, params or [], parts[0][-1], ret_type, attrs, device)

    def bind_together(self, variables: Sequence[Var]) -> Hidden:
        hidden = self.scopes.bind(variables)
        if len(dict(hidden)) < len(hidden):
            first: dict[str, Var] = {}
            for var in variables:
                if first.setdefault(var.name_hint, var) is not var:
                    raise Fault(f"%{clip(var.name_hint)} is bound twice in one list", var.at)
        return hidden

    def function(self, at: int, signature: FunctionHead, body: Expr) -> Function:
        type_params, params, ret_type, attrs, device, hidden = signature
        self.scopes.unbind(hidden)
        self.close_type_params(type_params)
        if params and params[0] in self.definitions:
            body = self._unless_repeated(body, params)
        return Function(params, body, ret_type, type_params or (), attrs, device, source=self.source, at=at)

    def _unless_repeated(self, body: Expr, params: list[Var]) -> Expr:
        """TVM prints the body of a function that it has printed before word for word, temps and all."""
        earlier, end = self.definitions[params[0]]
        if list(earlier.params) != params or not isinstance(body, (Let, If, Match, Function)):
            return body
        if self.tokens[earlier.body.at : end] != self.tokens[body.at : self.block_end]:
            return body
        self.temps.restore(body.at)
        return earlier.body
