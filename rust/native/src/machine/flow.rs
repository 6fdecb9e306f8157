//! Translating a nest's branches, checks and calls.
//!
//! The arms of a branch are not joined at once. Each is left as an open *path*, and the arithmetic
//! that follows is repeated on each, until the next branch or the end of the turn. Where that tests
//! a flag which the arms have set, as after `a and b` or `break`, each path jumps straight on.

use std::mem::offset_of;

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{
    Block, FuncRef, InstBuilder, MemFlagsData, StackSlot, StackSlotData, StackSlotKind, Value,
    types,
};
use cranelift_frontend::{FunctionBuilder, Variable};
use rustc_hash::FxHashMap;

use super::ops::type_of;
use super::{DONE, FAILED, Mailbox, call_back, signature};
use crate::live::{free_in_loop, free_registers};
use crate::op::{Int, Kind, Op};
use crate::program::{Branch, Call, Exit, ExitBlock, Inst, Loop, Program, Reg};

const MOST_PATHS: usize = 6;
/// The most instructions that are repeated on a path.
const MOST_REPEATED: usize = 16;

#[derive(Clone, Copy)]
enum Slot {
    /// Only the interpreter's register holds it.
    Unset,
    /// That register, and this value.
    Given(Value),
    /// An integer that is the same wherever the nest uses it.
    Constant(u64),
    Value(Value),
    /// It is set on several paths.
    Variable(Variable),
}

/// An empty block, and what is still to be done at its start.
struct Path {
    block: Block,
    pending: Vec<Pending>,
}

#[derive(Clone, Copy)]
enum Pending {
    Pure(Op, Reg, [Reg; 3]),
    Copy { to: Reg, from: Reg },
}

/// A word of the frame.
#[derive(Clone, Copy)]
pub enum Word {
    Context,
    Registers,
    /// How many more turns of outer loops may pass before a poll.
    Fuel,
}

/// A bool in the form in which it is branched on.
pub enum Condition {
    NotZero(Value),
    Not(Box<Self>),
    Both(Box<[Self; 2]>),
}

pub struct Emitter<'a, 'b> {
    pub f: &'a mut FunctionBuilder<'b>,
    pub program: &'a Program,
    slots: Vec<Slot>,
    /// How each register is computed, if it is by a pure instruction of the nest.
    sources: FxHashMap<Reg, (Op, [Reg; 3])>,
    /// The ways by which control reaches this point. With none, it is in the current block.
    paths: Vec<Path>,
    /// Holds what only rare paths need, so that it takes up no register of the machine's.
    frame: StackSlot,
    saver: FuncRef,
    failure: Block,
    exits: Vec<Exit>,
    /// For each exit block, the code that hands it its registers. It takes the status to return.
    pub handovers: Vec<(Option<ExitBlock>, Block)>,
    /// The tests that have been [made before](super::hoist) the present loop.
    pub settled: FxHashMap<Reg, bool>,
}

impl<'a, 'b> Emitter<'a, 'b> {
    /// Fills in the function. Returns the exits that its status may name.
    pub fn emit(
        f: &'a mut FunctionBuilder<'b>,
        (program, each): (&'a Program, &Loop),
        assumed: &[(Reg, u64)],
        saver: FuncRef,
    ) -> Vec<Exit> {
        let (entry, failure) = (f.create_block(), f.create_block());
        f.append_block_params_for_function_params(entry);
        f.switch_to_block(entry);
        f.seal_block(entry);
        let (context, registers) = (f.block_params(entry)[0], f.block_params(entry)[1]);
        let frame =
            f.create_sized_stack_slot(StackSlotData::new(StackSlotKind::ExplicitSlot, 24, 3));
        let slots = vec![Slot::Unset; program.kinds.len()];
        let (sources, paths, exits, handovers, settled) = Default::default();
        let mut this = Self {
            f,
            program,
            slots,
            sources,
            paths,
            frame,
            saver,
            failure,
            exits,
            handovers,
            settled,
        };
        this.write(Word::Context, context);
        this.write(Word::Registers, registers);
        this.refuel();
        for register in free_in_loop(each, &[]) {
            let likely = assumed.iter().find(|pair| pair.0 == register).map(|pair| pair.1);
            let known = program.constants[register.index()].or(likely);
            this.slots[register.index()] = match (program.kinds[register.index()], known) {
                (Kind::Int | Kind::Owner, Some(bits)) => Slot::Constant(bits),
                (kind, Some(bits)) => Slot::Given(this.constant(kind, bits)),
                (_, None) => Slot::Given(this.fetch(register)),
            };
        }
        this.repeat(each, true);
        this.hand_over(each.carried.iter().map(|carried| carried.variable));
        this.finish(DONE);
        this.start_cold(failure);
        this.finish(FAILED);
        this.finish_exits(0);
        this.exits
    }

    /// Fills in the handovers from the `first` on.
    pub fn finish_exits(&mut self, first: usize) {
        let program = self.program;
        for (exit, block) in self.handovers.split_off(first) {
            self.start_cold(block);
            let needed =
                exit.map(|exit| free_registers(&program.exits[exit.0 as usize], &program.exits));
            self.hand_over(needed.into_iter().flatten());
            let status = self.f.block_params(block)[0];
            self.f.ins().return_(&[status]);
        }
    }

    fn finish(&mut self, status: u64) {
        let status = self.integer(status as i64);
        self.f.ins().return_(&[status]);
    }

    pub fn blocks<const N: usize>(&mut self) -> [Block; N] {
        [(); N].map(|()| self.f.create_block())
    }

    /// Goes on in `block`, to which no more jumps will be added.
    pub fn start(&mut self, block: Block) {
        self.f.switch_to_block(block);
        self.f.seal_block(block);
    }

    pub fn start_cold(&mut self, block: Block) {
        self.f.set_cold_block(block);
        self.start(block);
    }

    pub fn get(&mut self, register: Reg) -> Value {
        match self.slots[register.index()] {
            Slot::Given(value) | Slot::Value(value) => value,
            Slot::Constant(bits) => self.integer(bits as i64),
            Slot::Variable(variable) => self.f.use_var(variable),
            Slot::Unset => unreachable!("a register is set before it is used"),
        }
    }

    /// The bits of `register`, if it is a constant integer throughout.
    pub fn fixed(&self, register: Reg) -> Option<u64> {
        if let Slot::Constant(bits) = self.slots[register.index()] { Some(bits) } else { None }
    }

    pub fn fix(&mut self, register: Reg, bits: u64) {
        self.slots[register.index()] = Slot::Constant(bits);
    }

    pub fn set(&mut self, register: Reg, value: Value) {
        self.slots[register.index()] = self.known(value).map_or(Slot::Value(value), Slot::Constant);
    }

    pub fn read(&mut self, word: Word) -> Value {
        let address = self.f.ins().stack_addr(types::I64, self.frame, 8 * word as i32);
        self.f.ins().load(types::I64, MemFlagsData::trusted(), address, 0)
    }

    pub fn write(&mut self, word: Word, value: Value) {
        let address = self.f.ins().stack_addr(types::I64, self.frame, 8 * word as i32);
        self.f.ins().store(MemFlagsData::trusted(), value, address, 0);
    }

    /// Reads the field of the [`Mailbox`] at this offset.
    pub fn mail(&mut self, field: usize) -> Value {
        let context = self.read(Word::Context);
        self.f.ins().load(types::I64, MemFlagsData::trusted(), context, field as i32)
    }

    /// Sets a register that other paths or turns set too.
    pub fn assign(&mut self, register: Reg, value: Value) {
        let variable = match self.slots[register.index()] {
            Slot::Variable(variable) => variable,
            _ => self.f.declare_var(type_of(self.program.kinds[register.index()])),
        };
        self.slots[register.index()] = Slot::Variable(variable);
        self.f.def_var(variable, value);
    }

    /// Reads the interpreter's register.
    pub fn fetch(&mut self, register: Reg) -> Value {
        let (ty, all) = (type_of(self.program.kinds[register.index()]), self.read(Word::Registers));
        self.f.ins().load(ty, MemFlagsData::trusted(), all, 8 * register.0 as i32)
    }

    /// Writes those of the interpreter's `registers` that the nest has set.
    pub fn hand_over(&mut self, registers: impl Iterator<Item = Reg>) {
        let all = self.read(Word::Registers);
        for register in
            registers.filter(|register| self.program.constants[register.index()].is_none())
        {
            if !matches!(self.slots[register.index()], Slot::Unset | Slot::Given(_)) {
                let value = self.get(register);
                // The upper half of an `f32`'s register is 0, and stays so.
                self.f.ins().store(MemFlagsData::trusted(), value, all, 8 * register.0 as i32);
            }
        }
    }

    /// Leaves the current block as a path, unless there are paths already.
    fn take_paths(&mut self) -> Vec<Path> {
        if !self.paths.is_empty() {
            return std::mem::take(&mut self.paths);
        }
        let block = self.f.create_block();
        self.f.ins().jump(block, &[]);
        vec![Path { block, pending: Vec::new() }]
    }

    /// Brings each path up to date, and has `end` close its block.
    pub fn end_paths(&mut self, mut end: impl FnMut(&mut Self)) {
        if self.paths.is_empty() {
            return end(self);
        }
        for Path { block, pending } in std::mem::take(&mut self.paths) {
            self.start(block);
            for pending in pending {
                let (register, value) = match pending {
                    Pending::Pure(op, result, operands) => {
                        (result, self.pure(op, result, operands))
                    }
                    Pending::Copy { to, from } => (to, self.get(from)),
                };
                self.assign(register, value);
            }
            end(self);
        }
    }

    fn join(&mut self) {
        if !self.paths.is_empty() {
            let block = self.f.create_block();
            self.end_paths(|this| _ = this.f.ins().jump(block, &[]));
            self.start(block);
        }
    }

    pub fn condition(&mut self, test: Reg) -> Condition {
        self.condition_within(test, 3)
    }

    /// The same, with no more than `depth` levels of `and` and `or` taken apart.
    fn condition_within(&mut self, test: Reg, depth: u32) -> Condition {
        let not = |condition| Condition::Not(Box::new(condition));
        match self.sources.get(&test).copied() {
            Some((Op::Int(op), [a, b, _]))
                if depth > 0 && self.program.is_bool(a) && self.program.is_bool(b) =>
            {
                let mut parts = || [a, b].map(|part| self.condition_within(part, depth - 1));
                match op {
                    Int::And => Condition::Both(parts().into()),
                    Int::Or => not(Condition::Both(parts().map(not).into())),
                    Int::Xor if self.fixed(b) == Some(1) => not(self.condition_within(a, depth)),
                    _ => Condition::NotZero(self.get(test)),
                }
            }
            _ => Condition::NotZero(self.get(test)),
        }
    }

    /// Ends the block with a jump to `yes` or to `no`. Says which it may take.
    pub fn fork(&mut self, condition: Condition, [yes, no]: [Block; 2]) -> [bool; 2] {
        match condition {
            Condition::Not(inner) => {
                let [no, yes] = self.fork(*inner, [no, yes]);
                [yes, no]
            }
            Condition::Both(parts) => {
                let ([first, second], between) = (*parts, self.f.create_block());
                let [goes_on, fails] = self.fork(first, [between, no]);
                if !goes_on {
                    return [false, fails];
                }
                self.start(between);
                let [holds, fails_later] = self.fork(second, [yes, no]);
                [holds, fails || fails_later]
            }
            Condition::NotZero(value) => {
                let value = self.unextended(value);
                let Some(bits) = self.known(value) else {
                    self.f.ins().brif(value, yes, &[], no, &[]);
                    return [true; 2];
                };
                self.f.ins().jump(if bits != 0 { yes } else { no }, &[]);
                [bits != 0, bits == 0]
            }
        }
    }

    /// Makes `from` a block that leaves by `exit`.
    fn leave(&mut self, from: Block, exit: Exit) {
        self.start_cold(from);
        let known = self.handovers.iter().rfind(|known| known.0 == exit.block).map(|known| known.1);
        let block = known.unwrap_or_else(|| {
            let block = self.f.create_block();
            self.f.append_block_param(block, types::I64);
            self.handovers.push((exit.block, block));
            block
        });
        self.exits.push(exit);
        let status = self.integer(self.exits.len() as i64 + 1);
        self.f.ins().jump(block, &[status.into()]);
    }

    pub fn block(&mut self, block: &[Inst]) {
        for inst in block {
            let is_settled = |test: Reg, truth: bool| self.settled.get(&test) == Some(&truth);
            let is_short = |path: &Path| path.pending.len() < MOST_REPEATED;
            match *inst {
                Inst::If(ref branch) => self.branch(branch),
                Inst::Check { test, expected, .. } if is_settled(test, expected) => {}
                Inst::Alarm(ref alarms, _) if alarms.iter().all(|&x| is_settled(x, false)) => {}
                Inst::Pure { op, result, operands }
                    if op.is_cheap() && self.paths.len() > 1 && self.paths.iter().all(is_short) =>
                {
                    self.sources.insert(result, (op, operands));
                    self.paths
                        .iter_mut()
                        .for_each(|path| path.pending.push(Pending::Pure(op, result, operands)));
                }
                _ => {
                    self.join();
                    self.straight(inst);
                }
            }
        }
    }

    /// Adds an instruction to the current block.
    fn straight(&mut self, inst: &Inst) {
        match *inst {
            Inst::Pure { op, result, operands } => {
                self.sources.insert(result, (op, operands));
                let value = self.pure(op, result, operands);
                self.set(result, value);
            }
            Inst::Load { result, place } => {
                let value = self.load(place);
                self.set(result, value);
            }
            Inst::Store { value, place } => self.store(value, place),
            Inst::Check { test, expected, exit } => {
                let (condition, [next, out]) = (self.condition(test), self.blocks());
                self.fork(condition, if expected { [next, out] } else { [out, next] });
                self.leave(out, exit);
                self.start(next);
            }
            Inst::Index { result, index, .. } if self.settled.contains_key(&result) => {
                let index = self.get(index);
                self.set(result, index);
            }
            Inst::Index { result, index, size, exit } => {
                let (index, size) = (self.get(index), self.get(size));
                let (from_end, next) = (self.f.create_block(), self.f.create_block());
                let position = self.f.append_block_param(next, types::I64);
                let is_inside = self.f.ins().icmp(IntCC::UnsignedLessThan, index, size);
                self.f.ins().brif(is_inside, next, &[index.into()], from_end, &[]);
                self.start_cold(from_end);
                let (wrapped, out) = (self.f.ins().iadd(index, size), self.f.create_block());
                let is_inside = self.f.ins().icmp(IntCC::UnsignedLessThan, wrapped, size);
                let [back] = self.blocks();
                self.f.ins().brif(is_inside, back, &[], out, &[]);
                self.start_cold(back);
                self.f.ins().jump(next, &[wrapped.into()]);
                self.leave(out, exit);
                self.start(next);
                self.set(result, position);
            }
            Inst::Call(ref call) if let Some(shortcut) = call.shortcut => {
                self.call_by(shortcut, call)
            }
            Inst::Call(ref call) => {
                let next = self.f.create_block();
                self.call(Some(call), false, next);
                self.start(next);
                for (position, &output) in call.outputs.iter().enumerate() {
                    let value = self.output(position, output);
                    self.set(output, value);
                }
            }
            Inst::Alarm(ref alarms, ref call) => self.alarm(alarms, call),
            Inst::Loop(ref each) => self.repeat(each, false),
            Inst::If(_) => unreachable!("a branch takes the paths as they are"),
        }
    }

    /// Where the word of a step at this `position` is, from the first of the interpreter's registers.
    fn word(&self, position: usize) -> i32 {
        8 * (self.program.kinds.len() + position) as i32
    }

    /// The output of the last step at this `position`, which is for `register`.
    pub fn output(&mut self, position: usize, register: Reg) -> Value {
        let (ty, all) = (type_of(self.program.kinds[register.index()]), self.read(Word::Registers));
        let word = self.word(position);
        self.f.ins().load(ty, MemFlagsData::trusted(), all, word)
    }

    /// Ends the block with a call, or with none a poll, and a jump to `next` unless that fails.
    pub fn call(&mut self, call: Option<&Call>, is_rare: bool, next: Block) {
        let words =
            call.iter().flat_map(|call| call.inputs.iter().chain(call.roots.iter().flatten()));
        let all = self.read(Word::Registers);
        for (position, &register) in words.enumerate() {
            let mut value = self.get(register);
            if self.program.kinds[register.index()] == Kind::F32 {
                let bits = self.f.ins().bitcast(types::I32, MemFlagsData::new(), value);
                value = self.f.ins().uextend(types::I64, bits);
            }
            let word = self.word(position);
            self.f.ins().store(MemFlagsData::trusted(), value, all, word);
        }
        let address = call.map_or(0, |call| std::ptr::from_ref(call).expose_provenance());
        let arguments = [self.read(Word::Context), self.integer(address as i64)];
        if is_rare {
            self.f.ins().call(self.saver, &arguments);
        } else {
            let callee = self.f.import_signature(signature(self.f.func.signature.call_conv));
            let address = self.integer(call_back as *const () as i64);
            self.f.ins().call_indirect(callee, address, &arguments);
        }
        let has_failed = self.mail(offset_of!(Mailbox, has_failed));
        if !is_rare {
            self.f.ins().brif(has_failed, self.failure, &[], next, &[]);
            return;
        }
        // Whatever is reloaded on the way back is to stay out of the loop's way.
        let [back] = self.blocks();
        self.f.ins().brif(has_failed, self.failure, &[], back, &[]);
        self.start_cold(back);
        self.f.ins().jump(next, &[]);
    }

    fn branch(&mut self, branch: &Branch) {
        let (targets, mut is_reached) = (self.blocks(), [false; 2]);
        self.end_paths(|this| {
            let condition = this.condition(branch.test);
            let [then, otherwise] = this.fork(condition, targets);
            is_reached = [is_reached[0] | then, is_reached[1] | otherwise];
        });
        let mut paths = Vec::new();
        for side in (0..2).filter(|&side| is_reached[side]) {
            self.start(targets[side]);
            self.block(&branch.arms[side]);
            let copies =
                branch.results.iter().map(|&(to, from)| Pending::Copy { to, from: from[side] });
            for mut path in self.take_paths() {
                path.pending.extend(copies.clone());
                paths.push(path);
            }
        }
        self.paths = paths;
        if self.paths.len() > MOST_PATHS {
            self.join();
        }
    }
}
