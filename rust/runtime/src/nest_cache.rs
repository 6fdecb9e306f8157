//! The nests of one step, kept right as its offsets, extents and strides change.
//!
//! | What has changed | What it costs |
//! | --- | --- |
//! | Offsets alone | They are written into the nest |
//! | Extents and strides, within a [`Class`] | Likewise |
//! | Anything else, or a write that needs staging | A new nest, unless one of its class is kept |

use anyshape_graph::layout::PerAxis;
use anyshape_graph::{Axes, NodeId, Op};

use crate::ExecutionPlan;
use crate::hazards::{self, Passes};
use crate::nest::{Access, Class, Nest, Problem, Rounded};

/// How many nests of other classes a step keeps. The inner loop of a triangular pair meets the
/// same few again and again.
const SPARES: usize = 8;
/// A write to the caller's memory that may take this many cycles is staged, so that it can be
/// interrupted and yet is never seen half done.
const LONG_CYCLES: f64 = 2e8;
/// That is so only if it takes this many for each byte, beside which the copy out of staging is
/// cheap.
const LONG_CYCLES_PER_BYTE: f64 = 4.0;
/// How many times its estimate one of SciPy's loops may take. Many iterate until they converge.
const SCIPY_SLOWDOWN: f64 = 100.0;

/// The nests that a step runs now, and spare ones for other classes of sizes.
#[derive(Default)]
pub struct NestCache {
    pub passes: Passes,
    /// How many of the nests, from the first, write nothing that the caller can see.
    pub hidden: usize,
    /// The problem that the nests now solve.
    pub extents: PerAxis<usize>,
    pub accesses: Vec<Access>,
    whole: Axes,
    /// The class of the only nest, if it was made for one.
    class: Option<Class>,
    /// The oldest comes first.
    spares: Vec<(Class, Nest)>,
}

impl NestCache {
    /// Makes the nests solve `problem`, whose extents are expected to change again if `is_dynamic`.
    /// Returns a vector that is no longer needed, or `None` if a size is too big.
    pub fn update(
        &mut self,
        mut problem: Problem<'_>,
        is_dynamic: bool,
        plan: &ExecutionPlan,
    ) -> Option<Vec<Access>> {
        let conflicts = hazards::conflicts(&mut problem);
        if conflicts.is_empty() && self.has_only_moved(&problem) {
            self.passes.nests[0].set_places(&problem.accesses);
            return Some(std::mem::replace(&mut self.accesses, problem.accesses));
        }
        let (staging, kernels) = (plan.graph.nodes.len(), plan.kernels);
        let is_callers = |access: &Access| plan.is_input(NodeId::new(access.buffer));
        let writes = &problem.fused.writes;
        let is_at_callers = |(_, place): (usize, usize)| is_callers(&problem.accesses[place]);
        // A scatter cannot be staged.
        let is_scattered = problem.fused.targets().any(is_at_callers);
        let is_seen = is_scattered || writes.iter().copied().any(is_at_callers);
        if conflicts.is_empty() {
            self.fit(&problem, is_dynamic, plan);
        } else {
            self.replace(hazards::in_bands(&problem, &conflicts, staging, kernels)?, plan);
        }
        self.hidden = if is_seen { 0 } else { self.passes.nests.len() };
        if is_seen && !is_scattered && self.is_long(&problem, plan) {
            self.replace(
                hazards::all_at_end(&problem, is_callers, conflicts, staging, kernels)?,
                plan,
            );
            self.hidden = 1;
        }
        (self.extents, self.whole) = (problem.extents, problem.whole);
        Some(std::mem::replace(&mut self.accesses, problem.accesses))
    }

    fn has_only_moved(&self, problem: &Problem<'_>) -> bool {
        let is_alike =
            |(a, b): (&Access, &Access)| a.buffer == b.buffer && a.strides.iter().eq(&b.strides);
        self.passes.nests.len() == 1
            && self.whole == problem.whole
            && self.extents.iter().eq(&problem.extents)
            && self.accesses.iter().zip(&problem.accesses).all(is_alike)
    }

    fn replace(&mut self, passes: Passes, plan: &ExecutionPlan) {
        plan.made.count_nests(passes.nests.len());
        (self.passes, self.class) = (passes, None);
    }

    /// Solves a problem that needs no staging.
    fn fit(&mut self, problem: &Problem<'_>, is_dynamic: bool, plan: &ExecutionPlan) {
        let rounded = match Rounded::new(problem.clone(), is_dynamic) {
            Ok(rounded) => rounded,
            Err(exact) => return self.replace(Passes::direct(exact.nest(plan.kernels)), plan),
        };
        if !self.class.as_ref().is_some_and(|class| rounded.is_in(class)) {
            let kept = self.spares.iter().position(|(class, _)| rounded.is_in(class));
            let (class, nest) =
                kept.map(|position| self.spares.remove(position)).unwrap_or_else(|| {
                    plan.made.count_nests(1);
                    rounded.nest(plan.kernels)
                });
            let old = std::mem::replace(&mut self.passes, Passes::direct(nest)).nests.pop();
            if self.spares.len() == SPARES {
                self.spares.remove(0);
            }
            self.spares.extend(self.class.replace(class).zip(old));
        }
        let class = self.class.as_ref().expect("it has just been set");
        rounded.bind(class, &mut self.passes.nests[0], &problem.accesses);
    }

    /// Whether the step may run too long to leave Ctrl-C unanswered, and does much more than NumPy
    /// would in one call.
    fn is_long(&self, problem: &Problem<'_>, plan: &ExecutionPlan) -> bool {
        let mut cycles: f64 = self.passes.nests.iter().map(|nest| nest.cycles).sum();
        if cycles * SCIPY_SLOWDOWN < LONG_CYCLES {
            return false;
        }
        let is_scipys = |&node: &NodeId| matches!(plan.graph.nodes[node].op, Op::Map(ufunc) if ufunc.module() == "scipy.special");
        let computed = || problem.fused.values.iter().filter(|value| value.cost != 0);
        if computed().flat_map(|value| &value.nodes).any(is_scipys) {
            cycles *= SCIPY_SLOWDOWN;
        }
        let bytes = |&(value, place): &(usize, usize)| {
            let itemsize = problem.fused.values[value].itemsize as f64;
            problem.dims(place).iter().fold(itemsize, |bytes, &dim| bytes * dim as f64)
        };
        let bytes: f64 = problem.fused.writes.iter().map(bytes).sum();
        cycles > LONG_CYCLES.max(LONG_CYCLES_PER_BYTE * bytes)
            && computed().flat_map(|value| &value.nodes).nth(1).is_some()
    }
}
