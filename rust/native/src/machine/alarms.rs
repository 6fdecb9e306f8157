//! Translating alarms, and their [screens](crate::screen).

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{Block, InstBuilder, MemFlagsData, Value, types};
use rustc_hash::FxHashMap;

use super::flow::{Condition, Emitter};
use crate::op::Kind;
use crate::program::{Call, Reg};
use crate::screen::{INFINITY, NARROW_OFFSET, NARROW_SHIFT, QUIET};

/// A longer screen is not worth compiling.
const MOST_OPERATIONS: usize = 64;

impl Emitter<'_, '_> {
    pub fn alarm(&mut self, alarms: &[Reg], call: &Call) {
        let ([rare, next], operations) = (self.blocks(), &call.screen.operations);
        let screened = if operations.len() <= MOST_OPERATIONS { call.screen.alarms } else { 0 };
        let mut screen = None;
        for (position, &alarm) in alarms.iter().enumerate() {
            if self.settled.get(&alarm) == Some(&false) {
                continue;
            }
            let target = match position + screened < alarms.len() {
                true => rare,
                false => *screen.get_or_insert_with(|| self.f.create_block()),
            };
            let (condition, [quiet]) = (self.condition(alarm), self.blocks());
            self.fork(condition, [target, quiet]);
            self.start(quiet);
        }
        self.f.ins().jump(next, &[]);
        if let Some(screen) = screen {
            self.start_cold(screen);
            self.fork_on_flags(operations, [rare, next]);
        }
        self.start_cold(rare);
        self.call(Some(call), true, next);
        self.start(next);
    }

    /// Jumps to the first target if one of the `operations` [may raise](crate::screen::may_raise).
    fn fork_on_flags(&mut self, operations: &[[Reg; 3]], targets: [Block; 2]) {
        let [largest, quiet, first_signalling, signalling] =
            [INFINITY - 1, QUIET, INFINITY + 1, QUIET - INFINITY - 1]
                .map(|x| self.integer(x as i64));
        let (mut magnitudes, mut any) = (FxHashMap::default(), self.f.ins().iconst(types::I8, 0));
        for &[result, a, b] in operations {
            let mut most = largest;
            for operand in [a, b] {
                // No result is a signalling NaN unless one of its operands is.
                let magnitude = *magnitudes.entry(operand).or_insert_with(|| {
                    let magnitude = self.magnitude(operand);
                    let above = self.f.ins().isub(magnitude, first_signalling);
                    let signals = self.f.ins().icmp(IntCC::UnsignedLessThan, above, signalling);
                    any = self.f.ins().bor(any, signals);
                    magnitude
                });
                most = self.f.ins().umax(most, magnitude);
            }
            let own = *magnitudes.entry(result).or_insert_with(|| self.magnitude(result));
            let own = self.f.ins().umin(own, quiet);
            let is_worse = self.f.ins().icmp(IntCC::UnsignedGreaterThan, own, most);
            any = self.f.ins().bor(any, is_worse);
        }
        self.fork(Condition::NotZero(any), targets);
    }

    /// As [`magnitude`](crate::screen::magnitude).
    fn magnitude(&mut self, register: Reg) -> Value {
        let value = self.get(register);
        let size = self.f.ins().fabs(value);
        if self.program.kinds[register.index()] != Kind::F32 {
            return self.f.ins().bitcast(types::I64, MemFlagsData::new(), size);
        }
        let [shift, offset] = [NARROW_SHIFT.into(), NARROW_OFFSET as i64].map(|x| self.integer(x));
        let bits = self.f.ins().bitcast(types::I32, MemFlagsData::new(), size);
        let bits = self.f.ins().uextend(types::I64, bits);
        let bits = self.f.ins().ishl(bits, shift);
        self.add(bits, offset)
    }
}
