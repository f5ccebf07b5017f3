"""The calls of ``op/values.txt``, with their inputs and the digests of their results."""

import numpy
import pytest
from op_calls import program
from support import ROOT

import relaytext as rt

FILE = ROOT / "tests/op/values.txt"
UNKNOWN_SIZE = 4


def made_up(type_, seed):
    """Values that follow from a formula, so that no release of numpy changes them."""
    shape = [size if isinstance(size, int) else UNKNOWN_SIZE for size in type_.shape]
    waves = numpy.sin((numpy.arange(numpy.prod(shape, dtype=int)) + 1) ** 1.5 * (1.7 + seed)).reshape(shape)
    if "float" in type_.dtype:
        return numpy.array(waves * 0.95, type_.dtype)
    if type_.dtype == "bool":
        return numpy.array(waves > 0)
    return numpy.array(waves * 100 + 101 if type_.dtype.startswith("u") else waves * 100).astype(type_.dtype)


def inputs_of(module):
    return {p.name_hint: made_up(p.type_annotation, seed) for seed, p in enumerate(module["main"].params)}


def tensors_in(value):
    return (
        [each for field in value for each in tensors_in(field)]
        if isinstance(value, tuple | list)
        else [value]
    )


def digest(value):
    """For each tensor its shape, and two sums in which each element has a weight of its own."""
    found = []
    for tensor in tensors_in(value):
        numbers = tensor.astype("float64").ravel()
        places = numpy.arange(numbers.size)
        sums = numbers @ (1 + places % 7), numbers @ numpy.cos(places * 2.3)
        found.append(("x".join(map(str, tensor.shape)) or "()", *sums, abs(numbers).sum()))
    return found


def written(value):
    return "; ".join(f"{shape} {first:.10g} {second:.10g}" for shape, first, second, _ in digest(value))


def assert_digest(value, wanted):
    parts = [part.split() for part in wanted.split("; ")]
    for tensor, (shape, *sums, size), part in zip(tensors_in(value), digest(value), parts, strict=True):
        precision = {"float16": 4e-3, "float32": 2e-5}.get(tensor.dtype.name, 1e-9)
        assert shape == part[0]
        assert sums == pytest.approx([float(each) for each in part[1:]], abs=precision * size + 1e-6)


def cases():
    for line in FILE.read_text("utf-8").splitlines():
        if line and not line.startswith("#"):
            args, call, wanted = line.removesuffix(" *").split(" | ")
            name, _, attrs = call.partition(" ")
            yield pytest.param(rt.parse(program(args, name, attrs)), wanted, line.endswith("*"), id=name)


CASES = list(cases())
every_value = pytest.mark.parametrize(("module", "wanted", "not_from_tvm"), CASES)
