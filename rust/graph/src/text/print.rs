//! Printing a graph. The [parent module](super) gives the grammar.

use std::fmt::{self, Display, Formatter, Write};

use anyshape_types::{DType, NamedTensorMeta, SymInt, Symbol, TensorType, list};
use rustc_hash::{FxHashMap, FxHashSet};

use super::arguments::arguments_text;
use super::tokens::{element_text, elements_text, name_text, quoted, scalar_text};
use super::{FLAGS, index_variable};
use crate::layout::LayoutQuery;
use crate::{
    AxisIndex, ErrorState, FloatId, Graph, HostCall, InputKind, LayoutGuard, Node, NodeId, Number,
    Op, Order, OriginId, Returns, Statement, View,
};

/// The plain form shows the elements of a constant that has at most this many.
const SHOWN_ELEMENTS: usize = 32;

/// The attributes that may follow the name of an input, and so cannot be part of an unquoted one.
pub(super) const ATTRIBUTES: [&str; 3] = ["reshape", "real", "imag"];

/// Words that have a meaning of their own where the name of a float could stand.
const RESERVED: [&str; 7] = ["NaN", "at", "constant", "false", "inf", "not", "true"];

/// How much is said.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Form {
    /// For messages: no quotes, no dtypes of scalars, and no templates of host calls.
    Brief,
    Plain,
    Complete,
}

pub(super) struct Printer<'a> {
    pub graph: &'a Graph,
    pub form: Form,
    /// The name of each input as the parser needs it. The brief form has none.
    labels: Vec<String>,
}

impl Display for AxisIndex {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        // Brackets tell the user's own `i0` from the index variable.
        let looks_like_index = |symbol: &Symbol| symbol.name().and_then(index_variable).is_some();
        let start = match self.start.symbols().iter().any(looks_like_index) {
            true => format!("({})", self.start),
            false => self.start.to_string(),
        };
        let Some(axis) = self.axis else { return f.write_str(&start) };
        if self.start != SymInt::ZERO {
            write!(f, "{start} + ")?;
        }
        match self.step.as_const() {
            Some(1) => write!(f, "i{axis}"),
            Some(step) => write!(f, "{step}*i{axis}"),
            None => write!(f, "({})*i{axis}", self.step),
        }
    }
}

/// A view of sizes `dims`. An index map states them only if they are not `implied`.
fn view_text(view: &View, dims: &[SymInt], implied: &[SymInt]) -> String {
    match view {
        View::Index(map) if dims == implied => format!("[{}]", list(&map.0)),
        View::Index(map) => format!("[{} | {}]", list(&map.0), list(dims)),
        View::Reshape => format!(".reshape({})", list(dims)),
    }
}

/// A type with the names of its dimensions, as in `float32[N=x_0, 3]`.
pub(super) fn type_text(ty: &TensorType, names: Option<&NamedTensorMeta>) -> String {
    let text = ty.to_string();
    let Some(((names, dims), (dtype, rest))) = names.zip(ty.dims()).zip(text.split_once('['))
    else {
        return text;
    };
    let dims = names.names().iter().zip(dims).map(|(name, size)| match name.name() {
        Some(name) => format!("{name}={size}"),
        None => size.to_string(),
    });
    let options = rest.split_once(']').map_or("", |(_, options)| options);
    format!("{dtype}[{}]{options}", list(dims))
}

fn error_state_text(ErrorState { ignore, warn }: ErrorState) -> String {
    let mut modes = Vec::new();
    for (mut left, mode) in [(ignore, "ignore"), (warn, "warn")] {
        for (flag, bits) in FLAGS {
            if left & bits == bits {
                modes.push(format!("{flag}={mode}"));
                left &= !bits;
            }
        }
    }
    format!("errstate({})", list(modes))
}

/// A label for each input that nothing else in the text can be taken for.
fn input_labels(graph: &Graph) -> Vec<String> {
    let mut symbols = Vec::new();
    for input in &graph.inputs {
        match &input.kind {
            InputKind::Array(ty) => {
                symbols.extend(ty.dims().unwrap_or_default().iter().flat_map(SymInt::symbols));
            }
            InputKind::Int(symbol) => symbols.push(symbol.clone()),
            InputKind::Float => {}
        }
    }
    let mut taken: FxHashSet<&str> = symbols.iter().filter_map(Symbol::name).collect();
    taken.extend(graph.prologue.iter().filter_map(|(statement, _)| match statement {
        Statement::Truncate(_, symbol) => symbol.name(),
        _ => None,
    }));
    taken.extend(RESERVED);
    let mut seen = FxHashSet::default();
    let labels = graph.inputs.iter().enumerate().map(|(position, input)| {
        let first_word = input.name.split('.').next().unwrap_or_default();
        let label = match input.kind {
            InputKind::Float if taken.contains(first_word) => quoted(&input.name),
            _ => name_text(&input.name, &ATTRIBUTES),
        };
        if seen.insert(&input.name) { label } else { format!("{label}~{position}") }
    });
    labels.collect()
}

impl<'a> Printer<'a> {
    pub fn new(graph: &'a Graph, form: Form) -> Self {
        let labels = if form == Form::Brief { Vec::new() } else { input_labels(graph) };
        Self { graph, form, labels }
    }

    pub fn input(&self, position: usize) -> &str {
        self.labels.get(position).map_or(&self.graph.inputs[position].name, String::as_str)
    }

    fn scalar(&self, dtype: DType, bytes: &[u8]) -> String {
        if self.form == Form::Brief {
            element_text(dtype, bytes)
        } else {
            scalar_text(dtype, bytes)
        }
    }

    /// Whether a value has a line of its own. Any other is written out wherever it is used.
    pub fn has_line(&self, id: NodeId) -> bool {
        let node = &self.graph.nodes[id];
        let is_inline = match node.op {
            Op::Input(_) | Op::Number(_) => true,
            Op::Constant(_) => node.dims().is_empty(),
            _ => false,
        };
        !is_inline || self.form == Form::Complete
    }

    pub fn operand(&self, id: NodeId) -> String {
        let node = &self.graph.nodes[id];
        match &node.op {
            _ if self.has_line(id) => id.to_string(),
            Op::Input(position) => format!("%{}", self.input(*position)),
            Op::Constant(literal) => self.scalar(node.dtype(), &literal.to_bytes()),
            Op::Number(number) => self.number(number),
            _ => id.to_string(),
        }
    }

    fn number(&self, number: &Number) -> String {
        match number {
            Number::Int(value) => format!("({value})"),
            Number::Float(float) => self.float(*float),
        }
    }

    pub fn float(&self, float: FloatId) -> String {
        match &self.graph.prologue[float.index()].0 {
            _ if self.form == Form::Complete => float.to_string(),
            Statement::Input(position) => self.input(*position).into(),
            Statement::Constant(value) => self.scalar(DType::Float64, &value.to_ne_bytes()),
            Statement::FromInt(value) => format!("float({value})"),
            _ => float.to_string(),
        }
    }

    /// The line of a statement of the prologue, if it needs one.
    fn statement(&self, id: FloatId, statement: &Statement) -> Option<String> {
        let floats = |floats: &[FloatId]| list(floats.iter().map(|&float| self.float(float)));
        let known = |value: &f64| self.scalar(DType::Float64, &value.to_ne_bytes());
        Some(match statement {
            Statement::Apply(op, args) => format!("{id} = {op:?} {}", floats(&args[..op.arity()])),
            Statement::Truncate(float, symbol) => format!("{symbol} = int {}", self.float(*float)),
            Statement::Compare(a, comparison, b, outcome) => {
                let not = if *outcome { "" } else { "not " };
                format!("guard {not}{} {comparison} {}", self.float(*a), self.float(*b))
            }
            Statement::Pin(float, value) => {
                format!("guard {} is {}", self.float(*float), known(value))
            }
            Statement::Raises(op, args) => {
                format!("guard {op:?}({}) has no answer", floats(&args[..op.arity()]))
            }
            _ if self.form != Form::Complete => return None,
            Statement::Input(position) => format!("{id} = input {}", self.input(*position)),
            Statement::Constant(value) => format!("{id} = constant {}", known(value)),
            Statement::FromInt(value) => format!("{id} = float({value})"),
        })
    }

    pub fn layout_guard(&self, guard: &LayoutGuard) -> String {
        let query = match &guard.query {
            LayoutQuery::RowMajor => "C-contiguous".into(),
            LayoutQuery::ColumnMajor => "F-contiguous".into(),
            LayoutQuery::Reshapes(dims) => format!("reshaped to ({}) with no copy", list(dims)),
        };
        format!("{} is {}{query}", self.operand(guard.value), if guard.holds { "" } else { "not " })
    }

    /// What a node computes, as the right side of its line.
    pub fn operation(&self, node: &Node) -> String {
        let operands = list(node.operands.iter().map(|&id| self.operand(id)));
        let name = node.op.name();
        let text = match &node.op {
            Op::Input(position) => format!("{name} %{}", self.input(*position)),
            Op::Number(number) => format!("{name} {}", self.number(number)),
            Op::Constant(literal) => match self.form {
                Form::Brief => name.into(),
                Form::Plain if literal.size() > SHOWN_ELEMENTS * node.dtype().itemsize() => {
                    format!("{name} [...]")
                }
                _ => format!("{name} {}", elements_text(node.dtype(), &literal.to_bytes())),
            },
            Op::Cast(Order::K) | Op::Iota | Op::Map(_) | Op::Matmul => format!("{name} {operands}"),
            Op::Cast(order) | Op::Empty(order) => format!("{name}.{order:?} {operands}"),
            Op::Reduce(reduction, axes) => {
                format!("{name}.{} {operands} over ({})", reduction.name(), list(axes.iter()))
            }
            Op::Scan(reduction, axis) => {
                format!("{name}.{} {operands} along {axis}", reduction.name())
            }
            Op::Correlate(start) => format!("{name} {operands} from {start}"),
            Op::Scatter(scatter) => {
                let combine = scatter.combine.map_or("assign", |combine| combine.name());
                let (base, rest) = (self.operand(node.operands[0]), &node.operands[1..]);
                let steps = scatter.path.iter().map(|(view, dims)| view_text(view, dims, &[]));
                let (path, axes) = (steps.collect::<String>(), list(scatter.axes.iter()));
                let rest = list(rest.iter().map(|&id| self.operand(id)));
                format!("{name}.{combine} {base}{path} along ({axes}) with {rest}")
            }
            Op::Gather(axes) => format!("{name} {operands} along ({})", list(axes.iter())),
            Op::Roll(shifts) => {
                let each = shifts.iter().map(|(axis, shift)| format!("{shift} along {axis}"));
                format!("{name} {operands} by {}", list(each))
            }
            Op::View(view) => format!("{operands}{}", view_text(view, node.dims(), node.dims())),
            Op::Update(path) => {
                let (base, value) = (node.operands[0], node.operands[1]);
                let steps = path.iter().enumerate().map(|(position, (view, dims))| {
                    let implied = match self.form {
                        Form::Brief => dims,
                        _ if position + 1 == path.len() => self.stated_dims(value),
                        _ => &[],
                    };
                    view_text(view, dims, implied)
                });
                let path: String = steps.collect();
                format!("{name} {}{path} with {}", self.operand(base), self.operand(value))
            }
            Op::Store(input) => format!("{name} {operands} in %{}", self.input(*input)),
            Op::Call(call) if self.form == Form::Brief => {
                format!("{name} {}({operands})", call.short_name())
            }
            Op::Call(call) => format!("{name} {}", self.call(call, &node.operands)),
            Op::Result(position) => format!("{name} {position} of {operands}"),
            Op::Complex => format!("{name} {operands}"),
            Op::Item(symbol) => format!("{name} {operands} as {symbol}"),
            Op::Math(op) => format!("{name}.{op:?} {operands}"),
            Op::Snapshot(call) if self.form == Form::Complete => {
                format!("{name} call {}", self.call(call, &node.operands))
            }
            Op::Snapshot(_) => format!("{name} {operands}"),
            Op::Guard(test) => self.check(test, &node.operands),
            Op::For(_) | Op::While(_) | Op::If(_) => self.region(node),
        };
        text.trim_end().into()
    }

    /// The sizes that the text gives a value. An input's node may have simpler ones.
    pub fn stated_dims(&self, id: NodeId) -> &[SymInt] {
        let node = &self.graph.nodes[id];
        if let Op::Input(position) = node.op
            && let InputKind::Array(ty) = &self.graph.inputs[position].kind
            && !self.has_line(id)
        {
            return ty.dims().unwrap_or_default();
        }
        node.dims()
    }

    fn call(&self, call: &HostCall, operands: &[NodeId]) -> String {
        let arguments = arguments_text(call, &|position| self.operand(operands[position]));
        let returns = match call.returns {
            Returns::Nothing => format!(" writing {}", self.operand(operands[0])),
            Returns::Value => String::new(),
            Returns::Items(count) => format!("[:{count}]"),
        };
        let via = call.substitute.as_ref().map(|name| format!(" via {}", name_text(name, &[])));
        format!(
            "{}({arguments}){returns}{}{}",
            name_text(&call.function, &[]),
            via.unwrap_or_default(),
            if call.is_effect { " effect" } else { "" }
        )
    }

    /// The end of a line that has this origin.
    fn at(&self, origin: OriginId) -> String {
        let is_stated = self.form == Form::Complete && origin != OriginId::default();
        if is_stated { format!(" at {origin}") } else { String::new() }
    }

    fn header(&self) -> String {
        let Graph { inputs, nodes, names, .. } = self.graph;
        let names = names.iter().filter_map(|(&id, names)| match nodes[id].op {
            Op::Input(position) if !self.has_line(id) => Some((position, names)),
            _ => None,
        });
        let names: FxHashMap<_, _> = names.collect();
        list(inputs.iter().zip(&self.labels).enumerate().map(|(position, (input, label))| {
            match &input.kind {
                InputKind::Array(ty) => {
                    format!("%{label}: {}", type_text(ty, names.get(&position).copied()))
                }
                InputKind::Int(symbol) if symbol.to_string() == *label => format!("{label}: int"),
                InputKind::Int(symbol) => format!("{label}: int as {symbol}"),
                InputKind::Float => format!("{label}: float"),
            }
        }))
    }

    fn write_origins(&self, f: &mut dyn Write) -> fmt::Result {
        for (index, origin) in self.graph.origins.iter().enumerate().skip(1) {
            let (id, modes) = (OriginId::new(index), error_state_text(origin.error_state));
            let (file, function) = (quoted(&origin.file), quoted(&origin.function));
            let step = origin.step.as_ref().map_or(String::new(), |s| format!(" as {}", quoted(s)));
            writeln!(f, "  {id} = {file}:{} in {function} {modes}{step}", origin.line)?;
        }
        Ok(())
    }

    fn write_guards(&self, f: &mut dyn Write, word: &str) -> fmt::Result {
        let graph = self.graph;
        for condition in graph.constraints.conditions() {
            writeln!(f, "  {word} {condition}")?;
        }
        for (condition, origin) in graph.premises.iter().filter(|_| self.form == Form::Complete) {
            writeln!(f, "  premise {condition}{}", self.at(*origin))?;
        }
        for (index, (statement, origin)) in graph.prologue.iter().enumerate() {
            if let Some(text) = self.statement(FloatId::new(index), statement) {
                writeln!(f, "  {text}{}", self.at(*origin))?;
            }
        }
        for guard in &graph.layout_guards {
            writeln!(f, "  guard {}", self.layout_guard(guard))?;
        }
        for size_warning in &graph.size_warnings {
            let (message, at) = (quoted(&size_warning.message), self.at(size_warning.origin));
            writeln!(f, "  warn {message} if {}{at}", size_warning.condition)?;
        }
        Ok(())
    }

    /// All the lines between the header and the outputs. `word` starts that of a constraint.
    pub fn write_lines(&self, f: &mut dyn Write, word: &str) -> fmt::Result {
        if self.form == Form::Complete {
            self.write_origins(f)?;
        }
        self.write_guards(f, word)?;
        self.write_nodes(f)
    }

    fn write_nodes(&self, f: &mut dyn Write) -> fmt::Result {
        let (graph, is_complete) = (self.graph, self.form == Form::Complete);
        let operands = graph.nodes.iter().flat_map(|(_, node)| &node.operands);
        let guarded = graph.layout_guards.iter().map(|guard| &guard.value);
        let used: FxHashSet<_> = operands.chain(&graph.outputs).chain(guarded).collect();
        let (mut last_place, mut error_state) = (String::new(), ErrorState::default());
        for (id, node) in graph.nodes.iter().filter(|&(id, _)| self.has_line(id)) {
            let origin = graph.origin(id);
            if !is_complete && origin.error_state != error_state {
                error_state = origin.error_state;
                writeln!(f, "  {}", error_state_text(error_state))?;
            }
            f.write_str("  ")?;
            match node.op {
                Op::Store(_) | Op::Guard(_) if !is_complete && !used.contains(&id) => {}
                Op::Snapshot(_) if !is_complete => write!(f, "{id} = ")?,
                _ => write!(f, "{id}: {} = ", type_text(&node.ty, graph.names.get(&id)))?,
            }
            let brace = if node.op.bodies().is_empty() { "" } else { " {" };
            write!(f, "{}{}{brace}", self.operation(node), self.at(node.origin))?;
            if !is_complete {
                let place = origin.to_string().replace(char::is_control, " ");
                if origin.line > 0 && place != last_place {
                    write!(f, "  # {place}")?;
                    last_place = place;
                }
            }
            writeln!(f)?;
            self.write_bodies(f, node)?;
        }
        Ok(())
    }
}

/// The plain form, or with `{:#}` the complete one.
impl Display for Graph {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let printer = Printer::new(self, if f.alternate() { Form::Complete } else { Form::Plain });
        writeln!(f, "graph({}) {{", printer.header())?;
        printer.write_lines(f, "guard")?;
        let outputs = list(self.outputs.iter().map(|&id| printer.operand(id)));
        write!(f, "  {}\n}}", format!("return {outputs}").trim_end())
    }
}
