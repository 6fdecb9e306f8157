"""The oracle of the gradient tests: central differences of the plain NumPy function."""

import warnings

import numpy as np
from anyshape import grad, jvp, value_and_grad, vmap
from round_trip import from_file


def leaves(tree):
    if isinstance(tree, dict):
        tree = list(tree.values())
    return [x for item in tree for x in leaves(item)] if isinstance(tree, tuple | list) else [tree]


def inner(a, b):
    return sum(np.sum(x * y) for x, y in zip(leaves(a), leaves(b), strict=True))


def difference(function, params, direction, step):
    """The derivative of each of a function's results along `direction`, to fourth order."""

    def at(distance):
        moved = [p + distance * step * d for p, d in zip(params, direction, strict=True)]
        floats = [float(x) if type(p) is float else x for x, p in zip(moved, params, strict=True)]
        return leaves(function(tuple(floats)))

    points = zip(at(-2), at(-1), at(1), at(2), strict=True)
    return [(a - 8 * b + 8 * c - d) / (12 * step) for a, b, c, d in points]


def assert_close(got, want, tolerance):
    scale = max(1.0, *(np.abs(leaf).max(initial=0) for leaf in leaves(want)))
    for a, b in zip(leaves(got), leaves(want), strict=True):
        assert np.shape(a) == np.shape(b)
        np.testing.assert_allclose(a, b, rtol=0, atol=tolerance * scale, equal_nan=False)


def check_calls(function, *points):
    """Checks one `value_and_grad` at each point in turn, against differences."""
    compiled = value_and_grad(function)
    for x in points:
        value, slopes = compiled(x)
        want = [difference(lambda p: function(*p), [x], [d], 1e-4)[0] for d in np.eye(len(x))]
        np.testing.assert_allclose(value, function(x), rtol=1e-12)
        np.testing.assert_allclose(slopes, want, rtol=1e-6, atol=1e-8)
    assert compiled.stats().compiled_calls == len(points)
    return compiled


def check_batched(compiled, params, direction, step):
    """Checks `vmap` of a `value_and_grad` against a loop, and the gradient of a `vmap`."""
    moved = zip(params, direction, strict=True)
    batch = tuple(
        np.stack([p, p + step * d, p - step * d]).astype(np.result_type(p)) for p, d in moved
    )
    rows = [leaves(compiled(tuple(map(like_of, params, row)))) for row in zip(*batch, strict=True)]
    values, *slopes = map(np.stack, zip(*rows, strict=True))
    assert_close((mapped := vmap(compiled))(batch), (values, slopes), 1e-9)
    assert mapped.state().graph is not None, mapped.explain()
    loss = compiled.__wrapped__.fn
    assert_close(grad(lambda batch: vmap(loss)(batch).sum())(batch), slopes, 1e-9)


def like_of(param, row):
    return type(param)(row) if type(param) in (float, complex) else row


def check_gradient(function, *params, order=2, step=1e-4, tolerance=1e-7):
    """Checks a random projection of `function`: in both modes, batched, and to second order."""
    rng = np.random.default_rng(0)

    def like(tree):
        return tuple(rng.standard_normal(np.shape(leaf)) for leaf in leaves(tree))

    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)
        weights, direction = like(function(*params)), like(params)

        def loss(params):
            # Not linear, so that each cotangent depends on the parameters too.
            results = leaves(function(*params))
            return inner(results, weights) + np.sin(0.1 * inner(results, weights))

        compiled = value_and_grad(loss)
        value, gradient = compiled(params)
        assert_close(value, loss(params), 1e-12)
        assert_close(compiled.state().fallback(params), (value, gradient), 1e-11)
        assert_close(from_file(compiled)(params), (value, gradient), 1e-11)
        for position, (param, slope) in enumerate(zip(params, gradient, strict=True)):
            assert (np.shape(slope), np.result_type(slope)) == (
                np.shape(param),
                np.result_type(param),
            )
            alone = [d * (i == position) for i, d in enumerate(direction)]
            assert_close([inner(gradient, alone)], difference(loss, params, alone, step), tolerance)
        assert_close(jvp(loss, (params,), (direction,)), (value, inner(gradient, direction)), 1e-9)
        check_batched(compiled, params, direction, step)
        if order > 1:
            product = grad(lambda params: inner(grad(loss)(params), direction))(params)
            expected = difference(lambda params: compiled(params)[1], params, direction, step)
            assert_close(product, expected, tolerance)
            assert_close(jvp(grad(loss), (params,), (direction,))[1], product, 1e-8)
