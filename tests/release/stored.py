"""One object of each kind that users can store. Running this writes the present format's file.

A file that has been released is never written again: add objects with the next format. The file
of `references` was written by the Python code of the first release, before any module had moved.
"""

import inspect
import pickle
from pathlib import Path

import anyshape as a
import numpy as np

FOLDER = Path(__file__).parent / "pickles"


def objects():
    state = a.TraceState([a.SymInt("n"), None], 1)
    state.next_sym_size()
    strided = a.TensorType.create(np.ones((4, 6), np.float32)[::-1, ::2].T)
    return {
        "size": a.SymInt("max(2*n - 1, 0) // 3 + m % 4"),
        "symbol": a.ShapeSymbol.from_static_size(3),
        "shape": a.TensorType.parse("int8[batch, 2*n+1, 3]").symbolic_sizes(),
        "sizes": strided.sizes(),
        "strides": strided.stride_properties(),
        "stride": strided.stride_properties()[0],
        "strided type": strided,
        "symbolic type": a.TensorType.parse("bfloat16[batch, n*n]{device=cuda:1}"),
        "unknown type": a.TensorType.get(),
        "device": a.Device("cuda:1"),
        "memory format": list(a.MemoryFormat),
        "kind": strided.kind(),
        "dimname": a.Dimname("N"),
        "names": a.NamedTensorMeta(["N", None, "C"]),
        "named array": a.named(np.arange(6).reshape(2, 3), ["N", None]),
        "trace state": state,
        "executor state": a.GraphExecutorState(),
        "annotation": a.Float[np.ndarray, "*batch n+1 3"],
        "error": a.ShapeError("sizes differ"),
        "compiled": a.jit(np.tanh, strict=True),
        "gradient": a.value_and_grad(np.sum),
        "checked": a.checked(np.ptp),
    }


NOT_STORED = {
    *("__version__", "PyTree", "custom_vjp", "hessian", "jacfwd", "jacobian", "jacrev", "jvp"),
    *("stop_gradient", "vmap"),
}
"""Apart from the version, these are newer than the stored references."""


def references():
    """What a pickle names by its module: functions, classes, and the instances of plain ones."""
    from anyshape._contracts.hints import Unknown
    from anyshape._grad.function import Derivative
    from anyshape._grad.request import Request
    from anyshape._jit import Stats
    from anyshape._verify.proof import Proof

    fault = a.ShapeError("it fails for n=2")
    fault.counterexample = inspect.signature(lambda x: x).bind(np.ones(2))
    return {
        "public names": [getattr(a, name) for name in a.__all__ if name not in NOT_STORED],
        "methods": [a.NamedArray.from_xarray, a.NamedArray.rename, a.Graph.to_dot],
        "decorator": a.jit(static="n", strict=True),
        "stats": Stats(3, 2, 1),
        "proof": Proof("f", ("x: float64[n]",), {"x": ("float64",)}, {"x": (1,)}, ("n >= 1",)),
        "errors": [a.TraceError("a branch"), a.ContractError("a size"), fault],
        "union": a.Float[np.ndarray | float, ""],
        "annotation of an unknown class": a.Float[Unknown(), "n"],
        # These are named when cloudpickle copies an object field by field.
        "metaclasses": [type(a.Float), type(a.Float[np.ndarray, "n"])],
        "derivative": [Derivative, Request("grad", (0, 1), True)],
    }


if __name__ == "__main__":
    with (FOLDER / f"format-{a._pickle.VERSION}.pickle").open("xb") as file:
        pickle.dump(objects(), file, protocol=4)
