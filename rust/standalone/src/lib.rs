//! Runs a graph that `Graph.save` has written, on slices, with no Python in the process.
//!
//! The plan is the one that Python would run: fused kernels, threads, and machine code for loops.
//! This crate is only another [`Host`](anyshape_runtime::Host) for it, with its own matrix products
//! and a few of NumPy's functions. A graph that needs any other is refused when it is loaded.
//! `docs/standalone.md` has an example.

mod array;
mod error;
mod functions;
mod host;
mod linear;
mod loops;
mod model;
mod results;

pub use anyshape_runtime::set_thread_count;
pub use anyshape_types::DType;
pub use array::{Element, Input, Output};
pub use error::Error;
pub use model::Model;

#[cfg(doctest)]
#[doc = include_str!("../../../docs/standalone.md")]
struct Manual;
