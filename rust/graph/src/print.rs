//! The text form of a graph. It is for people, and may change.

use std::fmt::{self, Display, Formatter};

use anyshape_types::{DType, SymInt, list};

use crate::layout::Fact;
use crate::{
    AxisIndex, FloatId, Graph, Input, InputKind, Literal, Node, NodeId, Number, Op, Order, Origin,
    Statement, View,
};

impl Display for Origin {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let file = self.file.rsplit(['/', '\\']).next().unwrap_or_default();
        write!(f, "{file}:{} in {}", self.line, self.function)
    }
}

impl Display for Input {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match &self.kind {
            InputKind::Array(ty) => write!(f, "{}: {ty}", self.name),
            InputKind::Int(_) => write!(f, "{}: int", self.name),
            InputKind::Float => write!(f, "{}: float", self.name),
        }
    }
}

impl Display for AxisIndex {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Some(axis) = self.axis else { return self.start.fmt(f) };
        if self.start != SymInt::ZERO {
            write!(f, "{} + ", self.start)?;
        }
        match self.step.as_const() {
            Some(1) => write!(f, "i{axis}"),
            Some(step) => write!(f, "{step}*i{axis}"),
            None => write!(f, "({})*i{axis}", self.step),
        }
    }
}

fn view_text(view: &View, dims: &[SymInt]) -> String {
    match view {
        View::Index(map) => format!("[{}]", list(&map.0)),
        View::Reshape => format!(".reshape({})", list(dims)),
    }
}

/// The value of a constant of rank 0, for the dtypes that Rust can print.
fn scalar_text(literal: &Literal, dtype: DType) -> Option<String> {
    let bytes = literal.to_bytes();
    macro_rules! shown {
        ($($dtype:ident $rust:ty),*) => {
            match dtype {
                $(DType::$dtype => format!("{:?}", <$rust>::from_ne_bytes(bytes.try_into().ok()?)),)*
                DType::Bool => (bytes != [0]).to_string(),
                _ => return None,
            }
        };
    }
    Some(shown!(Int8 i8, Int16 i16, Int32 i32, Int64 i64, UInt8 u8, UInt16 u16, UInt32 u32,
        UInt64 u64, Float32 f32, Float64 f64))
}

impl Graph {
    /// How a node is written where it is an operand. `None` for one that needs a line of its own.
    fn inline_text(&self, node: &Node) -> Option<String> {
        match &node.op {
            Op::Input(position) => Some(format!("%{}", self.inputs[*position].name)),
            Op::Constant(literal) if node.dims().is_empty() => scalar_text(literal, node.dtype()),
            Op::Number(Number::Int(value)) => Some(format!("({value})")),
            Op::Number(Number::Float(float)) => Some(self.float_text(*float)),
            _ => None,
        }
    }

    /// Whether a value has a line of its own, unlike an input or a number.
    pub fn is_named(&self, id: NodeId) -> bool {
        self.inline_text(&self.nodes[id]).is_none()
    }

    /// The type of a value with the names of its dimensions, as in `float32[N=x_0, 3]`.
    fn type_text(&self, id: NodeId) -> String {
        let node = &self.nodes[id];
        let Some(names) = self.names.get(&id) else { return node.ty.to_string() };
        let dims = names.names().iter().zip(node.dims()).map(|(name, size)| match name.name() {
            Some(name) => format!("{name}={size}"),
            None => size.to_string(),
        });
        format!("{}[{}]", node.dtype(), list(dims))
    }

    /// Each input with its type.
    pub fn input_texts(&self) -> Vec<String> {
        let mut texts: Vec<_> = self.inputs.iter().map(Input::to_string).collect();
        for &id in self.names.keys() {
            if let Op::Input(position) = self.nodes[id].op {
                texts[position] = format!("{}: {}", self.inputs[position].name, self.type_text(id));
            }
        }
        texts
    }

    /// How a value is written where it is an operand.
    pub fn operand_text(&self, id: NodeId) -> String {
        self.inline_text(&self.nodes[id]).unwrap_or_else(|| id.to_string())
    }

    fn float_text(&self, float: FloatId) -> String {
        match &self.prologue[float.index()].0 {
            Statement::Input(position) => self.inputs[*position].name.to_string(),
            Statement::Constant(value) => format!("{value:?}"),
            Statement::FromInt(value) => format!("float({value})"),
            _ => float.to_string(),
        }
    }

    /// A float as a user might know it: by its last few steps, and not by its number.
    fn formula_text(&self, float: FloatId, depth: usize) -> String {
        match &self.prologue[float.index()].0 {
            Statement::Apply(..) if depth == 0 => "...".into(),
            Statement::Apply(op, operands) => {
                let operands = operands[..op.arity()].iter();
                format!("{op:?}({})", list(operands.map(|&x| self.formula_text(x, depth - 1))))
            }
            _ => self.float_text(float),
        }
    }

    /// The line of a statement of the prologue, if it needs one.
    fn statement_text(&self, id: FloatId) -> Option<String> {
        let text = |float: &FloatId| self.float_text(*float);
        Some(match &self.prologue[id.index()].0 {
            Statement::Input(_) | Statement::Constant(_) | Statement::FromInt(_) => return None,
            Statement::Apply(op, operands) => {
                format!("{id} = {op:?} {}", list(operands[..op.arity()].iter().map(text)))
            }
            Statement::Truncate(float, symbol) => format!("{symbol} = int {}", text(float)),
            _ => format!("guard {}", self.demand_text(id, text)?),
        })
    }

    /// What a statement of the prologue demands of a call, if anything.
    pub fn statement_guard_text(&self, id: FloatId) -> Option<String> {
        self.demand_text(id, |&float| self.formula_text(float, 2))
    }

    fn demand_text(&self, id: FloatId, text: impl Fn(&FloatId) -> String + Copy) -> Option<String> {
        let applied = |op: &crate::FloatOp, operands: &[FloatId; 2]| {
            format!("{op:?}({})", list(operands[..op.arity()].iter().map(text)))
        };
        Some(match &self.prologue[id.index()].0 {
            Statement::Input(_) | Statement::Constant(_) => return None,
            Statement::FromInt(value) => format!("{value} is a float exactly"),
            Statement::Apply(op, operands) => format!("{} has an answer", applied(op, operands)),
            Statement::Raises(op, operands) => format!("{} has no answer", applied(op, operands)),
            Statement::Truncate(float, _) => format!("int({}) has 64 bits", text(float)),
            Statement::Compare(a, comparison, b, outcome) => {
                format!(
                    "{}{} {comparison} {}",
                    if *outcome { "" } else { "not " },
                    text(a),
                    text(b)
                )
            }
            Statement::Pin(float, value) => format!("{} == {value:?}", text(float)),
        })
    }

    /// What the layout guard at `position` demands of a call.
    pub fn layout_guard_text(&self, position: usize) -> String {
        let guard = &self.layout_guards[position];
        let fact = match &guard.fact {
            Fact::RowMajor => "C-contiguous".into(),
            Fact::ColumnMajor => "F-contiguous".into(),
            Fact::Reshapes(dims) => format!("reshaped to ({}) with no copy", list(dims)),
        };
        format!(
            "{} is {}{fact}",
            self.operand_text(guard.value),
            if guard.holds { "" } else { "not " }
        )
    }

    /// Everything that the graph demands of a call, beyond the types of its inputs.
    pub fn guard_texts(&self) -> Vec<String> {
        let sizes = self.constraints.conditions().map(|condition| condition.to_string());
        let branches = self.prologue.iter().enumerate().filter(|(_, (statement, _))| {
            matches!(statement, Statement::Compare(..) | Statement::Pin(..) | Statement::Raises(..))
        });
        let floats =
            branches.filter_map(|(index, _)| self.statement_guard_text(FloatId::new(index)));
        let layouts =
            (0..self.layout_guards.len()).map(|position| self.layout_guard_text(position));
        sizes.chain(floats).chain(layouts).collect()
    }

    /// What a node computes, as the right side of its line.
    pub fn node_text(&self, node: &Node) -> String {
        let operand = |position: usize| self.operand_text(node.operands[position]);
        let operands = list(node.operands.iter().map(|&id| self.operand_text(id)));
        let name = node.op.name();
        let text = match &node.op {
            Op::Cast(Order::K) => format!("{name} {operands}"),
            Op::Cast(order) | Op::Empty(order) => format!("{name}.{order:?} {operands}"),
            Op::Reduce(reduction, axes) => {
                format!("{name}.{} {operands} over ({})", reduction.name(), list(axes.iter()))
            }
            Op::Gather(axes) => {
                format!("{name} {operands} along ({})", list(axes.iter()))
            }
            Op::Roll(shifts) => {
                let each = shifts.iter().map(|(axis, shift)| format!("{shift} along {axis}"));
                format!("{name} {operands} by {}", list(each))
            }
            Op::View(view) => format!("{operands}{}", view_text(view, node.dims())),
            Op::Update(path) => {
                let path: String = path.iter().map(|(view, dims)| view_text(view, dims)).collect();
                format!("{name} {}{path} with {}", operand(0), operand(1))
            }
            Op::Store(input) => format!("{name} {operands} in %{}", self.inputs[*input].name),
            Op::Call(call) => format!("{name} {}({operands})", call.name),
            Op::Result(position) => format!("{name} {position} of {operands}"),
            _ => format!("{name} {operands}"),
        };
        text.trim_end().into()
    }
}

impl Display for Graph {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let sigil =
            |input: &Input| if matches!(input.kind, InputKind::Array(_)) { "%" } else { "" };
        let inputs = self.inputs.iter().zip(self.input_texts());
        writeln!(f, "graph({}) {{", list(inputs.map(|(i, text)| format!("{}{text}", sigil(i)))))?;
        for condition in self.constraints.conditions() {
            writeln!(f, "  guard {condition}")?;
        }
        for text in (0..self.prologue.len()).filter_map(|i| self.statement_text(FloatId::new(i))) {
            writeln!(f, "  {text}")?;
        }
        for position in 0..self.layout_guards.len() {
            writeln!(f, "  guard {}", self.layout_guard_text(position))?;
        }
        let mut last_origin = &Origin::default();
        for (id, node) in self.nodes.iter().filter(|&(id, _)| self.is_named(id)) {
            match node.op {
                Op::Store(_) => write!(f, "  {}", self.node_text(node))?,
                _ => write!(f, "  {id}: {} = {}", self.type_text(id), self.node_text(node))?,
            }
            if std::mem::replace(&mut last_origin, self.origin(id)) != last_origin
                && last_origin.line > 0
            {
                write!(f, "  # {last_origin}")?;
            }
            writeln!(f)?;
        }
        let outputs = list(self.outputs.iter().map(|&id| self.operand_text(id)));
        write!(f, "  {}\n}}", format!("return {outputs}").trim_end())
    }
}
