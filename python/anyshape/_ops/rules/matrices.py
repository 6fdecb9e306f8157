"""What the rules of functions on stacks of matrices share."""

from __future__ import annotations

from anyshape._base.names.calls import Call
from anyshape._base.originals import np
from anyshape._core import DimNames
from anyshape._ops.lowering.arguments import Shape
from anyshape._ops.lowering.host_functions import Operand, dims, require_plain
from anyshape._ops.rules.demands import REGULAR, require, sizes_of
from anyshape._ops.rules.names import matrix_names
from anyshape._tracer.trace import abandon
from anyshape._tracer.values.numbers import Size


def matrix_sizes(a: Operand) -> tuple[Shape, Size, Size]:
    """The sizes of the stack, and the rows and the columns of each matrix."""
    if len(dims(a)) < 2:
        raise np.linalg.LinAlgError("an array of matrices needs two dimensions")
    return dims(a)[:-2], dims(a)[-2], dims(a)[-1]


def one_matrix(a: Operand) -> Shape:
    """The sizes of a matrix for SciPy, whose treatment of stacks depends on its version."""
    require_plain(a)
    if len(dims(a)) != 2:
        abandon("a solver of SciPy is given a stack of matrices")
    return dims(a)


def square(a: Operand, *args: object, **kwargs: object) -> None:
    require(sizes_of(a)[-2], "eq", sizes_of(a)[-1], "the matrix is {} by {}, and must be square")


def invertible(a: Operand, *args: object, **kwargs: object) -> str:
    square(a)
    return REGULAR


def any_matrix(a: Operand, *args: object, hermitian: bool = False, **kwargs: object) -> object:
    return NotImplemented if hermitian or len(args) > 1 else None


def stack_names(call: Call, *last: int | None) -> DimNames:
    """The stack's names, and then the rows' for a 0, the columns' for a 1 and none for `None`."""
    names = matrix_names(call)
    stack = len(names) - 2
    return names.moved([*range(stack), *(None if side is None else stack + side for side in last)])
