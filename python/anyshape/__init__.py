"""Compile plain NumPy once, run it at any shape."""
