//! Lowering the work that is [done one number at a time](crate::control::elements) outside loops.

use std::sync::Arc;

use anyshape_graph::{HostCall, Node, NodeId, Op};
use anyshape_native::{Int, Kind, Real as RealOp};
use anyshape_types::DType;

use super::value::{Array, Scalar, Value};
use super::{Body, Result, invalid, scalars};
use crate::control::elements::{Real, Start, python_math, start_of};
use crate::control::step::{Step, WHOLE, WRITABLE};

impl Body<'_> {
    /// Lowers `node` if it makes an array whose elements are written one at a time, or clears one.
    pub(super) fn starts_array(&mut self, id: NodeId, node: &Node) -> Result<bool> {
        let start = match node.op {
            _ if self.scope.is_in_loop => None,
            Op::Empty(_) => start_of(self.graph, self.uses, id),
            Op::Update(ref path) if path.is_empty() => {
                let start = start_of(self.graph, self.uses, self.uses.root[id]);
                return Ok(start == Some(Start::Zeros(id)));
            }
            _ => None,
        };
        let Some(start) = start else { return Ok(false) };
        let (dtype, class, exit) = (node.dtype(), self.shared.classes.add(), self.fault(id));
        let dims = self.extents(node.dims(), exit)?;
        let step = if start == Start::Empty { Step::New } else { Step::Zeros };
        let step = self.add_step(step(dtype, dims.len(), class));
        let b = self.b();
        let new = b.allocating_step(step, dims.to_vec(), &[Kind::Owner, Kind::Int]);
        let [itemsize, flags] =
            [dtype.itemsize() as u64, WHOLE | WRITABLE].map(|x| b.integer(x as i64));
        let strides = match dims[..] {
            [_, columns] => [b.address(Int::Mul, columns, itemsize), itemsize][..].into(),
            _ => [itemsize][..].into(),
        };
        let array = Array { dtype, class, owner: new[0], flags, data: new[1], dims, strides };
        self.define(id, array.into()).map(|()| true)
    }

    /// The result of the host call `id`, if it is one of Python's functions of floats. The host is
    /// called only where the answer is not finite, and Python may raise.
    pub(super) fn python_math(
        &mut self,
        id: NodeId,
        call: &Arc<HostCall>,
    ) -> Result<Option<Scalar>> {
        let Some((op, parameters)) = python_math(self.graph, &self.graph.nodes[id]) else {
            return Ok(None);
        };
        let [x, y] = parameters.map(|parameter| match parameter {
            Real::Constant(value) => Ok(self.b().constant(Kind::F64, value.to_bits())),
            Real::Operand(operand) => self.scalar(operand).map(|scalar| scalar.parts[0]),
        });
        let usual = scalars::math(self.b(), op, x?, y?);
        let is_unusual = self.b().real(Kind::F64, RealOp::IsNotFinite, usual, usual);
        self.b().open_arm(is_unusual, true);
        let lines = self.shared.outline.len();
        let Some(Value::Array(result)) = self.call_host(id, call)?.pop() else {
            return Err(invalid(id, "it has no result"));
        };
        self.shared.outline.truncate(lines);
        let result = self.load(&result).parts.to_vec();
        let then = self.b().close_arm(result);
        self.b().open_arm(is_unusual, false);
        let otherwise = self.b().close_arm(vec![usual]);
        Ok(Some(Scalar::new(DType::Float64, self.b().branch(is_unusual, [then, otherwise])[0])))
    }
}
