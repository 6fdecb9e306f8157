//! Host calls that draw one random number, as C functions that a loop can call by itself.

use anyshape_native::Shortcut;
use anyshape_types::DType;

/// Which of a call's objects is a generator, and the host's number for the class that it must have.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "the type's comment says it")]
pub struct GeneratorId {
    pub position: isize,
    pub class: u8,
}

/// A generator that the host has lent.
#[derive(Clone, Copy, Debug)]
pub struct Loan {
    /// What its draws work on, which is not 0.
    pub address: u64,
    /// Whether only the host's own lock keeps other threads from it.
    pub needs_host_lock: bool,
}

/// What a draw's function is given for one parameter.
#[derive(Clone, Copy, Debug)]
pub enum Parameter {
    /// These bits.
    Constant(u64),
    /// The operand at this position, which must be an integer, as an `i64`.
    Int(usize),
    /// The same for any real number, as an `f64`.
    Float(usize),
}

/// How to make a draw without the host.
#[derive(Clone, Copy, Debug)]
pub struct Draw {
    /// What it draws from.
    pub generator: GeneratorId,
    /// It takes the address of a word, and then the parameters. The word is the address of the
    /// generator's [`Loan`], or 0 if there is none at present. It declines in that case, and for any
    /// parameters that only the host can judge.
    pub function: Shortcut,
    /// What the function is given.
    pub parameters: [Parameter; 3],
    /// The type of the result: `int64` or `float64`.
    pub dtype: DType,
}
