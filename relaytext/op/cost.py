"""The multiply-accumulates (MACs) of a call. Only convolutions and matrix products have any."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from relaytext.ir import Call, Type
from relaytext.ir.types import Dim
from relaytext.op.read.convolution import convolution, stated_filters
from relaytext.op.read.products import equation, matrix_product
from relaytext.op.site import Site
from relaytext.op.sizes import Refusal, floor_divided, product
from relaytext.op.typer import site_of

#: Gives the sizes whose product is the count.
_Formula = Callable[[Site], Sequence[Dim]]
_FORMULAS: dict[str | None, _Formula] = {}


def has_macs(call: Call) -> bool:
    return call.op_name in _FORMULAS


def macs_of(call: Call, args: Sequence[Type]) -> int:
    """For a call that ``has_macs``. It raises a ``Refusal`` if they cannot be known."""
    count = product(_FORMULAS[call.op_name](site_of(call, args)))
    if not isinstance(count, int):
        raise Refusal(f"{call.op_name}: a size is not known")
    return int(count)


def _formula(names: str) -> Callable[[_Formula], _Formula]:
    def register(formula: _Formula) -> _Formula:
        _FORMULAS.update(dict.fromkeys(names.split(), formula))
        return formula

    return register


@_formula(
    "nn.conv1d nn.conv2d nn.conv3d qnn.conv2d nn.deformable_conv2d nn.contrib_conv2d_NCHWc "
    "nn.contrib_depthwise_conv2d_NCHWc nn.contrib_conv2d_gemm_without_weight_transform "
    "nn.contrib_conv2d_winograd_without_weight_transform nn.contrib_conv3d_winograd_without_weight_transform"
)
def _convolution(call: Site) -> Sequence[Dim]:
    """Each result sums a window over the channels of its group."""
    found = convolution(call)
    return [*found.sizes.values(), floor_divided(found.incoming, found.groups), *found.filters.kernel]


@_formula("nn.conv1d_transpose nn.conv2d_transpose nn.conv3d_transpose qnn.conv2d_transpose")
def _transposed_convolution(call: Site) -> Sequence[Dim]:
    """Each element of the data adds to a window in the channels of its group."""
    found = convolution(call)
    made = floor_divided(found.filters.channels, found.groups)
    return [*call.tensor("data").shape, made, *found.filters.kernel]


@_formula("nn.conv2d_backward_weight")
def _weight_gradient(call: Site) -> Sequence[Dim]:
    """Each element of the weight sums over the batch and the places of its window."""
    sizes = call.layout("data_layout", "NCHW").sizes(call.tensor("gradient"), "gradient")
    return [*call.made.shape, sizes["N"], sizes["H"], sizes["W"]]


@_formula("nn.bitserial_conv2d")
def _bitserial_convolution(call: Site) -> Sequence[Dim]:
    incoming = call.layout("data_layout", "NCHW").sizes(call.tensor("data"), "data")["C"]
    return [*call.made.shape, incoming, *stated_filters(call).kernel]


@_formula("nn.dense nn.matmul nn.batch_matmul qnn.dense qnn.batch_matmul")
def _matrix_product(call: Site) -> Sequence[Dim]:
    found = matrix_product(call)
    return [*found.shape, found.inner]


@_formula("nn.contrib_dense_pack qnn.contrib_dense_pack nn.bitserial_dense")
def _packed_product(call: Site) -> Sequence[Dim]:
    return [*call.made.shape, call.tensor("data").shape[-1]]


@_formula("nn.sparse_dense nn.internal.sparse_dense_padded")
def _sparse_product(call: Site) -> Sequence[Dim]:
    return [call.tensor("data").shape[0], *call.tensor("sparse_data").shape]


@_formula("nn.sparse_conv2d")
def _sparse_convolution(call: Site) -> Sequence[Dim]:
    sizes = call.layout("layout", "NCHW").sizes(call.tensor("data"), "data")
    return [sizes["N"], sizes["H"], sizes["W"], *call.tensor("sparse_data").shape]


@_formula("einsum")
def _einsum(call: Site) -> Sequence[Dim]:
    """As it is written: the operands are multiplied for each combination of the labels."""
    found = equation(call)
    return [len(found.terms) - 1, *(size for sizes in found.sizes.values() for size in sizes)]
