//! The top level: taking a call's arguments, and giving its results.

use anyshape_graph::{InputKind, Number, Op};
use anyshape_native::Kind;
use anyshape_types::{DType, Symbol};

use super::value::{Array, Value, flatten};
use super::{Body, Result};
use crate::CompileError;
use crate::control::step::{LONGEST_AXIS, Step, Stop, WHOLE, WRITABLE};
use crate::formula::Symbols;

impl Body<'_> {
    pub(super) fn top_level(&mut self, symbols: &Symbols, fixed: &[(usize, i64)]) -> Result<()> {
        let inputs = self.enter(symbols, fixed)?;
        let step = self.add_step(Step::Arena);
        self.shared.arena = self.b().pure_step(step, Vec::new(), &[Kind::Int]).pop();
        self.nodes(&inputs)?;
        let outputs = &self.graph.outputs;
        let values = outputs.iter().map(|&output| self.value(output));
        let values: Vec<_> = values.collect::<Result<_>>()?;
        values.iter().for_each(|value| self.shared.classes.show(value));
        let repeated = |at: usize| outputs[..at].iter().position(|&earlier| earlier == outputs[at]);
        // With no region, which results are one object is known while tracing, as in a flat graph.
        let gives_views = self.graph.nodes.iter().all(|(_, node)| node.op.bodies().is_empty());
        let outputs = values.iter().enumerate().map(|(at, x)| (x.shape(), repeated(at))).collect();
        let step = self.add_step(Step::Return { outputs, gives_views });
        self.b().step(step, flatten(&values), &[]);
        Ok(())
    }

    /// The value of each input that is an array.
    fn enter(&mut self, symbols: &Symbols, fixed: &[(usize, i64)]) -> Result<Vec<Option<Value>>> {
        let graph = self.graph;
        let type_of = |kind: &InputKind| match kind {
            InputKind::Array(ty) => ty.scalar_type().zip(ty.dims().map(<[_]>::len)),
            _ => None,
        };
        let types: Vec<Option<(DType, usize)>> =
            graph.inputs.iter().map(|x| type_of(&x.kind)).collect();
        let mut kinds = vec![Kind::Int; symbols.len()];
        kinds.extend(graph.prologue.iter().map(|_| Kind::F64));
        kinds.extend(types.iter().flatten().flat_map(|&(_, rank)| Array::kinds(rank)));
        let step = self.add_step(Step::Enter);
        let mut given = self.b().step(step, Vec::new(), &kinds).into_iter();
        self.shared.given = given.by_ref().take(symbols.len()).collect();
        for &(number, value) in fixed {
            self.shared.given[number] = self.b().integer(value);
        }
        self.scope.symbols = symbols.iter().cloned().zip(self.shared.given.clone()).collect();
        self.shared.floats = given.by_ref().take(graph.prologue.len()).collect();

        let declared = graph.inputs.iter().filter_map(|input| match &input.kind {
            InputKind::Array(ty) => ty.dims(),
            _ => None,
        });
        for symbol in declared.clone().flatten().filter_map(|dim| dim.as_symbol()) {
            let register = self.scope.symbols[symbol];
            if self.b().value(register).is_none() {
                self.b().promise(register, (0, LONGEST_AXIS as i64));
            }
        }
        // The spec has checked the constraints, and each array against its declared sizes.
        for condition in graph.constraints.conditions() {
            self.take_for_granted(&condition)?;
        }
        let (too_big, written) = (self.exit(None, Stop::TooBig), graph.written_inputs());
        let (mut declared, mut inputs) = (declared, Vec::new());
        for (position, ty) in types.into_iter().enumerate() {
            let Some(ty) = ty else {
                inputs.push(None);
                continue;
            };
            let class = self.shared.classes.add();
            let mut array = self.given_array(ty, class, &mut given);
            array.owner = self.b().constant(Kind::Owner, position as u64);
            if written.contains(&position) {
                array.flags = self.b().integer((WHOLE | WRITABLE) as i64);
            }
            let dims = declared.next().ok_or(CompileError::Untyped)?;
            inputs.push(Some(self.declare(array.into(), dims, too_big)?));
        }
        let is_given = |symbol: &Symbol| symbols.number(symbol).is_some();
        for (_, node) in graph.nodes.iter() {
            if let Op::Number(Number::Int(value)) = &node.op
                && value.symbols().iter().all(is_given)
            {
                self.size(value, Some(too_big))?;
            }
        }
        Ok(inputs)
    }
}
