//! The derivatives of ufuncs on complex values.
//!
//! As in JAX, cotangents are not conjugated. A holomorphic function then has one formula for both
//! modes. So does each of the others here, once a real value takes the real part of its share.

use std::f64::consts::{LN_2, LN_10};

use super::elementwise::Partial;
use super::expr::{Expr, cos, cosh, equal, exp, log, power, select, sin, sinh, sqrt, square};
use crate::Ufunc;

const G: Expr = Expr::Variable(0);
const Y: Expr = Expr::Variable(1);
const A: Expr = Expr::Variable(2);
const B: Expr = Expr::Variable(3);

/// The rule of `ufunc` for complex operands, with one entry for each. `minus_i` is that number.
pub(super) fn partials(ufunc: Ufunc, minus_i: Expr) -> Option<Vec<Partial>> {
    let conjugate = |z| Expr::Apply("conjugate", vec![z]);
    let nonzero = |z: Expr| select(equal(z.clone(), 0.0), 1.0, z);
    let formulas = match ufunc.name() {
        "positive" => vec![G],
        "negative" => vec![-G],
        "conjugate" => vec![conjugate(G)],
        "imag" => vec![G * minus_i],
        "absolute" => vec![G * (conjugate(A) / nonzero(Y))],
        "add" => vec![G, G],
        "subtract" => vec![G, -G],
        "multiply" => vec![G * B, G * A],
        "divide" => vec![G / B, -(G / B * Y)],
        "reciprocal" => vec![-G * square(Y)],
        "square" => vec![G * 2.0 * A],
        "sqrt" => vec![G * 0.5 / Y],
        "power" | "float_power" => {
            vec![G * B * power(A, select(equal(B, 0.0), 0.0, B - 1.0)), G * Y * log(nonzero(A))]
        }
        "exp" => vec![G * Y],
        "exp2" => vec![G * LN_2 * Y],
        "expm1" => vec![G * exp(A)],
        "log" => vec![G / A],
        "log2" => vec![G / LN_2 / A],
        "log10" => vec![G / LN_10 / A],
        "log1p" => vec![G / (A + 1.0)],
        "sin" => vec![G * cos(A)],
        "cos" => vec![-G * sin(A)],
        "tan" => vec![G / square(cos(A))],
        "sinh" => vec![G * cosh(A)],
        "cosh" => vec![G * sinh(A)],
        "tanh" => vec![G / square(cosh(A))],
        // In terms of the result, these follow it onto either side of a branch cut.
        "arcsin" => vec![G / cos(Y)],
        "arccos" => vec![-G / sin(Y)],
        "arcsinh" => vec![G / cosh(Y)],
        "arccosh" => vec![G / (sqrt(A - 1.0) * sqrt(A + 1.0))],
        "arctan" => vec![G / (1.0 + square(A))],
        "arctanh" => vec![G / ((1.0 - A) * (1.0 + A))],
        "where" => {
            return Some(vec![Partial::Flat, select(A, G, 0.0).into(), select(A, 0.0, G).into()]);
        }
        "rint" => return Some(vec![Partial::Flat]),
        _ => return None,
    };
    Some(formulas.into_iter().map(Partial::from).collect())
}
