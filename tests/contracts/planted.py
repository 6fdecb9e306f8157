"""Programs with one shape bug each. The line at fault is marked."""

import numpy as np
from anyshape import Float, Float32, Float64, Int

Array = np.ndarray


def wrong_axis(x: Float[Array, "n m"]) -> Float[Array, "n"]:
    return x.sum(axis=0)  # fault


def no_keepdims(x: Float[Array, "n m"]) -> Float[Array, "n m"]:
    e = np.exp(x)
    return e / e.sum(axis=1)  # fault


def no_transpose(q: Float[Array, "n d"], k: Float[Array, "m d"]) -> Float[Array, "n m"]:
    return q @ k  # fault


def transposed_stack(
    q: Float[Array, "*b n d"], k: Float[Array, "*b m d"]
) -> Float[Array, "*b n m"]:
    return q @ k.T  # fault


def stencil_off_by_one(u: Float[Array, "n"]) -> Float[Array, "n-2"]:
    return u[2:] - 2 * u[1:] + u[:-2]  # fault


def column_minus_vector(y: Float[Array, "n 1"], target: Float[Array, "n"]) -> Float[Array, "n 1"]:
    return (y - target) ** 2  # fault


def squeezed_batch(x: Float[Array, "batch d"], w: Float[Array, "d 1"]) -> Float[Array, "batch"]:
    return (x @ w).squeeze()  # fault


def odd_length(x: Float[Array, "n"]) -> Float[Array, "n//2"]:
    return x[::2] + x[1::2]  # fault


def uneven_heads(x: Float[Array, "seq d"]) -> Float[Array, "seq 2 d//2"]:
    return x.reshape(len(x), 2, -1)  # fault


def fixed_table(x: Float[Array, "seq d"], table: Float[Array, "512 d"]) -> Float[Array, "seq d"]:
    return x + table[: len(x)]  # fault


def axis_from_the_front(x: Float[Array, "*batch n d"]) -> Float[Array, "*batch d"]:
    return x.mean(axis=0)  # fault


def promoted(x: Float32[Array, "n"], y: Float64[Array, "n"]) -> Float32[Array, "n"]:
    return x * y  # fault


def rare_branch(x: Float[Array, "n m"]) -> Float[Array, "n m"]:
    if len(x) > 1000:
        return x.T  # fault
    return x


def short_input(u: Float[Array, "n"]) -> Float[Array, ""]:
    return u[1] - u[0]  # fault


def normal_equations(x: Float[Array, "n d"], y: Float[Array, "n"]) -> Float[Array, "d"]:
    return np.linalg.solve(x @ x.T, x.T @ y)  # fault


def mask_on_rows(x: Float[Array, "n m"]) -> Float[Array, "kept m"]:
    return x[x.sum(axis=0) > 0]  # fault


def labels_by_class(p: Float[Array, "n k"], labels: Int[Array, "n"]) -> Float[Array, "n"]:
    return p[np.arange(p.shape[1]), labels]  # fault


def stretched_in_place(x: Float[Array, "#n"], y: Float[Array, "#n"]) -> Float[Array, "n"]:
    x += y  # fault
    return x
