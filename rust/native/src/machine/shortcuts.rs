//! Translating a step that has a [`Shortcut`].

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{AbiParam, InstBuilder, MemFlagsData, Signature, Type, Value, types};

use super::flow::Emitter;
use super::ops::type_of;
use crate::program::Call;
use crate::shortcut::{NO_STEP, Shortcut};

impl Emitter<'_, '_> {
    fn reinterpret(&mut self, value: Value, ty: Type) -> Value {
        match self.f.func.dfg.value_type(value) == ty {
            true => value,
            false => self.f.ins().bitcast(ty, MemFlagsData::new(), value),
        }
    }

    pub fn call_by(&mut self, shortcut: Shortcut, call: &Call) {
        let (word, output) = (AbiParam::new(types::I64), call.outputs[0]);
        let callee = self.f.import_signature(Signature {
            params: vec![word; Shortcut::INPUTS],
            returns: vec![word],
            call_conv: self.f.func.signature.call_conv,
        });
        let arguments: [_; Shortcut::INPUTS] = std::array::from_fn(|at| {
            let input = self.get(call.inputs[at]);
            self.reinterpret(input, types::I64)
        });
        let address = self.integer(shortcut.0 as usize as i64);
        let called = self.f.ins().call_indirect(callee, address, &arguments);
        let bits = self.f.inst_results(called)[0];

        let ty = type_of(self.program.kinds[output.index()]);
        let value = self.reinterpret(bits, ty);
        if call.step == NO_STEP {
            return self.set(output, value);
        }
        let [rare, taken, next] = self.blocks();
        let result = self.f.append_block_param(next, ty);
        let declined = self.integer(Shortcut::DECLINED as i64);
        let has_declined = self.f.ins().icmp(IntCC::Equal, bits, declined);
        self.f.ins().brif(has_declined, rare, &[], next, &[value.into()]);
        self.start_cold(rare);
        self.call(Some(call), true, taken);
        self.start_cold(taken);
        let value = self.output(0, output);
        self.f.ins().jump(next, &[value.into()]);
        self.start(next);
        self.set(output, result);
    }
}
