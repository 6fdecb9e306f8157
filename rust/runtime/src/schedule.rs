//! A program at the sizes and strides of one call, ready to run.
//!
//! A schedule is made once and then updated. Sizes and the layouts of given arrays are its
//! operands: when some change, it applies again only the [rules](crate::rules) that depend on them.
//!
//! Invariant: an updated schedule computes the same bits as a new one for the same operands.
//!
//! Invariant: every access of a scheduled step lies within the layout of its buffer. Each is
//! checked here, whatever the graph claims. A gather or a scatter checks its own indices.
//!
//! For example, when `cache[:, :n]` is called with a larger `n`, the update evaluates the size
//! table again, recomputes the layout of that one view, and writes new extents into the nests that
//! read it. Steps that do not depend on `n` are not visited.

use std::sync::Arc;

use anyshape_graph::layout::{self, Layout, PerAxis};
use anyshape_graph::{Axes, Graph, NodeId, Op, PerNode};
use anyshape_kernels::IndexedAxis;
use smallvec::smallvec;

use crate::fused::{Fused, Place};
use crate::nest::{Access, Problem};
use crate::nest_cache::NestCache;
use crate::product::Product;
use crate::program::{Program, Work};
use crate::routine::Routine;
use crate::rules::{Inputs, LayoutRule, PlaceRule, StepRule};
use crate::sizes::{SizeValues, Tick};
use crate::{ExecutionPlan, Header, Mismatch};

/// How often scheduling looks for Ctrl-C. A step of many bands can take a millisecond to schedule.
const STEPS_BETWEEN_CHECKS: usize = 32;

pub struct Schedule {
    /// It is never replaced.
    pub program: Arc<Program>,
    pub memory: Memory,
    /// The stages that have been scheduled, which may be fewer than the program's.
    pub stages: Vec<ScheduledStage>,
    /// How many of those, from the first, are up to date for their keys.
    ready: usize,
    now: Tick,
    /// The address of each node's buffer in the present call, then of the staging buffer, then 0.
    pub buffers: Vec<*mut u8>,
    /// Room for the value of each node that is a Python number.
    pub numbers: PerNode<u64>,
    /// Room for where the present call holds each buffer. See
    /// [`LiveBuffers`](crate::machine::Held).
    pub positions: PerNode<u32>,
    /// Room for the accesses of the next step that is updated.
    spare: Vec<Access>,
}

// SAFETY: the addresses mean something only during a call, which has the schedule to itself.
unsafe impl Send for Schedule {}

/// Where the elements of each value lie.
pub struct Memory {
    sizes: SizeValues,
    /// Whether every input is aligned.
    is_aligned: bool,
    pub layouts: PerNode<Layout>,
    /// For each value, the node whose buffer holds it.
    pub buffer_of: PerNode<NodeId>,
    /// When each value's layout or buffer last changed.
    changed: PerNode<Tick>,
}

#[derive(Default)]
pub struct ScheduledStage {
    /// The operands that it was last updated for.
    pub key: Vec<isize>,
    /// When that was, or 0 if nothing of it can be trusted.
    updated: Tick,
    pub steps: Vec<ScheduledStep>,
    pub cycles: f64,
}

pub enum ScheduledStep {
    Nests(NestCache),
    Product(Box<Product>),
}

impl ScheduledStep {
    pub fn cycles(&self) -> f64 {
        match self {
            Self::Nests(nest_cache) => nest_cache.passes.nests.iter().map(|nest| nest.cycles).sum(),
            Self::Product(product) => product.cycles(),
        }
    }
}

/// Why a stage has no schedule.
pub enum ScheduleError {
    Mismatch(Mismatch),
    TooBig,
    /// This node reaches outside an array.
    OutOfBounds(NodeId),
    Interrupted,
}

impl Schedule {
    pub fn new(plan: &ExecutionPlan, program: Arc<Program>) -> Self {
        let nodes = &plan.graph.nodes;
        let constants = nodes.iter().map(|(_, node)| match &node.op {
            Op::Constant(literal) => literal.as_ptr().cast_mut(),
            _ => std::ptr::null_mut(),
        });
        plan.made.count_schedule();
        Self {
            memory: Memory {
                sizes: SizeValues::new(&program.rules.sizes),
                is_aligned: true,
                layouts: PerNode::filled(nodes.len(), Layout::default()),
                buffer_of: nodes.iter().map(|(id, _)| id).collect(),
                changed: PerNode::filled(nodes.len(), 0),
            },
            program,
            stages: Vec::new(),
            ready: 0,
            now: 1,
            buffers: constants.chain([std::ptr::null_mut(); 2]).collect(),
            numbers: PerNode::filled(nodes.len(), 0),
            positions: PerNode::filled(nodes.len(), 0),
            spare: Vec::new(),
        }
    }

    /// Whether the stage `number` is scheduled for `key`, given that those before it are.
    #[inline]
    pub fn is_ready(&self, number: usize, key: &[isize]) -> bool {
        number < self.ready && self.stages[number].key == key
    }

    /// Says whether every input is aligned, which each nest takes for granted.
    pub fn set_aligned(&mut self, is_aligned: bool) {
        if std::mem::replace(&mut self.memory.is_aligned, is_aligned) != is_aligned {
            self.stages.clear();
            self.ready = 0;
        }
    }

    /// Gives the layout of an input or of a host call's result, for the next
    /// [`update`](Self::update).
    #[inline]
    pub fn set_layout(&mut self, node: NodeId, header: &Header<'_>) {
        let layout = &mut self.memory.layouts[node];
        if layout.dims[..] != *header.dims || layout.strides[..] != *header.strides {
            *layout = header.layout();
            self.memory.changed[node] = self.now;
        }
    }

    /// Schedules the stage `number`, once the layouts of the arrays that it is given are set.
    pub fn update(
        &mut self,
        plan: &ExecutionPlan,
        number: usize,
        key: &[isize],
        symbols: &[i64],
        is_interrupted: &mut dyn FnMut() -> bool,
    ) -> Result<(), ScheduleError> {
        let Self { program, memory, stages, ready, spare, .. } = self;
        let now = self.now;
        self.now += 1;
        *ready = number;
        if stages.len() == number {
            stages.push(ScheduledStage::default());
        }
        let (stage, rules) = (&mut stages[number], &program.rules.stages[number]);
        let then = stage.updated;
        memory.sizes.update(&program.rules.sizes, number, symbols, now);
        for rule in &rules.layouts[if then == 0 { 0 } else { rules.fixed_layouts }..] {
            if memory.is_stale(&rule.inputs, then) {
                memory.lay_out(&plan.graph, rule, now)?;
            }
        }
        if number == 0 {
            memory.check_guards(plan, symbols)?;
        }

        // After a failure from here on, the steps are made afresh.
        stage.updated = 0;
        let mut steps = std::mem::take(&mut stage.steps);
        steps.reserve_exact(rules.steps.len() - steps.len());
        let works = program.stages[number].steps.iter().map(|step| &step.work);
        for (position, (work, rule)) in works.zip(&rules.steps).enumerate() {
            if (position + 1) % STEPS_BETWEEN_CHECKS == 0 && is_interrupted() {
                return Err(ScheduleError::Interrupted);
            }
            if position == steps.len() {
                steps.push(ScheduledStep::Nests(NestCache::default()));
            } else if !memory.is_stale(&rule.inputs, then) {
                continue;
            }
            memory.update_step(plan, (work, rule), &mut steps[position], spare)?;
        }
        stage.cycles = steps.iter().map(ScheduledStep::cycles).sum();
        (stage.steps, stage.updated) = (steps, now);
        stage.key.clear();
        stage.key.extend_from_slice(key);
        *ready = number + 1;
        Ok(())
    }
}

impl Memory {
    /// The position of the staging buffer in the table of a call.
    pub fn staging(&self) -> usize {
        self.layouts.len()
    }

    /// Whether a rule that was last applied at `then` may now give something else.
    #[inline]
    fn is_stale(&self, inputs: &Inputs, then: Tick) -> bool {
        then == 0
            || inputs.sizes.iter().any(|&size| self.sizes.has_changed(size, then))
            || inputs.values.iter().any(|&value| self.changed[value] > then)
    }

    fn lay_out(
        &mut self,
        graph: &Graph,
        rule: &LayoutRule,
        now: Tick,
    ) -> Result<(), ScheduleError> {
        let (id, node) = (rule.node, &graph.nodes[rule.node]);
        let itemsize = node.dtype().itemsize();
        let source = || &self.layouts[node.operands[0]];
        let shared = match node.op {
            Op::View(_) => rule.view.apply(source(), (id, itemsize), &self.sizes)?,
            _ => node.op.shares_memory().then(|| source().clone()),
        };
        let (layout, buffer_node) = if let Some(layout) = shared {
            (layout, self.buffer_of[node.operands[0]])
        } else {
            let dims = self.sizes.dims(&rule.view.shape).ok_or(ScheduleError::TooBig)?;
            let operand = |id: NodeId| (&self.layouts[id], graph.nodes[id].dtype().itemsize());
            (layout::of_new_array(node, dims, operand).ok_or(ScheduleError::TooBig)?, id)
        };
        if (&layout, buffer_node) != (&self.layouts[id], self.buffer_of[id]) {
            (self.layouts[id], self.buffer_of[id], self.changed[id]) = (layout, buffer_node, now);
        }
        Ok(())
    }

    fn check_guards(&self, plan: &ExecutionPlan, symbols: &[i64]) -> Result<(), ScheduleError> {
        let sizes = plan.symbols.with(symbols);
        let broken = plan.graph.layout_guards.iter().position(|guard| {
            let itemsize = plan.graph.nodes[guard.value].dtype().itemsize();
            self.layouts[guard.value].answers(&guard.query, itemsize, &sizes) != Some(guard.holds)
        });
        broken.map_or(Ok(()), |position| Err(ScheduleError::Mismatch(Mismatch::Layout(position))))
    }

    fn update_step(
        &self,
        plan: &ExecutionPlan,
        (work, rule): (&Work, &StepRule),
        step: &mut ScheduledStep,
        spare: &mut Vec<Access>,
    ) -> Result<(), ScheduleError> {
        let (graph, copy) = (&*plan.graph, &mut None);
        let mut accesses = std::mem::take(spare);
        accesses.clear();
        let (fused, extents) = match *work {
            Work::Matmul(id) => return self.update_product(plan, id, step),
            Work::Reshape(id) if self.buffer_of[id] != id => {
                *step = ScheduledStep::Nests(NestCache::default());
                return Ok(());
            }
            Work::Reshape(id) => {
                let node = &graph.nodes[id];
                let (source, itemsize) = (&self.layouts[node.operands[0]], node.dtype().itemsize());
                let dense = Layout::row_major(source.dims.clone(), itemsize);
                accesses.push(self.whole(node.operands[0], source.clone()));
                accesses.push(self.whole(id, dense.ok_or(ScheduleError::TooBig)?));
                (&*copy.insert(Fused::copy(id, itemsize)), source.dims.clone())
            }
            Work::Fused(ref fused) => {
                let extents = self.sizes.dims(&rule.extents).ok_or(ScheduleError::TooBig)?;
                accesses.reserve_exact(fused.places.len());
                for place in fused.places.iter().zip(&rule.places) {
                    accesses.push(self.access(graph, place, &extents)?);
                }
                (&**fused, extents)
            }
        };
        let ScheduledStep::Nests(nest_cache) = step else { unreachable!("only a product is not") };
        let (whole, is_aligned) = (fused.resident, self.is_aligned);
        let problem = Problem { fused, extents, accesses, whole, is_aligned };
        *spare = nest_cache.update(problem, rule.is_dynamic, plan).ok_or(ScheduleError::TooBig)?;
        Ok(())
    }

    fn update_product(
        &self,
        plan: &ExecutionPlan,
        id: NodeId,
        step: &mut ScheduledStep,
    ) -> Result<(), ScheduleError> {
        let node = &plan.graph.nodes[id];
        let (Routine::Borrowed(routine), &[a, b]) = (plan.routines[id], &node.operands[..]) else {
            unreachable!("a product has a loop and two operands");
        };
        let operands =
            [a, b, id].map(|value| (self.buffer_of[value].index(), self.layouts[value].clone()));
        let product = Product { node: id, routine, operands, dtype: node.dtype() };
        if !product.sizes_agree() {
            return Err(ScheduleError::OutOfBounds(id));
        }
        match step {
            ScheduledStep::Product(old) => **old = product,
            ScheduledStep::Nests(_) => *step = ScheduledStep::Product(product.into()),
        }
        Ok(())
    }

    /// The elements of `value`'s buffer that `layout` covers.
    fn whole(&self, value: NodeId, Layout { offset, strides, .. }: Layout) -> Access {
        let (buffer, axes) = (self.buffer_of[value].index(), Axes::all(strides.len()));
        Access { buffer, offset, strides, axes, indexed: Box::default() }
    }

    /// Where `place` is, in a nest of these `extents`.
    #[inline]
    fn access(
        &self,
        graph: &Graph,
        (place, rule): (&Place, &PlaceRule),
        extents: &[usize],
    ) -> Result<Access, ScheduleError> {
        let walk = |buffer: usize, layout: &Layout| {
            let (offset, strides, outside) = rule.at.walk(layout, extents, &self.sizes)?;
            let (axes, indexed) = (rule.at.axes, Box::default());
            Ok((Access { buffer, offset, strides, axes, indexed }, outside))
        };
        let inside = |value: NodeId, layout: &Layout, unchecked: Axes| {
            let (access, outside) = walk(self.buffer_of[value].index(), layout)?;
            if (outside - unchecked).is_empty() {
                Ok(access)
            } else {
                Err(ScheduleError::OutOfBounds(value))
            }
        };
        // These are numbers and not addresses, so any value will do.
        let count = |layout: &Layout| Ok(walk(self.staging() + 1, layout)?.0);
        let in_window = |value: NodeId, axes: Axes| {
            let mut window = None;
            for view in &rule.window {
                let source = window.as_ref().unwrap_or(&self.layouts[value]);
                let node = (value, graph.nodes[value].dtype().itemsize());
                window = Some(view.apply(source, node, &self.sizes)?.ok_or(ScheduleError::TooBig)?);
            }
            let layout = window.as_ref().unwrap_or(&self.layouts[value]);
            let along =
                |axis: usize| IndexedAxis { size: layout.dims[axis], stride: layout.strides[axis] };
            Ok(Access { indexed: axes.iter().map(along).collect(), ..inside(value, layout, axes)? })
        };
        match *place {
            Place::Read(value, _) | Place::Written(value, _) => in_window(value, Axes::NONE),
            Place::Table(value, axes, _) | Place::Target(value, axes, _) => in_window(value, axes),
            Place::Index(_) => {
                count(&Layout { dims: smallvec![0], strides: smallvec![1], offset: 0 })
            }
            Place::Position(ref axes) => {
                let dims: PerAxis<usize> = axes.iter().map(|&axis| extents[axis]).collect();
                count(&Layout::row_major(dims, 1).ok_or(ScheduleError::TooBig)?)
            }
        }
    }
}
