"""What the rules of the decompositions share, for repeated values and dependent columns.

There LAPACK's choice of vectors is arbitrary. A result that does not use those vectors has its
gradient. One that does may still be smooth, as `(v * exp(w)) @ v.T` is, but its gradient cannot be
told from the cotangents, so it is NaN.
"""

from __future__ import annotations

from anyshape._base.originals import np
from anyshape._ops.elementwise.selection import where
from anyshape._ops.lowering.views import iota
from anyshape._ops.rules.vjp import DISCARDED, Pullback, with_vjp, xp
from anyshape._tracer.values.array import TracedArray


def resolution(a: TracedArray) -> float:
    """The least relative gap to divide by, which leaves six digits of 16, or two of 7."""
    return 1e-9 if a.dtype.char in "dD" else 1e-5


def _size(a: TracedArray, axis: int | tuple[int, ...]) -> TracedArray:
    size: TracedArray = abs(a).sum(axis, keepdims=True)
    return size


def noise_of(values: TracedArray) -> TracedArray:
    """How far rounding may have moved the sorted eigenvalues or singular values of a matrix."""
    ends = abs(values[..., :1]) + abs(values[..., -1:])
    return 8 * float(np.finfo(values.dtype).eps) * ends


def undefined_where(
    g: TracedArray, is_undefined: TracedArray, is_unused: TracedArray
) -> TracedArray:
    """The cotangent `g` with NaN for the elements that have no derivative, unless they are unused.

    As a linear function of `g` it is NaN there in any case, which is what forward mode sees.
    """
    return with_vjp(where(is_undefined & ~is_unused, np.nan, g), _undefined_vjp, g, is_undefined)


def _undefined_vjp(back: Pullback, g: TracedArray, is_undefined: TracedArray) -> None:
    back.add(g, back.g * where(is_undefined, np.nan, xp.ones_like(g)))


def unused_columns(
    back: Pullback, of_values: TracedArray | None, *of_vectors: TracedArray
) -> TracedArray:
    """For each value, as a row, whether the result depends neither on it nor on its vectors."""
    is_unused: TracedArray = xp.all([(g == 0).all(-2, keepdims=True) for g in of_vectors], 0)
    if of_values is None:
        return is_unused
    # The zeros could be chance, as where `log(w)` is 0 in `(v * log(w)) @ v.T`. It takes a
    # selection to leave some values out, and a mask to leave out all.
    is_unused = is_unused & (of_values == 0)[..., None, :] & (back.level > 0)
    return is_unused if back.level == DISCARDED else is_unused & ~is_unused.all(-1, keepdims=True)


class Spacing:
    """The differences between the sorted values of a decomposition."""

    def __init__(self, values: TracedArray) -> None:
        self._values, row, places = values, values[..., None, :], iota(values.shape[-1])
        self._gaps, self._is_other = row - values[..., None], places[:, None] != places
        least = resolution(values) * xp.minimum(abs(row), abs(row).mT) + noise_of(row)
        self._is_tie = abs(self._gaps) <= least
        self.is_repeated: TracedArray = (self._is_tie & self._is_other).any(-2, keepdims=True)
        """For each value, as a row, whether another is too near to tell their vectors apart."""

    def dividing(self, turn: TracedArray) -> TracedArray:
        """`turn[i, j] / (values[j] - values[i])`, and 0 for values that tie."""
        return turn / where(self._is_tie, np.inf, self._gaps)

    def checked(self, core: TracedArray, terms: TracedArray) -> TracedArray:
        """`core` with NaN where a small gap has blown up the rounding errors of `terms`.

        That takes no tie: the eigenvalues of a matrix of size 1e-15 may be well apart by ratio,
        and their exponentials still all but equal.
        """
        limit, gaps = resolution(core), abs(self._gaps)
        sizes = _size(terms, -2)
        is_near = gaps <= limit * xp.maximum(_size(self._values, -1), 1)[..., None]
        is_noise = limit * xp.maximum(sizes, sizes.mT) > gaps * _size(core, (-2, -1))
        return core * where(is_near & is_noise & ~self._is_tie, np.nan, xp.ones_like(core))
