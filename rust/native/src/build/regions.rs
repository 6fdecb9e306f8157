//! Adding loops and branches.
//!
//! A loop is built on a *guess* about each value that it carries, such as that a stride never
//! changes or that a counter is never negative. The guess is proved by induction when the loop is
//! closed. If that fails, it is weakened and the caller builds the loop again.

use rustc_hash::FxHashMap;

use super::{ANY, Builder, Range, Role, Source};
use crate::independent::{Independence, Serial};
use crate::op::{Kind, Op};
use crate::program::{Block, Branch, Carried, Inst, Loop, Reg, walk};
use crate::shortcut::NO_STEP;

/// No loop lives to take this many turns: it would need years.
const MOST_TURNS: i64 = 1 << 60;
/// A branch whose arms have no more instructions than this, all cheap and pure, runs both.
const MOST_SPECULATED: usize = 6;
/// The ranges that are guessed, from the narrowest.
const GUESSED: [Range; 2] = [(0, 1), (0, i64::MAX)];

/// What is taken to hold of a carried value at the start of every turn.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Guess {
    /// It is what it was before the loop.
    Unchanged,
    /// It lies in this range.
    Within((i64, i64)),
}

pub(super) struct OpenLoop {
    count: Option<Reg>,
    index: Reg,
    /// What the body calls each carried value, and its value before the loop.
    carried: Vec<(Reg, Reg)>,
    independence: Result<Independence, Serial>,
}

/// One arm of a branch.
pub struct Arm {
    block: Block,
    outputs: Vec<Reg>,
}

impl Builder {
    /// `guess` if it holds of `value`, and otherwise the strongest weaker one that does.
    fn weakened(&self, guess: Guess, value: Reg) -> Guess {
        let (low, high) = match guess {
            Guess::Within(range) if self.is_within(value, range) => return guess,
            Guess::Within(range) => range,
            Guess::Unchanged => (0, 0),
        };
        let is_wider = |range: &Range| range.0 <= low && high <= range.1;
        let mut ranges = GUESSED.into_iter().filter(is_wider);
        let holds = |&range: &Range| self.kind(value) == Kind::Int && self.is_within(value, range);
        Guess::Within(ranges.find(holds).unwrap_or(ANY))
    }

    /// Opens the body of a loop of at most `count` turns. Returns its index and what it carries.
    pub fn open_loop(
        &mut self,
        count: Option<Reg>,
        initial: &[Reg],
        guesses: &mut [Guess],
    ) -> (Reg, Vec<Reg>) {
        let depth = self.scopes.len();
        let most = count.map_or(MOST_TURNS, |count| self.defs[count.index()].range.1);
        let mut carried = Vec::new();
        for (&initial, guess) in initial.iter().zip(guesses) {
            if *guess != Guess::Unchanged {
                *guess = self.weakened(*guess, initial);
            }
            carried.push(match *guess {
                Guess::Unchanged => (initial, initial),
                Guess::Within(range) => {
                    (self.define(self.kind(initial), depth, range, Source::Other), initial)
                }
            });
        }
        self.open(Role::Loop);
        self.forget_memory();
        let range = (0, most.clamp(1, MOST_TURNS) - 1);
        let index = self.define(Kind::Int, depth, range, Source::Other);
        if let Some(count) = count {
            self.learn(Some(self.form(count).offset(-1)));
            self.learn_less(index, count);
        }
        let variables = carried.iter().map(|&(variable, _)| variable).collect();
        self.loops.push(OpenLoop {
            count,
            index,
            carried,
            independence: Err(Serial::SharesElements),
        });
        (index, variables)
    }

    /// The steps that the open block takes, other than in exits.
    pub fn steps(&self) -> Vec<u32> {
        let mut steps = Vec::new();
        walk(&self.scopes[self.innermost()].block, &[], &mut |inst| {
            if let Inst::Call(call) | Inst::Alarm(_, call) = inst {
                steps.extend(Some(call.step).filter(|&step| step != NO_STEP));
            }
        });
        steps
    }

    /// Has the turns of the open loop [offered](crate::Runtime::take_turns) to the runtime, with this
    /// step and these `inputs`, if they share no register. The runtime answers for their memory, and
    /// gives each thread its own value of `private`, of which the loop may use only
    /// [pinned](Self::pinned) copies.
    pub fn declare_independent(&mut self, step: u32, inputs: Vec<Reg>, private: Option<Reg>) {
        let limits = [(); 2].map(|()| self.define(Kind::Int, 0, ANY, Source::Other));
        let independence = Independence::new(step, inputs, private, limits);
        self.loops.last_mut().expect("a loop is open").independence = Ok(independence);
    }

    /// Says why that is not done.
    pub fn declare_serial(&mut self, why: Serial) {
        self.loops.last_mut().expect("a loop is open").independence = Err(why);
    }

    /// Closes the open loop, which is known by `label` from then on, and returns what it has carried.
    /// If that is `None`, some `guesses` have been weakened, and the loop is dropped.
    pub fn close_loop(
        &mut self,
        (label, go_on): (usize, Reg),
        next: &[Reg],
        guesses: &mut [Guess],
    ) -> Option<Vec<Reg>> {
        let OpenLoop { count, index, carried, independence } =
            self.loops.pop().expect("a loop is open");
        assert_eq!((next.len(), guesses.len()), (carried.len(), carried.len()));
        let mut is_proved = true;
        for ((&(variable, initial), &next), guess) in carried.iter().zip(next).zip(guesses) {
            let is_equal = || self.is_at_most(next, initial) && self.is_at_most(initial, next);
            let is_unchanged = next == variable || self.kind(next) == Kind::Int && is_equal();
            if !is_unchanged {
                let weaker = self.weakened(*guess, next);
                is_proved &= std::mem::replace(guess, weaker) == weaker;
            }
        }
        let body = self.close();
        self.forget_memory();
        if !is_proved {
            return None;
        }
        let changing =
            carried.iter().zip(next).filter(|((variable, initial), _)| variable != initial);
        let changing: Vec<_> = changing
            .map(|(&(variable, initial), &next)| Carried { variable, initial, next })
            .collect();
        for each in &changing {
            self.defs[each.variable.index()].depth = self.innermost();
        }
        let code = Default::default();
        let each = Loop { count, index, carried: changing, body, go_on, label, code, independence };
        self.push(Inst::Loop(each.into()));
        Some(carried.into_iter().map(|(variable, _)| variable).collect())
    }

    /// Opens the arm that runs if the bool `test` is `truth`.
    pub fn open_arm(&mut self, test: Reg, truth: bool) {
        self.open(Role::Plain);
        self.assume(test, truth);
    }

    /// Closes that arm.
    pub fn close_arm(&mut self, outputs: Vec<Reg>) -> Arm {
        let known = |output: Reg| self.facts.truth(output).map(i64::from);
        let values: Vec<_> = outputs.iter().map(|&output| known(output)).collect();
        let block = self.close();
        let outputs = outputs.into_iter().zip(values);
        let outputs = outputs.map(|(output, value)| value.map_or(output, |x| self.integer(x)));
        Arm { block, outputs: outputs.collect() }
    }

    /// Adds a branch, whose first arm is for a true `test`. Returns the outputs of the one that runs.
    pub fn branch(&mut self, test: Reg, [then, otherwise]: [Arm; 2]) -> Vec<Reg> {
        assert_eq!(then.outputs.len(), otherwise.outputs.len());
        let pairs = then.outputs.into_iter().zip(otherwise.outputs);
        let arms = [then.block, otherwise.block];
        let is_cheap = |inst: &Inst| {
            matches!(inst, Inst::Pure { op, .. } if op.is_cheap())
                || self.overflow_checked_by(inst).is_some()
        };
        if arms[0].len() + arms[1].len() <= MOST_SPECULATED && arms.iter().flatten().all(is_cheap) {
            let moved = self.repeat(arms.iter().flatten());
            let new = |old: Reg| moved.get(&old).copied().unwrap_or(old);
            let overflows = arms.iter().flatten().filter_map(|inst| self.overflow_checked_by(inst));
            self.recheck(overflows.map(new).collect(), test, arms);
            return pairs.map(|(a, b)| self.select(test, new(a), new(b))).collect();
        }
        let mut results: Vec<(Reg, [Reg; 2])> = Vec::new();
        let mut join = |(a, b): (Reg, Reg)| {
            let known = results.iter().find(|(_, values)| *values == [a, b]);
            if let Some(same) = (a == b).then_some(a).or(known.map(|&(result, _)| result)) {
                return same;
            }
            let range = self.range_of(Op::Select, [test, a, b]);
            let source = Source::Joined([test, a, b]);
            let result = self.define(self.kind(a), self.innermost(), range, source);
            results.push((result, [a, b]));
            result
        };
        let outputs = pairs.map(&mut join).collect();
        self.push(Inst::If(Branch { test, arms, results }.into()));
        outputs
    }

    /// Adds the pure instructions of closed blocks again. Returns the new name of each result.
    fn repeat<'a>(&mut self, insts: impl Iterator<Item = &'a Inst>) -> FxHashMap<Reg, Reg> {
        let mut moved = FxHashMap::default();
        for inst in insts {
            let &Inst::Pure { op, result, operands } = inst else { continue };
            let [a, b, c] = operands.map(|old| moved.get(&old).copied().unwrap_or(old));
            let new = match op {
                Op::Int(op) => self.int(op, a, b),
                Op::Select => self.select(a, b, c),
                _ => self.pure(op, self.kind(result), [a, b, c]),
            };
            moved.insert(result, new);
        }
        moved
    }
}
