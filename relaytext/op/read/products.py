"""Matrix products and ``einsum``."""

from __future__ import annotations

import re
from contextlib import suppress
from typing import NamedTuple

from relaytext.ir import TensorType
from relaytext.ir.short import shown, shown_size
from relaytext.ir.types import Dim
from relaytext.op.read import reader
from relaytext.op.site import NoRule, Site
from relaytext.op.sizes import (
    Refusal,
    Shape,
    best_known,
    broadcast,
    differ,
    exceeds,
    product,
    shapes_differ,
    tensor,
    times,
)
from relaytext.wording import clip


class MatrixProduct(NamedTuple):
    """``data @ weight``, after swapping the last two axes of each one that is transposed."""

    transposes_data: bool
    transposes_weight: bool
    #: The size that is summed over, and the shape of the result.
    inner: Dim
    shape: Shape


def give_way_if_tiled(call: Site, rank: int, elements: Dim) -> None:
    """Leave a call its recorded type if a tuner has tiled its weight, which TVM describes but never prints.

    Such a weight has another ``rank``, and still holds at least the ``elements`` that the call needs.
    """
    shape = call.tensor("weight").shape
    if len(shape) != rank and not exceeds(elements, product(shape)) and call.recorded() is not None:
        raise NoRule("a tuner has tiled its weight, in a way that the text does not record")


def check_inner(call: Site, given: Dim, taken: Dim) -> None:
    if differ(given, taken):
        has = f"the data {shown(call.type('data'))} has {shown_size(given)} features"
        raise Refusal(f"{has}, but the weight {shown(call.type('weight'))} takes {shown_size(taken)}")


def checked_units(call: Site, found: Dim) -> Dim:
    """The number of units, given what the weight has."""
    units = call.maybe_size("units")
    if units is not None and differ(units, found):
        weight = shown(call.type("weight"))
        raise Refusal(f"units is {shown_size(units)}, but the weight {weight} has {shown_size(found)}")
    return found if units is None else units


@reader
def matrix_product(call: Site) -> MatrixProduct:
    """``nn.dense``, ``nn.matmul``, ``nn.batch_matmul`` and their quantized forms."""
    if call.name.endswith(".dense"):
        return _with_matrix(call, False, True)
    if call.name == "nn.matmul":
        return _with_matrix(call, call.flag("transpose_a"), call.flag("transpose_b"))
    if "transpose_b" not in call.attrs and "transpose_a" not in call.attrs:
        # Before TVM 0.8 the second operand was always transposed, and no attribute said so.
        with suppress(Refusal):
            return _as_recorded(call, _batched(call, False))
        with suppress(Refusal):
            if call.recorded() is not None:
                return _as_recorded(call, _batched(call, True))
    return _batched(call, call.flag("transpose_b"))


def _as_recorded(call: Site, found: MatrixProduct) -> MatrixProduct:
    recorded = call.recorded()
    if isinstance(recorded, TensorType) and shapes_differ(found.shape, recorded.shape):
        raise Refusal("the text records another shape")
    return found


def _with_matrix(call: Site, transposes_data: bool, transposes_weight: bool) -> MatrixProduct:
    data, units = call.at_least("data", 2 if transposes_data else 1), call.maybe_size("units")
    if transposes_data:
        *outer, inner, rows = data.shape
        outer.append(rows)
    else:
        *outer, inner = data.shape
    if units is not None and not call.is_known("weight"):
        call.expect("weight", tensor((units, inner) if transposes_weight else (inner, units), data.dtype))
    else:
        give_way_if_tiled(call, 2, times(inner, 1 if units is None else units))
        rows, columns = call.tensor("weight", 2).shape
        check_inner(call, inner, columns if transposes_weight else rows)
        units = checked_units(call, rows if transposes_weight else columns)
    return MatrixProduct(transposes_data, transposes_weight, inner, (*outer, units))


def _batched(call: Site, transposes_weight: bool) -> MatrixProduct:
    data, transposes_data = call.tensor("data", 3), call.flag("transpose_a")
    batch, rows, given = data.shape
    if transposes_data:
        rows, given = given, rows
    give_way_if_tiled(call, 3, given)
    weight = call.tensor("weight", 3)
    others, taken, columns = weight.shape
    if transposes_weight:
        taken, columns = columns, taken
    check_inner(call, given, taken)
    if differ(batch, others) and 1 not in (batch, others):
        raise Refusal(f"{shown(data)} and {shown(weight)} must have the same batch size, or one must have 1")
    if others != 1:
        batch = others if batch == 1 else best_known(batch, others)
    return MatrixProduct(transposes_data, transposes_weight, best_known(given, taken), (batch, rows, columns))


class Equation(NamedTuple):
    """An ``einsum``. In its terms, one dot stands for the three that are written."""

    terms: list[str]
    output: str
    #: The sizes that each label stands for: one, or for the dot any number.
    sizes: dict[str, Shape]


_TERM = r"[A-Za-z]*(?:\.\.\.[A-Za-z]*)?"


@reader
def equation(call: Site) -> Equation:
    operands, text = call.tensors("data"), call.text("equation").replace(" ", "")
    if not re.fullmatch(rf"{_TERM}(?:,{_TERM})*(?:->{_TERM})?", text):
        call.wrong("equation", 'of the form "ij,jk->ik"')
    inputs, arrow, output = text.replace("...", ".").partition("->")
    terms = inputs.split(",")
    if len(terms) != len(operands):
        raise Refusal(f"the equation has {len(terms)} operands, but the call has {len(operands)}")
    sizes: dict[str, Shape] = {".": ()}
    for term, operand in zip(terms, operands, strict=True):
        for label, part in labelled(term, operand).items():
            sizes[label] = broadcast(sizes.get(label, ()), part)
    if not arrow:
        output = "." + "".join(sorted(label for label in sizes if label != "." and inputs.count(label) == 1))
    if len(set(output)) < len(output) or not sizes.keys() >= set(output):
        raise Refusal("each label of the result must be a label of an operand, and can be given only once")
    return Equation(terms, output if "." in inputs else output.replace(".", ""), sizes)


def labelled(term: str, operand: TensorType) -> dict[str, Shape]:
    """The sizes that each label of a term stands for."""
    spare = len(operand.shape) - len(term.replace(".", ""))
    if spare < 0 or (spare and "." not in term):
        raise Refusal(f'"{clip(term.replace(".", "..."))}" does not label the axes of {shown(operand)}')
    parts: dict[str, Shape] = {}
    at = 0
    for label in term:
        part = operand.shape[at : at + (spare if label == "." else 1)]
        if shapes_differ(parts.setdefault(label, part), part):
            raise Refusal(f"the axes of {shown(operand)} that are labelled {label} must have the same size")
        at += len(part)
    return parts
