"""Python's own operators, builtins and standard library, as a trace may use them.

Importing this package gives the stand-ins of numbers their arithmetic, and adds to the vocabulary.
"""

from anyshape._python import arithmetic, builtin, data_arithmetic, library, maths, raising  # noqa: F401
