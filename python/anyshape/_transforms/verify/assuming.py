"""The conditions of `assuming`, as people write them."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator


def _comparisons(node: ast.expr) -> Iterator[str]:
    match node:
        case ast.BoolOp(ast.And(), parts) | ast.Tuple(parts):
            for part in parts:
                yield from _comparisons(part)
        case ast.Compare(first, ops, others):
            for left, op, right in zip([first, *others], ops, others, strict=False):
                yield ast.unparse(ast.Compare(left, [op], [right]))
        case _:
            yield ast.unparse(node)


def conditions_in(assuming: object) -> list[str]:
    """One text for each comparison. They may be joined by `and`, by commas, or as `1 < n < 9`."""
    if not isinstance(assuming, str):
        if not isinstance(assuming, Iterable):
            raise TypeError(f'`assuming` takes conditions such as "n >= 2", not {assuming!r}')
        return [condition for text in assuming for condition in conditions_in(text)]
    try:
        return list(_comparisons(ast.parse(assuming.strip(), mode="eval").body))
    except SyntaxError:
        # Our own parser says better what is wrong with it.
        return [assuming]
