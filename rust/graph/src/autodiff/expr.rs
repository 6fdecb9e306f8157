//! Formulas, in which the rules are written.

use std::ops::{Add, Div, Mul, Neg, Sub};

use crate::NodeId;

/// An elementwise formula. All its numbers have one dtype, which is chosen when it is emitted.
#[derive(Clone, Debug)]
pub(super) enum Expr {
    /// The value at this position among those that the formula is given.
    Variable(usize),
    Value(NodeId),
    Constant(f64),
    /// The ufunc of this name.
    Apply(&'static str, Vec<Expr>),
}

impl From<f64> for Expr {
    fn from(value: f64) -> Self {
        Self::Constant(value)
    }
}

impl From<NodeId> for Expr {
    fn from(value: NodeId) -> Self {
        Self::Value(value)
    }
}

macro_rules! operators {
    ($($operator:ident $method:ident $ufunc:literal;)*) => {$(
        impl<T: Into<Expr>> $operator<T> for Expr {
            type Output = Expr;

            fn $method(self, other: T) -> Expr {
                Expr::Apply($ufunc, vec![self, other.into()])
            }
        }

        impl $operator<Expr> for f64 {
            type Output = Expr;

            fn $method(self, other: Expr) -> Expr {
                Expr::from(self).$method(other)
            }
        }
    )*};
}

operators! {
    Add add "add";
    Sub sub "subtract";
    Mul mul "multiply";
    Div div "divide";
}

impl Neg for Expr {
    type Output = Self;

    fn neg(self) -> Self {
        Self::Apply("negative", vec![self])
    }
}

macro_rules! functions {
    ($($parameters:tt: $($name:ident)*;)*) => { $($(functions!(@one $name $parameters);)*)* };
    (@one $name:ident ($($parameter:ident),*)) => {
        pub(super) fn $name($($parameter: impl Into<Expr>),*) -> Expr {
            Expr::Apply(stringify!($name), vec![$($parameter.into()),*])
        }
    };
}

functions! {
    (x): absolute sign rint square sqrt exp log log1p sin cos sinh cosh tanh isnan isinf isfinite
        erfcx expit psi gammaln j0 j1 y0 y1 i0 i1 i0e i1e k0 k1;
    (a, b): equal not_equal less greater logical_and logical_or maximum minimum copysign hypot power
        floor_divide xlogy xlog1py;
}

/// NumPy's `where`.
pub(super) fn select(test: impl Into<Expr>, yes: impl Into<Expr>, no: impl Into<Expr>) -> Expr {
    Expr::Apply("where", vec![test.into(), yes.into(), no.into()])
}
