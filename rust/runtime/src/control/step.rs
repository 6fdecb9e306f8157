//! The steps that a register program asks of its frame, and the form in which values pass to them.
//!
//! A scalar is one word, or two if it is complex. An array is a *descriptor*: its owner, its flags,
//! the address of its first element, its sizes and its strides.

use std::sync::Arc;

use anyshape_graph::call::Form;
use anyshape_graph::layout::{Layout, PerAxis};
use anyshape_graph::{HostCall, Literal, Origin};
use anyshape_kernels::fp::Flags;
use anyshape_types::{DType, DTypeKind};

use super::kernel::ScalarKernel;
use super::small::Chain;
use super::small::Direct;
use super::small::MatrixFunction;
use super::turns::Window;
use crate::{Argument, Draw, GeneratorId, Header, HostArray, Scalars};

/// The flag of an array whose elements may be changed.
pub const WRITABLE: u64 = 1;
/// The flag of an array that is its owner itself, and no view of it.
pub const WHOLE: u64 = 2;
/// The owner of the temporaries in the arena.
pub const ARENA: u64 = u64::MAX;
/// No array has a longer axis, so that sums of a few sizes are known not to overflow.
pub const LONGEST_AXIS: usize = 1 << 56;

/// The type of a value among the words of a step.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    Scalar(DType),
    /// The dtype and the rank.
    Array(DType, usize),
}

/// How many words a scalar has.
pub fn parts(dtype: DType) -> usize {
    if dtype.kind() == DTypeKind::Complex { 2 } else { 1 }
}

pub enum Step {
    /// Gives the symbols, the floats of the prologue, and the descriptor of each array argument.
    Enter,
    /// Takes the call's results, each with the earlier one that it repeats if there is one.
    Return { outputs: Vec<(Shape, Option<usize>)>, gives_views: bool },
    /// Takes so many symbols and the inputs of the piece of this number, and gives its outputs.
    Piece { number: usize, symbols: usize, inputs: Vec<Shape>, classes: Vec<Class> },
    /// Takes a scalar, and gives a new array of rank 0 that holds it.
    Box(DType, Class),
    /// Takes the sizes of this many axes, and gives the owner and the address of a new row-major array.
    New(DType, usize, Class),
    /// The same for an array of zeros.
    Zeros(DType, usize, Class),
    /// Gives the address of the arena.
    Arena,
    /// Does the operation that NumPy calls so, and gives whether it has held a warning.
    Direct(Direct, Arc<str>, Origin),
    /// Does several of those at once, and gives whether they must be done again one at a time.
    Chain(Chain),
    /// Takes the sizes and strides of an array and new sizes. Gives whether those can be a view,
    /// and its strides.
    Reshape { ranks: [usize; 2], itemsize: usize },
    /// Takes the operands of a host call, and gives its results, of these dtypes and ranks.
    Call(Arc<HostCall>, Vec<Shape>, Vec<(DType, usize)>),
    /// The same for one that needs the host only if it goes wrong.
    Matrix(MatrixFunction, Arc<HostCall>, Vec<Shape>, Class),
    /// Takes a scalar, and has the host add it in this form to the list that it has fetched.
    Append { list: isize, dtype: DType, form: Form },
    /// Takes the windows of a loop whose turns are independent. It says whether they use the arena.
    Turns(Vec<Window>, bool),
    /// Gives the address of the word in which draws find this generator.
    Generator(GeneratorId),
    /// Takes the inputs of the draw's function, which has declined, and the operands of the host call.
    /// Gives the number.
    Draw(Draw, Arc<HostCall>, Vec<Shape>),
    /// Takes the operands of a ufunc or a cast, and gives its result and the flags that it raised.
    Kernel(ScalarKernel),
    /// Takes the operands of some operations on scalars, and does each again to find its warnings.
    Replay(Vec<Site>, Delivery),
    /// Takes a bool, and holds this warning if that is true.
    Warn(Arc<str>, Origin),
    /// Gives the warnings that are held.
    Flush,
    /// Takes an index and the size of this axis, and fails.
    BadIndex(usize, Origin),
}

/// Arrays that may be one another, as two that a loop swaps.
#[derive(Clone, Copy, Debug, Default)]
pub struct Class {
    pub number: usize,
    /// Whether the host may be given one, and so must allocate them.
    pub is_seen: bool,
}

/// When a warning is given.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Delivery {
    Now,
    /// At the next [`Step::Flush`], unless a side exit comes first.
    Held,
}

/// An operation on scalars that may warn.
#[derive(Clone)]
pub struct Site {
    pub kernel: ScalarKernel,
    /// How many elements it has. They warn once between them.
    pub elements: usize,
    /// What NumPy calls it.
    pub name: Arc<str>,
    pub origin: Origin,
}

impl Site {
    /// The flags that it raises, on operands that are taken from the front of `words`.
    pub fn replay(&self, words: &mut &[u64]) -> Flags {
        (0..self.elements).fold(Flags::NONE, |all, _| all | self.kernel.run(words).1)
    }
}

/// What a check that fails means.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Stop {
    /// A guard has failed, and its snapshot has been made.
    Exited(Origin),
    TooBig,
    OutOfBounds(Origin),
    Misdeclared(String),
}

/// A constant row-major array.
pub struct Table {
    pub dtype: DType,
    pub layout: Layout,
    pub elements: Literal,
}

/// An array, in the form that steps and pieces use.
#[derive(Clone, Debug)]
pub struct Descriptor {
    pub dtype: DType,
    pub owner: u64,
    pub flags: u64,
    pub data: *mut u8,
    pub dims: PerAxis<usize>,
    pub strides: PerAxis<isize>,
}

// SAFETY: a descriptor is made only from live memory, within a step. The heap frees none during a
// piece, which is the only thing that is given one as an array.
unsafe impl HostArray for Descriptor {
    #[inline]
    fn header(&self) -> Header<'_> {
        let Self { dtype, data, ref dims, ref strides, flags, .. } = *self;
        Header { dtype, data, dims, strides, writable: flags & WRITABLE != 0 }
    }
}

impl Descriptor {
    /// All of the array that `owner` holds.
    #[inline]
    pub fn whole(owner: usize, header: &Header<'_>) -> Self {
        let Header { dtype, data, dims, strides, writable } = *header;
        let flags = WHOLE | if writable { WRITABLE } else { 0 };
        let (dims, strides) = (PerAxis::from_slice(dims), PerAxis::from_slice(strides));
        Self { dtype, owner: owner as u64, flags, data, dims, strides }
    }

    /// Takes one from the front of `words`.
    #[inline]
    pub fn read(dtype: DType, rank: usize, words: &mut &[u64]) -> Self {
        let own = take(words, 3 + 2 * rank);
        let (mut dims, mut strides) = (PerAxis::new(), PerAxis::new());
        for axis in 0..rank {
            dims.push(own[3 + axis] as usize);
            strides.push(own[3 + rank + axis] as isize);
        }
        let data = std::ptr::with_exposed_provenance_mut(own[2] as usize);
        Self { dtype, owner: own[0], flags: own[1], data, dims, strides }
    }

    /// Puts it at the front of `words`, and returns the rest. `None` if an axis is too long.
    #[inline]
    pub fn write<'a>(&self, words: &'a mut [u64]) -> Option<&'a mut [u64]> {
        let rank = self.dims.len();
        let (own, rest) = words.split_at_mut(3 + 2 * rank);
        own[..3].copy_from_slice(&[self.owner, self.flags, self.data.expose_provenance() as u64]);
        for (axis, (&dim, &stride)) in self.dims.iter().zip(&self.strides).enumerate() {
            (own[3 + axis], own[3 + rank + axis]) = (dim as u64, stride as u64);
        }
        self.dims.iter().all(|&dim| dim <= LONGEST_AXIS).then_some(rest)
    }
}

/// Takes [`Step::Enter`]. `None` if an axis is too long.
#[inline]
pub fn enter<A: HostArray>(
    (arguments, Scalars { symbols, floats }): (&[Argument<A>], &Scalars),
    words: &mut [u64],
) -> Option<()> {
    let mut words = words.iter_mut();
    let mut put = |value: u64| words.next().map(|word| *word = value);
    symbols.iter().try_for_each(|&symbol| put(symbol as u64))?;
    floats.iter().try_for_each(|float| put(float.to_bits()))?;
    for (owner, argument) in arguments.iter().enumerate() {
        let Some(array) = argument.array() else { continue };
        let Header { data, dims, strides, writable, .. } = array.header();
        put(owner as u64)?;
        put(WHOLE | if writable { WRITABLE } else { 0 })?;
        put(data.expose_provenance() as u64)?;
        dims.iter().try_for_each(|&dim| put(dim as u64).filter(|()| dim <= LONGEST_AXIS))?;
        strides.iter().try_for_each(|&stride| put(stride as u64))?;
    }
    Some(())
}

/// Takes `count` from the front of `words`.
#[inline]
pub fn take<'a>(words: &mut &'a [u64], count: usize) -> &'a [u64] {
    words.split_off(..count).expect("a step is given all its inputs")
}

/// Takes [`Step::Reshape`].
pub fn reshape([rank, new_rank]: [usize; 2], itemsize: usize, words: &mut [u64]) {
    let mut given = &*words;
    let mut next = |count| take(&mut given, count).iter().copied();
    let (dims, strides) = (next(rank).map(|x| x as usize), next(rank).map(|x| x as isize));
    let source = Layout { dims: dims.collect(), strides: strides.collect(), offset: 0 };
    let dims: PerAxis<_> = next(new_rank).map(|x| x as usize).collect();
    let len = dims.iter().try_fold(1_usize, |len, &dim| len.checked_mul(dim));
    let fits = len == Some(source.len()) && source.len() <= isize::MAX as usize;
    let view = fits.then(|| source.reshaped(dims, itemsize)).flatten();
    words[0] = view.is_some().into();
    for (word, stride) in words[1..].iter_mut().zip(view.unwrap_or_default().strides) {
        *word = stride as u64;
    }
}
