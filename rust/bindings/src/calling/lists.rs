//! Checking, on each call, that NumPy can make an array of a list with none of the user's code run.

use pyo3::prelude::*;
use pyo3::types::{PyList, PyTuple};

use crate::Object;

/// NumPy allows no more dimensions, and a list that holds itself ends here.
const MOST_LEVELS: usize = 64;

#[pyfunction]
pub fn holds_only(items: &Object<'_>, kinds: &Bound<'_, PyTuple>) -> bool {
    let firsts = std::iter::successors(Some(items.clone()), |row| {
        length(row).and_then(|_| row.get_item(0).ok())
    });
    let shape: Vec<_> = firsts.map_while(|row| length(&row)).take(MOST_LEVELS).collect();
    is_block(items, &shape, kinds.as_slice())
}

fn length(value: &Object<'_>) -> Option<usize> {
    match value.cast_exact::<PyList>() {
        Ok(list) => Some(list.len()),
        Err(_) => value.cast_exact::<PyTuple>().ok().map(|tuple| tuple.len()),
    }
}

fn is_block(value: &Object<'_>, shape: &[usize], kinds: &[Object<'_>]) -> bool {
    let Some((&wanted, inner)) = shape.split_first() else {
        return kinds.iter().any(|kind| kind.as_ptr() == value.get_type_ptr().cast());
    };
    let fits = |item| is_block(&item, inner, kinds);
    length(value) == Some(wanted)
        && match value.cast_exact::<PyList>() {
            Ok(list) => list.iter().all(fits),
            Err(_) => value.cast_exact::<PyTuple>().is_ok_and(|tuple| tuple.iter().all(fits)),
        }
}
