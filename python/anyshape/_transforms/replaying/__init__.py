"""Passes that add a traced function to the graph again, in another form.

The function is traced as usual, and what that has added is *retracted* and read as a tree of
`blocks`. A *replay* then copies it step by step: with tangents, with a batch axis, or saving what
its reverse needs. Rust has the rule of each primitive. Regions and the records' rules are here.
"""
