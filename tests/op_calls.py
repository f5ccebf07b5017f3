"""The calls of ``op/calls.txt`` as programs, for the tests with TVM and those without."""

import re

import numpy
import pytest
from support import ROOT

import relaytext as rt

DTYPES = {
    "h": "float16", "f": "float32", "d": "float64", "b": "int8", "s": "int16", "i": "int32", "l": "int64",
    "u": "uint8", "w": "uint32", "k": "uint64", "z": "bool",
}  # fmt: skip
TENSOR = rf"\b([{''.join(DTYPES)}])\[([\d?,]*)\]"


def spelled(brief):
    return re.sub(TENSOR, lambda found: f"Tensor[({found[2]}), {DTYPES[found[1]]}]", brief)


def program(args, name, attrs):
    """The text of a module that makes one call."""
    params, operands, constants = [], [], []

    def constant(found):
        shape = [int(size) for size in found[2].split(",") if size]
        values = numpy.array([float(value) for value in found[3].split("/")])
        constants.append(numpy.resize(values, shape).astype(DTYPES[found[1]]))
        return f"meta[relay.Constant][{len(constants) - 1}]"

    def parameter(brief):
        params.append(f"%x{len(params)}: {spelled(brief)}")
        return f"%x{len(params) - 1}"

    def tensor(found):
        return constant(found) if found[3] else parameter(found[0])

    for arg in args.split():
        is_data = arg.startswith("(") or re.match(TENSOR, arg)
        operands.append(re.sub(TENSOR + r"(?:=([-\d./]+))?", tensor, arg) if is_data else parameter(arg))
    if attrs:
        operands.append(re.sub(r"\$(\d)", lambda found: operands[int(found[1])], attrs))
    storage = "type Storage {\n}\n" if name.startswith("memory.alloc") else ""
    text = (
        f'#[version = "0.0.5"]\n{storage}def @main({", ".join(params)}) {{ {name}({", ".join(operands)}) }}'
    )
    return rt.print(rt.parse(text, meta={"relay.Constant": constants})) if constants else text


def calls():
    for line in (ROOT / "tests/op/calls.txt").read_text("utf-8").splitlines():
        if line and not line.startswith("#"):
            args, call, result = line.removesuffix(" *").split(" | ")
            names, _, attrs = call.partition(" ")
            for name in names.split(","):
                yield pytest.param(program(args, name, attrs), result, line.endswith("*"), id=name)


CALLS = list(calls())
every_call = pytest.mark.parametrize(("text", "result", "tvm_is_wrong"), CALLS)
