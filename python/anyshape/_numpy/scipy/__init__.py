"""The functions of SciPy that are no ufuncs. They are known by name, so it is never imported."""

from anyshape._numpy.scipy import linalg, signals, special  # noqa: F401
