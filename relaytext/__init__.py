"""Read and write the text form of Relay, Apache TVM's graph IR, without TVM.

>>> import relaytext
>>> relaytext.print(relaytext.parse("fn(%x){%x+1}")).splitlines()
['fn (%x) {', '  add(%x, 1)', '}']
"""

import typing
from importlib import import_module

__version__ = "0.3.0"

# A name's module is imported on first use, which keeps `import relaytext` and the pytest plugin cheap.
# The names of relaytext.ir are public too, and it lists them itself.
_NAMES = {
    "errors": "ParseError RelayTextError",
    "target": (
        "CompilationConfig Target TargetKind VirtualDevice register_target_kind register_uma_target "
        "targets_by_device_type"
    ),
    "syntax.parse.reader": "parse parse_expr",
    "syntax.print.writer": "print",
    "files.loading": "load",
    "files.programs": "save",
    "files.params": "load_params save_params",
    "transform.params": "split_params",
    "syntax.json.exchange": "from_tvm load_json save_json to_tvm",
    "files.logs": "read_log",
    "analysis": "check check_devices functions_by_target placement vm_param_devices",
    "analysis.types": "TypeCheckError infer_types",
    "op": "op",
    "op.registry": "register_op",
    "transform": "Bind ExprBinder lambda_lift plan_devices rebuild rewrite substitute_bound_vars",
    "transform.patterns": "DFPattern Found",
    "transform.extracting": "extract",
    "transform.inlining": "inline",
    "transform.folding": "fold_constants",
    "transform.eliminating": "eliminate_common_subexpr eliminate_dead_code",
    "transform.simplifying": "simplify",
    "transform.regions": "partition_graph",
    "evaluation.machine": "evaluate",
    "evaluation.values": "ConstructorValue EvaluationError",
    "evaluation.inputs": "random_inputs",
    "export.model": "ExportError to_onnx",
    "report.compare": "Comparison assert_same_values compare",
    "report.stats": "stats",
    "report.diff": "assert_structural_equal diff",
}
_HOMES = {name: module for module, names in _NAMES.items() for name in names.split()}
#: The manual names a few things within these.
_PACKAGES = ("analysis", "report", "testing", "transform")

if typing.TYPE_CHECKING:
    from relaytext import op as op
    from relaytext.analysis import *  # noqa: F403
    from relaytext.analysis.types import TypeCheckError as TypeCheckError
    from relaytext.analysis.types import infer_types as infer_types
    from relaytext.errors import ParseError as ParseError
    from relaytext.errors import RelayTextError as RelayTextError
    from relaytext.evaluation.inputs import random_inputs as random_inputs
    from relaytext.evaluation.machine import evaluate as evaluate
    from relaytext.evaluation.values import ConstructorValue as ConstructorValue
    from relaytext.evaluation.values import EvaluationError as EvaluationError
    from relaytext.export.model import ExportError as ExportError
    from relaytext.export.model import to_onnx as to_onnx
    from relaytext.files.loading import load as load
    from relaytext.files.logs import read_log as read_log
    from relaytext.files.params import load_params as load_params
    from relaytext.files.params import save_params as save_params
    from relaytext.files.programs import save as save
    from relaytext.ir import *  # noqa: F403
    from relaytext.op.registry import register_op as register_op
    from relaytext.report.compare import Comparison as Comparison
    from relaytext.report.compare import assert_same_values as assert_same_values
    from relaytext.report.compare import compare as compare
    from relaytext.report.diff import assert_structural_equal as assert_structural_equal
    from relaytext.report.diff import diff as diff
    from relaytext.report.stats import stats as stats
    from relaytext.syntax.json.exchange import from_tvm as from_tvm
    from relaytext.syntax.json.exchange import load_json as load_json
    from relaytext.syntax.json.exchange import save_json as save_json
    from relaytext.syntax.json.exchange import to_tvm as to_tvm
    from relaytext.syntax.parse.reader import parse as parse
    from relaytext.syntax.parse.reader import parse_expr as parse_expr
    from relaytext.syntax.print.writer import print as print
    from relaytext.target import *  # noqa: F403
    from relaytext.transform import *  # noqa: F403
    from relaytext.transform.eliminating import eliminate_common_subexpr as eliminate_common_subexpr
    from relaytext.transform.eliminating import eliminate_dead_code as eliminate_dead_code
    from relaytext.transform.extracting import extract as extract
    from relaytext.transform.folding import fold_constants as fold_constants
    from relaytext.transform.inlining import inline as inline
    from relaytext.transform.params import split_params as split_params
    from relaytext.transform.patterns import DFPattern as DFPattern
    from relaytext.transform.patterns import Found as Found
    from relaytext.transform.regions import partition_graph as partition_graph
    from relaytext.transform.simplifying import simplify as simplify
else:

    def __getattr__(name: str) -> object:
        if name == "__all__":  # `from relaytext import *` must not hide the builtin
            return [each for each in __dir__() if each != "print"]
        if name in _PACKAGES:
            return import_module(f"relaytext.{name}")
        if name not in _HOMES and (name.startswith("_") or name not in __dir__()):
            raise AttributeError(f"module 'relaytext' has no attribute {name!r}")
        home = import_module(f"relaytext.{_HOMES.get(name, 'ir')}")
        value = globals()[name] = home if name == "op" else getattr(home, name)
        return value

    def __dir__() -> list[str]:
        return sorted([*_HOMES, *import_module("relaytext.ir").__all__])
