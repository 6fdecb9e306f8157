"""`scipy.spatial.distance`, for the metrics that are sums of differences."""

from __future__ import annotations

from anyshape._base.originals import np
from anyshape._transforms.exporting.decompositions.common import Array, inexact, named_in


def _length(gaps: Array, metric: str) -> Array:
    if metric == "cityblock":
        return np.abs(gaps).sum(-1)
    if metric not in ("euclidean", "sqeuclidean"):
        raise NotImplementedError(metric)
    squares = (gaps * gaps).sum(-1)
    return np.sqrt(squares) if metric == "euclidean" else squares


def cdist(first: Array, second: Array, metric: str = "euclidean") -> Array:
    return _length(inexact(first)[:, None] - second, metric)


def pdist(points: Array, metric: str = "euclidean") -> Array:
    rows, columns = np.triu_indices(points.shape[0], 1)
    return _length(inexact(points)[rows] - points[columns], metric)


def squareform(given: Array, *, checks: bool = True) -> Array:
    if given.ndim == 2:
        if checks and ~(np.all(given == given.T) & np.all(np.diagonal(given) == 0)):
            raise ValueError("a distance matrix is symmetric, and zero on its diagonal")
        return given[np.triu_indices(given.shape[0], 1)]
    count = int(np.sqrt(np.asarray(2.0 * given.shape[0]))) + 1
    if count * (count - 1) != 2 * given.shape[0]:
        raise ValueError("there is not one distance for each pair")
    rows, columns = np.triu_indices(count, 1)
    square = np.zeros((count, count), given.dtype)
    square[rows, columns] = square[columns, rows] = given
    return square


FUNCTIONS = named_in("scipy.spatial.distance", cdist, pdist, squareform)
