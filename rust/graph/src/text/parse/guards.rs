//! Reading what a graph demands of a call: its prologue, its guards and its warnings.

use anyshape_types::{Comparison, Condition, Cursor, Parsed};

use super::values::{Float, KnownFrom, Label, Scope, label};
use super::{Parser, expect_word};
use crate::layout::LayoutQuery;
use crate::text::tokens::string;
use crate::{FloatId, FloatOp, LayoutGuard, SizeWarning, Statement};

impl Scope {
    fn float_operand(&mut self, cursor: &mut Cursor<'_>) -> Parsed<FloatId> {
        self.float(cursor).map(|float| self.statement_of(float))
    }

    /// Reads the operands of `op`. A function of one float has it twice.
    fn float_operands(&mut self, cursor: &mut Cursor<'_>, op: FloatOp) -> Parsed<[FloatId; 2]> {
        let mut operands = [self.float_operand(cursor)?; 2];
        if op.arity() == 2 {
            cursor.expect(",")?;
            operands[1] = self.float_operand(cursor)?;
        }
        Ok(operands)
    }

    /// Reads a guard on floats. `None` leaves the line to be read as a guard of another kind.
    pub fn float_guard(&mut self, cursor: &mut Cursor<'_>) -> Parsed<Option<Statement>> {
        let start = cursor.mark();
        // `min` and `max` are functions of sizes too.
        let op = cursor.word().and_then(FloatOp::from_name).filter(|_| cursor.eat("("));
        if let Some(op) = op.filter(|_| cursor.rest().contains("has no answer")) {
            let operands = self.float_operands(cursor, op)?;
            cursor.expect(")")?;
            return cursor.expect("has no answer").map(|()| Some(Statement::Raises(op, operands)));
        }
        cursor.reset(start);
        let outcome = !cursor.eat_word("not");
        let Ok(left) = self.float(cursor) else { return Ok(None) };
        if outcome && cursor.eat_word("is") {
            let Ok(Float::Constant(bits)) = self.float(cursor) else { return Ok(None) };
            return Ok(Some(Statement::Pin(self.statement_of(left), f64::from_bits(bits))));
        }
        let Some(comparison) = Comparison::ALL.into_iter().find(|c| cursor.eat(c.sign())) else {
            return cursor.expected("a comparison");
        };
        let (left, right) = (self.statement_of(left), self.float_operand(cursor)?);
        Ok(Some(Statement::Compare(left, comparison, right, outcome)))
    }
}

impl<'a> Parser<'a> {
    /// Reads the rest of a line that starts with `$`.
    pub fn statement(&mut self, cursor: &mut Cursor<'a>) -> Parsed<()> {
        let (start, label) = (cursor.mark(), label(cursor)?);
        if let Label::Number(number) = label {
            self.scope.prologue.skip_to(number);
        }
        cursor.expect("=")?;
        let (at, scope) = (cursor.mark(), &mut self.scope);
        let statement = match cursor.word().unwrap_or_default() {
            word @ ("input" | "constant" | "float") => {
                if word == "float" {
                    cursor.reset(at);
                }
                match (word, scope.float(cursor)?) {
                    ("input", Float::Input(position)) => Statement::Input(position),
                    ("constant", Float::Constant(bits)) => {
                        Statement::Constant(f64::from_bits(bits))
                    }
                    ("float", Float::FromInt(size)) => Statement::FromInt(size),
                    _ => return Err(at.error(format_args!("`{word}` does not take this operand"))),
                }
            }
            word => {
                let op = FloatOp::from_name(word).ok_or("expected a function such as `mul`");
                let op = at.blame(op)?;
                Statement::Apply(op, scope.float_operands(cursor, op)?)
            }
        };
        let id = self.add_statement(cursor, statement)?;
        match self.scope.statements.insert(label, id) {
            Some(_) => Err(start.error("this name is already taken")),
            None => Ok(()),
        }
    }

    /// Reads the rest of a line such as `rounded = int $1`, whose symbol is called `name`.
    pub fn truncation(&mut self, cursor: &mut Cursor<'a>, name: &str) -> Parsed<()> {
        expect_word(cursor, "int")?;
        let float = self.scope.float_operand(cursor)?;
        let symbol = self.scope.new_integer(cursor, name)?;
        let id = self.add_statement(cursor, Statement::Truncate(float, symbol.clone()))?;
        self.scope.symbols.insert(symbol, KnownFrom { statement: id.index() + 1, node: 0 });
        Ok(())
    }

    pub fn add_statement(&mut self, cursor: &mut Cursor<'a>, new: Statement) -> Parsed<FloatId> {
        let origin = self.stated_origin(cursor)?.unwrap_or_default();
        Ok(FloatId::new(self.scope.prologue.push((new, origin))))
    }

    /// Reads a guard on sizes or on strides.
    pub fn guard(&mut self, cursor: &mut Cursor<'a>) -> Parsed<()> {
        let start = cursor.mark();
        let is_on_strides = cursor.rest().starts_with('%')
            || self.scope.value(cursor).is_ok() && cursor.eat_word("is");
        cursor.reset(start);
        if is_on_strides {
            return self.layout_guard(cursor);
        }
        let condition = self.entry_condition(cursor)?;
        start.blame(self.graph.constraints.restore(condition))
    }

    fn entry_condition(&self, cursor: &mut Cursor<'a>) -> Parsed<Condition> {
        let (start, condition) = (cursor.mark(), cursor.condition()?);
        self.scope.check_known_at_entry(condition.expr(), start).map(|()| condition)
    }

    fn layout_guard(&mut self, cursor: &mut Cursor<'a>) -> Parsed<()> {
        let value = self.scope.operand(cursor)?;
        expect_word(cursor, "is")?;
        let holds = !cursor.eat_word("not");
        let query = if cursor.eat_word("C-contiguous") {
            LayoutQuery::RowMajor
        } else if cursor.eat_word("F-contiguous") {
            LayoutQuery::ColumnMajor
        } else if cursor.eat("reshaped to (") {
            let dims = cursor.list(")", |cursor| self.scope.size(cursor))?;
            cursor.expect("with no copy")?;
            LayoutQuery::Reshapes(dims.into())
        } else {
            return cursor.expected("`C-contiguous`, `F-contiguous` or `reshaped to`");
        };
        self.graph.layout_guards.push(LayoutGuard { value, query, holds });
        Ok(())
    }

    pub fn premise(&mut self, cursor: &mut Cursor<'a>) -> Parsed<()> {
        let condition = self.entry_condition(cursor)?;
        let origin = self.stated_origin(cursor)?.unwrap_or_default();
        self.graph.premises.push((condition, origin));
        Ok(())
    }

    pub fn size_warning(&mut self, cursor: &mut Cursor<'a>) -> Parsed<()> {
        let message = string(cursor)?.into();
        expect_word(cursor, "if")?;
        let (start, condition) = (cursor.mark(), cursor.condition()?);
        self.scope.check(condition.expr(), start)?;
        let origin = self.stated_origin(cursor)?.unwrap_or_default();
        self.graph.size_warnings.push(SizeWarning { condition, message, origin });
        Ok(())
    }
}
