//! Changes a graph word by word, so that most results still parse and get to the later checks.

use std::ops::Range;

/// Words that may take each other's place.
const FAMILIES: [&str; 6] = [
    "float64 int64 bool float32 uint8 complex128",
    "add subtract divide maximum less power floor_divide left_shift argmax logical_and",
    "i0 i1 i2 0 1 2",
    "+ - * // %",
    "== >= <= != <",
    "C F K A",
];

fn words(text: &[u8]) -> Vec<Range<usize>> {
    let class = |byte: u8| match byte {
        b'%' | b'$' | b'_' | b'0'..=b'9' | b'a'..=b'z' | b'A'..=b'Z' => 1,
        b'+' | b'-' | b'*' | b'/' | b'=' | b'<' | b'>' | b'!' => 2,
        _ => 0,
    };
    let mut start = 0;
    let runs = text.chunk_by(|&a, &b| class(a) == class(b)).map(|run| {
        start += run.len();
        start - run.len()..start
    });
    runs.filter(|run| class(text[run.start]) != 0).collect()
}

fn mutated(text: &[u8], mut below: impl FnMut(usize) -> usize) -> Option<Vec<u8>> {
    let words = words(text);
    let at = words.get(below(words.len()))?.clone();
    let word = &text[at.clone()];
    let line = |from: usize| {
        let is_break =
            |&at: &usize| text[at..].starts_with(b"\n") || text[at..].starts_with(b"\\n");
        (from..text.len()).find(is_break)
    };
    let family = FAMILIES.iter().find(|family| family.split(' ').any(|x| x.as_bytes() == word));
    let (cut, new): (_, Vec<u8>) = match (below(8), family) {
        (0, _) => (line(at.end)?..line(line(at.end)? + 1)?, Vec::new()),
        (1..4, Some(family)) => {
            let members: Vec<_> = family.split(' ').collect();
            (at, members[below(members.len())].into())
        }
        (1..4, None) if !word.starts_with(b"%") => {
            let change = ["+1", "-1", "*2", "*0", "*-1"][below(5)];
            (at.end..at.end, change.into())
        }
        _ => {
            let is_like = |other: &&Range<usize>| (text[other.start] == b'%') == (word[0] == b'%');
            let others: Vec<_> = words.iter().filter(is_like).collect();
            (at, text[others[below(others.len())].clone()].into())
        }
    };
    Some([&text[..cut.start], &new, &text[cut.end..]].concat())
}

libfuzzer_sys::fuzz_mutator!(|data: &mut [u8], size: usize, most: usize, seed: u32| {
    let mut state = u64::from(seed);
    let mut below = |end: usize| {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (state >> 33) as usize % end.max(1)
    };
    match (below(4) > 0).then(|| mutated(&data[..size], below)).flatten() {
        Some(new) if new.len() <= most => {
            data[..new.len()].copy_from_slice(&new);
            new.len()
        }
        _ => libfuzzer_sys::fuzzer_mutate(data, size, most),
    }
});
