//! Loads and stores. A load is not made if a register is known to hold what is there.

use super::{Builder, Source};
use crate::op::{Cell, Int, Op};
use crate::program::{Inst, Place, Reg};

/// How many places are remembered.
const MOST_CONTENTS: usize = 128;

/// What is known to be in memory.
pub(super) struct Content {
    place: Place,
    value: Reg,
    /// The position of the scope in which it is known.
    pub depth: usize,
}

impl Builder {
    /// `address` as a register plus a constant.
    pub(super) fn split(&self, address: Reg) -> (Reg, i64) {
        match self.defs[address.index()].source {
            Source::Pure(Op::Int(Int::Add), [base, offset, _]) => {
                self.value(offset).map_or((address, 0), |offset| (base, offset))
            }
            _ => (address, 0),
        }
    }

    fn place(&self, cell: Cell, address: Reg, owner: Reg) -> Place {
        let (base, offset) = self.split(address);
        let (address, offset) = offset.try_into().map_or((address, 0), |offset| (base, offset));
        Place { cell, address, offset, owner }
    }

    fn note_content(&mut self, place: Place, value: Reg) {
        if self.contents.len() == MOST_CONTENTS {
            self.contents.remove(0);
        }
        self.contents.push(Content { place, value, depth: self.innermost() });
    }

    /// Notes that anything may have been written. What an exit does is never seen after it.
    pub fn forget_memory(&mut self) {
        if !self.is_in_exit() {
            self.contents.clear();
        }
    }

    /// The number at `address`, in the memory of `owner`.
    pub fn load(&mut self, cell: Cell, address: Reg, owner: Reg) -> Reg {
        let place = self.place(cell, address, owner);
        if let Some(known) = self.contents.iter().rfind(|known| known.place == place) {
            return known.value;
        }
        let result = self.define(cell.kind(), self.innermost(), cell.range(), Source::Other);
        self.push(Inst::Load { result, place });
        self.note_content(place, result);
        result
    }

    /// Writes `value`, which a `cell` must be able to hold, at `address`.
    pub fn store(&mut self, cell: Cell, address: Reg, owner: Reg, value: Reg) {
        let place = self.place(cell, address, owner);
        let is_apart = |other: Place| {
            let gap = u64::from(other.offset.abs_diff(place.offset));
            other.address == place.address && gap >= other.cell.size().max(cell.size())
        };
        self.contents.retain(|known| is_apart(known.place));
        self.push(Inst::Store { value, place });
        self.note_content(place, value);
    }
}
