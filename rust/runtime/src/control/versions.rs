//! Specialising a plan on the sizes of its small arrays, so that work on those is unrolled.
//!
//! That is a new lowering of the same graph. If other sizes come, it is made again for those that have
//! stayed the same, and after that the general plan serves.

use std::sync::OnceLock;

use super::ControlPlan;

/// A plan is specialised on a size of a small array up to this.
const MOST_FIXED: i64 = 16;

impl ControlPlan {
    /// The version of this plan for symbols of these `values`, in which small arrays are unrolled.
    pub(super) fn version(&self, values: &[i64]) -> &Self {
        if self.small_sizes.is_empty() || self.is_interpreted {
            return self;
        }
        let holds = |&(number, value): &(usize, i64)| values[number] == value;
        let mut earlier: Option<&Self> = None;
        for version in &self.versions {
            if version.get().is_none() {
                let seen = self.small_sizes.iter().map(|&number| (number, values[number]));
                let is_kept = |pair: &(usize, i64)| earlier.is_none_or(|x| x.fixed.contains(pair));
                let fixed: Vec<_> = seen
                    .filter(|pair| (0..=MOST_FIXED).contains(&pair.1) && is_kept(pair))
                    .collect();
                let (graph, symbols) = (self.graph.clone(), self.symbols.clone());
                let tools = (self.toolkit.clone(), self.is_interpreted);
                let new = (!fixed.is_empty()).then(|| Self::lowered(graph, symbols, tools, fixed));
                // No lock is held meanwhile, so a fork finds none. Another thread may be first.
                let _ = version.set(new.and_then(Result::ok).map(Box::new));
            }
            earlier = version.get().and_then(Option::as_deref);
            match earlier {
                Some(version) if version.fixed.iter().all(holds) => return version,
                Some(_) => {}
                None => break,
            }
        }
        self
    }

    /// The version that was made last.
    pub(super) fn latest(&self) -> &Self {
        self.versions
            .iter()
            .map_while(OnceLock::get)
            .last()
            .and_then(Option::as_deref)
            .unwrap_or(self)
    }
}
