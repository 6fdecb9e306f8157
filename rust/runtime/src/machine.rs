//! The part of a call that runs without the host: the steps of one stage, and their scratch memory.

use anyshape_graph::{NodeId, Op};
use anyshape_kernels::fp;
use smallvec::SmallVec;

use crate::ExecutionPlan;
use crate::fused::Place;
use crate::halt::{CYCLES_BETWEEN_POLLS, Halt, Poll, is_interrupted};
use crate::nest::{Buffers, Nest, Raised, prefetch};
use crate::program::{Stage, Work};
use crate::schedule::{Schedule, ScheduledStep};
use crate::scratch::Scratch;

/// How many steps ahead the memory of a nest is asked for.
const AHEAD: usize = 4;

/// The buffers that a call holds, by node. Few are live at once, and the newest go first.
pub struct Held<T>(pub SmallVec<[(NodeId, T); 4]>);

impl<T> Held<T> {
    pub fn position(&self, node: NodeId) -> Option<usize> {
        self.0.iter().rposition(|(held, _)| *held == node)
    }

    pub fn release(&mut self, nodes: &[NodeId]) {
        for &node in nodes {
            if let Some(position) = self.position(node) {
                self.0.swap_remove(position);
            }
        }
    }
}

pub struct Machine<'a> {
    pub plan: &'a ExecutionPlan,
    pub schedule: &'a mut Schedule,
    pub blocks: Held<Scratch>,
    pub raised: Raised,
}

impl Machine<'_> {
    /// Runs the steps of the stage `number`, unless `poll` says to stop.
    pub fn run(&mut self, number: usize, stage: &Stage, poll: Option<Poll>) -> Result<(), Halt> {
        let (staging, nodes) = (self.schedule.staging(), &self.plan.graph.nodes);
        let Schedule { stages, homes, layouts, buffers, .. } = &mut *self.schedule;
        let poll = poll.filter(|_| stages[number].cycles > CYCLES_BETWEEN_POLLS);
        let is_callers = |place: &Place| match place {
            Place::Written(node, _) => matches!(nodes[homes[*node]].op, Op::Input(_)),
            _ => false,
        };
        let mut cycles = 0.0;
        fp::take();
        let steps = &stages[number].steps;
        for (index, (step, scheduled)) in stage.steps.iter().zip(steps).enumerate() {
            // The schedule of an unrolled loop outgrows the cache, and its steps are tiny.
            if let Some(ScheduledStep::Passes(later)) = steps.get(index + 2 * AHEAD) {
                prefetch(&later.nests);
                if let ScheduledStep::Passes(sooner) = &steps[index + AHEAD] {
                    sooner.nests.iter().take(1).for_each(Nest::prefetch);
                }
            }
            for &buffer in step.allocates.iter().filter(|&&buffer| homes[buffer] == buffer) {
                let block = Scratch::new(layouts[buffer].len() * nodes[buffer].dtype().itemsize())?;
                buffers[buffer.index()] = block.as_ptr();
                self.blocks.0.push((buffer, block));
            }
            match scheduled {
                ScheduledStep::Passes(passes) => {
                    let block = (passes.staging_bytes != 0)
                        .then(|| Scratch::new(passes.staging_bytes))
                        .transpose()?;
                    buffers[staging] = block.as_ref().map_or(std::ptr::null_mut(), Scratch::as_ptr);
                    // As in NumPy, no write to the caller's memory is left half done.
                    let poll = poll.filter(|_| {
                        !matches!(&step.work, Work::Fused(fused) if fused.places.iter().any(is_callers))
                    });
                    for nest in &passes.nests {
                        // SAFETY: by the schedule's invariant. Each buffer that the step touches is
                        // live, with the layout that the step was scheduled for.
                        unsafe { nest.run(Buffers(buffers), &mut self.raised, poll)? };
                    }
                    if let Some((gather, index)) = self.raised.bad_index {
                        self.raised.by_node.retain(|&node, _| node < gather);
                        return Err(Halt::BadIndex(gather, index));
                    }
                }
                ScheduledStep::Product(product) => {
                    // SAFETY: as above.
                    unsafe { product.run(buffers)? };
                    self.raised.collect(product.node);
                }
            }
            self.blocks.release(&step.releases);
            let Some(poll) = poll else { continue };
            cycles += scheduled.cycles();
            if cycles > CYCLES_BETWEEN_POLLS {
                cycles = 0.0;
                if is_interrupted(poll) {
                    return Err(Halt::Interrupted);
                }
            }
        }
        Ok(())
    }
}
