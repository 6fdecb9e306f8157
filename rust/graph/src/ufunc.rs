//! The table of elementwise functions.
//!
//! A name here is NumPy's or SciPy's, and is the key by which the tracer finds the op and the
//! runtime finds a loop. Dtypes are not stated: NumPy resolves them while tracing.

use std::fmt;
use std::hash::{Hash, Hasher};

/// An elementwise function with one result.
#[derive(Clone, Copy)]
pub struct Ufunc(&'static Spec);

struct Spec {
    module: &'static str,
    name: &'static str,
    arity: usize,
    cost: u32,
}

/// About one vector instruction.
const CHEAP: u32 = 1;
/// A division or a root.
const MODERATE: u32 = 4;
/// A polynomial or an iteration.
const EXPENSIVE: u32 = 16;

macro_rules! table {
    ($($module:literal $arity:literal $cost:ident: $($name:ident)*;)*) => {
        &[$($(Spec { module: $module, name: stringify!($name), arity: $arity, cost: $cost },)*)*]
    };
}

static TABLE: &[Spec] = table! {
    "numpy" 1 CHEAP: negative positive absolute fabs sign conjugate square invert logical_not
        floor ceil trunc rint isnan isinf isfinite signbit degrees radians deg2rad rad2deg
        bitwise_count;
    "numpy" 2 CHEAP: add subtract multiply maximum minimum fmax fmin copysign heaviside
        equal not_equal less less_equal greater greater_equal logical_and logical_or logical_xor
        bitwise_and bitwise_or bitwise_xor left_shift right_shift;
    // These are not ufuncs in NumPy. `scalar_add` and the like are the operators of NumPy scalars,
    // which unlike arrays warn when an integer overflows.
    "numpy" 1 CHEAP: imag;
    "numpy" 2 CHEAP: scalar_add scalar_subtract scalar_multiply;
    "numpy" 3 CHEAP: where clip;
    "numpy" 1 MODERATE: sqrt reciprocal;
    "numpy" 2 MODERATE: divide;
    "numpy" 1 EXPENSIVE: exp exp2 expm1 log log2 log10 log1p cbrt spacing
        sin cos tan arcsin arccos arctan sinh cosh tanh arcsinh arccosh arctanh;
    "numpy" 2 EXPENSIVE: power float_power floor_divide remainder fmod arctan2 hypot logaddexp
        logaddexp2 nextafter ldexp gcd lcm;
    "scipy.special" 1 EXPENSIVE: erf erfc erfcx erfinv erfcinv expit logit log_expit gamma gammaln psi
        ndtr ndtri log_ndtr entr exprel exp10 j0 j1 y0 y1 i0 i1 i0e i1e k0 k1;
    "scipy.special" 2 EXPENSIVE: xlogy xlog1py beta betaln rel_entr kl_div huber gammainc gammaincc
        boxcox boxcox1p;
};

impl Ufunc {
    /// Every function of the table.
    pub fn all() -> impl Iterator<Item = Self> {
        TABLE.iter().map(Self)
    }

    /// The function called `name`.
    pub fn from_name(name: &str) -> Option<Self> {
        Self::all().find(|ufunc| ufunc.name() == name)
    }

    /// Its name in [`module`](Self::module).
    pub fn name(self) -> &'static str {
        self.0.name
    }

    /// The Python module that defines it.
    pub fn module(self) -> &'static str {
        self.0.module
    }

    /// The number of inputs.
    pub fn arity(self) -> usize {
        self.0.arity
    }

    /// Whether its result is a bool whatever its inputs are.
    pub fn is_predicate(self) -> bool {
        let prefixes = ["is", "less", "greater", "equal", "not_equal", "logical_", "signbit"];
        prefixes.iter().any(|prefix| self.name().starts_with(prefix))
    }

    /// Roughly how many additions take as long. Fusion weighs recomputing against storing by it.
    pub fn cost(self) -> u32 {
        self.0.cost
    }
}

impl PartialEq for Ufunc {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self.0, other.0)
    }
}

impl Eq for Ufunc {}

impl Hash for Ufunc {
    fn hash<H: Hasher>(&self, state: &mut H) {
        std::ptr::hash(self.0, state);
    }
}

impl fmt::Debug for Ufunc {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
