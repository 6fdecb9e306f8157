//! Nodes that compute one scalar from others.

use anyshape_graph::{FloatOp, Node, NodeId, Op};
use anyshape_kernels::fp::Flags;
use anyshape_native::{Builder, Function, Kind, Real, Reg};
use anyshape_types::DType;

use super::ufuncs;
use super::value::Scalar;
use super::watch::Sign;
use super::{Body, Result, invalid};
use crate::CompileError;
use crate::control::kernel::{ScalarKernel, cell};
use crate::control::step::{Site, Step, parts};

impl Body<'_> {
    pub(super) fn compute(&mut self, id: NodeId, node: &Node) -> Result<Scalar> {
        let dtype = node.dtype();
        let operands = node.data_operands().iter().map(|&operand| self.scalar(operand));
        let operands: Vec<_> = operands.collect::<Result<_>>()?;
        let are_all = |dtype: DType| operands.iter().all(|operand| operand.dtype == dtype);
        Ok(match (&node.op, &operands[..]) {
            (Op::Empty(_), _) => {
                let zero = self.b().constant(cell(dtype).kind(), 0);
                Scalar { dtype, parts: smallvec::smallvec![zero; parts(dtype)] }
            }
            (Op::Item(symbol), [value]) if are_all(DType::Int64) => {
                self.scope.symbols.insert(symbol.clone(), value.parts[0]);
                value.clone()
            }
            (Op::Complex, [real, imaginary]) if are_all(DType::Float64) => Scalar {
                dtype: DType::Complex128,
                parts: [real.parts[0], imaginary.parts[0]].into(),
            },
            (Op::Math(op), [a, rest @ ..]) if are_all(DType::Float64) => {
                let result = math(self.b(), *op, a.parts[0], rest.first().unwrap_or(a).parts[0]);
                Scalar::new(DType::Float64, result)
            }
            (Op::Map(_) | Op::Cast(_), _) => self.elementwise(id, &operands)?,
            _ => return Err(invalid(id, "the op does not take these operands")),
        })
    }

    /// What the map or the cast `id` makes of one element of each of its operands.
    pub(super) fn elementwise(&mut self, id: NodeId, operands: &[Scalar]) -> Result<Scalar> {
        let (node, origin) = (&self.graph.nodes[id], self.graph.origin(id));
        let dtype = node.dtype();
        if let (Op::Cast(_), [same]) = (&node.op, operands)
            && same.dtype == dtype
        {
            return Ok(same.clone());
        }
        let dtypes: Vec<_> = operands.iter().map(|operand| operand.dtype).chain([dtype]).collect();
        let kernel = ScalarKernel::new(&node.op, &dtypes, self.toolkit);
        let kernel = kernel.ok_or_else(|| CompileError::NoLoop(self.graph.node_text(node)))?;
        let registers: Vec<_> = operands.iter().flat_map(|operand| operand.parts.clone()).collect();
        let [warn, ignore] =
            [origin.error_state.warn, origin.error_state.ignore].map(Flags::from_bits);
        // An underflow leaves no sign in the result.
        let is_plain = (warn & Flags::UNDERFLOW).is_empty();
        let kernel = if is_plain { kernel.heedless_of_underflow(&node.op) } else { kernel };
        let inline =
            is_plain.then(|| ufuncs::inline(self.b(), &node.op, operands, dtype)).flatten();
        let (result, signs) = inline.unwrap_or_else(|| self.by_kernel(&kernel, registers.clone()));
        signs.iter().for_each(|&sign| self.watch.follow(sign));
        if kernel.may_warn() && !(!ignore).is_empty() {
            let name = origin.step.clone().unwrap_or_else(|| node.op.name().into());
            self.watch(
                Site { kernel, elements: 1, name, origin: origin.clone() },
                registers,
                &signs,
            );
        }
        Ok(result)
    }

    fn by_kernel(&mut self, kernel: &ScalarKernel, operands: Vec<Reg>) -> (Scalar, [Sign; 2]) {
        let (dtype, step) = (kernel.output, self.add_step(Step::Kernel(kernel.clone())));
        let mut kinds = vec![cell(dtype).kind(); parts(dtype)];
        kinds.push(Kind::Int);
        let b = self.b();
        let outputs = match kernel.function {
            Some(function) => b.step_or_function(step, function, operands[0]).into(),
            None => b.pure_step(step, operands, &kinds),
        };
        let (result, alarm) = (&outputs[..parts(dtype)], outputs[parts(dtype)]);
        b.promise(alarm, (0, 1));
        b.promise(result[0], if dtype == DType::Bool { (0, 1) } else { cell(dtype).range() });
        (Scalar { dtype, parts: result.into() }, [Sign::Alarm(alarm), Sign::None])
    }
}

/// Python's `op`, or NaN where it has no answer.
pub fn math(b: &mut Builder, op: FloatOp, x: Reg, y: Reg) -> Reg {
    let [zero, nan] = [0.0, f64::NAN].map(|value| b.constant(Kind::F64, value.to_bits()));
    let mut real = |op: Real, x: Reg, y: Reg| b.real(Kind::F64, op, x, y);
    let (test, then, otherwise) = match op.name() {
        "add" => return real(Real::Add, x, y),
        "sub" => return real(Real::Sub, x, y),
        "mul" => return real(Real::Mul, x, y),
        "copysign" => return real(Real::CopySign, x, y),
        "neg" => return real(Real::Neg, x, x),
        "fabs" => return real(Real::Abs, x, x),
        "floor" => return real(Real::Floor, x, x),
        "ceil" => return real(Real::Ceil, x, x),
        "round" => return real(Real::Round, x, x),
        "min" => (real(Real::Lt, y, x), y, x),
        "max" => (real(Real::Lt, x, y), y, x),
        "truediv" => (real(Real::Ne, y, zero), real(Real::Div, x, y), nan),
        "sqrt" => return real(Real::Sqrt, x, x),
        _ => return b.function(Function(op.foreign()), x, y),
    };
    b.select(test, then, otherwise)
}
