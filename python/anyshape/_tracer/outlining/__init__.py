"""Outlining: making functions out of parts of a function, so that each can be traced by itself.

`source` finds a function's syntax tree and compiles trees in its place. `variables` says what
statements read and write. `lifting` breaks a statement into steps around an obstacle, and
`function` turns a run of statements into a function of its live variables.

Nothing here traces, or knows what will be done with the functions.
"""
