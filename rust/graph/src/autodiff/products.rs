//! The derivative of a matrix product.

use anyshape_types::SymInt;

use super::Gaps;
use super::emit::{Emitter, without_repeats};
use super::expr::{Expr, equal};
use crate::build::volume;
use crate::error::Result;
use crate::{Axes, AxisIndex, Dims, IndexMap, NodeId, Op, Order, Reduction, View};

impl Emitter<'_> {
    /// The cotangent of the operand at `side` of `a @ b`, where the product has the cotangent `g`.
    /// With `is_shared`, it is one matrix, summed over the stack.
    pub fn unmultiply(
        &mut self,
        ([a, b], side): ([NodeId; 2], usize),
        (g, gaps): (NodeId, Gaps),
        is_shared: bool,
    ) -> Result<NodeId> {
        // Either is a sum over the rows of two matrices: `aᵀ g`, or `(gᵀ)ᵀ bᵀ`.
        let (mut data, mut g) =
            if side == 0 { (self.swapped(b)?, self.swapped(g)?) } else { (a, g) };
        if is_shared {
            (data, g) = (self.unstacked(data)?, self.unstacked(g)?);
        }
        let order = |data, g| if side == 0 { [g, data] } else { [data, g] };
        let (dims, rank) = (self.builder.dims(g), self.builder.dims(g).len());
        // BLAS gains nothing on an outer product, and would need a copy of a matrix with gaps.
        if dims[rank - 2] == SymInt::ONE || gaps == Gaps::Discarded && dims[rank - 1] == SymInt::ONE
        {
            return self.contract_in_loops(order(data, g), (side, gaps));
        }
        if gaps == Gaps::Discarded {
            let (is_zero, last) = (self.eval(equal(g, 0.0), g)?, Axes::one(rank - 1));
            let is_gap = self.builder.reduce(Reduction::All, is_zero, last)?;
            let is_gap = self.spread(is_gap, last, &self.builder.dims(data))?;
            data = self.cleared(data, is_gap.into())?;
        }
        let [left, right] = order(data, self.stored(g)?);
        let left = self.swapped(left)?;
        let mut dims = self.builder.dims(left);
        dims[rank - 1] = self.builder.dims(right)[rank - 1].clone();
        self.builder.push(Op::Matmul, &[left, right], self.builder.dtype(g), dims)
    }

    /// `leftᵀ right` as elementwise nodes, which fuse. The cotangent is the operand at `side`.
    fn contract_in_loops(
        &mut self,
        [left, right]: [NodeId; 2],
        (side, gaps): (usize, Gaps),
    ) -> Result<NodeId> {
        let (mut result, rank) = (self.builder.dims(left), self.builder.dims(left).len());
        let mut all = result.clone();
        all.push(self.builder.dims(right)[rank - 1].clone());
        (result[rank - 2], result[rank - 1]) = (all[rank - 1].clone(), all[rank].clone());
        // Without its axes of size 1 the work has the rank of a matrix, as small arrays need.
        let kept: Axes = (0..=rank).filter(|&axis| all[axis] != SymInt::ONE).collect();
        let map = |axes: Axes, among: Axes| -> IndexMap {
            let place = |axis| among.iter().position(|other| other == axis).map(AxisIndex::along);
            axes.iter().map(|axis| place(axis).unwrap_or(AxisIndex::fixed(SymInt::ZERO))).collect()
        };
        let without = |axis| Axes::all(rank + 1) - Axes::one(axis);
        let dims: Dims = kept.iter().map(|axis| all[axis].clone()).collect();
        let factors = [
            self.view(left, map(without(rank), kept), dims.clone())?,
            self.view(right, map(without(rank - 1), kept), dims.clone())?,
        ];
        let mut terms = self.eval(Expr::from(factors[0]) * factors[1], left)?;
        if gaps != Gaps::None {
            terms = self.without_gaps(terms, factors[side])?;
        }
        let summed = kept.iter().position(|axis| axis == rank - 2).into_iter().collect();
        let total = self.total(terms, summed, &dims)?;
        self.view(total, map(kept & without(rank - 2), without(rank - 2)), result)
    }

    /// Each matrix of a stack, transposed.
    fn swapped(&mut self, x: NodeId) -> Result<NodeId> {
        let rank = self.builder.dims(x).len();
        let order: Vec<_> = (0..rank - 2).chain([rank - 1, rank - 2]).collect();
        self.builder.transpose(x, &order)
    }

    /// One matrix of all the rows of a stack.
    fn unstacked(&mut self, x: NodeId) -> Result<NodeId> {
        let dims = self.builder.dims(x);
        let (columns, rest) = dims.split_last().expect("it is a stack of matrices");
        self.builder.reshape(x, [volume(rest)?, columns.clone()].into_iter().collect())
    }

    /// `x` with an element in memory for each of its own, as BLAS needs.
    fn stored(&mut self, x: NodeId) -> Result<NodeId> {
        let dims = self.builder.dims(x);
        let Op::View(View::Index(map)) = &self.builder.nodes()[x].op else { return Ok(x) };
        let repeats = without_repeats(map, &dims).0.iter().any(|axis| dims[axis] != SymInt::ONE);
        if repeats { self.builder.cast(x, self.builder.dtype(x), Order::C) } else { Ok(x) }
    }

    /// The source of `operand`, and its view that is one matrix, if the whole stack is that matrix.
    pub fn shared_matrix(&self, operand: NodeId) -> Option<(NodeId, IndexMap, Dims)> {
        let (node, dims) = (&self.builder.nodes()[operand], self.builder.dims(operand));
        let Op::View(View::Index(map)) = &node.op else { return None };
        let stack = dims.len() - 2;
        let lowered = |index: &AxisIndex| {
            let axis = index.axis.map_or(Some(None), |axis| axis.checked_sub(stack).map(Some))?;
            Some(AxisIndex { axis, ..index.clone() })
        };
        let map = map.0.iter().map(lowered).collect::<Option<_>>().filter(|_| stack > 0)?;
        Some((node.operands[0], map, dims[stack..].into()))
    }
}
