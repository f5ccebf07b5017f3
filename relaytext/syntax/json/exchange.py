"""TVM's JSON form of a program, and the way to and from TVM's own objects."""

from __future__ import annotations

import json
from contextlib import suppress
from typing import Any

from relaytext.collector import pauses_collector
from relaytext.errors import RelayTextError, RelayTypeError, Source
from relaytext.ir import Expr, Module
from relaytext.syntax.json.decode import Decoder
from relaytext.syntax.json.encode import Encoder
from relaytext.syntax.json.text import compact, located, read_graph
from relaytext.syntax.json.writer import write_graph


@pauses_collector
def load_json(src: str, *, name: str | None = None) -> Any:
    """What ``tvm.ir.save_json`` wrote: a module, an expression, a type, a device or a target."""
    if not isinstance(src, str):
        raise RelayTypeError(f"expected JSON as a str, not {type(src).__name__}; use load for a file")
    source = Source(src.removeprefix("\ufeff"), name)
    if source.text.lstrip().startswith('"'):  # what save_json returned was passed to json.dump
        with suppress(ValueError):
            source = Source(json.loads(source.text), name)
    graph = read_graph(source)
    with located(source, 0):
        return Decoder(graph).decode_root(graph.root)


def save_json(node: Any) -> str:
    """JSON that ``tvm.ir.load_json`` reads, a node to a line."""
    writer, root = write_graph(lambda writer: Encoder(writer).value(node))
    nodes = ",\n".join(writer.nodes)
    tensors: list[str] = []  # in pieces, so that the weights are copied only once
    for tensor in writer.tensors:
        tensors += [',\n"' if tensors else '"', tensor, '"']
    head = f'{{"root":{root},"nodes":[\n{nodes}\n],"b64ndarrays":['
    return "".join([head, *tensors, f'],"attrs":{compact(writer.about)}}}\n'])


def from_tvm(node: Any) -> Any:
    """One of TVM's modules, expressions, devices or targets as relaytext's."""
    tvm = _tvm()
    # TVM forgets to number the device of a let, and fails unless another node has that device too.
    source = Source(tvm.ir.save_json([node, tvm.relay.var("")]))
    graph = read_graph(source)
    with located(source, 0):
        return Decoder(graph).decode_root(graph.children[graph.root][0])


def to_tvm(node: Any) -> Any:
    """One of relaytext's modules, expressions, devices or targets as TVM's."""
    # tvm.ir.load_json would first rewrite the text with escapes that TVM's own reader does not know.
    return _tvm().get_global_func("node.LoadJSON")(json_for_tvm(node))


def json_for_tvm(node: Any) -> str:
    """``save_json``, with the attributes written out that we assume and TVM does not."""
    from relaytext.op.assumed import with_assumed_attributes

    return save_json(with_assumed_attributes(node) if isinstance(node, (Module, Expr)) else node)


def _tvm() -> Any:
    try:
        import tvm.relay  # which gives Relay's nodes their Python classes
    except ImportError as error:
        raise RelayTextError(f"this needs TVM with Relay, that is, 0.19 or older: {error}") from None
    return tvm
