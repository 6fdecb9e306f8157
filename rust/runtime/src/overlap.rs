//! Whether strided arrays share memory. The answers are cheap, and err only towards "yes".

use std::ops::Range;

use anyshape_graph::layout::PerAxis;

/// The bytes that an array's elements cover.
#[derive(Clone, Copy)]
pub struct Footprint<'a> {
    pub start: isize,
    pub dims: &'a [usize],
    pub strides: &'a [isize],
    pub itemsize: usize,
}

impl Footprint<'_> {
    /// The size and the stride of each axis that moves.
    fn steps(&self) -> impl Iterator<Item = (usize, isize)> {
        self.dims.iter().copied().zip(self.strides.iter().copied()).filter(|&(dim, _)| dim > 1)
    }

    /// The smallest range that holds every element.
    pub fn bounds(&self) -> Range<isize> {
        if self.dims.contains(&0) {
            return 0..0;
        }
        self.steps().fold(
            self.start..self.start + self.itemsize as isize,
            |range, (dim, stride)| {
                let reach = stride.saturating_mul(dim as isize - 1);
                range.start.saturating_add(reach.min(0))..range.end.saturating_add(reach.max(0))
            },
        )
    }

    /// Whether a byte may belong to both.
    pub fn may_overlap(&self, other: &Self) -> bool {
        let (ours, theirs) = (self.bounds(), other.bounds());
        if ours.start.max(theirs.start) >= ours.end.min(theirs.end) {
            return false;
        }
        // Columns of one table, or odd and even elements, interleave: every element of either
        // starts at a fixed place within a common period.
        let strides = self.steps().chain(other.steps());
        let period = strides.fold(0, |period, (_, stride)| gcd(period, stride.unsigned_abs()));
        let Some(gap) = (other.start - self.start).checked_rem_euclid(period as isize) else {
            return true;
        };
        (gap as usize) < self.itemsize || period - (gap as usize) < other.itemsize
    }

    /// Whether a byte may belong to two of the elements.
    pub fn may_overlap_itself(&self) -> bool {
        let mut steps: PerAxis<_> =
            self.steps().map(|(dim, stride)| (stride.unsigned_abs(), dim)).collect();
        steps.sort_unstable();
        let apart = steps.iter().try_fold(self.itemsize, |covered, &(stride, dim)| {
            (stride >= covered).then(|| stride.saturating_mul(dim - 1).saturating_add(covered))
        });
        apart.is_none() && !self.dims.contains(&0)
    }
}

fn gcd(a: usize, b: usize) -> usize {
    if b == 0 { a } else { gcd(b, a % b) }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    type Shape = (isize, Vec<usize>, Vec<isize>, usize);

    fn shapes() -> impl Strategy<Value = Shape> {
        let axes = prop::collection::vec((0..4usize, -12..13isize), 0..3);
        (0..24isize, axes, 1..5usize).prop_map(|(start, axes, itemsize)| {
            let (dims, strides) = axes.into_iter().unzip();
            (start, dims, strides, itemsize)
        })
    }

    fn footprint((start, dims, strides, itemsize): &Shape) -> Footprint<'_> {
        Footprint { start: *start, dims, strides, itemsize: *itemsize }
    }

    fn bytes((start, dims, strides, itemsize): &Shape) -> Vec<isize> {
        let first = (*start..start + *itemsize as isize).collect();
        dims.iter().zip(strides).fold(first, |bytes: Vec<isize>, (&dim, &stride)| {
            (0..dim as isize)
                .flat_map(|i| bytes.iter().map(move |byte| byte + i * stride))
                .collect()
        })
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 4000,
            rng_seed: proptest::test_runner::RngSeed::Fixed(1),
            ..ProptestConfig::default()
        })]

        #[test]
        fn shared_bytes_are_never_missed(a in shapes(), b in shapes()) {
            let (ours, theirs) = (bytes(&a), bytes(&b));
            let shared = ours.iter().any(|byte| theirs.contains(byte));
            prop_assert!(!shared || footprint(&a).may_overlap(&footprint(&b)));
            let repeated = ours.iter().enumerate().any(|(i, byte)| ours[..i].contains(byte));
            prop_assert!(!repeated || footprint(&a).may_overlap_itself());
        }
    }

    #[test]
    fn columns_of_one_table_are_apart() {
        let column = |start| (start, vec![100], vec![24], 8);
        assert!(!footprint(&column(0)).may_overlap(&footprint(&column(8))));
        assert!(!footprint(&column(0)).may_overlap_itself());
    }
}
