"""How many threads a compiled function may use."""

from __future__ import annotations

import operator
import os
import warnings

from anyshape import _core


def get_num_threads() -> int:
    """The most threads that one call uses, the caller's included."""
    return _core.thread_count()


def set_num_threads(count: int) -> None:
    """Sets the most threads that one call uses, for the whole process. No result depends on it.

    Matrix products run in NumPy's BLAS, which has a setting of its own.
    """
    if isinstance(count, bool) or not hasattr(count, "__index__"):
        raise TypeError(f"the number of threads must be an int, not {count!r}")
    if not 1 <= operator.index(count) <= _core.MAX_THREADS:
        raise ValueError(
            f"the number of threads must be from 1 to {_core.MAX_THREADS}, not {count}"
        )
    _core.set_thread_count(operator.index(count))


def _follow_environment() -> None:
    # OpenMP's variable may list a count for each level of nesting.
    for name in ("ANYSHAPE_NUM_THREADS", "OMP_NUM_THREADS"):
        if text := os.environ.get(name, "").partition(",")[0].strip():
            try:
                return set_num_threads(int(text))
            except ValueError:
                wanted = f"a whole number from 1 to {_core.MAX_THREADS}"
                warnings.warn(
                    f"{name}={text!r} is ignored: it must be {wanted}", RuntimeWarning, stacklevel=1
                )
    return None


_follow_environment()
