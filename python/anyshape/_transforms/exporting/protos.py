"""A finished net as protocol buffers, without what its outputs do not need."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

from anyshape import _core
from anyshape._base.originals import np
from anyshape._transforms.exporting.net import Block, Net, Operation, Tensor

try:
    import onnx
    from onnx import helper, numpy_helper
except ImportError as error:
    advice = "`Graph.to_onnx` needs the package `onnx`: pip install 'anyshape[onnx]'"
    raise ImportError(advice, name="onnx") from error

OPSET = 18
"""The first with bitwise operators."""

Shapes: TypeAlias = Mapping[Tensor, Sequence[int | str | None]]


def _attribute(value: Any, needed: set[str]) -> object:
    if isinstance(value, Block):
        return _graph(value, "body", {}, needed)
    return helper.np_dtype_to_tensor_dtype(value) if isinstance(value, np.dtype) else value


def _node(operation: Operation, needed: set[str]) -> onnx.NodeProto:
    kind, name, inputs, outputs, attributes = operation
    names = ["" if x is None else x.name for x in inputs]
    needed.update(names)
    converted: dict[str, Any] = {key: _attribute(x, needed) for key, x in attributes.items()}
    return helper.make_node(kind, names, [x.name for x in outputs], name, **converted)


def _graph(block: Block, name: str, shapes: Shapes, needed: set[str]) -> onnx.GraphProto:
    """Adds to `needed` the name of each tensor that the graph uses."""

    def described(x: Tensor) -> onnx.ValueInfoProto:
        dtype = helper.np_dtype_to_tensor_dtype(x.dtype)
        return helper.make_tensor_value_info(x.name, dtype, shapes.get(x, [None] * x.rank))

    needed.update(x.name for x in block.outputs)
    nodes = [
        _node(operation, needed)
        for operation in reversed(block.operations)
        if any(x.name in needed for x in operation.outputs)
    ]
    inputs, outputs = [*map(described, block.inputs)], [*map(described, block.outputs)]
    return helper.make_graph(nodes[::-1], name, inputs, outputs)


def model_proto(net: Net, shapes: Shapes) -> onnx.ModelProto:
    """`shapes` has the dimensions of the inputs and the outputs."""
    needed: set[str] = set()
    graph = _graph(net.block, net.name, shapes, needed)
    arrays = net.initializers.items()
    graph.initializer.extend(numpy_helper.from_array(x, key) for key, x in arrays if key in needed)
    opsets = [helper.make_opsetid("", OPSET)]
    return helper.make_model(
        graph,
        opset_imports=opsets,
        ir_version=helper.find_min_ir_version_for(opsets),
        producer_name="anyshape",
        producer_version=_core.__version__,
    )
