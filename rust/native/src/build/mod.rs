//! Building a program, and optimising it as it is built.
//!
//! The blocks that are open form a stack of *scopes*. A pure instruction is added just before the
//! outermost loop that changes none of its operands, and is then known to every later use.

mod arithmetic;
mod counting;
mod facts;
mod memory;
mod regions;

pub use facts::Linear;
use facts::{Facts, Mark};
pub use regions::{Arm, Guess};
use rustc_hash::FxHashMap;

use crate::independent;
use crate::op::{Cell, Function, Int, Kind, Op};
use crate::program::{Block, Call, Exit, ExitBlock, Inst, Program, Reg, walk};
use crate::screen::Screen;
use crate::shortcut::{NO_STEP, Shortcut};

/// The least and the greatest value of an integer.
type Range = (i64, i64);
const ANY: Range = (i64::MIN, i64::MAX);

/// What is known of a register wherever it is used.
struct Def {
    kind: Kind,
    /// The position of the scope that sets it.
    depth: usize,
    range: Range,
    source: Source,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Source {
    Constant(u64),
    Pure(Op, [Reg; 3]),
    /// The test of a branch, and the value after each of its arms.
    Joined([Reg; 3]),
    Other,
}

/// A computation that need not be repeated.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Key {
    Constant(Kind, u64),
    Pure(Op, [Reg; 3]),
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Role {
    Plain,
    Loop,
    Exit,
}

struct Scope {
    role: Role,
    block: Block,
    /// The computations that it holds.
    keys: Vec<Key>,
    /// What was known before it.
    mark: Mark,
}

/// A program under construction.
pub struct Builder {
    defs: Vec<Def>,
    scopes: Vec<Scope>,
    known: FxHashMap<Key, Reg>,
    facts: Facts,
    /// The registers that hold what is at some places, the newest last.
    contents: Vec<memory::Content>,
    exits: Vec<Block>,
    loops: Vec<regions::OpenLoop>,
    likely: Vec<(Reg, u64)>,
    /// The index from which each position has been made, where that may have been negative.
    indices: FxHashMap<Reg, Linear>,
}

impl Default for Builder {
    fn default() -> Self {
        let (defs, scopes, exits, loops) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        let (known, facts) = (FxHashMap::default(), Facts::default());
        let mut builder = Self {
            defs,
            scopes,
            known,
            facts,
            contents: Vec::new(),
            exits,
            loops,
            likely: Vec::new(),
            indices: FxHashMap::default(),
        };
        builder.open(Role::Plain);
        builder
    }
}

impl Builder {
    fn open(&mut self, role: Role) {
        let mark = self.facts.mark();
        self.scopes.push(Scope { role, block: Vec::new(), keys: Vec::new(), mark });
    }

    fn close(&mut self) -> Block {
        let scope = self.scopes.pop().expect("a scope is open");
        scope.keys.iter().for_each(|key| _ = self.known.remove(key));
        self.facts.forget_since(scope.mark);
        self.contents.retain(|content| content.depth < self.scopes.len());
        scope.block
    }

    fn innermost(&self) -> usize {
        self.scopes.len() - 1
    }

    fn push(&mut self, inst: Inst) {
        let depth = self.innermost();
        self.scopes[depth].block.push(inst);
    }

    fn define(&mut self, kind: Kind, depth: usize, range: Range, source: Source) -> Reg {
        self.defs.push(Def { kind, depth, range, source });
        Reg(self.defs.len() as u32 - 1)
    }

    fn remember(&mut self, key: Key, depth: usize, register: Reg) {
        if self.known.insert(key, register).is_none() {
            self.scopes[depth].keys.push(key);
        }
    }

    /// The scope in which to compute something from `operands`.
    fn home(&self, operands: &[Reg]) -> usize {
        let newest = operands.iter().map(|&operand| self.depth(operand)).max().unwrap_or(0);
        let mut inner = newest + 1..self.scopes.len();
        let first_loop = inner.find(|&depth| self.scopes[depth].role == Role::Loop);
        first_loop.filter(|_| !self.is_in_exit()).map_or(self.innermost(), |depth| depth - 1)
    }

    /// Whether the open block is that of an exit.
    pub fn is_in_exit(&self) -> bool {
        self.scopes[self.innermost()].role == Role::Exit
    }

    /// How many blocks are around the one that sets `register`. What is shallower changes less often.
    pub fn depth(&self, register: Reg) -> usize {
        self.defs[register.index()].depth
    }

    /// What `register` holds.
    pub fn kind(&self, register: Reg) -> Kind {
        self.defs[register.index()].kind
    }

    /// The register that holds these bits.
    pub fn constant(&mut self, kind: Kind, bits: u64) -> Reg {
        let key = Key::Constant(kind, bits);
        self.known.get(&key).copied().unwrap_or_else(|| {
            let range = if kind == Kind::Int { (bits as i64, bits as i64) } else { ANY };
            let register = self.define(kind, 0, range, Source::Constant(bits));
            self.known.insert(key, register);
            register
        })
    }

    /// The register that holds this integer.
    pub fn integer(&mut self, value: i64) -> Reg {
        self.constant(Kind::Int, value as u64)
    }

    /// The bits of `register`, if they are known here.
    pub fn value(&self, register: Reg) -> Option<i64> {
        match self.defs[register.index()].source {
            Source::Constant(bits) => Some(bits as i64),
            _ => self.facts.truth(register).map(i64::from),
        }
    }

    fn pure(&mut self, op: Op, kind: Kind, operands: [Reg; 3]) -> Reg {
        if let [Some(a), Some(b), Some(c)] = operands.map(|operand| self.value(operand)) {
            return self.constant(kind, op.apply([a as u64, b as u64, c as u64]));
        }
        if let Some(&known) = self.known.get(&Key::Pure(op, operands)) {
            return self.facts.truth(known).map_or(known, |truth| self.integer(truth.into()));
        }
        let (depth, range) = (self.home(&operands), self.range_of(op, operands));
        let result = self.define(kind, depth, range, Source::Pure(op, operands));
        self.scopes[depth].block.push(Inst::Pure { op, result, operands });
        self.remember(Key::Pure(op, operands), depth, result);
        result
    }

    /// Exits unless the bool `test` is as `expected`.
    pub fn check(&mut self, test: Reg, expected: bool, exit: Exit) {
        if self.value(test) == Some(expected.into()) {
            return;
        }
        match self.parts(test, expected) {
            Some(parts) if self.depth(test) == self.innermost() => {
                parts.into_iter().for_each(|(part, truth)| self.check(part, truth, exit));
            }
            _ => self.push(Inst::Check { test, expected, exit }),
        }
        self.assume(test, expected);
    }

    /// `index` as a distance from the start of an axis of `size`, where a negative one counts from
    /// the end. Exits if there is no such element.
    pub fn index(&mut self, index: Reg, size: Reg, exit: Exit) -> Reg {
        let zero = self.integer(0);
        let has_size = self.int(Int::Le, zero, size);
        self.check(has_size, true, exit);
        let (is_negative, is_below) = (self.int(Int::Lt, index, zero), self.is_less(index, size));
        let remainder = Key::Pure(Op::Int(Int::Mod), [index, size, size]);
        let is_checked = is_below && self.is_within_one_turn(index, size);
        // A pure result lets the address that is made of it leave the loop too.
        let is_invariant = self.home(&[index, size]) < self.innermost();
        let result = if is_checked {
            self.wrapped(index, size)
        } else if is_invariant || self.value(is_negative).is_some() {
            let result = self.wrapped(index, size);
            let is_inside = self.int(Int::LtU, result, size);
            self.check(is_inside, true, exit);
            result
        } else {
            let range = (0, self.defs[size.index()].range.1.max(1) - 1);
            let result = self.define(Kind::Int, self.innermost(), range, Source::Other);
            self.push(Inst::Index { result, index, size, exit });
            result
        };
        self.learn_index(index, size, result);
        if !self.known.contains_key(&remainder) {
            self.remember(remainder, self.innermost(), result);
        }
        result
    }

    /// `position` as a sum of other registers, provided that this sum is not negative.
    pub fn position(&self, position: Reg) -> Linear {
        let form = self.form(position);
        self.indices.get(&position).filter(|_| form == position.into()).cloned().unwrap_or(form)
    }

    /// A copy of `register` that is made here, and so is not moved out of any loop.
    pub fn pinned(&mut self, register: Reg) -> Reg {
        let result = self.define(Kind::Int, self.innermost(), ANY, Source::Other);
        self.push(Inst::Pure { op: Op::Extend(Cell::I64), result, operands: [register; 3] });
        result
    }

    fn call(
        &mut self,
        step: u32,
        inputs: Vec<Reg>,
        kinds: &[Kind],
        is_pure: bool,
        allocates: bool,
    ) -> Vec<Reg> {
        let depth = if is_pure { self.home(&inputs) } else { self.innermost() };
        let outputs = kinds.iter().map(|&kind| self.define(kind, depth, ANY, Source::Other));
        let outputs: Vec<_> = outputs.collect();
        let roots = (allocates && !self.is_in_exit()).then(Vec::new);
        let call = Call {
            step,
            function: None,
            inputs,
            outputs: outputs.clone(),
            is_pure,
            roots,
            ..Call::default()
        };
        self.scopes[depth].block.push(Inst::Call(call.into()));
        outputs
    }

    /// Takes a step, and gives its outputs, which are of these `kinds`.
    pub fn step(&mut self, step: u32, inputs: Vec<Reg>, kinds: &[Kind]) -> Vec<Reg> {
        self.forget_memory();
        self.call(step, inputs, kinds, false, false)
    }

    /// The same for a step before which the runtime is told [what to keep](crate::Runtime::keep_only).
    pub fn allocating_step(&mut self, step: u32, inputs: Vec<Reg>, kinds: &[Kind]) -> Vec<Reg> {
        self.forget_memory();
        self.call(step, inputs, kinds, false, true)
    }

    /// The same for a step that touches no memory and cannot fail, and so may be moved or dropped.
    pub fn pure_step(&mut self, step: u32, inputs: Vec<Reg>, kinds: &[Kind]) -> Vec<Reg> {
        self.call(step, inputs, kinds, true, false)
    }

    /// A pure step on one `f64`, which gives another and whether that is not finite. In a loop that
    /// cannot be vectorised, `function` gives the first in its place.
    pub fn step_or_function(&mut self, step: u32, function: Function, input: Reg) -> [Reg; 2] {
        let depth = self.home(&[input]);
        let outputs = self.pure_step(step, vec![input], &[Kind::F64, Kind::Int]);
        if let Some(Inst::Call(call)) = self.scopes[depth].block.last_mut() {
            call.function = Some(function);
        }
        [outputs[0], outputs[1]]
    }

    /// Takes a step that has one output, unless its `shortcut` gives that.
    pub fn step_by(&mut self, shortcut: Shortcut, step: u32, inputs: Vec<Reg>, kind: Kind) -> Reg {
        let output = self.define(kind, self.innermost(), ANY, Source::Other);
        let (outputs, shortcut) = (vec![output], Some(shortcut));
        let call = Call { step, function: None, inputs, outputs, shortcut, ..Call::default() };
        self.push(Inst::Call(call.into()));
        output
    }

    /// The `f64` that `function` gives. It may read memory, and its result is never taken to decline.
    pub fn reading(&mut self, function: Shortcut, inputs: [Reg; Shortcut::INPUTS]) -> Reg {
        self.step_by(function, NO_STEP, inputs.into(), Kind::F64)
    }

    /// Takes a step that has no output, if one of the `alarms` is true.
    pub fn alarm(&mut self, alarms: Vec<Reg>, step: u32, inputs: Vec<Reg>) {
        self.screened_alarm([alarms, Vec::new()], Vec::new(), step, inputs);
    }

    /// The same, but the `screened` ones may be ignored unless one of these `operations` of float
    /// arithmetic may have raised a flag. Each is a result and two operands.
    pub fn screened_alarm(
        &mut self,
        [mut alarms, mut screened]: [Vec<Reg>; 2],
        operations: Vec<[Reg; 3]>,
        step: u32,
        inputs: Vec<Reg>,
    ) {
        for list in [&mut alarms, &mut screened] {
            list.retain(|&alarm| self.value(alarm) != Some(0));
        }
        let screen = Screen { alarms: screened.len(), operations };
        let call = Call { step, function: None, inputs, screen, ..Call::default() };
        self.push(Inst::Alarm([alarms, screened].concat().into(), call.into()));
    }

    /// Promises that an output of a step, which nothing has used yet, lies in this range.
    pub fn promise(&mut self, output: Reg, range: (i64, i64)) {
        self.defs[output.index()].range = range;
    }

    /// Says that an integer is likely to have this value, for which machine code may be specialised.
    pub fn expect(&mut self, register: Reg, value: i64) {
        self.likely.push((register, value as u64));
    }

    /// Opens a block for later checks in the present one to exit through.
    pub fn open_exit(&mut self) {
        self.open(Role::Exit);
    }

    /// Closes that block.
    pub fn close_exit(&mut self) -> ExitBlock {
        let block = self.close();
        self.exits.push(block);
        ExitBlock(self.exits.len() as u32 - 1)
    }

    /// The finished program.
    pub fn finish(mut self) -> Program {
        let constant = |def: &Def| match def.source {
            Source::Constant(bits) => Some(bits),
            _ => None,
        };
        let mut program = Program {
            body: self.close(),
            kinds: self.defs.iter().map(|def| def.kind).collect(),
            constants: self.defs.iter().map(constant).collect(),
            ranges: self.defs.iter().map(|def| def.range).collect(),
            likely: self.likely,
            exits: self.exits,
            image: Vec::new(),
        };
        program.remove_dead_code();
        independent::confirm(&mut program.body, &program.constants);
        independent::call_functions(&mut program.body, false);
        program.find_roots();
        let mut words = 0;
        walk(&program.body, &program.exits, &mut |inst| match inst {
            Inst::Call(call) | Inst::Alarm(_, call) => {
                let roots = call.roots.as_ref().map_or(0, Vec::len);
                words = words.max(roots + call.inputs.len()).max(call.outputs.len());
            }
            Inst::Loop(each) => words = words.max(each.carried.len()).max(each.told().len()),
            _ => {}
        });
        let registers = program.constants.iter().map(|value| value.unwrap_or(0));
        Program { image: registers.chain(std::iter::repeat_n(0, words)).collect(), ..program }
    }
}
