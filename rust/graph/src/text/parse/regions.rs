//! Reading loops, branches and side exits.
//!
//! Each body has a parser of its own, which takes the place of the outer one until the body ends.

use std::sync::Arc;

use anyshape_types::{Cursor, DType, Parsed, Symbol, TensorType};

use super::ops::Operation;
use super::values::{KnownFrom, Label, Scope, Value, label, value_type};
use super::{Lines, Parser, Section, Target, at_line_end, expect_word};
use crate::call::{Argument, Form, Operand};
use crate::region::Test;
use crate::text::ABRIDGED;
use crate::text::arguments::bracketed;
use crate::{Body, HostCall, Input, InputKind, Literal, NodeId, Op, OriginId, Returns};

/// The deepest that regions may nest, since passes recurse into them.
const MAX_DEPTH: usize = 200;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    For,
    While,
    If,
}

/// Reads the word that starts a region, if one is next.
pub(super) fn kind(cursor: &mut Cursor<'_>) -> Option<Kind> {
    let words = [("for", Kind::For), ("while", Kind::While), ("if", Kind::If)];
    words.into_iter().find(|(word, _)| cursor.eat_word(word)).map(|(_, kind)| kind)
}

/// A region whose last body has not ended yet.
pub(super) struct OpenRegion<'a> {
    outer: Parser<'a>,
    kind: Kind,
    target: Target<'a>,
    operands: Vec<NodeId>,
    origin: OriginId,
    line: usize,
    carried: usize,
    bodies: Vec<(Body, Lines)>,
}

impl Scope {
    pub fn item(&mut self, cursor: &mut Cursor<'_>) -> Parsed<Operation> {
        let operand = self.operand(cursor)?;
        expect_word(cursor, "as")?;
        let name = cursor.word().unwrap_or_default();
        // The reverse of a loop gives a size back to its symbol.
        if Symbol::named(name).is_data_dependent() && !self.is_symbol(name) {
            return Ok((Op::Item(Symbol::named(name)), vec![operand]));
        }
        let symbol = self.new_integer(cursor, name)?;
        // It is known from its node on, which is still to be added.
        self.symbols.remove(&symbol);
        Ok((Op::Item(symbol), vec![operand]))
    }

    pub fn snapshot(&mut self, cursor: &mut Cursor<'_>) -> Parsed<Operation> {
        if cursor.rest().starts_with("call ") && cursor.eat("call") {
            return self.call(cursor).map(|(call, operands)| (Op::Snapshot(call), operands));
        }
        let operands = self.operands(cursor)?;
        let array =
            |position| Argument::Operand(Operand { position, form: Form::Array, part: None });
        let call = HostCall {
            function: ABRIDGED.into(),
            substitute: None,
            arguments: (0..operands.len()).map(array).collect(),
            keywords: Vec::new(),
            returns: Returns::Value,
            is_effect: false,
        };
        Ok((Op::Snapshot(Arc::new(call)), operands))
    }

    /// Reads what follows the word `check`.
    pub fn check_line(&mut self, cursor: &mut Cursor<'_>) -> Parsed<Operation> {
        let start = cursor.mark();
        let is_value = self.value(cursor).is_ok() && cursor.eat_word("or");
        cursor.reset(start);
        let (test, operand) = if is_value || cursor.rest().starts_with('%') {
            (Test::True, Some(self.operand(cursor)?))
        } else if cursor.rest().starts_with("fits(") && cursor.eat("fits") {
            (Test::Fits(bracketed(cursor, |cursor| self.size(cursor))?), None)
        } else {
            let condition = cursor.condition()?;
            self.check(condition.expr(), start)?;
            (Test::Holds(condition), None)
        };
        expect_word(cursor, "or")?;
        expect_word(cursor, "exit")?;
        Ok((Op::Guard(test), [self.operand(cursor)?].into_iter().chain(operand).collect()))
    }

    fn add_int_input(&mut self, symbol: Symbol) {
        self.symbols.insert(symbol.clone(), KnownFrom::default());
        self.inputs.push(Input { name: symbol.to_string().into(), kind: InputKind::Int(symbol) });
    }

    /// Reads a symbol that `outer` knows, or else the name of a new int.
    fn int_input(&mut self, cursor: &mut Cursor<'_>, outer: &Self) -> Parsed<Symbol> {
        let start = cursor.mark();
        let len = cursor.rest().find(|c| " ,)=<".contains(c)).unwrap_or(cursor.rest().len());
        let symbol = match cursor.within(len, |cursor| outer.size(cursor)) {
            Ok(size) => start.blame(size.as_symbol().cloned().ok_or("expected a name"))?,
            Err(_) => {
                cursor.reset(start);
                let name = cursor.word().ok_or_else(|| start.error("expected a name"))?;
                self.new_integer(cursor, name)?
            }
        };
        self.add_int_input(symbol.clone());
        Ok(symbol)
    }

    /// Reads one input of a body, and returns its operand in `outer`.
    fn binding(&mut self, cursor: &mut Cursor<'_>, outer: &mut Self) -> Parsed<NodeId> {
        let start = cursor.mark();
        if !cursor.eat("%") {
            let size = self.int_input(cursor, outer)?.into();
            return match cursor.eat("=") {
                true => outer.operand(cursor),
                false => outer.check(&size, start).map(|()| outer.node_of(Value::Int(size))),
            };
        }
        let label = label(cursor)?;
        let Label::Name(name, _) = label.clone() else {
            return Err(start.error("expected a name"));
        };
        let (ty, operand) = if cursor.eat(":") {
            let (ty, _) = value_type(cursor)?;
            cursor.expect("=")?;
            (ty, outer.operand(cursor)?)
        } else {
            cursor.reset(start);
            let operand = outer.operand(cursor)?;
            let node = outer.node(operand);
            (TensorType::array(node.dtype(), node.dims().iter().cloned()), operand)
        };
        // The verifier sees to it that an input defines each of these.
        let symbols = ty.dims().unwrap_or_default().iter().flat_map(|dim| dim.symbols());
        self.symbols.extend(symbols.map(|symbol| (symbol, KnownFrom::default())));
        if self.values.insert(label, Value::Input(self.inputs.len())).is_some() {
            return Err(start.error("this name is already taken"));
        }
        self.inputs.push(Input { name: name.into(), kind: InputKind::Array(ty) });
        Ok(operand)
    }

    /// Reads `word` and a list of inputs, if that is next, and returns their operands.
    fn bindings(
        &mut self,
        cursor: &mut Cursor<'_>,
        word: &str,
        outer: &mut Self,
    ) -> Parsed<Vec<NodeId>> {
        if !cursor.eat_word(word) {
            return Ok(Vec::new());
        }
        cursor.expect("(")?;
        cursor.list_of_at_most(usize::MAX, ")", |cursor| self.binding(cursor, outer))
    }
}

impl<'a> Parser<'a> {
    fn new_body(&self) -> Self {
        let mut body = Self { section: Section::Body, depth: self.depth + 1, ..Self::new() };
        body.scope.line = self.scope.line;
        body
    }

    /// Reads the rest of a region's line, and goes into its first body.
    pub fn open_region(
        &mut self,
        cursor: &mut Cursor<'a>,
        kind: Kind,
        target: Target<'a>,
    ) -> Parsed<()> {
        if self.depth == MAX_DEPTH {
            return Err(cursor.mark().error("the region is nested too deeply"));
        }
        let (mut body, mut operands, mut carried) = (self.new_body(), Vec::new(), Vec::new());
        if kind == Kind::For {
            body.scope.int_input(cursor, &self.scope)?;
            cursor.expect("<")?;
        }
        if kind != Kind::While {
            operands.push(self.scope.operand(cursor)?);
        }
        if kind != Kind::If {
            carried = body.scope.bindings(cursor, "carry", &mut self.scope)?;
        }
        operands.extend(&carried);
        operands.extend(body.scope.bindings(cursor, "with", &mut self.scope)?);
        let origin = self.node_origin(cursor)?;
        cursor.expect("{")?;
        let (line, carried, bodies) = (self.scope.line, carried.len(), Vec::new());
        let outer = std::mem::replace(self, body);
        let region = OpenRegion { outer, kind, target, operands, origin, line, carried, bodies };
        self.region = Some(region.into());
        Ok(())
    }

    pub fn given(&mut self, cursor: &mut Cursor<'a>) -> Parsed<()> {
        let (start, condition) = (cursor.mark(), cursor.condition()?);
        self.scope.check(condition.expr(), start)?;
        start.blame(self.graph.constraints.restore(condition))
    }

    /// Reads what follows the word `yield`, and returns the outputs of the body.
    pub fn yielded(&mut self, cursor: &mut Cursor<'a>) -> Parsed<Vec<NodeId>> {
        let start = cursor.mark();
        let Some(region) = self.region.as_ref().filter(|region| region.kind != Kind::If) else {
            return self.scope.operands(cursor);
        };
        let is_empty = cursor.rest().starts_with("while ");
        let mut outputs = if is_empty { Vec::new() } else { self.scope.operands(cursor)? };
        if outputs.len() != region.carried {
            return Err(start.error("expected one value for each that is carried"));
        }
        let go_on = match cursor.eat_word("while") {
            true => self.scope.operand(cursor)?,
            false => self.scope.node_of(Value::Constant(DType::Bool, Literal::new(&[1]))),
        };
        outputs.insert(0, go_on);
        Ok(outputs)
    }

    /// Reads what follows a body's `}`, and goes on to the second arm or back to the outer parser.
    pub fn close_body(&mut self, cursor: &mut Cursor<'a>) -> Parsed<()> {
        let mut region = self.region.take().expect("only a body defers this rule");
        region.outer.scope.line = self.scope.line;
        let (graph, lines) = std::mem::replace(self, region.outer.new_body()).finish();
        region.bodies.push((Body(graph.into()), lines));
        let body = |position: usize| region.bodies[position].0.clone();
        let op = match region.kind {
            Kind::For => Op::For(body(0)),
            Kind::While => Op::While(body(0)),
            Kind::If if region.bodies.len() == 2 => Op::If(Arc::new([body(0), body(1)])),
            Kind::If => {
                expect_word(cursor, "else")?;
                region.operands.extend(self.scope.bindings(
                    cursor,
                    "with",
                    &mut region.outer.scope,
                )?);
                self.region = Some(region);
                return cursor.expect("{");
            }
        };
        let OpenRegion { outer, target, operands, origin, line, bodies, .. } = *region;
        if !at_line_end(cursor) {
            return cursor.expected("the end of the line");
        }
        *self = outer;
        self.scope.line = line;
        let id = self.define(target, op, operands, origin)?;
        let bodies = bodies.into_iter().enumerate();
        self.lines.bodies.extend(bodies.map(|(position, (_, lines))| ((id, position), lines)));
        Ok(())
    }
}
