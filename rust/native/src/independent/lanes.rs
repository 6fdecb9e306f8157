//! The values of registers in several turns at once, and arithmetic on them.

use super::columns::{self, GROUP, Source};
use crate::op::{Int, Kind, Op, Real};
use crate::program::Reg;

/// The most turns that run at once.
pub const LANES: usize = 512;

/// The value of a register in each lane.
#[derive(Clone, Copy, PartialEq)]
#[repr(u64)]
pub enum Lanes {
    Same(u64),
    /// The first and the step, as of an index or an address. It may wrap.
    Steps(u64, u64),
    /// It has at least one group, and is aligned for its elements.
    Column(*const u8),
    /// Whether each float of such a column is not finite. That is nearly always so of none.
    NotFinite(*const u8, Kind),
}

/// The padding keeps the same lane of different columns out of the same set of the cache.
#[repr(align(64))]
struct Storage([u64; LANES + GROUP]);

/// One thread's registers and columns. It is kept from one loop to the next.
#[derive(Default)]
pub struct File {
    /// How many lanes are in use.
    pub len: usize,
    pub values: Vec<Lanes>,
    /// The two columns that each register may have been given, by their positions plus 1.
    homes: Vec<[u16; 2]>,
    housed: Vec<Reg>,
    storage: Vec<Box<Storage>>,
    used: usize,
    /// The column of the mask at each depth of branches, and the present depth.
    masks: Vec<u16>,
    depth: usize,
}

/// How many columns are set aside: one for each operand of an op, and a spare.
const TEMPORARIES: usize = 4;
pub const SPARE: usize = 3;

pub fn width(kind: Kind) -> usize {
    if kind == Kind::F32 { 4 } else { 8 }
}

impl File {
    /// Frees every column, for a loop in a program of so many `registers`.
    pub fn reset(&mut self, registers: usize) {
        self.housed.drain(..).for_each(|register| self.homes[register.index()] = [0; 2]);
        if self.values.len() < registers {
            self.values.resize(registers, Lanes::Same(0));
            self.homes.resize(registers, [0; 2]);
        }
        self.masks.clear();
        (self.used, self.depth) = (0, 0);
        (0..TEMPORARIES).for_each(|_| _ = self.allocate());
    }

    fn allocate(&mut self) -> u16 {
        if self.used == self.storage.len() {
            self.storage.push(Box::new(Storage([0; LANES + GROUP])));
        }
        self.used += 1;
        self.used as u16
    }

    /// The column at this position. Those below [`SPARE`] last only until the next op.
    pub fn column(&mut self, position: usize) -> *mut u8 {
        (&raw mut self.storage[position].0).cast()
    }

    /// The first or the second column of `register`'s own.
    pub fn home(&mut self, register: Reg, which: usize) -> *mut u8 {
        if self.homes[register.index()][which] == 0 {
            self.homes[register.index()][which] = self.allocate();
            self.housed.push(register);
        }
        self.column(usize::from(self.homes[register.index()][which]) - 1)
    }

    /// A column for the mask of a branch inside the present ones.
    pub fn push_mask(&mut self) -> *mut u8 {
        if self.depth == self.masks.len() {
            let column = self.allocate();
            self.masks.push(column);
        }
        self.depth += 1;
        self.column(usize::from(self.masks[self.depth - 1]) - 1)
    }

    pub fn pop_mask(&mut self) {
        self.depth -= 1;
    }

    /// Writes so many `lanes` of `value` into one of our columns.
    pub fn spell_out(&mut self, value: Lanes, kind: Kind, lanes: usize, to: *mut u8) {
        // SAFETY: each column has room for all lanes, and holds numbers of its register's kind.
        unsafe {
            let wide = std::slice::from_raw_parts_mut(to.cast::<u64>(), lanes);
            match value {
                Lanes::Same(bits) if kind == Kind::F32 => {
                    wide[..lanes.div_ceil(2)].fill(bits << 32 | bits);
                }
                Lanes::Same(bits) => wide.fill(bits),
                Lanes::Steps(first, step) => columns::count_from(wide, first, step),
                Lanes::Column(start) => to.copy_from(start, lanes * width(kind)),
                Lanes::NotFinite(start, kind) => {
                    let op = if kind == Kind::F32 { Op::F32 } else { Op::F64 }(Real::IsNotFinite);
                    columns::apply(op, false, lanes, to, [Source { start, moves: true }; 3]);
                }
            }
        }
    }

    /// `value` as a column, which may be the one at this `position`.
    pub fn as_column(&mut self, value: Lanes, kind: Kind, position: usize) -> *const u8 {
        if let Lanes::Column(start) = value {
            return start;
        }
        let to = self.column(position);
        self.spell_out(value, kind, self.len, to);
        to
    }

    /// Fills the column `to`, which is of `kind`, with `op` of the operands.
    #[inline(always)]
    pub fn apply(&mut self, op: Op, (to, kind): (*mut u8, Kind), operands: [(Lanes, Kind); 3]) {
        let mut sources = [Source { start: to, moves: false }; 3];
        for (position, (value, kind)) in operands.into_iter().enumerate() {
            sources[position] = match value {
                _ if position > 0 && operands[position - 1] == (value, kind) => {
                    sources[position - 1]
                }
                Lanes::Same(_) => {
                    let start = self.column(position);
                    self.spell_out(value, kind, GROUP, start);
                    Source { start, moves: false }
                }
                _ => Source { start: self.as_column(value, kind, position), moves: true },
            };
        }
        // SAFETY: the builder gives each op operands of the kinds that it takes.
        unsafe { columns::apply(op, kind == Kind::F32, self.len, to, sources) };
    }

    /// The bits of `value` in one lane.
    pub fn lane(&self, value: Lanes, kind: Kind, lane: usize) -> u64 {
        assert!(lane < self.len);
        // SAFETY: a column has all the lanes that are in use.
        unsafe {
            match value {
                Lanes::Same(bits) => bits,
                Lanes::Steps(first, step) => first.wrapping_add(step.wrapping_mul(lane as u64)),
                Lanes::Column(start) if kind == Kind::F32 => {
                    (*start.cast::<u32>().add(lane)).into()
                }
                Lanes::Column(start) => *start.cast::<u64>().add(lane),
                Lanes::NotFinite(start, kind) => {
                    let op = if kind == Kind::F32 { Op::F32 } else { Op::F64 }(Real::IsNotFinite);
                    op.apply([self.lane(Lanes::Column(start), kind, lane); 3])
                }
            }
        }
    }

    /// The first and the last of an integer that moves steadily and does not wrap.
    pub fn ends(&self, value: Lanes) -> Option<[i64; 2]> {
        let (first, step) = steps(value)?;
        let reach = (step as i64).checked_mul(self.len as i64 - 1)?;
        Some([first as i64, (first as i64).checked_add(reach)?])
    }

    /// The result of `op`, if it needs no column.
    #[inline(always)]
    pub fn fold(&self, op: Op, operands: [&Lanes; 3]) -> Option<Lanes> {
        use Int::{Add, AddOverflows, Le, LeU, Lt, LtU, Mul, MulOverflows, Sub, SubOverflows};
        let (op, a, b) = match (op, operands) {
            (Op::F32(Real::IsNotFinite), [&Lanes::Column(x), ..]) => {
                return Some(Lanes::NotFinite(x, Kind::F32));
            }
            (Op::F64(Real::IsNotFinite), [&Lanes::Column(x), ..]) => {
                return Some(Lanes::NotFinite(x, Kind::F64));
            }
            (Op::Select, [&Lanes::Same(test), &a, &b]) => {
                return Some(if test != 0 { a } else { b });
            }
            (Op::Int(op), [&a, &b, _]) => (op, a, b),
            _ => return None,
        };
        let ((x, dx), (y, dy)) = (steps(a)?, steps(b)?);
        let apply = |x: u64, y: u64| op.apply(x as i64, y as i64) as u64;
        let step = match op {
            Add | Sub => apply(dx, dy),
            Mul if dx == 0 || dy == 0 => apply(x, dy).wrapping_add(apply(dx, y)),
            _ => {
                // Each of these changes its answer at most once, or is true only at the ends.
                let ([x, last_x], [y, last_y]) = (self.ends(a)?, self.ends(b)?);
                let (first, last) = (op.apply(x, y), op.apply(last_x, last_y));
                let is_settled = match op {
                    Lt | Le => true,
                    LtU | LeU => x | last_x | y | last_y >= 0,
                    AddOverflows | SubOverflows => first == 0,
                    MulOverflows => first == 0 && (dx == 0 || dy == 0),
                    _ => false,
                };
                return (is_settled && first == last).then_some(Lanes::Same(first as u64));
            }
        };
        Some(if step == 0 { Lanes::Same(apply(x, y)) } else { Lanes::Steps(apply(x, y), step) })
    }
}

fn steps(value: Lanes) -> Option<(u64, u64)> {
    match value {
        Lanes::Same(first) => Some((first, 0)),
        Lanes::Steps(first, step) => Some((first, step)),
        _ => None,
    }
}
