//! Counting what the traced call would have had NumPy do.

use super::Builder;
use crate::layout::Evaluate;
use crate::{Node, NodeId, Op};

/// What some nodes compute, at the sizes of the traced call.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Work {
    /// Operations on arrays.
    pub array_operations: u64,
    /// Views, and operations on scalars.
    pub light_operations: u64,
    /// The elements that the operations visit.
    pub elements: f64,
}

/// BLAS does about this many multiplications in the time that a ufunc takes for one element.
const PRODUCTS_PER_ELEMENT: f64 = 8.0;

impl Builder {
    /// The work of the nodes from position `first` on.
    pub fn work_from(&self, first: usize) -> Work {
        let mut work = Work::default();
        for node in (first..self.nodes().len()).map(|index| &self.nodes()[NodeId::new(index)]) {
            let operand = |position: usize| &self.nodes()[node.operands[position]];
            let visited = match node.op {
                Op::Input(_) | Op::Constant(_) | Op::Number(_) => continue,
                Op::Empty(_) | Op::Store(_) | Op::Result(_) => continue,
                Op::For(_) | Op::While(_) | Op::If(_) | Op::Snapshot(_) | Op::Guard(_) => continue,
                Op::View(_) | Op::Item(_) | Op::Math(_) | Op::Complex => None,
                Op::Iota | Op::Map(_) | Op::Cast(_) | Op::Gather(_) | Op::Roll(_) => Some(node),
                Op::Scan(..) | Op::Correlate(_) => Some(node),
                Op::Update(_) => Some(operand(1)),
                Op::Scatter(_) => Some(operand(2)),
                Op::Reduce(..) => Some(operand(0)),
                // A host call may read little of its arguments, as a lookup does.
                Op::Call(_) | Op::Matmul => Some(node),
            };
            match visited.filter(|visited| !visited.dims().is_empty()) {
                Some(_) => work.array_operations += 1,
                None => work.light_operations += 1,
            }
            work.elements += match node.op {
                Op::Matmul => {
                    let inner = operand(0).dims().last().and_then(|dim| self.sizes.value(dim));
                    let products = self.elements(node) * inner.unwrap_or(0) as f64;
                    (products / PRODUCTS_PER_ELEMENT).max(self.elements(node))
                }
                _ => visited.map_or(0.0, |visited| self.elements(visited)),
            };
        }
        work
    }

    /// A size that depends on the data counts as 0.
    fn elements(&self, node: &Node) -> f64 {
        node.dims().iter().map(|dim| self.sizes.value(dim).unwrap_or(0) as f64).product()
    }
}
