//! Reading the right side of a node's line, and inferring its type where the text leaves that out.

use std::sync::Arc;

use anyshape_types::{Cursor, DType, Parsed, SymInt, TensorType};

use super::values::{Scope, Value};
use super::{at_end, expect_word};
use crate::call::{Argument, HostCall, Returns};
use crate::text::arguments::read_arguments;
use crate::text::index_variable;
use crate::text::tokens::{elements, is_in_word, name};
use crate::{
    Axes, AxisIndex, Dims, FloatOp, Literal, NodeId, Number, Op, Order, Reduction, Scatter, Ufunc,
    View,
};

pub(super) type Operation = (Op, Vec<NodeId>);

fn axis(cursor: &mut Cursor<'_>) -> Parsed<usize> {
    let (start, axis) = (cursor.mark(), cursor.integer()?);
    if axis < Axes::LIMIT { Ok(axis) } else { Err(start.error("no array has this many axes")) }
}

/// Reads `word` and then a list of axes.
fn axes_after(cursor: &mut Cursor<'_>, word: &str) -> Parsed<Axes> {
    expect_word(cursor, word)?;
    cursor.expect("(")?;
    let (start, axes) = (cursor.mark(), cursor.list(")", axis)?);
    match axes.is_sorted_by(|a, b| a < b) {
        true => Ok(axes.into_iter().collect()),
        false => Err(start.error("the axes must ascend")),
    }
}

fn reduction(cursor: &mut Cursor<'_>) -> Parsed<Reduction> {
    cursor.expect(".")?;
    let (at, reduction) = (cursor.mark(), cursor.word().and_then(Reduction::from_name));
    at.blame(reduction.ok_or("expected a reduction such as `add`"))
}

fn order(cursor: &mut Cursor<'_>) -> Parsed<Order> {
    let orders = [(".C", Order::C), (".F", Order::F), (".A", Order::A), (".K", Order::K)];
    match orders.into_iter().find(|(word, _)| cursor.eat_word(word)) {
        Some((_, order)) => Ok(order),
        None => cursor.expected("an order: `.C`, `.F`, `.A` or `.K`"),
    }
}

fn at_view(cursor: &Cursor<'_>) -> bool {
    cursor.rest().starts_with('[') || cursor.rest().starts_with(".reshape")
}

/// The characters of `text` that are outside any round brackets, with their offsets.
fn outside_brackets(text: &str) -> impl Iterator<Item = (usize, char)> {
    let mut depth = 0_i64;
    text.char_indices().filter(move |&(_, c)| {
        depth += i64::from(c == '(') - i64::from(c == ')');
        depth == 0
    })
}

impl Scope {
    /// Reads an operation whose result has the type `stated`, if the line gives one.
    pub fn operation(
        &mut self,
        cursor: &mut Cursor<'_>,
        stated: Option<&TensorType>,
    ) -> Parsed<Operation> {
        let start = cursor.mark();
        match self.value(cursor) {
            Ok(source) if at_view(cursor) => {
                let (view, dims) = self.view(cursor)?;
                if dims.zip(stated).is_some_and(|(dims, ty)| ty.dims() != Some(&dims[..])) {
                    return Err(start.error("the sizes of the view differ from those of its type"));
                }
                return Ok((Op::View(view), vec![self.node_of(source)]));
            }
            _ => cursor.reset(start),
        }
        if cursor.rest().starts_with('%') {
            self.value(cursor)?;
            return cursor.expected("an index map or `.reshape`");
        }
        Ok(match cursor.word().unwrap_or_default() {
            "input" => (Op::Input(self.array_input(cursor)?), Vec::new()),
            "constant" => {
                let dtype = stated.and_then(TensorType::scalar_type);
                let dtype = start.blame(dtype.ok_or("a constant needs a type"))?;
                (Op::Constant(Literal::new(&elements(cursor, dtype)?)), Vec::new())
            }
            "number" => (Op::Number(self.number(cursor)?), Vec::new()),
            "iota" => (Op::Iota, Vec::new()),
            "empty" => (Op::Empty(order(cursor)?), self.operands(cursor)?),
            "cast" if cursor.rest().starts_with('.') => {
                (Op::Cast(order(cursor)?), self.operands(cursor)?)
            }
            "cast" => (Op::Cast(Order::K), self.operands(cursor)?),
            "reduce" => {
                let (reduction, operands) = (reduction(cursor)?, self.operands(cursor)?);
                (Op::Reduce(reduction, axes_after(cursor, "over")?), operands)
            }
            "accumulate" => {
                let (reduction, operands) = (reduction(cursor)?, self.operands(cursor)?);
                expect_word(cursor, "along")?;
                (Op::Scan(reduction, axis(cursor)?), operands)
            }
            "correlate" => {
                let operands = self.operands(cursor)?;
                expect_word(cursor, "from")?;
                (Op::Correlate(self.size(cursor)?), operands)
            }
            "at" => self.scatter(cursor)?,
            "gather" => {
                let operands = self.operands(cursor)?;
                (Op::Gather(axes_after(cursor, "along")?), operands)
            }
            "roll" => self.roll(cursor)?,
            "update" => self.update(cursor)?,
            "store" => {
                let version = self.operand(cursor)?;
                expect_word(cursor, "in")?;
                (Op::Store(self.array_input(cursor)?), vec![version])
            }
            "matmul" => (Op::Matmul, self.operands(cursor)?),
            "call" => self.call(cursor).map(|(call, operands)| (Op::Call(call), operands))?,
            "snapshot" => self.snapshot(cursor)?,
            "check" => self.check_line(cursor)?,
            "item" => self.item(cursor)?,
            "complex" => (Op::Complex, self.operands(cursor)?),
            "math" => {
                cursor.expect(".")?;
                let (at, op) = (cursor.mark(), cursor.word().and_then(FloatOp::from_name));
                let op = at.blame(op.ok_or("expected a function such as `sqrt`"))?;
                (Op::Math(op), self.operands(cursor)?)
            }
            "result" => {
                let position = cursor.integer()?;
                expect_word(cursor, "of")?;
                (Op::Result(position), vec![self.operand(cursor)?])
            }
            word => {
                let ufunc = Ufunc::from_name(word).ok_or("expected an operation such as `add`");
                (Op::Map(start.blame(ufunc)?), self.operands(cursor)?)
            }
        })
    }

    /// Reads operands that are separated by commas, of which there may be none.
    pub fn operands(&mut self, cursor: &mut Cursor<'_>) -> Parsed<Vec<NodeId>> {
        let mut operands = Vec::new();
        while if operands.is_empty() { !at_end(cursor) } else { cursor.eat(",") } {
            operands.push(self.operand(cursor)?);
        }
        Ok(operands)
    }

    fn number(&mut self, cursor: &mut Cursor<'_>) -> Parsed<Number> {
        let start = cursor.mark();
        if let Value::Int(size) = self.value(cursor)? {
            return Ok(Number::Int(size));
        }
        cursor.reset(start);
        self.float(cursor).map(|float| Number::Float(self.statement_of(float)))
    }

    fn roll(&mut self, cursor: &mut Cursor<'_>) -> Parsed<Operation> {
        let (table, mut shifts) = (self.operand(cursor)?, Vec::new());
        expect_word(cursor, "by")?;
        while if shifts.is_empty() { !at_end(cursor) } else { cursor.eat(",") } {
            let shift = self.size(cursor)?;
            expect_word(cursor, "along")?;
            shifts.push((axis(cursor)?, shift));
        }
        Ok((Op::Roll(shifts.into()), vec![table]))
    }

    fn update(&mut self, cursor: &mut Cursor<'_>) -> Parsed<Operation> {
        let (base, mut path) = (self.operand(cursor)?, Vec::new());
        while at_view(cursor) {
            path.push(self.view(cursor)?);
        }
        expect_word(cursor, "with")?;
        let value = self.operand(cursor)?;
        if let Some((_, dims)) = path.last_mut() {
            dims.get_or_insert_with(|| self.node(value).dims().into());
        }
        let path = path.into_iter().map(|(view, dims)| (view, dims.unwrap_or_default()));
        Ok((Op::Update(path.collect()), vec![base, value]))
    }

    fn scatter(&mut self, cursor: &mut Cursor<'_>) -> Parsed<Operation> {
        let combine = (!cursor.eat_word(".assign")).then(|| reduction(cursor)).transpose()?;
        let (mut operands, mut path) = (vec![self.operand(cursor)?], Vec::new());
        while at_view(cursor) {
            path.push(self.view(cursor).map(|(view, dims)| (view, dims.unwrap_or_default()))?);
        }
        let axes = axes_after(cursor, "along")?;
        expect_word(cursor, "with")?;
        operands.extend(self.operands(cursor)?);
        Ok((Op::Scatter(Scatter { path: path.into(), axes, combine }.into()), operands))
    }

    /// Reads a view, with its sizes if it states them.
    fn view(&self, cursor: &mut Cursor<'_>) -> Parsed<(View, Option<Dims>)> {
        let dims = |cursor: &mut Cursor<'_>, close| cursor.list(close, |cursor| self.size(cursor));
        if cursor.eat(".reshape") {
            cursor.expect("(")?;
            return Ok((View::Reshape, Some(dims(cursor, ")")?.into())));
        }
        cursor.expect("[")?;
        let has_dims = cursor.rest().chars().find(|c| "|]".contains(*c)) == Some('|');
        let map =
            cursor.list(if has_dims { "|" } else { "]" }, |cursor| self.axis_index(cursor))?;
        let dims = has_dims.then(|| dims(cursor, "]")).transpose()?;
        Ok((View::Index(map.into_iter().collect()), dims.map(Dims::from)))
    }

    /// Reads `start + step*i0`. It is split from the right, since `start` may hold a `+` itself.
    fn axis_index(&self, cursor: &mut Cursor<'_>) -> Parsed<AxisIndex> {
        let rest = cursor.rest();
        let end = outside_brackets(rest).find(|(_, c)| ",|]".contains(*c));
        let entry = rest[..end.map_or(rest.len(), |(offset, _)| offset)].trim_end();
        let before = entry.trim_end_matches(is_in_word);
        let variable = &entry[before.len()..];
        let Some(axis) = index_variable(variable) else {
            return self.size(cursor).map(AxisIndex::fixed);
        };
        let mut index = AxisIndex::along(axis);
        if let Some((plus, _)) = outside_brackets(before).filter(|&(_, c)| c == '+').last() {
            index.start = cursor.within(plus, |cursor| self.size(cursor))?;
            cursor.expect("+")?;
        }
        let read = rest.len() - cursor.rest().len();
        if let Some(step) = before.get(read..).and_then(|step| step.trim_end().strip_suffix('*')) {
            let at = cursor.mark();
            if outside_brackets(step).any(|(offset, c)| c == '-' && offset > 0) {
                return Err(at.error("expected `start + step*i0`"));
            }
            index.step = cursor.within(step.len(), |cursor| self.size(cursor))?;
            cursor.expect("*")?;
        }
        if cursor.eat_word(variable) { Ok(index) } else { cursor.expected("`start + step*i0`") }
    }

    pub fn call(&mut self, cursor: &mut Cursor<'_>) -> Parsed<(Arc<HostCall>, Vec<NodeId>)> {
        let mut call = HostCall {
            function: name(cursor, &[])?.into(),
            substitute: None,
            arguments: Vec::new(),
            keywords: Vec::new(),
            returns: Returns::Value,
            is_effect: false,
        };
        let mut operands = Vec::new();
        cursor.expect("(")?;
        read_arguments(cursor, &mut call, &mut |cursor| {
            operands.push(self.operand(cursor)?);
            Ok(operands.len() - 1)
        })?;
        if cursor.eat("[:") {
            call.returns = Returns::Items(cursor.integer()?);
            cursor.expect("]")?;
        } else if cursor.eat_word("writing") {
            call.returns = Returns::Nothing;
            operands.insert(0, self.operand(cursor)?);
            let keywords = call.keywords.iter_mut().map(|(_, value)| value);
            call.arguments.iter_mut().chain(keywords).for_each(shift_operands);
        }
        if cursor.eat_word("via") {
            call.substitute = Some(name(cursor, &[])?.into());
        }
        call.is_effect = cursor.eat_word("effect");
        Ok((Arc::new(call), operands))
    }

    /// The type of a result that follows from the operands. A ufunc is taken to keep the dtype of
    /// its last operand, unless it is a predicate.
    pub fn infer(&self, op: &Op, operands: &[NodeId]) -> Option<TensorType> {
        let operands: Vec<_> = operands.iter().map(|&id| self.node(id)).collect();
        let (dtype, dims): (DType, Vec<&SymInt>) = match (op, &operands[..]) {
            (Op::Input(position), _) => return Some(self.input_type(*position).clone()),
            (Op::Number(Number::Int(_)) | Op::Item(_), _) => (DType::Int64, Vec::new()),
            (Op::Number(Number::Float(_)) | Op::Math(_), _) => (DType::Float64, Vec::new()),
            (Op::Complex, _) => (DType::Complex128, Vec::new()),
            (Op::For(_) | Op::While(_) | Op::Snapshot(_) | Op::Guard(_), _) => {
                (DType::Bool, Vec::new())
            }
            (Op::Map(ufunc), [.., last]) => {
                let dims = operands.iter().map(|x| x.dims()).max_by_key(|dims| dims.len())?;
                let dtype = if ufunc.is_predicate() { DType::Bool } else { last.dtype() };
                (dtype, dims.iter().collect())
            }
            (Op::Reduce(reduction, axes), [x]) => {
                let kept = (Axes::all(x.dims().len()) - *axes).iter().map(|axis| &x.dims()[axis]);
                (if reduction.finds_position() { DType::Int64 } else { x.dtype() }, kept.collect())
            }
            (Op::Matmul, [a, b]) => {
                (a.dtype(), a.dims().split_last()?.1.iter().chain(b.dims().last()).collect())
            }
            (_, [x, ..])
                if op.is_write() || matches!(op, Op::Roll(_) | Op::Scan(..) | Op::Store(_)) =>
            {
                (x.dtype(), x.dims().iter().collect())
            }
            _ => return None,
        };
        Some(TensorType::array(dtype, dims.into_iter().cloned().collect::<Dims>()))
    }
}

/// Makes room for the base of a write, which is operand 0 although the text names it last.
fn shift_operands(argument: &mut Argument) {
    match argument {
        Argument::Operand(operand) => operand.position += 1,
        Argument::Tuple(items) | Argument::List(items) => items.iter_mut().for_each(shift_operands),
        Argument::Slice(parts) => parts.iter_mut().for_each(shift_operands),
        _ => {}
    }
}
