"""Programs as data: nodes, types and modules, and how to walk and compare them."""

from relaytext.ir.attrs import Attrs
from relaytext.ir.dtypes import FloatImm, IntImm
from relaytext.ir.equality import structural_equal, structural_hash
from relaytext.ir.expr import (
    Call,
    Function,
    If,
    Let,
    Match,
    PrimFunc,
    RefCreate,
    RefRead,
    RefWrite,
    Tuple,
    TupleGetItem,
    device_copy,
    on_device,
)
from relaytext.ir.graph import Graph as Graph
from relaytext.ir.graph import bound_vars, free_vars, users, walk
from relaytext.ir.module import Module, TypeData
from relaytext.ir.node import Constant, Constructor, Expr, GlobalVar, Op, OpaqueExpr, Var, const, type_of
from relaytext.ir.opaque import MetaRef, Opaque
from relaytext.ir.patterns import (
    Clause,
    Pattern,
    PatternConstructor,
    PatternTuple,
    PatternVar,
    PatternWildcard,
)
from relaytext.ir.rebuilding import rebuild as rebuild
from relaytext.ir.rebuilding import replacements as replacements
from relaytext.ir.spelling import Span
from relaytext.ir.tensor import Tensor
from relaytext.ir.types import AnyDim as Any
from relaytext.ir.types import (
    FuncType,
    GlobalTypeVar,
    OpaqueType,
    RefType,
    TensorType,
    TupleType,
    Type,
    TypeCall,
    TypeVar,
)

__all__ = [
    "Any", "Attrs", "Call", "Clause", "Constant", "Constructor", "Expr", "FloatImm", "FuncType", "Function",
    "GlobalTypeVar", "GlobalVar", "If", "IntImm", "Let", "Match", "MetaRef", "Module", "Op", "Opaque",
    "OpaqueExpr", "OpaqueType", "Pattern", "PatternConstructor", "PatternTuple", "PatternVar",
    "PatternWildcard", "PrimFunc", "RefCreate", "RefRead", "RefType", "RefWrite", "Span", "Tensor",
    "TensorType", "Tuple", "TupleGetItem", "TupleType", "Type", "TypeCall", "TypeData", "TypeVar", "Var",
    "bound_vars", "const", "device_copy", "free_vars", "on_device", "structural_equal", "structural_hash",
    "type_of", "users", "walk",
]  # fmt: skip
