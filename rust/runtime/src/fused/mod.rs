//! A fused group as a straight-line program over blocks, for any sizes and strides.

mod chains;
mod checks;
mod lower;

use anyshape_graph::{Axes, Dims, IndexMap, NodeId};
use anyshape_kernels::{
    ChainKernel, CorrelateKernel, GatherKernel, Kernel, Link, Loop, MAX_LINKS, Multiplier, Reducer,
    Scanner, Scatterer,
};
use smallvec::{SmallVec, smallvec};

use crate::BorrowedLoop;

/// Values refer to earlier values, and to places, by position.
pub struct Fused {
    pub extents: Dims,
    pub resident: Axes,
    pub streamed: Axes,
    pub values: Vec<Value>,
    /// Which value goes to which place.
    pub writes: Vec<(usize, usize)>,
    pub places: Vec<Place>,
}

/// Something that has an address for each point of the nest.
pub enum Place {
    /// The elements of a value that is in memory.
    Read(NodeId, IndexMap),
    /// The elements that a node writes: all of its own, or the window of an update.
    Written(NodeId, IndexMap),
    /// A value that is looked up in along these axes, at index 0 of each.
    Table(NodeId, Axes, IndexMap),
    /// The same for the table that this scatter writes to.
    Target(NodeId, Axes, IndexMap),
    /// No memory: the address is the one index that the map gives.
    Index(IndexMap),
    /// No memory: the address counts in row-major order over these axes.
    Position(SmallVec<[usize; 4]>),
}

pub struct Value {
    pub formula: Formula,
    pub operands: SmallVec<[usize; 4]>,
    pub itemsize: usize,
    /// The work for one element, in additions.
    pub cost: u32,
    /// The node, or for a chain the node of each link.
    pub nodes: SmallVec<[NodeId; 2]>,
    /// The axes of the nest that the node has, though it may be the same all along them.
    pub spans: Axes,
}

pub enum Formula {
    Load(usize),
    Iota(usize),
    Kernel(Loop),
    Borrowed(BorrowedLoop),
    /// The first operand is the seed. Each binary link takes the next.
    Chain(ChainKernel, SmallVec<[Link; MAX_LINKS]>),
    /// The operands are the indices into the table at this place.
    Gather(GatherKernel, usize),
    /// The places are the table, and then the index along each axis that wraps.
    Roll(Kernel, SmallVec<[usize; 3]>),
    Reduce {
        reducer: Reducer,
        folded: Axes,
        position: Option<usize>,
    },
    /// The operands are the factors. `sum` merges partial results.
    Product {
        multiplier: Multiplier,
        sum: Reducer,
        folded: Axes,
    },
    /// The places are the signal, the taps, and the index in the signal of the first tap.
    Correlate(CorrelateKernel, [usize; 3]),
    Scan {
        scanner: Scanner,
        along: Axes,
    },
    /// The operands are the values and the indices. It has no value of its own.
    Scatter {
        scatterer: Scatterer,
        target: usize,
        along: Axes,
    },
}

impl Formula {
    /// The axes that it sums or otherwise folds away.
    pub fn folded(&self) -> Axes {
        match *self {
            Self::Reduce { folded, .. } | Self::Product { folded, .. } => folded,
            _ => Axes::NONE,
        }
    }

    /// The axis along which each element must wait for the one before it.
    pub fn sequence(&self) -> Axes {
        match *self {
            Self::Scan { along, .. } | Self::Scatter { along, .. } => along,
            _ => Axes::NONE,
        }
    }
}

impl Place {
    /// The indices, unless it is a position.
    pub fn at(&self) -> Option<&IndexMap> {
        match self {
            Self::Read(_, at) | Self::Written(_, at) | Self::Index(at) => Some(at),
            Self::Table(_, _, at) | Self::Target(_, _, at) => Some(at),
            Self::Position(_) => None,
        }
    }
}

impl Fused {
    /// The program that copies place 0 to place 1.
    pub fn copy(node: NodeId, itemsize: usize) -> Self {
        let load = Value {
            formula: Formula::Load(0),
            operands: smallvec![],
            itemsize,
            cost: 0,
            nodes: smallvec![node],
            spans: Axes::NONE,
        };
        Self {
            extents: Dims::new(),
            resident: Axes::NONE,
            streamed: Axes::NONE,
            values: vec![load],
            writes: vec![(0, 1)],
            places: Vec::new(),
        }
    }

    /// The places that scatters write to, each with its value.
    pub fn targets(&self) -> impl Iterator<Item = (usize, usize)> + '_ {
        self.values.iter().enumerate().filter_map(|(index, value)| match value.formula {
            Formula::Scatter { target, along, .. } if !along.is_empty() => Some((index, target)),
            _ => None,
        })
    }

    /// Replaces the values by those that are there, which refer to each other as before.
    fn keep(&mut self, values: Vec<Option<Value>>) {
        let mut renumbered = Vec::with_capacity(values.len());
        for value in values {
            renumbered.push(self.values.len());
            self.values.extend(value);
        }
        let operands = self.values.iter_mut().flat_map(|value| &mut value.operands);
        operands
            .chain(self.writes.iter_mut().map(|(value, _)| value))
            .for_each(|value| *value = renumbered[*value]);
    }

    /// The axes along which each value varies, given those of each place.
    ///
    /// A value keeps the `empty` axes that it spans. Hoisted out of one, it would be computed, and
    /// might warn or raise, where NumPy computes nothing.
    pub fn value_axes(&self, empty: Axes, place_axes: impl Fn(usize) -> Axes) -> Vec<Axes> {
        let mut axes: Vec<Axes> = Vec::with_capacity(self.values.len());
        for value in &self.values {
            let of_operands =
                value.operands.iter().fold(Axes::NONE, |all, &operand| all | axes[operand]);
            let varies = match value.formula {
                Formula::Load(place) | Formula::Iota(place) => place_axes(place),
                Formula::Gather(_, table) => of_operands | place_axes(table),
                Formula::Roll(_, ref places) => {
                    places.iter().fold(Axes::NONE, |all, &place| all | place_axes(place))
                }
                Formula::Correlate(_, [.., index]) => place_axes(index),
                Formula::Scatter { .. } => of_operands | value.spans,
                ref other => (of_operands | other.sequence()) - other.folded(),
            };
            axes.push(varies | value.spans & empty);
        }
        axes
    }
}
