"""Reductions, running sums and differences, sorting, statistics, and `scipy.special`."""
