//! Parts of a graph in the user's terms, for messages, `explain()` and drawings. They do not parse.

use std::fmt::{self, Display, Formatter};

use anyshape_types::list;

use super::print::{Form, Printer, type_text};
use crate::{FloatId, Graph, Input, InputKind, Node, NodeId, Op, Origin, Statement};

impl Display for Origin {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        if self.file.is_empty() {
            return f.write_str("an unknown line");
        }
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

impl Graph {
    fn brief(&self) -> Printer<'_> {
        Printer::new(self, Form::Brief)
    }

    /// Whether a value has a line of its own, unlike an input or a scalar.
    pub fn is_named(&self, id: NodeId) -> bool {
        self.brief().has_line(id)
    }

    /// How a value is written where it is an operand.
    pub fn operand_text(&self, id: NodeId) -> String {
        self.brief().operand(id)
    }

    /// What a node computes. A host call has its short name, and only the node's operands.
    pub fn node_text(&self, node: &Node) -> String {
        self.brief().operation(node)
    }

    /// What the layout guard at `position` demands of a call.
    pub fn layout_guard_text(&self, position: usize) -> String {
        self.brief().layout_guard(&self.layout_guards[position])
    }

    /// Each input with its type.
    pub fn input_texts(&self) -> Vec<String> {
        let mut texts: Vec<_> = self.inputs.iter().map(Input::to_string).collect();
        for (&id, names) in &self.names {
            if let Node { op: Op::Input(position), ty, .. } = &self.nodes[id] {
                let name = &self.inputs[*position].name;
                texts[*position] = format!("{name}: {}", type_text(ty, Some(names)));
            }
        }
        texts
    }

    /// A float as a user might know it: by its last few steps, and not by its number.
    fn formula_text(&self, float: FloatId, depth: usize) -> String {
        match &self.prologue[float.index()].0 {
            Statement::Apply(..) if depth == 0 => "...".into(),
            Statement::Apply(op, operands) => {
                let operands = operands[..op.arity()].iter();
                format!("{op:?}({})", list(operands.map(|&x| self.formula_text(x, depth - 1))))
            }
            _ => self.brief().float(float),
        }
    }

    /// What a statement of the prologue demands of a call, if anything.
    pub fn statement_guard_text(&self, id: FloatId) -> Option<String> {
        let text = |float: &FloatId| self.formula_text(*float, 2);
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
                let not = if *outcome { "" } else { "not " };
                format!("{not}{} {comparison} {}", text(a), text(b))
            }
            Statement::Pin(float, value) => format!("{} == {value:?}", text(float)),
        })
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
}
