"""Compile plain NumPy once, run it at any shape."""

from anyshape._core import (
    Device,
    Dimname,
    LongVaryingShape,
    NamedTensorMeta,
    ShapeSymbol,
    Stride,
    StrideVaryingShape,
    SymbolicShape,
    SymInt,
    TensorType,
    TraceState,
    __version__,
)
from anyshape._errors import ContractError, ShapeError, TraceError
from anyshape._executor import ArgumentSpec, ExecutionPlan, Graph, GraphExecutor, trace
from anyshape._grad import grad, value_and_grad
from anyshape._jit import jit
from anyshape._named import NamedArray, named
from anyshape._state import GraphExecutorState
from anyshape._threads import get_num_threads, set_num_threads
from anyshape._type_forms import MemoryFormat, TypeKind

__all__ = [
    "ArgumentSpec",
    "ContractError",
    "Device",
    "Dimname",
    "ExecutionPlan",
    "Graph",
    "GraphExecutor",
    "GraphExecutorState",
    "LongVaryingShape",
    "MemoryFormat",
    "NamedArray",
    "NamedTensorMeta",
    "ShapeError",
    "ShapeSymbol",
    "Stride",
    "StrideVaryingShape",
    "SymInt",
    "SymbolicShape",
    "TensorType",
    "TraceError",
    "TraceState",
    "TypeKind",
    "__version__",
    "get_num_threads",
    "grad",
    "jit",
    "named",
    "set_num_threads",
    "trace",
    "value_and_grad",
]
