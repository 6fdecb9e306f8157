//! A program at the sizes and strides of one call, ready to run.
//!
//! Invariant: every access of a scheduled step lies within the layout of its buffer. That rests on
//! the graph's constraints, which keep each index map inside its source. A gather checks its
//! own indices.

use std::sync::Arc;

use anyshape_graph::layout::{self, Evaluate, Layout, PerAxis};
use anyshape_graph::{Axes, AxisIndex, IndexMap, NodeId, Op, PerNode, View};
use anyshape_kernels::IndexedAxis;
use smallvec::smallvec;

use crate::formula::Valuation;
use crate::fused::{Fused, Place};
use crate::fusion::moving_axes;
use crate::hazards::{self, Passes};
use crate::nest::{Access, Nest, Problem};
use crate::product::Product;
use crate::program::{Program, Work};
use crate::routine::Routine;
use crate::{ExecutionPlan, Mismatch};

pub struct Schedule {
    pub program: Option<Arc<Program>>,
    /// Whether every input is aligned.
    pub is_aligned: bool,
    pub layouts: PerNode<Layout>,
    /// For each value, the node whose buffer holds it.
    pub homes: PerNode<NodeId>,
    /// The stages that have been scheduled, which may be fewer than the program's.
    pub stages: Vec<ScheduledStage>,
    /// The address of each node's buffer in the present call, then of the staging buffer, then 0.
    pub buffers: Vec<*mut u8>,
    /// Room for the value of each node that is a Python number.
    pub numbers: PerNode<u64>,
}

// SAFETY: the addresses mean something only during a call, which has the schedule to itself.
unsafe impl Send for Schedule {}

pub struct ScheduledStage {
    /// The sizes and strides that it was made for.
    key: Vec<isize>,
    pub steps: Vec<ScheduledStep>,
    pub cycles: f64,
}

pub enum ScheduledStep {
    Passes(Passes),
    Product(Box<Product>),
}

impl ScheduledStep {
    pub fn cycles(&self) -> f64 {
        match self {
            Self::Passes(passes) => passes.nests.iter().map(|nest| nest.cycles).sum(),
            Self::Product(product) => product.cycles(),
        }
    }
}

/// Why a stage has no schedule.
pub enum Refusal {
    Mismatch(Mismatch),
    TooBig,
}

impl Schedule {
    pub fn new(plan: &ExecutionPlan) -> Self {
        let nodes = &plan.graph.nodes;
        let constants = nodes.iter().map(|(_, node)| match &node.op {
            Op::Constant(literal) => literal.as_ptr().cast_mut(),
            _ => std::ptr::null_mut(),
        });
        Self {
            program: None,
            is_aligned: true,
            layouts: PerNode::filled(nodes.len(), Layout::default()),
            homes: nodes.iter().map(|(id, _)| id).collect(),
            stages: Vec::new(),
            buffers: constants.chain([std::ptr::null_mut(); 2]).collect(),
            numbers: PerNode::filled(nodes.len(), 0),
        }
    }

    /// The position of the staging buffer.
    pub fn staging(&self) -> usize {
        self.layouts.len()
    }

    /// Whether the stage `number` is scheduled for `key`, given that those before it are.
    pub fn is_ready(&self, number: usize, key: &[isize]) -> bool {
        self.stages.get(number).is_some_and(|stage| stage.key == key)
    }

    /// Schedules the stage `number`, once the layouts of the arrays that it is given are in place.
    pub fn prepare(
        &mut self,
        plan: &ExecutionPlan,
        number: usize,
        key: &[isize],
        sizes: Valuation<'_>,
    ) -> Result<(), Refusal> {
        self.stages.truncate(number);
        let nodes = &plan.graph.nodes;
        for &id in &plan.arrivals[number].layouts {
            let node = &nodes[id];
            let operand = |id: NodeId| (&self.layouts[id], nodes[id].dtype().itemsize());
            let layout = layout::infer(node, operand, &sizes).ok_or(Refusal::TooBig)?;
            let copies = node.op == Op::View(View::Reshape)
                && self.layouts[node.operands[0]]
                    .reshaped(layout.dims.clone(), node.dtype().itemsize())
                    .is_none();
            self.homes[id] =
                if node.op.shares_memory() && !copies { self.homes[node.operands[0]] } else { id };
            self.layouts[id] = layout;
        }
        if number == 0 {
            for (position, guard) in plan.graph.layout_guards.iter().enumerate() {
                let itemsize = nodes[guard.value].dtype().itemsize();
                if self.layouts[guard.value].answers(&guard.fact, itemsize, &sizes)
                    != Some(guard.holds)
                {
                    return Err(Refusal::Mismatch(Mismatch::Layout(position)));
                }
            }
            self.program = Some(plan.program(&sizes).map_err(|_| Refusal::TooBig)?);
        }
        let steps = self.program.iter().flat_map(|program| &program.stages[number].steps);
        let steps: Option<Vec<_>> = steps.map(|step| self.step(plan, &step.work, sizes)).collect();
        let steps = steps.ok_or(Refusal::TooBig)?;
        let cycles = steps.iter().map(ScheduledStep::cycles).sum();
        self.stages.push(ScheduledStage { key: key.to_vec(), steps, cycles });
        Ok(())
    }

    /// The elements of `value` that `layout` covers.
    fn access(&self, value: NodeId, layout: Layout) -> Access {
        let Layout { offset, strides, .. } = layout;
        let (buffer, axes) = (self.homes[value].index(), Axes::all(strides.len()));
        Access { buffer, offset, strides, axes, indexed: Box::default() }
    }

    fn step(
        &self,
        plan: &ExecutionPlan,
        work: &Work,
        sizes: Valuation<'_>,
    ) -> Option<ScheduledStep> {
        let whole = |value: NodeId| self.access(value, self.layouts[value].clone());
        let nodes = &plan.graph.nodes;
        Some(match *work {
            Work::Fused(ref fused) => ScheduledStep::Passes(hazards::schedule(
                self.problem(plan, fused, sizes)?,
                self.staging(),
                plan.kernels,
            )?),
            Work::Matmul(id) => {
                let (Routine::Borrowed(routine), &[a, b]) =
                    (plan.routines[id], &nodes[id].operands[..])
                else {
                    return None;
                };
                let operands = [a, b, id]
                    .map(|value| (self.homes[value].index(), self.layouts[value].clone()));
                let itemsize = nodes[id].dtype().itemsize();
                ScheduledStep::Product(Box::new(Product { node: id, routine, operands, itemsize }))
            }
            Work::Reshape(id) => {
                let (source, itemsize) = (nodes[id].operands[0], nodes[id].dtype().itemsize());
                let mut passes = Passes { nests: Vec::new(), staging_bytes: 0 };
                if self.homes[id] == id {
                    let dims = self.layouts[source].dims.clone();
                    let dense = self.access(id, Layout::row_major(dims.clone(), itemsize)?);
                    passes.nests.push(Nest::copy(
                        (id, itemsize),
                        dims,
                        [whole(source), dense],
                        plan.kernels,
                    ));
                }
                ScheduledStep::Passes(passes)
            }
        })
    }

    fn problem<'a>(
        &self,
        plan: &ExecutionPlan,
        fused: &'a Fused,
        sizes: Valuation<'_>,
    ) -> Option<Problem<'a>> {
        let extents = sizes.dims(&fused.extents)?;
        let walked = |buffer: usize, layout: &Layout, at: &IndexMap| {
            let (offset, strides) = layout.walk(at, extents.len(), &sizes)?;
            Some(Access { buffer, offset, strides, axes: moving_axes(at), indexed: Box::default() })
        };
        let null = self.staging() + 1;
        let access = |place: &Place| match place {
            Place::Read(value, at) => walked(self.homes[*value].index(), &self.layouts[*value], at),
            Place::Written(value, at) => {
                let node = &plan.graph.nodes[*value];
                let path = if let Op::Update(path) = &node.op { &path[..] } else { &[] };
                let window = self.layouts[*value].window(path, node.dtype().itemsize(), &sizes)?;
                walked(self.homes[*value].index(), &window, at)
            }
            Place::Table(reader, at) => {
                let (table, axes) = plan.graph.nodes[*reader].table()?;
                let layout = &self.layouts[table];
                let along = |axis: usize| IndexedAxis {
                    size: layout.dims[axis],
                    stride: layout.strides[axis],
                };
                let start = walked(self.homes[table].index(), layout, at)?;
                Some(Access { indexed: axes.iter().map(along).collect(), ..start })
            }
            Place::Index(at) => {
                walked(null, &Layout { strides: smallvec![1], ..Layout::default() }, at)
            }
            Place::Position(axes) => {
                let dims: PerAxis<usize> = axes.iter().map(|&axis| extents[axis]).collect();
                let at = axes.iter().map(|&axis| AxisIndex::along(axis)).collect();
                walked(null, &Layout::row_major(dims, 1)?, &at)
            }
        };
        let accesses = fused.places.iter().map(access).collect::<Option<_>>()?;
        Some(Problem {
            fused,
            extents,
            accesses,
            whole: fused.resident,
            is_aligned: self.is_aligned,
        })
    }
}
