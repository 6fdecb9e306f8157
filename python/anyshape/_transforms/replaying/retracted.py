"""One traced call, taken back out of the graph for a pass to replay."""

from __future__ import annotations

from collections.abc import Sequence

from anyshape._tracer.scope import Node
from anyshape._tracer.trace import current
from anyshape._transforms.replaying.blocks import Block, read
from anyshape._transforms.replaying.exits import dead_end
from anyshape._transforms.replaying.ownership import check_rows
from anyshape._transforms.replaying.replay import Replay, in_scratch


class Retractable:
    """All that is added to the present body from now on."""

    def __init__(self) -> None:
        self._point = current().replayer.point()
        self._names: dict[Node, Node] = {}
        """What each retracted node is called in the newest block."""
        self.first = self._point.nodes

    def __getitem__(self, node: Node) -> Node:
        node = current().replayer.resolved(node)
        return self._names.get(node, node)

    def retract(self, outputs: Sequence[Node]) -> Block:
        """Takes it back. In the block, no node stands for two values."""
        replayer = current().replayer
        draft = replayer.retract(self._point)
        self._names = {node: node for node in replayer.nodes_of(draft)}
        block = read(draft, self.first, outputs)
        check_rows(block)
        if current().rolls and block.has_effects:
            replayer.set_exit(dead_end("cannot start over without repeating its effects"))
        # A loop's body calls an array that it writes in place by its outer name.
        return self.rewritten(block, Replay()) if block.has_regions else block

    def rewritten(self, block: Block, replay: Replay) -> Block:
        """The block that `replay` makes of the newest one, outside the graph."""
        new = in_scratch(lambda: replay.run(block))
        self._names = {node: replay[name] for node, name in self._names.items()}
        return new

    def replace(self, replay: Replay, excluded: frozenset[Node] | set[Node] = frozenset()) -> None:
        """Lets the tracer go on with the values that `replay` has added to the graph."""
        names = self._names.items()
        current().replayer.forward([(node, replay[x]) for node, x in names if x not in excluded])
