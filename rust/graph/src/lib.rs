//! The typed, pure IR of anyshape, and its passes.

mod trace_state;

pub use trace_state::{TraceState, TraceStateError};
