//! Pickling and copying. `anyshape._pickle` owns the format, and stamps it with its version.

use anyshape_types::{Algebra, IntOp, SymInt, Symbol};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::{IntoPyObjectExt, PyTypeInfo};

use super::OrRaise;
use crate::Object;
use crate::invoke::Invoke;

/// The result of `__reduce__` for an object that `T.constructor(*args)` makes again.
pub fn reduce<'py, T: PyTypeInfo>(
    py: Python<'py>,
    constructor: Option<&str>,
    args: impl IntoPyObject<'py>,
) -> PyResult<Object<'py>> {
    call_reduce(T::type_object(py).into_any(), constructor, args.into_bound_py_any(py)?)
}

fn call_reduce<'py>(
    class: Object<'py>,
    constructor: Option<&str>,
    args: Object<'py>,
) -> PyResult<Object<'py>> {
    class.py().import("anyshape._pickle")?.invoke_method("reduce", (class, constructor, args))
}

/// One token of an expression in postfix order: a tag, a name, a number and a symbol's origin.
pub type Token = (String, String, i128, u64);

const OPERATIONS: [(IntOp, &str); 7] = [
    (IntOp::Add, "+"),
    (IntOp::Sub, "-"),
    (IntOp::Mul, "*"),
    (IntOp::FloorDiv, "//"),
    (IntOp::Mod, "%"),
    (IntOp::Min, "min"),
    (IntOp::Max, "max"),
];

/// Unlike its text, these steps say which process minted each symbol, and which may be negative.
pub fn to_postfix(expr: &SymInt) -> Vec<Token> {
    let mut steps = Tokens(Vec::new());
    expr.fold(&mut steps);
    steps.0
}

pub fn from_postfix(steps: Vec<Token>) -> PyResult<SymInt> {
    let damaged = || PyValueError::new_err("the pickled expression is damaged");
    let mut stack = Vec::new();
    for (tag, name, number, origin) in steps {
        let value = match &*tag {
            "constant" => i64::try_from(number).ok().map(SymInt::from),
            "size" => Some(Symbol::named(&name).into()),
            "integer" => Some(Symbol::integer(&name).into()),
            "fresh" => u64::try_from(number)
                .ok()
                .and_then(|serial| Symbol::from_fresh_id(serial, Some(origin)))
                .map(SymInt::from),
            _ => match (OPERATIONS.iter().find(|(_, sign)| *sign == tag), stack.pop(), stack.pop())
            {
                (Some((op, _)), Some(b), Some(a)) => Some(SymInt::apply(*op, &a, &b).or_raise()?),
                _ => None,
            },
        };
        stack.push(value.ok_or_else(damaged)?);
    }
    stack.pop().filter(|_| stack.is_empty()).ok_or_else(damaged)
}

struct Tokens(Vec<Token>);

impl Algebra for Tokens {
    type Value = ();

    fn constant(&mut self, value: i64) {
        self.0.push(("constant".into(), String::new(), value.into(), 0));
    }

    fn symbol(&mut self, symbol: &Symbol) {
        let (tag, (serial, origin)) = match symbol.fresh_id() {
            Some(id) => ("fresh", id),
            None => (if symbol.is_size() { "size" } else { "integer" }, (0, 0)),
        };
        self.0.push((tag.into(), symbol.name().unwrap_or_default().into(), serial.into(), origin));
    }

    fn binary(&mut self, op: IntOp, (): (), (): ()) {
        let signs = OPERATIONS.iter().filter(|(known, _)| *known == op);
        self.0.extend(signs.map(|(_, sign)| (sign.to_string(), String::new(), 0, 0)));
    }
}
