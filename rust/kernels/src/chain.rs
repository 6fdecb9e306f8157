//! Chains of float arithmetic that keep their running value in registers.
//!
//! A chain is interpreted once for each span of up to twelve vectors, so a whole polynomial or
//! stencil loads each operand once and stores once. Every link is one IEEE operation: results and
//! flags are those of running the links one after another.
//!
//! For example, `(a * b + c) / d` starts the accumulator at `a` and has the links `Mul`, `Add` and
//! `Div`, whose operands are `b`, `c` and `d`.

use fearless_simd::prelude::*;
use fearless_simd::{f32x4, f64x2};

use crate::block::{Block, Operand};
use crate::level::compile;
use crate::vector::{Span, cover, load_splat};
use crate::{Elem, Kernels};

/// The most links that one chain may have.
pub const MAX_LINKS: usize = 16;

/// One step of a chain, which replaces the accumulator `acc`. A binary link takes an operand `x`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Link {
    /// `acc + x`
    Add,
    /// `acc - x`
    Sub,
    /// `x - acc`
    SubFrom,
    /// `acc * x`
    Mul,
    /// `acc / x`
    Div,
    /// `x / acc`
    DivInto,
    /// `-acc`
    Neg,
    /// `|acc|`
    Abs,
    /// `acc * acc`
    Square,
    /// The square root of `acc`.
    Sqrt,
}

impl Link {
    /// The link for a NumPy ufunc whose first argument is the accumulator.
    pub fn of(numpy_name: &str) -> Option<Self> {
        Some(match numpy_name {
            "add" => Self::Add,
            "subtract" => Self::Sub,
            "multiply" => Self::Mul,
            "divide" => Self::Div,
            "negative" => Self::Neg,
            "absolute" | "fabs" => Self::Abs,
            "square" => Self::Square,
            "sqrt" => Self::Sqrt,
            _ => return None,
        })
    }

    /// The same operation with the accumulator and the operand exchanged.
    pub fn swapped(self) -> Self {
        match self {
            Self::Sub => Self::SubFrom,
            Self::SubFrom => Self::Sub,
            Self::Div => Self::DivInto,
            Self::DivInto => Self::Div,
            other => other,
        }
    }

    /// Whether the link takes an operand.
    pub fn is_binary(self) -> bool {
        !matches!(self, Self::Neg | Self::Abs | Self::Square | Self::Sqrt)
    }
}

/// Runs `links` over a block, and raises the flags that NumPy would.
///
/// The operands are the output, the first accumulator, and one for each binary link in order.
///
/// # Safety
/// As for a [`Kernel`](crate::Kernel).
pub type ChainKernel = unsafe fn(rows: usize, cols: usize, operands: &[Operand], links: &[Link]);

impl Kernels {
    /// The chain kernel for `F32` or `F64`.
    pub fn chain(self, elem: Elem) -> Option<ChainKernel> {
        macro_rules! chain_of {
            ($wide:ident, $narrow:ident) => {
                compile!(self, |simd,
                                rows: usize,
                                cols: usize,
                                operands: &[Operand],
                                links: &[Link]| {
                    chain::<S, S::$wide, $narrow<S>>(simd, Block { rows, cols, operands }, links)
                })
            };
        }
        match elem {
            Elem::F32 => Some(chain_of!(f32s, f32x4)),
            Elem::F64 => Some(chain_of!(f64s, f64x2)),
            _ => None,
        }
    }
}

#[inline(always)]
unsafe fn chain<S: Simd, Wide: SimdFloat<S>, Narrow: SimdFloat<S>>(
    simd: S,
    block: Block,
    links: &[Link],
) {
    let block = block.flattened();
    for row in 0..block.rows {
        let chain = RowChain { simd, block, links, row };
        // SAFETY: every span lies within a row of the block.
        unsafe {
            cover!(
                chain,
                block.cols,
                [
                    (Wide, 6, false),
                    (Wide, 3, false),
                    (Wide, 2, false),
                    (Wide, 1, false),
                    (Narrow, 1, false),
                    (Narrow, 1, true),
                ]
            );
        }
    }
}

/// A chain, and the row that it is to run over.
struct RowChain<'a, S> {
    simd: S,
    block: Block<'a>,
    links: &'a [Link],
    row: usize,
}

impl<S: Simd> RowChain<'_, S> {
    #[inline(always)]
    unsafe fn run<V: SimdFloat<S>, const HALF: usize, const SINGLE: bool>(
        &self,
        span: Span<HALF, SINGLE>,
    ) {
        // SAFETY: the block has an operand for each binary link. Nothing is stored until all of
        // the span has been read, so the output may be an input.
        unsafe {
            let seed = self.block.operand(1);
            let mut registers: [[V; HALF]; 2] = if seed.is_splat() {
                [[load_splat(self.simd, seed.at(self.row, 0)); HALF]; 2]
            } else {
                span.load(self.simd, seed.at(self.row, 0))
            };
            let mut next = self.block.operands.as_ptr().add(2);

            macro_rules! unary {
                (|$acc:ident| $new:expr) => {
                    for register in registers.as_flattened_mut() {
                        let $acc = *register;
                        *register = $new;
                    }
                };
            }
            macro_rules! binary {
                (|$acc:ident, $x:ident| $new:expr) => {{
                    let operand = next.read();
                    next = next.add(1);
                    let row = operand.at(self.row, 0);
                    if operand.is_splat() {
                        let $x: V = load_splat(self.simd, row);
                        unary!(|$acc| $new);
                    } else {
                        span.update(
                            &mut registers,
                            row,
                            #[inline(always)]
                            |$acc, $x| $new,
                        );
                    }
                }};
            }
            let mut links = self.links;
            while let [link, rest @ ..] = links {
                links = rest;
                match link {
                    // Horner's rule multiplies by one array again and again, so that is loaded once.
                    Link::Mul if !(*next).is_splat() => {
                        let factor = next.read().at(self.row, 0);
                        let xs: [[V; HALF]; 2] = span.load(self.simd, factor);
                        next = next.add(1);
                        loop {
                            let pairs =
                                registers.as_flattened_mut().iter_mut().zip(xs.as_flattened());
                            for (acc, &x) in pairs {
                                *acc *= x;
                            }
                            let [term @ (Link::Add | Link::Sub), Link::Mul, rest @ ..] = links
                            else {
                                break;
                            };
                            let [constant, again] = next.cast::<[Operand; 2]>().read();
                            if !constant.is_splat()
                                || again.is_splat()
                                || again.at(self.row, 0) != factor
                            {
                                break;
                            }
                            let constant: V = load_splat(self.simd, constant.at(self.row, 0));
                            match term {
                                Link::Add => unary!(|acc| acc + constant),
                                _ => unary!(|acc| acc - constant),
                            }
                            (links, next) = (rest, next.add(2));
                        }
                    }
                    Link::Add => binary!(|acc, x| acc + x),
                    Link::Sub => binary!(|acc, x| acc - x),
                    Link::SubFrom => binary!(|acc, x| x - acc),
                    Link::Mul => binary!(|acc, x| acc * x),
                    Link::Div => binary!(|acc, x| acc / x),
                    Link::DivInto => binary!(|acc, x| x / acc),
                    Link::Neg => unary!(|acc| -acc),
                    Link::Abs => unary!(|acc| acc.abs()),
                    Link::Square => unary!(|acc| acc * acc),
                    Link::Sqrt => unary!(|acc| acc.sqrt()),
                }
            }
            span.store(&registers, self.block.operand(0).at(self.row, 0));
        }
    }
}
