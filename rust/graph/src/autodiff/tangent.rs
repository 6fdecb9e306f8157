//! Forward mode: the tangent of each primitive, from those of its operands.
//!
//! A tangent has the sizes and the dtype of its value. One that is known to be zero has no node.

use anyshape_types::DTypeKind;

use super::backward::obstacle;
use super::emit::{Emitted, Emitter};
use super::expr::{Expr, equal, greater, isinf, less, logical_and, select};
use super::fixed::Varies;
use super::{Obstacle, Result, ufunc_of};
use crate::{Builder, Node, NodeId, Op, Reduction, Ufunc};

/// How far back a factor of 0 looks for an infinite slope to hide.
const STEEP_DEPTH: usize = 4;

/// How far back an infinite value is looked for in an assignment or a `where`.
const CHOICE_DEPTH: usize = 2;

/// Adds the tangent of `id`, given one for each operand, of which some are not zero.
///
/// `varies` says whether any earlier value has a tangent.
pub fn tangent(
    builder: &mut Builder,
    id: NodeId,
    given: &[Option<NodeId>],
    varies: &dyn Fn(NodeId) -> bool,
) -> Result<Option<NodeId>> {
    let node = builder.nodes()[id].clone();
    builder.silence(node.origin);
    let mut emitted = Emitted::new(builder);
    let mut emitter = Emitter { builder, emitted: &mut emitted };
    let Some(tangent) = emitter.tangent(id, &node, given, varies)? else { return Ok(None) };
    let tangent = emitter.builder.converted(tangent, node.dtype())?;
    Ok(Some(emitter.full(tangent, &node.dims().into())?))
}

/// New memory that is laid out as `model` is, and holds `contents` or else zeros.
pub fn filled_like(
    builder: &mut Builder,
    model: NodeId,
    contents: Option<NodeId>,
) -> crate::error::Result<NodeId> {
    let mut emitted = Emitted::new(builder);
    Emitter { builder, emitted: &mut emitted }.filled_like(model, contents)
}

impl Emitter<'_> {
    fn tangent(
        &mut self,
        id: NodeId,
        node: &Node,
        given: &[Option<NodeId>],
        varies: Varies<'_>,
    ) -> Result<Option<NodeId>> {
        let (x, dtype) = (node.operands[0], node.dtype());
        let term = match (&node.op, given[0]) {
            (Op::Map(ufunc), _) => return self.elementwise(*ufunc, (node, id), given, varies),
            (Op::Math(op), _) => {
                let why = Obstacle::NoDerivative(op.name(), None);
                let ufunc = ufunc_of(*op).ok_or_else(|| obstacle(self.builder, why))?;
                return self.elementwise(ufunc, (node, id), given, varies);
            }
            (Op::Matmul | Op::Correlate(_), _) => {
                let mut sum = None;
                for (side, tangent) in given.iter().enumerate() {
                    let (Some(tangent), mut operands) = (tangent, node.operands.clone()) else {
                        continue;
                    };
                    operands[side] = *tangent;
                    let term = self.again(node, &operands)?;
                    sum = Some(self.sum(sum, term)?);
                }
                return Ok(sum);
            }
            (Op::Complex, _) => {
                let zero = self.constant(0.0, self.builder.dtype(x))?;
                self.again(node, &[given[0].unwrap_or(zero), given[1].unwrap_or(zero)])?
            }
            (Op::Scatter(scatter), _) if scatter.combine.is_some_and(|by| by != Reduction::Sum) => {
                return Err(obstacle(self.builder, Obstacle::NoDerivative("at", None)));
            }
            (Op::Update(_) | Op::Scatter(_), base) => {
                let mut operands = node.operands.clone();
                operands[0] = base.map_or_else(|| self.filled_like(x, None), Ok)?;
                operands[1] = given[1].map_or_else(|| self.constant(0.0, dtype), Ok)?;
                self.again(node, &operands)?
            }
            (Op::Reduce(reduction, axes), Some(t)) if *reduction != Reduction::Sum => {
                let dims = self.builder.dims(x);
                if *reduction == Reduction::Prod {
                    let others = self.others(x, *axes, &dims)?;
                    let terms = self.eval(Expr::from(t) * others, x)?;
                    return Ok(Some(self.total(terms, *axes, &dims)?));
                }
                if dtype.kind() == DTypeKind::Complex {
                    return Err(obstacle(self.builder, Obstacle::Complex(reduction.name())));
                }
                let y = self.spread(id, *axes, &dims)?;
                let loses = if *reduction == Reduction::Max { less(x, y) } else { greater(x, y) };
                let [sum, ties] = [Expr::from(t), 1.0.into()].map(|term| {
                    let terms = self.eval(select(loses.clone(), 0.0, term), x)?;
                    self.total(terms, *axes, &dims)
                });
                self.eval(Expr::from(sum?) / ties?, x)?
            }
            (Op::Scan(reduction, _), _) if *reduction != Reduction::Sum => {
                return Err(obstacle(self.builder, Obstacle::NoDerivative("accumulate", None)));
            }
            // The rest are linear in their first operand, and any others are indices.
            (_, Some(t)) => self.again(node, &[&[t], &node.operands[1..]].concat())?,
            (_, None) => return Ok(None),
        };
        Ok(Some(term))
    }

    fn again(&mut self, node: &Node, operands: &[NodeId]) -> crate::error::Result<NodeId> {
        self.builder.push(node.op.clone(), operands, node.dtype(), node.dims().into())
    }

    fn elementwise(
        &mut self,
        ufunc: Ufunc,
        (node, id): (&Node, NodeId),
        given: &[Option<NodeId>],
        varies: Varies<'_>,
    ) -> Result<Option<NodeId>> {
        let (operands, mut sum) = (&node.operands[..], None);
        let is_constant = |x| operands.iter().zip(given).any(|pair| pair == (&x, &None));
        for (position, tangent) in given.iter().enumerate() {
            let Some(tangent) = *tangent else { continue };
            let Some(mut share) = self.share(ufunc, (operands, id), position, tangent)? else {
                continue;
            };
            // The formulas of selections drop a tangent by themselves, but a product does not.
            if ufunc.name() == "multiply"
                && self.follows_steep(operands[position], STEEP_DEPTH)
                && let Some(is_gap) = self.ignored(ufunc, (operands, position), is_constant)
            {
                share = self.cleared(share, is_gap)?;
            }
            if let Some(place) = self.fixed_operand(ufunc, (operands, position), varies)? {
                share = self.cleared(share, place)?;
            }
            // An infinity that the function has put in, as on a diagonal, stays where it is.
            let is_choice =
                |op: &Op| matches!(op, Op::Update(_) | Op::Scatter(_)) || op.name() == "where";
            if share != tangent
                && ufunc.name() != "where"
                && self.follows(operands[position], CHOICE_DEPTH, &is_choice)
            {
                share = self
                    .cleared(share, logical_and(isinf(operands[position]), equal(tangent, 0.0)))?;
            }
            share = self.without_overflow(share, id, position)?;
            sum = Some(self.sum(sum, share)?);
        }
        Ok(sum)
    }
}
