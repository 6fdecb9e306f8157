//! The part of a call that runs without the host: the steps of one stage, and their scratch memory.

use anyshape_graph::layout::Layout;
use anyshape_graph::{NodeId, PerNode};
use anyshape_kernels::fp;
use smallvec::SmallVec;

use crate::ExecutionPlan;
use crate::fused::Fused;
use crate::halt::{self, CYCLES_BETWEEN_CHECKS, Halt, Poll};
use crate::nest::{Buffers, Nest, Raised, prefetch};
use crate::nest_cache::NestCache;
use crate::program::{Stage, Work};
use crate::schedule::{Memory, Schedule, ScheduledStep};
use crate::scratch::Scratch;
use crate::undo::UndoLog;

/// How many steps ahead a nest is prefetched.
const AHEAD: usize = 4;

/// The buffers that a call holds. The schedule's `positions` say where each node's is, if it is
/// here.
pub struct LiveBuffers<T>(SmallVec<[(NodeId, T); 4]>);

impl<T> LiveBuffers<T> {
    pub fn new() -> Self {
        Self(SmallVec::new())
    }

    #[inline]
    pub fn add(&mut self, node: NodeId, buffer: T, positions: &mut PerNode<u32>) {
        positions[node] = self.0.len() as u32;
        self.0.push((node, buffer));
    }

    #[inline]
    pub fn get(&self, node: NodeId, positions: &PerNode<u32>) -> Option<&T> {
        let (held, buffer) = self.0.get(positions[node] as usize)?;
        (*held == node).then_some(buffer)
    }

    #[inline]
    pub fn release(&mut self, nodes: &[NodeId], positions: &mut PerNode<u32>) {
        for &node in nodes {
            if self.get(node, positions).is_some() {
                let position = positions[node];
                positions[self.0[self.0.len() - 1].0] = position;
                self.0.swap_remove(position as usize);
            }
        }
    }
}

/// The state of a call that its steps need. It holds nothing of the host's,
/// so it can run without the GIL.
pub struct Machine<'a> {
    pub plan: &'a ExecutionPlan,
    pub schedule: &'a mut Schedule,
    pub blocks: LiveBuffers<Scratch>,
    pub raised: Raised,
    /// Present if the call may have to take its writes back.
    pub undo: Option<Box<UndoLog>>,
}

impl Machine<'_> {
    /// Runs the steps of the stage `number`, unless `poll` says to stop.
    pub fn run(&mut self, number: usize, stage: &Stage, poll: Option<Poll>) -> Result<(), Halt> {
        let nodes = &self.plan.graph.nodes;
        let Schedule { program, stages, memory, buffers, positions, .. } = &mut *self.schedule;
        let Memory { buffer_of, layouts, .. } = &*memory;
        let mut cycles = 0.0;
        let mut check = |more: f64| {
            let Some(poll) = poll else { return Ok(()) };
            cycles += more;
            if cycles < CYCLES_BETWEEN_CHECKS {
                return Ok(());
            }
            cycles = 0.0;
            if halt::is_interrupted(poll) { Err(Halt::Interrupted) } else { Ok(()) }
        };
        if poll.is_some() {
            halt::start_clock();
        }
        fp::take();
        let steps = &stages[number].steps;
        for (index, (step, scheduled)) in stage.steps.iter().zip(steps).enumerate() {
            // The schedule of an unrolled loop outgrows the cache, and its steps are tiny.
            if let Some(ScheduledStep::Nests(later)) = steps.get(index + 2 * AHEAD) {
                prefetch(&later.passes.nests);
                if let ScheduledStep::Nests(sooner) = &steps[index + AHEAD] {
                    sooner.passes.nests.iter().take(1).for_each(Nest::prefetch);
                }
            }
            for &buffer in step.allocates.iter().filter(|&&buffer| buffer_of[buffer] == buffer) {
                let bytes = layouts[buffer].len() * nodes[buffer].dtype().itemsize();
                let is_zeroed = program.zeroed.contains(&buffer);
                let block = if is_zeroed { Scratch::zeroed(bytes) } else { Scratch::new(bytes) }?;
                buffers[buffer.index()] = block.as_ptr();
                self.blocks.add(buffer, block, positions);
            }
            match scheduled {
                ScheduledStep::Nests(nest_cache @ NestCache { passes, hidden, .. }) => {
                    if let (Some(undo), Work::Fused(fused)) = (&mut self.undo, &step.work) {
                        save_writes(undo, self.plan, (fused, nest_cache), (layouts, buffers))?;
                    }
                    let block = (passes.staging_bytes != 0)
                        .then(|| Scratch::new(passes.staging_bytes))
                        .transpose()?;
                    buffers[memory.staging()] =
                        block.as_ref().map_or(std::ptr::null_mut(), Scratch::as_ptr);
                    for (position, nest) in passes.nests.iter().enumerate() {
                        // As in NumPy, no write to the caller's memory is left half done.
                        let poll = poll.filter(|_| position < *hidden);
                        // SAFETY: by the schedule's invariant. Each buffer that the step touches is
                        // live, with the layout that the step was scheduled for.
                        unsafe { nest.run(Buffers(buffers), &mut self.raised, poll)? };
                        if position + 1 < *hidden {
                            check(nest.cycles)?;
                        }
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
            self.blocks.release(&step.releases, positions);
            if poll.is_some() {
                check(scheduled.cycles())?;
            }
        }
        Ok(())
    }
}

/// Saves the parts of the caller's arrays that a step is about to write.
#[cold]
fn save_writes(
    undo: &mut UndoLog,
    plan: &ExecutionPlan,
    (fused, nest_cache): (&Fused, &NestCache),
    (layouts, buffers): (&PerNode<Layout>, &[*mut u8]),
) -> Result<(), Halt> {
    for (value, place) in fused.targets() {
        let buffer = nest_cache.accesses[place].buffer;
        let (input, itemsize) = (NodeId::new(buffer), fused.values[value].itemsize);
        if plan.is_input(input) {
            // SAFETY: it is the layout of an argument.
            unsafe {
                undo.save((input, buffers[buffer], itemsize), &layouts[input], &layouts[input])?
            };
        }
    }
    for &(value, place) in &fused.writes {
        let access = &nest_cache.accesses[place];
        let input = NodeId::new(access.buffer);
        if plan.is_input(input) {
            let (dims, strides) = (access.dims(&nest_cache.extents), access.strides.clone());
            let part = Layout { dims, strides, offset: access.offset };
            let array = (input, buffers[access.buffer], fused.values[value].itemsize);
            // SAFETY: by the schedule's invariant.
            unsafe { undo.save(array, &part, &layouts[input])? };
        }
    }
    Ok(())
}
