//! Turning the members of a group into values and places.

use anyshape_graph::{Axes, AxisIndex, Graph, IndexMap, NodeId, Op, PerNode};
use anyshape_kernels::{Kernels, Link};
use anyshape_types::{DType, SymError, SymInt};
use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};

use super::{Formula, Fused, Place, Value};
use crate::ExecutionPlan;
use crate::fusion::{CORRELATE_COST, GATHER_COST, Group, Member, moving_axes, reads};
use crate::routine::{self, Routine};

impl Fused {
    pub fn lower(plan: &ExecutionPlan, group: &Group) -> Result<Self, SymError> {
        let (graph, routines, kernels) = (&*plan.graph, &plan.routines, plan.kernels);
        let (extents, resident, streamed) = (group.extents.clone(), group.resident, group.streamed);
        let fused =
            Self { extents, resident, streamed, values: vec![], writes: vec![], places: vec![] };
        let mut lowering =
            Lowering { graph, routines, kernels, fused, known: FxHashMap::default() };
        group.members.iter().rev().try_for_each(|member| lowering.add(member))?;
        let axes = lowering.axes();
        lowering.fused.join_chains(&axes);
        Ok(lowering.fused)
    }
}

struct Lowering<'a> {
    graph: &'a Graph,
    routines: &'a PerNode<Routine>,
    kernels: Kernels,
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
            (Op::Gather(_) | Op::Scatter(_), _) => GATHER_COST,
            (Op::Correlate(_), _) => CORRELATE_COST,
            _ => 1,
        };
        let itemsize = self.graph.nodes[node].dtype().itemsize();
        let (nodes, spans) = (smallvec![node], moving_axes(at));
        self.fused.values.push(Value { formula, operands, itemsize, cost, nodes, spans });
        self.fused.values.len() - 1
    }

    /// The value of a node at some indices: a member's, or else loaded.
    fn operand(&mut self, key: (NodeId, IndexMap)) -> usize {
        if let Some(&value) = self.known.get(&key) {
            return value;
        }
        let place = self.place(Place::Read(key.0, key.1.clone()));
        let value = self.value((key.0, &key.1), Formula::Load(place), smallvec![]);
        self.known.insert(key, value);
        value
    }

    /// The booleans that `value` is a cast of, if it is one.
    fn widened_mask(&self, value: usize) -> Option<usize> {
        let Value { formula, nodes, operands, .. } = &self.fused.values[value];
        let node = &self.graph.nodes[nodes[0]];
        let is_cast = matches!((formula, &node.op), (Formula::Kernel(_), Op::Cast(_)));
        (is_cast && self.graph.nodes[node.operands[0]].dtype() == DType::Bool).then(|| operands[0])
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
        let axes = shifts.iter().map(|&(axis, _)| axis).collect();
        places
            .insert(0, self.place(Place::Table(self.graph.nodes[roll].operands[0], axes, others)));
        Ok(places)
    }

    fn add(&mut self, member: &Member) -> Result<(), SymError> {
        let Member { node, ref at, ref operands_at, mut is_written } = *member;
        let operands = reads(self.graph, member).map(|read| Ok(self.operand(read?)));
        let mut operands: SmallVec<[usize; 4]> = operands.collect::<Result<_, SymError>>()?;
        let along = |position: usize| operands_at.0[position].axis.into_iter().collect::<Axes>();
        let tables = self.graph.nodes[node].tables();
        let formula = match (self.routines[node], &self.graph.nodes[node].op) {
            (_, Op::Matmul) => {
                let (multiplier, sum) =
                    routine::product(self.graph.nodes[node].dtype(), self.kernels)
                        .expect("only floats fuse");
                Some(Formula::Product { multiplier, sum, folded: along(at.0.len()) })
            }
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
                let at = table_at(self.graph.nodes[tables[0]].dims().len(), axes, at);
                Some(Formula::Gather(kernel, self.place(Place::Table(tables[0], axes, at))))
            }
            (Routine::Scatter(scatterer), Op::Scatter(scatter)) => {
                let at = table_at(at.0.len() - 1 + scatter.axes.len(), scatter.axes, at);
                is_written = false;
                let target = self.place(Place::Target(node, scatter.axes, at));
                Some(Formula::Scatter { scatterer, target, along: along(0) })
            }
            (Routine::Scan(scanner), &Op::Scan(_, axis)) => {
                Some(Formula::Scan { scanner, along: along(axis) })
            }
            (Routine::Correlate(kernel), Op::Correlate(start)) => {
                let first =
                    AxisIndex { start: at.0[0].start.checked_add(start)?, ..at.0[0].clone() };
                let vector =
                    |table| Place::Table(table, Axes::one(0), table_at(1, Axes::one(0), at));
                let index = Place::Index(IndexMap(smallvec![first]));
                let places = [vector(tables[0]), vector(tables[1]), index];
                Some(Formula::Correlate(kernel, places.map(|place| self.place(place))))
            }
            (Routine::Roll(copy), Op::Roll(shifts)) => {
                Some(Formula::Roll(copy, self.rolled(node, shifts, at)?))
            }
            (_, Op::Iota) => Some(Formula::Iota(self.place(Place::Index(at.clone())))),
            // A copy or an update: only where the elements go is new.
            _ => None,
        };
        let value = match formula {
            Some(formula) => self.value((node, at), formula, operands),
            None => operands[0],
        };
        if is_written {
            let place = self.place(Place::Written(node, at.clone()));
            self.fused.writes.push((value, place));
        }
        self.known.insert((node, at.clone()), value);
        Ok(())
    }

    /// The axes along which each value can vary.
    fn axes(&self) -> Vec<Axes> {
        self.fused.value_axes(Axes::NONE, |place| match &self.fused.places[place] {
            Place::Position(axes) => axes.iter().copied().collect(),
            other => other.at().map(moving_axes).unwrap_or_default(),
        })
    }
}

/// The indices into a table of this `rank`, whose `axes` are indexed. Its others are the last of `at`.
fn table_at(rank: usize, axes: Axes, at: &IndexMap) -> IndexMap {
    let mut kept = at.0[at.0.len() - (rank - axes.len())..].iter().cloned();
    let index = |axis| match axes.contains(axis) {
        true => Some(AxisIndex::fixed(SymInt::ZERO)),
        false => kept.next(),
    };
    (0..rank).filter_map(index).collect()
}
