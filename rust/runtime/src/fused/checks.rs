//! Checking the indices of a scatter before it writes anything, as NumPy does.

use anyshape_graph::NodeId;
use anyshape_kernels::Scatterer;

use super::{Formula, Fused};

impl Fused {
    /// Keeps only what finds a bad index in the scatters that are `wanted`, and writes nothing.
    pub fn into_checks(mut self, wanted: impl Fn(NodeId) -> bool) -> Self {
        let mut is_needed = vec![false; self.values.len()];
        for (index, value) in self.values.iter_mut().enumerate().rev() {
            if let Formula::Scatter { scatterer, along, .. } = &mut value.formula
                && wanted(value.nodes[0])
            {
                // An index stands in for the values, and any order will do.
                (*scatterer, value.operands[0]) = (Scatterer::CHECK, value.operands[1]);
                (*along, value.spans) = Default::default();
                is_needed[index] = true;
            }
            if is_needed[index] {
                value.operands.iter().for_each(|&operand| is_needed[operand] = true);
            }
        }
        let values = std::mem::take(&mut self.values).into_iter().zip(is_needed);
        self.writes.clear();
        self.keep(values.map(|(value, is_needed)| is_needed.then_some(value)).collect());
        self
    }
}
