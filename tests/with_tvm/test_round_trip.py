"""Programs go to TVM as text and as objects, through a pass, and come back."""

import os

import pytest
from hypothesis import given, settings
from support import CORPUS, every_text

import relaytext as rt
from relaytext.testing import strategies

EXAMPLES = int(os.environ.get("RELAYTEXT_TVM_EXAMPLES", "50"))
#: The texts that TVM refuses for what they say, however they are printed.
FOREIGN = {"device-of-unknown-kind"}
ILL_TYPED = {"constructor-as-value", "let-used-above-its-binder", "name-or-projection"}


def untyped(module):
    """Without the annotations that TVM's type inference adds."""

    def rule(node):
        if isinstance(node, rt.Var):
            return node.replace(type_annotation=None)
        return node.replace(ret_type=None) if isinstance(node, rt.Function) else node

    return rt.rewrite(module, rule)


def assert_survives(tvm, module):
    theirs = rt.to_tvm(module)
    rt.assert_structural_equal(rt.from_tvm(theirs), module)
    typed = tvm.relay.transform.InferType()(theirs)
    rt.assert_structural_equal(untyped(rt.from_tvm(typed)), untyped(module))
    try:
        text = rt.print(module, style="tvm")
    except rt.RelayTextError:  # TVM's parser has no syntax for a part of it
        text = None
    if text is not None:
        rt.assert_structural_equal(rt.from_tvm(tvm.relay.parse(text)), rt.from_tvm(typed))
    changed = tvm.relay.transform.EliminateCommonSubexpr()(typed)
    tvm.ir.assert_structural_equal(rt.to_tvm(rt.from_tvm(changed)), changed)


@settings(max_examples=EXAMPLES)
@given(strategies.modules(well_typed=True))
def test_generated_programs(tvm, module):
    assert_survives(tvm, module)


@pytest.mark.parametrize("path", sorted(CORPUS.glob("networks/*.relay")), ids=lambda path: path.stem)
def test_networks(tvm, path):
    try:
        rt.save_json(module := rt.load(path))
    except rt.RelayTextError as error:
        pytest.skip(str(error))
    assert_survives(tvm, module)


@every_text
def test_the_corpus_as_objects(tvm, path):
    if path.stem in FOREIGN:
        pytest.skip("TVM does not have its target kind")
    try:
        rt.save_json(module := rt.load(path))
    except rt.RelayTextError as error:  # such as a text without its metadata
        pytest.skip(str(error))
    rt.assert_structural_equal(rt.from_tvm(rt.to_tvm(module)), module)


@every_text
def test_the_corpus_as_text(tvm, path):
    if path.stem in FOREIGN | ILL_TYPED:
        pytest.skip("TVM's parser also checks targets and types")
    try:
        text = rt.print(rt.load(path), style="tvm")
    except rt.RelayTextError as error:
        pytest.skip(str(error))
    module = rt.parse(text)  # which has the names that TVM is given
    read = (
        tvm.relay.parse
        if "def @" in text
        else lambda text: tvm.IRModule.from_expr(tvm.relay.parse_expr(text))
    )
    rt.assert_structural_equal(untyped(rt.from_tvm(read(text))), untyped(module))
