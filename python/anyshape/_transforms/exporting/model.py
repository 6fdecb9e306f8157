"""A whole model: one input for each argument, and one output for each leaf of the result."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from anyshape._core import SymInt
from anyshape._transforms.exporting import protos
from anyshape._transforms.exporting.calls import host_call
from anyshape._transforms.exporting.control import give
from anyshape._transforms.exporting.net import Tensor, building, checked, refuse
from anyshape._transforms.exporting.results import results_of
from anyshape._transforms.exporting.sizes import Sym
from anyshape._transforms.exporting.tensors import Pair, as_real

if TYPE_CHECKING:
    import onnx

    from anyshape._transforms.saving.signature import Detached


def _dimensions(dims: Sequence[Sym | None]) -> list[int | str | None]:
    return [str(dim) if isinstance(dim, SymInt) else dim for dim in dims]


def to_model(detached: Detached) -> onnx.ModelProto:
    ir = detached.ir
    names, forms = ir.input_names(), ir.input_forms()
    with building(detached.name) as net:
        for first, second in detached.aliases:
            refuse(f"`{first}` and `{second}` were one object", "trace it on a copy of one")
        parameters = {}
        for at in detached.parameters:
            dtype, dims = forms[at]
            if dtype.kind == "c":
                refuse(f"`{names[at]}` is complex", "take its real and imaginary parts apart")
            parameters[at] = Tensor(net.unique(names[at]), dtype, len(dims))
        net.block.inputs += parameters.values()
        shapes = {x: _dimensions(forms[at][1]) for at, x in parameters.items()}

        outputs = results_of(detached, parameters, host_call)
        if not outputs:
            refuse("it returns no array and no number")
        for value, _, location in outputs:
            if isinstance(value, Pair):
                net.move_to(location)
                refuse("it returns a complex value", "return its `.real` and its `.imag`")
        net.move_to(None)
        labels = [f"output_{at}" for at in range(len(outputs))] if outputs[1:] else ["output"]
        give([checked(as_real(output.value)) for output in outputs], [*map(net.unique, labels)])
        shapes |= zip(net.block.outputs, (_dimensions(x.dims) for x in outputs), strict=True)
        return protos.model_proto(net, shapes)
