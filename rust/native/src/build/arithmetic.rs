//! Adding arithmetic, in the simplest form that the known facts allow.

use super::{ANY, Builder, Key, Linear, Range, Source};
use crate::op::{Cell, Function, Int, Kind, Op, Real};
use crate::program::Reg;

impl Builder {
    /// `op` of two integers.
    pub fn int(&mut self, op: Int, a: Reg, b: Reg) -> Reg {
        let (a, b) = self.ordered(op, a, b);
        if let Some(simpler) = self.identity(op, a, b).or_else(|| self.by_facts(op, a, b)) {
            return simpler;
        }
        let result = self.pure(Op::Int(op), Kind::Int, [a, b, b]);
        if self.value(result).is_none() {
            self.learn_of(op, [a, b], result);
        }
        result
    }

    /// The same with no reasoning about ranges, for addresses.
    pub fn address(&mut self, op: Int, a: Reg, b: Reg) -> Reg {
        let (mut a, mut b) = self.ordered(op, a, b);
        if let (Int::Add, (base, offset), Some(more)) = (op, self.split(a), self.value(b)) {
            (a, b) = (base, self.integer(offset.wrapping_add(more)));
        }
        self.identity(op, a, b).unwrap_or_else(|| self.pure(Op::Int(op), Kind::Int, [a, b, b]))
    }

    /// The opposite of a bool.
    pub fn not(&mut self, test: Reg) -> Reg {
        let one = self.integer(1);
        match self.defs[test.index()].source {
            _ if self.value(test).is_some() => self.address(Int::Xor, test, one),
            Source::Pure(Op::Int(Int::Lt), [a, b, _]) => self.int(Int::Le, b, a),
            Source::Pure(Op::Int(Int::Le), [a, b, _]) => self.int(Int::Lt, b, a),
            Source::Pure(Op::Int(Int::Eq), [a, b, _]) => self.int(Int::Ne, a, b),
            Source::Pure(Op::Int(Int::Ne), [a, b, _]) => self.int(Int::Eq, a, b),
            Source::Pure(Op::Int(Int::Xor), [a, b, _]) if b == one => a,
            _ => self.address(Int::Xor, test, one),
        }
    }

    /// `then` if the bool `test` is true, and else `otherwise`.
    pub fn select(&mut self, test: Reg, then: Reg, otherwise: Reg) -> Reg {
        if let Some(truth) = self.value(test) {
            return if truth != 0 { then } else { otherwise };
        }
        if then == otherwise {
            return then;
        }
        if [test, then, otherwise].iter().all(|&each| self.is_bool(each)) {
            let values = (self.value(then), self.value(otherwise));
            if then == test || values.0 == Some(1) {
                return self.int(Int::Or, test, otherwise);
            } else if otherwise == test || values.1 == Some(0) {
                return self.int(Int::And, test, then);
            } else if values == (Some(0), Some(1)) {
                return self.not(test);
            }
        }
        match self.defs[test.index()].source {
            Source::Pure(Op::Int(Int::Lt | Int::Le), [a, b, _]) if (a, b) == (then, otherwise) => {
                self.int(Int::Min, a, b)
            }
            Source::Pure(Op::Int(Int::Lt | Int::Le), [a, b, _]) if (b, a) == (then, otherwise) => {
                self.int(Int::Max, a, b)
            }
            _ => self.pure(Op::Select, self.kind(then), [test, then, otherwise]),
        }
    }

    /// An integer, wrapped to the range of `cell`.
    pub fn extend(&mut self, cell: Cell, value: Reg) -> Reg {
        if self.is_within(value, cell.range()) {
            return value;
        }
        self.pure(Op::Extend(cell), Kind::Int, [value; 3])
    }

    /// `op` on floats of `kind`. An op of one operand is given it twice.
    pub fn real(&mut self, kind: Kind, op: Real, a: Reg, b: Reg) -> Reg {
        use Real::{Eq, IsNotFinite, Le, Lt, Ne, ToInt};
        if let Some(whole) = self.round_trip(kind, op, a) {
            return whole;
        }
        if op == IsNotFinite && self.is_known_to_fit(a) {
            return self.integer(0);
        }
        let gives_int = matches!(op, Eq | Ne | Lt | Le | IsNotFinite | ToInt);
        let op = if kind == Kind::F32 { Op::F32(op) } else { Op::F64(op) };
        self.pure(op, if gives_int { Kind::Int } else { kind }, [a, b, b])
    }

    /// The operand of `x`, if that is a float which has been rounded to a whole number.
    fn unrounded(&self, x: Reg) -> Option<Reg> {
        use Real::{Ceil, Floor, Round, Trunc};
        match self.defs[x.index()].source {
            Source::Pure(Op::F32(op) | Op::F64(op), [operand, ..]) => {
                matches!(op, Floor | Ceil | Trunc | Round).then_some(operand)
            }
            _ => None,
        }
    }

    /// Whether the float `x` is nearer to 0 than the least value of the signed `cell`.
    pub fn fits(&mut self, x: Reg, cell: Cell) -> Reg {
        // Floats near that limit of 64 bits are whole already, and a guard may have tested this one.
        let x = self.unrounded(x).filter(|_| cell == Cell::I64).unwrap_or(x);
        let (kind, least) = (self.kind(x), self.integer(cell.range().0));
        let (least, size) =
            (self.real(kind, Real::FromInt, least, least), self.real(kind, Real::Abs, x, x));
        let limit = self.real(kind, Real::Neg, least, least);
        self.real(kind, Real::Lt, size, limit)
    }

    /// Whether a check has shown that the float `x` fits 64 bits, and so is finite.
    fn is_known_to_fit(&mut self, x: Reg) -> bool {
        let Source::Pure(Op::F32(Real::Abs) | Op::F64(Real::Abs), [x, ..]) =
            self.defs[x.index()].source
        else {
            return false;
        };
        let fits = self.fits(x, Cell::I64);
        self.value(fits) == Some(1)
    }

    /// `op` of `a` with no integer in between, if it turns a float that fitted one back again.
    fn round_trip(&mut self, kind: Kind, op: Real, a: Reg) -> Option<Reg> {
        let Source::Pure(Op::F32(Real::ToInt) | Op::F64(Real::ToInt), [x, ..]) =
            self.defs[a.index()].source
        else {
            return None;
        };
        let fits =
            (op == Real::FromInt && self.kind(x) == kind).then(|| self.fits(x, Cell::I64))?;
        (self.value(fits) == Some(1)).then(|| {
            let whole =
                if self.unrounded(x).is_some() { x } else { self.real(kind, Real::Trunc, x, x) };
            // An integer has no negative zero.
            let zero = self.constant(kind, 0);
            self.real(kind, Real::Add, whole, zero)
        })
    }

    /// `function` of two `f64`.
    pub fn function(&mut self, function: Function, a: Reg, b: Reg) -> Reg {
        self.pure(Op::Call(function), Kind::F64, [a, b, b])
    }

    /// The operands in one order, where that makes no difference: a constant comes last.
    fn ordered(&self, op: Int, a: Reg, b: Reg) -> (Reg, Reg) {
        let rank = |x: Reg| (self.value(x).is_some(), x);
        if op.commutes() && rank(a) > rank(b) { (b, a) } else { (a, b) }
    }

    fn identity(&mut self, op: Int, a: Reg, b: Reg) -> Option<Reg> {
        use Int::{Add, And, Eq, FloorDiv, Max, Min, Mul, Ne, Or, Shl, Shr, ShrU, Sub, Xor};
        Some(match (op, self.value(b)) {
            (Add | Sub | Or | Xor | Shl | Shr | ShrU, Some(0)) | (Mul | FloorDiv, Some(1)) => a,
            (Mul | And, Some(0)) => self.integer(0),
            (And | Or | Min | Max, _) if a == b => a,
            (And | Eq, Some(1)) | (Ne, Some(0)) if self.is_bool(a) => a,
            (Or, Some(1)) if self.is_bool(a) => self.integer(1),
            (Eq, Some(0)) if self.is_bool(a) => self.not(a),
            _ => return None,
        })
    }

    /// The exact value of an addition, a subtraction or a product with a constant.
    fn exact(&self, op: Int, a: Reg, b: Reg) -> Option<Linear> {
        match op {
            Int::Add | Int::AddOverflows => self.form(a).plus(1, &self.form(b)),
            Int::Sub | Int::SubOverflows => self.gap(a, b),
            _ => self.form(a).times(self.value(b)?),
        }
    }

    /// Whether the op that `overflows` asks about is known not to.
    fn never_wraps(&self, overflows: Int, a: Reg, b: Reg) -> bool {
        let checked = self.known.get(&Key::Pure(Op::Int(overflows), [a, b, b]));
        let fits = |sum: Linear| {
            self.proves(sum.plus(-1, &i64::MIN.into()))
                && self.proves(Linear::from(i64::MAX).plus(-1, &sum))
        };
        checked.is_some_and(|&test| self.value(test) == Some(0))
            || self.exact_range(overflows, a, b).is_some()
            || self.exact(overflows, a, b).is_some_and(fits)
    }

    fn by_facts(&mut self, op: Int, a: Reg, b: Reg) -> Option<Reg> {
        let is_signless = || self.is_natural(a) && self.is_natural(b);
        let truth = match op {
            _ if self.value(a).is_some() && self.value(b).is_some() => return None,
            Int::Min | Int::Max if self.is_at_most(a, b) => {
                return Some(if op == Int::Min { a } else { b });
            }
            Int::Min | Int::Max if self.is_at_most(b, a) => {
                return Some(if op == Int::Min { b } else { a });
            }
            Int::FloorDiv | Int::Mod => return self.quotient(op, a, b),
            Int::Lt if self.is_less(a, b) => true,
            Int::Le if self.is_at_most(a, b) => true,
            Int::Lt if self.is_at_most(b, a) => false,
            Int::Le if self.is_less(b, a) => false,
            Int::LtU if self.is_less(a, b) && is_signless() => true,
            Int::LeU if self.is_at_most(a, b) && is_signless() => true,
            Int::Eq | Int::Ne if self.is_less(a, b) || self.is_less(b, a) => op == Int::Ne,
            Int::Eq | Int::Ne if self.is_at_most(a, b) && self.is_at_most(b, a) => op == Int::Eq,
            Int::AddOverflows | Int::SubOverflows | Int::MulOverflows
                if self.never_wraps(op, a, b) =>
            {
                false
            }
            _ => return None,
        };
        Some(self.integer(truth.into()))
    }

    /// `index`, plus `size` if it is negative.
    pub(super) fn wrapped(&mut self, index: Reg, size: Reg) -> Reg {
        let zero = self.integer(0);
        let is_negative = self.int(Int::Lt, index, zero);
        if self.value(is_negative) == Some(0) {
            return index;
        }
        let from_end = self.int(Int::Add, index, size);
        self.select(is_negative, from_end, index)
    }

    /// `a // b` or `a % b` with no signed division, if there is a way.
    fn quotient(&mut self, op: Int, a: Reg, b: Reg) -> Option<Reg> {
        if let Some(&known) = self.known.get(&Key::Pure(Op::Int(op), [a, b, b])) {
            return Some(known);
        }
        if op == Int::Mod && self.is_less(a, b) && self.is_within_one_turn(a, b) {
            let position = self.wrapped(a, b);
            self.learn_index(a, b, position);
            return Some(position);
        }
        if !self.is_within(b, (1, i64::MAX)) {
            return None;
        }
        let power = self.value(b).filter(|divisor| divisor.count_ones() == 1);
        let room = self.form(b).times(2).and_then(|twice| twice.plus(-1, &self.form(a).offset(1)));
        let (is_natural, is_below_twice) = (self.is_natural(a), self.proves(room));
        let result = match (op, power) {
            (Int::Mod, Some(power)) => {
                let mask = self.integer(power - 1);
                self.address(Int::And, a, mask)
            }
            (_, Some(power)) => {
                let shift = self.integer(power.ilog2().into());
                self.address(Int::Shr, a, shift)
            }
            (Int::Mod, _) if is_natural && is_below_twice => {
                let (is_inside, rest) = (self.int(Int::Lt, a, b), self.int(Int::Sub, a, b));
                self.select(is_inside, a, rest)
            }
            (Int::Mod, _) if is_natural => self.address(Int::RemU, a, b),
            _ if is_natural => self.address(Int::DivU, a, b),
            _ => return None,
        };
        self.learn_of(op, [a, b], result);
        Some(result)
    }

    /// Notes what follows from `result` being `op` of the operands.
    fn learn_of(&mut self, op: Int, [a, b]: [Reg; 2], result: Reg) {
        let is_exact = |builder: &Self| op.overflow().is_some_and(|x| builder.never_wraps(x, a, b));
        match op {
            Int::Add | Int::Sub | Int::Mul if !self.facts.has_form(result) && is_exact(self) => {
                if let Some(form) = self.exact(op, a, b) {
                    self.facts.set_form(result, form);
                } else if op == Int::Mul && (a == b || self.is_natural(a) && self.is_natural(b)) {
                    self.learn(Some(result.into()));
                }
            }
            Int::Mod if self.is_within(b, (1, i64::MAX)) => {
                self.learn(Some(self.form(result)));
                self.learn_less(result, b);
            }
            Int::FloorDiv => {
                let Some(divisor) = self.value(b).filter(|&divisor| divisor > 0) else { return };
                let rest = self.form(a).plus(-divisor, &self.form(result));
                self.learn(rest.as_ref().and_then(|rest| Linear::from(divisor - 1).plus(-1, rest)));
                self.learn(rest);
            }
            _ => {}
        }
    }

    /// The range of a sum, a difference or a product, if those of the operands rule wrapping out.
    fn exact_range(&self, op: Int, a: Reg, b: Reg) -> Option<Range> {
        let [(a, b), (c, d)] = [a, b].map(|x| self.defs[x.index()].range);
        match op {
            Int::Add | Int::AddOverflows => a.checked_add(c).zip(b.checked_add(d)),
            Int::Sub | Int::SubOverflows => a.checked_sub(d).zip(b.checked_sub(c)),
            _ => {
                let ends =
                    [a.checked_mul(c)?, a.checked_mul(d)?, b.checked_mul(c)?, b.checked_mul(d)?];
                ends.into_iter().min().zip(ends.into_iter().max())
            }
        }
    }

    /// A range that holds the result of `op` wherever it is computed.
    pub(super) fn range_of(&self, op: Op, operands: [Reg; 3]) -> Range {
        let [a, b, c] = operands.map(|operand| self.defs[operand.index()].range);
        let op = match op {
            Op::Int(op) => op,
            Op::Select => return (b.0.min(c.0), b.1.max(c.1)),
            Op::Extend(cell) => return cell.range(),
            Op::F32(op) | Op::F64(op) => {
                let is_bool = matches!(op, Real::Eq | Real::Ne | Real::Lt | Real::Le);
                return if is_bool || op == Real::IsNotFinite { (0, 1) } else { ANY };
            }
            Op::Call(_) => return ANY,
        };
        let ones = |most: i64| (u64::MAX.checked_shr(most.leading_zeros()).unwrap_or(0)) as i64;
        match op {
            Int::Add | Int::Sub | Int::Mul => {
                self.exact_range(op, operands[0], operands[1]).unwrap_or(ANY)
            }
            Int::Min => (a.0.min(b.0), a.1.min(b.1)),
            Int::Max => (a.0.max(b.0), a.1.max(b.1)),
            Int::And if a.0 >= 0 && b.0 >= 0 => (0, a.1.min(b.1)),
            Int::And if a.0 >= 0 => (0, a.1),
            Int::And | Int::Mod | Int::RemU if b.0 >= 0 => (0, b.1),
            Int::Or | Int::Xor if a.0 >= 0 && b.0 >= 0 => (0, ones(a.1.max(b.1))),
            Int::Shr => (a.0.min(0), a.1.max(0)),
            Int::FloorDiv if b.0 >= 0 => (a.0.min(0), a.1.max(0)),
            Int::ShrU | Int::DivU if a.0 >= 0 => (0, a.1),
            Int::Eq | Int::Ne | Int::Lt | Int::Le | Int::LtU | Int::LeU => (0, 1),
            Int::AddOverflows | Int::SubOverflows | Int::MulOverflows => (0, 1),
            _ => ANY,
        }
    }
}
