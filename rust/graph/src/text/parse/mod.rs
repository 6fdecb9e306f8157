//! Parsing a graph, line by line. The [parent module](super) gives the grammar.
//!
//! Guards, premises and warnings are printed first, but may mention nodes and symbols that come
//! later, so they are read last. The finished graph then goes through the verifier. No text makes
//! the parser panic, and nesting is bounded.

mod guards;
mod ops;
mod regions;
mod slots;
mod values;

use std::str::FromStr;

use anyshape_types::{Cursor, DType, Mark, NamedTensorMeta, ParseError, Parsed, TensorType};
use regions::OpenRegion;
use rustc_hash::FxHashMap;
use values::{KnownFrom, Label, Scope, Value, label, leaf, scalar_type, value_type};

use super::FLAGS;
use super::tokens::string;
use crate::{
    Dims, ErrorState, Graph, Input, InputKind, Literal, Node, NodeId, Op, Origin, OriginId,
    PerNode, Statement, VerifyError, verify,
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
        let (line, mut cursor) = (lines.of(&error), Cursor::default());
        cursor.restart(text.lines().nth(line - 1).unwrap_or_default());
        Err(TextError::new(line, &cursor.mark().error(error.rule)))
    }
}

/// The number of the line that each node of a graph has come from.
#[derive(Default)]
pub(crate) struct Lines {
    nodes: PerNode<usize>,
    /// The same for each body, by its region and its position there.
    bodies: FxHashMap<(NodeId, usize), Self>,
}

impl Lines {
    fn of(&self, error: &VerifyError) -> usize {
        error.within.iter().rev().fold(self, |lines, body| &lines.bodies[body]).nodes[error.node]
    }
}

/// The graph that `text` describes, which may break the verifier's rules, and each node's line.
pub(crate) fn parse_unverified(text: &str) -> Result<(Graph, Lines), TextError> {
    let (mut parser, mut cursor) = (Parser::new(), Cursor::default());
    for (index, line) in text.lines().enumerate() {
        cursor.restart(line);
        parser.read(&mut cursor, index + 1, Parser::line)?;
        if parser.section == Section::Done {
            for (number, mark, rule) in std::mem::take(&mut parser.deferred) {
                cursor.reset(mark);
                parser.read(&mut cursor, number, rule)?;
            }
        }
    }
    if parser.section != Section::Done {
        let problem = cursor.mark().error(format_args!("expected {}", parser.awaited()));
        return Err(TextError::new(text.lines().count().max(1), &problem));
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

/// A rule that reads the rest of a line.
type Rule<'a> = fn(&mut Parser<'a>, &mut Cursor<'a>) -> Parsed<()>;

/// Reads the top level, or one body.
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
    /// In a body, the region that it belongs to.
    region: Option<Box<OpenRegion<'a>>>,
    /// The number of regions around it.
    depth: usize,
    lines: Lines,
}

/// The left side of a node's line.
struct Target<'a> {
    label: Option<(Label, Mark<'a>)>,
    ty: Option<TensorType>,
    names: Option<NamedTensorMeta>,
    at_type: Mark<'a>,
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
    fn new() -> Self {
        let mut parser = Self::default();
        parser.graph.origins.insert(Origin::default());
        parser
    }

    /// What ends the present section.
    fn awaited(&self) -> &'static str {
        match self.section {
            Section::Header => "`graph(`",
            Section::Body if self.region.is_some() => "`yield`",
            Section::Body => "`return`",
            Section::Closing => "`}`",
            Section::Done => "the end of the text",
        }
    }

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
        // The end of a region goes back to the region's own line, to define its node.
        read.map_err(|error| TextError::new(self.scope.line, &error))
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
            Section::Body if self.region.is_some() && cursor.eat_word("yield") => {
                self.graph.outputs = self.yielded(cursor)?;
                Section::Closing
            }
            Section::Body if self.region.is_none() && cursor.eat_word("return") => {
                self.graph.outputs = self.scope.operands(cursor)?;
                Section::Closing
            }
            Section::Body => return self.body_line(cursor),
            Section::Closing if cursor.eat("}") => {
                if self.region.is_some() {
                    self.defer(cursor, cursor.mark(), Self::close_body);
                }
                Section::Done
            }
            _ => return cursor.expected(self.awaited()),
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
            Some("store" | "check") => {
                cursor.reset(start);
                return self.node(cursor, None);
            }
            Some("given") if self.region.is_some() => Self::given,
            _ if self.region.is_some() => {
                return Err(start.error("expected a node, a check, `given` or `yield`"));
            }
            Some("guard") => match self.scope.float_guard(cursor)? {
                Some(statement) => return self.add_statement(cursor, statement).map(drop),
                None => Self::guard,
            },
            Some("premise") => Self::premise,
            Some("warn") => Self::size_warning,
            _ => return Err(start.error("expected a node, a statement, a guard or `return`")),
        };
        self.defer(cursor, rest, rule);
        Ok(())
    }

    /// Leaves the line, from `start` on, until the graph or the body has ended.
    fn defer(&mut self, cursor: &mut Cursor<'a>, start: Mark<'a>, rule: Rule<'a>) {
        self.deferred.push((self.scope.line, start, rule));
        cursor.take_while(|_| true);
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
            let symbol = self.scope.new_integer(cursor, symbol.unwrap_or_default())?;
            (InputKind::Int(symbol), false)
        } else if cursor.eat_word("float") {
            (InputKind::Float, self.scope.float_inputs.insert(label, position).is_some())
        } else {
            return cursor.expected("`int` or `float`; the name of an array starts with `%`");
        };
        self.scope.inputs.push(Input { name: name.into(), kind });
        if is_taken { Err(start.error("this name is already taken")) } else { Ok(()) }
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
        let (ty, names) = has_type.then(|| value_type(cursor)).transpose()?.unzip();
        if label.is_some() {
            cursor.expect("=")?;
        }
        let target = Target { label, ty, names: names.flatten(), at_type };
        if let Some(kind) = regions::kind(cursor) {
            return self.open_region(cursor, kind, target);
        }
        let (op, operands) = self.scope.operation(cursor, target.ty.as_ref())?;
        let origin = self.node_origin(cursor)?;
        self.define(target, op, operands, origin).map(drop)
    }

    /// Reads the location that a node's line states, or else takes the last one in a comment.
    fn node_origin(&mut self, cursor: &mut Cursor<'a>) -> Parsed<OriginId> {
        if let Some(origin) = self.stated_origin(cursor)? {
            return Ok(origin);
        }
        if let Some(place) = commented_place(cursor.rest().trim_start_matches(['{', ' '])) {
            self.place = Origin { error_state: self.place.error_state, ..place };
        }
        Ok(self.origin_id(self.place.clone()))
    }

    fn define(
        &mut self,
        Target { label, ty, names, at_type }: Target<'a>,
        op: Op,
        operands: Vec<NodeId>,
        origin: OriginId,
    ) -> Parsed<NodeId> {
        let ty = ty.or_else(|| self.scope.infer(&op, &operands));
        let ty = at_type.blame(ty.ok_or("the type of this result must be stated"))?;
        let id = self.add_node(Node { op, operands: operands.into(), ty, origin }, at_type)?;
        self.scope.names.extend(names.map(|names| (id, names)));
        match label.map(|(label, at)| (self.scope.values.insert(label, Value::Node(id)), at)) {
            Some((Some(_), at)) => Err(at.error("this name is already taken")),
            _ => Ok(id),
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
            Op::Guard(_) => scope.after_checks = id.index() + 1,
            // A symbol that is new in the result of a host call or a region depends on the data.
            _ if !matches!(node.op, Op::Input(_)) && !node.op.is_write() => {
                for symbol in node.defined_symbols() {
                    let known = KnownFrom { statement: 0, node: id.index() + 1 };
                    scope.symbols.entry(symbol.clone()).or_insert(known);
                }
            }
            _ => {}
        }
        node.dims().iter().try_for_each(|dim| scope.check(dim, at)).map(|()| id)
    }

    fn finish(self) -> (Graph, Lines) {
        let Self { mut graph, mut scope, input_names, mut lines, .. } = self;
        for (position, names) in input_names {
            let id = scope.node_of(Value::Input(position));
            scope.names.insert(id, names);
        }
        // A gap in the numbers that nothing has filled holds a scalar that nothing uses.
        let unused = || leaf(Op::Constant(Literal::new(&[0])), scalar_type(DType::Bool));
        for (node, line) in scope.nodes.finish(|| (unused(), 1)) {
            graph.nodes.push(node);
            lines.nodes.push(line);
        }
        let unused = || (Statement::Constant(0.0), OriginId::default());
        graph.prologue = scope.prologue.finish(unused).collect();
        (graph.inputs, graph.names) = (scope.inputs, scope.names);
        if self.depth > 0 {
            return (graph, lines);
        }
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
