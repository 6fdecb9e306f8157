"""The derivatives of pairwise distances, against finite differences."""

import numpy as np
import pytest
from anyshape import grad
from scipy.spatial.distance import cdist, pdist, squareform
from slopes import check_gradient
from transposes import check_transposes, drawn


@pytest.mark.parametrize("metric", ["euclidean", "sqeuclidean", "cityblock", "chebyshev", "cosine"])
def test_each_metric(metric):
    def distances(x, y):
        return pdist(x, metric), squareform(pdist(y, metric)) @ cdist(y, x, metric)

    check_gradient(distances, *drawn((4, 3), (5, 3)))


def test_both_forms_of_distances():
    check_transposes(lambda x: squareform(x, checks=False), [1], [10], [(4, 4)])


def test_one_plan_serves_any_number_of_points():
    slope = grad(lambda x: squareform(pdist(x, "sqeuclidean")).sum())
    for x in drawn((3, 2), (8, 4), (30, 3)):
        np.testing.assert_allclose(slope(x), 4 * len(x) * (x - x.mean(0)))
    assert slope.stats().traces == 1
