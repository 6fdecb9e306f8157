//! Running a program one instruction at a time.

use crate::op::Cell;
use crate::program::{Call, Exit, Inst, Loop, Place, Program, Reg};

/// How many turns of loops pass between two calls of [`Runtime::poll`].
const TURNS_BETWEEN_POLLS: u32 = 512;

/// A step has failed, and the runtime knows why.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Failed;

/// Why a program has not run to its end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stop {
    /// A check has failed, whose exit has this tag.
    Exit(u32),
    /// A step or a poll has.
    Failed,
}

impl From<Failed> for Stop {
    fn from(_: Failed) -> Self {
        Self::Failed
    }
}

/// What takes a program's steps.
pub trait Runtime {
    /// Takes the step of this number. Its inputs are the first `words`, and its outputs replace them.
    fn step(&mut self, step: u32, words: &mut [u64]) -> Result<(), Failed>;

    /// Says which owners the program still needs, just before a step that allocates.
    fn keep_only(&mut self, owners: &[u64]);

    /// Is called every few milliseconds at the least, while loops run.
    fn poll(&mut self) -> Result<(), Failed>;
}

/// How to run a program.
#[derive(Clone, Copy, Debug, Default)]
pub struct Options {
    /// Whether each alarm's step is taken even though none of its bools is true.
    pub takes_every_alarm: bool,
    /// Whether loops are interpreted too. They always are if every alarm is taken.
    pub is_interpreted: bool,
}

pub(crate) struct Interpreter<'a> {
    pub program: &'a Program,
    pub runtime: &'a mut dyn Runtime,
    pub options: Options,
    pub registers: &'a mut [u64],
    pub words: &'a mut [u64],
    turns: u32,
}

impl Program {
    /// Runs to the end, unless a check or a step fails.
    ///
    /// # Safety
    ///
    /// Each address that is loaded from or stored to must be valid for that, given that the checks
    /// before it have passed. Each output of a step must lie in the range that the builder was told.
    /// Each shortcut must be able to take its inputs.
    pub unsafe fn run(&self, runtime: &mut dyn Runtime, options: Options) -> Result<(), Stop> {
        // A short program is over in the time that an allocation takes.
        let mut memory = smallvec::SmallVec::<[u64; 256]>::new();
        memory.extend_from_slice(&self.image);
        let (registers, words) = memory.split_at_mut(self.constants.len());
        Interpreter { program: self, runtime, options, registers, words, turns: 0 }.run(&self.body)
    }
}

impl Interpreter<'_> {
    #[inline(always)]
    fn get(&self, register: Reg) -> u64 {
        self.registers[register.index()]
    }

    #[inline(always)]
    fn set(&mut self, register: Reg, value: u64) {
        self.registers[register.index()] = value;
    }

    #[inline(always)]
    fn address(&self, place: Place) -> u64 {
        self.get(place.address).wrapping_add_signed(place.offset.into())
    }

    fn run(&mut self, block: &[Inst]) -> Result<(), Stop> {
        for inst in block {
            match *inst {
                Inst::Pure { op, result, operands: [a, b, c] } => {
                    self.set(result, op.apply([self.get(a), self.get(b), self.get(c)]));
                }
                Inst::Load { result, place } => {
                    // SAFETY: by the contract of `Program::run`.
                    self.set(result, unsafe { load(place.cell, self.address(place)) });
                }
                Inst::Store { value, place } => {
                    // SAFETY: as above.
                    unsafe { store(place.cell, self.address(place), self.get(value)) };
                }
                Inst::Check { test, expected, exit } => {
                    if (self.get(test) != 0) != expected {
                        return Err(self.leave(exit));
                    }
                }
                Inst::Index { result, index, size, exit } => {
                    let (index, size) = (self.get(index), self.get(size));
                    let wrapped = if (index as i64) < 0 { index.wrapping_add(size) } else { index };
                    if wrapped >= size {
                        return Err(self.leave(exit));
                    }
                    self.set(result, wrapped);
                }
                Inst::Call(ref call) => match call.shortcut {
                    Some(shortcut) => self.call_by(shortcut, call)?,
                    None => self.call(call)?,
                },
                Inst::Alarm(ref alarms, ref call) => {
                    if self.options.takes_every_alarm || alarms.iter().any(|&x| self.get(x) != 0) {
                        self.call(call)?;
                    }
                }
                Inst::If(ref branch) => {
                    let side = usize::from(self.get(branch.test) == 0);
                    self.run(&branch.arms[side])?;
                    for &(result, values) in &branch.results {
                        self.set(result, self.get(values[side]));
                    }
                }
                Inst::Loop(ref each) => self.run_loop(each)?,
            }
        }
        Ok(())
    }

    #[inline(never)]
    fn run_loop(&mut self, each: &Loop) -> Result<(), Stop> {
        let has_turns = each.count.is_none_or(|count| self.get(count) as i64 > 0);
        if has_turns
            && !(self.options.is_interpreted || self.options.takes_every_alarm)
            && let Some(ran) = self.run_natively(each)
        {
            return ran;
        }
        for carried in &each.carried {
            self.set(carried.variable, self.get(carried.initial));
        }
        for index in 0..each.count.map_or(i64::MAX, |count| self.get(count) as i64) {
            self.set(each.index, index as u64);
            self.run(&each.body)?;
            let goes_on = self.get(each.go_on) != 0;
            // One variable may be the next value of another.
            for (word, carried) in self.words.iter_mut().zip(&each.carried) {
                *word = self.registers[carried.next.index()];
            }
            for (&word, carried) in self.words.iter().zip(&each.carried) {
                self.registers[carried.variable.index()] = word;
            }
            if !goes_on {
                break;
            }
            self.turns += 1;
            if self.turns == TURNS_BETWEEN_POLLS {
                self.turns = 0;
                self.runtime.poll()?;
            }
        }
        Ok(())
    }

    fn gather(&mut self, registers: &[Reg]) {
        for (word, register) in self.words.iter_mut().zip(registers) {
            *word = self.registers[register.index()];
        }
    }

    #[inline(never)]
    pub fn call(&mut self, call: &Call) -> Result<(), Failed> {
        if let Some(roots) = &call.roots {
            self.gather(roots);
            self.runtime.keep_only(&self.words[..roots.len()]);
        }
        self.gather(&call.inputs);
        self.runtime.step(call.step, self.words)?;
        for (&word, register) in self.words.iter().zip(&call.outputs) {
            self.registers[register.index()] = word;
        }
        Ok(())
    }

    #[cold]
    pub fn leave(&mut self, exit: Exit) -> Stop {
        let block = exit.block.map_or(&[][..], |block| &self.program.exits[block.0 as usize]);
        self.run(block).err().unwrap_or(Stop::Exit(exit.tag))
    }
}

/// # Safety
///
/// The address must be that of a `cell`, which need not be aligned.
#[inline(always)]
unsafe fn load(cell: Cell, address: u64) -> u64 {
    let address = std::ptr::with_exposed_provenance::<u8>(address as usize);
    // SAFETY: by this function's contract.
    unsafe {
        match cell {
            Cell::I8 => address.cast::<i8>().read() as u64,
            Cell::U8 => address.read().into(),
            Cell::I16 => address.cast::<i16>().read_unaligned() as u64,
            Cell::U16 => address.cast::<u16>().read_unaligned().into(),
            Cell::I32 => address.cast::<i32>().read_unaligned() as u64,
            Cell::U32 | Cell::F32 => address.cast::<u32>().read_unaligned().into(),
            Cell::I64 | Cell::F64 => address.cast::<u64>().read_unaligned(),
        }
    }
}

/// # Safety
///
/// As for [`load`], and the cell must be writable.
#[inline(always)]
unsafe fn store(cell: Cell, address: u64, value: u64) {
    let address = std::ptr::with_exposed_provenance_mut::<u8>(address as usize);
    // SAFETY: by this function's contract.
    unsafe {
        match cell {
            Cell::I8 | Cell::U8 => address.write(value as u8),
            Cell::I16 | Cell::U16 => address.cast::<u16>().write_unaligned(value as u16),
            Cell::I32 | Cell::U32 | Cell::F32 => {
                address.cast::<u32>().write_unaligned(value as u32);
            }
            Cell::I64 | Cell::F64 => address.cast::<u64>().write_unaligned(value),
        }
    }
}
