//! Printing loops, branches and side exits. The [parent module](super) gives the grammar.
//!
//! The verifier's errors show the graph, so one whose bodies do not fit their regions prints too.

use std::fmt::{self, Write};
use std::ops::Range;

use anyshape_types::{DType, TensorType, list};

use super::print::{Form, Printer};
use crate::region::Test;
use crate::{Body, InputKind, Node, NodeId, Op};

/// Indents each line that is written through it.
struct Indented<'a> {
    inner: &'a mut dyn Write,
    is_at_start: bool,
}

impl Write for Indented<'_> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        for line in text.split_inclusive('\n') {
            if std::mem::replace(&mut self.is_at_start, line.ends_with('\n')) {
                self.inner.write_str("  ")?;
            }
            self.inner.write_str(line)?;
        }
        Ok(())
    }
}

impl Printer<'_> {
    pub fn check(&self, test: &Test, operands: &[NodeId]) -> String {
        let operand = |position| operands.get(position).map_or("?".into(), |&id| self.operand(id));
        let test = match test {
            Test::True => operand(1),
            Test::Holds(condition) => condition.to_string(),
            Test::Fits(size) => format!("fits({size})"),
        };
        format!("check {test} or exit {}", operand(0))
    }

    /// A region, up to the brace of its first body.
    pub fn region(&self, node: &Node) -> String {
        let first = node.operands.first().map_or("?".into(), |&id| self.operand(id));
        let head = match &node.op {
            Op::For(body) => {
                format!("for {} < {first}", body.inputs.first().map_or("?", |index| &index.name))
            }
            Op::If(_) => format!("if {first}"),
            _ => "while".into(),
        };
        if self.form == Form::Brief { head } else { head + &self.bindings(node, 0) }
    }

    /// The inputs of the body at `position`, each beside its operand.
    fn bindings(&self, node: &Node, position: usize) -> String {
        let Some((body, first)) = node.op.bound_bodies().nth(position) else {
            return String::new();
        };
        let inner = Printer::new(body, self.form);
        let clause = |word: &str, inputs: Range<usize>| {
            let each = inputs.take_while(|&input| input < body.inputs.len()).filter_map(|input| {
                Some(self.binding(&inner, input, *node.operands.get(first + input)?))
            });
            let each = list(each);
            if each.is_empty() { each } else { format!(" {word}({each})") }
        };
        let carried = node.op.carried();
        clause("carry", carried.clone()) + &clause("with", carried.end..body.inputs.len())
    }

    fn binding(&self, inner: &Printer<'_>, input: usize, operand: NodeId) -> String {
        let value = self.operand(operand);
        match &inner.graph.inputs[input].kind {
            InputKind::Int(symbol) if value == format!("({symbol})") => symbol.to_string(),
            InputKind::Int(symbol) => format!("{symbol} = {value}"),
            InputKind::Float => format!("{}: float = {value}", inner.input(input)),
            InputKind::Array(ty) => {
                let name = format!("%{}", inner.input(input));
                let dims = self.stated_dims(operand).iter().cloned();
                let outer = TensorType::array(self.graph.nodes[operand].dtype(), dims);
                // Types that differ only in the names of their symbols are equal.
                let is_same = name == value && outer == *ty && outer.dims() == ty.dims();
                if is_same { name } else { format!("{name}: {ty} = {value}") }
            }
        }
    }

    /// The lines that follow a region's own.
    pub fn write_bodies(&self, f: &mut dyn Write, node: &Node) -> fmt::Result {
        let bodies = node.op.bodies();
        for (position, body) in bodies.iter().enumerate() {
            if position > 0 {
                writeln!(f, "  }} else{} {{", self.bindings(node, position))?;
            }
            self.write_body(&mut Indented { inner: f, is_at_start: true }, &node.op, body)?;
        }
        if bodies.is_empty() { Ok(()) } else { writeln!(f, "  }}") }
    }

    fn write_body(&self, f: &mut dyn Write, op: &Op, body: &Body) -> fmt::Result {
        let inner = Printer::new(body, self.form);
        inner.write_lines(f, "given")?;
        let (go_on, values) = match body.outputs.split_first() {
            Some((&go_on, carried)) if !matches!(op, Op::If(_)) => (Some(go_on), carried),
            _ => (None, &body.outputs[..]),
        };
        let values = format!("yield {}", list(values.iter().map(|&id| inner.operand(id))));
        let is_always = |&id: &NodeId| {
            body.nodes[id].dtype() == DType::Bool && inner.operand(id) == true.to_string()
        };
        let go_on = go_on.filter(|id| !is_always(id));
        let go_on = go_on.map_or(String::new(), |id| format!(" while {}", inner.operand(id)));
        writeln!(f, "  {}{go_on}", values.trim_end())
    }
}
