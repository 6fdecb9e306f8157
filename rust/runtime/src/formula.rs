//! Size expressions over numbered symbols, quick enough to evaluate on every call.

use anyshape_graph::layout::Evaluate;
use anyshape_types::{Algebra, IntOp, SymInt, Symbol};
use indexmap::IndexSet;
use rustc_hash::FxBuildHasher;

/// A graph's symbols, numbered in the order in which a call comes to know them.
#[derive(Clone, Debug, Default)]
pub struct Symbols(IndexSet<Symbol, FxBuildHasher>);

impl Symbols {
    /// Numbers `symbol`, and says whether it is new.
    pub fn define(&mut self, symbol: &Symbol) -> bool {
        self.0.insert(symbol.clone())
    }

    pub fn number(&self, symbol: &Symbol) -> Option<usize> {
        self.0.get_index_of(symbol)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Symbol> {
        self.0.iter()
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// `size` as a formula, or the first of its symbols that is not defined.
    pub fn compile(&self, size: &SymInt) -> Result<SizeFormula, Symbol> {
        size.fold(&mut &*self)
    }

    /// The evaluator that gives the first symbols these values.
    pub fn with<'a>(&'a self, values: &'a [i64]) -> Valuation<'a> {
        Valuation { symbols: self, values }
    }
}

impl Algebra for &Symbols {
    type Value = Result<SizeFormula, Symbol>;

    fn constant(&mut self, value: i64) -> Self::Value {
        Ok(SizeFormula::Constant(value))
    }

    fn symbol(&mut self, symbol: &Symbol) -> Self::Value {
        self.number(symbol).map(SizeFormula::Symbol).ok_or_else(|| symbol.clone())
    }

    fn binary(&mut self, op: IntOp, a: Self::Value, b: Self::Value) -> Self::Value {
        Ok(SizeFormula::Binary(op, Box::new([a?, b?])))
    }
}

/// A size expression whose symbols are numbers.
#[derive(Debug)]
pub enum SizeFormula {
    Constant(i64),
    Symbol(usize),
    Binary(IntOp, Box<[SizeFormula; 2]>),
}

impl SizeFormula {
    /// `None` on overflow, on division by zero, and for a symbol that has no value yet.
    #[inline]
    pub fn evaluate(&self, values: &[i64]) -> Option<i64> {
        match self {
            Self::Constant(value) => Some(*value),
            Self::Symbol(number) => values.get(*number).copied(),
            Self::Binary(op, operands) => Self::apply(*op, operands, values),
        }
    }

    fn apply(op: IntOp, [a, b]: &[Self; 2], values: &[i64]) -> Option<i64> {
        op.eval(a.evaluate(values)?, b.evaluate(values)?).ok()
    }
}

/// The values of the symbols that a call knows so far.
#[derive(Clone, Copy)]
pub struct Valuation<'a> {
    symbols: &'a Symbols,
    values: &'a [i64],
}

impl Evaluate for Valuation<'_> {
    fn value(&self, size: &SymInt) -> Option<i64> {
        let lookup = |symbol: &Symbol| self.values.get(self.symbols.number(symbol)?).copied();
        size.as_const().or_else(|| size.evaluate(&lookup).ok())
    }
}
