//! Fusion, scheduling and execution of anyshape graphs.
//!
//! Work is done at the earliest level that can do it, and each level is cached by the one above:
//!
//! | Level | Made once for each | Decides |
//! | --- | --- | --- |
//! | [`GraphExecutor`] | graph | its [`ArgumentSpec`], the optimised graph, a loop for each op |
//! | `Program` | answer to "which folded axes are short?" | fused groups, the life of each buffer, rules for addresses |
//! | `Schedule` | program, and is then updated for each call's sizes | layouts, addresses |
//! | `Nest` | step and class of extents | loop order, tiles, registers |
//!
//! A graph with control flow has a [`ControlPlan`] instead, which runs such plans as its pieces.
//! So has one that works only on single numbers.
//!
//! A call that finds its schedule only allocates results and runs tiles. NumPy is reached through
//! the [`Host`] trait alone, so this crate builds and tests with no Python.

mod control;
mod describe;
mod dot;
mod draw;
mod executor;
mod formula;
mod fused;
mod fusion;
mod halt;
mod hazards;
mod host;
mod machine;
pub mod masks;
mod nest;
mod nest_cache;
mod overlap;
mod plan;
mod pool;
mod product;
mod program;
mod routine;
mod rules;
mod run;
mod schedule;
mod schedule_cache;
mod scratch;
mod sizes;
mod spec;
pub mod stacks;
mod undo;
mod warnings;

pub use anyshape_kernels::Kernels;
pub use anyshape_kernels::fp::Flags;
pub use anyshape_native::Shortcut;
pub use control::ControlPlan;
pub use dot::to_dot;
pub use draw::{Draw, GeneratorId, Loan, Parameter};
pub use executor::{CompileError, GraphExecutor, Plan, RunError};
pub use host::{Argument, BorrowedLoop, Header, Host, HostArray, Loops, Results, StridedLoop};
pub use plan::{ExecutionPlan, SchedulingCounts};
pub use pool::{MAX_THREADS, set_thread_count, thread_count};
pub use routine::{can_map, can_reduce, can_scan, has_routine};
pub use run::Outputs;
pub use spec::{ArgumentSpec, Mismatch, Scalars};
