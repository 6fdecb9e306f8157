//! The warnings of operations on scalars.
//!
//! A float operation that raises a flag leaves a result that is not finite, and so does most
//! arithmetic on that result. So a chain such as `a * b + c` costs one test, of its last value.
//! Only if that fails, and not just by a NaN or an infinity that was there before, is each operation
//! *replayed* by its kernel, to learn what NumPy would say.
//!
//! The test comes as late as it can: before the next write, host call, region or end of a body. A
//! side exit before then skips it, and Python, which does that work again, gives the warnings.

use anyshape_graph::SizeWarning;
use anyshape_native::{Int, Real, Reg};

use super::{Body, Result};
use crate::control::step::{Delivery, Site, Step};

/// The operations that have not been tested yet.
#[derive(Default)]
pub struct Watch {
    sites: Vec<Site>,
    operands: Vec<Reg>,
    /// Floats that are all finite if none of those operations has raised a flag.
    suspects: Vec<Reg>,
    /// The result and the operands of each operation that those stand for.
    arithmetic: Vec<[Reg; 3]>,
    /// Bools that are all false if no other operation has raised a flag.
    alarms: Vec<Reg>,
    /// A bool that is true if the frame is holding warnings.
    may_hold: Option<Reg>,
}

impl Watch {
    pub fn len(&self) -> usize {
        self.sites.len()
    }

    /// Says that the operations from this position on are the elements of one.
    pub fn merge_from(&mut self, first: usize) {
        let elements = self.sites.len() - first;
        self.sites.truncate(first + 1);
        self.sites.iter_mut().skip(first).for_each(|site| site.elements = elements);
    }

    /// Tests a later float in the place of one that is just as finite, since more may be made of it.
    pub fn follow(&mut self, sign: Sign) {
        if let Sign::AsFinite(result, operand) = sign {
            self.suspects.iter_mut().filter(|x| **x == operand).for_each(|x| *x = result);
        }
    }
}

/// How to tell that an operation may have raised a flag.
#[derive(Clone, Copy)]
pub enum Sign {
    /// It never does.
    None,
    /// This bool is true.
    Alarm(Reg),
    /// This float is not finite. It is made of these operands, and is never finite unless so many of
    /// them, from the first, are.
    NotFinite(Reg, [Reg; 2], usize),
    /// It never does, and its result is finite just when this operand is.
    AsFinite(Reg, Reg),
}

impl Body<'_> {
    pub(super) fn watch(&mut self, site: Site, operands: Vec<Reg>, signs: &[Sign]) {
        let (watch, builder) = (&mut self.watch, &self.shared.builder);
        let mut may_warn = false;
        for &sign in signs {
            match sign {
                Sign::Alarm(alarm) if builder.value(alarm) != Some(0) => watch.alarms.push(alarm),
                Sign::NotFinite(result, [x, y], covered) => {
                    let covered = &[x, y][..covered];
                    watch.arithmetic.push([result, x, y]);
                    watch
                        .suspects
                        .retain(|suspect| !covered.contains(suspect) && *suspect != result);
                    watch.suspects.push(result);
                }
                Sign::None | Sign::Alarm(_) | Sign::AsFinite(..) => continue,
            }
            may_warn = true;
        }
        if may_warn {
            watch.sites.push(site);
            watch.operands.extend(operands);
        }
    }

    fn test(&mut self, delivery: Delivery) {
        let Watch { sites, operands, suspects, arithmetic, alarms, may_hold } =
            std::mem::take(&mut self.watch);
        self.watch.may_hold = may_hold;
        if sites.is_empty() {
            return;
        }
        let b = self.b();
        let test = |x| b.real(b.kind(x), Real::IsNotFinite, x, x);
        let alarms = [alarms, suspects.into_iter().map(test).collect()];
        if delivery == Delivery::Held {
            alarms.iter().flatten().for_each(|&alarm| self.expect_held_warnings(alarm));
        }
        let step = self.add_step(Step::Replay(sites, delivery));
        self.b().screened_alarm(alarms, arithmetic, step, operands);
    }

    /// Tests the operations so far, so that their warnings come before those of a piece.
    pub(super) fn hold_warnings(&mut self) {
        self.test(Delivery::Held);
    }

    /// Notes that warnings may have been held, if the bool `test` is true.
    pub(super) fn expect_held_warnings(&mut self, test: Reg) {
        let before = self.watch.may_hold.unwrap_or(test);
        self.watch.may_hold = Some(self.b().address(Int::Or, before, test));
    }

    /// Does `work` with a watch of its own, as one arm of a branch must. Also gives a bool that says
    /// whether warnings may be held afterwards.
    pub(super) fn watch_apart<T>(
        &mut self,
        work: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<(T, Reg)> {
        let own = Watch { may_hold: self.watch.may_hold, ..Watch::default() };
        let outer = std::mem::replace(&mut self.watch, own);
        let result = work(self)?;
        self.hold_warnings();
        let may_hold = std::mem::replace(&mut self.watch, outer).may_hold;
        Ok((result, may_hold.unwrap_or_else(|| self.b().integer(0))))
    }

    /// Takes that bool for the whole answer.
    pub(super) fn reset_held_warnings(&mut self, test: Reg) {
        self.watch.may_hold = Some(test);
    }

    pub(super) fn give_held_warnings(&mut self) {
        if let Some(test) = self.watch.may_hold.take() {
            let step = self.add_step(Step::Flush);
            match self.b().value(test) {
                Some(1) => _ = self.b().step(step, Vec::new(), &[]),
                _ => self.b().alarm(vec![test], step, Vec::new()),
            }
        }
    }

    /// Gives the warnings of all the work so far.
    pub(super) fn give_warnings(&mut self) {
        self.give_held_warnings();
        self.test(Delivery::Now);
    }

    /// The same in the block of an exit that raises, after which nothing is done again.
    pub(super) fn warn_before_failing(&mut self) {
        let step = self.add_step(Step::Replay(self.watch.sites.clone(), Delivery::Now));
        self.shared.builder.step(step, self.watch.operands.clone(), &[]);
    }

    pub(super) fn warn_of_size(&mut self, warning: &SizeWarning) -> Result<()> {
        let SizeWarning { condition, message, origin } = warning;
        self.hold_warnings();
        let holds = self.compare(condition.expr(), condition.comparison(), None)?;
        let origin = self.graph.origins[origin.index()].clone();
        let step = self.add_step(Step::Warn(message.clone(), origin));
        self.b().alarm(vec![holds], step, vec![holds]);
        self.expect_held_warnings(holds);
        Ok(())
    }
}
