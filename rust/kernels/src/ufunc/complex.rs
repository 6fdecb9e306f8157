//! The complex ufuncs that work on each part alone. Products are left to NumPy, because their
//! rounding depends on how it was built.

use super::{reported, untouched};
use crate::elem::with_type;
use crate::lanewise::lanewise;
use crate::{Elem, Kernels, Loop, math};

pub(super) fn lookup(k: Kernels, name: &str, elem: Elem) -> Option<Loop> {
    with_type!(elem, T in [C64: f32, C128: f64] => match name {
        "add" => reported(lanewise!(k, |a: [T; 2], b: [T; 2]| [a[0] + b[0], a[1] + b[1]])),
        "subtract" => reported(lanewise!(k, |a: [T; 2], b: [T; 2]| [a[0] - b[0], a[1] - b[1]])),
        "conjugate" => untouched(lanewise!(k, |z: [T; 2]| [z[0], -z[1]])),
        _ => reported(math::lookup(k, name, elem)?),
    })
}
