//! Computing a node inside its users, so that it is never stored.

use anyshape_graph::{NodeId, Op};
use anyshape_types::SymError;

use super::reads::written_dims;
use super::recompute::moving_axes;
use super::{CACHED, Fuser, Use, products};

/// The most uses for each of which a thin product is computed again.
const PRODUCT_USES: usize = 4;

impl Fuser<'_, '_> {
    /// Computes `node` inside each of its users, if it need not exist and that repeats little work.
    pub(super) fn inline(&mut self, node: NodeId, uses: &[Use]) -> Result<bool, SymError> {
        let estimate = self.costs[node];
        let op = &self.graph.nodes[node].op;
        let is_elementwise = !matches!(op, Op::Reduce(..) | Op::Scan(..) | Op::Matmul);
        let dims = self.graph.nodes[node].dims();
        let is_in_full = |wanted: &Use| self.groups[wanted.group].visits_once(dims, &wanted.at);
        let may_vanish = self.needed_by[node].is_none()
            && written_dims(self.graph, node).is_none()
            && (!op.may_raise() || uses.iter().any(is_in_full));
        let mut may_repeat = || match op {
            Op::Matmul => {
                uses.len() <= PRODUCT_USES
                    && uses.iter().all(|wanted| wanted.group == uses[0].group)
                    && products::is_repeatable(self.graph, node, self.oracle)
            }
            _ => {
                let is_huge = || !self.oracle.is_within(dims.into(), CACHED);
                is_elementwise && estimate.is_cheaper_to_repeat(uses.len(), is_huge)
            }
        };
        let feasible = may_vanish
            && (uses.len() == 1 || may_repeat())
            && uses.iter().all(|wanted| self.can_wait_for(node, wanted.group));
        let mut computed_once = |wanted: &Use| {
            let group = &mut self.groups[wanted.group];
            let repeats = group.repeats(&wanted.at);
            repeats.is_empty()
                // The same in every tile, so it is computed before the first.
                || (moving_axes(&wanted.at) - group.resident).is_empty() && !estimate.follows_reduction
                // The reduction that it follows will need those axes resident.
                || estimate.follows_reduction && group.keep_resident(repeats, self.oracle)
                || estimate.cost <= 1 && !estimate.follows_reduction
        };
        if !feasible || is_elementwise && !uses.iter().all(&mut computed_once) {
            return Ok(false);
        }
        let Some(members) = self.members_for(node, uses, false)? else { return Ok(false) };
        for (wanted, member) in uses.iter().zip(members) {
            self.join(wanted.group, member)?;
        }
        Ok(true)
    }
}
