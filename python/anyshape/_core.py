"""Python finds this file only if the extension module, which has the same name, is missing.

It also shows import-linter, which reads only `.py` files, that `_core` is a module.
"""

raise ImportError("anyshape's extension module has not been built\nhelp: run `make build`")
