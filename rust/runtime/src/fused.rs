//! A fused group as a straight-line program over blocks, for any sizes and strides.

use anyshape_graph::{Axes, AxisIndex, Dims, Graph, IndexMap, NodeId, Op, PerNode};
use anyshape_kernels::{ChainKernel, GatherKernel, Kernel, Link, Loop, MAX_LINKS, Reducer};
use anyshape_types::{SymError, SymInt};
use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};

use crate::BorrowedLoop;
use crate::fusion::{GATHER_COST, Group, Member, element_operands, moving_axes, source};
use crate::routine::Routine;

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
    /// The table of this gather or roll, at index 0 of each axis that it indexes.
    Table(NodeId, IndexMap),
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

    pub fn lower(
        graph: &Graph,
        routines: &PerNode<Routine>,
        group: Group,
    ) -> Result<Self, SymError> {
        let Group { extents, resident, streamed, members, .. } = group;
        let fused =
            Self { extents, resident, streamed, values: vec![], writes: vec![], places: vec![] };
        let mut lowering = Lowering { graph, routines, fused, known: FxHashMap::default() };
        members.into_iter().rev().try_for_each(|member| lowering.add(member))?;
        let axes = lowering.axes();
        lowering.fused.join_chains(&axes);
        Ok(lowering.fused)
    }

    /// Lets each link continue the chain of an operand that has no other use.
    fn join_chains(&mut self, axes: &[Axes]) {
        let mut uses = vec![0u32; self.values.len()];
        let operands = self.values.iter().flat_map(|value| &value.operands);
        operands
            .chain(self.writes.iter().map(|(value, _)| value))
            .for_each(|&value| uses[value] += 1);

        let mut values: Vec<Option<Value>> = Vec::new();
        for (index, mut value) in std::mem::take(&mut self.values).into_iter().enumerate() {
            let continues = |&operand: &usize| {
                let open = matches!(&values[operand],
                    Some(Value { formula: Formula::Chain(_, links), .. }) if links.len() < MAX_LINKS);
                open && uses[operand] == 1 && axes[operand] == axes[index]
            };
            if let Formula::Chain(_, links) = &value.formula
                && let Some(side) = value.operands.iter().position(continues)
                && let Some(mut chain) = values[value.operands.remove(side)].take()
                && let Formula::Chain(_, earlier) = &mut chain.formula
            {
                earlier.push(if side == 0 { links[0] } else { links[0].swapped() });
                chain.operands.extend(value.operands);
                chain.nodes.extend(value.nodes);
                chain.cost += value.cost;
                chain.spans = value.spans;
                value = chain;
            }
            values.push(Some(value));
        }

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
}

struct Lowering<'a> {
    graph: &'a Graph,
    routines: &'a PerNode<Routine>,
    fused: Fused,
    /// The value of each node that has been computed or loaded, by its indices.
    known: FxHashMap<(NodeId, IndexMap), usize>,
}

impl Lowering<'_> {
    fn place(&mut self, place: Place) -> usize {
        self.fused.places.push(place);
        self.fused.places.len() - 1
    }

    fn value(
        &mut self,
        (node, at): (NodeId, &IndexMap),
        formula: Formula,
        operands: SmallVec<[usize; 4]>,
    ) -> usize {
        let cost = match (&self.graph.nodes[node].op, &formula) {
            (_, Formula::Load(_)) => 0,
            // NumPy's loops are often scalar.
            (Op::Map(ufunc), Formula::Borrowed(_)) => 4 * ufunc.cost(),
            (Op::Map(ufunc), _) => ufunc.cost(),
            (Op::Gather(_), _) => GATHER_COST,
            _ => 1,
        };
        let itemsize = self.graph.nodes[node].dtype().itemsize();
        let (nodes, spans) = (smallvec![node], moving_axes(at));
        self.fused.values.push(Value { formula, operands, itemsize, cost, nodes, spans });
        self.fused.values.len() - 1
    }

    /// The value of `node` at `at`: a member's, or else loaded.
    fn operand(&mut self, node: NodeId, at: &IndexMap) -> Result<usize, SymError> {
        let key = source(self.graph, node, at)?;
        if let Some(&value) = self.known.get(&key) {
            return Ok(value);
        }
        let place = self.place(Place::Read(key.0, key.1.clone()));
        let value = self.value((key.0, &key.1), Formula::Load(place), smallvec![]);
        self.known.insert(key, value);
        Ok(value)
    }

    /// The place of the table whose `axes` are indexed by `gather`, which is wanted at `at`.
    fn table(&mut self, gather: NodeId, axes: Axes, at: &IndexMap) -> usize {
        let rank = self.graph.nodes[self.graph.nodes[gather].operands[0]].dims().len();
        let mut kept = at.0[at.0.len() - (rank - axes.len())..].iter().cloned();
        let index = |axis| match axes.contains(axis) {
            true => Some(AxisIndex::fixed(SymInt::ZERO)),
            false => kept.next(),
        };
        self.place(Place::Table(gather, (0..rank).filter_map(index).collect()))
    }

    /// The places of the table of `roll`, which is wanted at `at`, and of its indices.
    fn rolled(
        &mut self,
        roll: NodeId,
        shifts: &[(usize, SymInt)],
        at: &IndexMap,
    ) -> Result<SmallVec<[usize; 3]>, SymError> {
        let (mut others, mut places) = (at.clone(), SmallVec::new());
        for (axis, shift) in shifts {
            let mut index = std::mem::replace(&mut others.0[*axis], AxisIndex::fixed(SymInt::ZERO));
            index.start = index.start.checked_sub(shift)?;
            places.push(self.place(Place::Index(IndexMap(smallvec![index]))));
        }
        places.insert(0, self.place(Place::Table(roll, others)));
        Ok(places)
    }

    fn add(
        &mut self,
        Member { node, at, operands_at, is_written }: Member,
    ) -> Result<(), SymError> {
        let operands = element_operands(self.graph, node).iter();
        let mut operands: SmallVec<[usize; 4]> = operands
            .map(|&operand| self.operand(operand, &operands_at))
            .collect::<Result<_, _>>()?;
        let formula = match (self.routines[node], &self.graph.nodes[node].op) {
            (Routine::Kernel(kernel), _) => Some(Formula::Kernel(kernel)),
            (Routine::Borrowed(borrowed), _) => Some(Formula::Borrowed(borrowed)),
            (Routine::Link(Link::Mul, kernel), _) if operands[0] == operands[1] => {
                operands.pop();
                Some(Formula::Chain(kernel, smallvec![Link::Square]))
            }
            (Routine::Link(link, kernel), _) => Some(Formula::Chain(kernel, smallvec![link])),
            (Routine::Reducer(reducer), Op::Reduce(reduction, axes)) => {
                let axes: SmallVec<_> =
                    axes.iter().filter_map(|axis| operands_at.0[axis].axis).collect();
                let folded = axes.iter().copied().collect();
                let position =
                    reduction.finds_position().then(|| self.place(Place::Position(axes)));
                Some(Formula::Reduce { reducer, folded, position })
            }
            (Routine::Gather(kernel), &Op::Gather(axes)) => {
                Some(Formula::Gather(kernel, self.table(node, axes, &at)))
            }
            (Routine::Roll(copy), Op::Roll(shifts)) => {
                Some(Formula::Roll(copy, self.rolled(node, shifts, &at)?))
            }
            (_, Op::Iota) => Some(Formula::Iota(self.place(Place::Index(at.clone())))),
            // A copy or an update: only where the elements go is new.
            _ => None,
        };
        let value = match formula {
            Some(formula) => self.value((node, &at), formula, operands),
            None => operands[0],
        };
        if is_written {
            let place = self.place(Place::Written(node, at.clone()));
            self.fused.writes.push((value, place));
        }
        self.known.insert((node, at), value);
        Ok(())
    }

    /// The axes along which each value can vary.
    fn axes(&self) -> Vec<Axes> {
        self.fused.value_axes(Axes::NONE, |place| match &self.fused.places[place] {
            Place::Read(_, at) | Place::Written(_, at) | Place::Table(_, at) | Place::Index(at) => {
                moving_axes(at)
            }
            Place::Position(axes) => axes.iter().copied().collect(),
        })
    }
}

impl Fused {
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
                Formula::Reduce { folded, .. } => of_operands - folded,
                _ => of_operands,
            };
            axes.push(varies | value.spans & empty);
        }
        axes
    }
}
