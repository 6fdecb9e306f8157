"""Compile plain NumPy once, run it at any shape.

PYTEST_DONT_REWRITE (pytest otherwise adds names to a package that has a plugin).
"""

import typing as _typing

from anyshape import _pickle
from anyshape._base.contracts.annotations import FAMILIES as _FAMILIES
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
from anyshape._transforms.derivatives import (
    grad,
    hessian,
    jacfwd,
    jacobian,
    jacrev,
    jvp,
    stop_gradient,
    value_and_grad,
    vjp,
    vmap,
)
from anyshape._transforms.derivatives.custom import custom_vjp
from anyshape._transforms.graphs.executor import (
    ArgumentSpec,
    ExecutionPlan,
    Graph,
    GraphExecutor,
    GraphExecutorState,
    trace,
)
from anyshape._transforms.jit import jit
from anyshape._transforms.verify import verify

if _typing.TYPE_CHECKING:
    from typing import Annotated as BFloat16
    from typing import Annotated as Bool
    from typing import Annotated as Complex
    from typing import Annotated as Complex64
    from typing import Annotated as Complex128
    from typing import Annotated as Float
    from typing import Annotated as Float16
    from typing import Annotated as Float32
    from typing import Annotated as Float64
    from typing import Annotated as Inexact
    from typing import Annotated as Int
    from typing import Annotated as Int8
    from typing import Annotated as Int16
    from typing import Annotated as Int32
    from typing import Annotated as Int64
    from typing import Annotated as Integer
    from typing import Annotated as Num
    from typing import Annotated as Real
    from typing import Annotated as Shaped
    from typing import Annotated as UInt
    from typing import Annotated as UInt8
    from typing import Annotated as UInt16
    from typing import Annotated as UInt32
    from typing import Annotated as UInt64

    # `Any` takes a subscript as a variable in mypy, which takes `MYPY` to be true, and as an alias
    # in pyright.
    MYPY = False
    if MYPY:
        PyTree: _typing.Any
    else:
        PyTree: _typing.TypeAlias = _typing.Any
else:
    from anyshape._base.contracts.trees import PyTree

    globals().update(_FAMILIES)

_pickle.keep_released_names()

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
    "PyTree",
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
    "custom_vjp",
    "get_num_threads",
    "grad",
    "hessian",
    "jacfwd",
    "jacobian",
    "jacrev",
    "jit",
    "jvp",
    "named",
    "set_num_threads",
    "stop_gradient",
    "trace",
    "value_and_grad",
    "verify",
    "vjp",
    "vmap",
]
