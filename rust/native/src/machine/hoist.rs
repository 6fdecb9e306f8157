//! Making an innermost loop's checks once, before its first turn.
//!
//! A test that never changes need be made only once. One that compares two sums of the index and of
//! invariants holds in every turn if it does in the first and the last. If all such tests pass, a copy
//! of the loop runs that has none of them. If not, the loop runs as it was written, and so fails at
//! the right turn, if it comes to that check at all.

use cranelift_codegen::ir::{Block, Value};
use rustc_hash::{FxHashMap, FxHashSet};

use super::flow::{Condition, Emitter};
use crate::op::{Int, Op};
use crate::program::{Inst, Loop, Reg, walk};

/// A longer loop is not worth compiling twice.
const MOST_INSTRUCTIONS: usize = 400;

#[derive(Clone, Copy)]
enum Test {
    /// This bool has this value.
    Bool(Reg, bool),
    /// This index is neither negative nor as large as the size. The first is its position.
    Index([Reg; 3]),
}

/// The tests that can leave one loop.
#[derive(Default)]
pub struct Hoisted {
    tests: Vec<Test>,
    /// The registers that the loop sets.
    varying: FxHashSet<Reg>,
    /// How those are computed that move by the same amount in each turn, or compare two that do.
    sums: FxHashMap<Reg, (Int, [Reg; 2])>,
    comparisons: FxHashMap<Reg, (Int, [Reg; 2])>,
}

impl Hoisted {
    /// `None` unless there is enough to gain.
    pub fn of(each: &Loop) -> Option<Self> {
        let (mut this, mut size, mut is_innermost) = (Self::default(), 0, true);
        this.varying
            .extend(each.carried.iter().map(|carried| carried.variable).chain([each.index]));
        walk(&each.body, &[], &mut |inst| {
            (size, is_innermost) = (size + 1, is_innermost && !matches!(inst, Inst::Loop(_)));
            if is_innermost && size <= MOST_INSTRUCTIONS {
                inst.results(&mut |result| _ = this.varying.insert(result));
                this.add(inst, each.count.map(|_| each.index));
            }
        });
        (is_innermost && size <= MOST_INSTRUCTIONS && this.tests.len() >= 2).then_some(this)
    }

    fn add(&mut self, inst: &Inst, index: Option<Reg>) {
        use Int::{Add, AddOverflows, Le, LeU, Lt, LtU, Mul, MulOverflows, Sub, SubOverflows};
        let is_fixed = |register: Reg| !self.varying.contains(&register);
        let is_sum = |x: Reg| is_fixed(x) || Some(x) == index || self.sums.contains_key(&x);
        let bool_test = |test: Reg, truth: bool| {
            let holds_between = |&(op, _): &(Int, _)| match op {
                Lt | Le => true,
                LtU | LeU => truth,
                _ => !truth,
            };
            let can_leave =
                is_fixed(test) || self.comparisons.get(&test).is_some_and(holds_between);
            can_leave.then_some(Test::Bool(test, truth))
        };
        match *inst {
            Inst::Pure { op: Op::Int(op), result, operands: [a, b, _] }
                if is_sum(a) && is_sum(b) =>
            {
                let table = match op {
                    Mul | MulOverflows if !is_fixed(a) && !is_fixed(b) => return,
                    Add | Sub | Mul => &mut self.sums,
                    Lt | Le | LtU | LeU | AddOverflows | SubOverflows | MulOverflows => {
                        &mut self.comparisons
                    }
                    _ => return,
                };
                table.insert(result, (op, [a, b]));
            }
            Inst::Index { result, index, size, .. } if is_sum(index) && is_fixed(size) => {
                self.tests.push(Test::Index([result, index, size]));
            }
            Inst::Check { test, expected, .. } => self.tests.extend(bool_test(test, expected)),
            Inst::Alarm(ref alarms, _) => {
                let tests: Vec<_> = alarms.iter().filter_map(|&x| bool_test(x, false)).collect();
                self.tests.extend(tests);
            }
            _ => {}
        }
    }

    /// The bools that are then known, and the positions that are their indices.
    pub fn settled(&self) -> FxHashMap<Reg, bool> {
        let settled = |test: &Test| match *test {
            Test::Bool(register, truth) => (register, truth),
            Test::Index([position, ..]) => (position, true),
        };
        self.tests.iter().map(settled).collect()
    }
}

/// The tests of one loop at one of its ends.
struct End<'a> {
    hoisted: &'a Hoisted,
    values: FxHashMap<Reg, Value>,
    /// Where to go if one fails.
    careful: Block,
}

impl Emitter<'_, '_> {
    /// Jumps to `careful` unless the tests hold where `index` has each of these values.
    pub fn test_ends(&mut self, hoisted: &Hoisted, index: Reg, ends: &[Value], careful: Block) {
        for (position, &value) in ends.iter().enumerate() {
            let end = &mut End { hoisted, values: [(index, value)].into_iter().collect(), careful };
            for &test in &hoisted.tests {
                let (op, [a, b], truth) = match test {
                    Test::Index([_, index, size]) => (Int::LtU, [index, size], true),
                    Test::Bool(test, truth) => {
                        let Some(&(op, operands)) = hoisted.comparisons.get(&test) else {
                            if position == 0 {
                                let condition = self.condition(test);
                                self.demand(condition, truth, careful);
                            }
                            continue;
                        };
                        (op, operands, truth)
                    }
                };
                let [x, y] = [a, b].map(|operand| self.value_at(end, operand));
                // Read as unsigned, a number jumps where it changes sign.
                if matches!(op, Int::LtU | Int::LeU) && self.program.ranges[b.index()].0 < 0 {
                    let zero = self.integer(0);
                    self.demand_of(Int::Le, [zero, y], true, careful);
                }
                self.demand_of(op, [x, y], truth, careful);
            }
        }
    }

    /// The value of a sum at one end. It is checked not to wrap, or it might turn round in between.
    fn value_at(&mut self, end: &mut End<'_>, register: Reg) -> Value {
        if let Some(&known) = end.values.get(&register) {
            return known;
        }
        let Some(&(op, operands)) = end.hoisted.sums.get(&register) else {
            return self.get(register);
        };
        let [a, b] = operands.map(|operand| self.value_at(end, operand));
        if self.program.ranges[register.index()] == (i64::MIN, i64::MAX) {
            self.demand_of(op.overflow().expect("it is a sum"), [a, b], false, end.careful);
        }
        let value = self.int(op, a, b);
        end.values.insert(register, value);
        value
    }

    fn demand_of(&mut self, op: Int, [a, b]: [Value; 2], truth: bool, careful: Block) {
        let value = self.int(op, a, b);
        self.demand(Condition::NotZero(value), truth, careful);
    }

    fn demand(&mut self, condition: Condition, truth: bool, careful: Block) {
        let [next] = self.blocks();
        self.fork(condition, if truth { [next, careful] } else { [careful, next] });
        self.start(next);
    }
}
