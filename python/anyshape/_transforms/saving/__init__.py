"""Graphs apart from the function that was traced: in a file, or from text.

`detaching` turns a recording's guards and recipe into data, `files` stores that, and `attaching`
makes a recording of it again. `docs/graph-format.md` describes the file.
"""
