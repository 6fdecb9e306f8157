//! Turning the members of a group into values and places.

use anyshape_graph::{Axes, AxisIndex, Graph, IndexMap, NodeId, Op, PerNode};
use anyshape_kernels::Link;
use anyshape_types::{DType, SymError, SymInt};
use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};

use super::{Formula, Fused, Place, Value};
use crate::fusion::{GATHER_COST, Group, Member, element_operands, moving_axes, source};
use crate::routine::Routine;

impl Fused {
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

    /// The booleans that `value` is a cast of, if it is one.
    fn widened_mask(&self, value: usize) -> Option<usize> {
        let Value { formula, nodes, operands, .. } = &self.fused.values[value];
        let node = &self.graph.nodes[nodes[0]];
        let is_cast = matches!((formula, &node.op), (Formula::Kernel(_), Op::Cast(_)));
        (is_cast && self.graph.nodes[node.operands[0]].dtype() == DType::Bool).then(|| operands[0])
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
            (Routine::Reducer(mut reducer), Op::Reduce(reduction, axes)) => {
                if let Some((count, mask)) = reducer.count.zip(self.widened_mask(operands[0])) {
                    (reducer.accumulate.run, operands[0]) = (count, mask);
                }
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
