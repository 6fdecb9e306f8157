//! One fused group: a nest of loops, and the nodes that are computed inside it.
//!
//! A tile is a block of the nest. It spans each *resident* axis whole, so that a reduction over
//! such axes is complete within the tile, and its consumers can run there too. A reduction over
//! the *streamed* axes is complete only after the last tile, and can only be written out.

use anyshape_graph::layout::Evaluate;
use anyshape_graph::{Axes, AxisIndex, Dims, Graph, IndexMap, NodeId, Op, Reduction};
use anyshape_types::{DType, SymInt};
use indexmap::IndexMap as OrderedMap;

use super::recompute::moving_axes;
use super::zeros::Windows;

/// The most elements that the resident axes may span, if they are the last, so that rows stay in
/// L2.
pub const RESIDENT_ROW: usize = 32 * 1024;
/// The same if they are not: a tile then needs many columns as well.
const RESIDENT_COLUMN: usize = 512;
/// Scheduling tries each axis in turn, so reductions add only so many.
const MOST_AXES: usize = 12;

/// Writes to no more than one in this many elements of an array are sparse.
const SPARSE: i64 = 8;

#[derive(PartialEq, Eq, Hash)]
enum Question {
    /// Whether an array of these sizes has no more than so many elements.
    Within(Dims, usize),
    /// Whether these parts of an array of these sizes are sparse.
    Sparse(Windows, Dims),
}

impl Question {
    fn answer(&self, sizes: &dyn Fn(&SymInt) -> Option<i64>) -> bool {
        let volume = |dims: &Dims| {
            dims.iter().try_fold(1i64, |volume, dim| volume.checked_mul(sizes(dim)?.max(1)))
        };
        match self {
            Self::Within(dims, limit) => volume(dims).is_some_and(|volume| volume <= *limit as i64),
            Self::Sparse(windows, dims) => {
                let written = windows.iter().try_fold(0i64, |sum, (dims, count)| {
                    sum.checked_add(volume(dims)?.checked_mul(*count as i64)?)
                });
                // Where a size depends on the data, we do as NumPy does.
                written.zip(volume(dims)).is_none_or(|(written, all)| written <= all / SPARSE)
            }
        }
    }
}

/// The questions about sizes that fusion has asked, with one call's answers. They steer only
/// speed and memory: the groups are right for any sizes.
#[derive(Default)]
pub struct Answers(OrderedMap<Question, bool>);

impl Answers {
    /// Whether another call would have been given the same answers.
    pub fn hold_for(&self, sizes: &impl Evaluate) -> bool {
        let sizes = |size: &SymInt| sizes.value(size);
        self.0.iter().all(|(question, &answer)| question.answer(&sizes) == answer)
    }
}

/// Answers questions about the sizes of one call, and remembers them.
pub struct Oracle<'a> {
    pub sizes: &'a dyn Fn(&SymInt) -> Option<i64>,
    pub answers: Answers,
}

impl Oracle<'_> {
    fn ask(&mut self, question: Question) -> bool {
        *self.answers.0.entry(question).or_insert_with_key(|question| question.answer(self.sizes))
    }

    pub fn is_within(&mut self, dims: Dims, limit: usize) -> bool {
        self.ask(Question::Within(dims, limit))
    }

    pub fn is_sparse(&mut self, windows: Windows, dims: Dims) -> bool {
        self.ask(Question::Sparse(windows, dims))
    }
}

/// How the result of a reduction depends on the order of its elements.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Order {
    /// By no more than rounding.
    Free,
    /// They must come in order along its one axis, as for a float product, which may overflow.
    Along,
    /// The same over several axes, which NumPy takes in the order of the operand's memory.
    OfMemory,
}

impl Order {
    pub fn of(graph: &Graph, node: NodeId) -> Self {
        let node = &graph.nodes[node];
        match (&node.op, node.dtype()) {
            (Op::Reduce(Reduction::Prod, axes), DType::Float32 | DType::Float64) => {
                if axes.len() > 1 { Self::OfMemory } else { Self::Along }
            }
            _ => Self::Free,
        }
    }
}

/// A node as it is computed in a group.
pub struct Member {
    pub node: NodeId,
    /// The node's indices, in terms of the group's axes.
    pub at: IndexMap,
    /// Those of its operands.
    pub operands_at: IndexMap,
    /// Whether the group writes it to memory.
    pub is_written: bool,
}

/// Nodes that are computed in one loop nest.
pub struct Group {
    /// The group runs where this node stood.
    pub position: NodeId,
    /// The length of each axis.
    pub extents: Dims,
    /// How many axes the group began with. Reductions add more, all resident.
    rank: usize,
    pub resident: Axes,
    pub streamed: Axes,
    /// The order that all its streamed reductions need, if it has any.
    pub order: Option<Order>,
    /// From last to first.
    pub members: Vec<Member>,
}

impl Group {
    pub fn new(position: NodeId, extents: Dims) -> Self {
        let (rank, none) = (extents.len(), Axes::NONE);
        Self {
            position,
            extents,
            rank,
            resident: none,
            streamed: none,
            order: None,
            members: Vec::new(),
        }
    }

    /// The sizes that the group began with.
    pub fn domain(&self) -> &[SymInt] {
        &self.extents[..self.rank]
    }

    /// Whether its one reduction must stay alone, so that the loops follow that operand's memory.
    pub fn is_closed(&self) -> bool {
        self.order == Some(Order::OfMemory)
    }

    /// The axes along which tiles would meet the same elements of a value at `at` again.
    pub fn repeats(&self, at: &IndexMap) -> Axes {
        let axes = Axes::all(self.extents.len()) - self.resident - moving_axes(at);
        axes.iter().filter(|&axis| self.extents[axis] != SymInt::ONE).collect()
    }

    /// Whether the tiles together visit each element of an array of `dims` at `at` exactly once.
    pub fn visits_once(&self, dims: &[SymInt], at: &IndexMap) -> bool {
        let whole = |(dim, index): (&SymInt, &AxisIndex)| match index.axis {
            Some(axis) => index.as_axis().is_some() && self.extents[axis] == *dim,
            None => *dim == SymInt::ONE,
        };
        let distinct = moving_axes(at).len() == at.0.iter().filter_map(|index| index.axis).count();
        distinct && dims.iter().zip(&at.0).all(whole) && self.repeats(at).is_empty()
    }

    /// Makes `axes` resident, if a tile can hold them.
    pub fn keep_resident(&mut self, axes: Axes, oracle: &mut Oracle<'_>) -> bool {
        let resident = self.resident | axes;
        let first = resident.iter().next().unwrap_or(self.rank);
        let trailing = (first..self.rank).all(|axis| resident.contains(axis));
        let limit = if trailing { RESIDENT_ROW } else { RESIDENT_COLUMN };
        let dims = || resident.iter().map(|axis| self.extents[axis].clone()).collect();
        let fits = resident == self.resident || oracle.is_within(dims(), limit);
        if fits {
            (self.resident, self.streamed) = (resident, self.streamed - resident);
        }
        fits
    }

    /// Makes room for a reduction at `at`, over the axes `folded` of an operand of `dims`, whose
    /// result the group uses. Returns the operand's indices.
    pub fn nest_reduction(
        &mut self,
        at: &IndexMap,
        (dims, folded): (&[SymInt], Axes),
        oracle: &mut Oracle<'_>,
    ) -> Option<IndexMap> {
        let before = self.extents.len();
        let (mut kept, mut taken) = (at.0.iter(), moving_axes(at));
        let mut operand_at = IndexMap::default();
        for (position, dim) in dims.iter().enumerate() {
            if !folded.contains(position) {
                operand_at.0.extend(kept.next().cloned());
                continue;
            }
            // With an axis that the group already has, the operand is shared with other members.
            let spare = |&axis: &usize| !taken.contains(axis) && self.extents[axis] == *dim;
            let axis = (0..self.extents.len()).find(spare).unwrap_or(self.extents.len());
            if axis >= before.max(MOST_AXES) {
                break;
            }
            if axis == self.extents.len() {
                self.extents.push(dim.clone());
            }
            taken = taken | Axes::one(axis);
            operand_at.0.push(AxisIndex::along(axis));
        }
        // A new long axis would fill the tile, so that earlier reductions could not be fused. That
        // is too much to pay for one step fewer.
        let added: Dims = self.extents[before..].into();
        let fits = operand_at.0.len() == dims.len()
            && (added.is_empty() || oracle.is_within(added, RESIDENT_COLUMN))
            && self.repeats(&operand_at).is_empty()
            && self.keep_resident(taken - moving_axes(at), oracle);
        if !fits {
            self.extents.truncate(before);
        }
        fits.then_some(operand_at)
    }

    /// Makes room for a reduction over the group's own axes `folded`, whose result is only written.
    pub fn stream_reduction(
        &mut self,
        folded: Axes,
        order: Order,
        oracle: &mut Oracle<'_>,
    ) -> bool {
        // A sum beside a product would lose its pairwise order.
        if order == Order::OfMemory || *self.order.get_or_insert(order) != order {
            return false;
        }
        let folded = folded - self.resident;
        if self.streamed.is_empty() {
            self.streamed = folded;
            return true;
        }
        // Every such reduction must fold all the streamed axes, and no other that tiles split.
        self.keep_resident((self.streamed | folded) - (self.streamed & folded), oracle)
    }
}
