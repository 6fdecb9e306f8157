//! From sizes and strides to stride properties, by PyTorch's rules.
//!
//! PyTorch has neither negative strides nor strides that are no whole number of elements. Here the
//! order of the dimensions goes by the magnitude of their strides, a dimension that runs backwards
//! is not contiguous, and a fractional stride is unknown.

use smallvec::SmallVec;

use crate::error::{Error, check_same_rank, check_sizes};
use crate::{Stride, SymError};

/// Dimensions from the innermost to the outermost.
type Order = SmallVec<[usize; 8]>;

/// A dense arrangement of a tensor's elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum MemoryFormat {
    /// Row-major: the last dimension is innermost.
    Contiguous,
    /// For rank 4: `NCHW` stored as `NHWC`.
    ChannelsLast,
    /// For rank 5: `NCDHW` stored as `NDHWC`.
    ChannelsLast3d,
}

impl MemoryFormat {
    /// Every format.
    pub const ALL: [Self; 3] = [Self::Contiguous, Self::ChannelsLast, Self::ChannelsLast3d];

    /// Its name, such as `channels_last`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Contiguous => "contiguous",
            Self::ChannelsLast => "channels_last",
            Self::ChannelsLast3d => "channels_last_3d",
        }
    }

    fn order(self, rank: usize) -> Option<Order> {
        match (self, rank) {
            (Self::Contiguous, _) => Some(row_major(rank)),
            (Self::ChannelsLast, 4) => Some(Order::from_slice(&[1, 3, 2, 0])),
            (Self::ChannelsLast3d, 5) => Some(Order::from_slice(&[1, 4, 3, 2, 0])),
            _ => None,
        }
    }

    /// The strides, in elements, of a new tensor of these sizes. A size of 0 counts as 1.
    pub fn strides_of(self, sizes: &[i64]) -> Result<Vec<i64>, Error> {
        check_sizes(sizes)?;
        let rank = sizes.len();
        let mut strides = vec![0; rank];
        let mut next = Some(1_i64);
        for dim in self.order(rank).ok_or(Error::WrongRankForFormat { format: self, rank })? {
            strides[dim] = next.ok_or(SymError::Overflow)?;
            next = strides[dim].checked_mul(sizes[dim].max(1));
        }
        Ok(strides)
    }
}

fn row_major(rank: usize) -> Order {
    (0..rank).rev().collect()
}

/// Valid sizes, and as many strides, of which `unit` make one element.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Layout<'a> {
    pub sizes: &'a [i64],
    strides: &'a [i64],
    unit: i64,
}

impl<'a> Layout<'a> {
    pub fn new(sizes: &'a [i64], strides: &'a [i64], unit: i64) -> Result<Self, Error> {
        check_sizes(sizes)?;
        check_same_rank(sizes.len(), strides.len(), "strides")?;
        Ok(Self { sizes, strides, unit })
    }

    /// Whether it is empty, or row-major and dense but for dimensions of size 1.
    pub fn is_contiguous(self) -> bool {
        let mut expected = i128::from(self.unit);
        let mut dims = (0..self.sizes.len()).rev().filter(|&dim| self.sizes[dim] != 1);
        self.sizes.contains(&0)
            || dims.all(|dim| std::mem::replace(&mut expected, self.span(dim)) == self.step(dim))
    }

    /// One entry for each dimension, innermost first. `contiguous` marks them all so.
    pub fn properties(self, contiguous: bool) -> impl Iterator<Item = Stride> {
        let (order, overlaps) = match self.regular_order() {
            Some(order) => (order, false),
            None => (self.general_order(), !contiguous && self.may_overlap()),
        };
        let mut inner_span = 0;
        order.into_iter().map(move |dim| {
            let stride = self.strides[dim];
            let adjoins = stride == self.unit || (stride > 0 && self.step(dim) == inner_span);
            inner_span = self.span(dim);
            Stride {
                stride_index: Some(dim),
                contiguous: Some(contiguous || (adjoins && !overlaps)),
                stride: (stride % self.unit == 0).then_some(stride / self.unit),
            }
        })
    }

    fn step(self, dim: usize) -> i128 {
        self.strides[dim].into()
    }

    fn span(self, dim: usize) -> i128 {
        self.step(dim) * i128::from(self.sizes[dim])
    }

    fn regular_order(self) -> Option<Order> {
        let rank = self.sizes.len();
        let formats = [MemoryFormat::ChannelsLast, MemoryFormat::ChannelsLast3d];
        let channels_last = formats.into_iter().find_map(|format| format.order(rank));
        channels_last
            .filter(|order| self.is_channels_last(order))
            .or_else(|| self.is_row_major().then(|| row_major(rank)))
    }

    fn is_channels_last(self, order: &[usize]) -> bool {
        let channel = self.step(1).abs();
        let mut floor = 0;
        channel != 0
            && !self.sizes.contains(&0)
            && order.iter().all(|&dim| {
                let fits = self.step(dim).abs() >= floor && !(dim == 0 && floor == channel);
                floor = self.span(dim).abs();
                fits
            })
    }

    fn is_row_major(self) -> bool {
        self.strides.last().is_none_or(|&last| last == self.unit)
            && (1..self.sizes.len()).all(|dim| self.step(dim - 1) == self.span(dim))
    }

    /// PyTorch's insertion sort. It passes over strides of 0, so no library sort agrees with it.
    fn general_order(self) -> Order {
        let mut order = row_major(self.sizes.len());
        for start in 1..order.len() {
            let mut mover = start;
            for other in (0..start).rev() {
                let key = |at: usize| (self.step(order[at]).abs(), self.sizes[order[at]]);
                let (theirs, ours) = (key(other), key(mover));
                if theirs.0 == 0 || ours.0 == 0 {
                    continue;
                } else if theirs.0 < ours.0 {
                    break;
                } else if theirs > ours {
                    order.swap(other, mover);
                    mover = other;
                }
            }
        }
        order
    }

    fn may_overlap(self) -> bool {
        let mut order = row_major(self.sizes.len());
        order.sort_by_key(|&dim| self.strides[dim].unsigned_abs());
        order.windows(2).any(|pair| {
            self.sizes[pair[1]] != 1 && self.step(pair[1]).abs() < self.span(pair[0]).abs()
        })
    }
}
