//! Parsing a graph, line by line. The [parent module](super) gives the grammar.
//!
//! Guards, premises and warnings are printed first, but may mention nodes and symbols that come
//! later, so they are read last. The finished graph then goes through the verifier. No text makes
//! the parser panic, and nesting is bounded.

mod guards;
mod ops;
mod slots;
mod values;

use std::str::FromStr;

use anyshape_types::{
    Cursor, DType, Mark, NamedTensorMeta, ParseError, Parsed, Symbol, TensorType,
};
use rustc_hash::FxHashMap;
use values::{KnownFrom, Label, Scope, Value, label, leaf, scalar_type, value_type};

use super::FLAGS;
use super::tokens::{is_in_word, string};
use crate::{
    Dims, ErrorState, Graph, Input, InputKind, Literal, Node, NodeId, Op, Origin, OriginId,
    PerNode, Statement, verify,
};

/// Text that is no valid graph: what is wrong, and where.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {line}, column {column}: {problem}\n{excerpt}")]
pub struct TextError {
    /// What is wrong.
    pub problem: String,
    /// The line, from 1.
    pub line: usize,
    /// The column, from 1, in characters.
    pub column: usize,
    excerpt: String,
}

impl TextError {
    fn new(line: usize, error: &ParseError) -> Self {
        let (problem, column) = (error.problem.clone(), error.position + 1);
        Self { problem, line, column, excerpt: error.excerpt() }
    }
}

/// Reads either form of a graph, and verifies it.
impl FromStr for Graph {
    type Err = TextError;

    fn from_str(text: &str) -> Result<Self, TextError> {
        let (graph, lines) = parse_unverified(text)?;
        let Err(error) = verify(&graph) else { return Ok(graph) };
        let (line, mut cursor) = (lines[error.node], Cursor::default());
        cursor.restart(text.lines().nth(line - 1).unwrap_or_default());
        Err(TextError::new(line, &cursor.mark().error(error.rule)))
    }
}

/// The graph that `text` describes, which may break the verifier's rules, and each node's line.
pub(crate) fn parse_unverified(text: &str) -> Result<(Graph, PerNode<usize>), TextError> {
    let (mut parser, mut cursor) = (Parser::default(), Cursor::default());
    parser.graph.origins.insert(Origin::default());
    for (index, line) in text.lines().enumerate() {
        cursor.restart(line);
        parser.read(&mut cursor, index + 1, Parser::line)?;
    }
    if parser.section != Section::Done {
        let problem = cursor.mark().error(format_args!("expected {}", parser.section.next()));
        return Err(TextError::new(parser.scope.line.max(1), &problem));
    }
    for (number, mark, rule) in std::mem::take(&mut parser.deferred) {
        cursor.reset(mark);
        parser.read(&mut cursor, number, rule)?;
    }
    Ok(parser.finish())
}

/// The part of the text that the next line belongs to.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Section {
    #[default]
    Header,
    Body,
    Closing,
    Done,
}

impl Section {
    /// What ends it.
    fn next(self) -> &'static str {
        match self {
            Self::Header => "`graph(`",
            Self::Body => "`return`",
            Self::Closing => "`}`",
            Self::Done => "the end of the text",
        }
    }
}

/// A rule that reads the rest of a line.
type Rule<'a> = fn(&mut Parser<'a>, &mut Cursor<'a>) -> Parsed<()>;

#[derive(Default)]
struct Parser<'a> {
    /// All but the parts that are in `scope`.
    graph: Graph,
    scope: Scope,
    section: Section,
    /// What each `@` label stands for.
    origins: FxHashMap<Label, OriginId>,
    /// The last location in a comment and the last `errstate` line, which later nodes have.
    place: Origin,
    /// The names that the header gives the dimensions of inputs.
    input_names: Vec<(usize, NamedTensorMeta)>,
    /// The lines that are read last, with their numbers.
    deferred: Vec<(usize, Mark<'a>, Rule<'a>)>,
}

fn expect_word(cursor: &mut Cursor<'_>, word: &str) -> Parsed<()> {
    if cursor.eat_word(word) { Ok(()) } else { cursor.expected(format_args!("`{word}`")) }
}

fn at_line_end(cursor: &Cursor<'_>) -> bool {
    cursor.rest().is_empty() || cursor.rest().starts_with('#')
}

/// Whether all that is left of the line is a location or a comment.
fn at_end(cursor: &Cursor<'_>) -> bool {
    at_line_end(cursor) || cursor.rest().starts_with("at @")
}

/// Reads what follows the word `errstate`.
fn error_state(cursor: &mut Cursor<'_>) -> Parsed<ErrorState> {
    let mut state = ErrorState::default();
    cursor.expect("(")?;
    cursor.list(")", |cursor| {
        let Some((_, flags)) = FLAGS.into_iter().find(|(name, _)| cursor.eat_word(name)) else {
            return cursor.expected("`all`, `divide`, `over`, `under` or `invalid`");
        };
        cursor.expect("=")?;
        state = ErrorState { ignore: state.ignore & !flags, warn: state.warn & !flags };
        let modes = [("ignore", &mut state.ignore), ("warn", &mut state.warn)];
        match modes.into_iter().find(|(mode, _)| cursor.eat_word(mode)) {
            Some((_, bits)) => *bits |= flags,
            None => return cursor.expected("`ignore` or `warn`"),
        }
        Ok(())
    })?;
    Ok(state)
}

/// The location in a comment such as `# model.py:14 in predict`.
fn commented_place(comment: &str) -> Option<Origin> {
    let (place, function) = comment.strip_prefix("# ")?.rsplit_once(" in ")?;
    let (file, line) = place.rsplit_once(':')?;
    let (file, line, function) = (file.into(), line.parse().ok()?, function.into());
    Some(Origin { file, line, function, ..Origin::default() })
}

impl<'a> Parser<'a> {
    /// Reads the rest of the line with this `number` by `rule`.
    fn read(
        &mut self,
        cursor: &mut Cursor<'a>,
        number: usize,
        rule: Rule<'a>,
    ) -> Result<(), TextError> {
        self.scope.line = number;
        let read = rule(self, cursor).and_then(|()| match at_line_end(cursor) {
            true => Ok(()),
            false => cursor.expected("the end of the line"),
        });
        read.map_err(|error| TextError::new(number, &error))
    }

    fn line(&mut self, cursor: &mut Cursor<'a>) -> Parsed<()> {
        self.section = match self.section {
            _ if at_line_end(cursor) => return Ok(()),
            Section::Header if cursor.eat_word("graph") => {
                cursor.expect("(")?;
                cursor.list_of_at_most(usize::MAX, ")", |cursor| self.input(cursor))?;
                cursor.expect("{")?;
                Section::Body
            }
            Section::Body if cursor.eat_word("return") => {
                self.graph.outputs = self.scope.operands(cursor)?;
                Section::Closing
            }
            Section::Body => return self.body_line(cursor),
            Section::Closing if cursor.eat("}") => Section::Done,
            section => return cursor.expected(section.next()),
        };
        Ok(())
    }

    fn body_line(&mut self, cursor: &mut Cursor<'a>) -> Parsed<()> {
        let start = cursor.mark();
        if cursor.eat("%") {
            let label = label(cursor)?;
            return self.node(cursor, Some((label, start)));
        } else if cursor.eat("$") {
            return self.statement(cursor);
        } else if cursor.eat("@") {
            return self.origin(cursor);
        }
        let word = cursor.word();
        let rest = cursor.mark();
        let rule: Rule<'a> = match word {
            Some(name) if cursor.eat("=") => return self.truncation(cursor, name),
            Some("errstate") => return error_state(cursor).map(|new| self.place.error_state = new),
            Some("store") => {
                cursor.reset(start);
                return self.node(cursor, None);
            }
            Some("guard") => match self.scope.float_guard(cursor)? {
                Some(statement) => return self.add_statement(cursor, statement).map(drop),
                None => Self::guard,
            },
            Some("premise") => Self::premise,
            Some("warn") => Self::size_warning,
            _ => return Err(start.error("expected a node, a statement, a guard or `return`")),
        };
        self.deferred.push((self.scope.line, rest, rule));
        cursor.take_while(|_| true);
        Ok(())
    }

    fn input(&mut self, cursor: &mut Cursor<'a>) -> Parsed<()> {
        let (start, position) = (cursor.mark(), self.scope.inputs.len());
        let is_array = cursor.eat("%");
        let label = label(cursor)?;
        let Label::Name(name, _) = label.clone() else {
            return Err(start.error("expected a name"));
        };
        cursor.expect(":")?;
        let (kind, is_taken) = if is_array {
            let (ty, names) = value_type(cursor)?;
            for symbol in ty.dims().unwrap_or_default().iter().flat_map(|dim| dim.symbols()) {
                if !symbol.is_size() {
                    return Err(start.error(format_args!("`{symbol}` is both a size and an int")));
                }
                self.scope.symbols.insert(symbol, KnownFrom::default());
            }
            self.input_names.extend(names.map(|names| (position, names)));
            (
                InputKind::Array(ty),
                self.scope.values.insert(label, Value::Input(position)).is_some(),
            )
        } else if cursor.eat_word("int") {
            let symbol = if cursor.eat_word("as") { cursor.word() } else { Some(&*name) };
            let symbol = self.new_integer(cursor, symbol.unwrap_or_default())?;
            (InputKind::Int(symbol), false)
        } else if cursor.eat_word("float") {
            (InputKind::Float, self.scope.float_inputs.insert(label, position).is_some())
        } else {
            return cursor.expected("`int` or `float`; the name of an array starts with `%`");
        };
        self.scope.inputs.push(Input { name: name.into(), kind });
        if is_taken { Err(start.error("this name is already taken")) } else { Ok(()) }
    }

    /// Defines a symbol that may have any sign.
    fn new_integer(&mut self, cursor: &mut Cursor<'a>, name: &str) -> Parsed<Symbol> {
        if name.is_empty() || !name.chars().all(is_in_word) || name.starts_with(char::is_numeric) {
            return cursor.expected("`as` and an identifier, which stands for the int in sizes");
        } else if self.scope.is_symbol(name) {
            return Err(cursor.mark().error(format_args!("`{name}` is already a size or an int")));
        }
        cursor.declare_integer(name);
        self.scope.symbols.insert(Symbol::integer(name), KnownFrom::default());
        Ok(Symbol::integer(name))
    }

    /// Reads the rest of a line that starts with `@`.
    fn origin(&mut self, cursor: &mut Cursor<'a>) -> Parsed<()> {
        let (start, label) = (cursor.mark(), label(cursor)?);
        cursor.expect("=")?;
        let file = string(cursor)?.into();
        cursor.expect(":")?;
        let line = cursor.integer()?;
        expect_word(cursor, "in")?;
        let function = string(cursor)?.into();
        expect_word(cursor, "errstate")?;
        let error_state = error_state(cursor)?;
        let step = cursor.eat_word("as").then(|| string(cursor)).transpose()?.map(Into::into);
        let id = self.origin_id(Origin { file, line, function, error_state, step });
        match self.origins.insert(label, id) {
            Some(_) => Err(start.error("this name is already taken")),
            None => Ok(()),
        }
    }

    fn origin_id(&mut self, origin: Origin) -> OriginId {
        OriginId::new(self.graph.origins.insert_full(origin).0)
    }

    /// Reads `at @1`, if that is next.
    fn stated_origin(&self, cursor: &mut Cursor<'a>) -> Parsed<Option<OriginId>> {
        if !cursor.eat("at @") {
            return Ok(None);
        }
        let (start, label) = (cursor.mark(), label(cursor)?);
        start.blame(self.origins.get(&label).map(|&id| Some(id)).ok_or("no location has this name"))
    }

    /// Reads the rest of a node's line, after its label if it has one.
    fn node(&mut self, cursor: &mut Cursor<'a>, label: Option<(Label, Mark<'a>)>) -> Parsed<()> {
        if let Some((Label::Number(number), _)) = label {
            self.scope.nodes.skip_to(number);
        }
        let has_type = label.is_some() && cursor.eat(":");
        let at_type = cursor.mark();
        let (stated, names) = has_type.then(|| value_type(cursor)).transpose()?.unzip();
        if label.is_some() {
            cursor.expect("=")?;
        }
        let (op, operands) = self.scope.operation(cursor, stated.as_ref())?;
        let ty = stated.or_else(|| self.scope.infer(&op, &operands));
        let ty = at_type.blame(ty.ok_or("the type of this result must be stated"))?;
        let origin = match self.stated_origin(cursor)? {
            Some(origin) => origin,
            None => {
                if let Some(place) = commented_place(cursor.rest()) {
                    self.place = Origin { error_state: self.place.error_state, ..place };
                }
                self.origin_id(self.place.clone())
            }
        };
        let id = self.add_node(Node { op, operands: operands.into(), ty, origin }, at_type)?;
        self.scope.names.extend(names.flatten().map(|names| (id, names)));
        match label.map(|(label, at)| (self.scope.values.insert(label, Value::Node(id)), at)) {
            Some((Some(_), at)) => Err(at.error("this name is already taken")),
            _ => Ok(()),
        }
    }

    fn add_node(&mut self, node: Node, at: Mark<'_>) -> Parsed<NodeId> {
        let scope = &mut self.scope;
        let id = NodeId::new(scope.nodes.push((node.clone(), scope.line)));
        match node.op {
            Op::Input(position)
                if scope.inline_values.insert(Value::Input(position), id).is_some() =>
            {
                return Err(at.error("this input already has a node"));
            }
            // A symbol that is new in the result of a host call is a data-dependent size.
            Op::Call(_) | Op::Result(_) if !node.op.is_write() => {
                for symbol in node.dims().iter().filter_map(|dim| dim.as_symbol()) {
                    let known = KnownFrom { statement: 0, node: id.index() + 1 };
                    scope.symbols.entry(symbol.clone()).or_insert(known);
                }
            }
            _ => {}
        }
        node.dims().iter().try_for_each(|dim| scope.check(dim, at)).map(|()| id)
    }

    fn finish(self) -> (Graph, PerNode<usize>) {
        let Self { mut graph, mut scope, input_names, .. } = self;
        for (position, names) in input_names {
            let id = scope.node_of(Value::Input(position));
            scope.names.insert(id, names);
        }
        // A gap in the numbers that nothing has filled holds a scalar that nothing uses.
        let unused = || leaf(Op::Constant(Literal::new(&[0])), scalar_type(DType::Bool));
        let mut lines = PerNode::default();
        for (node, line) in scope.nodes.finish(|| (unused(), 1)) {
            graph.nodes.push(node);
            lines.push(line);
        }
        let unused = || (Statement::Constant(0.0), OriginId::default());
        graph.prologue = scope.prologue.finish(unused).collect();
        (graph.inputs, graph.names) = (scope.inputs, scope.names);
        // As the builder does, give an input's node the simplest sizes that the guards allow.
        for id in scope.implied_inputs {
            let node = &mut graph.nodes[id];
            let dims: Dims =
                node.dims().iter().map(|dim| graph.constraints.simplify(dim)).collect();
            node.ty = TensorType::array(node.dtype(), dims);
        }
        // Premises explain a failed guard. The plain form has none, so its guards serve.
        if graph.premises.is_empty() && self.origins.is_empty() {
            graph.premises.extend(graph.constraints.conditions().map(|c| (c, OriginId::default())));
        }
        (graph, lines)
    }
}
