//! Summing a cotangent over the axes along which its value was broadcast.

use anyshape_types::{DType, SymInt};

use super::emit::Emitter;
use super::expr::Expr;
use crate::build::volume;
use crate::error::Result;
use crate::{Axes, AxisIndex, Dims, NodeId, Number, Op, Reduction, View};

/// How far back into a product a sum looks for factors that it can take out.
const FACTORING_DEPTH: usize = 6;

impl Emitter<'_> {
    /// `value`, whose sizes are `dims`, summed over `axes`.
    pub fn total(&mut self, value: NodeId, axes: Axes, dims: &Dims) -> Result<NodeId> {
        let (dtype, count) =
            (self.builder.dtype(value), volume(axes.iter().map(|axis| &dims[axis]))?);
        if count == SymInt::ONE {
            return self.first_along(value, axes, dims);
        }
        if dtype == DType::Float16 {
            let wide = self.builder.converted(value, DType::Float32)?;
            let total = self.total(wide, axes, dims)?;
            return self.builder.converted(total, dtype);
        }
        if self.is_uniform(value) {
            let count = self.builder.number(Number::Int(count))?;
            let count = self.builder.converted(count, dtype)?;
            return self.eval(Expr::from(value) * count, value);
        }
        let mut factors = Vec::new();
        let terms = self.factored(value, axes, &mut factors, FACTORING_DEPTH)?;
        let mut total = Expr::from(self.builder.reduce(Reduction::Sum, terms, axes)?);
        for (name, factor) in factors {
            let factor = factor.map(|factor| self.first_along(factor, axes, dims)).transpose()?;
            total = Expr::Apply(name, [total].into_iter().chain(factor.map(Expr::from)).collect());
        }
        self.eval(total, value)
    }

    /// `value` without the signs, factors and divisors that are constant along `axes`. It lists
    /// those in `outside`, to be applied once to the sum.
    fn factored(
        &mut self,
        value: NodeId,
        axes: Axes,
        outside: &mut Vec<(&'static str, Option<NodeId>)>,
        depth: usize,
    ) -> Result<NodeId> {
        let node = &self.builder.nodes()[value];
        let (&Op::Map(ufunc), true) = (&node.op, depth > 0 && self.emitted.holds(value)) else {
            return Ok(value);
        };
        let varies = |operand| self.varies_along(operand, axes);
        let (name, rest, factor) = match (ufunc.name(), &node.operands[..]) {
            (name @ "negative", &[x]) if varies(x) => (name, x, None),
            (name @ ("multiply" | "divide"), &[x, by]) if varies(x) && !varies(by) => {
                (name, x, Some(by))
            }
            (name @ "multiply", &[by, x]) if varies(x) && !varies(by) => (name, x, Some(by)),
            (name @ ("multiply" | "divide"), &[x, by]) if varies(x) => {
                let x = self.factored(x, axes, outside, depth - 1)?;
                return self.eval(Expr::Apply(name, vec![x.into(), by.into()]), value);
            }
            _ => return Ok(value),
        };
        outside.push((name, factor));
        self.factored(rest, axes, outside, depth - 1)
    }

    fn varies_along(&self, value: NodeId, axes: Axes) -> bool {
        match &self.builder.nodes()[value].op {
            Op::View(View::Index(map)) => {
                map.0.iter().filter_map(|index| index.axis).any(|axis| axes.contains(axis))
            }
            _ => !self.is_uniform(value),
        }
    }

    /// `value`, whose sizes are `dims`, at index 0 of each of `axes`. It only repeats along them,
    /// so they may be empty.
    fn first_along(&mut self, value: NodeId, axes: Axes, dims: &Dims) -> Result<NodeId> {
        if self.is_uniform(value) {
            return Ok(value);
        }
        let kept = Axes::all(dims.len()) - axes;
        let index = |axis| match kept.iter().position(|other| other == axis) {
            Some(place) => AxisIndex::along(place),
            None => AxisIndex::fixed(SymInt::ZERO),
        };
        let sizes = kept.iter().map(|axis| dims[axis].clone()).collect();
        self.builder.inner_view(value, (0..dims.len()).map(index).collect(), sizes)
    }
}
