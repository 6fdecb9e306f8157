//! How each layout and each address of a program follows from its sizes.
//!
//! The rules are made once for a program. They refer to sizes by their positions in a table, and
//! list what they depend on, so that a schedule applies again only those whose inputs have changed.
//!
//! For example, the rule for `x[1:]` says: the size is table entry `max(n-1, 0)`, the stride is
//! that of `x`, and the offset is one stride further. It depends on that entry and on the layout of
//! `x`.

use anyshape_graph::layout::{Layout, PerAxis};
use anyshape_graph::{Axes, AxisIndex, Dims, Graph, IndexMap, NodeId, Op, PerNode, View};
use anyshape_types::SymInt;
use smallvec::SmallVec;

use crate::ExecutionPlan;
use crate::fused::{Fused, Place};
use crate::fusion::moving_axes;
use crate::program::{Stage, Work};
use crate::schedule::ScheduleError;
use crate::sizes::{Shape, Size, SizeTable, SizeValues, TableBuilder};

pub struct Rules {
    pub sizes: SizeTable,
    pub stages: Vec<StageRules>,
}

pub struct StageRules {
    /// For the layouts that become known at the start of the stage, each after its operands.
    pub layouts: Vec<LayoutRule>,
    /// How many of those, from the first, read nothing and so are applied only once.
    pub fixed_layouts: usize,
    /// One for each step.
    pub steps: Vec<StepRule>,
}

/// The sizes, and the values whose layouts, a rule reads.
#[derive(Default)]
pub struct Inputs {
    pub sizes: SmallVec<[Size; 4]>,
    pub values: SmallVec<[NodeId; 4]>,
}

pub struct LayoutRule {
    pub node: NodeId,
    pub inputs: Inputs,
    /// The node's sizes, and its map if it is an index view.
    pub view: ViewRule,
}

/// For a product or a reshape, all but `inputs` is empty.
#[derive(Default)]
pub struct StepRule {
    pub inputs: Inputs,
    pub extents: Shape,
    /// Whether an extent is expected to differ from one call to the next.
    pub is_dynamic: bool,
    /// One for each place.
    pub places: Box<[PlaceRule]>,
}

pub struct PlaceRule {
    /// The views that lead to the part of a value that is written.
    pub window: Box<[ViewRule]>,
    pub at: Map,
}

/// A [`View`] with its sizes. A reshape has no map.
pub struct ViewRule {
    pub map: Option<Map>,
    pub shape: Shape,
}

/// An [`IndexMap`]: a start, a step and an axis for each axis of the source.
pub struct Map {
    indices: SmallVec<[(Size, Size, Option<u8>); 2]>,
    /// The axes along which it moves.
    pub axes: Axes,
}

impl Map {
    /// The offset of the first element that the map picks from `source` as it runs over `dims`,
    /// and the strides. Also the axes of `source` on which an index is out of range, if any is
    /// used.
    #[inline]
    pub fn walk(
        &self,
        source: &Layout,
        dims: &[usize],
        sizes: &SizeValues,
    ) -> Result<(isize, PerAxis<isize>, Axes), ScheduleError> {
        let (mut offset, mut strides) = (source.offset, PerAxis::from_elem(0isize, dims.len()));
        let (mut outside, mut is_empty) = (Axes::NONE, false);
        for (position, &(start, step, axis)) in self.indices.iter().enumerate() {
            let (size, stride) = (source.dims[position], source.strides[position]);
            let start = sizes.get(start).ok_or(ScheduleError::TooBig)?;
            let mut last = i128::from(start);
            // A product can wrap only where it is never used: in an empty view, or on an axis of
            // one.
            offset = offset.wrapping_add((start as isize).wrapping_mul(stride));
            if let Some(axis) = axis.map(usize::from) {
                let step = sizes.get(step).ok_or(ScheduleError::TooBig)?;
                strides[axis] = strides[axis].wrapping_add((step as isize).wrapping_mul(stride));
                last += i128::from(step) * (dims[axis] as i128 - 1);
                is_empty |= dims[axis] == 0;
            }
            if start as usize >= size || last as u128 >= size as u128 {
                outside = outside | Axes::one(position);
            }
        }
        Ok((offset, strides, if is_empty { Axes::NONE } else { outside }))
    }
}

impl ViewRule {
    /// The elements of `source` that the view picks for `node`, or `None` for a reshape that must
    /// copy.
    pub fn apply(
        &self,
        source: &Layout,
        (node, itemsize): (NodeId, usize),
        sizes: &SizeValues,
    ) -> Result<Option<Layout>, ScheduleError> {
        let dims = sizes.dims(&self.shape).ok_or(ScheduleError::TooBig)?;
        let Some(map) = &self.map else {
            let len = dims.iter().fold(1usize, |len, &dim| len.saturating_mul(dim));
            return match len == source.len() {
                true if len == usize::MAX => Err(ScheduleError::TooBig),
                true => Ok(source.reshaped(dims, itemsize)),
                false => Err(ScheduleError::OutOfBounds(node)),
            };
        };
        let (offset, strides, outside) = map.walk(source, &dims, sizes)?;
        if dims.contains(&0) {
            return Ok(Some(Layout { dims, strides, offset: source.offset }));
        }
        let view = Some(Layout { dims, strides, offset });
        if outside.is_empty() { Ok(view) } else { Err(ScheduleError::OutOfBounds(node)) }
    }
}

impl Rules {
    pub fn new(plan: &ExecutionPlan, stages: &[Stage]) -> Self {
        let graph = &*plan.graph;
        let is_needed = needed_layouts(graph, stages);
        let mut builder =
            RulesBuilder { graph, table: TableBuilder::new(plan), inputs: Inputs::default() };
        let stages = stages.iter().zip(&plan.stage_inputs).map(|(stage, stage_inputs)| {
            let needed = stage_inputs.layouts.iter().filter(|&&node| is_needed[node]);
            let mut layouts: Vec<_> = needed.map(|&node| builder.layout(node)).collect();
            let is_fixed =
                |rule: &LayoutRule| rule.inputs.sizes.is_empty() && rule.inputs.values.is_empty();
            layouts.sort_by_cached_key(|rule| !is_fixed(rule));
            StageRules {
                fixed_layouts: layouts.partition_point(is_fixed),
                layouts,
                steps: stage.steps.iter().map(|step| builder.step(&step.work)).collect(),
            }
        });
        Self { stages: stages.collect(), sizes: builder.table.finish() }
    }
}

/// The operands on whose layouts that of `node` depends. Below rank 2 there is no order to follow.
fn models(graph: &Graph, node: NodeId) -> &[NodeId] {
    let node = &graph.nodes[node];
    match node.op.shares_memory() {
        true => &node.operands[..1],
        false if node.dims().len() < 2 => &[],
        false => &node.operands,
    }
}

/// Fused steps look through index views, so most of those need no layout.
fn needed_layouts(graph: &Graph, stages: &[Stage]) -> PerNode<bool> {
    let is_index = |op: &Op| matches!(op, Op::View(View::Index(_)));
    let mut is_needed: PerNode<_> = graph.nodes.iter().map(|(_, n)| !is_index(&n.op)).collect();
    let touched = stages.iter().flat_map(|stage| &stage.steps).flat_map(|s| s.work.touches(graph));
    let calls = stages.iter().filter_map(|stage| stage.call);
    let exported = calls.flat_map(|call| &graph.nodes[call].operands).chain(&graph.outputs);
    let guarded = graph.layout_guards.iter().map(|guard| guard.value);
    touched.chain(exported.copied()).chain(guarded).for_each(|value| is_needed[value] = true);
    for (node, _) in graph.nodes.iter().rev() {
        if is_needed[node] {
            models(graph, node).iter().for_each(|&model| is_needed[model] = true);
        }
    }
    is_needed
}

struct RulesBuilder<'a> {
    graph: &'a Graph,
    table: TableBuilder<'a>,
    /// What the rule under construction has read.
    inputs: Inputs,
}

impl RulesBuilder<'_> {
    fn size(&mut self, size: &SymInt) -> Size {
        let entry = self.table.size(size);
        self.inputs.sizes.extend(size.as_const().is_none().then_some(entry));
        entry
    }

    fn shape(&mut self, dims: &[SymInt]) -> Shape {
        dims.iter().map(|dim| self.size(dim)).collect()
    }

    fn map(&mut self, map: &IndexMap) -> Map {
        let index = |AxisIndex { start, step, axis }: &AxisIndex| {
            (self.size(start), self.size(step), axis.map(|axis| axis as u8))
        };
        Map { indices: map.0.iter().map(index).collect(), axes: moving_axes(map) }
    }

    fn view(&mut self, (view, dims): &(View, Dims)) -> ViewRule {
        let map = if let View::Index(map) = view { Some(self.map(map)) } else { None };
        ViewRule { map, shape: self.shape(dims) }
    }

    fn take_inputs(&mut self) -> Inputs {
        let mut inputs = std::mem::take(&mut self.inputs);
        inputs.sizes.sort_unstable();
        inputs.sizes.dedup();
        inputs.values.dedup();
        inputs
    }

    fn layout(&mut self, id: NodeId) -> LayoutRule {
        let node = &self.graph.nodes[id];
        let map =
            if let Op::View(View::Index(map)) = &node.op { Some(self.map(map)) } else { None };
        let view = ViewRule { map, shape: self.shape(node.dims()) };
        self.inputs.values.extend_from_slice(models(self.graph, id));
        LayoutRule { node: id, inputs: self.take_inputs(), view }
    }

    fn place(&mut self, place: &Place) -> PlaceRule {
        let path = match place {
            Place::Written(node, _) | Place::Target(node, ..) => {
                self.graph.nodes[*node].op.path().unwrap_or_default()
            }
            _ => &[],
        };
        let at = match place {
            Place::Position(axes) => {
                self.map(&axes.iter().copied().map(AxisIndex::along).collect())
            }
            other => self.map(other.at().expect("it is no position")),
        };
        PlaceRule { window: path.iter().map(|view| self.view(view)).collect(), at }
    }

    fn step(&mut self, work: &Work) -> StepRule {
        let mut rule = StepRule::default();
        if let Work::Fused(fused) = work {
            let Fused { extents, places, .. } = &**fused;
            rule.extents = self.shape(extents);
            rule.is_dynamic = rule.extents.iter().any(|&extent| self.table.is_dynamic(extent));
            rule.places = places.iter().map(|place| self.place(place)).collect();
        }
        self.inputs.values.extend(work.touches(self.graph));
        StepRule { inputs: self.take_inputs(), ..rule }
    }
}
