//! What the names in a graph's text stand for, and the reading of operands, floats and sizes.

use anyshape_types::{Cursor, DType, Mark, NamedTensorMeta, Parsed, SymInt, Symbol, TensorType};
use rustc_hash::FxHashMap;

use super::slots::Slots;
use crate::text::arguments::bracketed;
use crate::text::print::ATTRIBUTES;
use crate::text::tokens::{is_in_word, name, scalar, word_of};
use crate::{FloatId, Input, InputKind, Literal, Node, NodeId, Number, Op, OriginId, Statement};

/// What follows a `%`, a `$` or an `@`, or the name of a Python number.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Label {
    Number(usize),
    /// A name, and the `~n` that tells it from an earlier input of the same name.
    Name(String, Option<usize>),
}

pub(super) fn label(cursor: &mut Cursor<'_>) -> Parsed<Label> {
    if cursor.at_digit() {
        return cursor.integer().map(Label::Number);
    }
    let name = name(cursor, &ATTRIBUTES)?;
    Ok(Label::Name(name, cursor.eat("~").then(|| cursor.integer()).transpose()?))
}

/// A float that has been read, and that may have no statement yet.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Float {
    Statement(FloatId),
    Input(usize),
    Constant(u64),
    FromInt(SymInt),
}

/// An operand that has been read, and that may have no node yet.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Value {
    Node(NodeId),
    Input(usize),
    Constant(DType, Literal),
    Int(SymInt),
    Float(Float),
}

/// The first statement and the first node that may use a symbol.
#[derive(Clone, Copy, Default)]
pub(super) struct KnownFrom {
    pub statement: usize,
    pub node: usize,
}

/// The parts of the graph that later lines refer to.
#[derive(Default)]
pub(super) struct Scope {
    pub inputs: Vec<Input>,
    pub prologue: Slots<(Statement, OriginId)>,
    /// Each node, with the number of the line that made it.
    pub nodes: Slots<(Node, usize)>,
    pub names: FxHashMap<NodeId, NamedTensorMeta>,
    pub symbols: FxHashMap<Symbol, KnownFrom>,
    /// What each `%` label stands for.
    pub values: FxHashMap<Label, Value>,
    /// What each `$` label stands for.
    pub statements: FxHashMap<Label, FloatId>,
    /// The position of each input that is a Python float.
    pub float_inputs: FxHashMap<Label, usize>,
    /// The statements and nodes that have been made for what is written inline.
    pub inline_floats: FxHashMap<Float, FloatId>,
    pub inline_values: FxHashMap<Value, NodeId>,
    /// The nodes of inputs that have no line of their own.
    pub implied_inputs: Vec<NodeId>,
    /// The first node that comes after all the checks so far.
    pub after_checks: usize,
    /// The number of the line that is being read.
    pub line: usize,
}

impl Scope {
    pub fn node(&self, id: NodeId) -> &Node {
        &self.nodes.get(id.index()).0
    }

    /// Whether a size or an int has this name.
    pub fn is_symbol(&self, name: &str) -> bool {
        [Symbol::named(name), Symbol::integer(name)].iter().any(|s| self.symbols.contains_key(s))
    }

    /// Defines a symbol that may have any sign.
    pub fn new_integer(&mut self, cursor: &mut Cursor<'_>, name: &str) -> Parsed<Symbol> {
        if name.is_empty() || !name.chars().all(is_in_word) || name.starts_with(char::is_numeric) {
            return cursor.expected("`as` and an identifier, which stands for the int in sizes");
        } else if self.is_symbol(name) {
            return Err(cursor.mark().error(format_args!("`{name}` is already a size or an int")));
        }
        cursor.declare_integer(name);
        self.symbols.insert(Symbol::integer(name), KnownFrom::default());
        Ok(Symbol::integer(name))
    }

    /// Checks that every symbol in `size` is defined.
    pub fn check(&self, size: &SymInt, at: Mark<'_>) -> Parsed<()> {
        match size.symbols().into_iter().find(|symbol| !self.symbols.contains_key(symbol)) {
            Some(symbol) => Err(at.error(format_args!("no size or int is called `{symbol}`"))),
            None => Ok(()),
        }
    }

    /// Checks that `size` is known before any node runs, as guards and the prologue need.
    pub fn check_known_at_entry(&self, size: &SymInt, at: Mark<'_>) -> Parsed<()> {
        self.check(size, at)?;
        match self.known_from(size).node {
            0 => Ok(()),
            _ => Err(at.error("a size that a host call defines is not known yet here")),
        }
    }

    fn known_from(&self, size: &SymInt) -> KnownFrom {
        let each = size.symbols().into_iter().filter_map(|symbol| self.symbols.get(&symbol));
        each.fold(KnownFrom::default(), |a, b| KnownFrom {
            statement: a.statement.max(b.statement),
            node: a.node.max(b.node),
        })
    }

    pub fn size(&self, cursor: &mut Cursor<'_>) -> Parsed<SymInt> {
        let (start, size) = (cursor.mark(), cursor.size()?);
        self.check(&size, start).map(|()| size)
    }

    pub fn float(&self, cursor: &mut Cursor<'_>) -> Parsed<Float> {
        let start = cursor.mark();
        if cursor.eat("$") {
            let found = self.statements.get(&label(cursor)?).copied().map(Float::Statement);
            return start.blame(found.ok_or("no earlier statement has this name"));
        } else if cursor.rest().starts_with("float(") && cursor.eat("float") {
            let size = bracketed(cursor, Cursor::size)?;
            return self.check_known_at_entry(&size, start).map(|()| Float::FromInt(size));
        }
        match scalar(cursor)? {
            Some((DType::Float64, bytes)) => return Ok(Float::Constant(word_of(&bytes))),
            Some(_) => return Err(start.error("expected a float such as 2.0")),
            None => {}
        }
        // Without quotes, the name of a size means the size.
        let is_quoted = cursor.rest().starts_with('"');
        let is_float = |label: &Label| match label {
            Label::Name(name, _) => is_quoted || !self.is_symbol(name),
            Label::Number(_) => false,
        };
        let input = label(cursor).ok().filter(is_float).and_then(|l| self.float_inputs.get(&l));
        start.blame(input.map(|&position| Float::Input(position)).ok_or("expected a value"))
    }

    pub fn value(&self, cursor: &mut Cursor<'_>) -> Parsed<Value> {
        let start = cursor.mark();
        if cursor.eat("%") {
            let found = self.values.get(&label(cursor)?).cloned();
            start.blame(found.ok_or("no input or earlier node has this name"))
        } else if cursor.rest().starts_with('(') {
            bracketed(cursor, |cursor| self.size(cursor)).map(Value::Int)
        } else if let Some((dtype, bytes)) = scalar(cursor)? {
            Ok(Value::Constant(dtype, Literal::new(&bytes)))
        } else {
            self.float(cursor).map(Value::Float)
        }
    }

    /// Reads the `%` name of an input, and returns its position.
    pub fn array_input(&self, cursor: &mut Cursor<'_>) -> Parsed<usize> {
        let start = cursor.mark();
        match self.value(cursor)? {
            Value::Input(position) => Ok(position),
            _ => Err(start.error("expected an array that is an input")),
        }
    }

    /// Reads an operand, and gives it a node if it has none.
    pub fn operand(&mut self, cursor: &mut Cursor<'_>) -> Parsed<NodeId> {
        self.value(cursor).map(|value| self.node_of(value))
    }

    pub fn statement_of(&mut self, float: Float) -> FloatId {
        if let Some(&id) = self.inline_floats.get(&float) {
            return id;
        }
        let (earliest, statement) = match &float {
            Float::Statement(id) => return *id,
            Float::Input(position) => (0, Statement::Input(*position)),
            Float::Constant(bits) => (0, Statement::Constant(f64::from_bits(*bits))),
            Float::FromInt(n) => (self.known_from(n).statement, Statement::FromInt(n.clone())),
        };
        let id = FloatId::new(self.prologue.fill(earliest, (statement, OriginId::default())));
        self.inline_floats.insert(float, id);
        id
    }

    pub fn node_of(&mut self, value: Value) -> NodeId {
        if let Some(&id) = self.inline_values.get(&value) {
            return id;
        }
        let (op, ty) = match value.clone() {
            Value::Node(id) => return id,
            Value::Input(position) => (Op::Input(position), self.input_type(position).clone()),
            Value::Constant(dtype, literal) => (Op::Constant(literal), scalar_type(dtype)),
            Value::Int(size) => (Op::Number(Number::Int(size)), scalar_type(DType::Int64)),
            Value::Float(float) => {
                (Op::Number(Number::Float(self.statement_of(float))), scalar_type(DType::Float64))
            }
        };
        let earliest = match &value {
            Value::Int(size) if size.as_symbol().is_some() => self.known_from(size).node,
            // A check may be what keeps an expression from overflowing.
            Value::Int(size) if size.as_const().is_none() => {
                self.known_from(size).node.max(self.after_checks)
            }
            _ => 0,
        };
        let id = NodeId::new(self.nodes.fill(earliest, (leaf(op, ty), self.line)));
        self.implied_inputs.extend(matches!(value, Value::Input(_)).then_some(id));
        self.inline_values.insert(value, id);
        id
    }

    pub fn input_type(&self, position: usize) -> &TensorType {
        match &self.inputs[position].kind {
            InputKind::Array(ty) => ty,
            _ => unreachable!("only an array has a `%` name"),
        }
    }
}

pub(super) fn scalar_type(dtype: DType) -> TensorType {
    TensorType::array(dtype, crate::Dims::new())
}

/// A node with no operands and no place in the source.
pub(super) fn leaf(op: Op, ty: TensorType) -> Node {
    Node { op, operands: Default::default(), ty, origin: OriginId::default() }
}

/// Reads the type of a value, which must say its dtype and rank.
pub(super) fn value_type(cursor: &mut Cursor<'_>) -> Parsed<(TensorType, Option<NamedTensorMeta>)> {
    let (start, (ty, names)) = (cursor.mark(), cursor.named_tensor_type()?);
    match ty.scalar_type().zip(ty.dims()) {
        Some(_) => Ok((ty, names)),
        None => Err(start.error("the type of a value needs a dtype and a rank")),
    }
}
