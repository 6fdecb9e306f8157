//! The yes-or-no questions that fusion asks about the sizes of a call.

use anyshape_graph::Dims;
use anyshape_graph::layout::Evaluate;
use anyshape_types::SymInt;
use indexmap::IndexMap as OrderedMap;

use super::zeros::Windows;

/// Writes to no more than one in this many elements of an array are sparse.
const SPARSE: i64 = 8;

#[derive(PartialEq, Eq, Hash)]
enum Question {
    /// Whether an array of these sizes has no more than so many elements.
    Within(Dims, usize),
    /// Whether one size is less than another. One that depends on data counts as the greater.
    Shorter(SymInt, SymInt),
    /// Whether these parts of an array of these sizes are sparse.
    Sparse(Windows, Dims),
}

impl Question {
    fn answer(&self, sizes: &dyn Fn(&SymInt) -> Option<i64>) -> bool {
        let volume = |dims: &Dims| {
            dims.iter().try_fold(1i64, |volume, dim| volume.checked_mul(sizes(dim)?.max(1)))
        };
        match self {
            Self::Within(dims, limit) => volume(dims).is_some_and(|volume| volume <= *limit as i64),
            Self::Shorter(a, b) => sizes(a).unwrap_or(i64::MAX) < sizes(b).unwrap_or(i64::MAX),
            Self::Sparse(windows, dims) => {
                let written = windows.iter().try_fold(0i64, |sum, (dims, count)| {
                    sum.checked_add(volume(dims)?.checked_mul(*count as i64)?)
                });
                // Where a size depends on the data, we do as NumPy does.
                written.zip(volume(dims)).is_none_or(|(written, all)| written <= all / SPARSE)
            }
        }
    }
}

/// The questions about sizes that fusion has asked, with one call's answers. They steer only
/// speed and memory: the groups are right for any sizes.
#[derive(Default)]
pub struct Answers(OrderedMap<Question, bool>);

impl Answers {
    /// Whether another call would have been given the same answers.
    pub fn hold_for(&self, sizes: &impl Evaluate) -> bool {
        let sizes = |size: &SymInt| sizes.value(size);
        self.0.iter().all(|(question, &answer)| question.answer(&sizes) == answer)
    }
}

/// Answers questions about the sizes of one call, and remembers them.
pub struct Oracle<'a> {
    pub sizes: &'a dyn Fn(&SymInt) -> Option<i64>,
    pub answers: Answers,
}

impl Oracle<'_> {
    fn ask(&mut self, question: Question) -> bool {
        *self.answers.0.entry(question).or_insert_with_key(|question| question.answer(self.sizes))
    }

    pub fn is_within(&mut self, dims: Dims, limit: usize) -> bool {
        self.ask(Question::Within(dims, limit))
    }

    pub fn is_shorter(&mut self, a: &SymInt, b: &SymInt) -> bool {
        self.ask(Question::Shorter(a.clone(), b.clone()))
    }

    pub fn is_sparse(&mut self, windows: Windows, dims: Dims) -> bool {
        self.ask(Question::Sparse(windows, dims))
    }
}
