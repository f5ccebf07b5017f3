"""Programs as data: nodes, types and modules, and how to walk and compare them."""

# ruff: noqa: F403
from typing import TYPE_CHECKING

from relaytext.ir import (
    attrs,
    dtypes,
    equality,
    expr,
    graph,
    module,
    node,
    opaque,
    patterns,
    spelling,
    tensor,
    types,
)
from relaytext.ir.attrs import *
from relaytext.ir.dtypes import *
from relaytext.ir.equality import *
from relaytext.ir.expr import *
from relaytext.ir.graph import *
from relaytext.ir.graph import Graph as Graph
from relaytext.ir.module import *
from relaytext.ir.node import *
from relaytext.ir.opaque import *
from relaytext.ir.patterns import *
from relaytext.ir.rebuilding import remake as remake
from relaytext.ir.rebuilding import replacements as replacements
from relaytext.ir.spelling import *
from relaytext.ir.tensor import *
from relaytext.ir.types import *

Any = types.AnyDim

if not TYPE_CHECKING:  # a name is public once its own file lists it
    _FILES = attrs, dtypes, equality, expr, graph, module, node, opaque, patterns, spelling, tensor, types
    __all__ = ["Any", *(name for file in _FILES for name in file.__all__)]
