//! The reverse of a gather, of a scatter and of a running sum.

use anyshape_types::{DType, SymInt};

use super::adjoint::Adjoint;
use super::backward::obstacle;
use super::emit::Emitter;
use super::expr::{equal, select};
use super::{Backward, Gaps, Obstacle, Result};
use crate::{Axes, AxisIndex, Builder, IndexMap, Node, NodeId, Op, Order, Reduction, Scatter};

impl Backward {
    pub(super) fn ungather(
        &mut self,
        builder: &mut Builder,
        (node, axes): (&Node, Axes),
        g: NodeId,
    ) -> Result<()> {
        let (table, dims) = (node.operands[0], node.dims());
        let leading = dims.len() + axes.len() - builder.nodes()[table].dims().len();
        let mut indices = Vec::new();
        for &index in &node.operands[1..] {
            let whole = self.emitter(builder).full(index, &dims.into())?;
            indices.push(builder.leading(whole, leading)?);
        }
        let buffer = self.borrow(builder, table)?.0;
        let buffer = builder.scatter([buffer; 2], (axes, &indices), g, Some(Reduction::Sum))?;
        self.repay(builder, table, buffer, Gaps::Discarded)
    }

    pub(super) fn unscatter(
        &mut self,
        builder: &mut Builder,
        (id, scatter): (NodeId, &Scatter),
        mut adjoint: Adjoint,
    ) -> Result<()> {
        if scatter.combine.is_some_and(|by| by != Reduction::Sum) {
            return Err(obstacle(builder, Obstacle::NoDerivative("at", None)));
        }
        let node = builder.nodes()[id].clone();
        let (base, value, axes) = (node.operands[0], node.operands[1], scatter.axes);
        let indices = node.operands[2..].iter().map(|&index| builder.leading(index, 1));
        let indices: Vec<_> = indices.collect::<crate::error::Result<_>>()?;
        let mut buffer = adjoint.gather(&mut self.emitter(builder), id)?;
        let table = builder.along(buffer, &scatter.path)?;
        let mut term = builder.gather(table, axes, &indices)?;
        let mut gaps = adjoint.gaps();
        if scatter.combine.is_none() {
            let mut emitter = self.emitter(builder);
            term = emitter.of_last_writes(term, table, (axes, &indices))?;
            let zero = emitter.constant(0.0, node.dtype())?;
            buffer = builder.scatter([buffer, table], (axes, &indices), zero, None)?;
            gaps = Gaps::Discarded;
        }
        if self.requires_grad(builder, value) {
            let dims = builder.dims(term);
            self.add_stretched(builder, value, (term, gaps), &dims)?;
        }
        self.repay(builder, base, buffer, gaps)
    }
}

impl Emitter<'_> {
    /// `terms`, with 0 for each write to `table` that a later one replaces.
    fn of_last_writes(
        &mut self,
        terms: NodeId,
        table: NodeId,
        (axes, indices): (Axes, &[NodeId]),
    ) -> crate::error::Result<NodeId> {
        let (whole, dims) = (self.builder.dims(table), self.builder.dims(terms));
        let places = axes.iter().map(|axis| whole[axis].clone()).collect();
        let writers = self.builder.push(Op::Empty(Order::C), &[], DType::Int64, places)?;
        let numbers = self.builder.push(Op::Iota, &[], DType::Int64, dims[..1].into())?;
        let all = Axes::all(axes.len());
        let writers = self.builder.scatter([writers; 2], (all, indices), numbers, None)?;
        let last = self.builder.gather(writers, all, indices)?;
        let is_last = self.eval(equal(last, numbers), numbers)?;
        let is_last = self.view(is_last, IndexMap::identity(1), dims)?;
        self.eval(select(is_last, terms, 0.0), terms)
    }

    /// The running sums of `g` from the end of `axis`.
    pub fn sums_from_the_end(&mut self, g: NodeId, axis: usize) -> crate::error::Result<NodeId> {
        let dims = self.builder.dims(g);
        let mut flip = IndexMap::identity(dims.len());
        let start = dims[axis].checked_sub(&SymInt::ONE)?;
        flip.0[axis] = AxisIndex { start, step: (-1).into(), axis: Some(axis) };
        let flipped = self.builder.view(g, flip.clone(), dims.clone())?;
        let sums = self.builder.scan(Reduction::Sum, flipped, axis)?;
        self.builder.view(sums, flip, dims)
    }
}
