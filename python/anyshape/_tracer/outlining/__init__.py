"""Outlining: making functions out of parts of a function, so that each can be traced by itself.

`source` finds a function's syntax tree and compiles trees in its place.
"""
