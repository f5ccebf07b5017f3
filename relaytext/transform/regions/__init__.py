"""Gathering what an external compiler supports into regions, each a global function."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterable, Sequence
from itertools import count
from typing import Any

from relaytext.analysis.devices.annotations import is_external, is_grouping
from relaytext.analysis.problems import named, require_module
from relaytext.analysis.types import infer_types
from relaytext.collector import call_back, pauses_collector
from relaytext.errors import RelayTypeError, RelayValueError
from relaytext.ir import Attrs, Call, Expr, Function, GlobalVar, Let, Module, Op, TupleGetItem, Var, walk
from relaytext.ir.attrs import DEVICE_OPERATORS
from relaytext.ir.order import post_order
from relaytext.ir.rebuilding import copies_of, replacements
from relaytext.op.registry import find_op, op_names
from relaytext.transform.comments import with_comments
from relaytext.transform.cutting import Cutter, function_from, type_params_of
from relaytext.transform.eliminating import without_emptied_lets
from relaytext.transform.regions.blocks import CodeBlock, CodeBlocks
from relaytext.transform.regions.levels import Levels, Offload
from relaytext.wording import clip, near_miss

__all__ = ["partition_graph"]

Supported = Collection[str] | Callable[[Call], object]

_COMPILER = re.compile(r"[A-Za-z_][\w.-]*", re.ASCII)


@pauses_collector
def partition_graph(mod: Module, compiler: str, supported: Supported = ()) -> Module:
    """Put the calls that a compiler supports into as few regions as will do, each a global function.

    ``supported`` has names of operators, or is a function of a typed call. The calls of composites whose
    names begin with the compiler's and a dot always count.

    >>> from relaytext import parse
    >>> mod = parse("def @main(%x: float32) { tanh(abs(%x) + 1f) }")
    >>> print(partition_graph(mod, "npu", ["abs", "add"])["main"])
    fn (%x: float32) {
      %0 = @tvmgen_default_npu_main_0(%x);
      tanh(%0)
    }
    """
    if isinstance(mod, Expr):
        mod = Module.from_expr(mod)
    require_module(mod)
    if not isinstance(compiler, str) or not _COMPILER.fullmatch(compiler):
        raise RelayValueError(f"the name of a compiler is a word such as npu, not {clip(repr(compiler))}")
    cutter = Cutter(mod)
    blocks = CodeBlocks(cutter.graph)
    open_blocks = [block for block in blocks.all if not any(map(_is_closed, block.functions))]
    calls = [node for block in open_blocks for node in block.nodes if type(node) is Call]
    chosen = _supported_calls(cutter, calls, compiler, supported)
    outliner = _Outliner(mod, cutter, blocks, compiler)
    for block in open_blocks:
        if not chosen.isdisjoint(block.nodes):
            outliner.outline(block, Levels(cutter, blocks, block, chosen).regions())
    return outliner.module() if chosen else mod


def _is_closed(function: Function) -> bool:
    return is_grouping(function) or is_external(function)


def _supported_calls(cutter: Cutter, calls: list[Call], compiler: str, supported: Supported) -> set[Expr]:
    takes = _test_of(cutter, supported)

    def is_supported(call: Call) -> bool:
        if call.op_name:
            return call.op_name not in DEVICE_OPERATORS and takes(call)
        function = cutter.graph.callee_of(call)
        name = function.attrs.get("Composite") if function else None
        is_ours = isinstance(name, str) and name.startswith(f"{compiler}.")
        return is_ours and cutter.closed_function_of(call.op) is not None

    return {call for call in calls if is_supported(call) and not cutter.effects.acts(call)}


def _test_of(cutter: Cutter, supported: Any) -> Callable[[Call], bool]:
    if callable(supported):
        typed = dict(zip(cutter.graph.order, walk(infer_types(cutter.program)), strict=True))
        return lambda call: _asked(supported, typed[call])
    names = None if isinstance(supported, str) or not isinstance(supported, Iterable) else list(supported)
    if names is None or not all(isinstance(name, str) for name in names):
        example = 'a list of names such as ["add", "nn.relu"], or a function of a call'
        raise RelayTypeError(f"supported is {example}, not {clip(repr(supported))}")
    present = {node.name for node in cutter.graph.order if type(node) is Op}
    for name in names:
        # A fork's operator need not be registered, so only what looks like a slip of the hand is refused.
        if name not in present and not find_op(name) and (offer := near_miss(name, op_names())):
            namespace = name.rpartition(".")[0]
            if not namespace or any(known.startswith(f"{namespace}.") for known in op_names()):
                raise RelayValueError(f"there is no operator {clip(name)}{offer}")
    wanted = set(names)
    return lambda call: call.op_name in wanted


def _asked(supported: Callable[[Call], object], call: Any) -> bool:
    try:
        return bool(call_back(supported, call))
    except AttributeError as error:
        if all(each.checked_type for each in (call, *call.args)):
            raise
        hint = "annotate the inputs, or register the operators that are not TVM's"
        raise call.error(
            f"supported needs the types of {named(call)}, which are not known; {hint}"
        ) from error


class _Outliner:
    """Makes a function of each region, and puts a call of it in the region's place."""

    def __init__(self, mod: Module, cutter: Cutter, blocks: CodeBlocks, compiler: str) -> None:
        self._mod, self._cutter, self._blocks, self._compiler = mod, cutter, blocks, compiler
        self._names: dict[Expr, str] = {function: name for name, function in mod.functions.items()}
        self._numbers = count()
        functions = [node for node in cutter.graph.order if type(node) is Function]
        #: The names that are taken. A region that TVM has put back in its caller keeps its symbol.
        self._taken = {*mod.functions, *[function.attrs.get("global_symbol") for function in functions]}
        self._functions: dict[str, Function] = {}
        #: What takes the place of each output and each chain of lets. It holds nodes that may yet change.
        self._redirects: dict[Expr, Expr] = {}
        #: The copy of each node that is now in a region.
        self._moved: dict[Expr, Expr] = {}
        #: The variables whose constants and composites were taken into regions.
        self._emptied: list[Expr] = []

    def outline(self, block: CodeBlock, regions: Sequence[Offload]) -> None:
        around = block.functions
        caller = self._names.get(around[-1], "main") if around else "main"
        for region in regions:
            call = self._call_of(region, caller)
            for index, node in enumerate(region.outputs):
                value = call if len(region.outputs) == 1 else TupleGetItem(call, index)
                self._redirects[node] = value.replace(
                    checked_type=node.checked_type, source=node.source, at=node.at
                )
        if block.lets:
            self._redirects[block.lets[0]] = self._chain(block, regions)

    def _call_of(self, region: Offload, caller: str) -> Call:
        cutter = self._cutter
        name, number = self._new_name(caller)
        given: dict[Expr, Expr] = {}
        held: dict[Expr, Expr] = {}
        params: dict[Expr, Var] = {}
        for node in region.inputs:
            if node.by_value:
                continue
            if value := cutter.constant_of(node) or cutter.closed_function_of(node):
                held[node] = value
                self._emptied.append(node)
            else:
                stem = f"{self._compiler}_{number}_i{len(params)}"
                given[node] = params[node] = cutter.parameter(stem, node, cutter.planned_device_of(node))
        redirects = {node: value for node, value in (held | region.aliases).items() if value is not node}
        order = post_order(region.nodes, lambda n: (redirects[n],) if n in redirects else n.children(), given)
        copies = copies_of(order, given, redirects=redirects)
        self._moved.update((node, copies[node]) for node in region.nodes)

        body = cutter.gathered(region.outputs, copies.__getitem__)
        attrs = Attrs({"Compiler": self._compiler, "Primitive": 1, "Inline": 1, "global_symbol": name})
        ret_type, device = cutter.type_of_results(region.outputs), cutter.planned_device_of(region.outputs[0])
        generic = type_params_of(param.type_annotation for param in params.values())
        function = function_from(list(params.values()), body, ret_type, device, attrs, generic)
        self._functions[name] = function
        return Call(
            GlobalVar(name, checked_type=function.checked_type), list(params), checked_type=body.checked_type
        )

    def _new_name(self, caller: str) -> tuple[str, int]:
        """TVM's name for the next region. It becomes a symbol in C."""
        stem = re.sub(r"\W", "_", f"tvmgen_default_{self._compiler}_{caller}", flags=re.ASCII)
        return next((f"{stem}_{n}", n) for n in self._numbers if f"{stem}_{n}" not in self._taken)

    def _chain(self, block: CodeBlock, regions: Sequence[Offload]) -> Expr:
        """A block's lets, each after all that its value now needs. Those that lie within a region go."""
        blocks = self._blocks

        def needs(node: Expr) -> Sequence[Expr]:
            if node in self._redirects:
                return (self._redirects[node],)
            return blocks.inputs(node) if blocks.block_of.get(node, block) is block else ()

        hidden = {var for region in regions for var in region.hidden}
        result = block.lets[-1].body
        lets: dict[Expr, Let] = {let.var: let for let in block.lets}
        order = post_order([*[var for var in lets if var not in hidden], result], needs)
        for let in [lets[var] for var in reversed(order) if var in lets]:
            result = let.remade((let.var, let.value, result), let.checked_type)
        return result

    def module(self) -> Module:
        mod, graph = self._mod, self._cutter.graph
        done: dict[Expr, Any] = replacements(graph.roots, redirects=self._redirects, keeps_types=True)
        functions = {name: done.get(function, function) for name, function in mod.functions.items()}
        result = with_comments(graph, mod.after_pass(functions | self._functions), done | self._moved)
        return without_emptied_lets(result, graph, self._emptied)
