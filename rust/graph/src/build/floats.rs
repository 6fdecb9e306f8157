//! Building the prologue: Python's arithmetic on floats.

use anyshape_types::{Comparison, SymInt, Symbol};

use super::Builder;
use crate::error::{BuildError, Result};
use crate::layout::Evaluate;
use crate::{FloatId, FloatOp, InputKind, Statement, exact_float, truncate};

impl Builder {
    fn state(&mut self, statement: Statement, example: Option<f64>) -> Result<FloatId> {
        if self.graph.prologue.len() >= Self::NODE_LIMIT {
            return Err(BuildError::TooLong);
        }
        self.graph.prologue.push((statement, self.sizes.origin));
        self.float_examples.push(example);
        Ok(FloatId::new(self.graph.prologue.len() - 1))
    }

    fn float_example(&self, float: FloatId) -> Result<f64> {
        self.float_examples[float.index()].ok_or_else(|| {
            BuildError::Untraceable("the value of a float is needed, and is not known".into())
        })
    }

    /// Adds a Python float as an input.
    pub fn float_input(&mut self, name: &str, example: Option<f64>) -> Result<FloatId> {
        let position = self.add_input(name, InputKind::Float);
        self.state(Statement::Input(position), example)
    }

    /// A known float.
    pub fn float_constant(&mut self, value: f64) -> Result<FloatId> {
        self.state(Statement::Constant(value), Some(value))
    }

    /// Python's `float(value)`.
    pub fn float_from_int(&mut self, value: &SymInt) -> Result<FloatId> {
        let refuse = |why: &str| Err(BuildError::Untraceable(format!("{value} {why}")));
        if self.sizes.depends_on_data(value) {
            return refuse("depends on the contents of an array, and is used as a Python float");
        }
        let example = self.sizes.value(value).map(exact_float);
        if example == Some(None) {
            // Pinned, so that calls with smaller values are traced afresh and not refused too.
            self.sizes.pin(value, "it is too large to be a float")?;
            return refuse("is too large to be a float exactly");
        }
        self.state(Statement::FromInt(value.clone()), example.flatten())
    }

    /// Python's `op(a, b)`, or `op(a)` if that takes one float.
    pub fn float_apply(&mut self, op: FloatOp, a: FloatId, b: FloatId) -> Result<FloatId> {
        let operands = self.float_examples[a.index()].zip(self.float_examples[b.index()]);
        let example = operands.map(|(a, b)| op.apply(a, b));
        if example == Some(None) {
            self.state(Statement::Raises(op, [a, b]), None)?;
            return Err(BuildError::Rejected(format!("Python's {op:?} has no finite answer here")));
        }
        self.state(Statement::Apply(op, [a, b]), example.flatten())
    }

    /// Python's `int(float)`.
    pub fn float_truncate(&mut self, float: FloatId) -> Result<SymInt> {
        let symbol = Symbol::integer(&self.unique_name("rounded"));
        if let Some(example) = self.float_examples[float.index()] {
            let Some(value) = truncate(example) else {
                self.float_pin(float)?;
                return Err(BuildError::Rejected(format!("{example} is no 64-bit integer")));
            };
            self.sizes.set_example(symbol.clone(), value);
        }
        self.state(Statement::Truncate(float, symbol.clone()), None)?;
        Ok(symbol.into())
    }

    /// The outcome of a comparison in the traced call, to which later calls are held.
    pub fn float_decide(&mut self, a: FloatId, comparison: Comparison, b: FloatId) -> Result<bool> {
        let outcome = comparison.holds(self.float_example(a)?, self.float_example(b)?);
        self.float_assume(a, comparison, b, outcome)?;
        Ok(outcome)
    }

    /// Holds calls to this outcome of a comparison.
    pub fn float_assume(
        &mut self,
        a: FloatId,
        comparison: Comparison,
        b: FloatId,
        outcome: bool,
    ) -> Result<()> {
        self.state(Statement::Compare(a, comparison, b, outcome), None).map(drop)
    }

    /// The value of `float` in the traced call, to which later calls are held.
    pub fn float_pin(&mut self, float: FloatId) -> Result<f64> {
        let value = self.float_example(float)?;
        self.state(Statement::Pin(float, value), None)?;
        Ok(value)
    }
}
