"""The copy of the user's function that a trace runs, and the proxies of all that it reads.

NumPy's override protocols miss `np.asarray`, `np.zeros(x.shape)` and `table[index]`, and would
freeze globals into constants. So a trace runs the function's own code with other globals, cells and
builtins, which are fetched through a `GuardBuilder`. Nothing real is patched.
"""
