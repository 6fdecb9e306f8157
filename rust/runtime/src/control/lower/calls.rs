//! Host calls, and the snapshots that side exits make.

use std::sync::Arc;

use anyshape_graph::call::{Argument, Form};
use anyshape_graph::{HostCall, NodeId, Op};
use anyshape_native::ExitBlock;
use anyshape_types::DType;

use super::value::{Scalar, Value, flatten};
use super::{Body, Result, invalid};
use crate::control::small::MatrixFunction;
use crate::control::step::Step;

impl Body<'_> {
    /// The operands of `call`. One that it takes as a number is read first.
    fn operands(&mut self, id: NodeId, call: &HostCall) -> Result<Vec<Value>> {
        let forms = call.operands();
        let is_number = |at| forms.iter().any(|x| x.position == at && x.form != Form::Array);
        let operands = self.graph.nodes[id].operands.iter().enumerate();
        let value = |(at, &operand)| match is_number(at) {
            true => self.scalar(operand).map(Value::from),
            false => self.value(operand),
        };
        operands.map(value).collect()
    }

    /// The results of a host call, which may not need the host.
    pub(super) fn call(&mut self, id: NodeId, call: &Arc<HostCall>) -> Result<Vec<Value>> {
        match self.python_math(id, call)? {
            Some(result) => Ok(vec![result.into()]),
            None => self.call_host(id, call),
        }
    }

    pub(super) fn call_host(&mut self, id: NodeId, call: &Arc<HostCall>) -> Result<Vec<Value>> {
        let operands = self.operands(id, call)?;
        if let Some(drawn) = self.draw((id, call), &operands) {
            return Ok(vec![drawn.into()]);
        }
        if let (
            "anyshape.append_number",
            [Argument::Fetched(list), Argument::Operand(given)],
            [Value::Scalar(number)],
        ) = (call.callee(), &call.arguments[..], &operands[..])
            && given.part.is_none()
            && given.form != Form::Array
        {
            let step =
                self.add_step(Step::Append { list: *list, dtype: number.dtype, form: given.form });
            self.note("append to a list", id);
            self.b().step(step, number.parts.to_vec(), &[]);
            return Ok(vec![Scalar::new(DType::Bool, self.b().integer(1)).into()]);
        }
        let function = MatrixFunction::of(self.graph, &self.graph.nodes[id], self.toolkit);
        let function = function.filter(|_| self.scope.is_in_loop);
        if function.is_none() {
            operands.iter().for_each(|operand| self.shared.classes.show(operand));
        }
        let results = self.graph.nodes.iter().skip(id.index()).take(call.returns.count());
        let types: Vec<_> = results.map(|(_, node)| (node.dtype(), node.dims().len())).collect();
        let shapes = operands.iter().map(Value::shape).collect();
        let class = self.shared.classes.add();
        let (step, verb) = match function {
            Some(function) => (Step::Matrix(function, call.clone(), shapes, class), "the loop of"),
            None => (Step::Call(call.clone(), shapes, types.clone()), "call"),
        };
        let step = self.add_step(step);
        self.note(&format!("{verb} {}", call.function), id);
        let results = self.new_arrays(step, flatten(&operands), &types, class);
        Ok(results.into_iter().map(Value::from).collect())
    }

    /// The block that makes the host call of the snapshot `id`.
    pub(super) fn snapshot(&mut self, id: NodeId) -> Result<ExitBlock> {
        if let Some(&block) = self.snapshots.get(&id) {
            return Ok(block);
        }
        let Op::Snapshot(call) = &self.graph.nodes[id].op else {
            return Err(invalid(id, "it is no snapshot"));
        };
        self.b().open_exit();
        let operands = self.operands(id, call)?;
        let shapes = operands.iter().map(Value::shape).collect();
        let step = self.add_step(Step::Call(call.clone(), shapes, Vec::new()));
        self.b().step(step, flatten(&operands), &[]);
        let block = self.b().close_exit();
        self.snapshots.insert(id, block);
        Ok(block)
    }
}
