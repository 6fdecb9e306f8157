//! Running the independent turns of a loop in chunks: as vectors, or on several threads.
//!
//! Turns then run out of order, so one may write before an earlier one has failed or warned. Each
//! chunk therefore saves what it may overwrite, and keeps that until all earlier chunks are done.
//! If one is spoilt, it and all later ones are undone, and the ordinary loop goes on from there.
//!
//! The clock decides the sizes of chunks and the number of threads. No result depends on either.

mod windows;
mod worker;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use anyshape_kernels::fp::Flags;
use anyshape_native::{Carried, Failed, LANES, Runner, Spoilt, Taken, Turns};
use windows::Written;
pub use windows::{Reach, Window};
use worker::Worker;

use super::small::ARENA_BYTES;
use super::step::Step;
use crate::pool::{self, Sharing};
use crate::scratch::Scratch;

/// A loop runs alone for this long, and is then shared if twice as much seems to be left.
const ALONE: Duration = Duration::from_micros(25);
/// Chunks are made to take between these times.
const CHUNK_TIMES: Range<Duration> = Duration::from_micros(20)..Duration::from_micros(200);
/// What a chunk should save at most, so as to stay in cache, and what one turn may.
const CHUNK_BYTES: usize = 64 << 10;
const MOST_TURN_BYTES: usize = 1 << 20;
/// Turns that save more than this, for the time that they run, can be writing only a little of it.
const MOST_BYTES_A_NANOSECOND: usize = 64;
/// A thread waits for a slower one once this much has been saved for finished chunks.
const MOST_HELD_BYTES: usize = 16 << 20;

/// What every thread needs in order to take the steps of a turn.
#[derive(Clone, Copy)]
pub struct Rules<'a> {
    pub steps: &'a [Step],
    /// The flags that the caller wants to hear of.
    pub warnings: Flags,
}

/// Fails if the loop is to stop.
type Poll<'a> = &'a mut dyn FnMut() -> Result<(), Failed>;

/// A chunk that has run cleanly, but may yet have to be undone.
struct Finished {
    end: u64,
    saved: Vec<u8>,
    carried: Carried,
}

#[derive(Default)]
struct Ledger {
    /// The first turn that has not been handed out.
    next: u64,
    /// The turns from the first on that are done for good.
    taken: Taken,
    /// Later chunks, by their first turns.
    finished: BTreeMap<u64, Finished>,
    held_bytes: usize,
    spares: Vec<Vec<u8>>,
}

struct Job<'a> {
    rules: Rules<'a>,
    turns: &'a Turns<'a>,
    written: Written,
    ledger: Mutex<Ledger>,
    /// No turn from this one on may stand, since a chunk that begins here was spoilt.
    limit: AtomicU64,
    has_arena: bool,
}

/// One thread's part in a job.
struct Hand<'a> {
    runner: Runner<'a>,
    /// How many turns it takes next.
    size: u64,
    running: Duration,
    _arena: Option<Scratch>,
}

/// Takes the first `turns` of a loop that has these `windows`, which `words` locate.
pub fn take(
    rules: Rules<'_>,
    (windows, has_arena, words): (&[Window], bool, &[u64]),
    turns: &Turns<'_>,
    poll: Poll<'_>,
) -> Result<Taken, Failed> {
    let threads = if turns.may_share { pool::thread_count() } else { 1 };
    if threads == 1 && !turns.is_vectorised() {
        return Ok(Taken::default());
    }
    let written = Written::locate(windows, words, turns.count);
    let Some(written) = written.filter(|written| written.turn_bytes() <= MOST_TURN_BYTES) else {
        return Ok(Taken { has_refused: true, ..Taken::default() });
    };
    let (ledger, limit) = (Mutex::default(), turns.count.into());
    let job = Job { rules, turns, written, ledger, limit, has_arena };
    let mut polled = Ok(());
    let poll = &mut || {
        polled = polled.and_then(|()| poll());
        polled
    };
    let pays = job.hand().is_some_and(|mut hand| job.lead(&mut hand, threads, poll));
    let Ledger { mut taken, finished, .. } = std::mem::take(&mut *job.ledger());
    for (first, chunk) in finished {
        // SAFETY: the other threads have left.
        unsafe { job.written.restore(first..chunk.end, &chunk.saved) };
    }
    taken.has_refused = !pays || job.limit.into_inner() < turns.count;
    polled.map(|()| taken)
}

/// A value that only the thread which made it will use.
struct Local<T>(T);

// SAFETY: as it says.
unsafe impl<T> Sync for Local<T> {}

impl<T> Local<T> {
    fn get(&self) -> &T {
        &self.0
    }
}

impl<'a> Job<'a> {
    fn ledger(&self) -> MutexGuard<'_, Ledger> {
        self.ledger.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn hand(&self) -> Option<Hand<'a>> {
        let arena = self.has_arena.then(|| Scratch::new(ARENA_BYTES)).transpose().ok()?;
        let address = arena.as_ref().map_or(0, |arena| arena.as_ptr().expose_provenance());
        let (runner, running) = (self.turns.runner(address as u64), Duration::ZERO);
        Some(Hand { runner, size: 1, running, _arena: arena })
    }

    /// Runs chunks alone, until they show whether to share the rest. Says whether saving has been
    /// cheap enough.
    fn lead(&self, hand: &mut Hand<'a>, mut threads: usize, poll: Poll<'_>) -> bool {
        while let Some(done) = self.run_chunk(hand, 1, poll).filter(|&end| end < self.turns.count) {
            let saved = self.written.turn_bytes() * done as usize;
            if saved > MOST_BYTES_A_NANOSECOND * hand.running.as_nanos().max(500) as usize {
                return false;
            }
            let (spent, left) = (hand.running, self.turns.count - done);
            let is_long =
                spent.as_secs_f64() * left as f64 > 2.0 * ALONE.as_secs_f64() * done as f64;
            if spent >= ALONE && threads > 1 && is_long {
                self.share(hand, threads.min(left as usize), poll);
                break;
            } else if spent >= ALONE {
                threads = 1;
            }
            if threads == 1 && !self.turns.is_vectorised() {
                break;
            }
        }
        true
    }

    fn share(&self, hand: &mut Hand<'a>, threads: usize, poll: Poll<'_>) {
        self.ledger().taken.was_shared = true;
        let size = hand.size;
        let caller = Local((RefCell::new(hand), RefCell::new(poll)));
        let poll = || caller.get().1.borrow_mut()().inspect_err(|_| self.limit.store(0, Relaxed));
        let sharing = Sharing { threads, batch: 1, is_long: true, while_waiting: &|| _ = poll() };
        pool::share(0, sharing, |thread_index, _| {
            if thread_index == 0 {
                let hand = &mut **caller.get().0.borrow_mut();
                while self.run_chunk(hand, threads, &mut { poll }).is_some() {}
            } else if let Some(hand) = self.hand() {
                let hand = &mut Hand { size, ..hand };
                while self.run_chunk(hand, threads, &mut || Ok(())).is_some() {}
            }
        });
    }

    /// Hands out the next turns and a buffer for them, unless there are none.
    fn draw(&self, size: u64, threads: usize, poll: Poll<'_>) -> Option<(Range<u64>, Vec<u8>)> {
        loop {
            let (mut ledger, limit) = (self.ledger(), self.limit.load(Relaxed));
            let left = limit.checked_sub(ledger.next).filter(|&left| left > 0)?;
            if ledger.held_bytes <= MOST_HELD_BYTES {
                let most = (CHUNK_BYTES / self.written.turn_bytes().max(1)) as u64;
                // Chunks shrink towards the end, so that the threads finish together.
                let size = size.min(most).min(left / (2 * threads as u64 - 1)).max(1);
                let unit = if self.turns.is_vectorised() { LANES as u64 } else { 1 };
                let first = ledger.next;
                ledger.next += size.next_multiple_of(unit).min(left);
                return Some((first..ledger.next, ledger.spares.pop().unwrap_or_default()));
            }
            drop(ledger);
            poll().ok()?;
            std::thread::sleep(CHUNK_TIMES.start);
        }
    }

    /// Runs the next chunk and returns its end, unless there is none or it is spoilt.
    fn run_chunk(&self, hand: &mut Hand<'a>, threads: usize, poll: Poll<'_>) -> Option<u64> {
        let (chunk, mut saved) = self.draw(hand.size, threads, poll)?;
        // SAFETY: `Written::locate` has found that no other turn touches these elements.
        unsafe { self.written.save(chunk.clone(), &mut saved) };
        let start = Instant::now();
        let poll = &mut || {
            let is_wanted = chunk.start < self.limit.load(Relaxed);
            poll().and(if is_wanted { Ok(()) } else { Err(Failed) })
        };
        let carried = loop {
            // SAFETY: as above, and the plan has vouched for the program.
            let ran = unsafe { hand.runner.run(chunk.clone(), &mut Worker::new(self.rules, poll)) };
            let Err(why) = ran else { break ran.ok()? };
            // SAFETY: as above.
            unsafe { self.written.restore(chunk.clone(), &saved) };
            if why == Spoilt::Failed {
                self.limit.fetch_min(chunk.start, Relaxed);
                return None;
            }
        };
        let (time, len) = (start.elapsed(), chunk.end - chunk.start);
        hand.running += time;
        hand.size = match time {
            _ if time < CHUNK_TIMES.start => len.saturating_mul(4),
            _ if time > CHUNK_TIMES.end => len / 2,
            _ => len,
        };
        self.ledger().add(chunk.start, Finished { end: chunk.end, saved, carried });
        (chunk.end == self.turns.count || poll().is_ok()).then_some(chunk.end)
    }
}

impl Ledger {
    fn add(&mut self, first: u64, chunk: Finished) {
        self.held_bytes += chunk.saved.len();
        let mut next = Some(chunk);
        if first != self.taken.turns {
            self.finished.extend(next.take().map(|chunk| (first, chunk)));
        }
        while let Some(Finished { end, saved, carried }) = next {
            self.held_bytes -= saved.len();
            self.spares.push(saved);
            (self.taken.turns, self.taken.carried) = (end, carried);
            next = self.finished.remove(&end);
        }
    }
}
