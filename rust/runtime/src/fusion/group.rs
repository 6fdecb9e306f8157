//! One fused group: a nest of loops, and the nodes that are computed inside it.
//!
//! A tile is a block of the nest. It spans each *resident* axis whole, so that a reduction over
//! such axes is complete within the tile, and its consumers can run there too. A reduction over
//! the *streamed* axes is complete only after the last tile, and can only be written out. A scan or a
//! scatter runs along a resident axis, or along the only streamed one, whose tiles then go in order.

use anyshape_graph::layout::PerAxis;
use anyshape_graph::{Axes, AxisIndex, Dims, Graph, IndexMap, NodeId, Op, Reduction};
use anyshape_types::{DType, SymInt};

use super::oracle::Oracle;
use super::products::SMALL_FACTOR;
use super::recompute::moving_axes;

/// The most elements that the resident axes may span, if they are the last, so that rows stay in
/// L2.
pub const RESIDENT_ROW: usize = 32 * 1024;
/// The same if they are not: a tile then needs many columns as well.
pub const RESIDENT_COLUMN: usize = 512;
/// Scheduling tries each axis in turn, so reductions add only so many.
pub const MOST_AXES: usize = 12;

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
    /// Those of its operands. For a product, its own and then that along its depth.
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
    /// Whether it has a scan or a scatter, and so may keep to one thread.
    pub is_sequential: bool,
    /// The axes of the largest values, which bound what can be resident.
    pub(super) blocks: Vec<Axes>,
    /// The same for the factors of products, in the order of the axes of their arrays.
    pub(super) matrices: Vec<PerAxis<usize>>,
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
            is_sequential: false,
            blocks: vec![Axes::all(rank)],
            matrices: Vec::new(),
            members: Vec::new(),
        }
    }

    /// The sizes that the group began with.
    pub fn domain(&self) -> &[SymInt] {
        &self.extents[..self.rank]
    }

    /// The extents of `axes`.
    pub fn dims(&self, axes: Axes) -> Dims {
        axes.iter().map(|axis| self.extents[axis].clone()).collect()
    }

    /// Whether a value that spans the whole domain has room. In a product's own group none has.
    pub fn holds_domain(&self) -> bool {
        self.blocks.first() == Some(&Axes::all(self.rank)) && !self.is_closed()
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
        (axes - self.resident).is_empty() || self.hold(axes, oracle)
    }

    /// The same, when there are new values that must fit too.
    pub(super) fn hold(&mut self, axes: Axes, oracle: &mut Oracle<'_>) -> bool {
        let resident = self.resident | axes;
        let limit = |order: &mut dyn Iterator<Item = usize>| {
            let mut inner = order.skip_while(|&axis| !resident.contains(axis));
            if inner.all(|axis| resident.contains(axis)) { RESIDENT_ROW } else { RESIDENT_COLUMN }
        };
        let blocks = self.blocks.iter().map(|&block| (block, limit(&mut (0..self.rank))));
        let matrices = self.matrices.iter().map(|order| {
            let axes: Axes = order.iter().copied().collect();
            let is_shared = (axes - resident).is_empty();
            (axes, if is_shared { SMALL_FACTOR } else { limit(&mut order.iter().copied()) })
        });
        let fits = blocks.chain(matrices).all(|(axes, limit)| {
            (axes & resident).is_empty() || oracle.is_within(self.dims(axes & resident), limit)
        });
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
        self.blocks.push(taken);
        let fits = operand_at.0.len() == dims.len()
            && (added.is_empty() || oracle.is_within(added, RESIDENT_COLUMN))
            && self.repeats(&operand_at).is_empty()
            && self.hold(taken - moving_axes(at), oracle);
        if !fits {
            self.extents.truncate(before);
            self.blocks.pop();
        }
        fits.then_some(operand_at)
    }

    /// Makes room for a scan or a scatter at `at`, which goes in order along the axis `along` of
    /// its `dims`.
    pub fn nest_sequence(
        &mut self,
        at: &IndexMap,
        (dims, along): (&[SymInt], usize),
        oracle: &mut Oracle<'_>,
    ) -> bool {
        let is_alone = |axis| at.0.iter().filter(|index| index.axis == Some(axis)).count() == 1;
        let is_whole = |&axis: &usize| self.extents[axis] == dims[along] && is_alone(axis);
        let Some(axis) = at.0[along].as_axis().filter(is_whole) else { return false };
        let own = Axes::one(axis);
        let fits = self.repeats(at).is_empty()
            && (self.resident.contains(axis) || self.keep_resident(self.streamed - own, oracle));
        if fits {
            (self.streamed, self.is_sequential) = (self.streamed | (own - self.resident), true);
        }
        fits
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
