//! Liveness: dropping what nothing needs, and telling each step that allocates what must be kept.

use std::collections::BTreeSet;

use crate::op::Kind;
use crate::program::{Block, Inst, Loop, Program, Reg, walk};

struct Needs<'a> {
    exits: &'a [Block],
    registers: Vec<bool>,
    has_grown: bool,
}

impl Needs<'_> {
    fn add(&mut self, register: Reg) {
        self.has_grown |= !std::mem::replace(&mut self.registers[register.index()], true);
    }

    fn has(&self, register: Reg) -> bool {
        self.registers[register.index()]
    }

    /// Adds what `block` needs, and says whether any of it must run.
    fn mark(&mut self, block: &[Inst]) -> bool {
        block.iter().rev().fold(false, |runs, inst| self.mark_one(inst) | runs)
    }

    fn mark_one(&mut self, inst: &Inst) -> bool {
        match inst {
            Inst::If(branch) => {
                let mut runs = false;
                for &(result, values) in &branch.results {
                    if self.has(result) {
                        values.into_iter().for_each(|value| self.add(value));
                        runs = true;
                    }
                }
                runs |= self.mark(&branch.arms[0]) | self.mark(&branch.arms[1]);
                if runs {
                    self.add(branch.test);
                }
                return runs;
            }
            Inst::Loop(each) => {
                for carried in &each.carried {
                    if self.has(carried.variable) {
                        self.add(carried.initial);
                        self.add(carried.next);
                    }
                }
                each.count.into_iter().chain([each.go_on]).for_each(|value| self.add(value));
                each.told().iter().for_each(|&value| self.add(value));
                self.mark(&each.body);
            }
            _ if is_unused(inst, &self.registers) => return false,
            _ => {
                inst.operands(&mut |operand| self.add(operand));
                let exits = self.exits;
                inst.exit_block().map(|exit| self.mark(&exits[exit]));
            }
        }
        true
    }
}

/// Whether `inst` has no effect, and no result that is `needed`.
fn is_unused(inst: &Inst, needed: &[bool]) -> bool {
    let mut is_unused = match inst {
        Inst::Pure { .. } | Inst::Load { .. } => true,
        Inst::Call(call) => call.is_pure,
        Inst::If(branch) => branch.arms.iter().all(Vec::is_empty),
        _ => false,
    };
    inst.results(&mut |result| is_unused &= !needed[result.index()]);
    is_unused
}

fn sweep(block: &mut Block, needed: &[bool]) {
    block.retain_mut(|inst| {
        match inst {
            Inst::If(branch) => {
                branch.results.retain(|(result, _)| needed[result.index()]);
                branch.arms.iter_mut().for_each(|arm| sweep(arm, needed));
            }
            Inst::Loop(each) => {
                each.carried.retain(|carried| needed[carried.variable.index()]);
                sweep(&mut each.body, needed);
            }
            _ => {}
        }
        !is_unused(inst, needed)
    });
}

/// The registers that `block` reads and does not set.
pub(crate) fn free_registers(block: &[Inst], exits: &[Block]) -> BTreeSet<Reg> {
    let mut free = BTreeSet::new();
    walk(block, exits, &mut |inst| inst.operands(&mut |operand| _ = free.insert(operand)));
    walk(block, exits, &mut |inst| inst.results(&mut |result| _ = free.remove(&result)));
    free
}

/// The same for a whole loop.
pub(crate) fn free_in_loop(each: &Loop, exits: &[Block]) -> BTreeSet<Reg> {
    let mut free = free_registers(&each.body, exits);
    free.extend(each.carried.iter().flat_map(|carried| [carried.initial, carried.next]));
    free.extend(each.count.iter().chain([&each.go_on]).chain(each.told()));
    walk(&each.body, exits, &mut |inst| inst.results(&mut |result| _ = free.remove(&result)));
    each.carried.iter().for_each(|carried| _ = free.remove(&carried.variable));
    free.remove(&each.index);
    free
}

struct Roots<'a> {
    exits: &'a [Block],
    /// Whether each register is an owner that can be freed. The runtime keeps those that constants name.
    is_owner: Vec<bool>,
}

impl Roots<'_> {
    fn add(&self, live: &mut BTreeSet<Reg>, registers: impl IntoIterator<Item = Reg>) {
        live.extend(registers.into_iter().filter(|register| self.is_owner[register.index()]));
    }

    /// Turns the owners that are `live` after `block` into those before it.
    fn find(&self, block: &mut Block, live: &mut BTreeSet<Reg>) {
        for inst in block.iter_mut().rev() {
            inst.results(&mut |result| _ = live.remove(&result));
            if let Inst::Loop(each) = inst {
                // What the body takes from outside is needed again by the next turn.
                self.add(live, free_registers(&each.body, self.exits));
                each.carried.iter().for_each(|carried| _ = live.remove(&carried.variable));
                self.add(live, each.carried.iter().map(|carried| carried.next));
                self.find(&mut each.body, live);
                each.carried.iter().for_each(|carried| _ = live.remove(&carried.variable));
                self.add(live, each.carried.iter().map(|carried| carried.initial));
            } else if let Inst::If(branch) = inst {
                let after = std::mem::take(live);
                for (side, arm) in branch.arms.iter_mut().enumerate() {
                    let mut inside = after.clone();
                    self.add(&mut inside, branch.results.iter().map(|(_, values)| values[side]));
                    self.find(arm, &mut inside);
                    live.append(&mut inside);
                }
            } else {
                inst.operands(&mut |operand| self.add(live, [operand]));
                if let Some(exit) = inst.exit_block() {
                    self.add(live, free_registers(&self.exits[exit], self.exits));
                }
                if let Inst::Call(call) = inst
                    && let Some(roots) = &mut call.roots
                {
                    roots.extend(live.iter());
                }
            }
        }
    }
}

impl Program {
    pub(crate) fn remove_dead_code(&mut self) {
        let registers = vec![false; self.kinds.len()];
        let mut needs = Needs { exits: &self.exits, registers, has_grown: true };
        while std::mem::take(&mut needs.has_grown) {
            needs.mark(&self.body);
        }
        let needed = needs.registers;
        self.exits.iter_mut().chain([&mut self.body]).for_each(|block| sweep(block, &needed));
    }

    pub(crate) fn find_roots(&mut self) {
        let kinds = self.kinds.iter().zip(&self.constants);
        let is_owner = kinds.map(|(&kind, value)| kind == Kind::Owner && value.is_none()).collect();
        Roots { exits: &self.exits, is_owner }.find(&mut self.body, &mut BTreeSet::new());
    }
}
