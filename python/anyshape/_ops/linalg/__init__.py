"""Products, norms, decompositions and solvers."""
