"""TVM accepts the well-typed programs of the strategies, and finds the types that they come with."""

import os

import pytest
from hypothesis import given, settings

import relaytext as rt
from relaytext.testing import strategies
from relaytext.testing.strategies.recipes import RECIPES

EXAMPLES = int(os.environ.get("RELAYTEXT_TVM_EXAMPLES", "50"))
PATTERNS = [
    'nn.relu(nn.bias_add(nn.conv2d(%x, %w, groups=4, data_layout="NHWC"), %b))',
    "free_var %w: Tensor[(64, 32, 7, 7), float32]; nn.conv2d(%x, %w)",
    "nn.batch_norm(nn.conv2d_transpose(%x, %w), %gamma, %beta, %mean, %var).0",
    "nn.conv2d(%x, %a) + nn.conv2d(%y, %b)",
    "qnn.requantize(qnn.dense(%x, %w, %a, %b, %c, %d), %e, %f, %g, %h)",
    "concatenate((exp(%a), %b), axis=1)",
    "nn.dense(reshape(%x, newshape=[1, 1000]), %w)",
]


def without_types(module):
    """Only what TVM cannot infer stays: the types of parameters, and of the results of globals."""
    lets = {node.var for node in rt.walk(module) if isinstance(node, rt.Let)}
    results = set(module.functions.values()) - {module["main"]}

    def rule(old, new):
        if old in lets:
            new = new.replace(type_annotation=None)
        elif isinstance(old, rt.Function) and old not in results:
            new = new.replace(ret_type=None)
        return new.replace(checked_type=None) if new.checked_type else new

    return rt.ir.remake(module, rule)


def types_in(module):
    """Those of all nodes but operators and globals, which have none in TVM's JSON. Widths do not count."""
    order = [node for name in sorted(module.functions) for node in rt.walk(module[name])]
    return [
        str(node.checked_type).replace(":int64", "")
        for node in order
        if type(node) not in (rt.Op, rt.GlobalVar)
    ]


def assert_tvm_agrees(tvm, module):
    theirs = rt.from_tvm(tvm.relay.transform.InferType()(rt.to_tvm(without_types(module))))
    assert types_in(theirs) == types_in(module)


@settings(max_examples=2 * EXAMPLES)
@given(strategies.modules(well_typed=True))
def test_tvm_finds_the_same_types(tvm, module):
    assert_tvm_agrees(tvm, module)


@pytest.mark.parametrize(
    "steering",
    [{"ops": [name]} for name in RECIPES] + [{"containing": text} for text in PATTERNS],
    ids=[*RECIPES, *PATTERNS],
)
def test_so_it_does_for_steered_programs(tvm, steering):
    @settings(max_examples=max(EXAMPLES // 25, 5))
    @given(strategies.modules(**steering))
    def test(module):
        assert_tvm_agrees(tvm, module)

    test()
