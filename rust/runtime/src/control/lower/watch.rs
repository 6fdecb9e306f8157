//! The warnings of operations on scalars.
//!
//! A float operation that raises a flag leaves a result that is not finite, and so does most
//! arithmetic on that result. So a chain such as `a * b + c` costs one test, of its last value.
//! Only if that fails is each operation *replayed* by its kernel, to learn what NumPy would say.
//!
//! The test comes as late as it can: before the next write, host call, region or end of a body. A
//! side exit before then skips it, and Python, which does that work again, gives the warnings.

use anyshape_graph::SizeWarning;
use anyshape_native::{Real, Reg};

use super::{Body, Result};
use crate::control::step::{Delivery, Site, Step};

/// The operations that have not been tested yet.
#[derive(Default)]
pub struct Watch {
    sites: Vec<Site>,
    operands: Vec<Reg>,
    /// Floats that are all finite if none of those operations has raised a flag.
    suspects: Vec<Reg>,
    /// Bools that are all false in that case.
    alarms: Vec<Reg>,
    /// Whether the frame may be holding warnings.
    may_hold: bool,
}

/// How to tell that an operation may have raised a flag.
#[derive(Clone, Copy)]
pub enum Sign {
    /// It never does.
    None,
    /// This bool is true.
    Alarm(Reg),
    /// This float is not finite, which it also is not if one of these operands is not.
    NotFinite(Reg, [Reg; 2]),
}

impl Body<'_> {
    pub(super) fn watch(&mut self, site: Site, operands: Vec<Reg>, signs: &[Sign]) {
        let (watch, builder) = (&mut self.watch, &self.shared.builder);
        let mut may_warn = false;
        for &sign in signs {
            match sign {
                Sign::Alarm(alarm) if builder.value(alarm) != Some(0) => watch.alarms.push(alarm),
                Sign::NotFinite(result, covered) => {
                    watch
                        .suspects
                        .retain(|suspect| !covered.contains(suspect) && *suspect != result);
                    watch.suspects.push(result);
                }
                Sign::None | Sign::Alarm(_) => continue,
            }
            may_warn = true;
        }
        if may_warn {
            watch.sites.push(site);
            watch.operands.extend(operands);
        }
    }

    fn test(&mut self, delivery: Delivery) {
        let may_hold = self.watch.may_hold;
        let Watch { sites, operands, suspects, mut alarms, .. } = std::mem::take(&mut self.watch);
        self.watch.may_hold = may_hold || delivery == Delivery::Held && !sites.is_empty();
        if !sites.is_empty() {
            let b = self.b();
            alarms.extend(suspects.into_iter().map(|x| b.real(b.kind(x), Real::IsNotFinite, x, x)));
            let step = self.add_step(Step::Replay(sites, delivery));
            self.b().alarm(alarms, step, operands);
        }
    }

    /// Tests the operations so far, so that their warnings come before those of a piece.
    pub(super) fn hold_warnings(&mut self) {
        self.test(Delivery::Held);
    }

    /// Notes that the next step may hold warnings.
    pub(super) fn expect_held_warnings(&mut self) {
        self.watch.may_hold = true;
    }

    pub(super) fn give_held_warnings(&mut self) {
        if std::mem::take(&mut self.watch.may_hold) {
            let step = self.add_step(Step::Flush);
            self.b().step(step, Vec::new(), &[]);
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
        self.b().open_arm(holds, true);
        self.b().step(step, Vec::new(), &[]);
        let then = self.b().close_arm(Vec::new());
        self.b().open_arm(holds, false);
        let otherwise = self.b().close_arm(Vec::new());
        self.b().branch(holds, [then, otherwise]);
        self.expect_held_warnings();
        Ok(())
    }
}
