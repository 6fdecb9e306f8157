"""The tracer: it runs a sandboxed copy of a function on proxies, and records a graph and guards.

A trace has no effects, so abandoning it is always safe. Two rules keep it right:

- whatever the function reads from outside is guarded, and what has no rule is refused;
- a proxy never steers a branch differently from the real object, or the trace is abandoned.

It knows no function of NumPy's. Those come from the `Vocabulary` that each trace is given.
"""
