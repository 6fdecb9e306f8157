//! SIMD loops over one tile: arithmetic, mathematics, copies, lookups, reductions and products.
//!
//! [`Kernels`] stands for one SIMD level. Looking a loop up in it gives a plain function pointer
//! compiled for that level, so a call pays no dispatch. Results and floating-point flags are
//! NumPy's. [`Kernel`] states the contract that every loop relies on.
//!
//! This crate knows nothing of shapes, graphs or Python.

#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
compile_error!("anyshape runs on x86-64 and AArch64");

mod block;
mod cast;
mod chain;
mod copy;
mod correlate;
mod elem;
mod extremes;
pub mod fp;
mod gather;
mod lanewise;
mod level;
mod math;
mod product;
mod reduce;
mod roll;
mod solve;
mod ufunc;
mod vector;

pub use block::{FlagUse, Kernel, Loop, Operand};
pub use chain::{ChainKernel, Link, MAX_LINKS};
pub use correlate::CorrelateKernel;
pub use elem::Elem;
pub use gather::{GatherKernel, IndexedAxis, MAX_INDICES, OutOfBounds};
pub use level::Kernels;
pub use product::{Depth, Multiplier, PANEL_ROWS, ProductKernel, SHORTEST_DOT};
pub use reduce::{Reducer, SCANNED_ROWS, Scanner, Scatterer};
pub use roll::roll;
pub use solve::{LARGEST_SYSTEM, SolveKernel, Stack, Systems};
pub use vector::prefetch_line;
