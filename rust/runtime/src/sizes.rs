//! The size expressions of a program as one table of arithmetic, and their values in a call.
//!
//! Equal subexpressions are one entry, so the bounds of a slice are worked out once however many
//! layouts and steps use them. Each value remembers when it last changed, which tells a schedule
//! what is out of date.

use anyshape_graph::layout::PerAxis;
use anyshape_types::{Algebra, IntOp, SymInt, Symbol};
use indexmap::IndexSet;
use rustc_hash::{FxBuildHasher, FxHashMap};
use smallvec::SmallVec;

use crate::ExecutionPlan;

/// The position of an expression in a [`SizeTable`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Size(u32);

/// One size for each axis.
pub type Shape = SmallVec<[Size; 4]>;

/// A count of a schedule's updates. The first is 1.
pub type Tick = u64;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Entry {
    Constant(i64),
    /// The symbol of this number.
    Symbol(usize),
    Binary(IntOp, Size, Size),
}

/// Stands for a value that overflows, or that is not known yet. No size or index can use it.
const INVALID: i64 = i64::MIN;

pub struct SizeTable {
    constants: Vec<i64>,
    /// The other entries, under the stage from which each is known.
    stages: Vec<StageEntries>,
}

#[derive(Clone, Default)]
struct StageEntries {
    symbols: Vec<(Size, usize)>,
    /// Each comes after its operands.
    arithmetic: Vec<(Size, IntOp, Size, Size)>,
}

/// A table under construction.
pub struct TableBuilder<'a> {
    plan: &'a ExecutionPlan,
    entries: IndexSet<Entry, FxBuildHasher>,
    /// For each entry, the stage from which it is known, and whether a dynamic symbol is in it.
    facts: Vec<(usize, bool)>,
    known: FxHashMap<SymInt, Size>,
}

impl<'a> TableBuilder<'a> {
    pub fn new(plan: &'a ExecutionPlan) -> Self {
        Self { plan, entries: IndexSet::default(), facts: Vec::new(), known: FxHashMap::default() }
    }

    pub fn size(&mut self, size: &SymInt) -> Size {
        if let Some(value) = size.as_const() {
            return self.constant(value);
        }
        self.known.get(size).copied().unwrap_or_else(|| {
            let entry = size.fold(self);
            self.known.insert(size.clone(), entry);
            entry
        })
    }

    /// Whether `size` is expected to differ from one call to the next.
    pub fn is_dynamic(&self, size: Size) -> bool {
        self.facts[size.0 as usize].1
    }

    fn add(&mut self, entry: Entry, facts: (usize, bool)) -> Size {
        let (position, is_new) = self.entries.insert_full(entry);
        self.facts.extend(is_new.then_some(facts));
        Size(position as u32)
    }

    pub fn finish(self) -> SizeTable {
        let stages = vec![StageEntries::default(); self.plan.stage_inputs.len()];
        let mut table = SizeTable { constants: vec![INVALID; self.entries.len()], stages };
        for (position, (entry, (stage, _))) in self.entries.into_iter().zip(self.facts).enumerate()
        {
            let (size, stage) = (Size(position as u32), &mut table.stages[stage]);
            match entry {
                Entry::Constant(value) => table.constants[position] = value,
                Entry::Symbol(number) => stage.symbols.push((size, number)),
                Entry::Binary(op, a, b) => stage.arithmetic.push((size, op, a, b)),
            }
        }
        table
    }
}

impl Algebra for TableBuilder<'_> {
    type Value = Size;

    fn constant(&mut self, value: i64) -> Size {
        self.add(Entry::Constant(value), (0, false))
    }

    fn symbol(&mut self, symbol: &Symbol) -> Size {
        let number = self.plan.symbols.number(symbol).expect("a plan numbers all its symbols");
        let role = &self.plan.symbol_info[number];
        self.add(Entry::Symbol(number), (role.stage, role.is_dynamic))
    }

    fn binary(&mut self, op: IntOp, a: Size, b: Size) -> Size {
        let [left, right] = [a, b].map(|size| self.facts[size.0 as usize]);
        self.add(Entry::Binary(op, a, b), (left.0.max(right.0), left.1 || right.1))
    }
}

/// The value of each entry of a table, and when it last changed.
pub struct SizeValues(Vec<(i64, Tick)>);

impl SizeValues {
    pub fn new(table: &SizeTable) -> Self {
        Self(table.constants.iter().map(|&value| (value, 0)).collect())
    }

    /// Works out the entries that become known at `stage`, from the values of the symbols.
    pub fn update(&mut self, table: &SizeTable, stage: usize, symbols: &[i64], now: Tick) {
        let (values, entries) = (&mut self.0[..], &table.stages[stage]);
        let set = |known: &mut (i64, Tick), value: i64| {
            *known = (value, if known.0 == value { known.1 } else { now });
        };
        for &(size, number) in &entries.symbols {
            set(&mut values[size.0 as usize], symbols[number]);
        }
        for &(size, op, a, b) in &entries.arithmetic {
            let (a, b) = (values[a.0 as usize].0, values[b.0 as usize].0);
            let value = if a.min(b) == INVALID { None } else { op.eval(a, b).ok() };
            set(&mut values[size.0 as usize], value.unwrap_or(INVALID));
        }
    }

    #[inline]
    pub fn get(&self, size: Size) -> Option<i64> {
        Some(self.0[size.0 as usize].0).filter(|&value| value != INVALID)
    }

    #[inline]
    pub fn dims(&self, shape: &[Size]) -> Option<PerAxis<usize>> {
        let mut dims = PerAxis::new();
        for &size in shape {
            dims.push(self.get(size)?.try_into().ok()?);
        }
        Some(dims)
    }

    /// Whether `size` has changed after `then`.
    #[inline]
    pub fn has_changed(&self, size: Size, then: Tick) -> bool {
        self.0[size.0 as usize].1 > then
    }
}
