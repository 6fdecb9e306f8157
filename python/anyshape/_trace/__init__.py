"""The tracer: running a sandboxed copy of a function on stand-ins, to record what it does.

A trace has no effects, so abandoning it is always safe. Two rules keep it honest:

- whatever the function reads from outside passes the gate, which denies by default;
- a stand-in never steers a branch differently from the real thing, or the trace is abandoned.
"""
