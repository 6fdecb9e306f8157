//! The cursor that feeds a backward pass its sizes and collects its outputs.
//!
//! A forward trace has no use for one. It meets its inputs as the function reads them, so there is
//! no earlier walk for it to agree with.

use anyshape_types::SymInt;

/// The sizes that a trace will meet, in order, and the outputs that it has produced.
///
/// One walk over a tape lists a size for each position; the backward pass consumes them. The two
/// must agree, which [`debug_asserts`](Self::debug_asserts) checks at the end.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TraceState<Output> {
    /// One entry for each size: `None` where it is static.
    pub sym_sizes: Vec<Option<SymInt>>,
    /// The position of the next entry to hand out.
    pub sym_sizes_index: usize,
    /// One slot for each output: `None` until it is defined.
    pub outputs: Vec<Option<Output>>,
}

/// The two walks over a trace's sizes disagree.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum TraceStateError {
    /// A size was asked for after the last.
    #[error("no size is left: the cursor is at {index} and there are {len} sizes")]
    Exhausted {
        /// The cursor.
        index: usize,
        /// The number of sizes.
        len: usize,
    },
    /// The trace ended with its cursor elsewhere than at the end.
    #[error("the trace read {index} sizes, but {len} were listed")]
    Unfinished {
        /// The cursor.
        index: usize,
        /// The number of sizes.
        len: usize,
    },
}

impl<Output> TraceState<Output> {
    /// Starts at the first size, with `num_outputs` undefined outputs.
    pub fn new(sym_sizes: Vec<Option<SymInt>>, num_outputs: usize) -> Self {
        let outputs = std::iter::repeat_with(|| None).take(num_outputs).collect();
        Self { sym_sizes, sym_sizes_index: 0, outputs }
    }

    /// Returns the entry under the cursor, and advances.
    pub fn next_sym_size(&mut self) -> Result<Option<SymInt>, TraceStateError> {
        let (index, len) = (self.sym_sizes_index, self.sym_sizes.len());
        let size = self.sym_sizes.get(index).ok_or(TraceStateError::Exhausted { index, len })?;
        self.sym_sizes_index += 1;
        Ok(size.clone())
    }

    /// Checks that every size was read, and no more.
    pub fn debug_asserts(&self) -> Result<(), TraceStateError> {
        let (index, len) = (self.sym_sizes_index, self.sym_sizes.len());
        if index == len { Ok(()) } else { Err(TraceStateError::Unfinished { index, len }) }
    }
}
