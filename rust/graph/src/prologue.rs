//! The prologue: Python's own arithmetic on floats, which runs before any array is touched.
//!
//! In `x * (1 / dt)` with a Python float `dt`, the division is a statement of the prologue. It is
//! kept apart from the nodes because Python raises where NumPy only warns. A statement that would
//! raise, or a comparison whose outcome differs from the traced one, makes the graph refuse the
//! call.

use std::fmt;

use anyshape_types::{Comparison, SymInt, Symbol};

use crate::FloatId;

/// One step of a prologue.
#[derive(Clone, Debug)]
pub enum Statement {
    /// The float at this position among the graph's inputs.
    Input(usize),
    /// A known float.
    Constant(f64),
    /// An int that [a float holds exactly](exact_float).
    FromInt(SymInt),
    /// A function of two floats. One of a single float is given it twice.
    Apply(FloatOp, [FloatId; 2]),
    /// Defines a symbol as a float [rounded towards zero](truncate).
    Truncate(FloatId, Symbol),
    /// Holds if the comparison has this outcome.
    Compare(FloatId, Comparison, FloatId, bool),
    /// Holds if the float has exactly these bits.
    Pin(FloatId, f64),
    /// Holds if the function has no answer. It ends a trace that Python would have ended.
    Raises(FloatOp, [FloatId; 2]),
}

/// Floats are compared by their bits, so that a statement with a NaN equals itself.
impl PartialEq for Statement {
    fn eq(&self, other: &Self) -> bool {
        use Statement::{Apply, Compare, Constant, FromInt, Input, Pin, Raises, Truncate};
        match (self, other) {
            (Input(a), Input(b)) => a == b,
            (Constant(a), Constant(b)) => a.to_bits() == b.to_bits(),
            (FromInt(a), FromInt(b)) => a == b,
            (Apply(f, a), Apply(g, b)) | (Raises(f, a), Raises(g, b)) => (f, a) == (g, b),
            (Truncate(a, m), Truncate(b, n)) => (a, m) == (b, n),
            (Compare(a, f, x, p), Compare(b, g, y, q)) => (a, f, x, p) == (b, g, y, q),
            (Pin(a, x), Pin(b, y)) => (a, x.to_bits()) == (b, y.to_bits()),
            _ => false,
        }
    }
}

/// `value` as a float, if no rounding can tell the two apart in later arithmetic.
pub fn exact_float(value: i64) -> Option<f64> {
    (value.unsigned_abs() <= 1 << f64::MANTISSA_DIGITS).then_some(value as f64)
}

/// Python's `int(value)`, if it fits.
pub fn truncate(value: f64) -> Option<i64> {
    (value.abs() < i64::MAX as f64).then_some(value as i64)
}

/// An operator or a function of `math`, with Python's rounding.
#[derive(Clone, Copy)]
pub struct FloatOp(&'static Spec);

struct Spec {
    name: &'static str,
    arity: usize,
    apply: fn(f64, f64) -> Option<f64>,
    foreign: extern "C" fn(f64, f64) -> f64,
}

/// Python raises, or turns complex, for some results that are not finite: refuse them all.
fn finite(value: f64) -> Option<f64> {
    value.is_finite().then_some(value)
}

// Rust lacks these, or has formulas of its own that round differently. It links a `cbrt` of its own.
#[expect(unsafe_code, reason = "these declarations are all that there is")]
unsafe extern "C" {
    safe fn acosh(x: f64) -> f64;
    safe fn asinh(x: f64) -> f64;
    safe fn atanh(x: f64) -> f64;
    safe fn erf(x: f64) -> f64;
    safe fn erfc(x: f64) -> f64;
    safe fn exp2(x: f64) -> f64;
}

/// Python's `divmod`.
fn divide_with_remainder(a: f64, b: f64) -> Option<(f64, f64)> {
    let truncated = finite(a % finite(b)?)?;
    let borrows = truncated != 0.0 && (truncated < 0.0) != (b < 0.0);
    let remainder = if borrows { truncated + b } else { truncated.copysign(b) };
    let quotient = finite((a - truncated) / b - f64::from(u8::from(borrows)))?;
    let nearest = quotient.floor() + f64::from(u8::from(quotient - quotient.floor() > 0.5));
    Some((if quotient == 0.0 { 0f64.copysign(a / b) } else { nearest }, remainder))
}

macro_rules! table {
    (binary { $($op:literal => $apply:expr,)* } unary { $($name:literal => $function:expr,)* }) => {
        &[
            $(table!($op, 2, $apply),)*
            $(table!($name, 1, |x, _| ($function)(x)),)*
        ]
    };
    ($name:literal, $arity:literal, $apply:expr) => {{
        const APPLY: fn(f64, f64) -> Option<f64> = $apply;
        extern "C" fn foreign(a: f64, b: f64) -> f64 {
            APPLY(a, b).unwrap_or(f64::NAN)
        }
        Spec { name: $name, arity: $arity, apply: APPLY, foreign }
    }};
}

static TABLE: &[Spec] = table! {
    binary {
        "add" => |a, b| Some(a + b),
        "sub" => |a, b| Some(a - b),
        "mul" => |a, b| Some(a * b),
        "truediv" => |a, b| (b != 0.0).then(|| a / b),
        "floordiv" => |a, b| Some(divide_with_remainder(a, b)?.0),
        "mod" => |a, b| Some(divide_with_remainder(a, b)?.1),
        "pow" => |a, b| finite(a.powf(b)),
        "atan2" => |a, b| finite(a.atan2(b)),
        "copysign" => |a, b| Some(a.copysign(b)),
        "min" => |a, b| Some(if b < a { b } else { a }),
        "max" => |a, b| Some(if b > a { b } else { a }),
    }
    unary {
        "neg" => |x: f64| Some(-x),
        "fabs" => |x: f64| Some(x.abs()),
        "floor" => |x: f64| Some(x.floor()),
        "ceil" => |x: f64| Some(x.ceil()),
        "round" => |x: f64| Some(x.round_ties_even()),
        "radians" => |x: f64| Some(x * (std::f64::consts::PI / 180.0)),
        "degrees" => |x: f64| Some(x * (180.0 / std::f64::consts::PI)),
        "sqrt" => |x: f64| finite(x.sqrt()),
        "exp" => |x: f64| finite(x.exp()),
        "expm1" => |x: f64| finite(x.exp_m1()),
        "log" => |x: f64| finite(x.ln()),
        "log2" => |x: f64| finite(x.log2()),
        "log10" => |x: f64| finite(x.log10()),
        "log1p" => |x: f64| finite(x.ln_1p()),
        "sin" => |x: f64| finite(x.sin()),
        "cos" => |x: f64| finite(x.cos()),
        "tan" => |x: f64| finite(x.tan()),
        "asin" => |x: f64| finite(x.asin()),
        "acos" => |x: f64| finite(x.acos()),
        "atan" => |x: f64| finite(x.atan()),
        "sinh" => |x: f64| finite(x.sinh()),
        "cosh" => |x: f64| finite(x.cosh()),
        "tanh" => |x: f64| finite(x.tanh()),
        "acosh" => |x: f64| finite(acosh(x)),
        "asinh" => |x: f64| finite(asinh(x)),
        "atanh" => |x: f64| finite(atanh(x)),
        "erf" => |x: f64| finite(erf(x)),
        "erfc" => |x: f64| finite(erfc(x)),
        "exp2" => |x: f64| finite(exp2(x)),
    }
};

impl FloatOp {
    /// The function called `name`.
    pub fn from_name(name: &str) -> Option<Self> {
        TABLE.iter().find(|spec| spec.name == name).map(Self)
    }

    /// Its name in Python's `operator`, `math` or `builtins`.
    pub fn name(self) -> &'static str {
        self.0.name
    }

    /// The number of inputs.
    pub fn arity(self) -> usize {
        self.0.arity
    }

    /// Python's answer, or `None` where only Python can give it.
    #[inline]
    pub fn apply(self, a: f64, b: f64) -> Option<f64> {
        (self.0.apply)(a, b)
    }

    /// The same for machine code to call, with NaN in place of `None`.
    pub fn foreign(self) -> extern "C" fn(f64, f64) -> f64 {
        self.0.foreign
    }
}

impl PartialEq for FloatOp {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self.0, other.0)
    }
}

impl Eq for FloatOp {}

impl std::hash::Hash for FloatOp {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        self.name().hash(state);
    }
}

impl fmt::Debug for FloatOp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
