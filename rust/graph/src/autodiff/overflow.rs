//! Overflow that the function recovers from, as `exp(-exp(x))` does at 1000.
//!
//! The result is then constant in whatever has overflowed, but the chain rule would give `0 * inf`.
//! Not every such product is 0: the cotangent of `exp(x)` in `log(sum(exp(x)))` is 0 only because
//! the sum is infinite. So it is taken for 0 only on the way to a function that has a finite limit.

use anyshape_types::DTypeKind;
use rustc_hash::FxHashMap;

use super::emit::Emitter;
use super::expr::{Expr, isfinite, isinf, logical_and, logical_or, not_equal, select};
use crate::error::Result;
use crate::{Node, NodeId, Op, Reduction};

/// How far back forward mode looks for an overflow.
const DEPTH: usize = 5;

/// A tangent can overflow while its value is still short of that by this factor.
const MARGIN: f64 = 1024.0;

/// What becomes of an infinite value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Fate {
    /// It may reach the result.
    Kept,
    /// It is absorbed if its cotangent is 0.
    Open,
    /// It is absorbed, by a function that has a finite limit.
    Absorbed,
}

impl Emitter<'_> {
    /// The fate of the operand of `node` at `position`, given that of `node` itself.
    fn fate(&self, node: &Node, position: usize, own: Fate) -> Fate {
        let ufunc = match node.op {
            Op::Map(ufunc) => ufunc,
            Op::Reduce(Reduction::Sum | Reduction::Max | Reduction::Min, _) => return own,
            Op::View(_) | Op::Cast(_) | Op::Store(_) | Op::Update(_) => return own,
            _ => return Fate::Kept,
        };
        let exponent = || self.known(node.operands[1]).unwrap_or(f64::NAN);
        match (ufunc.name(), position) {
            ("tanh" | "arctan" | "expit" | "erf" | "erfc" | "ndtr" | "reciprocal", _)
            | ("divide", 1) => Fate::Absorbed,
            ("power" | "float_power", 0) if exponent() < 0.0 => Fate::Absorbed,
            ("exp" | "exp2" | "exp10" | "expm1" | "where", _) => own.max(Fate::Open),
            (
                "add" | "subtract" | "multiply" | "divide" | "negative" | "square" | "absolute",
                _,
            ) => own,
            // The slope of a logarithm or a root is 0 at infinity, though its value is infinite.
            _ if own == Fate::Absorbed => own,
            _ => Fate::Kept,
        }
    }

    /// Where `id` overflows once it is multiplied by `margin`, if it does at ordinary operands.
    fn has_overflowed(&self, id: NodeId, margin: f64) -> Option<Expr> {
        let node = &self.builder.nodes()[id];
        let Op::Map(ufunc) = node.op else { return None };
        let is_huge = is_huge(id, margin);
        match ufunc.name() {
            "exp" | "exp2" | "exp10" | "expm1" | "sinh" | "cosh" | "i0" | "i1" => Some(is_huge),
            // At 0 it is a pole, and the result may well depend on the base.
            "power" | "float_power" if self.known(node.operands[1]).is_none() => {
                Some(logical_and(is_huge, not_equal(node.operands[0], 0.0)))
            }
            _ => None,
        }
    }

    /// For forward mode: `share`, with 0 where `id` absorbs an overflow in its operand at `position`.
    pub fn without_overflow(
        &mut self,
        share: NodeId,
        id: NodeId,
        position: usize,
    ) -> Result<NodeId> {
        let node = &self.builder.nodes()[id];
        let operand = node.operands[position];
        let is_real = [id, operand].map(|x| self.builder.dtype(x).kind()) == [DTypeKind::Float; 2];
        // Whether a power does is up to the sign of its exponent.
        let is_base = matches!((node.op.name(), position), ("power" | "float_power", 0));
        let may_absorb = is_base || self.fate(node, position, Fate::Kept) != Fate::Kept;
        if !is_real || !may_absorb || node.op.name() == "where" {
            return Ok(share);
        }
        let Some(place) = self.traced_overflow(operand, DEPTH)? else { return Ok(share) };
        let is_absorbed = logical_and(place, logical_and(is_huge(operand, MARGIN), isfinite(id)));
        self.eval(select(isfinite(share), share, select(is_absorbed, 0.0, share)), share)
    }

    /// Where one of the last `depth` steps to `id` has overflowed, other than at a pole.
    fn traced_overflow(&mut self, id: NodeId, depth: usize) -> Result<Option<NodeId>> {
        let node = self.builder.nodes()[id].clone();
        if node.dtype().kind() != DTypeKind::Float {
            return Ok(None);
        }
        let mut places = Vec::new();
        for (position, &operand) in node.operands.iter().enumerate().filter(|_| depth > 0) {
            let is_absorbed = self.fate(&node, position, Fate::Kept) == Fate::Absorbed;
            if !is_absorbed && self.fate(&node, position, Fate::Absorbed) == Fate::Absorbed {
                places.extend(self.traced_overflow(operand, depth - 1)?);
            }
        }
        Ok(match (&node.op, &places[..]) {
            (Op::Map(_), _) => {
                let finite = node.operands.iter().map(|&operand| isfinite(operand));
                let is_product =
                    matches!(node.op.name(), "square" | "multiply") && !places.is_empty();
                let own =
                    is_product.then(|| is_huge(id, MARGIN)).or(self.has_overflowed(id, MARGIN));
                let own = own.map(|place| finite.fold(place, logical_and));
                let all = own.into_iter().chain(places.into_iter().map(Expr::from));
                all.reduce(logical_or).map(|place| self.eval(place, id)).transpose()?
            }
            (Op::Cast(_) | Op::Store(_), &[place]) => Some(place),
            (Op::View(view), &[place]) => {
                Some(self.window(place, &[(view.clone(), node.dims().into())])?)
            }
            (Op::Reduce(_, axes), &[place]) if !self.is_uniform(place) => {
                Some(self.builder.reduce(Reduction::Any, place, *axes)?)
            }
            _ => None,
        })
    }

    /// The ufuncs among `ids` that an absorbed overflow may pass through, and where it does.
    pub fn absorbed_overflows(&self, ids: &[NodeId]) -> FxHashMap<NodeId, Expr> {
        let (nodes, mut fates) = (self.builder.nodes(), FxHashMap::default());
        for &id in ids.iter().rev() {
            let own = fates.get(&id).copied().unwrap_or(Fate::Kept);
            for (position, &operand) in nodes[id].operands.iter().enumerate() {
                let fate = self.fate(&nodes[id], position, own);
                fates.entry(operand).and_modify(|other| *other = fate.min(*other)).or_insert(fate);
            }
        }
        let mut places = FxHashMap::<NodeId, Expr>::default();
        for &id in ids.iter().filter(|id| fates.get(id).is_some_and(|&fate| fate > Fate::Kept)) {
            let passed = nodes[id].operands.iter().enumerate().filter(|&(position, operand)| {
                places.contains_key(operand)
                    && self.fate(&nodes[id], position, Fate::Kept) != Fate::Absorbed
            });
            let inherited = passed.map(|(_, &operand)| isinf(operand)).reduce(logical_or);
            places.extend(self.has_overflowed(id, 1.0).or(inherited).map(|place| (id, place)));
        }
        // Only a product with a slope can give `0 * inf`.
        let is_linear = |name| matches!(name, "add" | "subtract" | "negative" | "where");
        places.retain(|&id, _| matches!(nodes[id].op, Op::Map(ufunc) if !is_linear(ufunc.name())));
        places
    }
}

fn is_huge(value: NodeId, margin: f64) -> Expr {
    isinf(Expr::from(value) * margin)
}
