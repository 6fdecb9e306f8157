"""SciPy's functions that are no ufuncs. Records name them, so SciPy is never imported."""
