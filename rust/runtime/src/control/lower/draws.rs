//! Draws of single numbers inside loops, as direct calls. The host call remains as their fallback.

use std::sync::Arc;

use anyshape_graph::{HostCall, NodeId};
use anyshape_native::{Kind, Real, Reg};
use anyshape_types::{DType, DTypeKind};

use super::Body;
use super::value::{Scalar, Value, flatten};
use crate::Parameter;
use crate::control::kernel::cell;
use crate::control::step::Step;

impl Body<'_> {
    /// The result of the host call `id`, if it is such a draw.
    pub(super) fn draw(
        &mut self,
        (id, call): (NodeId, &Arc<HostCall>),
        operands: &[Value],
    ) -> Option<Scalar> {
        let (draw, node) = (self.toolkit.draw_of(call)?, &self.graph.nodes[id]);
        if !self.scope.is_in_loop || node.dtype() != draw.dtype || !node.dims().is_empty() {
            return None;
        }
        let [a, b, c] = draw.parameters.map(|parameter| self.parameter(parameter, operands));
        let parameters = [a?, b?, c?];
        let step = self.add_step(Step::Generator(draw.generator));
        let mut inputs = self.b().pure_step(step, Vec::new(), &[Kind::Int]);
        inputs.extend(parameters.into_iter().chain(flatten(operands)));
        let shapes = operands.iter().map(Value::shape).collect();
        let step = self.add_step(Step::Draw(draw, call.clone(), shapes));
        self.note(&format!("draw {}", call.function), id);
        let result = self.b().step_by(draw.function, step, inputs, cell(draw.dtype).kind());
        Some(Scalar::new(draw.dtype, result))
    }

    fn parameter(&mut self, parameter: Parameter, operands: &[Value]) -> Option<Reg> {
        let (position, is_float) = match parameter {
            Parameter::Constant(bits) => return Some(self.b().integer(bits as i64)),
            Parameter::Int(position) => (position, false),
            Parameter::Float(position) => (position, true),
        };
        let Value::Scalar(Scalar { dtype, parts }) = operands.get(position)? else { return None };
        let is_int = matches!(dtype.kind(), DTypeKind::Signed | DTypeKind::Unsigned);
        let (x, b) = (parts[0], self.b());
        match *dtype {
            DType::UInt64 => None,
            DType::Float64 if is_float => Some(x),
            DType::Float32 if is_float => Some(b.real(Kind::F64, Real::FromOther, x, x)),
            _ if is_int && is_float => Some(b.real(Kind::F64, Real::FromInt, x, x)),
            _ => is_int.then_some(x),
        }
    }
}
