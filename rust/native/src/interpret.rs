//! Running a program one instruction at a time.

use std::ops::Range;

use crate::independent::{Taken, Turns};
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

    /// Says which words of the next step, which allocates, are the owners that the program still needs.
    fn keep_only(&mut self, _words: Range<usize>) {}

    /// Is called every few milliseconds at the least, while loops run.
    fn poll(&mut self) -> Result<(), Failed>;

    /// Runs as many of the first `turns` as it sees fit. The step and its words are those of
    /// [`declare_independent`](crate::Builder::declare_independent).
    fn take_turns(&mut self, _step: u32, _: &[u64], _: &Turns<'_>) -> Result<Taken, Failed> {
        Ok(Taken { has_refused: true, ..Taken::default() })
    }

    /// Takes a pure step of two outputs for so many `lanes` at once, if it can. The first input is
    /// a column, and the others are words. It fills a column with the first output, and gives a
    /// second that will do for all lanes.
    ///
    /// # Safety
    ///
    /// The columns must be apart, and have that many numbers of the kinds of their registers.
    unsafe fn map(
        &mut self,
        _step: u32,
        _lanes: usize,
        _inputs: (*const u8, &[u64]),
        _output: *mut u8,
    ) -> Option<bool> {
        None
    }
}

/// How to run a program.
#[derive(Clone, Copy, Debug, Default)]
pub struct Options {
    /// Whether each alarm's step is taken even though none of its bools is true.
    pub takes_every_alarm: bool,
    /// Whether loops are interpreted too. They always are if every alarm is taken.
    pub is_interpreted: bool,
}

impl Options {
    fn is_plain(self) -> bool {
        self.is_interpreted || self.takes_every_alarm
    }
}

pub(crate) struct Interpreter<'a> {
    pub program: &'a Program,
    pub runtime: &'a mut dyn Runtime,
    pub options: Options,
    pub registers: &'a mut [u64],
    /// They come straight after the registers, where machine code finds them.
    pub words: &'a mut [u64],
    /// Whether it is running turns that will be undone if they come to an exit.
    pub skips_exits: bool,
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
        Interpreter::new(self, runtime, options, &mut memory).run(&self.body)
    }
}

impl<'a> Interpreter<'a> {
    pub fn new(
        program: &'a Program,
        runtime: &'a mut dyn Runtime,
        options: Options,
        memory: &'a mut [u64],
    ) -> Self {
        let (registers, words) = memory.split_at_mut(program.kinds.len());
        Self { program, runtime, options, registers, words, skips_exits: false, turns: 0 }
    }

    #[inline(always)]
    pub fn get(&self, register: Reg) -> u64 {
        self.registers[register.index()]
    }

    #[inline(always)]
    pub fn set(&mut self, register: Reg, value: u64) {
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
        for carried in &each.carried {
            self.set(carried.variable, self.get(carried.initial));
        }
        let first = if self.options.is_plain() { 0 } else { self.offer(each)? };
        self.run_turns(each, first..each.count.map_or(i64::MAX, |count| self.get(count) as i64))
    }

    /// Runs some turns of a loop, whose carried variables have been set for the first of them.
    pub fn run_turns(&mut self, each: &Loop, turns: Range<i64>) -> Result<(), Stop> {
        if !(turns.is_empty() || self.options.is_plain())
            && let Some(ran) = self.run_natively(each, turns.clone())
        {
            return ran;
        }
        for index in turns {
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

    /// Copies `registers` to the words from the `first` on.
    pub fn gather(&mut self, registers: &[Reg], first: usize) {
        for (word, register) in self.words[first..].iter_mut().zip(registers) {
            *word = self.registers[register.index()];
        }
    }

    /// Takes the step of `call`, whose words are its inputs and then its roots.
    #[inline]
    pub fn take_step(&mut self, call: &Call) -> Result<(), Failed> {
        if let Some(roots) = &call.roots {
            self.runtime.keep_only(call.inputs.len()..call.inputs.len() + roots.len());
        }
        self.runtime.step(call.step, self.words)
    }

    #[inline(never)]
    pub fn call(&mut self, call: &Call) -> Result<(), Failed> {
        self.gather(&call.inputs, 0);
        self.gather(call.roots.as_deref().unwrap_or_default(), call.inputs.len());
        self.take_step(call)?;
        for (&word, register) in self.words.iter().zip(&call.outputs) {
            self.registers[register.index()] = word;
        }
        Ok(())
    }

    #[cold]
    pub fn leave(&mut self, exit: Exit) -> Stop {
        let block = exit
            .block
            .filter(|_| !self.skips_exits)
            .map_or(&[][..], |block| &self.program.exits[block.0 as usize]);
        self.run(block).err().unwrap_or(Stop::Exit(exit.tag))
    }
}

/// # Safety
///
/// The address must be that of a `cell`, which need not be aligned.
#[inline(always)]
pub(crate) unsafe fn load(cell: Cell, address: u64) -> u64 {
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
