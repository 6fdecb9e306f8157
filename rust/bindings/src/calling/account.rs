//! What a function may spend on tracing, and on looking for a plan.
//!
//! Amounts are nanoseconds as estimated from counts, never read from a clock. This is only the
//! bookkeeping that each call needs; `_base/budget.py` sets the policy.

use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

use numpy::{PyUntypedArray, PyUntypedArrayMethods};
use pyo3::prelude::*;

use super::Call;
use crate::Object;

/// The most that can be saved up for searches.
const MOST_PATIENCE: i64 = 10_000_000;
/// What a call adds for searches even if nothing is known of its work.
const LEAST_PATIENCE: i64 = 50;
/// A search that costs no more than this is never charged for.
const FREE_SEARCH: i64 = 400;

#[pyclass(frozen, subclass, module = "anyshape._core")]
pub struct Account {
    balance: AtomicI64,
    /// The balance that the next trace waits for.
    price: AtomicI64,
    /// What a call that has no specialization earns: so much, and so much for 1,024 elements of arguments.
    per_call: AtomicI64,
    per_block: AtomicI64,
    /// What may be spent on guards that lead to no plan.
    patience: AtomicI64,
}

/// The GIL orders the threads, so there is no need for a locked instruction.
pub(super) fn add(counter: &AtomicI64, amount: i64) {
    counter.store(counter.load(Relaxed).saturating_add(amount), Relaxed);
}

fn elements(call: Call<'_, '_>) -> i64 {
    let size = |value: &Object<'_>| value.cast::<PyUntypedArray>().map_or(0, |a| a.len());
    let keywords = call.kwargs.into_iter().flat_map(|kwargs| kwargs.iter());
    let sizes = call.args.iter().map(size).chain(keywords.map(|(_, value)| size(&value)));
    sizes.fold(0, |sum: i64, size| sum.saturating_add(size as i64))
}

impl Account {
    pub(super) fn earn(&self, income: i64) {
        add(&self.balance, income);
    }

    /// What a call earns if no specialization knows it.
    pub(super) fn income_of(&self, call: Call<'_, '_>) -> i64 {
        let by_size = self.per_block.load(Relaxed).saturating_mul(elements(call)) >> 10;
        self.per_call.load(Relaxed).saturating_add(by_size)
    }

    pub(super) fn can_trace(&self) -> bool {
        self.balance.load(Relaxed) >= self.price.load(Relaxed)
    }

    pub(super) fn can_search(&self) -> bool {
        self.patience.load(Relaxed) >= 0
    }

    /// Notes what a call that earns `income` has spent on guards in vain.
    pub(super) fn note_search(&self, cost: i64, income: i64) {
        let cost = if cost > FREE_SEARCH { cost } else { 0 };
        let left = self.patience.load(Relaxed).saturating_add(income / 2 + LEAST_PATIENCE) - cost;
        self.patience.store(left.clamp(-MOST_PATIENCE, MOST_PATIENCE), Relaxed);
    }
}

#[pymethods]
impl Account {
    #[new]
    fn new() -> Self {
        let zero = || AtomicI64::new(0);
        let patience = AtomicI64::new(MOST_PATIENCE);
        Self { balance: zero(), price: zero(), per_call: zero(), per_block: zero(), patience }
    }

    #[getter]
    fn balance(&self) -> i64 {
        self.balance.load(Relaxed)
    }

    fn deposit(&self, amount: i64) {
        self.earn(amount);
    }

    fn set_terms(&self, price: i64, per_call: i64, per_element: f64) {
        self.price.store(price, Relaxed);
        self.per_call.store(per_call, Relaxed);
        self.per_block.store((per_element * 1024.0) as i64, Relaxed);
    }
}
