//! Finding a load that reads what the turn before has stored, as in `a[i] = f(a[i - 1])`.
//!
//! Such a value can stay in a register, which takes a trip through memory out of the chain that
//! limits the loop. The store is still made. It is the last of its turn and the load comes before
//! any of the next, so it does not matter what else shares that memory.

use rustc_hash::FxHashMap;

use crate::Linear;
use crate::op::{Int, Op};
use crate::program::{Inst, Loop, Place, Reg, walk};

/// The position of such a load in the body, and the value that is stored. Nothing before the load
/// can exit, so the first turn's may be made ahead of the loop.
pub fn forwarded(each: &Loop, constant: impl Fn(Reg) -> Option<u64>) -> Option<(usize, Reg)> {
    let may_write = |inst: &Inst| {
        let mut found = false;
        walk(std::slice::from_ref(inst), &[], &mut |inst| {
            found |= matches!(inst, Inst::Store { .. } | Inst::Call(_) | Inst::Loop(_));
        });
        found
    };
    let &Inst::Store { value, place: stored } = each.body.iter().rfind(|inst| may_write(inst))?
    else {
        return None;
    };
    // Each register that the loop sets, as a sum of its index and of those that it does not.
    let mut sums: FxHashMap<Reg, Option<Linear>> =
        each.carried.iter().map(|x| (x.variable, None)).collect();
    walk(&each.body, &[], &mut |inst| inst.results(&mut |result| _ = sums.insert(result, None)));
    let sum = |sums: &FxHashMap<Reg, Option<Linear>>, register: Reg| {
        let given = || constant(register).map_or(register.into(), |bits| Linear::from(bits as i64));
        sums.get(&register).cloned().unwrap_or_else(|| Some(given()))
    };
    for inst in &each.body {
        let &Inst::Pure { op: Op::Int(op), result, operands: [a, b, _] } = inst else { continue };
        let found = sum(&sums, a).zip(sum(&sums, b)).and_then(|(a, b)| match op {
            Int::Add => a.plus(1, &b),
            Int::Sub => a.plus(-1, &b),
            Int::Mul => b.as_const().map_or_else(|| b.times(a.as_const()?), |scale| a.times(scale)),
            _ => None,
        });
        sums.insert(result, found);
    }
    let address =
        |place: Place| sum(&sums, place.address)?.plus(1, &i64::from(place.offset).into());
    let written = address(stored)?;
    let step = written.terms().iter().find(|term| term.0 == each.index).map_or(0, |term| term.1);
    let before = written.plus(-1, &step.into())?;
    let front =
        each.body.iter().take_while(|inst| matches!(inst, Inst::Pure { .. } | Inst::Load { .. }));
    let is_match = |inst: &Inst| {
        matches!(inst, Inst::Load { place, .. }
            if place.cell == stored.cell && address(*place).as_ref() == Some(&before))
    };
    Some((front.into_iter().position(is_match)?, value))
}
