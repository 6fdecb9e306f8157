"""A compiled function on the uneven chunks of a Dask array, in two worker processes."""

import dask.array as da
import numpy as np
from anyshape import jit
from distributed import Client


@jit(strict=True)
def standardised(x):
    """Each row with mean 0 and variance 1."""
    return (x - x.mean(axis=1, keepdims=True)) / x.std(axis=1, keepdims=True)


def main():
    x = np.random.default_rng(0).standard_normal((10_000, 50))
    blocks = da.from_array(x, chunks=((4_000, 1, 3_499, 2_500), 50))
    with Client(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None):
        result = blocks.map_blocks(standardised, dtype=x.dtype).compute()
    np.testing.assert_allclose(result, standardised.__wrapped__(x), atol=1e-12)
    print(f"{blocks.npartitions} chunks of {blocks.chunks[0]} rows match NumPy")


if __name__ == "__main__":
    main()
