"""The calls of ``op/calls.txt`` as programs, for the tests with TVM and those without."""

import re

import pytest
from support import ROOT

DTYPES = {"f": "float32", "i": "int32", "l": "int64", "b": "int8", "u": "uint8", "h": "float16", "z": "bool"}


def spelled(brief):
    return re.sub(
        r"\b([filbuhz])\[([\d?,]*)\]", lambda found: f"Tensor[({found[2]}), {DTYPES[found[1]]}]", brief
    )


def calls():
    for line in (ROOT / "tests/op/calls.txt").read_text("utf-8").splitlines():
        if line and not line.startswith("#"):
            args, call, result = line.removesuffix(" *").split(" | ")
            name, _, attrs = call.partition(" ")
            params = ", ".join(f"%x{at}: {spelled(arg)}" for at, arg in enumerate(args.split()))
            operands = ", ".join(filter(None, [*(f"%x{at}" for at in range(len(args.split()))), attrs]))
            text = f'#[version = "0.0.5"]\ndef @main({params}) {{ {name}({operands}) }}'
            yield pytest.param(text, result, line.endswith("*"), id=name)


every_call = pytest.mark.parametrize(("text", "result", "tvm_is_wrong"), list(calls()))
