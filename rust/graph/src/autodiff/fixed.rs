//! Elements that a constant 0 or infinity holds fixed, as a dose of 0 does in `sqrt(dose * k)`.
//!
//! Nothing changes there, so nothing passes in either mode, however steep the next function is.

use super::emit::Emitter;
use super::expr::{Expr, equal, isinf, logical_and, logical_or};
use super::shares::is_steep;
use crate::error::Result;
use crate::{Builder, NodeId, Op, Ufunc};

/// How many steps back the constant may lie.
const DEPTH: usize = 4;

/// Whether a value depends on a parameter.
pub(super) type Varies<'a> = &'a dyn Fn(NodeId) -> bool;

/// The values of which [`Emitter::fixed_operand`] may ask whether they vary.
pub(super) fn nearby(builder: &Builder, operand: NodeId) -> Vec<NodeId> {
    let (mut found, mut start) = (vec![operand], 0);
    for _ in 0..DEPTH {
        let end = found.len();
        for at in std::mem::replace(&mut start, end)..end {
            let node = &builder.nodes()[found[at]];
            if matches!(node.op, Op::Map(_) | Op::View(_) | Op::Cast(_)) {
                found.extend(&node.operands);
            }
        }
    }
    found
}

impl Emitter<'_> {
    /// Where the operand at `position` is fixed, if the slope in it could be infinite there.
    pub fn fixed_operand(
        &mut self,
        ufunc: Ufunc,
        (operands, position): (&[NodeId], usize),
        varies: Varies<'_>,
    ) -> Result<Option<Expr>> {
        let is_risky = match (ufunc.name(), position) {
            ("power" | "float_power", 0) => self.known(operands[1]).is_none_or(|power| power < 1.0),
            ("power" | "float_power", 1) | ("divide", 0) => false,
            ("exp" | "exp2" | "expm1", _) => self.follows_steep(operands[0], DEPTH),
            _ => is_steep(ufunc),
        };
        let place = is_risky.then(|| self.fixed(operands[position], DEPTH, varies));
        Ok(place.transpose()?.flatten().map(Expr::from))
    }

    /// A bool that says where `value` is fixed.
    fn fixed(&mut self, value: NodeId, depth: usize, varies: Varies<'_>) -> Result<Option<NodeId>> {
        let node = self.builder.nodes()[value].clone();
        if depth == 0 || !matches!(node.op, Op::Map(_) | Op::View(_) | Op::Cast(_)) {
            return Ok(None);
        }
        let is_product = matches!(node.op.name(), "multiply" | "divide");
        let mut places = Vec::new();
        for &operand in &node.operands {
            let absorbs = || logical_or(equal(operand, 0.0), isinf(operand));
            if varies(operand) {
                let place = self.fixed(operand, depth - 1, varies)?.map(Expr::from);
                places.push(place.map(|x| if is_product { logical_and(x, absorbs()) } else { x }));
            } else if is_product && self.known(operand).is_none_or(|factor| !factor.is_normal()) {
                places.push(Some(absorbs()));
            }
        }
        // One such factor holds a product. Any other function needs all its operands fixed.
        let place = match is_product {
            true => places.into_iter().flatten().reduce(logical_or),
            false => places.into_iter().reduce(|a, b| Some(logical_and(a?, b?))).flatten(),
        };
        let Some(place) = place else { return Ok(None) };
        let place = self.eval(place, value)?;
        match node.op {
            Op::View(ref view) => {
                self.window(place, &[(view.clone(), node.dims().into())]).map(Some)
            }
            _ => Ok(Some(place)),
        }
    }

    /// Whether one of the last `depth` steps to `value` may be infinite at finite operands.
    pub fn follows_steep(&self, value: NodeId, depth: usize) -> bool {
        self.follows(value, depth, &|op| matches!(op, Op::Map(ufunc) if is_steep(*ufunc)))
    }

    /// Whether `test` holds of one of the last `depth` steps to `value`.
    pub fn follows(&self, value: NodeId, depth: usize, test: &dyn Fn(&Op) -> bool) -> bool {
        let node = &self.builder.nodes()[value];
        let goes_on = depth > 0 && matches!(node.op, Op::Map(_) | Op::View(_) | Op::Cast(_));
        test(&node.op)
            || (goes_on && node.operands.iter().any(|&x| self.follows(x, depth - 1, test)))
    }
}
