//! Fusion, scheduling and execution of anyshape graphs.
