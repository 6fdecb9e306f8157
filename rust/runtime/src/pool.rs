//! The private thread pool.
//!
//! Its jobs last tens of microseconds, about as long as a sleeping thread takes to wake. So the
//! caller starts at once, helpers join if they arrive in time, and the caller never waits for one
//! that has not begun. General-purpose pools wait for every task that they spawned.
//!
//! A forked child has none of the threads. It finds another process's id on the pool, leaves that
//! pool alone, and builds its own.

use std::num::NonZero;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Mutex;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU64, AtomicUsize};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use smallvec::SmallVec;

/// The most threads that can be asked for.
pub const MAX_THREADS: usize = 1024;
/// How long an idle helper watches for the next job before it sleeps.
const WATCH: Duration = Duration::from_micros(200);

static THREAD_COUNT: AtomicUsize = AtomicUsize::new(0);
static POOL: AtomicPtr<Pool> = AtomicPtr::new(std::ptr::null_mut());

/// The most threads that one call uses, the caller's included. At first, one for each CPU that the
/// process may run on.
pub fn thread_count() -> usize {
    match THREAD_COUNT.load(Relaxed) {
        0 => Pool::of_this_process().cpus,
        count => count,
    }
}

/// Sets [`thread_count`], up to [`MAX_THREADS`]. No result depends on it.
pub fn set_thread_count(count: NonZero<usize>) {
    THREAD_COUNT.store(count.get().min(MAX_THREADS), Relaxed);
}

type Job<'a> = &'a (dyn Fn(usize) + Sync);

/// The door's word: the number of the job, whether helpers may enter, and how many are inside.
const INSIDE: u64 = 0xffff;
const OPEN: u64 = INSIDE + 1;
const NEXT_JOB: u64 = 2 * OPEN;

#[derive(Default)]
struct Pool {
    process: u32,
    /// The default number of threads. A forked worker may have been given fewer CPUs.
    cpus: usize,
    /// Locked by the one caller whose job the helpers may join.
    helpers: Mutex<Vec<Thread>>,
    door: AtomicU64,
    /// Points to the caller's `Job` while the door is open or a helper is inside.
    job: AtomicPtr<()>,
    seats: AtomicUsize,
    panicked: AtomicBool,
}

impl Pool {
    fn of_this_process() -> &'static Self {
        let (process, current) = (std::process::id(), POOL.load(Acquire));
        // SAFETY: a pool is leaked before it is published, so it is never freed.
        if let Some(pool) = unsafe { current.as_ref() }.filter(|pool| pool.process == process) {
            return pool;
        }
        let cpus = thread::available_parallelism().map_or(1, NonZero::get).min(MAX_THREADS);
        let pool = Box::into_raw(Box::new(Self { process, cpus, ..Self::default() }));
        let _ = POOL.compare_exchange(current, pool, AcqRel, Acquire);
        Self::of_this_process()
    }

    fn help(&self, seat: usize) -> ! {
        let (mut last_job, mut idle_since) = (0, Instant::now());
        loop {
            let door = self.door.load(Acquire);
            if door & OPEN == 0 || door / NEXT_JOB == last_job {
                if idle_since.elapsed() < WATCH {
                    (0..16).for_each(|_| std::hint::spin_loop());
                } else {
                    thread::park();
                    idle_since = Instant::now();
                }
            } else if self.door.compare_exchange(door, door + 1, AcqRel, Relaxed).is_ok() {
                last_job = door / NEXT_JOB;
                if seat < self.seats.load(Relaxed) {
                    // SAFETY: the caller keeps the job alive until everyone inside has left.
                    let job = unsafe { *self.job.load(Relaxed).cast::<Job<'_>>() };
                    self.attempt(job, seat);
                    idle_since = Instant::now();
                }
                self.door.fetch_sub(1, Release);
            }
        }
    }

    fn attempt(&self, job: Job<'_>, seat: usize) {
        if catch_unwind(AssertUnwindSafe(|| job(seat))).is_err() {
            self.panicked.store(true, Relaxed);
        }
    }

    /// Runs `job(0)` here, and `job(seat)` on each helper below `seats` that arrives meanwhile.
    fn run(&'static self, seats: usize, job: Job<'_>) {
        let Ok(mut helpers) = self.helpers.try_lock() else { return job(0) };
        for seat in helpers.len() + 1..seats {
            let helper = thread::Builder::new().name(format!("anyshape-{seat}"));
            let Ok(helper) = helper.spawn(move || self.help(seat)) else { break };
            helpers.push(helper.thread().clone());
        }
        self.job.store(std::ptr::from_ref(&job).cast_mut().cast(), Relaxed);
        self.seats.store(seats, Relaxed);
        self.door.fetch_add(NEXT_JOB + OPEN, Release);
        helpers.iter().take(seats - 1).for_each(Thread::unpark);
        self.attempt(job, 0);
        self.door.fetch_sub(OPEN, Relaxed);
        let mut spins = 0;
        while self.door.load(Acquire) & INSIDE != 0 {
            spins += 1;
            if spins < 2000 { std::hint::spin_loop() } else { thread::yield_now() }
        }
        let panicked = self.panicked.swap(false, Relaxed);
        drop(helpers);
        assert!(!panicked, "a thread of the pool panicked");
    }
}

/// The pieces that one thread starts on, on a cache line of their own.
#[repr(align(128))]
struct Share {
    next: AtomicUsize,
    end: usize,
}

/// Shares out the pieces `0..count`, `batch` at a time, among up to `threads` threads. Each that
/// takes part runs `work` once with its seat, which is 0 for the caller, and draws ranges of pieces
/// until none is left.
///
/// A thread begins with one contiguous share, which keeps to its own pages and its own cache from
/// one job to the next, and then takes from the others'.
pub fn share(
    (count, batch): (usize, usize),
    threads: usize,
    work: impl Fn(usize, &mut dyn Iterator<Item = Range<usize>>) + Sync,
) {
    let bound = |seat: usize| (count as u128 * seat as u128 / threads as u128) as usize;
    let shares: SmallVec<[Share; 4]> =
        (0..threads).map(|seat| Share { next: bound(seat).into(), end: bound(seat + 1) }).collect();
    let shares = &shares[..];
    Pool::of_this_process().run(threads, &|seat| {
        let mut batches = shares[seat..].iter().chain(&shares[..seat]).flat_map(|share| {
            std::iter::from_fn(|| {
                let start = share.next.fetch_add(batch, Relaxed);
                (start < share.end).then(|| start..share.end.min(start + batch))
            })
        });
        work(seat, &mut batches);
    });
}

#[cfg(test)]
mod tests {
    use super::*;

    fn visits(count: usize, batch: usize, threads: usize) -> Vec<usize> {
        let visits: Vec<_> = (0..count).map(|_| AtomicUsize::new(0)).collect();
        share((count, batch), threads, |_, batches| {
            batches.flatten().for_each(|piece| _ = visits[piece].fetch_add(1, Relaxed));
        });
        visits.into_iter().map(AtomicUsize::into_inner).collect()
    }

    #[test]
    fn each_piece_runs_once_whoever_else_is_calling() {
        thread::scope(|scope| {
            for threads in 1..=4 {
                scope.spawn(move || {
                    for count in 0..300 {
                        assert_eq!(visits(count, 1 + count % 7, threads), vec![1; count]);
                    }
                });
            }
        });
    }

    #[test]
    fn a_panic_reaches_the_caller_and_the_pool_survives() {
        let outcome =
            catch_unwind(|| share((8, 1), 2, |_, _| std::panic::resume_unwind(Box::new(()))));
        assert!(outcome.is_err());
        assert_eq!(visits(50, 3, 2), [1; 50]);
    }
}
