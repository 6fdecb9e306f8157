//! Register programs: loops and branches over numbers and the elements of arrays.
//!
//! A [`Builder`] makes a [`Program`]. As it goes it folds constants, shares equal subexpressions,
//! hoists invariants out of loops, and drops the checks that it can prove. All that a register
//! cannot hold, such as an operation on whole arrays, is a numbered *step* that the program asks its
//! [`Runtime`] to take.
//!
//! A program is interpreted, and its loops are compiled to machine code as they are reached. Those
//! whose turns are independent may run as vectors, or on several threads. This is the only crate that
//! knows Cranelift, and it knows nothing of graphs, NumPy or Python.

mod build;
mod independent;
mod interpret;
mod live;
mod machine;
mod op;
mod program;
mod screen;
mod shortcut;

pub use build::{Arm, Builder, Guess, Linear};
pub use independent::{Carried, LANES, Runner, Serial, Spoilt, Spread, Taken, Turns};
pub use interpret::{Failed, Options, Runtime, Stop};
pub use machine::Engine;
pub use op::{Cell, Function, Int, Kind, Real};
pub use program::{Exit, ExitBlock, History, Program, Reg};
pub use shortcut::Shortcut;
