//! Running many turns at once, as operations on arrays: each instruction is one pass over its lanes.
//!
//! Both arms of a branch run, each under a *mask* of the lanes that take it. An inner loop must have
//! the same count in every lane. As it goes, this estimates its own cost and that of machine code,
//! so that a loop which loses by vectors can leave them.

use std::cell::Cell as Slot;
use std::ops::Range;

use smallvec::SmallVec;

use super::columns::{self, Addresses, GROUP};
use super::lanes::{File, LANES, Lanes, SPARE, width};
use super::{Carried, Spoilt, Turns};
use crate::interpret::Runtime;
use crate::live::free_in_loop;
use crate::op::{Kind, Op, Real};
use crate::program::{Branch, Call, Inst, Loop, Place, Program, Reg, walk};

/// A longer body would need too many columns.
const MOST_INSTRUCTIONS: usize = 1000;
const TURNS_BETWEEN_POLLS: usize = 512;

/// About how many cycles some work takes for each lane: as vectors, and as machine code.
type Cost = (f32, f32);
const ARITHMETIC: Cost = (0.15, 0.3);
const DIVISION: Cost = (0.7, 4.0);
const ONE_BY_ONE: Cost = (2.0, 1.0);
const DENSE: Cost = (0.15, 0.35);
const SCATTERED: Cost = (1.0, 0.5);
const BRANCH: Cost = (0.6, 0.5);
const KERNEL: Cost = (4.0, 70.0);
const TURN: Cost = (0.0, 2.0);
/// The cycles of a branch that is mispredicted, of any instruction here, and of starting a chunk.
const MISPREDICTION: f32 = 12.0;
const INSTRUCTION: f32 = 16.0;
const CHUNK: f32 = 800.0;

/// What is worked out once about a loop that may run as vectors.
#[derive(Debug, Default)]
pub struct Facts {
    /// The registers from outside.
    free: Vec<Reg>,
    /// The owners of the memory that it writes.
    written: Vec<Reg>,
}

impl Facts {
    pub fn of(each: &Loop) -> Option<Self> {
        let (mut written, mut size, mut suits) = (Vec::new(), 0, true);
        walk(&each.body, &[], &mut |inst| {
            size += 1;
            match inst {
                Inst::Store { place, .. } => written.push(place.owner),
                Inst::Call(call) => suits &= call.is_pure,
                Inst::Loop(inner) => suits &= inner.count.is_some(),
                _ => {}
            }
        });
        let free = || free_in_loop(each, &[]).into_iter().collect();
        (suits && size <= MOST_INSTRUCTIONS).then(|| Self { free: free(), written })
    }
}

/// The lanes in which a block runs: all of them, or those that are not 0 in a column.
#[derive(Clone, Copy)]
struct Mask<'a> {
    column: Option<&'a [u64]>,
    count: usize,
}

impl Mask<'_> {
    fn has(self, lane: usize) -> bool {
        self.column.is_none_or(|column| column[lane] != 0)
    }
}

struct Vectors<'a> {
    program: &'a Program,
    written: &'a [Reg],
    runtime: &'a mut dyn Runtime,
    file: &'a mut File,
    cost: Cost,
    turns: usize,
}

/// Runs `chunk`. Returns what its last turn leaves, and whether vectors seem to have gained.
///
/// # Safety
///
/// As for [`Runner::run`](super::Runner::run).
pub unsafe fn run(
    turns: &Turns<'_>,
    chunk: Range<u64>,
    runtime: &mut dyn Runtime,
) -> Result<(Carried, bool), Spoilt> {
    thread_local!(static FILE: Slot<Option<Box<File>>> = const { Slot::new(None) });
    let Turns { program, each, independence, registers, .. } = *turns;
    let mut file = FILE.try_with(Slot::take).ok().flatten().unwrap_or_default();
    file.reset(registers.len());
    for register in &independence.facts.free {
        file.values[register.index()] = Lanes::Same(registers[register.index()]);
    }
    // The last chunk of a long loop may be short, and says nothing about the others.
    let is_typical = chunk.end - chunk.start >= turns.count.min(LANES as u64);
    let (written, cost) = (&independence.facts.written, (CHUNK, 0.0));
    let mut vectors = Vectors { program, written, runtime, file: &mut file, cost, turns: 0 };
    let ran = chunk.clone().step_by(LANES).try_for_each(|first| {
        let count = LANES.min((chunk.end - first) as usize);
        vectors.file.len = count;
        vectors.set(each.index, Lanes::Steps(first, 1));
        vectors.block(&each.body, Mask { column: None, count })
    });
    let last = |carried: &crate::program::Carried| vectors.lane(carried.next, vectors.file.len - 1);
    let has_gained = vectors.cost.0 < vectors.cost.1 || !is_typical;
    let outcome = ran.map(|()| (each.carried.iter().map(last).collect(), has_gained));
    let _ = FILE.try_with(|slot| slot.set(Some(file)));
    outcome
}

impl Vectors<'_> {
    fn get(&self, register: Reg) -> Lanes {
        self.file.values[register.index()]
    }

    fn set(&mut self, register: Reg, value: Lanes) {
        self.file.values[register.index()] = value;
    }

    fn kind(&self, register: Reg) -> Kind {
        self.program.kinds[register.index()]
    }

    fn lane(&self, register: Reg, lane: usize) -> u64 {
        self.file.lane(self.get(register), self.kind(register), lane)
    }

    /// The lanes of an integer, which last until the column at `position` is used again.
    fn integers<'a>(&mut self, register: Reg, position: usize) -> &'a [u64] {
        let start = self.file.as_column(self.get(register), Kind::Int, position);
        // SAFETY: a column has all the lanes that are in use.
        unsafe { std::slice::from_raw_parts(start.cast(), self.file.len) }
    }

    fn charge(&mut self, (ours, theirs): Cost, kind: Kind, mask: Mask<'_>) {
        self.cost.0 += INSTRUCTION + ours * (self.file.len * width(kind)) as f32 / 8.0;
        self.cost.1 += theirs * mask.count as f32;
    }

    /// Those of `mask` in which the bool `test` is `truth`, written into the column `to`.
    fn restrict<'a>(
        &mut self,
        mask: Mask<'_>,
        (test, truth): (Reg, bool),
        to: *mut u8,
    ) -> Mask<'a> {
        // SAFETY: it is a column of the file's, which is neither of the other two.
        let to = unsafe { std::slice::from_raw_parts_mut(to.cast(), self.file.len) };
        let count = columns::restrict(to, mask.column, self.integers(test, 0), truth);
        Mask { column: Some(&*to).filter(|_| count < self.file.len), count }
    }

    /// Whether the bool `test` is `truth` in any lane of `mask`.
    fn any(&mut self, test: Reg, truth: bool, mask: Mask<'_>) -> bool {
        match self.get(test) {
            Lanes::Same(bits) => return (bits != 0) == truth,
            Lanes::NotFinite(start, kind) if truth => {
                self.charge((ARITHMETIC.0, 2.0 * ARITHMETIC.1), kind, mask);
                let len = self.file.len;
                // SAFETY: the column has that many floats of that kind.
                let (wide, narrow): (&[f64], &[f32]) = unsafe {
                    match kind {
                        Kind::F32 => (&[], std::slice::from_raw_parts(start.cast(), len)),
                        _ => (std::slice::from_raw_parts(start.cast(), len), &[]),
                    }
                };
                if !columns::any_not_finite(wide, narrow) {
                    return false;
                }
            }
            _ => self.charge(ARITHMETIC, Kind::Int, mask),
        }
        let spare = self.file.column(SPARE);
        self.restrict(mask, (test, truth), spare).count > 0
    }

    fn block(&mut self, block: &[Inst], mask: Mask<'_>) -> Result<(), Spoilt> {
        for inst in block {
            self.cost.0 += INSTRUCTION;
            match *inst {
                Inst::Pure { op, result, operands: [a, b, c] } => {
                    let values = &mut self.file.values;
                    match (&values[a.index()], &values[b.index()], &values[c.index()]) {
                        (&Lanes::Same(a), &Lanes::Same(b), &Lanes::Same(c)) => {
                            values[result.index()] = Lanes::Same(op.apply([a, b, c]));
                        }
                        _ => self.pure(op, result, [a, b, c], mask),
                    }
                }
                Inst::Load { result, place } => self.load(result, place, mask),
                Inst::Store { value, place } => {
                    let column = self.file.as_column(self.get(value), self.kind(value), 1);
                    self.transfer::<true>(column.cast_mut(), place, mask);
                }
                Inst::Check { test, expected, .. } if self.any(test, !expected, mask) => {
                    return Err(Spoilt::Failed);
                }
                Inst::Check { .. } => {}
                Inst::Index { result, index, size, .. } => self.index(result, index, size, mask)?,
                Inst::Call(ref call) => self.call(call, mask)?,
                Inst::Alarm(ref alarms, ref call) => self.alarm(alarms, call, mask)?,
                Inst::If(ref branch) => self.branch(branch, mask)?,
                Inst::Loop(ref each) => self.repeat(each, mask)?,
            }
        }
        Ok(())
    }

    fn pure(&mut self, op: Op, result: Reg, operands: [Reg; 3], mask: Mask<'_>) {
        if let Some(folded) = self.file.fold(op, operands.map(|x| &self.file.values[x.index()])) {
            return self.set(result, folded);
        }
        let (to, kind) = (self.file.home(result, 0), self.kind(result));
        let cost = match op {
            Op::F32(Real::Div | Real::Sqrt) | Op::F64(Real::Div | Real::Sqrt) => DIVISION,
            _ if op.is_cheap() => ARITHMETIC,
            // It gains nothing, and the lanes outside the mask cost as much as those in it.
            _ => (30.0 + ONE_BY_ONE.0, 30.0),
        };
        self.charge(cost, kind, mask);
        let operands = operands.map(|operand| (self.get(operand), self.kind(operand)));
        self.file.apply(op, (to, kind), operands);
        self.set(result, Lanes::Column(to));
    }

    fn load(&mut self, result: Reg, place: Place, mask: Mask<'_>) {
        let (size, offset) = (place.cell.size(), i64::from(place.offset));
        // Memory that the loop never writes is a column as it stands.
        let is_column = |first: u64, step: u64| {
            let is_whole = mask.column.is_none() && self.file.len >= GROUP;
            let has_layout = size == width(place.cell.kind()) as u64 && step == size;
            is_whole
                && has_layout
                && first.wrapping_add_signed(offset).is_multiple_of(size)
                && !self.written.contains(&place.owner)
        };
        let value = match self.get(place.address) {
            Lanes::Same(address) => {
                let address = address.wrapping_add_signed(offset);
                // SAFETY: some lane is in the mask, and has passed the checks on this address.
                Lanes::Same(unsafe { crate::interpret::load(place.cell, address) })
            }
            Lanes::Steps(first, step) if is_column(first, step) => {
                self.charge((0.0, DENSE.1), Kind::Int, mask);
                let first = first.wrapping_add_signed(offset);
                Lanes::Column(std::ptr::with_exposed_provenance(first as usize))
            }
            _ => {
                let to = self.file.home(result, 0);
                self.transfer::<false>(to, place, mask);
                Lanes::Column(to)
            }
        };
        self.set(result, value);
    }

    fn transfer<const STORES: bool>(&mut self, column: *mut u8, place: Place, mask: Mask<'_>) {
        let offset = i64::from(place.offset) as u64;
        let (addresses, cost, kind) = match self.get(place.address) {
            Lanes::Steps(first, step) if step == place.cell.size() => {
                (Addresses::Dense(first.wrapping_add(offset)), DENSE, place.cell.kind())
            }
            _ => (Addresses::Each(self.integers(place.address, 0), offset), SCATTERED, Kind::Int),
        };
        self.charge(cost, kind, mask);
        let (column, places) = ((column, self.file.len), (addresses, mask.column));
        // SAFETY: each lane of the mask has passed the checks on its address.
        unsafe { columns::load_or_store::<STORES>(place.cell, column, places) };
    }

    fn index(&mut self, result: Reg, index: Reg, size: Reg, mask: Mask<'_>) -> Result<(), Spoilt> {
        let Lanes::Same(size) = self.get(size) else { return Err(Spoilt::NotVectors) };
        let ends = self.file.ends(self.get(index));
        if ends.is_some_and(|ends| ends.iter().all(|&end| (end as u64) < size)) {
            self.set(result, self.get(index));
            return Ok(());
        }
        self.charge((2.0 * ARITHMETIC.0, ARITHMETIC.1), Kind::Int, mask);
        let (to, indices) = (self.file.home(result, 0), self.integers(index, 0));
        self.set(result, Lanes::Column(to));
        // SAFETY: it is the result's own column.
        let to = unsafe { std::slice::from_raw_parts_mut(to.cast(), self.file.len) };
        columns::wrap(to, mask.column, indices, size).then_some(()).ok_or(Spoilt::Failed)
    }

    /// A pure step: once if its inputs are the same in all lanes, and else as a function of floats.
    fn call(&mut self, call: &Call, mask: Mask<'_>) -> Result<(), Spoilt> {
        if call.inputs.iter().all(|&input| matches!(self.get(input), Lanes::Same(_))) {
            let words = self.step(call, 0)?;
            call.outputs.iter().zip(words).for_each(|(&x, word)| self.set(x, Lanes::Same(word)));
            return Ok(());
        }
        let (&[first, ref others @ ..], &[result, flag]) = (&call.inputs[..], &call.outputs[..])
        else {
            return Err(Spoilt::NotVectors);
        };
        let constant = |&other: &Reg| match self.get(other) {
            Lanes::Same(bits) => Ok(bits),
            _ => Err(Spoilt::NotVectors),
        };
        let others: SmallVec<[u64; 2]> = others.iter().map(constant).collect::<Result<_, _>>()?;
        let (kind, mut input) = (self.kind(first), self.get(first));
        if let Some(column) = mask.column {
            // What the other lanes hold might raise a flag.
            let active = column.iter().position(|&is_active| is_active != 0).unwrap_or(0);
            let (spare, filler) = (self.file.column(SPARE), Lanes::Same(self.lane(first, active)));
            let test = (Lanes::Column(column.as_ptr().cast()), Kind::Int);
            self.file.apply(Op::Select, (spare, kind), [test, (input, kind), (filler, kind)]);
            input = Lanes::Column(spare);
        }
        let (input, to) = (self.file.as_column(input, kind, 0), self.file.home(result, 0));
        self.charge(KERNEL, kind, mask);
        // SAFETY: both columns have that many lanes, of their registers' kinds, and are apart.
        let ran = unsafe { self.runtime.map(call.step, self.file.len, (input, &others), to) };
        self.set(flag, Lanes::Same(ran.ok_or(Spoilt::NotVectors)?.into()));
        self.set(result, Lanes::Column(to));
        Ok(())
    }

    /// Takes a step for one lane, and gives its words.
    fn step(&mut self, call: &Call, lane: usize) -> Result<SmallVec<[u64; 16]>, Spoilt> {
        let mut words: SmallVec<_> = call.inputs.iter().map(|&x| self.lane(x, lane)).collect();
        words.resize(words.len().max(call.outputs.len()), 0);
        self.runtime.step(call.step, &mut words)?;
        Ok(words)
    }

    /// Whether this operation may have raised a flag in any lane, even outside the mask.
    fn may_raise(&mut self, operation: [Reg; 3], mask: Mask<'_>) -> bool {
        self.charge((4.0 * ARITHMETIC.0, 8.0 * ARITHMETIC.1), Kind::Int, mask);
        let columns = std::array::from_fn(|position| {
            let (value, kind) = (self.get(operation[position]), self.kind(operation[position]));
            (self.file.as_column(value, kind, position), kind)
        });
        // SAFETY: each column has all the lanes that are in use, of its register's kind.
        unsafe { columns::any_may_raise(columns, self.file.len) }
    }

    fn alarm(&mut self, alarms: &[Reg], call: &Call, mask: Mask<'_>) -> Result<(), Spoilt> {
        let (plain, screened) = alarms.split_at(alarms.len() - call.screen.alarms);
        let mut any = |alarms: &[Reg]| alarms.iter().any(|&alarm| self.any(alarm, true, mask));
        let is_due = any(plain)
            || any(screened) && call.screen.operations.iter().any(|&x| self.may_raise(x, mask));
        if !is_due {
            return Ok(());
        }
        self.charge((4.0 * ONE_BY_ONE.0, 0.0), Kind::Int, mask);
        for lane in (0..self.file.len).filter(|&lane| mask.has(lane)) {
            if alarms.iter().any(|&alarm| self.lane(alarm, lane) != 0) {
                self.step(call, lane)?;
                self.cost = (self.cost.0 + 4.0 * KERNEL.1, self.cost.1 + 3.0 * KERNEL.1);
            }
        }
        Ok(())
    }

    fn branch(&mut self, branch: &Branch, mask: Mask<'_>) -> Result<(), Spoilt> {
        let mut counts = [0; 2];
        for (side, arm) in branch.arms.iter().enumerate() {
            let inner = match self.get(branch.test) {
                Lanes::Same(bits) if (bits != 0) == (side == 0) => mask,
                Lanes::Same(_) => continue,
                _ if side == 1 && arm.is_empty() => {
                    Mask { column: None, count: mask.count - counts[0] }
                }
                _ => {
                    let to = self.file.push_mask();
                    let inner = self.restrict(mask, (branch.test, side == 0), to);
                    self.charge(BRANCH, Kind::Int, inner);
                    let ran = if inner.count > 0 { self.block(arm, inner) } else { Ok(()) };
                    self.file.pop_mask();
                    counts[side] = ran.map(|()| inner.count)?;
                    continue;
                }
            };
            counts[side] = inner.count;
            self.block(arm, inner)?;
        }
        self.cost.1 += MISPREDICTION * counts[0].min(counts[1]) as f32;
        for &(result, [then, otherwise]) in &branch.results {
            match counts {
                [_, 0] => self.set(result, self.get(then)),
                [0, _] => self.set(result, self.get(otherwise)),
                _ => self.pure(Op::Select, result, [branch.test, then, otherwise], mask),
            }
        }
        Ok(())
    }

    /// Ends a turn. A variable uses its two columns by turns, since it may be the next value of another.
    fn carry(&mut self, each: &Loop, parity: usize, mask: Mask<'_>) {
        let mut next = SmallVec::<[Lanes; 8]>::new();
        for carried in &each.carried {
            let (mut value, kind) = (self.get(carried.next), self.kind(carried.next));
            if let Lanes::Column(_) | Lanes::NotFinite(..) = value {
                let to = self.file.home(carried.variable, parity);
                self.file.spell_out(value, kind, self.file.len, to);
                self.charge((DENSE.0, 0.0), kind, mask);
                value = Lanes::Column(to);
            }
            next.push(value);
        }
        each.carried.iter().zip(&next).for_each(|(x, &value)| self.set(x.variable, value));
    }

    fn repeat(&mut self, each: &Loop, mask: Mask<'_>) -> Result<(), Spoilt> {
        let Some(Lanes::Same(count)) = each.count.map(|count| self.get(count)) else {
            return Err(Spoilt::NotVectors);
        };
        each.carried
            .iter()
            .for_each(|carried| self.set(carried.variable, self.get(carried.initial)));
        for index in 0..(count as i64).max(0) as u64 {
            self.set(each.index, Lanes::Same(index));
            self.block(&each.body, mask)?;
            self.charge(TURN, Kind::Int, mask);
            let Lanes::Same(goes_on) = self.get(each.go_on) else { return Err(Spoilt::NotVectors) };
            if !each.carried.is_empty() {
                self.carry(each, index as usize % 2, mask);
            }
            self.turns += 1;
            if goes_on == 0 {
                break;
            } else if self.turns.is_multiple_of(TURNS_BETWEEN_POLLS) {
                self.runtime.poll()?;
            }
        }
        Ok(())
    }
}
