//! The typed, pure IR of anyshape, and its passes.
//!
//! A [`Graph`] is a list of [`Node`]s in an order in which they can run. Values never change: a
//! write makes a new version of its base, and the caller's memory changes only at an
//! [`Op::Store`]. Every value has a dtype and symbolic sizes, and every node remembers the
//! user's line. A [`Builder`] types each node as it is added, so an untyped node cannot exist.
//!
//! This crate knows nothing of Python, and never touches an array's elements.

#![deny(unsafe_code)]

pub mod autodiff;
mod axes;
pub mod batch;
mod build;
pub mod call;
mod error;
mod graph;
mod ids;
pub mod layout;
mod op;
pub mod passes;
mod prologue;
pub mod region;
mod text;
mod trace_state;
mod ufunc;
mod verify;
mod view;

pub use axes::Axes;
pub use build::{BodyId, Builder, Carried, Example, Pin, Point, Region, Sizes, Subscript, Work};
pub use call::{HostCall, Returns};
pub use error::BuildError;
pub use graph::{ErrorState, Graph, Input, InputKind, LayoutGuard, Node, Origin, SizeWarning};
pub use ids::{FloatId, NodeId, OriginId, PerNode};
pub use op::{Literal, Number, Op, Order, Reduction, Scatter};
pub use prologue::{FloatOp, Statement, exact_float, truncate};
pub use region::Body;
pub use text::TextError;
pub use trace_state::{TraceState, TraceStateError};
pub use ufunc::Ufunc;
pub use verify::{VerifyError, verify};
pub use view::{AxisIndex, Dims, IndexMap, View};
