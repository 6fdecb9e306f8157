"""A graph as an ONNX model.

`model` makes the inputs and outputs, and `walk` translates the nodes between them by the tables of
`ufuncs`, `reductions` and `calls`. All build a `net`, and only `protos` imports `onnx`.
"""
