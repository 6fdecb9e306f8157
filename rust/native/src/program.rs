//! A program: a tree of blocks of instructions.
//!
//! Invariant: each register is set in one place, which comes before all its uses. The only ones
//! that change within their block are a loop's index and what it carries.

use crate::independent::{Independence, Serial, Spread};
use crate::machine::{Engine, Versions};
use crate::op::{Cell, Function, Kind, Op};
use crate::screen::Screen;
use crate::shortcut::Shortcut;

/// A register.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Reg(pub(crate) u32);

impl Reg {
    pub(crate) fn index(self) -> usize {
        self.0 as usize
    }
}

/// Instructions that run only on the way out of a program.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ExitBlock(pub(crate) u32);

/// What happens when a check fails: the block runs, and the program stops with the tag.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Exit {
    /// What runs first.
    pub block: Option<ExitBlock>,
    /// The caller's number for the reason.
    pub tag: u32,
}

pub(crate) type Block = Vec<Inst>;

#[derive(Debug)]
pub(crate) enum Inst {
    /// An op that takes fewer operands repeats its last.
    Pure {
        op: Op,
        result: Reg,
        operands: [Reg; 3],
    },
    Load {
        result: Reg,
        place: Place,
    },
    Store {
        value: Reg,
        place: Place,
    },
    /// Exits unless the bool `test` is as expected.
    Check {
        test: Reg,
        expected: bool,
        exit: Exit,
    },
    /// Gives `index`, counted from the end if it is negative, and exits unless that is below `size`.
    Index {
        result: Reg,
        index: Reg,
        size: Reg,
        exit: Exit,
    },
    Call(Box<Call>),
    /// A call that is made only if one of these bools is true, which is rare.
    Alarm(Box<[Reg]>, Box<Call>),
    If(Box<Branch>),
    Loop(Box<Loop>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Place {
    pub cell: Cell,
    /// The address is this register's plus the offset.
    pub address: Reg,
    pub offset: i32,
    /// It is named only to keep the memory alive.
    pub owner: Reg,
}

/// A step of the runtime's.
#[derive(Debug, Default)]
pub(crate) struct Call {
    pub step: u32,
    pub inputs: Vec<Reg>,
    pub outputs: Vec<Reg>,
    pub is_pure: bool,
    /// If the step allocates: the owners that are live, so that the rest can be freed first.
    pub roots: Option<Vec<Reg>>,
    pub shortcut: Option<Shortcut>,
    /// What [takes its place](crate::Builder::step_or_function) in a loop that cannot be vectorised.
    pub function: Option<Function>,
    /// Only an alarm's is ever used.
    pub screen: Screen,
}

#[derive(Debug)]
pub(crate) struct Branch {
    pub test: Reg,
    /// For a true test, and for a false one.
    pub arms: [Block; 2],
    /// Each result, and its value after each arm.
    pub results: Vec<(Reg, [Reg; 2])>,
}

#[derive(Debug)]
pub(crate) struct Loop {
    /// The most turns. With none, only `go_on` ends the loop.
    pub count: Option<Reg>,
    pub index: Reg,
    pub carried: Vec<Carried>,
    pub body: Block,
    /// A bool, read at the end of each turn.
    pub go_on: Reg,
    /// The caller's number for it.
    pub label: usize,
    pub code: Versions,
    pub independence: Result<Independence, Serial>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Carried {
    /// It keeps its last value after the loop.
    pub variable: Reg,
    pub initial: Reg,
    pub next: Reg,
}

impl Loop {
    /// What the runtime is told of it, if its turns are independent.
    pub fn told(&self) -> &[Reg] {
        self.independence.as_ref().map_or(&[], |independence| &independence.inputs)
    }
}

/// How a loop has run so far.
#[derive(Clone, Copy, Debug)]
pub struct History {
    /// The caller's number for it.
    pub label: usize,
    /// What has run its turns one at a time.
    pub engine: Engine,
    /// What else has been done with them, or why nothing can be.
    pub spread: Result<Spread, Serial>,
}

/// A finished program.
#[derive(Debug)]
pub struct Program {
    pub(crate) kinds: Vec<Kind>,
    /// The value of each register that is a constant.
    pub(crate) constants: Vec<Option<u64>>,
    /// The least and the greatest value of each that is an integer.
    pub(crate) ranges: Vec<(i64, i64)>,
    /// The values that some are likely to have.
    pub(crate) likely: Vec<(Reg, u64)>,
    pub(crate) body: Block,
    pub(crate) exits: Vec<Block>,
    /// The registers as a run starts, and then room for the most words that pass to or from a step,
    /// or from one turn to the next.
    pub(crate) image: Vec<u64>,
}

impl Program {
    pub(crate) fn is_bool(&self, register: Reg) -> bool {
        matches!(self.ranges[register.index()], (0 | 1, 0 | 1))
    }

    /// How each loop has run so far.
    pub fn histories(&self) -> Vec<History> {
        let mut histories = Vec::new();
        walk(&self.body, &[], &mut |inst| {
            if let Inst::Loop(each) = inst {
                let spread = each.independence.as_ref().map(Independence::spread);
                let (label, engine) = (each.label, each.code.engine());
                histories.push(History { label, engine, spread: spread.map_err(|&why| why) });
            }
        });
        histories
    }
}

impl Inst {
    /// Visits the registers that it reads, but not those that its blocks or its exit do.
    pub fn operands(&self, visit: &mut impl FnMut(Reg)) {
        let mut all = |registers: &[Reg]| registers.iter().copied().for_each(&mut *visit);
        match self {
            Self::Pure { operands, .. } => all(operands),
            Self::Load { place, .. } => all(&[place.address, place.owner]),
            Self::Store { value, place } => all(&[*value, place.address, place.owner]),
            Self::Check { test, .. } => all(&[*test]),
            Self::Index { index, size, .. } => all(&[*index, *size]),
            Self::Call(call) => {
                all(&call.inputs);
                all(call.roots.as_deref().unwrap_or_default());
            }
            Self::Alarm(alarms, call) => {
                all(alarms);
                all(call.screen.operations.as_flattened());
                all(&call.inputs);
            }
            Self::If(branch) => {
                all(&[branch.test]);
                branch.results.iter().for_each(|(_, values)| all(values));
            }
            Self::Loop(each) => {
                all(each.count.as_slice());
                all(&[each.go_on]);
                all(each.told());
                each.carried.iter().for_each(|carried| all(&[carried.initial, carried.next]));
            }
        }
    }

    /// Visits the registers that it sets, but not those that its blocks do.
    pub fn results(&self, visit: &mut impl FnMut(Reg)) {
        match self {
            Self::Pure { result, .. } | Self::Load { result, .. } | Self::Index { result, .. } => {
                visit(*result);
            }
            Self::Call(call) => call.outputs.iter().copied().for_each(visit),
            Self::If(branch) => branch.results.iter().for_each(|&(result, _)| visit(result)),
            Self::Loop(each) => {
                visit(each.index);
                each.carried.iter().for_each(|carried| visit(carried.variable));
            }
            Self::Store { .. } | Self::Check { .. } | Self::Alarm(..) => {}
        }
    }

    pub fn blocks(&self) -> &[Block] {
        match self {
            Self::If(branch) => &branch.arms,
            Self::Loop(each) => std::slice::from_ref(&each.body),
            _ => &[],
        }
    }

    pub fn exit_block(&self) -> Option<usize> {
        match self {
            Self::Check { exit, .. } | Self::Index { exit, .. } => Some(exit.block?.0 as usize),
            _ => None,
        }
    }
}

/// Visits each instruction of `block`, and of the blocks and the `exits` that those have.
pub(crate) fn walk<'a>(block: &'a [Inst], exits: &'a [Block], visit: &mut impl FnMut(&'a Inst)) {
    for inst in block {
        visit(inst);
        let exit = inst.exit_block().and_then(|exit| exits.get(exit));
        inst.blocks().iter().chain(exit).for_each(|inner| walk(inner, exits, visit));
    }
}
