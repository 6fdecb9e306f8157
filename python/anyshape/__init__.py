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
from anyshape._state import GraphExecutorState
from anyshape._type_forms import MemoryFormat, TypeKind

__all__ = [
    "ContractError",
    "Device",
    "Dimname",
    "GraphExecutorState",
    "LongVaryingShape",
    "MemoryFormat",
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
]
