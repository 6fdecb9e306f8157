//! Size expressions and the guards on them.
//!
//! A sum is added up from the term that changes least often, so that its front part leaves the
//! loops. Arithmetic wraps unless it is given an exit to take on overflow, as a guard's is.

use anyshape_graph::region::Test;
use anyshape_graph::{NodeId, Op};
use anyshape_native::{Builder, Exit, Int, Linear, Reg};
use anyshape_types::{Algebra, Comparison, Condition, IntOp, SymError, SymInt, Symbol};
use rustc_hash::FxHashMap;

use super::value::Value;
use super::{Body, Result, Scope};
use crate::CompileError;
use crate::control::step::Stop;

struct Arithmetic<'a> {
    builder: &'a mut Builder,
    symbols: &'a FxHashMap<Symbol, Reg>,
    exit: Option<Exit>,
}

impl Arithmetic<'_> {
    fn apply(&mut self, op: Int, a: Reg, b: Reg) -> Reg {
        if let Some(exit) = self.exit {
            let builder = &mut *self.builder;
            let mut demand = |op, x: Reg, y: Reg, truth| {
                let test = builder.int(op, x, y);
                builder.check(test, truth, exit);
            };
            if let Some(overflows) = op.overflow() {
                demand(overflows, a, b, false);
            } else if matches!(op, Int::FloorDiv | Int::Mod) {
                let [zero, minus_one, least] = [0, -1, i64::MIN].map(|x| builder.integer(x));
                let tests = [(b, zero), (b, minus_one), (a, least)];
                let [by_zero, by_minus_one, is_least] =
                    tests.map(|(x, y)| builder.int(Int::Eq, x, y));
                builder.check(by_zero, false, exit);
                let overflows = builder.int(Int::And, by_minus_one, is_least);
                if op == Int::FloorDiv {
                    builder.check(overflows, false, exit);
                }
            }
        }
        self.builder.int(op, a, b)
    }

    fn register(&mut self, sum: &Linear) -> Reg {
        let mut terms = sum.terms().to_vec();
        terms.sort_by_key(|&(register, scale)| (self.builder.depth(register), scale < 0, register));
        let (mut total, mut constant) = (None, sum.constant());
        if let (Some(exit), Err(_)) = (self.exit, i64::try_from(constant)) {
            let never = self.builder.integer(0);
            self.builder.check(never, true, exit);
        }
        for (register, scale) in terms {
            if scale < 0 && total.is_none() {
                total = Some(self.builder.integer(std::mem::take(&mut constant) as i64));
            }
            let factor = self.builder.integer(scale.abs());
            let term = self.apply(Int::Mul, register, factor);
            let op = if scale < 0 { Int::Sub } else { Int::Add };
            total = Some(total.map_or(term, |total| self.apply(op, total, term)));
        }
        let constant = self.builder.integer(constant as i64);
        total.map_or(constant, |total| self.apply(Int::Add, total, constant))
    }

    /// Whether `sum` compares so with 0. The term that changes most often is one side alone.
    fn compare(&mut self, sum: &Linear, comparison: Comparison) -> Reg {
        let newest = sum.terms().iter().max_by_key(|&&(x, _)| (self.builder.depth(x), x));
        let sides = newest.and_then(|&(register, scale)| {
            let alone = Linear::from(register).times(scale.abs())?;
            // `x - y < 0` is `x < y`, and `y - x < 0` is `y < x`.
            Some(if scale > 0 {
                (alone.clone(), alone.plus(-1, sum)?)
            } else {
                (sum.plus(1, &alone)?, alone)
            })
        });
        let (left, right) = sides.unwrap_or_else(|| (sum.clone(), 0.into()));
        // `x <= y - 1` is `x < y`, which needs no subtraction.
        let one = Linear::from(1);
        let (left, right, comparison) = match comparison {
            Comparison::Ge => (right, left, Comparison::Le),
            Comparison::Gt => (right, left, Comparison::Lt),
            _ => (left, right, comparison),
        };
        let (left, right, op) = match (comparison, left.plus(-1, &one), right.plus(1, &one)) {
            (Comparison::Le, _, Some(right)) if right.constant() == 0 => (left, right, Int::Lt),
            (Comparison::Le, Some(left), _) if left.constant() == 0 => (left, right, Int::Lt),
            (Comparison::Le, ..) => (left, right, Int::Le),
            (Comparison::Eq, ..) => (left, right, Int::Eq),
            (Comparison::Ne, ..) => (left, right, Int::Ne),
            _ => (left, right, Int::Lt),
        };
        let (left, right) = (self.register(&left), self.register(&right));
        self.builder.int(op, left, right)
    }
}

impl Algebra for Arithmetic<'_> {
    type Value = std::result::Result<Linear, Symbol>;

    fn constant(&mut self, value: i64) -> Self::Value {
        Ok(value.into())
    }

    fn symbol(&mut self, symbol: &Symbol) -> Self::Value {
        let &register = self.symbols.get(symbol).ok_or_else(|| symbol.clone())?;
        Ok(self.builder.value(register).map_or(register.into(), Linear::from))
    }

    fn binary(&mut self, op: IntOp, a: Self::Value, b: Self::Value) -> Self::Value {
        let (a, b) = (a?, b?);
        let scaled = || b.times(a.as_const()?);
        let (op, sum) = match op {
            IntOp::Add => (Int::Add, a.plus(1, &b)),
            IntOp::Sub => (Int::Sub, a.plus(-1, &b)),
            IntOp::Mul => (Int::Mul, scaled().or_else(|| a.times(b.as_const()?))),
            IntOp::FloorDiv => (Int::FloorDiv, None),
            IntOp::Mod => (Int::Mod, None),
            IntOp::Min => (Int::Min, None),
            IntOp::Max => (Int::Max, None),
        };
        Ok(sum.unwrap_or_else(|| {
            let (a, b) = (self.register(&a), self.register(&b));
            self.apply(op, a, b).into()
        }))
    }
}

impl Scope {
    /// `size` in its simplest form that needs only the symbols that are defined.
    pub(super) fn simplify(&self, size: &SymInt) -> SymInt {
        let simplest = self.known.simplify(size);
        let is_defined = || simplest.symbols().iter().all(|x| self.symbols.contains_key(x));
        if simplest == *size || is_defined() { simplest } else { size.clone() }
    }

    /// Simplifies by `condition` from here on.
    pub(super) fn learn(&mut self, condition: Condition) {
        self.is_unreachable |= self.known.assume(condition) == Err(SymError::Contradiction);
    }
}

/// The index and the size, if two conditions together say that `-size <= index < size`.
fn as_index(conditions: [&Condition; 2]) -> Option<(SymInt, SymInt)> {
    let [below, above] = conditions.map(|condition| match condition.comparison() {
        Comparison::Ge => Some(condition.expr().clone()),
        Comparison::Le => condition.expr().checked_neg().ok(),
        _ => None,
    });
    let (below, above, two) = (below?, above?, SymInt::from(2));
    let twice = below.checked_add(&above).ok()?.checked_add(&SymInt::ONE).ok()?;
    let size = twice.floor_div(&two).ok()?;
    let is_size = size.checked_mul(&two).ok()? == twice && size.bounds().lower() >= Some(0);
    is_size.then_some((above.checked_sub(&size).ok()?, size))
}

impl Body<'_> {
    fn arithmetic(&mut self, exit: Option<Exit>) -> Arithmetic<'_> {
        Arithmetic { builder: &mut self.shared.builder, symbols: &self.scope.symbols, exit }
    }

    /// The value of `size`. With an `exit`, that is taken on overflow.
    pub(super) fn size(&mut self, size: &SymInt, exit: Option<Exit>) -> Result<Reg> {
        let size = self.scope.simplify(size);
        let arithmetic = &mut self.arithmetic(exit);
        let sum = size.fold(arithmetic).map_err(CompileError::Undefined)?;
        Ok(arithmetic.register(&sum))
    }

    /// The value of `sum`, which wraps.
    pub(super) fn sum(&mut self, sum: &Linear) -> Reg {
        self.arithmetic(None).register(sum)
    }

    /// Whether `size` compares so with 0.
    pub(super) fn compare(
        &mut self,
        size: &SymInt,
        comparison: Comparison,
        exit: Option<Exit>,
    ) -> Result<Reg> {
        let arithmetic = &mut self.arithmetic(exit);
        let sum = size.fold(arithmetic).map_err(CompileError::Undefined)?;
        Ok(arithmetic.compare(&sum, comparison))
    }

    /// Tells the builder of a constraint that the spec has checked.
    pub(super) fn take_for_granted(&mut self, condition: &Condition) -> Result<()> {
        let too_big = self.exit(None, Stop::TooBig);
        let holds = self.compare(condition.expr(), condition.comparison(), Some(too_big))?;
        self.b().assume(holds, true);
        Ok(())
    }

    /// Defines the symbols among `dims` that are new as the sizes of `value`.
    pub(super) fn define_sizes(&mut self, value: &Value, dims: &[SymInt]) {
        let Value::Array(array) = value else { return };
        for (dim, &size) in dims.iter().zip(&array.dims) {
            if let Some(symbol) = dim.as_symbol() {
                self.scope.symbols.entry(symbol.clone()).or_insert(size);
            }
        }
    }

    /// `value` with the registers of `dims` for its sizes. Exits unless those are the same.
    pub(super) fn declare(
        &mut self,
        mut value: Value,
        dims: &[SymInt],
        exit: Exit,
    ) -> Result<Value> {
        self.define_sizes(&value, dims);
        if let Value::Array(array) = &mut value {
            for (dim, size) in dims.iter().zip(&mut array.dims) {
                let declared = self.size(dim, Some(exit))?;
                let is_same = self.b().int(Int::Eq, *size, declared);
                self.b().check(is_same, true, exit);
                *size = declared;
            }
        }
        Ok(value)
    }

    /// The index and the size, if the node at `position` and the next are the guards on an index.
    fn index_guards(&self, position: usize) -> Option<(SymInt, SymInt)> {
        let nodes = &self.graph.nodes;
        let (first, second) =
            (&nodes[NodeId::new(position)], nodes.get(NodeId::new(position + 1))?);
        match (&first.op, &second.op) {
            (Op::Guard(Test::Holds(a)), Op::Guard(Test::Holds(b)))
                if first.operands == second.operands =>
            {
                as_index([a, b])
            }
            _ => None,
        }
    }

    pub(super) fn guard(&mut self, id: NodeId, test: &Test) -> Result<()> {
        let node = &self.graph.nodes[id];
        let block = self.snapshot(node.operands[0])?;
        let exit = self.exit(Some(block), Stop::Exited(self.graph.origin(id).clone()));
        let holds = match test {
            Test::Fits(size) => return self.size(size, Some(exit)).map(drop),
            Test::True => self.scalar(node.operands[1])?.parts[0],
            Test::Holds(condition) => {
                // The two guards on an index are one unsigned comparison, which also wraps it.
                let starts_here = self.index_guards(id.index());
                if let Some((index, size)) = &starts_here {
                    let (index, size) =
                        (self.size(index, Some(exit))?, self.size(size, Some(exit))?);
                    self.b().index(index, size, exit);
                }
                if starts_here.or_else(|| self.index_guards(id.index() - 1)).is_some() {
                    self.scope.learn(condition.clone());
                    return Ok(());
                }
                let size = self.scope.simplify(condition.expr());
                let holds = self.compare(&size, condition.comparison(), Some(exit))?;
                self.scope.learn(condition.clone());
                holds
            }
        };
        self.b().check(holds, true, exit);
        Ok(())
    }
}
