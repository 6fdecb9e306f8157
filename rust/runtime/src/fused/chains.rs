//! Joining float arithmetic into chains, whose running value stays in registers.

use anyshape_graph::Axes;
use anyshape_kernels::{FlagUse, Loop, MAX_LINKS};

use super::{Formula, Fused, Value};

impl Fused {
    /// Lets each link continue the chain of an operand that has no other use, and drops the cast in
    /// a sum of booleans, which are counted directly.
    pub(super) fn join_chains(&mut self, axes: &[Axes]) {
        let mut uses = vec![0u32; self.values.len()];
        let operands = self.values.iter().flat_map(|value| &value.operands);
        operands
            .chain(self.writes.iter().map(|(value, _)| value))
            .for_each(|&value| uses[value] += 1);

        let mut values: Vec<Option<Value>> = Vec::new();
        for (index, mut value) in std::mem::take(&mut self.values).into_iter().enumerate() {
            let continues = |&operand: &usize| {
                let open = matches!(&values[operand],
                    Some(Value { formula: Formula::Chain(_, links), .. }) if links.len() < MAX_LINKS);
                open && uses[operand] == 1 && axes[operand] == axes[index]
            };
            if let Formula::Chain(_, links) = &value.formula
                && let Some(side) = value.operands.iter().position(continues)
                && let Some(mut chain) = values[value.operands.remove(side)].take()
                && let Formula::Chain(_, earlier) = &mut chain.formula
            {
                earlier.push(if side == 0 { links[0] } else { links[0].swapped() });
                chain.operands.extend(value.operands);
                chain.nodes.extend(value.nodes);
                chain.cost += value.cost;
                chain.spans = value.spans;
                value = chain;
            }
            let is_unused = uses[index] == 0
                && matches!(value.formula, Formula::Kernel(Loop { flags: FlagUse::Untouched, .. }));
            values.push((!is_unused).then_some(value));
        }
        self.keep(values);
    }
}
