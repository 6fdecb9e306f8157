"""Python's own operators on numbers, its builtins and its standard library."""
