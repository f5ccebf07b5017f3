"""From nodes to text."""

from __future__ import annotations

import re
from typing import Literal, NamedTuple

from relaytext import ir
from relaytext.collector import pauses_collector
from relaytext.errors import RelayTypeError, RelayValueError
from relaytext.ir import Attrs, Expr, Function, Module, PrimFunc
from relaytext.ir.absent import kept_apart
from relaytext.ir.attrs import Verbatim, as_written
from relaytext.ir.spelling import Comments, Meta
from relaytext.syntax.grammar.literals import word
from relaytext.syntax.print.comments import CommentPrinter
from relaytext.syntax.print.layout import Layout
from relaytext.syntax.print.lines import indented
from relaytext.syntax.print.naming import Names, Precautions
from relaytext.syntax.print.numbering import Numbering, Reserved
from relaytext.syntax.print.style import Style
from relaytext.target import VirtualDevice
from relaytext.wording import near_miss

StyleName = Literal["canonical", "tvm"] | None
STYLES: tuple[Literal["canonical", "tvm"], ...] = ("canonical", "tvm")

_LISTABLE = re.compile(r"[-\w.]+")
_HEADER = '#[version = "0.0.5"]'
# TVM's words, with the spaces that end two of the lines: they are part of the format.
_OMITTED = (
    "/* For debugging purposes the metadata section has been omitted.\n"
    " * If you would like to see the full metadata section you can set the \n"
    " * option to `True` when invoking `astext`. \n"
    " */"
)


class Printed(NamedTuple):
    text: str
    #: The names that could not be kept, as ``(node, old name, new name)``; the node is None for a global.
    renamed: list[tuple[Expr | None, str, str]]


def print(node: Module | Expr, *, style: StyleName = None) -> str:
    """The text of a module or an expression.

    By default it is spelled as it was read, in TVM's layout. The ``"canonical"`` style gives the same bytes
    for a program however it was spelled, and ``"tvm"`` gives text that TVM 0.19 can parse.
    """
    return write(node, style).text


@pauses_collector
def write(node: Module | Expr, style: StyleName, keep_comments: bool = False) -> Printed:
    """Like ``print``. The default style always keeps comments."""
    if not isinstance(node, (Module, Expr)):
        raise RelayTypeError(f"expected a module or an expression to print, not {type(node).__name__}")
    if style == "tvm":
        from relaytext.op.assumed import with_assumed_attributes

        node = with_assumed_attributes(node)
    file = _laid_out(node, _style_class(style), keep_comments)
    return Printed("".join([file.code, *file.trailer()]), file.renamed())


def without_metadata(node: Module | Expr) -> str:
    """The text that ``str`` gives."""
    return _laid_out(node, _Readable, keep_comments=True).code


class _Readable(Style):
    """There is no table to look a device up in."""

    def spell_device(self, device: VirtualDevice) -> str:
        return self.spelled_out(device) if isinstance(device.spelling, Meta) else super().spell_device(device)


def _laid_out(node: Module | Expr, kind: type[Style], keep_comments: bool) -> _File:
    if isinstance(node, Expr):
        (node,) = kept_apart([node])
    reserved: Reserved = dict(node.spelling.kept) if kind.as_read else {}
    precautions = Precautions()
    while True:
        file = _File(node, kind, Numbering(reserved), precautions, keep_comments or kind.as_read)
        if file.reads_back():
            return file
        reserved = file.style.table.reserved


def _style_class(style: StyleName) -> type[Style]:
    if style is None:
        return Style
    if style == "canonical":
        from relaytext.syntax.print.canonical import CanonicalStyle

        return CanonicalStyle
    if style == "tvm":
        from relaytext.syntax.print.tvm_style import TvmStyle

        return TvmStyle
    offer = near_miss(str(style), STYLES) or '; the styles are None, "canonical" and "tvm"'
    raise RelayValueError(f"there is no style {style!r}{offer}")


class _File:
    """One try at printing a whole text."""

    def __init__(
        self,
        node: Module | Expr,
        kind: type[Style],
        table: Numbering,
        precautions: Precautions,
        comments: bool,
    ) -> None:
        self._node, self._frame, self._precautions = node, node.spelling.frame, precautions
        self._module = node if isinstance(node, Module) else Module.make()
        self.style = kind(self._module, self._frame, table)
        self.style.shares_across_functions &= not precautions.functions_apart
        self.names = Names(self.style, precautions)
        self._comments = CommentPrinter(is_on=comments)
        self._layout = Layout(self.style, self.names, self._comments, precautions)
        self.code = self._code(self._frame.comments if self._frame and comments else Comments())

    def _code(self, outer: Comments) -> str:
        module, style = self._module, self.style
        lone = self._lone_expression()
        listed = {
            key: v
            for key, v in module.attrs.items()
            if isinstance(v, Verbatim) and _LISTABLE.fullmatch(str(key))
        }
        others = (
            Attrs({k: v for k, v in as_written(module.attrs).items() if k not in listed})
            if listed
            else module.attrs
        )
        attrs = [f"#[attrs({style.function_attrs(others)})]"] if others else []
        if lone is not None:
            body = self._layout.expression(lone)
        else:
            items = [
                self._data_type(module.type_definitions[name]) for name in sorted(module.type_definitions)
            ]
            items += [self._definition(name, module[name]) for name in sorted(module.functions)]
            body = "\n".join(f"{item}\n" for item in items)
            if listed:  # as a debug build lists them
                lines = [
                    f"  '{key}' = {listed[key].text}\n"
                    for key in (listed if style.as_read else sorted(listed))
                ]
                body += f"attributes {{\n{''.join(lines)}}}\n"
        devices = [f"#[device {word(name)} = {text}]" for name, text in style.declarations.items()]
        head = [*filter(None, [self._header(is_empty=not body and not attrs)]), *devices, *attrs]
        body += "".join(f"{comment}\n" if lone is None else f"\n{comment}" for comment in outer.after)
        return "\n".join([*outer.before, *head, body])

    def reads_back(self) -> bool:
        """False if this try was ambiguous. The precautions then say what the next must avoid."""
        layout, precautions = self._layout, self._precautions
        if layout.needs_functions_apart:  # which changes what else is ambiguous
            precautions.functions_apart = True
            return False
        precautions.eager_blocks |= layout.needs_eager_blocks
        return not (self.names.take_precautions() or layout.needs_eager_blocks or self.style.table.clashed)

    def _header(self, is_empty: bool) -> str:
        if self._frame and self.style.as_read:
            return self._frame.header or (_HEADER if is_empty else "")
        wanted = isinstance(self._node, Module) or not self.style.as_read or self.style.table.has_entries
        return _HEADER if wanted else ""

    def _lone_expression(self) -> Expr | None:
        """What to print instead of items: a module that was read as an expression prints as one if it can."""
        module = self._node
        if isinstance(module, Expr):
            return module
        if not (self._frame and self._frame.lone and self.style.as_read):
            return None
        main = module.functions.get("main")
        has_more = len(module.functions) > 1 or module.type_definitions or module.attrs
        if has_more or not isinstance(main, Function):
            return None
        if not main.implicit or isinstance(main.body, Function):
            return main
        extras = (
            main.ret_type or main.type_params or main.attrs or not main.virtual_device.is_fully_unconstrained
        )
        return main if extras or list(main.params) != ir.free_vars(main.body) else main.body

    def _definition(self, name: str, function: Function | PrimFunc) -> str:
        name = self.style.global_name(name)
        if isinstance(function, PrimFunc):
            return self._comments.around(f"{name} = {self.style.primfn(function)}", function)
        return self._comments.around(self._layout.definition(name, function), function)

    def _data_type(self, data: ir.TypeData) -> str:
        style, lines = self.style, []
        head = f"type {style.word(data.header.name_hint)}{style.type_params(data.type_vars)}"
        for constructor in data.constructors:
            fields = f"({style.types(constructor.inputs)})" if constructor.inputs else ""
            lines.append(
                self._comments.around(f"{style.constructor_name(constructor)}{fields},", constructor)
            )
        text = f"{head} {{\n{indented(*lines)}\n}}"
        return self._comments.around(text, data)

    def trailer(self) -> list[str]:
        table, style = self.style.table, self.style
        frame = self._frame if style.as_read else None
        if table.has_entries:
            from relaytext.syntax.print.metadata import metadata_text

            mark = "METADATA:" if frame and frame.header.startswith("v") else "#[metadata]"
            return [
                f"\n{mark}\n",
                *metadata_text(table.entries(), as_read=style.as_read, for_tvm=style.for_tvm),
                "" if style.as_read else "\n",
            ]
        if frame and frame.trailer == "omitted":
            return ["\n", _OMITTED]
        return ["\n"] if style.as_read and (table.reserved or (frame and frame.trailer)) else []

    def renamed(self) -> list[tuple[Expr | None, str, str]]:
        variables = [(var, repr(var), f"%{name}") for var, name in self.names.changed]
        return [*variables, *((None, old, new) for old, new in self.style.renamed.items())]
