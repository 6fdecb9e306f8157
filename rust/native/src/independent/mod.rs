//! Loops whose turns are independent, and so may run in any order: as vectors, or on several threads.
//!
//! Before such a loop runs, the [`Runtime`] is offered its [`Turns`]. It takes some of the first, a
//! *chunk* at a time, and undoes each chunk that would have exited or warned. The loop then goes on
//! as usual from the first turn that is left, so whatever can be seen happens there, and in order.

mod columns;
mod lanes;
mod vector;

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicI64};

pub use lanes::LANES;
use smallvec::SmallVec;

use crate::interpret::{Failed, Interpreter, Options, Runtime};
use crate::live::free_registers;
use crate::machine::weight;
use crate::op::{Op, Real};
use crate::program::{Block, Inst, Loop, Program, Reg, walk};

/// Fewer turns than this do not repay the cost of starting on vectors.
const LEAST_VECTORISED: i64 = 32;
/// A loop of fewer instructions than this, over all its turns, is not worth waking a thread for.
const LEAST_SHARED_WEIGHT: usize = 1 << 19;

/// Why the turns of a loop run one after another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Serial {
    /// A turn uses a value from the one before.
    Carries,
    /// A turn may end the loop.
    StopsEarly,
    /// Turns may write the same element, or read one that another writes.
    SharesElements,
    /// A turn takes a step that only the calling thread can take, or that cannot be undone.
    TakesSteps,
}

/// What has been done with a loop whose turns are independent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Spread {
    /// Whether it has run as vectors.
    pub is_vectorised: bool,
    /// Whether it has seemed to lose by that.
    pub has_lost: bool,
    /// Whether it has been shared among threads.
    pub is_shared: bool,
}

#[derive(Debug)]
pub(crate) struct Independence {
    /// What the runtime is told along with the turns.
    pub step: u32,
    pub inputs: Vec<Reg>,
    /// The address of memory of which each thread must have its own.
    pub private: Option<Reg>,
    /// Two registers that begin each run as 0: the least count at which to offer the turns at all,
    /// and the least at which to offer them to threads.
    pub offered_from: Reg,
    pub shared_from: Reg,
    pub least_shared: i64,
    /// The least count at which vectors may gain. It is learnt as the loop runs.
    pub least_vectorised: AtomicI64,
    pub facts: vector::Facts,
    pub was_vectorised: AtomicBool,
    pub has_lost: AtomicBool,
    pub was_shared: AtomicBool,
}

impl Independence {
    pub fn new(step: u32, inputs: Vec<Reg>, private: Option<Reg>, limits: [Reg; 2]) -> Self {
        Self {
            step,
            inputs,
            private,
            offered_from: limits[0],
            shared_from: limits[1],
            least_shared: 2,
            least_vectorised: i64::MAX.into(),
            facts: vector::Facts::default(),
            was_vectorised: false.into(),
            has_lost: false.into(),
            was_shared: false.into(),
        }
    }

    pub fn spread(&self) -> Spread {
        let is_shared = self.was_shared.load(Relaxed);
        let has_lost = self.has_lost.load(Relaxed);
        Spread { is_vectorised: self.was_vectorised.load(Relaxed), has_lost, is_shared }
    }
}

/// Checks the registers of each loop in `block`, now that dead code is gone. The builder's caller has
/// vouched only for their memory. Says whether any of them is independent.
pub(crate) fn confirm(block: &mut Block, constants: &[Option<u64>]) -> bool {
    let mut found = false;
    for inst in block {
        if let Inst::If(branch) = inst {
            branch.arms.iter_mut().for_each(|arm| found |= confirm(arm, constants));
        }
        let Inst::Loop(each) = inst else { continue };
        let has_independent = confirm(&mut each.body, constants);
        let mut read = free_registers(&each.body, &[]);
        read.extend(each.carried.iter().map(|carried| carried.next));
        if each.count.is_none() || constants[each.go_on.index()] != Some(1) {
            each.independence = Err(Serial::StopsEarly);
        } else if each.carried.iter().any(|carried| read.contains(&carried.variable)) {
            each.independence = Err(Serial::Carries);
        }
        found |= has_independent || each.independence.is_ok();
        let facts = each.independence.is_ok().then(|| vector::Facts::of(each)).flatten();
        let Ok(independence) = &mut each.independence else { continue };
        let mut has_known_cost = true;
        walk(&each.body, &[], &mut |inst| match inst {
            Inst::Loop(_) => has_known_cost = false,
            Inst::Call(call) => has_known_cost &= call.is_pure,
            _ => {}
        });
        if has_known_cost {
            independence.least_shared = (LEAST_SHARED_WEIGHT / weight(&each.body)).max(2) as i64;
        }
        // The inner of two such loops is the one that moves along rows.
        if let Some(facts) = facts
            && !has_independent
            && independence.private.is_none()
        {
            (independence.facts, independence.least_vectorised) = (facts, LEAST_VECTORISED.into());
        }
    }
    found
}

/// Replaces the steps in `block` that have a function, wherever turns will come one at a time. That
/// may change a result's last bit, so it goes by the program alone, and never by how a loop has run.
pub(crate) fn call_functions(block: &mut Block, is_in_loop: bool) {
    for mut inst in std::mem::take(block) {
        match &mut inst {
            Inst::Call(call) if let Some(function) = call.function.filter(|_| is_in_loop) => {
                let (input, result, flag) = (call.inputs[0], call.outputs[0], call.outputs[1]);
                block.push(Inst::Pure { op: Op::Call(function), result, operands: [input; 3] });
                inst = Inst::Pure {
                    op: Op::F64(Real::IsNotFinite),
                    result: flag,
                    operands: [result; 3],
                };
            }
            Inst::If(branch) => {
                branch.arms.iter_mut().for_each(|arm| call_functions(arm, is_in_loop))
            }
            Inst::Loop(each) => {
                let least = each.independence.as_mut().map(|x| *x.least_vectorised.get_mut());
                if least.unwrap_or(i64::MAX) == i64::MAX {
                    call_functions(&mut each.body, true);
                }
            }
            _ => {}
        }
        block.push(inst);
    }
}

/// The values that a loop carries, as some turn has left them.
pub type Carried = SmallVec<[u64; 4]>;

/// The turns of one such loop, as it is about to run.
pub struct Turns<'a> {
    program: &'a Program,
    each: &'a Loop,
    independence: &'a Independence,
    registers: &'a [u64],
    /// How many there are.
    pub count: u64,
    /// Whether they may be enough to share among threads.
    pub may_share: bool,
}

/// What a runtime has done with some [`Turns`].
#[derive(Debug, Default)]
pub struct Taken {
    /// How many it has run, from the first.
    pub turns: u64,
    /// What the last of those has left.
    pub carried: Carried,
    /// Whether several threads were asked to take part.
    pub was_shared: bool,
    /// Whether it wants no more offers of this loop during the present run.
    pub has_refused: bool,
}

/// Why a chunk has to be undone.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Spoilt {
    /// A check, a step or a poll has failed.
    Failed,
    /// It has turned out not to suit vectors, and will run without them if it is tried again.
    NotVectors,
}

impl From<Failed> for Spoilt {
    fn from(_: Failed) -> Self {
        Self::Failed
    }
}

/// One thread's means of running chunks.
pub struct Runner<'a> {
    turns: &'a Turns<'a>,
    private: u64,
    /// Its own registers and words, once it needs them.
    memory: Vec<u64>,
}

impl Turns<'_> {
    /// Whether chunks will run as vectors, for which they should have [`LANES`] turns or more.
    pub fn is_vectorised(&self) -> bool {
        self.count as i64 >= self.independence.least_vectorised.load(Relaxed)
    }

    /// A runner whose [private](crate::Builder::declare_independent) memory is at this address.
    pub fn runner(&self, private: u64) -> Runner<'_> {
        if !self.is_vectorised() {
            // Its first chunk may be timed, and that should not count the compiler.
            self.each.code.find(self.program, self.each, self.registers);
        }
        Runner { turns: self, private, memory: Vec::new() }
    }
}

impl Runner<'_> {
    /// Runs the turns in `chunk`, which must not be empty. No exit's block is run.
    ///
    /// # Safety
    ///
    /// As for [`Program::run`], and no other thread may be using memory that these turns write.
    pub unsafe fn run(
        &mut self,
        chunk: Range<u64>,
        runtime: &mut dyn Runtime,
    ) -> Result<Carried, Spoilt> {
        let Turns { program, each, independence, registers, count, .. } = *self.turns;
        if self.turns.is_vectorised() {
            // SAFETY: by this function's contract.
            let ran = unsafe { vector::run(self.turns, chunk, runtime) };
            match ran {
                Ok((_, has_gained)) => {
                    note(&independence.was_vectorised, true);
                    note(&independence.has_lost, !has_gained);
                    if !has_gained {
                        let least = if count < LANES as u64 { 2 * count as i64 } else { i64::MAX };
                        independence.least_vectorised.store(least, Relaxed);
                    }
                }
                Err(Spoilt::NotVectors) => independence.least_vectorised.store(i64::MAX, Relaxed),
                Err(Spoilt::Failed) => {}
            }
            return ran.map(|(carried, _)| carried);
        }
        if self.memory.is_empty() {
            self.memory.reserve_exact(program.image.len());
            self.memory.extend_from_slice(registers);
            self.memory.resize(program.image.len(), 0);
            independence.private.into_iter().for_each(|x| self.memory[x.index()] = self.private);
            keep_to_one_thread(&each.body, &mut self.memory);
        }
        let mut interpreter =
            Interpreter::new(program, runtime, Options::default(), &mut self.memory);
        interpreter.skips_exits = true;
        let ran = interpreter.run_turns(each, chunk.start as i64..chunk.end as i64);
        ran.map_err(|_| Spoilt::Failed)?;
        Ok(each.carried.iter().map(|carried| interpreter.get(carried.variable)).collect())
    }
}

/// Sets `flag`, with no write to a line that other threads share unless it changes.
fn note(flag: &AtomicBool, value: bool) {
    if flag.load(Relaxed) != value {
        flag.store(value, Relaxed);
    }
}

/// Stops the loops in `block` from being shared, for the rest of a run.
fn keep_to_one_thread(block: &[Inst], registers: &mut [u64]) {
    walk(block, &[], &mut |inst| {
        if let Inst::Loop(each) = inst
            && let Ok(independence) = &each.independence
        {
            registers[independence.shared_from.index()] = i64::MAX as u64;
        }
    });
}

impl Interpreter<'_> {
    /// Offers the turns of a loop to the runtime, if they are independent and enough. Returns the
    /// first that is left, for which the carried variables are then set.
    pub(crate) fn offer(&mut self, each: &Loop) -> Result<i64, Failed> {
        let (Ok(independence), Some(count)) = (&each.independence, each.count) else {
            return Ok(0);
        };
        let [count, offered_from, shared_from] =
            [count, independence.offered_from, independence.shared_from]
                .map(|register| self.get(register) as i64);
        if count < offered_from {
            return Ok(0);
        }
        let (mut shared_from, mut taken) =
            (shared_from.max(independence.least_shared), Taken::default());
        let (program, may_share) = (self.program, count >= shared_from);
        if may_share || count >= independence.least_vectorised.load(Relaxed) {
            self.gather(&independence.inputs, 0);
            let (registers, count) = (&*self.registers, count as u64);
            let turns = Turns { program, each, independence, registers, count, may_share };
            taken = self.runtime.take_turns(independence.step, self.words, &turns)?;
        }
        for (carried, &value) in each.carried.iter().zip(&taken.carried) {
            self.set(carried.variable, value);
        }
        if taken.was_shared {
            independence.was_shared.store(true, Relaxed);
        } else if may_share && !taken.has_refused {
            // It was too short, and so are the loops in it.
            shared_from = count.saturating_mul(4);
            keep_to_one_thread(&each.body, self.registers);
        }
        let least = shared_from.min(independence.least_vectorised.load(Relaxed));
        self.set(independence.shared_from, shared_from as u64);
        self.set(
            independence.offered_from,
            if taken.has_refused { i64::MAX } else { least } as u64,
        );
        Ok(taken.turns as i64)
    }
}
