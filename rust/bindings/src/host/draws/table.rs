//! The methods that have a C function, and the parameters for which each of those answers.
//!
//! Each answers for less than its method accepts. What is rare, such as an infinite scale, is left
//! to the host call along with all that is wrong, so that no error of NumPy's is made here.

use anyshape_runtime::Shortcut;
use anyshape_types::DType;

use super::loans::Class::{self, Generator, Legacy, Python};
use super::source::Source;
use super::ziggurat;

/// What a parameter may be.
#[derive(Clone, Copy)]
pub enum Takes {
    Int,
    Float,
    /// A float, which is this if it is not given.
    FloatOr(f64),
}
use Takes::{Float, FloatOr, Int};

type Parameters = &'static [(&'static str, Takes)];
/// Values of the parameters, which between them take each of the function's paths.
type Examples = &'static [[f64; 2]];

/// One form of a method.
pub struct Method {
    pub classes: &'static [Class],
    pub name: &'static str,
    pub parameters: Parameters,
    /// The keyword that is `True` in this form.
    pub flag: Option<&'static str>,
    /// The function of NumPy's whose address `function` takes before the parameters.
    pub exported: Option<&'static str>,
    pub function: Shortcut,
    pub dtype: DType,
    pub examples: Examples,
}

/// A number as the word of a register.
trait Word: Copy {
    const DTYPE: DType;
    fn from_word(word: u64) -> Self;
    fn to_word(self) -> u64;
}

impl Word for f64 {
    const DTYPE: DType = DType::Float64;
    fn from_word(word: u64) -> Self {
        Self::from_bits(word)
    }
    fn to_word(self) -> u64 {
        self.to_bits()
    }
}

impl Word for i64 {
    const DTYPE: DType = DType::Int64;
    fn from_word(word: u64) -> Self {
        word as Self
    }
    fn to_word(self) -> u64 {
        self as u64
    }
}

/// The C function that gives `$value` if the generator is lent and the parameters are `$valid`.
macro_rules! shortcut {
    (|$source:ident, $exported:pat_param $(, $x:ident: $ty:ty)*| $valid:expr => $value:expr) => {{
        #[allow(unused_mut, unused_variables, reason = "some have no parameters")]
        unsafe extern "C" fn function(word: u64, $exported: u64, a: u64, b: u64) -> u64 {
            let mut words = [a, b].into_iter();
            $(let $x = <$ty>::from_word(words.next().unwrap_or(0));)*
            let word = std::ptr::with_exposed_provenance::<Option<&Source>>(word as usize);
            // SAFETY: a draw is given the address of a word that is 0, or else the address of a loan.
            match unsafe { *word } {
                Some($source) if $valid => Word::to_word($value),
                _ => Shortcut::DECLINED,
            }
        }
        Shortcut(function)
    }};
}

/// A method that is written here.
macro_rules! own {
    ($classes:expr, $name:literal, $form:expr,
     |$source:ident $(, $x:ident: $ty:ty)*| $result:ty, $valid:expr => $value:expr) => {
        Method {
            classes: $classes,
            name: $name,
            parameters: $form.0,
            flag: None,
            exported: None,
            function: shortcut!(|$source, _ $(, $x: $ty)*| $valid => $value),
            dtype: <$result>::DTYPE,
            examples: $form.1,
        }
    };
}

/// A method that is NumPy's C function of the same name, which takes the parameters as they are.
macro_rules! numpys {
    ($classes:expr, $name:literal, $form:expr, ($($x:ident),*) -> $result:ty, $valid:expr) => {
        Method {
            classes: $classes,
            name: $name,
            parameters: $form.0,
            flag: None,
            exported: Some(concat!("random_", $name)),
            function: shortcut!(|source, exported $(, $x: f64)*| $valid => {
                type Exported = unsafe extern "C" fn(&Source $(, $x: f64)*) -> $result;
                // SAFETY: NumPy's `distributions.h` declares it so.
                unsafe { std::mem::transmute::<usize, Exported>(exported as usize)(source $(, $x)*) }
            }),
            dtype: <$result>::DTYPE,
            examples: $form.1,
        }
    };
}

/// A method of `Generator` that is a function of one standard normal number.
macro_rules! of_normal {
    ($name:literal, $form:expr, |$z:ident $(, $x:ident)*| $valid:expr => $value:expr) => {
        Method {
            classes: NEW,
            name: $name,
            parameters: $form.0,
            flag: None,
            exported: Some("random_standard_normal"),
            function: shortcut!(|source, exported $(, $x: f64)*| $valid => {
                // SAFETY: it is the function that is named above.
                let $z = unsafe { ziggurat::normal(source, exported) };
                $value
            }),
            dtype: DType::Float64,
            examples: $form.1,
        }
    };
}

/// Whether it is finite, and neither negative nor -0.0.
fn is_scale(x: f64) -> bool {
    x.to_bits() < f64::INFINITY.to_bits()
}

/// Whether it is a shape parameter that is far from any special case.
fn is_shape(x: f64) -> bool {
    (1e-2..1e9).contains(&x)
}

/// Whether Python's arithmetic on it is the same for an int, a float and a `float64`, which may warn.
fn is_modest(x: f64) -> bool {
    x == 0.0 || (1e-100..1e15).contains(&x.abs())
}

/// NumPy's `random_binomial`, which is given a cache of its last parameters. Zeros are an empty one.
///
/// # Safety
///
/// `exported` must be its address.
unsafe fn binomial(source: &Source, exported: u64, n: i64, p: f64) -> i64 {
    type Exported = unsafe extern "C" fn(&Source, f64, i64, &mut [u64; 32]) -> i64;
    // SAFETY: `distributions.h` declares it so, with a cache of about half that size.
    unsafe { std::mem::transmute::<usize, Exported>(exported as usize)(source, p, n, &mut [0; 32]) }
}

type Form = (Parameters, Examples);

const fn one(parameters: Parameters) -> Form {
    (parameters, &[[0.3, 0.0], [1.0, 0.0], [37.5, 0.0]])
}

const fn two(parameters: Parameters) -> Form {
    (parameters, &[[0.3, 0.7], [1.0, 1.0], [5.1, 37.5]])
}

/// Counts of one, of about 32 bits and of more, and two for which many candidates are rejected.
const fn ints(parameters: Parameters) -> Form {
    const HALF: f64 = (1_u64 << 32) as f64;
    const ENDS: Examples = &[
        [1.0, 2.0],
        [8.0, 16.0],
        [2.5e9, 5.1e9],
        [HALF, 2.0 * HALF],
        [HALF + 1.0, 2.0 * HALF + 2.0],
        [2.5e18, 9e18],
    ];
    (parameters, ENDS)
}

const NONE: Form = (&[], &[[0.0; 2]; 3]);
const LOCATED: Form = two(&[("loc", FloatOr(0.0)), ("scale", FloatOr(1.0))]);
const SCALED: Form = one(&[("scale", FloatOr(1.0))]);
const BETWEEN: Form = two(&[("low", FloatOr(0.0)), ("high", FloatOr(1.0))]);
const LOGNORMAL: Form = two(&[("mean", FloatOr(0.0)), ("sigma", FloatOr(1.0))]);
const GAUSS: Form = two(&[("mu", FloatOr(0.0)), ("sigma", FloatOr(1.0))]);
const BELOW: Form = ints(&[("low", Int)]);
const CHOICE: Form = (&[("a", Int)], &[[1.0, 0.0], [2.6e9, 0.0]]);
const RANGE: Form = ints(&[("low", Int), ("high", Int)]);

const NEW: &[Class] = &[Generator];
const OLD: &[Class] = &[Legacy];
const BOTH: &[Class] = &[Generator, Legacy];

#[rustfmt::skip]
pub const METHODS: &[Method] = &[
    own!(&Class::ALL, "random", NONE, |s| f64, true => s.unit()),
    own!(BOTH, "uniform", BETWEEN, |s, a: f64, b: f64| f64, is_scale(b - a) => a + (b - a) * s.unit()),
    numpys!(BOTH, "laplace", LOCATED, (a, b) -> f64, a.is_finite() && is_scale(b)),
    numpys!(BOTH, "gumbel", LOCATED, (a, b) -> f64, a.is_finite() && is_scale(b)),
    numpys!(BOTH, "logistic", LOCATED, (a, b) -> f64, a.is_finite() && is_scale(b)),
    numpys!(BOTH, "poisson", one(&[("lam", FloatOr(1.0))]), (a) -> i64, is_scale(a) && a < 1e9),

    own!(NEW, "integers", BELOW, |s, n: i64| i64, n > 0 => s.below_by_product(n as u64) as i64),
    own!(NEW, "choice", CHOICE, |s, n: i64| i64, n > 0 => s.below_by_product(n as u64) as i64),
    own!(NEW, "integers", RANGE, |s, a: i64, b: i64| i64,
        a < b => a.wrapping_add_unsigned(s.below_by_product(b.abs_diff(a)))),
    Method { flag: Some("endpoint"), ..own!(NEW, "integers", RANGE, |s, a: i64, b: i64| i64,
        a <= b && b < i64::MAX => a.wrapping_add_unsigned(s.below_by_product(b.abs_diff(a) + 1))) },
    numpys!(NEW, "standard_exponential", NONE, () -> f64, true),
    numpys!(NEW, "standard_cauchy", NONE, () -> f64, true),
    of_normal!("standard_normal", NONE, |z| true => z),
    of_normal!("normal", LOCATED, |z, a, b| a.is_finite() && is_scale(b) => a + b * z),
    of_normal!("lognormal", LOGNORMAL, |z, a, b| a.is_finite() && is_scale(b) => (a + b * z).exp()),
    numpys!(NEW, "exponential", SCALED, (a) -> f64, is_scale(a)),
    numpys!(NEW, "rayleigh", SCALED, (a) -> f64, is_scale(a)),
    numpys!(NEW, "standard_gamma", one(&[("shape", Float)]), (a) -> f64, is_shape(a)),
    numpys!(NEW, "gamma", two(&[("shape", Float), ("scale", FloatOr(1.0))]), (a, b) -> f64,
        is_shape(a) && is_scale(b)),
    numpys!(NEW, "beta", two(&[("a", Float), ("b", Float)]), (a, b) -> f64, is_shape(a) && is_shape(b)),
    numpys!(NEW, "chisquare", one(&[("df", Float)]), (a) -> f64, is_shape(a)),
    numpys!(NEW, "standard_t", one(&[("df", Float)]), (a) -> f64, is_shape(a)),
    numpys!(NEW, "pareto", one(&[("a", Float)]), (a) -> f64, is_shape(a)),
    numpys!(NEW, "weibull", one(&[("a", Float)]), (a) -> f64, is_shape(a)),
    numpys!(NEW, "power", one(&[("a", Float)]), (a) -> f64, is_shape(a)),
    numpys!(NEW, "vonmises", two(&[("mu", Float), ("kappa", Float)]), (a, b) -> f64,
        is_modest(a) && is_shape(b)),
    numpys!(NEW, "geometric", (&[("p", Float)], &[[0.01, 0.0], [0.6, 0.0]]), (a) -> i64,
        (1e-9..=1.0).contains(&a)),
    Method {
        classes: NEW,
        name: "binomial",
        parameters: &[("n", Int), ("p", Float)],
        flag: None,
        exported: Some("random_binomial"),
        function: shortcut!(|s, exported, n: i64, p: f64|
            (0..1 << 53).contains(&n) && is_scale(p) && p <= 1.0 =>
            // SAFETY: it is the function that is named above.
            unsafe { binomial(s, exported, n, p) }),
        dtype: DType::Int64,
        examples: &[[0.0, 0.5], [10.0, 0.3], [10.0, 0.9], [1000.0, 0.4], [1000.0, 0.7]],
    },

    own!(OLD, "rand", NONE, |s| f64, true => s.unit()),
    own!(OLD, "random_sample", NONE, |s| f64, true => s.unit()),
    own!(OLD, "randint", BELOW, |s, n: i64| i64, n > 0 => s.below_by_low_bits(n as u64) as i64),
    own!(OLD, "choice", CHOICE, |s, n: i64| i64, n > 0 => s.below_by_low_bits(n as u64) as i64),
    own!(OLD, "randint", RANGE, |s, a: i64, b: i64| i64,
        a < b => a.wrapping_add_unsigned(s.below_by_low_bits(b.abs_diff(a)))),
    own!(OLD, "randn", NONE, |s| f64, true => s.polar_normal()),
    own!(OLD, "standard_normal", NONE, |s| f64, true => s.polar_normal()),
    own!(OLD, "standard_cauchy", NONE, |s| f64, true => s.polar_normal() / s.polar_normal()),
    own!(OLD, "normal", LOCATED, |s, a: f64, b: f64| f64,
        a.is_finite() && is_scale(b) => a + b * s.polar_normal()),
    own!(OLD, "lognormal", LOGNORMAL, |s, a: f64, b: f64| f64,
        a.is_finite() && is_scale(b) => (a + b * s.polar_normal()).exp()),
    own!(OLD, "standard_exponential", NONE, |s| f64, true => s.inverse_exponential()),
    own!(OLD, "exponential", SCALED, |s, a: f64| f64, is_scale(a) => a * s.inverse_exponential()),

    own!(&[Python], "uniform", two(&[("a", Float), ("b", Float)]), |s, a: f64, b: f64| f64,
        is_modest(a) && is_modest(b) => a + (b - a) * s.unit()),
    own!(&[Python], "gauss", GAUSS, |s, a: f64, b: f64| f64,
        is_modest(a) && is_modest(b) => a + s.circular_normal() * b),
    own!(&[Python], "normalvariate", GAUSS, |s, a: f64, b: f64| f64,
        is_modest(a) && is_modest(b) => a + s.ratio_normal() * b),
    own!(&[Python], "expovariate", one(&[("lambd", Float)]), |s, a: f64| f64,
        is_modest(a) && a != 0.0 => s.inverse_exponential() / a),
    own!(&[Python], "randrange", ints(&[("start", Int)]), |s, n: i64| i64,
        n > 0 => s.below_by_high_bits(n as u64) as i64),
    own!(&[Python], "randrange", ints(&[("start", Int), ("stop", Int)]), |s, a: i64, b: i64| i64,
        a < b => a.wrapping_add_unsigned(s.below_by_high_bits(b.abs_diff(a)))),
    own!(&[Python], "randint", ints(&[("a", Int), ("b", Int)]), |s, a: i64, b: i64| i64,
        a <= b && b < i64::MAX => a.wrapping_add_unsigned(s.below_by_high_bits(b.abs_diff(a) + 1))),
];
