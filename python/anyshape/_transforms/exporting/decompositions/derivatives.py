"""The host calls of our own that derivatives make."""

from __future__ import annotations

from anyshape._base.originals import np
from anyshape._transforms.exporting.decompositions.common import Array, inexact, named_in


def carried(x: Array, terms: Array, axis: int) -> Array:
    """The sums `terms[i] + x[i + 1] * sums[i + 1]`, which derivatives of `cumprod` need."""
    sums, factors = np.moveaxis(terms, axis, -1), np.roll(np.moveaxis(x, axis, -1), -1, -1)
    reach, count = 1, sums.shape[-1]
    while reach < count:
        further = sums + factors * np.roll(sums, -reach, -1)
        sums = np.where(np.arange(count) + reach < count, further, sums)
        factors, reach = factors * np.roll(factors, -reach, -1), 2 * reach
    return np.moveaxis(sums, -1, axis)


def cofactors(a: Array) -> Array:
    """The derivative of a determinant. That of a singular matrix would need an SVD."""
    size = np.linalg.det(inexact(a))[..., None, None]
    found = size * np.linalg.inv(inexact(a)).mT
    if ~np.all((np.abs(size) > 1e-300) & np.isfinite(found)):
        raise ValueError("the determinant is zero, or out of range")
    return found


FUNCTIONS = named_in("anyshape", carried, cofactors)
