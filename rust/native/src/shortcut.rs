//! Shortcuts: C functions that do the usual case of a step, for the price of one call.

use crate::interpret::{Failed, Interpreter};
use crate::program::Call;

/// The step of a function that has all the answers.
pub(crate) const NO_STEP: u32 = u32::MAX;

/// A function of a step's first four inputs. It gives the step's one output, an `Int` or an `F64`,
/// or else [`DECLINED`](Self::DECLINED), in which case the runtime takes the step.
///
/// It must not touch memory that the program loads or stores, and neither may the step.
#[derive(Clone, Copy, Debug)]
pub struct Shortcut(pub unsafe extern "C" fn(u64, u64, u64, u64) -> u64);

impl Shortcut {
    /// The largest `i64`, which as a float is a NaN that no arithmetic on numbers makes.
    pub const DECLINED: u64 = i64::MAX as u64;
    pub(crate) const INPUTS: usize = 4;

    /// The output, unless it declines.
    ///
    /// # Safety
    ///
    /// The function must be able to take these `words`.
    #[inline]
    pub unsafe fn attempt(self, [a, b, c, d]: [u64; Self::INPUTS]) -> Option<u64> {
        // SAFETY: by this function's contract.
        Some(unsafe { self.0(a, b, c, d) }).filter(|&output| output != Self::DECLINED)
    }
}

impl Interpreter<'_> {
    pub(crate) fn call_by(&mut self, shortcut: Shortcut, call: &Call) -> Result<(), Failed> {
        let words = std::array::from_fn(|at| self.registers[call.inputs[at].index()]);
        // SAFETY: by the contract of `Program::run`.
        let output = match unsafe { shortcut.attempt(words) } {
            None if call.step != NO_STEP => return self.call(call),
            output => output.unwrap_or(Shortcut::DECLINED),
        };
        self.registers[call.outputs[0].index()] = output;
        Ok(())
    }
}
