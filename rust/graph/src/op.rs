//! The primitives. NumPy's functions are written in terms of these few.
//!
//! For example, `x[1:] += 1` is a view, a map, an update that makes the next version of `x`, and a
//! store:
//!
//! ```text
//! %1: float64[7] = %x[1 + i0]
//! %3: float64[7] = add %1, 1.0
//! %4: float64[8] = update %x[1 + i0] with %3
//! store %4 in %x
//! ```

use std::sync::Arc;

use anyshape_types::{SymInt, Symbol};

use crate::region::Test;
use crate::{Axes, Body, Dims, FloatId, FloatOp, HostCall, Returns, Ufunc, View};

/// What a node computes. Its operands are listed in brackets.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Op {
    /// The array at this position among the graph's inputs.
    Input(usize),
    /// Elements known when the graph was built.
    Constant(Literal),
    /// A Python number, known when the graph is called.
    Number(Number),
    /// The `int64` vector `0, 1, 2, ...`.
    Iota,
    /// `[models...]`: new memory with no contents, in an order that may follow the models'.
    Empty(Order),
    /// `[inputs...]`: an elementwise function. Each input has the result's sizes, or rank 0.
    Map(Ufunc),
    /// `[x]`: a copy of `x` in the result's dtype.
    Cast(Order),
    /// `[x]`: folds these axes of `x` away.
    Reduce(Reduction, Axes),
    /// `[x]`: the running results of a reduction along this axis, taken strictly in order.
    Scan(Reduction, usize),
    /// `[signal, taps]`: element `i` is the sum of `signal[start + i + k] * taps[k]`, over each `k`
    /// for which both vectors have an element. The attribute is `start`.
    Correlate(SymInt),
    /// `[table, indices...]`: `table` at an `int64` index for each of these axes. The result's last
    /// axes are the table's others, and the indices vary only along the axes before those. Each
    /// has the result's sizes, or rank 0. One that is out of bounds raises.
    Gather(Axes),
    /// `[table]`: a copy whose elements have moved so far along each of these axes, which ascend.
    /// What passes one end comes back at the other.
    Roll(Box<[(usize, SymInt)]>),
    /// `[x]`: elements of `x`, with no copy where the strides allow.
    View(View),
    /// `[base, value]`: the next version of `base`, in which the elements that this chain of views
    /// picks are `value`. With no view, all are. `value` has the last view's sizes, or rank 0.
    Update(Box<[(View, Dims)]>),
    /// `[base, value, indices...]`: the next version of `base`, written at arrays of indices.
    Scatter(Box<Scatter>),
    /// `[version]`: from here on, the caller's array at this position holds `version`.
    Store(usize),
    /// `[a, b]`: the product of stacks of matrices, which have the same leading sizes.
    Matmul,
    /// `[arguments...]`: the first result of a function that the host runs.
    Call(Arc<HostCall>),
    /// `[call or region]`: the result at this position, after the first.
    Result(usize),
    /// A loop of a number of turns, which may stop early. See [`region`](crate::region).
    For(Body),
    /// A loop that runs until its body says to stop.
    While(Body),
    /// A branch: the body for a true test, and the one for a false test.
    If(Arc<[Body; 2]>),
    /// `[x]`: defines a symbol as this `int64` scalar, which is also its value.
    Item(Symbol),
    /// `[x]` or `[x, y]`: Python's function of `float64` scalars. It is NaN where it has no answer.
    Math(FloatOp),
    /// `[real, imaginary]`: the `complex128` scalar that has these parts.
    Complex,
    /// `[variables...]`: a host call that hands the rest of the call to Python. It is made only
    /// when a guard that has it fails.
    Snapshot(Arc<HostCall>),
    /// `[snapshot]` or `[snapshot, bool]`: a side exit, unless the test holds.
    Guard(Test),
}

impl Op {
    /// The name in printed graphs, and in NumPy's floating-point warnings where it has one.
    pub fn name(&self) -> &str {
        match self {
            Self::Input(_) => "input",
            Self::Constant(_) => "constant",
            Self::Number(_) => "number",
            Self::Iota => "iota",
            Self::Empty(_) => "empty",
            Self::Map(ufunc) => ufunc.name(),
            Self::Cast(_) => "cast",
            Self::Reduce(..) => "reduce",
            Self::Scan(..) => "accumulate",
            Self::Correlate(_) => "correlate",
            Self::Gather(_) => "gather",
            Self::Roll(_) => "roll",
            Self::View(View::Index(_)) => "view",
            Self::View(View::Reshape) => "reshape",
            Self::Update(_) => "update",
            Self::Scatter(_) => "at",
            Self::Store(_) => "store",
            Self::Matmul => "matmul",
            Self::Call(_) => "call",
            Self::Result(_) => "result",
            Self::For(_) => "for",
            Self::While(_) => "while",
            Self::If(_) => "if",
            Self::Item(_) => "item",
            Self::Math(_) => "math",
            Self::Complex => "complex",
            Self::Snapshot(_) => "snapshot",
            Self::Guard(_) => "check",
        }
    }

    /// Whether the node must run even if nothing reads it: it writes for the caller, or may raise.
    pub fn has_effect(&self) -> bool {
        matches!(self, Self::Store(_) | Self::Guard(_))
            || self.may_raise()
            || !self.bodies().is_empty()
    }

    /// Whether it is a host call that changes or reads the world outside the graph.
    pub fn is_effect_call(&self) -> bool {
        matches!(self, Self::Call(call) if call.is_effect)
    }

    /// Whether it can fail for some contents of its operands.
    pub fn may_raise(&self) -> bool {
        matches!(self, Self::Gather(_) | Self::Scatter(_) | Self::Call(_))
    }

    /// Whether it does arithmetic on arrays, and so can raise a floating-point flag.
    pub fn may_warn(&self) -> bool {
        match self {
            Self::Map(_) | Self::Cast(_) | Self::Reduce(..) | Self::Scan(..) => true,
            Self::Matmul | Self::Correlate(_) => true,
            Self::Scatter(scatter) => scatter.combine.is_some(),
            _ => false,
        }
    }

    /// Whether a symbol among its sizes, if nothing has defined that yet, is defined by its value.
    pub fn defines_sizes(&self) -> bool {
        matches!(self, Self::Input(_) | Self::Call(_) | Self::Result(_))
            || !self.bodies().is_empty()
    }

    /// Whether the result is the next version of the first operand, and so takes its memory.
    pub fn is_write(&self) -> bool {
        match self {
            Self::Update(_) | Self::Scatter(_) => true,
            Self::Call(call) => call.returns == Returns::Nothing,
            _ => false,
        }
    }

    /// For an update or a scatter, the chain of views that leads to the part of its base that it
    /// writes in.
    pub fn path(&self) -> Option<&[(View, Dims)]> {
        match self {
            Self::Update(path) => Some(path),
            Self::Scatter(scatter) => Some(&scatter.path),
            _ => None,
        }
    }

    /// The same, to be changed.
    pub fn path_mut(&mut self) -> Option<&mut Box<[(View, Dims)]>> {
        match self {
            Self::Update(path) => Some(path),
            Self::Scatter(scatter) => Some(&mut scatter.path),
            _ => None,
        }
    }

    /// Whether the result stands in the memory of the first operand, as a view or as a version.
    pub fn shares_memory(&self) -> bool {
        self.is_write() || matches!(self, Self::View(_) | Self::Store(_))
    }

    /// Every size expression among the attributes that the graph's constraints may simplify.
    pub fn visit_sizes(&mut self, visit: &mut impl FnMut(&mut SymInt)) {
        let visit_view = |view: &mut View, visit: &mut dyn FnMut(&mut SymInt)| {
            if let View::Index(map) = view {
                map.sizes_mut().for_each(visit);
            }
        };
        match self {
            Self::Number(Number::Int(value)) | Self::Correlate(value) => visit(value),
            Self::Roll(shifts) => shifts.iter_mut().for_each(|(_, shift)| visit(shift)),
            Self::View(view) => visit_view(view, visit),
            other => {
                for (view, dims) in other.path_mut().into_iter().flatten() {
                    visit_view(view, visit);
                    dims.iter_mut().for_each(&mut *visit);
                }
            }
        }
    }
}

/// How a scatter writes.
///
/// Each index is `int64`, and has one axis along which it varies and then the axes of the table that
/// are not indexed. The value has those sizes or rank 0. Elements are written in order along the
/// first axis. An index that is out of bounds raises, and the caller's memory is then as it was.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Scatter {
    /// The views that lead from the base to the table.
    pub path: Box<[(View, Dims)]>,
    /// The axes of the table that are indexed.
    pub axes: Axes,
    /// What combines an element with a value, as in `np.add.at`. With none, the value replaces it.
    pub combine: Option<Reduction>,
}

/// A Python number as a value of rank 0.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Number {
    /// An `int64`.
    Int(SymInt),
    /// A `float64`.
    Float(FloatId),
}

/// The order in memory of a new array, with NumPy's meanings.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Order {
    /// Row-major.
    C,
    /// Column-major.
    F,
    /// Column-major if the model is, and otherwise row-major.
    A,
    /// As close to the models' as can be.
    K,
}

/// The bytes of a row-major array, aligned for any dtype.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Literal {
    words: Arc<[u64]>,
    len: usize,
}

impl Literal {
    /// Copies `bytes`.
    pub fn new(bytes: &[u8]) -> Self {
        let word = |chunk: &[u8]| {
            let mut word = [0; 8];
            word[..chunk.len()].copy_from_slice(chunk);
            u64::from_ne_bytes(word)
        };
        Self { words: bytes.chunks(8).map(word).collect(), len: bytes.len() }
    }

    /// The address of the first element, which is the same for every clone.
    pub fn as_ptr(&self) -> *const u8 {
        self.words.as_ptr().cast()
    }

    /// The number of bytes.
    pub fn size(&self) -> usize {
        self.len
    }

    /// A copy of the bytes.
    pub fn to_bytes(&self) -> Vec<u8> {
        self.words.iter().flat_map(|word| word.to_ne_bytes()).take(self.len).collect()
    }
}

/// A way of folding many elements into one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[expect(missing_docs, reason = "each is NumPy's function of that name")]
pub enum Reduction {
    Sum,
    Prod,
    Max,
    Min,
    All,
    Any,
    ArgMax,
    ArgMin,
}

impl Reduction {
    const NAMES: [(Self, &'static str); 8] = [
        (Self::Sum, "add"),
        (Self::Prod, "multiply"),
        (Self::Max, "maximum"),
        (Self::Min, "minimum"),
        (Self::All, "logical_and"),
        (Self::Any, "logical_or"),
        (Self::ArgMax, "argmax"),
        (Self::ArgMin, "argmin"),
    ];

    /// The name of the ufunc that folds, or of the function that finds the position.
    pub fn name(self) -> &'static str {
        Self::NAMES[self as usize].1
    }

    /// The reduction that has this [`name`](Self::name).
    pub fn from_name(name: &str) -> Option<Self> {
        Self::NAMES.iter().find(|entry| entry.1 == name).map(|entry| entry.0)
    }

    /// Whether it has an answer for no elements.
    pub fn has_identity(self) -> bool {
        matches!(self, Self::Sum | Self::Prod | Self::All | Self::Any)
    }

    /// Whether the answer is a position, counted in row-major order over the folded axes.
    pub fn finds_position(self) -> bool {
        matches!(self, Self::ArgMax | Self::ArgMin)
    }
}
