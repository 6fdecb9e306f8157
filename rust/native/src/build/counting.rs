//! Branches that only count, as in `if inside: hits += 1`.
//!
//! A Python int may overflow, and the check for that would keep such a branch from becoming a
//! select, although data makes it hard to predict. So both arms are computed with no check, and the
//! real branch is taken only in the rare case that one of them has overflowed.

use super::Builder;
use crate::op::{Int, Op};
use crate::program::{Block, Branch, Inst, Reg};

impl Builder {
    /// The bool that `inst` requires to be false, if it is a check for overflow.
    pub(super) fn overflow_checked_by(&self, inst: &Inst) -> Option<Reg> {
        let &Inst::Check { test, expected: false, .. } = inst else { return None };
        let super::Source::Pure(Op::Int(op), _) = self.defs[test.index()].source else {
            return None;
        };
        matches!(op, Int::AddOverflows | Int::SubOverflows | Int::MulOverflows).then_some(test)
    }

    /// Takes the branch on `test` for the sake of its checks, if one of the `overflows` is true.
    pub(super) fn recheck(&mut self, overflows: Vec<Reg>, test: Reg, arms: [Block; 2]) {
        let Some(any) = overflows.into_iter().reduce(|a, b| self.int(Int::Or, a, b)) else {
            return;
        };
        let branch = |test, arms| Inst::If(Branch { test, arms, results: Vec::new() }.into());
        self.push(branch(any, [vec![branch(test, arms)], Vec::new()]));
    }
}
