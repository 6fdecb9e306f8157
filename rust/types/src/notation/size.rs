//! Reading sizes and conditions, with Python's precedence.

use std::str::FromStr;

use super::cursor::{Cursor, ParseError, Parsed};
use crate::{Comparison, Condition, IntOp, SymInt, Symbol};

/// The deepest that brackets and signs may nest. Printing opens at most three for each level.
const MAX_NESTING: usize = 4 * SymInt::MAX_DEPTH;

/// The binary operators, from the loosest to the tightest.
const LEVELS: [&[(&str, IntOp)]; 2] = [
    &[("+", IntOp::Add), ("-", IntOp::Sub)],
    &[("*", IntOp::Mul), ("//", IntOp::FloorDiv), ("%", IntOp::Mod)],
];

impl Cursor<'_> {
    /// Reads an expression such as `2*n + 1`.
    pub fn size(&mut self) -> Parsed<SymInt> {
        self.chain(0)
    }

    fn chain(&mut self, level: usize) -> Parsed<SymInt> {
        let Some(operators) = LEVELS.get(level) else { return self.nested_operand() };
        let mut value = self.chain(level + 1)?;
        loop {
            let at = self.mark();
            let Some((_, op)) = operators.iter().find(|(sign, _)| self.eat(sign)) else {
                return Ok(value);
            };
            value = at.blame(SymInt::apply(*op, &value, &self.chain(level + 1)?))?;
        }
    }

    fn nested_operand(&mut self) -> Parsed<SymInt> {
        if self.depth == MAX_NESTING {
            return Err(self.mark().error("the expression is nested too deeply"));
        }
        self.depth += 1;
        let operand = self.operand();
        self.depth -= 1;
        operand
    }

    fn operand(&mut self) -> Parsed<SymInt> {
        let start = self.mark();
        let sign = if self.eat("-") { "-" } else { "" };
        if self.at_digit() {
            return self.digits::<i64>(sign, start).map(SymInt::from);
        } else if sign == "-" {
            return start.blame(self.nested_operand()?.checked_neg());
        } else if self.has_arguments && self.rest().starts_with('{') {
            return self.argument().map(SymInt::from);
        } else if !self.has_arguments && self.eat("?") {
            return self.fresh_symbol().map(SymInt::from);
        } else if self.eat("(") {
            let inner = self.size()?;
            return self.expect(")").map(|()| inner);
        }
        let op = match self.word() {
            None => return self.expected("a size"),
            Some("min") if self.eat("(") => IntOp::Min,
            Some("max") if self.eat("(") => IntOp::Max,
            Some(name) if self.integers.contains(name) => return Ok(Symbol::integer(name).into()),
            Some(name) => return Ok(Symbol::named(name).into()),
        };
        match &*self.list(")", Self::size)? {
            [first, rest @ ..] if !rest.is_empty() => start.blame(
                rest.iter().try_fold(first.clone(), |value, next| SymInt::apply(op, &value, next)),
            ),
            _ => Err(start.error("min and max need at least two operands")),
        }
    }

    fn fresh_symbol(&mut self) -> Parsed<Symbol> {
        if !self.at_digit() {
            return Ok(Symbol::fresh());
        }
        let start = self.mark();
        let serial = self.integer()?;
        let origin = self.eat("@").then(|| self.integer()).transpose()?;
        start.blame(Symbol::from_fresh_id(serial, origin).ok_or("no symbol has this number"))
    }

    /// Reads a comparison such as `n + 1 <= m`.
    pub fn condition(&mut self) -> Parsed<Condition> {
        let left = self.size()?;
        let at = self.mark();
        match Comparison::ALL.into_iter().find(|comparison| self.eat(comparison.sign())) {
            Some(comparison) => at.blame(Condition::new(&left, comparison, &self.size()?)),
            None => self.expected("a comparison"),
        }
    }
}

/// Reads an expression such as `2*n + 1`. Every name is a size.
impl FromStr for SymInt {
    type Err = ParseError;

    fn from_str(text: &str) -> Parsed<Self> {
        Cursor::read_all(text, Cursor::size)
    }
}

/// Reads a comparison such as `n + 1 <= m`. Every name is a size.
impl FromStr for Condition {
    type Err = ParseError;

    fn from_str(text: &str) -> Parsed<Self> {
        Cursor::read_all(text, Cursor::condition)
    }
}
