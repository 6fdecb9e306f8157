//! Reading and writing the items that a mask picks, at a cost that follows how many it picks.
//!
//! A mask has one byte for each item, and any but 0 picks it. It is read 64 bytes at a time, so an
//! empty stretch is skipped, a full one is one copy, and a mixed one costs no branch for each item.
//! An item is `size` bytes: an element, or a whole row. Where the buffers are too short for the
//! mask, as when another thread has changed it since it was counted, the excess is ignored.

const BLOCK: usize = 64;

/// Runs `$body` with `$size` as a constant where it is an element's, so that a copy is one move.
macro_rules! with_known {
    ($size:ident, $body:expr) => {
        with_known!($size, $body, 1 2 4 8 16)
    };
    ($size:ident, $body:expr, $($known:literal)*) => {
        match $size {
            $($known => {
                let $size = $known;
                $body
            })*
            _ => $body,
        }
    };
}

/// One bit for each byte, which is set unless the byte is 0.
#[inline(always)]
fn bits_of(block: &[u8; BLOCK]) -> u64 {
    const LOW: u64 = 0x7f7f_7f7f_7f7f_7f7f;
    let words = || block.as_chunks().0.iter().map(|&bytes| u64::from_le_bytes(bytes));
    if words().fold(0, |any, word| any | word) == 0 {
        return 0;
    }
    words().enumerate().fold(0, |bits, (position, word)| {
        let tops = (((word & LOW) + LOW) | word) & !LOW;
        // The product lines the top bit of each byte up in its last byte.
        bits | (tops.wrapping_mul(0x0002_0408_1020_4081) >> 56) << (8 * position)
    })
}

/// Calls `visit` with the start and the length of each stretch of picked items, in order.
#[inline(always)]
fn for_each_picked(mask: &[u8], mut visit: impl FnMut(usize, usize)) {
    let (blocks, rest) = mask.as_chunks::<BLOCK>();
    let mut last = [0; BLOCK];
    last[..rest.len()].copy_from_slice(rest);
    for number in 0..=blocks.len() {
        let mut bits = bits_of(blocks.get(number).unwrap_or(&last));
        if bits == u64::MAX {
            visit(number * BLOCK, BLOCK);
            continue;
        }
        while bits != 0 {
            visit(number * BLOCK + bits.trailing_zeros() as usize, 1);
            bits &= bits - 1;
        }
    }
}

/// Copies `len` bytes, if both buffers have them.
#[inline(always)]
fn copy(from: &[u8], source: usize, to: &mut [u8], target: usize, len: usize) {
    if let (Some(from), Some(to)) =
        (from.get(source..source + len), to.get_mut(target..target + len))
    {
        to.copy_from_slice(from);
    }
}

/// How many items `mask` picks.
pub fn count(mask: &[u8]) -> usize {
    // Sums in one byte are the ones that vectorise well.
    let of_part = |part: &[u8]| part.iter().fold(0u8, |sum, &byte| sum + u8::from(byte != 0));
    let (parts, rest) = mask.as_chunks::<224>();
    parts.iter().map(|part| usize::from(of_part(part))).sum::<usize>() + usize::from(of_part(rest))
}

/// Does `picked[:] = whole[mask]`.
pub fn compress(mask: &[u8], size: usize, whole: &[u8], picked: &mut [u8]) {
    let mut done = 0;
    with_known!(
        size,
        for_each_picked(
            mask,
            #[inline(always)]
            |start, len| {
                copy(whole, start * size, picked, done, len * size);
                done += len * size;
            }
        )
    );
}

/// Does `positions[:] = np.flatnonzero(mask)`.
pub fn find(mask: &[u8], positions: &mut [i64]) {
    let mut positions = positions.iter_mut();
    for_each_picked(mask, |start, len| {
        (start..start + len).zip(&mut positions).for_each(|(position, to)| *to = position as i64);
    });
}

/// Does `whole[mask] = picked`.
pub fn expand(mask: &[u8], size: usize, picked: &[u8], whole: &mut [u8]) {
    let mut done = 0;
    with_known!(
        size,
        for_each_picked(
            mask,
            #[inline(always)]
            |start, len| {
                copy(picked, done, whole, start * size, len * size);
                done += len * size;
            }
        )
    );
}

/// Does `whole[mask] = value`, where an item holds `value` `repeats` times. `value` is not empty.
pub fn fill(mask: &[u8], repeats: usize, value: &[u8], whole: &mut [u8]) {
    let size = value.len();
    with_known!(
        size,
        for_each_picked(
            mask,
            #[inline(always)]
            |start, len| {
                if repeats == 1 && len == 1 {
                    return copy(value, 0, whole, start * size, size);
                }
                let items = whole.get_mut(start * repeats * size..(start + len) * repeats * size);
                for place in items.unwrap_or_default().chunks_exact_mut(size) {
                    place.copy_from_slice(&value[..size]);
                }
            }
        )
    );
}
