//! Where the sweep looks beyond one node: at compositions, and at overflow that is absorbed.

use rustc_hash::{FxHashMap, FxHashSet};

use super::composites::{Bypass, Matcher};
use super::expr::{Expr, equal, logical_and, select};
use super::{Backward, Result};
use crate::{Builder, NodeId, Ufunc};

/// What is special about some nodes of a tape.
#[derive(Debug, Default)]
pub(super) struct Refinements {
    bypasses: FxHashMap<NodeId, Vec<Bypass>>,
    overflows: FxHashMap<NodeId, Expr>,
}

impl Backward {
    /// Finds the refinements, unless that has been done.
    pub(super) fn survey(&mut self, builder: &mut Builder, is_noted: &dyn Fn(NodeId) -> bool) {
        if self.refinements.is_some() {
            return;
        }
        let live: Vec<_> =
            self.tape.ids.iter().copied().filter(|&id| self.requires_grad(builder, id)).collect();
        let is_live: FxHashSet<_> = live.iter().copied().collect();
        let is_plain = |id| is_live.contains(&id) && !is_noted(id);
        let emitter = self.emitter(builder);
        let matcher = Matcher { emitter: &emitter, is_plain: &is_plain };
        let found = live.iter().map(|&id| (id, matcher.bypasses(id)));
        let bypasses = found.filter(|(_, all)| !all.is_empty()).collect();
        let overflows = emitter.absorbed_overflows(&live);
        self.refinements = Some(Refinements { bypasses, overflows });
    }

    /// The share of `g` for the operand at `position`, and the value that gets it.
    pub(super) fn refined_share(
        &mut self,
        builder: &mut Builder,
        ufunc: Ufunc,
        (operands, result): (&[NodeId], NodeId),
        position: usize,
        g: NodeId,
    ) -> Result<Option<(NodeId, NodeId)>> {
        let Refinements { bypasses, overflows } = self.refinements.get_or_insert_default();
        let mut bypasses = bypasses.get(&result).into_iter().flatten();
        let bypass = bypasses.find(|bypass| bypass.position == position).cloned();
        let (overflow, mut emitter) = (overflows.get(&result).cloned(), self.emitter(builder));
        if let Some(Bypass { share, .. }) = bypass {
            let Some((value, formula)) = share else { return Ok(None) };
            let dtype = emitter.builder.dtype(value);
            let g = emitter.builder.converted(g, dtype)?;
            return Ok(Some((value, emitter.emit(&formula, &[g], dtype)?)));
        }
        let Some(mut share) = emitter.share(ufunc, (operands, result), position, g)? else {
            return Ok(None);
        };
        if let Some(place) = overflow {
            share = emitter.eval(select(logical_and(place, equal(g, 0.0)), 0.0, share), share)?;
        }
        Ok(Some((operands[position], share)))
    }
}
