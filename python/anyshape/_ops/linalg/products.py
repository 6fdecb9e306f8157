"""Products of vectors, matrices and tensors, and the powers and exponential of a matrix.

Most are the primitive `matmul` or fused sums. In the rules for names, those of the dimensions that
are summed over are dropped, and not compared.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence
from functools import partial
from typing import Any

from anyshape._base.names.calls import Call
from anyshape._base.names.operands import is_single, listed
from anyshape._base.originals import math, np
from anyshape._core import DimNames
from anyshape._ops.arrays.shapes import moveaxis, size_of, swapaxes, transpose
from anyshape._ops.arrays.sliding import terms_of_windows
from anyshape._ops.elementwise.errstate import ErrorState
from anyshape._ops.elementwise.masked import passes_of
from anyshape._ops.elementwise.ufuncs import call
from anyshape._ops.lowering.arguments import ArrayLike, Axis, Out, Shape
from anyshape._ops.lowering.host import Result, broadcast_on_host, host_call
from anyshape._ops.lowering.host_functions import Operand, dims, one_matrix
from anyshape._ops.lowering.operands import (
    WHOLE,
    as_array,
    as_operand,
    axes_of,
    converted,
    dtype_of,
    is_sequence,
    require_shape,
)
from anyshape._ops.lowering.out import write_out, write_out_exactly
from anyshape._ops.lowering.probing import DOT_FLAGS
from anyshape._ops.lowering.views import allocated, copied, reshaped
from anyshape._ops.records import Function, HostFunction
from anyshape._ops.rules.demands import any_sizes, square
from anyshape._ops.rules.names import NO_NAMES, raveled
from anyshape._ops.rules.vjp import Pullback, differentiated_as, xp
from anyshape._ops.statistics.reductions import total
from anyshape._tracer.trace import abandon, build, current, give_up, proxy_of
from anyshape._tracer.values.array import TracedArray
from anyshape._tracer.values.numbers import Size
from anyshape._tracer.values.symbolic import expect
from anyshape._tracer.vocabulary import Lowering


def _require_same(left: Sequence[Size], right: Sequence[Size]) -> None:
    if len(left) != len(right) or not all(
        expect(m, "eq", n) for m, n in zip(left, right, strict=True)
    ):
        raise ValueError("the axes to contract have different sizes")


def _on_host(real: Lowering, a: TracedArray, b: TracedArray, shape: Sequence[Size]) -> TracedArray:
    result = Result(np.result_type(a.dtype, b.dtype), shape, not shape)
    return host_call(real, [a, b], {}, [result])[0]


def matmul(a: ArrayLike, b: ArrayLike, /, out: Out = None) -> TracedArray:
    a, b = as_operand(a), as_operand(b)
    if not (a.ndim and b.ndim):
        raise ValueError("matmul needs at least one dimension on each side")
    wanted = out.dtype if type(out) is TracedArray else None
    dtype = dtype_of(np.matmul.resolve_dtypes((a.dtype, b.dtype, wanted))[-1])
    is_filter = b.ndim == 1 and dtype.char in "fd" and out is None
    if is_filter and (terms := terms_of_windows(a, [a.ndim - 1])):
        _require_same(b.shape, [len(terms)])
        result = call(np.add, 0, call(np.multiply, terms[0], b[0]))
        for place, term in enumerate(terms[1:], 1):
            result = call(np.add, result, call(np.multiply, term, b[place]))
        return result
    builder, left, right = build(), converted(a, dtype), converted(b, dtype)
    # A vector is a matrix of one row on the left, and of one column on the right.
    left = builder.index(left, [None]) if a.ndim == 1 else left
    right = builder.index(right, [WHOLE, None]) if b.ndim == 1 else right
    current().costs.note_fused(is_scalar=False)
    product = builder.matmul(left, right)
    if 1 in (a.ndim, b.ndim):
        stack = [WHOLE] * (len(builder.dims(product)) - 2)
        key = [*stack, *(0 if side.ndim == 1 else WHOLE for side in (a, b))]
        whole = TracedArray(product, dtype)
        result = whole[0, 0] if a.ndim == b.ndim else whole.viewed(builder.index(product, key))
    else:
        result = TracedArray(product, dtype)
    if type(out) is TracedArray:
        if out.ndim != result.ndim:
            abandon("the `out` of `matmul` has another rank than the result")
        require_shape(out, result.shape, ValueError("`out` has another shape than the product"))
    return write_out(result, out)


def _is_better_fused(a: TracedArray, b: TracedArray, inner: Sequence[int]) -> bool:
    """True of an outer product, and of a vector times a tensor, which a reshape might copy."""
    return not inner or (len(inner) == min(a.ndim, b.ndim) == 1 and max(a.ndim, b.ndim) > 2)


def _contracted(
    a: TracedArray, b: TracedArray, inner_a: Sequence[int], inner_b: Sequence[int]
) -> TracedArray:
    """The sum of products over these pairs of axes, as one product of matrices if it is one."""
    sizes = [[x.shape[axis] for axis in inner] for x, inner in ((a, inner_a), (b, inner_b))]
    _require_same(*sizes)
    outer_a = [axis for axis in range(a.ndim) if axis not in inner_a]
    outer_b = [axis for axis in range(b.ndim) if axis not in inner_b]
    rows, columns = [a.shape[axis] for axis in outer_a], [b.shape[axis] for axis in outer_b]
    dtype = np.result_type(a.dtype, b.dtype)
    if dtype.char in "fd" and a.ndim and b.ndim and _is_better_fused(a, b, inner_a):
        spread = (*[slice(None)] * len(rows), *[None] * len(columns))
        left = transpose(a, [*outer_a, *inner_a])[spread]
        with ErrorState(all=DOT_FLAGS):
            terms = call(np.multiply, left, transpose(b, [*outer_b, *inner_b]))
            # BLAS adds even a lone product to a zero, which changes -0.0.
            return copied(total(terms, -1) if inner_a else call(np.add, terms, 0))
    depth = math.prod(sizes[0])
    left = reshaped(transpose(a, [*outer_a, *inner_a]), [math.prod(rows), depth])
    right = reshaped(transpose(b, [*inner_b, *outer_b]), [depth, math.prod(columns)])
    with ErrorState(all=DOT_FLAGS):
        return reshaped(matmul(left, right), [*rows, *columns])


def dot(a: ArrayLike, b: ArrayLike, out: Out = None) -> TracedArray:
    a, b = as_operand(a), as_operand(b)
    if type(out) is TracedArray and not out.ask("C").guard():
        # An abandoned trace keeps no guard on strides, so it would turn the right calls away too.
        give_up("the `out` of `dot` is not row-major", "")
    if not (a.ndim and b.ndim):
        # NumPy leaves a product with a scalar to BLAS, for which 0 times NaN is 0.
        return write_out_exactly(_on_host(np.dot, a, b, a.shape + b.shape), out)
    if a.ndim > 2 or b.ndim > 2:
        return write_out_exactly(_contracted(a, b, [a.ndim - 1], [max(b.ndim - 2, 0)]), out)
    with ErrorState(all=DOT_FLAGS):
        return write_out_exactly(matmul(a, b), out)


def inner(a: ArrayLike, b: ArrayLike, /) -> TracedArray:
    a, b = as_operand(a), as_operand(b)
    if not (a.ndim and b.ndim):
        return _on_host(np.inner, a, b, a.shape + b.shape)
    return dot(a, b if b.ndim == 1 else swapaxes(b, -1, -2))


def vdot(a: ArrayLike, b: ArrayLike, /) -> TracedArray:
    a, b = as_array(a), as_array(b)
    _require_same([size_of(a)], [size_of(b)])
    if a.dtype.kind == "c":
        # BLAS conjugates as it reads.
        return _on_host(np.vdot, a, b, ())
    with ErrorState(all="ignore"):
        return matmul(*(reshaped(x, [size_of(x)]) for x in (a, b)))


def suits_blas(*arrays: TracedArray) -> bool:
    """Whether they are floats of one dtype that are in memory already, with nothing to fuse."""
    is_usual = {array.dtype.char for array in arrays} in ({"f"}, {"d"})
    return is_usual and not passes_of(*arrays)


def vecdot(x1: ArrayLike, x2: ArrayLike, /, *, axis: Axis = -1) -> TracedArray:
    left, right = (moveaxis(x, axis, -1) for x in (x1, x2))
    _require_same(left.shape[-1:], right.shape[-1:])
    if (dtype := np.result_type(left.dtype, right.dtype)).char == "e":
        abandon("`vecdot` of `float16` is not supported")
    if dtype.kind == "c":
        return _on_host(
            np.vecdot, left, right, broadcast_on_host(left.shape[:-1], right.shape[:-1])
        )
    if left.ndim == right.ndim == 1 and suits_blas(left, right):
        return differentiated_as(matmul(left, right), lambda a, b: total(a * b), left, right)
    terms = left * right
    return total(terms, -1, terms.dtype)


def tensordot(a: ArrayLike, b: ArrayLike, axes: Any = 2) -> TracedArray:
    a, b = as_array(a), as_array(b)
    if not is_sequence(axes):
        axes = list(range(-operator.index(axes), 0)), list(range(axes))
    inner_a, inner_b = axes
    return _contracted(a, b, axes_of(inner_a, a.ndim), axes_of(inner_b, b.ndim))


def outer(a: ArrayLike, b: ArrayLike, out: Out = None) -> TracedArray:
    left, right = as_array(a), as_array(b)
    column, row = reshaped(left, [size_of(left), 1]), reshaped(right, [1, size_of(right)])
    return call(np.multiply, column, row, out=out)


def cross(
    a: ArrayLike,
    b: ArrayLike,
    axisa: Axis = -1,
    axisb: Axis = -1,
    axisc: Axis = -1,
    axis: Axis | None = None,
) -> TracedArray:
    if axis is not None:
        axisa = axisb = axisc = axis
    a, b = moveaxis(a, axisa, -1), moveaxis(b, axisb, -1)
    if not (expect(a.shape[-1], "eq", 3) and expect(b.shape[-1], "eq", 3)):
        abandon("`cross` is given vectors of other than three elements")
    dtype = np.promote_types(a.dtype, b.dtype)
    a, b = (TracedArray(converted(x, dtype), dtype) for x in (a, b))
    result = allocated(broadcast_on_host(a.shape, b.shape), dtype)
    for i, j, k in ((0, 1, 2), (1, 2, 0), (2, 0, 1)):
        result[..., i] = call(np.subtract, a[..., j] * b[..., k], a[..., k] * b[..., j])
    return moveaxis(result, -1, axisc)


def _scalar_vjp(back: Pullback, a: TracedArray, b: TracedArray) -> None:
    """For `dot` and `inner` with a scalar, the one form of them that the host runs."""
    if not (a.ndim and b.ndim):
        back.through(operator.mul, a, b)


def _vdot_vjp(back: Pullback, a: TracedArray, b: TracedArray) -> None:
    back.through(lambda a, b: total(xp.ravel(a).conj() * xp.ravel(b)), a, b)


def _vecdot_vjp(back: Pullback, a: TracedArray, b: TracedArray) -> None:
    back.add(a, (back.g[..., None] * b).conj())
    back.add(b, back.g[..., None] * a.conj())


def _matrix_power(a: Operand, n: int) -> Shape:
    if n == 1:
        abandon("the first power of a matrix is the matrix itself")
    return dims(a)


def _matrix_power_vjp(back: Pullback, a: TracedArray, n: int) -> None:
    def power(a: TracedArray, n: int) -> TracedArray:
        half = a if n < 4 else power(a, n // 2)
        return a if n == 1 else half @ half @ a if n % 2 else half @ half

    if n == 0:
        back.ignores(a)
    else:
        back.through(lambda a: power(a if n > 0 else xp.linalg.inv(a), abs(n)), a)


def _expm(A: Operand) -> Shape:
    return one_matrix(A)


def _expm_vjp(back: Pullback, a: TracedArray) -> None:
    """The derivative is a corner of the exponential of a matrix twice the size."""
    # A large cotangent would make SciPy scale the whole matrix down, and lose the digits of `a`.
    size, scale = a.shape[0], xp.exp2(xp.floor(xp.log2(abs(back.g).sum())))
    scale = xp.where((scale > 1) & (scale < np.inf), scale, 1)
    blocks = xp.vstack([xp.hstack([a.T, back.g / scale]), xp.hstack([xp.zeros_like(a), a.T])])
    back.add(a, proxy_of(back.function)(blocks)[:size, size:] * scale)


def _multi_dot(arrays: Sequence[ArrayLike]) -> Shape:
    if not is_sequence(arrays):
        abandon("`multi_dot` is given one array", "give it a list of matrices")
    first, last = as_operand(arrays[0]), as_operand(arrays[-1])
    if not all(a.ndim in (1, 2) for a in (first, last)):
        abandon("`multi_dot` is given something other than matrices and vectors")
    return (*first.shape[:-1], *last.shape[1:])


def _multi_dot_vjp(back: Pullback, arrays: Sequence[ArrayLike]) -> None:
    back.through(lambda *factors: functools.reduce(operator.matmul, factors), *arrays)


def _kron(a: Operand, b: Operand) -> Shape:
    rank = max(len(dims(a)), len(dims(b)))
    left, right = ((1,) * (rank - len(dims(x))) + dims(x) for x in (a, b))
    return tuple(m * n for m, n in zip(left, right, strict=True))


def _kron_vjp(back: Pullback, a: Operand, b: Operand) -> None:
    def kron(a: Operand, b: Operand) -> object:
        rank = back.y.ndim
        left, right = (xp.array(x, ndmin=rank) for x in (a, b))
        return left[(slice(None), None) * rank] * right[(None, slice(None)) * rank]

    back.through(kron, a, b)


def _without(names: DimNames, *dims: int) -> DimNames:
    return names.without(names.axes(dims))


def _of_two(x1: object, x2: object, /, out: object = None, *, axis: int = -1) -> None:
    """The parameters of the generalised ufuncs."""


def _operands(call: Call) -> tuple[DimNames, DimNames]:
    # `@=` spells out the default, in which each operand's core dimensions are its last.
    for axes in map(listed, call["axes"] or ()):
        if axes != list(range(-len(axes), 0)):
            call.refuse("with `axes`")
    return call.names(0), call.names(1)


def _matvec_names(call: Call) -> DimNames:
    matrices, vectors = _operands(call)
    return _without(matrices.matmul(vectors.moved([*range(len(vectors)), None])), -1)


def _vecmat_names(call: Call) -> DimNames:
    vectors, matrices = _operands(call)
    rows = vectors.moved([*range(len(vectors) - 1), None, vectors.axis(-1)])
    return _without(rows.matmul(matrices), -2)


def _shared_axis(call: Call, a: DimNames, b: DimNames) -> int:
    """The `axis` that NumPy looks for in both operands. A name becomes a place from the end."""
    if isinstance(name := call["axis"], str):
        a.broadcast(b)
        holder = a if name in a else b
        call["axis"] = holder.axis(name) - len(holder)
    return int(call["axis"])


def _vecdot_names(call: Call) -> DimNames:
    if call["keepdims"]:
        call.refuse("with `keepdims`")
    a, b = _operands(call)
    axis = _shared_axis(call, a, b)
    return _without(a, axis).broadcast(_without(b, axis))


def _cross_names(call: Call) -> DimNames:
    a, b = _operands(call)
    if call["axis"] is None:
        if (call["axisa"], call["axisb"], call["axisc"]) != (-1, -1, -1):
            call.refuse("with `axisa`, `axisb` or `axisc`")
    elif _shared_axis(call, a, b) != -1 and len(a) != len(b):
        call.refuse("along any but the last axis of arrays of two ranks")
    return a.broadcast(b)


def _dot_names(call: Call, axis: int = -2) -> DimNames:
    """For a sum over the last axis of `a`, and `axis` of `b` unless that is a vector."""
    a, b = _operands(call)
    return _without(a, -1).outer(_without(b, max(axis, -len(b)))) if a and b else a.broadcast(b)


def _outer_names(call: Call) -> DimNames:
    return DimNames.outer(*map(raveled, _operands(call)))


def _tensordot_names(call: Call) -> DimNames:
    a, b, axes = call.names(0), call.names(1), call["axes"]
    if isinstance(axes, str):
        axes = (axes, axes)
    elif is_single(axes):
        axes = (range(-axes, 0), range(axes))
    left, right = (names.axes(listed(dims)) for names, dims in zip((a, b), axes, strict=True))
    call["axes"] = (left, right)
    return a.without(left).outer(b.without(right))


_gufunc = partial(Function, parameters=_of_two)
# The lowerings have checked the sizes before they leave a product to the host.
_checked = partial(Function, demands=any_sizes, parameters=lambda a, b, out=None: None)

RECORDS = (
    _gufunc(
        np.matmul,
        np.linalg.matmul,
        lower=matmul,
        names=lambda call: DimNames.matmul(*_operands(call)),
    ),
    _gufunc("numpy.matvec", names=_matvec_names),
    _gufunc("numpy.vecmat", names=_vecmat_names),
    _gufunc(
        np.vecdot,
        np.linalg.vecdot,
        lower=vecdot,
        vjp=_vecdot_vjp,
        is_holomorphic=True,
        demands=any_sizes,
        names=_vecdot_names,
    ),
    _checked(
        np.dot, lower=dot, method="dot", vjp=_scalar_vjp, is_holomorphic=True, names=_dot_names
    ),
    _checked(
        np.inner,
        lower=inner,
        vjp=_scalar_vjp,
        is_holomorphic=True,
        names=partial(_dot_names, axis=-1),
    ),
    _checked(np.vdot, lower=vdot, vjp=_vdot_vjp, is_holomorphic=True, names=lambda call: NO_NAMES),
    Function(np.tensordot, lower=tensordot, names=_tensordot_names),
    Function(np.outer, lower=outer, names=_outer_names),
    Function(np.cross, lower=cross, names=_cross_names),
    Function(np.linalg.tensordot, names=_tensordot_names),
    Function(np.linalg.outer, names=_outer_names),
    Function(np.linalg.cross, names=_cross_names),
    HostFunction(
        np.linalg.matrix_power,
        result=_matrix_power,
        demands=square,
        vjp=_matrix_power_vjp,
        is_holomorphic=True,
    ),
    HostFunction("scipy.linalg.expm", result=_expm, demands=square, vjp=_expm_vjp),
    HostFunction(np.linalg.multi_dot, result=_multi_dot, vjp=_multi_dot_vjp, is_holomorphic=True),
    HostFunction(np.kron, result=_kron, demands=any_sizes, vjp=_kron_vjp, is_holomorphic=True),
)
