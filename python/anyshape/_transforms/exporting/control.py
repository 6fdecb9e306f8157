"""`Loop` and `If`. The token of a body that has checks is one more of its results."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence

from anyshape._transforms.exporting.net import (
    BOOL,
    INT64,
    Block,
    Int,
    Operation,
    Tensor,
    checked,
    constant,
    emit,
    net,
    tensor,
)
from anyshape._transforms.exporting.tensors import LONGEST_AXIS, where


def give(values: Iterable[Tensor], names: Sequence[str] = ()) -> None:
    """Ends the present block. Each output must be a tensor of its own that the block has made."""
    block = net().block
    unused = {x.name for operation in block.operations for x in operation.outputs}
    for position, value in enumerate(values):
        if names or value.name not in unused:
            source, value = value, net().new_tensor(value.dtype, value.rank)
            value.name = names[position] if names else value.name
            block.operations.append(
                Operation("Identity", net().label("Identity"), [source], [value], {})
            )
        unused.discard(value.name)
        block.outputs.append(value)


def _with_token(results: list[Tensor]) -> list[Tensor]:
    """The results of a region after the first, which becomes the token."""
    after = next(net().serials)
    for result in results:
        result.after = after
    net().block.token = results[0]
    return results[1:]


def loop(
    count: Int | None,
    initial: Sequence[Tensor],
    turn: Callable[..., Sequence[Tensor | bool]],
) -> list[Tensor]:
    """The last state, and then each other result of all the turns as a stack.

    `turn(index, *state)` gives whether to go on, the next state, and any other results.
    """
    before, location = net().block.token, net().location
    with net().inside() as body:
        types = [(INT64, 0), (BOOL, 0), *((x.dtype, x.rank) for x in initial)]
        index, _, *state = body.inputs = [net().new_tensor(*each) for each in types]
        outputs = [tensor(x, BOOL) for x in turn(index.within(0, LONGEST_AXIS), *state)]
        if has_checks := body.token is not before:
            assert body.token is not None
            body.inputs.insert(2, net().new_tensor(INT64, 0))
            outputs.insert(1, body.token)
            initial = [constant(0), *initial]
        give(outputs)
    net().move_to(location)
    # A loop may never end if what was assumed before it is false.
    true = constant(True)
    start = [None, checked(true)] if count is None else [checked(tensor(count)), true]
    types = [(x.dtype, x.rank + (at >= len(initial))) for at, x in enumerate(outputs[1:])]
    results = emit("Loop", [*start, *initial], types, {"body": body})
    return _with_token(results) if has_checks else results


def _either(a: Tensor, b: Tensor) -> Tensor:
    """One tensor, with only the bounds that both arms have given it."""
    return a.within(min(a.bounds[0], b.bounds[0]), max(a.bounds[1], b.bounds[1]))


def branch(test: Tensor, *arms: Callable[[], Sequence[Tensor]]) -> list[Tensor]:
    """What the first arm gives if `test` holds, and else what the second does."""
    outer, location = net().block, net().location
    blocks: list[Block] = []
    given: list[Sequence[Tensor]] = []
    for arm in arms:
        with net().inside() as block:
            given.append(arm())
        blocks.append(block)
    net().move_to(location)
    pairs = list(zip(*given, strict=True))
    differing = [(a, b) for a, b in pairs if a.name != b.name]
    if has_checks := any(block.token is not outer.token for block in blocks):
        first, second = (constant(0) if x.token is None else x.token for x in blocks)
        differing.insert(0, (first, second))
    if any(block.operations for block in blocks) or any(a.rank for a, _ in differing):
        for block, outputs in zip(blocks, zip(*differing, strict=True), strict=False):
            with net().inside(block):
                give(outputs)
        types = [(a.dtype, a.rank) for a, _ in differing]
        bodies = {"then_branch": blocks[0], "else_branch": blocks[1]}
        results = emit("If", [checked(test) if has_checks else test], types, bodies)
    else:
        results = [where(test, a, b) for a, b in differing]
    chosen = iter(_with_token(results) if has_checks else results)
    return [_either(a, b) if a.name == b.name else next(chosen) for a, b in pairs]
