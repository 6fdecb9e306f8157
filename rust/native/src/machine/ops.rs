//! Translating arithmetic, loads and stores. Each must give the bits that the interpreter does.

use cranelift_codegen::ir::condcodes::{FloatCC, IntCC};
use cranelift_codegen::ir::immediates::{Ieee32, Ieee64};
use cranelift_codegen::ir::{
    AbiParam, InstBuilder, InstructionData, MemFlagsData, Opcode, Signature, Type, Value, types,
};

use super::flow::Emitter;
use crate::op::{Cell, Int, Kind, Op, Real};
use crate::program::{Place, Reg};

pub fn type_of(kind: Kind) -> Type {
    match kind {
        Kind::Int | Kind::Owner => types::I64,
        Kind::F32 => types::F32,
        Kind::F64 => types::F64,
    }
}

fn type_in_memory(cell: Cell) -> Type {
    match cell {
        Cell::I8 | Cell::U8 => types::I8,
        Cell::I16 | Cell::U16 => types::I16,
        Cell::I32 | Cell::U32 => types::I32,
        Cell::I64 | Cell::F32 | Cell::F64 => type_of(cell.kind()),
    }
}

/// An element is valid memory, but need not be aligned.
const ELEMENT: MemFlagsData = MemFlagsData::new().with_notrap();

impl Emitter<'_, '_> {
    pub fn integer(&mut self, value: i64) -> Value {
        self.f.ins().iconst(types::I64, value)
    }

    pub fn constant(&mut self, kind: Kind, bits: u64) -> Value {
        match kind {
            Kind::Int | Kind::Owner => self.integer(bits as i64),
            Kind::F32 => self.f.ins().f32const(Ieee32::with_bits(bits as u32)),
            Kind::F64 => self.f.ins().f64const(Ieee64::with_bits(bits)),
        }
    }

    /// The bits of `value`, if it is a constant integer.
    pub fn known(&self, value: Value) -> Option<u64> {
        let dfg = &self.f.func.dfg;
        match dfg.insts[dfg.value_def(value).inst()?] {
            InstructionData::UnaryImm { imm, .. } => Some(imm.bits() as u64),
            _ => None,
        }
    }

    /// What `value` has been widened from, if anything. A branch can test that as well.
    pub fn unextended(&self, value: Value) -> Value {
        let dfg = &self.f.func.dfg;
        match dfg.value_def(value).inst().map(|inst| dfg.insts[inst]) {
            Some(InstructionData::Unary { opcode: Opcode::Uextend, arg }) => arg,
            _ => value,
        }
    }

    /// `value` as something plus a constant.
    fn split(&self, value: Value) -> (Value, i64) {
        let dfg = &self.f.func.dfg;
        let sum = dfg.value_def(value).inst().and_then(|inst| match dfg.insts[inst] {
            InstructionData::Binary { opcode: Opcode::Iadd, args: [a, b] } => {
                Some((a, self.known(b)? as i64))
            }
            _ => None,
        });
        sum.unwrap_or((value, 0))
    }

    pub fn add(&mut self, a: Value, b: Value) -> Value {
        match (self.known(a), self.known(b)) {
            (_, Some(0)) => a,
            (Some(0), _) => b,
            (Some(_), None) => self.f.ins().iadd(b, a),
            _ => self.f.ins().iadd(a, b),
        }
    }

    /// A product with a stride takes the form that an address of the machine's has.
    fn multiply(&mut self, a: Value, b: Value) -> Value {
        match (self.known(a), self.known(b)) {
            (Some(_), None) => self.multiply(b, a),
            (_, Some(1)) => a,
            (_, Some(scale)) if scale.is_power_of_two() => {
                let ((index, offset), shift) = (self.split(a), self.integer(scale.ilog2().into()));
                let (scaled, offset) = (
                    self.f.ins().ishl(index, shift),
                    self.integer(offset.wrapping_mul(scale as i64)),
                );
                self.add(scaled, offset)
            }
            _ => self.f.ins().imul(a, b),
        }
    }

    /// A value of the type of `cell`, as a register holds it.
    fn widen(&mut self, cell: Cell, value: Value) -> Value {
        match cell {
            Cell::I8 | Cell::I16 | Cell::I32 => self.f.ins().sextend(types::I64, value),
            Cell::U8 | Cell::U16 | Cell::U32 => self.f.ins().uextend(types::I64, value),
            Cell::I64 | Cell::F32 | Cell::F64 => value,
        }
    }

    fn narrow(&mut self, cell: Cell, value: Value) -> Value {
        let ty = type_in_memory(cell);
        if ty == type_of(cell.kind()) { value } else { self.f.ins().ireduce(ty, value) }
    }

    pub fn load(&mut self, Place { cell, address, offset, .. }: Place) -> Value {
        let address = self.get(address);
        let value = self.f.ins().load(type_in_memory(cell), ELEMENT, address, offset);
        self.widen(cell, value)
    }

    pub fn store(&mut self, value: Reg, Place { cell, address, offset, .. }: Place) {
        let (value, address) = (self.get(value), self.get(address));
        let value = self.narrow(cell, value);
        self.f.ins().store(ELEMENT, value, address, offset);
    }

    pub fn pure(&mut self, op: Op, result: Reg, operands: [Reg; 3]) -> Value {
        let [a, b, c] = operands.map(|operand| self.get(operand));
        match (op, [a, b, c].map(|value| self.known(value))) {
            (_, [Some(a), Some(b), Some(c)]) => {
                self.constant(self.program.kinds[result.index()], op.apply([a, b, c]))
            }
            (Op::Select, [Some(test), ..]) => {
                if test != 0 {
                    b
                } else {
                    c
                }
            }
            (Op::Select, _) => self.f.ins().select(a, b, c),
            (Op::Int(Int::AddOverflows), _) if self.program.ranges[operands[1].index()].0 >= 0 => {
                // Cranelift does not branch on the overflow flag, but does on a comparison.
                let sum = self.f.ins().iadd(a, b);
                self.compare(IntCC::SignedLessThan, sum, a)
            }
            (Op::Int(op), _) => self.int(op, a, b),
            (Op::F32(op), _) => self.real(types::F32, op, a, b),
            (Op::F64(op), _) => self.real(types::F64, op, a, b),
            (Op::Extend(cell), _) => {
                let low = self.narrow(cell, a);
                self.widen(cell, low)
            }
            (Op::Call(function), _) => {
                let float = AbiParam::new(types::F64);
                let (params, returns) = (vec![float; 2], vec![float]);
                let signature =
                    Signature { params, returns, call_conv: self.f.func.signature.call_conv };
                let (callee, address) = (
                    self.f.import_signature(signature),
                    self.integer(function.0 as *const () as i64),
                );
                let call = self.f.ins().call_indirect(callee, address, &[a, b]);
                self.f.inst_results(call)[0]
            }
        }
    }

    fn compare(&mut self, how: IntCC, a: Value, b: Value) -> Value {
        let truth = self.f.ins().icmp(how, a, b);
        self.widen(Cell::U8, truth)
    }

    pub fn int(&mut self, op: Int, a: Value, b: Value) -> Value {
        let ins = self.f.ins();
        let truth = match op {
            Int::Add => return self.add(a, b),
            Int::Sub => return ins.isub(a, b),
            Int::Mul => return self.multiply(a, b),
            Int::Min => return ins.smin(a, b),
            Int::Max => return ins.smax(a, b),
            Int::And => return ins.band(a, b),
            Int::Or => return ins.bor(a, b),
            Int::Xor => return ins.bxor(a, b),
            Int::Shl => return ins.ishl(a, b),
            Int::Shr => return ins.sshr(a, b),
            Int::ShrU => return ins.ushr(a, b),
            Int::FloorDiv | Int::Mod | Int::DivU | Int::RemU => return self.divide(op, a, b),
            Int::Eq => ins.icmp(IntCC::Equal, a, b),
            Int::Ne => ins.icmp(IntCC::NotEqual, a, b),
            Int::Lt => ins.icmp(IntCC::SignedLessThan, a, b),
            Int::Le => ins.icmp(IntCC::SignedLessThanOrEqual, a, b),
            Int::LtU => ins.icmp(IntCC::UnsignedLessThan, a, b),
            Int::LeU => ins.icmp(IntCC::UnsignedLessThanOrEqual, a, b),
            Int::AddOverflows => ins.sadd_overflow(a, b).1,
            Int::SubOverflows => ins.ssub_overflow(a, b).1,
            Int::MulOverflows => ins.smul_overflow(a, b).1,
        };
        self.widen(Cell::U8, truth)
    }

    /// The unsigned quotient by a constant of at least 2, as a multiplication. See Granlund and
    /// Montgomery, "Division by invariant integers using multiplication", section 4.
    fn divide_by(&mut self, a: Value, divisor: u64) -> Value {
        let (divisor, shift) = (u128::from(divisor), (divisor - 1).ilog2());
        let multiplier = (((2 << shift) - divisor) << 64) / divisor + 1;
        let [multiplier, one, shift] =
            [multiplier as i64, 1, shift.into()].map(|x| self.integer(x));
        let high = self.f.ins().umulhi(a, multiplier);
        let rest = self.f.ins().isub(a, high);
        let half = self.f.ins().ushr(rest, one);
        let sum = self.f.ins().iadd(half, high);
        self.f.ins().ushr(sum, shift)
    }

    /// The machine traps on a divisor of 0, and on the least integer over -1, so it is given neither.
    fn divide(&mut self, op: Int, a: Value, b: Value) -> Value {
        let (zero, one, sign_bit) = (self.integer(0), self.integer(1), self.integer(63));
        let is_signed = matches!(op, Int::FloorDiv | Int::Mod);
        if let Some(divisor) = self.known(b).filter(|&b| b as i64 > 1) {
            let quotient = if is_signed {
                // For a negative a, a // d is !(!a // d), and !a is not negative.
                let sign = self.f.ins().sshr(a, sign_bit);
                let natural = self.f.ins().bxor(a, sign);
                let quotient = self.divide_by(natural, divisor);
                self.f.ins().bxor(quotient, sign)
            } else {
                self.divide_by(a, divisor)
            };
            let product = self.f.ins().imul(quotient, b);
            let is_quotient = matches!(op, Int::FloorDiv | Int::DivU);
            return if is_quotient { quotient } else { self.f.ins().isub(a, product) };
        }
        if !is_signed {
            let b = self.f.ins().umax(b, one);
            return if op == Int::DivU { self.f.ins().udiv(a, b) } else { self.f.ins().urem(a, b) };
        }
        let (next, negated) = (self.f.ins().iadd(b, one), self.f.ins().ineg(a));
        let is_trivial = self.f.ins().icmp(IntCC::UnsignedLessThanOrEqual, next, one);
        let (a, divisor) =
            (self.f.ins().select(next, a, negated), self.f.ins().select(is_trivial, one, b));
        let quotient = self.f.ins().sdiv(a, divisor);
        let product = self.f.ins().imul(quotient, divisor);
        let rest = self.f.ins().isub(a, product);
        // This is all ones if the quotient has been rounded up.
        let signs = self.f.ins().bxor(rest, divisor);
        let differ = self.f.ins().sshr(signs, sign_bit);
        let excess = self.f.ins().select(rest, differ, zero);
        if op == Int::FloorDiv {
            return self.f.ins().iadd(quotient, excess);
        }
        let correction = self.f.ins().band(divisor, excess);
        self.f.ins().iadd(rest, correction)
    }

    fn real(&mut self, ty: Type, op: Real, a: Value, b: Value) -> Value {
        let ins = self.f.ins();
        let truth = match op {
            Real::Add => return ins.fadd(a, b),
            Real::Sub => return ins.fsub(a, b),
            Real::Mul => return ins.fmul(a, b),
            Real::Div => return ins.fdiv(a, b),
            Real::Sqrt => return ins.sqrt(a),
            Real::Neg => return ins.fneg(a),
            Real::Abs => return ins.fabs(a),
            Real::CopySign => return ins.fcopysign(a, b),
            Real::Floor => return ins.floor(a),
            Real::Ceil => return ins.ceil(a),
            Real::Trunc => return ins.trunc(a),
            Real::Round => return ins.nearest(a),
            Real::FromInt => return ins.fcvt_from_sint(ty, a),
            Real::ToInt => return ins.fcvt_to_sint_sat(types::I64, a),
            Real::FromOther if ty == types::F32 => return ins.fdemote(ty, a),
            Real::FromOther => return ins.fpromote(ty, a),
            Real::Eq => ins.fcmp(FloatCC::Equal, a, b),
            Real::Ne if a == b => ins.fcmp(FloatCC::Unordered, a, b),
            Real::Ne => ins.fcmp(FloatCC::NotEqual, a, b),
            Real::Lt => ins.fcmp(FloatCC::LessThan, a, b),
            Real::Le => ins.fcmp(FloatCC::LessThanOrEqual, a, b),
            Real::IsNotFinite => {
                let difference = ins.fsub(a, a);
                self.f.ins().fcmp(FloatCC::Unordered, difference, difference)
            }
        };
        self.widen(Cell::U8, truth)
    }
}
