//! Translating loops, and their polls.

use std::mem::offset_of;

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{Block, InstBuilder, MemFlagsData, Value};
use rustc_hash::FxHashMap;

use super::flow::{Condition, Emitter, Word};
use super::forward::forwarded;
use super::hoist::Hoisted;
use super::ops::type_of;
use super::{Mailbox, weight};
use crate::live::free_in_loop;
use crate::program::{Carried, Inst, Loop, Reg, walk};

/// An innermost loop polls after about this many cycles.
const CYCLES_BETWEEN_POLLS: usize = 1 << 17;
/// The loops around it poll after this many turns between them.
const TURNS_BETWEEN_POLLS: i64 = 512;

impl Emitter<'_, '_> {
    pub fn refuel(&mut self) {
        let full = self.integer(TURNS_BETWEEN_POLLS);
        self.write(Word::Fuel, full);
    }

    /// Fixes what the loop carries but never changes, such as the equal strides of two arrays that
    /// it swaps. Returns the rest.
    fn changing(&mut self, each: &Loop) -> Vec<Carried> {
        let initial = |carried: &Carried| Some((carried.variable, self.fixed(carried.initial)?));
        let mut fixed: FxHashMap<_, _> = each.carried.iter().filter_map(initial).collect();
        while let Some(changes) = each.carried.iter().find(|carried| {
            let next = fixed.get(&carried.next).copied().or_else(|| self.fixed(carried.next));
            fixed.get(&carried.variable).is_some_and(|&bits| next != Some(bits))
        }) {
            fixed.remove(&changes.variable);
        }
        fixed.iter().for_each(|(&variable, &bits)| self.fix(variable, bits));
        each.carried
            .iter()
            .copied()
            .filter(|carried| !fixed.contains_key(&carried.variable))
            .collect()
    }

    /// Ends the block with a jump to the first target if `index` is below `end`, or there is none.
    fn fork_below(&mut self, index: Value, end: Option<Value>, targets: [Block; 2]) {
        let is_below = match end {
            Some(end) => self.f.ins().icmp(IntCC::SignedLessThan, index, end),
            None => self.integer(1),
        };
        self.fork(Condition::NotZero(is_below), targets);
    }

    /// Goes on from the turn that the mailbox names, and from the interpreter's carried values.
    fn resume(&mut self, each: &Loop, carried: &[Carried]) {
        let first = self.mail(offset_of!(Mailbox, first));
        self.assign(each.index, first);
        for carried in carried {
            let value = self.fetch(carried.variable);
            self.assign(carried.variable, value);
        }
    }

    /// Offers the turns of an inner loop to the runtime, if its `count` has reached `least`.
    fn offer(&mut self, each: &Loop, carried: &[Carried], count: Value, least: Reg) {
        let ([offer, back, next], least) = (self.blocks(), self.fetch(least));
        self.fork_below(count, Some(least), [next, offer]);
        self.start_cold(offer);
        let variables = each.carried.iter().map(|carried| carried.variable);
        self.hand_over(free_in_loop(each, &[]).into_iter().chain(variables));
        let address = self.integer(std::ptr::from_ref(each).expose_provenance() as i64);
        let (context, field) = (self.read(Word::Context), offset_of!(Mailbox, offered));
        self.f.ins().store(MemFlagsData::trusted(), address, context, field as i32);
        self.call(None, true, back);
        self.start_cold(back);
        self.resume(each, carried);
        self.f.ins().jump(next, &[]);
        self.start(next);
    }

    pub fn repeat(&mut self, each: &Loop, is_outermost: bool) {
        let [before, after] = self.blocks();
        let (zero, mut count) = (self.integer(0), each.count.map(|count| self.get(count)));
        let carried = self.changing(each);
        for carried in &carried {
            let initial = self.get(carried.initial);
            self.assign(carried.variable, initial);
        }
        self.assign(each.index, zero);
        match (&each.independence, count) {
            (Ok(_), _) if is_outermost => {
                self.resume(each, &carried);
                count = Some(self.mail(offset_of!(Mailbox, end)));
            }
            (Ok(independence), Some(count)) => {
                self.offer(each, &carried, count, independence.offered_from);
            }
            _ => {}
        }
        let first = self.get(each.index);
        self.fork_below(first, count, [before, after]);

        self.start(before);
        if let Some(hoisted) = Hoisted::of(each) {
            let ([careful], one, exits) = (self.blocks(), self.integer(1), self.handovers.len());
            let last = count.map(|count| self.f.ins().isub(count, one));
            self.test_ends(&hoisted, each.index, &[&[first], last.as_slice()].concat(), careful);
            self.settled = hoisted.settled();
            self.turns(each, (count, &carried), after);
            self.settled.clear();
            // The second copy gives the registers other values.
            self.finish_exits(exits);
            self.start_cold(careful);
        }
        self.turns(each, (count, &carried), after);
        self.start(after);
    }

    /// Adds the turns of a loop, of which there is at least one. They end by jumping to `after`.
    fn turns(&mut self, each: &Loop, (count, carried): (Option<Value>, &[Carried]), after: Block) {
        let [resume, header, latch, between, pause] = self.blocks();
        let mut is_innermost = true;
        walk(&each.body, &[], &mut |inst| is_innermost &= !matches!(inst, Inst::Loop(_)));
        let chunk = (CYCLES_BETWEEN_POLLS / weight(&each.body)).max(1) as i64;
        let is_short =
            each.count.is_some_and(|count| self.program.ranges[count.index()].1 <= chunk);
        let forward = forwarded(each, |register| self.fixed(register)).map(|(position, stored)| {
            let Inst::Load { result, .. } = each.body[position] else {
                unreachable!("it is a load")
            };
            self.block(&each.body[..=position]);
            let (first, variable) =
                (self.get(result), self.f.declare_var(type_of(self.program.kinds[result.index()])));
            self.f.def_var(variable, first);
            (position, result, stored, variable)
        });
        self.f.ins().jump(resume, &[]);

        // An innermost loop runs in chunks, so that a turn tests one limit and no more.
        self.f.switch_to_block(resume);
        let (index, chunk) = (self.get(each.index), self.integer(chunk));
        let end = self.add(index, chunk);
        let limit = count.map_or(end, |count| self.f.ins().smin(end, count));
        self.f.ins().jump(header, &[]);

        self.f.switch_to_block(header);
        let mut body = &each.body[..];
        if let Some((position, result, _, variable)) = forward {
            self.block(&body[..position]);
            let value = self.f.use_var(variable);
            self.set(result, value);
            body = &body[position + 1..];
        }
        self.block(body);
        self.end_paths(|this| {
            let condition = this.condition(each.go_on);
            if let Some((_, _, stored, variable)) = forward {
                let value = this.get(stored);
                this.f.def_var(variable, value);
            }
            let next: Vec<_> = carried.iter().map(|carried| this.get(carried.next)).collect();
            carried
                .iter()
                .zip(next)
                .for_each(|(carried, next)| this.assign(carried.variable, next));
            this.fork(condition, [latch, after]);
        });

        self.start(latch);
        let (index, one) = (self.get(each.index), self.integer(1));
        let index = self.f.ins().iadd(index, one);
        self.assign(each.index, index);
        if is_innermost && is_short {
            self.fork_below(index, count, [header, after]);
        } else if is_innermost {
            self.fork_below(index, Some(limit), [header, between]);
            self.start(between);
            self.fork_below(index, count, [pause, after]);
            self.start_cold(pause);
            self.call(None, true, resume);
        } else {
            self.fork_below(index, count, [between, after]);
            self.start(between);
            let fuel = self.read(Word::Fuel);
            let fuel = self.f.ins().isub(fuel, one);
            self.write(Word::Fuel, fuel);
            self.fork(Condition::NotZero(fuel), [header, pause]);
            self.start_cold(pause);
            self.refuel();
            self.call(None, true, header);
        }
        self.f.seal_block(header);
        self.f.seal_block(resume);
    }
}
