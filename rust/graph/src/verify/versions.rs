//! The rules on versions and stores, which hold in a flat graph.

use rustc_hash::FxHashSet;

use super::{Verdict, VerifyError, at, ensure};
use crate::{Graph, Node, NodeId, Op, PerNode, View};

/// Follows the versions of each allocation through a graph.
#[derive(Default)]
pub(super) struct Versions {
    /// The version that each node is, or is a view of, and its allocation.
    of: PerNode<(NodeId, NodeId)>,
    /// The newest version of each allocation.
    newest: PerNode<NodeId>,
    /// The inputs whose newest version is not stored yet.
    unstored: FxHashSet<NodeId>,
}

impl Versions {
    fn is_newest(&self, value: NodeId) -> bool {
        let (version, allocation) = self.of[value];
        self.newest[allocation] == version
    }

    /// Checks what must hold once every node has run.
    pub fn finish(&self, graph: &Graph) -> Result<(), VerifyError> {
        for &output in &graph.outputs {
            ensure(self.is_newest(output), "an output is an old version").map_err(at(output))?;
        }
        let unstored = self.unstored.iter().min();
        unstored.map_or(Ok(()), |&input| Err(at(input)("a written input is never stored")))
    }

    pub fn step(&mut self, graph: &Graph, id: NodeId, node: &Node) -> Verdict {
        if !matches!(node.op, Op::Empty(_) | Op::Result(_) | Op::View(View::Index(_))) {
            let current = node.operands.iter().all(|&operand| self.is_newest(operand));
            ensure(current, "it reads a version that has been overwritten")?;
        }
        if node.op.may_raise() {
            ensure(self.unstored.is_empty(), "it may raise before an earlier write is stored")?;
        }
        self.newest.push(id);
        let mut place = (id, id);
        match node.op {
            Op::View(_) => place = self.of[node.operands[0]],
            Op::Store(position) => {
                place = self.of[node.operands[0]];
                let own = graph.nodes[place.1].op == Op::Input(position);
                ensure(own && place.0 == node.operands[0], "not a version of that input")?;
                self.unstored.remove(&place.1);
            }
            _ if node.op.is_write() => {
                let (version, allocation) = self.of[node.operands[0]];
                ensure(version == node.operands[0], "its base is a view")?;
                match graph.nodes[allocation].op {
                    Op::Constant(_) | Op::Number(_) => return Err("its base cannot be written"),
                    Op::Input(_) => _ = self.unstored.insert(allocation),
                    _ => {}
                }
                self.newest[allocation] = id;
                place = (id, allocation);
            }
            _ => {}
        }
        self.of.push(place);
        Ok(())
    }
}
