"""Compile plain NumPy once, run it at any shape."""

from anyshape import _pickle
from anyshape._base.contracts.families import (
    BFloat16,
    Bool,
    Complex,
    Complex64,
    Complex128,
    Float,
    Float16,
    Float32,
    Float64,
    Inexact,
    Int,
    Int8,
    Int16,
    Int32,
    Int64,
    Integer,
    Num,
    Real,
    Shaped,
    UInt,
    UInt8,
    UInt16,
    UInt32,
    UInt64,
)
from anyshape._base.errors import ContractError, ShapeError, TraceError
from anyshape._base.threads import get_num_threads, set_num_threads
from anyshape._base.type_forms import MemoryFormat, TypeKind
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
from anyshape._named import NamedArray, named
from anyshape._transforms.checked import checked
from anyshape._transforms.derivatives import grad, value_and_grad, vjp
from anyshape._transforms.graphs.executor import (
    ArgumentSpec,
    ExecutionPlan,
    Graph,
    GraphExecutor,
    trace,
)
from anyshape._transforms.graphs.state import GraphExecutorState
from anyshape._transforms.jit import jit
from anyshape._transforms.verify import verify

_pickle.keep_importable(
    {
        "_contracts": "_base.contracts",
        "_contracts.annotations": "_base.contracts.annotations",
        "_contracts.checked": "_transforms.checked",
        "_contracts.hints": "_base.contracts.hints",
        "_decorated": "_transforms.decorated",
        "_grad": "_transforms.derivatives",
        "_grad.function": "_transforms.derivatives.function",
        "_jit": "_transforms.jit",
        "_verify": "_transforms.verify",
        "_verify.proof": "_transforms.verify.proof",
    }
)

__all__ = [
    "ArgumentSpec",
    "BFloat16",
    "Bool",
    "Complex",
    "Complex64",
    "Complex128",
    "ContractError",
    "Device",
    "Dimname",
    "ExecutionPlan",
    "Float",
    "Float16",
    "Float32",
    "Float64",
    "Graph",
    "GraphExecutor",
    "GraphExecutorState",
    "Inexact",
    "Int",
    "Int8",
    "Int16",
    "Int32",
    "Int64",
    "Integer",
    "LongVaryingShape",
    "MemoryFormat",
    "NamedArray",
    "NamedTensorMeta",
    "Num",
    "Real",
    "ShapeError",
    "ShapeSymbol",
    "Shaped",
    "Stride",
    "StrideVaryingShape",
    "SymInt",
    "SymbolicShape",
    "TensorType",
    "TraceError",
    "TraceState",
    "TypeKind",
    "UInt",
    "UInt8",
    "UInt16",
    "UInt32",
    "UInt64",
    "__version__",
    "checked",
    "get_num_threads",
    "grad",
    "jit",
    "named",
    "set_num_threads",
    "trace",
    "value_and_grad",
    "verify",
    "vjp",
]
