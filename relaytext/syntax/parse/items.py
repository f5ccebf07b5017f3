"""Builds a file: its header, directives, functions and data types."""

from __future__ import annotations

import re
import typing
from types import MappingProxyType
from typing import Any, cast

from relaytext.errors import CUT_SHORT
from relaytext.ir import (
    Attrs,
    Constructor,
    Expr,
    Function,
    GlobalTypeVar,
    MetaRef,
    Module,
    Op,
    Opaque,
    PrimFunc,
    Type,
    TypeData,
    TypeVar,
    walk,
)
from relaytext.ir.attrs import NO_ATTRS, Meta, Verbatim
from relaytext.ir.declare import settle
from relaytext.ir.node import tir_lines
from relaytext.ir.spelling import Text
from relaytext.syntax.grammar.lexer import Fault
from relaytext.syntax.grammar.literals import read_word, without_sigil
from relaytext.syntax.parse.comments import CommentCollector
from relaytext.syntax.parse.expressions import ExpressionBuilder
from relaytext.syntax.parse.messages import DefinedTwice
from relaytext.syntax.parse.metadata import Table, is_record
from relaytext.syntax.parse.statements import FunctionHead
from relaytext.syntax.parse.values import Attr
from relaytext.wording import clip

_VERSIONS = ("0.0.2", "0.0.3", "0.0.4", "0.0.5")

E = typing.TypeVar("E", bound=Expr)
TypeHead = tuple[int, int, tuple[TypeVar, ...] | None]


class FileBuilder(ExpressionBuilder):
    def __init__(self, source: Text, table: Table, comments: CommentCollector | None) -> None:
        super().__init__(source, table, comments)
        self._functions: dict[str, Function | PrimFunc] = {}
        self._types: dict[str, TypeData] = {}
        self._attrs: Attrs | None = None
        self._body_start = -1
        self.header_text = ""
        #: The free variables that nothing uses, as ``(token, name)``.
        self.unused: list[tuple[int, str]] = []

    def header(self, at: int) -> None:
        token = self.tokens[at]
        version = token[1:] if token[0] == "v" else token.split('"')[1]
        if version not in _VERSIONS:
            reason = "has no semicolons and " if version == "0.0.1" else ""
            raise Fault(f"text of version v{clip(version)} {reason}cannot be read; v0.0.4 and 0.0.5 can", at)
        self.header_text = token if token[0] == "v" else f'#[version = "{version}"]'
        self._body_start = at

    def declare_device(self, at: int, value: Any) -> None:
        name = read_word(self.tokens[at])
        if name in self.devices or name in ("None", "nullptr"):
            raise Fault(f"the name {clip(name)} is already taken", at)
        self.devices[name] = self.as_device(value, at + 2)

    def module_attrs(self, parts: list[Attr] | None) -> None:
        if self._attrs is not None:
            raise Fault("a module takes one #[attrs(...)]", parts[0][-1] if parts else 0)
        self._attrs = self.attrs(parts or [])

    def definition(self, start: int, at: int, signature: FunctionHead, body: Expr) -> None:
        function = self._finished(self.function(at, signature, body))
        if not self.table.has_given_nodes:
            settle(function, "_texts", frozenset([self.source]))  # which saves the module a walk
        self._define(at, function)
        if self.tokens[at][-1] == ">":
            self._refuse_angle_brackets(at, function)
        if function.params:
            self.definitions[function.params[0]] = function, self.block_end
        if self.comments:
            self.comments.statement(start, self.block_end, at)

    def _refuse_angle_brackets(self, at: int, function: Function) -> None:
        """TVM's reference writes ``@f<a>``, which would be read as a name and a free type variable."""
        name, _, param = self.tokens[at][:-1].partition("<")
        types = filter(None, [function.ret_type, *(var.type_annotation for var in function.params)])
        if not function.type_params and any(param in type_.free_names for type_ in types):
            message = f"type parameters go in square brackets, as in {clip(name)}[{clip(param)}]"
            raise Fault(message, at, len(name))

    def _define(self, at: int, function: Function | PrimFunc) -> None:
        name = without_sigil(self.tokens[at])
        if earlier := self._functions.get(name):
            line = self.source.location(earlier.at).line
            raise DefinedTwice(f"@{clip(name)} is defined twice; the first is on line {line}", at)
        self._functions[name] = function

    def _finished(self, root: E) -> E:
        self.scopes.finish()
        root = cast(E, self.temps.finish(root))
        for at in self.stray_types:
            token = clip(self.tokens[at])
            if is_record(token):
                raise Fault(f"{token} must be a call's last argument", at)
            lacks_sigil = token.isidentifier() and f"%{token}" in self.scopes.latest
            offer = f"; did you mean %{token}?" if lacks_sigil else ""
            raise Fault(f"{token} is not an expression{offer}", at)
        if self.declared_free:
            unused = set(self.declared_free.values()).difference(walk(root))
            self.unused += [(var.at, repr(var)) for var in unused]
            self.declared_free.clear()
        return root

    def primfn(self, at: int, body: int) -> None:
        token = self.tokens[body]
        node: Any
        if token.startswith("meta"):
            node = self.table.read(token)
            node = node.entry if isinstance(node, Meta) else node
            if not isinstance(node, (Opaque, MetaRef)):
                raise Fault(f"{token} is not a TIR function", body)
        elif closing := re.search(r"\n([^\S\n]*)\}\Z", token[-1000:]):
            node = token.replace("\n" + closing[1], "\n").replace("\xa0", " ")
            if re.match(r"[^\n]*(?:[ \t]\n|\n[ \t]*\n)", node):  # no printer did this, so it is from a paste
                node = "\n".join(filter(None, map(str.rstrip, node.split("\n"))))
        else:
            raise Fault(f"{CUT_SHORT}: this primfn has no closing brace on a line of its own", body)
        self._define(at, PrimFunc(node, source=self.source, at=at))
        if self.comments:
            self.comments.statement(at, body, at)

    def type_head(self, extern: int | None, keyword: int, at: int, params: Any) -> TypeHead:
        if read_word(self.tokens[at]) in self._types:
            raise Fault(f"the type {clip(self.tokens[at])} is defined twice", at)
        return keyword if extern is None else extern, at, params

    def constructor(self, at: int, inputs: list[Type | None] | None) -> Constructor:
        token = self.tokens[at]
        name = read_word(token)
        if name in self.constructors:
            raise Fault(f"the constructor {clip(name)} is defined twice", at)
        if isinstance(earlier := self.named.pop(token, None), Op):
            raise Fault(f"the constructor {clip(name)} is used above its type; move the type up", earlier.at)
        node = self.constructors[name] = Constructor(
            name, self.spelled_out(inputs), source=self.source, at=at
        )
        self.constructor_scopes[name] = self.type_scopes[-1:]
        if earlier is not None:
            settle(earlier, "inputs", node.inputs)
        return node

    def data_type(self, head: TypeHead, brace: int | None, constructors: Any, end: int | None) -> None:
        start, at, params = head
        self.close_type_params(params)
        header = GlobalTypeVar(read_word(self.tokens[at]))
        self._types[header.name_hint] = TypeData(
            header, params or (), constructors or (), source=self.source, at=at
        )
        if self.comments:
            self.comments.statement(start, end or at, at)
            self.comments.arms(brace or at, end or at, [self.comments.arm(c.at) for c in constructors or ()])

    def debug_attrs(self, at: int) -> None:
        """A debug build lists the module's attributes in a form that says too little to interpret."""
        token = self.tokens[at].replace("\xa0", " ")
        _, *parts = re.split(r"\n[^\S\n]*'([^'\n]*)' = ", token[:-1])
        values = [Verbatim("\n".join(tir_lines(text))) for text in parts[1::2]]
        written = [(key, value, at) for key, value in zip(parts[::2], values, strict=True)]
        self._attrs = self.attrs([(self._attrs or NO_ATTRS, at), *written])

    def file(self, *_: Any) -> Module:
        if not (self.header_text or self._functions or self._types or self._attrs):
            raise Fault("the text holds no program", len(self.tokens) - 1)
        items = MappingProxyType(self._functions), MappingProxyType(self._types)  # checked as they were read
        return Module.make(*items, self._attrs or NO_ATTRS, self.source)

    def lone(self, _header: None, _directives: Any, body: Expr, *_: Any) -> Expr:
        if self._attrs is not None:
            raise Fault("#[attrs(...)] belongs to a module, but this text is one expression", body.at)
        body = self._finished(body)
        if self.comments:
            self.comments.block(self._body_start, len(self.tokens) - 1, body)
        return body
