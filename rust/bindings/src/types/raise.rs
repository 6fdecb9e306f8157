//! Which Python exception each error of the core becomes.

use anyshape_graph::TraceStateError;
use anyshape_types::{Error, ParseError, SymError};
use pyo3::exceptions::{PyIndexError, PyOverflowError, PyValueError, PyZeroDivisionError};
use pyo3::prelude::*;

/// A result of the core whose error has a fitting Python exception.
pub trait OrRaise<T> {
    fn or_raise(self) -> PyResult<T>;
}

impl<T, E: Raise> OrRaise<T> for Result<T, E> {
    #[inline]
    fn or_raise(self) -> PyResult<T> {
        self.map_err(E::raise)
    }
}

pub trait Raise {
    fn raise(self) -> PyErr;
}

impl Raise for SymError {
    fn raise(self) -> PyErr {
        match self {
            Self::Overflow => PyOverflowError::new_err(self.to_string()),
            Self::DivisionByZero => PyZeroDivisionError::new_err(self.to_string()),
            _ => PyValueError::new_err(self.to_string()),
        }
    }
}

impl Raise for Error {
    fn raise(self) -> PyErr {
        match self {
            Self::Symbolic(error) => error.raise(),
            Self::IndexOutOfRange { .. } => PyIndexError::new_err(self.to_string()),
            _ => PyValueError::new_err(self.to_string()),
        }
    }
}

impl Raise for ParseError {
    fn raise(self) -> PyErr {
        PyValueError::new_err(self.to_string())
    }
}

impl Raise for TraceStateError {
    fn raise(self) -> PyErr {
        match self {
            Self::Exhausted { .. } => PyIndexError::new_err(self.to_string()),
            _ => PyValueError::new_err(self.to_string()),
        }
    }
}
