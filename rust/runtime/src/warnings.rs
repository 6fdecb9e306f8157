//! Giving a call's warnings: each once, and before the next host call can give its own.

use anyshape_graph::{NodeId, Origin};
use anyshape_kernels::fp::Flags;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::{ExecutionPlan, Host};

/// NumPy's words for each flag, in the order in which it reports them.
const WORDS: [(Flags, &str); 4] = [
    (Flags::DIVIDE, "divide by zero"),
    (Flags::OVERFLOW, "overflow"),
    (Flags::UNDERFLOW, "underflow"),
    (Flags::INVALID, "invalid value"),
];

/// Those of `flags` that are reported at `origin`, if the caller has `wanted` these.
pub fn due(flags: Flags, wanted: Flags, origin: &Origin) -> Flags {
    let [warn, ignore] = [origin.error_state.warn, origin.error_state.ignore].map(Flags::from_bits);
    flags & (wanted | warn) & !ignore
}

/// NumPy's warning for each of `flags`, raised by the operation called `step`.
pub fn messages(flags: Flags, step: &str) -> impl Iterator<Item = String> {
    let raised = WORDS.iter().filter(move |(flag, _)| !(flags & *flag).is_empty());
    raised.map(move |(_, what)| format!("{what} encountered in {step}"))
}

/// What one call has warned of so far.
#[derive(Default)]
pub struct Warned {
    /// A node that two steps compute may raise a flag in both.
    flags: FxHashMap<NodeId, Flags>,
    /// Positions among the graph's size warnings.
    size_warnings: FxHashSet<usize>,
}

/// What a warning needs of a call.
pub struct Reporter<'a, H> {
    pub host: &'a H,
    pub plan: &'a ExecutionPlan,
    /// The flags that the caller wants to hear of.
    pub wanted: Flags,
    pub symbols: &'a [i64],
    pub warned: &'a mut Warned,
}

impl<H: Host> Reporter<'_, H> {
    /// Warns of the flags that nodes have `raised`. A size warning goes before a flag of its own
    /// line, as "Mean of empty slice" does before the division, and at the latest when the call
    /// `is_over`.
    #[cold]
    pub fn warn(
        &mut self,
        raised: FxHashMap<NodeId, Flags>,
        is_over: bool,
    ) -> Result<(), H::Error> {
        let graph = &self.plan.graph;
        let lines: FxHashSet<_> = raised.keys().map(|&node| graph.origin(node).place()).collect();
        for (position, (size_warning, formula)) in
            graph.size_warnings.iter().zip(&self.plan.size_warnings).enumerate()
        {
            let origin = &graph.origins[size_warning.origin.index()];
            let holds = |value| size_warning.condition.comparison().holds(value, 0);
            if formula.evaluate(self.symbols).is_some_and(holds)
                && (is_over || lines.contains(&origin.place()))
                && self.warned.size_warnings.insert(position)
            {
                self.host.warn(&size_warning.message, origin)?;
            }
        }
        let mut raised: Vec<_> = raised.into_iter().collect();
        raised.sort_unstable_by_key(|&(node, _)| node);
        for (node, flags) in raised {
            let (origin, warned) = (graph.origin(node), self.warned.flags.entry(node).or_default());
            let due = due(flags, self.wanted, origin) & !*warned;
            *warned |= due;
            let step = origin.step.as_deref().unwrap_or(graph.nodes[node].op.name());
            messages(due, step).try_for_each(|message| self.host.warn(&message, origin))?;
        }
        Ok(())
    }
}
