//! Whether strided arrays share memory. The answers are cheap, and err only towards "yes".
//!
//! `x[:3]` and `x[3:]` are told apart by their address ranges. `x[::2]` and `x[1::2]` have ranges
//! that meet, and are told apart by their offsets within the stride that they share.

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
    fn steps(&self) -> impl DoubleEndedIterator<Item = (usize, isize)> {
        self.dims.iter().copied().zip(self.strides.iter().copied()).filter(|&(dim, _)| dim > 1)
    }

    /// The smallest range that holds every element.
    #[inline]
    pub fn bounds(&self) -> Range<isize> {
        #[expect(clippy::manual_contains, reason = "`contains` is tuned for long slices")]
        if self.dims.iter().any(|&dim| dim == 0) {
            return 0..0;
        }
        self.inner_bounds(usize::MAX)
    }

    /// The same for only the axes whose strides are shorter than `limit`.
    #[inline]
    fn inner_bounds(&self, limit: usize) -> Range<isize> {
        let inner = self.steps().filter(|&(_, stride)| stride.unsigned_abs() < limit);
        inner.fold(self.start..self.start + self.itemsize as isize, |range, (dim, stride)| {
            let reach = stride.saturating_mul(dim as isize - 1);
            range.start.saturating_add(reach.min(0))..range.end.saturating_add(reach.max(0))
        })
    }

    /// Whether a byte may belong to both.
    pub fn may_overlap(&self, other: &Self) -> bool {
        if !meet(&self.bounds(), &other.bounds()) {
            return false;
        }
        // Blocks of columns of one table, or odd and even elements, interleave: each keeps to its
        // own part of a period, which the strides from some length on have in common.
        let strides = || self.steps().chain(other.steps()).map(|(_, stride)| stride.unsigned_abs());
        !strides().any(|least| {
            let period = strides().filter(|&stride| stride >= least).fold(0, gcd) as isize;
            let (ours, theirs) = (self.inner_bounds(least), other.inner_bounds(least));
            let gap = (theirs.start - ours.start).checked_rem_euclid(period);
            gap.is_some_and(|gap| {
                ours.len() <= gap as usize && theirs.len() <= (period - gap) as usize
            })
        })
    }

    /// Whether a byte may belong to two of the elements.
    #[inline]
    pub fn may_overlap_itself(&self) -> bool {
        let nest = |covered: usize, (dim, stride): (usize, isize)| {
            let stride = stride.unsigned_abs();
            (stride >= covered).then(|| stride.saturating_mul(dim - 1).saturating_add(covered))
        };
        // Most arrays have their axes in order already.
        if self.steps().rev().try_fold(self.itemsize, nest).is_some() || self.dims.contains(&0) {
            return false;
        }
        let mut steps: PerAxis<_> = self.steps().collect();
        steps.sort_unstable_by_key(|&(dim, stride)| (stride.unsigned_abs(), dim));
        steps.into_iter().try_fold(self.itemsize, nest).is_none()
    }
}

/// Whether two ranges have a point in common.
#[inline]
pub fn meet(a: &Range<isize>, b: &Range<isize>) -> bool {
    a.start.max(b.start) < a.end.min(b.end)
}

/// One of the arrays of a call, as the search for overlaps sorts it.
pub struct ArrayRange<'a> {
    position: usize,
    footprint: Footprint<'a>,
    is_written: bool,
    /// The range by which it is being sorted.
    span: Range<isize>,
}

impl<'a> ArrayRange<'a> {
    pub fn new(position: usize, footprint: Footprint<'a>, is_written: bool) -> Self {
        Self { position, span: footprint.bounds(), footprint, is_written }
    }
}

/// The positions of an array that is written and of another that may share memory with it.
///
/// Only arrays whose bounds meet are compared. Where many do, as the columns of one table, they are
/// told apart by where they start within their common period.
pub fn find_overlap(ranges: &mut [ArrayRange<'_>]) -> Option<(usize, usize)> {
    search_clusters(ranges, |cluster| {
        let strides = cluster.iter().flat_map(|range| range.footprint.steps());
        let period = strides.fold(0, |period, (_, stride)| gcd(period, stride.unsigned_abs()));
        let origin = cluster[0].footprint.start;
        for ArrayRange { footprint, span, .. } in &mut *cluster {
            let start = (footprint.start - origin).checked_rem_euclid(period as isize).unwrap_or(0);
            *span = start..start + footprint.itemsize as isize;
        }
        // An element that reaches into the next period may meet one that sorts far from it.
        match cluster.iter().all(|range| range.span.end <= period as isize) {
            true => search_clusters(cluster, compare_all),
            false => compare_all(cluster),
        }
    })
}

/// Sorts `ranges` into groups whose spans meet no other's, and searches those of several.
fn search_clusters<'a>(
    mut ranges: &mut [ArrayRange<'a>],
    search: impl Fn(&mut [ArrayRange<'a>]) -> Option<(usize, usize)>,
) -> Option<(usize, usize)> {
    ranges.sort_unstable_by_key(|range| range.span.start);
    while let Some(first) = ranges.first() {
        let (mut len, mut end) = (1, first.span.end);
        while let Some(next) = ranges.get(len).filter(|next| next.span.start < end) {
            (len, end) = (len + 1, end.max(next.span.end));
        }
        let (cluster, rest) = ranges.split_at_mut(len);
        if let Some(overlap) = (len > 1).then(|| search(cluster)).flatten() {
            return Some(overlap);
        }
        ranges = rest;
    }
    None
}

fn compare_all(ranges: &mut [ArrayRange<'_>]) -> Option<(usize, usize)> {
    ranges.iter().filter(|range| range.is_written).find_map(|written| {
        let mut others = ranges.iter().filter(|other| other.position != written.position);
        let other = others.find(|other| written.footprint.may_overlap(&other.footprint))?;
        Some((written.position, other.position))
    })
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

        #[test]
        fn a_clash_is_never_missed_nor_invented(
            arrays in prop::collection::vec((shapes(), any::<bool>()), 0..5),
        ) {
            let range = |(position, (shape, is_written)): (usize, _)| {
                ArrayRange::new(position, footprint(shape), is_written)
            };
            let pairs = arrays.iter().map(|(shape, is_written)| (shape, *is_written));
            let mut ranges: Vec<_> = pairs.enumerate().map(range).collect();
            if let Some((a, b)) = find_overlap(&mut ranges) {
                prop_assert!(a != b && arrays[a].1);
                prop_assert!(footprint(&arrays[a].0).may_overlap(&footprint(&arrays[b].0)));
                return Ok(());
            }
            for (a, (written, _)) in arrays.iter().enumerate().filter(|(_, array)| array.1) {
                let others = arrays.iter().enumerate().filter(|&(b, _)| a != b);
                let theirs: Vec<_> = others.flat_map(|(_, (other, _))| bytes(other)).collect();
                prop_assert!(!bytes(written).iter().any(|byte| theirs.contains(byte)));
            }
        }
    }

    #[test]
    fn many_rows_or_columns_of_one_table_are_never_compared_in_pairs() {
        // Pairs of so many would take hours.
        let count = 200_000;
        for (apart, stride) in [(8, 8 * count as isize), (32, 8)] {
            let (dims, strides) = (&[4][..], &[stride][..]);
            let part =
                |at: usize| Footprint { start: apart * at as isize, dims, strides, itemsize: 8 };
            let mut ranges: Vec<_> =
                (0..count).map(|at| ArrayRange::new(at, part(at), true)).collect();
            assert_eq!(find_overlap(&mut ranges), None);
            ranges.push(ArrayRange::new(count, part(77), false));
            assert_eq!(find_overlap(&mut ranges), Some((77, count)));
        }
    }

    #[test]
    fn columns_of_one_table_are_apart() {
        let column = |start| (start, vec![100], vec![24], 8);
        assert!(!footprint(&column(0)).may_overlap(&footprint(&column(8))));
        assert!(!footprint(&column(0)).may_overlap_itself());
        let block = |start, columns| (start, vec![100, columns], vec![80, 8], 8);
        assert!(!footprint(&block(0, 4)).may_overlap(&footprint(&block(32, 6))));
        assert!(footprint(&block(0, 5)).may_overlap(&footprint(&block(32, 6))));
    }
}
