//! Ufuncs from booleans to booleans. Any non-zero byte is true.

use crate::lanewise::lanewise;
use crate::{Elem, Kernel, Kernels};

pub(super) fn lookup(k: Kernels, name: &str) -> Option<Kernel> {
    macro_rules! logic {
        (|$($arg:ident),+| $body:expr) => {
            lanewise!(k, |$($arg: u8),+| {
                $(let $arg = $arg != 0;)+
                $body
            })
        };
    }
    Some(match name {
        "logical_and" | "bitwise_and" | "multiply" | "minimum" | "fmin" => logic!(|a, b| a & b),
        "logical_or" | "bitwise_or" | "add" | "maximum" | "fmax" => logic!(|a, b| a | b),
        "logical_xor" | "bitwise_xor" | "not_equal" => logic!(|a, b| a != b),
        "logical_not" | "invert" => logic!(|x| !x),
        "equal" => logic!(|a, b| a == b),
        "less" => logic!(|a, b| !a & b),
        "less_equal" => logic!(|a, b| !a | b),
        "greater" => logic!(|a, b| a & !b),
        "greater_equal" => logic!(|a, b| a | !b),
        "clip" => logic!(|x, low, high| (x | low) & high),
        "absolute" | "floor" | "ceil" | "trunc" => k.cast(Elem::U8, Elem::Bool).run,
        _ => return super::integer::classify(name, Elem::U8),
    })
}
