//! Compositions of ufuncs whose slope is taken in one step.
//!
//! Step by step, the slope of `1 / (1 + exp(x))` passes through the square of the result, which
//! underflows long before the slope does, and then multiplies it by an `exp(x)` that may be infinite.
//! The slope of the *logarithm* of the divisor is bounded, so these formulas go by that.

use std::f64::consts::{LN_2, LN_10};

use anyshape_types::DTypeKind;

use super::elementwise::{logistic, ufunc_of};
use super::emit::Emitter;
use super::expr::{Expr, equal, isnan, logical_and, power, select, sign, tanh};
use crate::{NodeId, Op, Ufunc};

const G: Expr = Expr::Variable(0);

/// The share of an operand, for an earlier value instead.
#[derive(Clone, Debug)]
pub(super) struct Bypass {
    pub position: usize,
    /// The value, and its cotangent in terms of variable 0. `None` if another bypass has that too.
    pub share: Option<(NodeId, Expr)>,
}

/// Looks for compositions.
pub(super) struct Matcher<'a> {
    pub emitter: &'a Emitter<'a>,
    /// Whether a value has a derivative, and by its own node. No other may be bypassed.
    pub is_plain: &'a dyn Fn(NodeId) -> bool,
}

/// The ufunc that `op` is, or that it is the same as on Python's floats.
fn as_ufunc(op: &Op) -> Option<Ufunc> {
    match op {
        Op::Map(ufunc) => Some(*ufunc),
        Op::Math(op) => ufunc_of(*op),
        _ => None,
    }
}

impl Matcher<'_> {
    /// Those that end in `id`.
    pub fn bypasses(&self, id: NodeId) -> Vec<Bypass> {
        let (node, y) = (&self.emitter.builder.nodes()[id], Expr::from(id));
        let (Some(ufunc), DTypeKind::Float) = (as_ufunc(&node.op), node.dtype().kind()) else {
            return Vec::new();
        };
        // `of_log` is the cotangent of the logarithm of `x`.
        let by_log = |x, of_log: Expr| self.log_slope(x).map(|(u, slope)| (u, of_log * slope));
        let signed = |x| self.argument("absolute", x).or_else(|| self.argument("fabs", x));
        let smooth_square = |x| {
            if let Some(u) = self.argument("sqrt", x) {
                return Some((u, G * select(isnan(x), f64::NAN, 1.0)));
            }
            signed(x).map(|u| match self.emitter.builder.dtype(u).kind() {
                DTypeKind::Complex => (u, G * 2.0 * Expr::Apply("conjugate", vec![u.into()])),
                _ => (u, G * 2.0 * u),
            })
        };
        // An exponent that only a run can tell may be 2 as well.
        let power_of_size = |x, b| {
            let u = signed(x).filter(|&u| self.emitter.builder.dtype(u) == node.dtype())?;
            let usual = select(
                logical_and(equal(b, 0.0), equal(u, 0.0)),
                0.0,
                G * b * power(x, Expr::from(b) - 1.0) * sign(u),
            );
            let is_smooth = logical_and(equal(b, 2.0), equal(u, 0.0));
            Some((u, select(is_smooth, G * 2.0 * u, usual)))
        };
        let (position, share) = match (ufunc.name(), &node.operands[..]) {
            ("divide", &[a, b]) => match self.argument("exp", a) {
                Some(u) if self.one_plus_exp(b) == Some(u) => {
                    let whole = Bypass { position: 0, share: Some((u, G * y / b)) };
                    return vec![whole, Bypass { position: 1, share: None }];
                }
                _ => (1, by_log(b, -(G * y))),
            },
            ("reciprocal", &[x]) => (0, by_log(x, -(G * y))),
            ("square", &[x]) => (0, smooth_square(x)),
            ("power" | "float_power", &[x, b]) if self.emitter.known(b) == Some(2.0) => {
                (0, smooth_square(x))
            }
            ("multiply", &[a, b])
                if a == b
                    && let Some(share) = smooth_square(a) =>
            {
                let whole = Bypass { position: 0, share: Some(share) };
                return vec![whole, Bypass { position: 1, share: None }];
            }
            ("power" | "float_power", &[x, b])
                if self.emitter.known(b).is_none() && signed(x).is_some() =>
            {
                (0, power_of_size(x, b))
            }
            ("power" | "float_power", &[x, b]) => (0, by_log(x, G * b * y)),
            ("log", &[x]) => (0, by_log(x, G)),
            ("log2", &[x]) => (0, by_log(x, G / LN_2)),
            ("log10", &[x]) => (0, by_log(x, G / LN_10)),
            ("log1p", &[x]) => (0, self.argument("exp", x).map(|u| (u, G * logistic(u.into())))),
            _ => (0, None),
        };
        share.into_iter().map(|share| Bypass { position, share: Some(share) }).collect()
    }

    /// A value `u` of which `x` is a fast growing function, and the slope of `log(x)` in `u`.
    fn log_slope(&self, x: NodeId) -> Option<(NodeId, Expr)> {
        if let Some(root) = self.argument("square", x) {
            return self.log_slope(root).map(|(u, slope)| (u, slope * 2.0));
        }
        let of_cosh = || self.argument("cosh", x).map(|u| (u, tanh(u)));
        self.one_plus_exp(x).map(|u| (u, logistic(u.into()))).or_else(of_cosh)
    }

    /// `u`, if `x` is `1 + exp(u)`.
    fn one_plus_exp(&self, x: NodeId) -> Option<NodeId> {
        let &[a, b] = self.operands("add", x)? else { return None };
        let (_, other) =
            [(a, b), (b, a)].into_iter().find(|pair| self.emitter.known(pair.0) == Some(1.0))?;
        self.argument("exp", other)
    }

    fn argument(&self, name: &str, x: NodeId) -> Option<NodeId> {
        self.operands(name, x).map(|operands| operands[0])
    }

    /// The operands of `x`, if the ufunc `name` has computed it.
    fn operands(&self, name: &str, x: NodeId) -> Option<&[NodeId]> {
        let node = &self.emitter.builder.nodes()[x];
        let is_it = as_ufunc(&node.op).is_some_and(|ufunc| ufunc.name() == name);
        (is_it && (self.is_plain)(x)).then_some(&node.operands[..])
    }
}
