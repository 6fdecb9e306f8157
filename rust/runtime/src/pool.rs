//! The private thread pool.
//!
//! Its jobs last tens of microseconds, about as long as a sleeping thread takes to wake. So the
//! caller starts at once, helpers join if they arrive in time, and the caller never waits for one
//! that has not begun. General-purpose pools wait for every task that they spawned.
//!
//! On a busy machine a helper can lose its CPU halfway through a piece, and the caller then waits
//! far longer than the job would have taken it alone. After such a stall the pool rests for a while,
//! and takes only long jobs.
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

use anyshape_kernels::fp::Mode;
use smallvec::SmallVec;

/// The most threads that can be asked for.
pub const MAX_THREADS: usize = 1024;
/// How long an idle helper watches for the next job before it sleeps.
const WATCH: Duration = Duration::from_micros(200);

/// How long the caller spins for the last helper. It then sleeps, which frees its CPU for that one.
const PATIENCE: Duration = Duration::from_micros(100);
/// A wait is a stall if it is longer than this, and than the caller's own part of the job.
const STALL: Duration = Duration::from_micros(300);
/// A rest is this many times as long as its stall, up to the longest.
const REST: (u32, Duration) = (30, Duration::from_millis(250));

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
struct Crew {
    helpers: Vec<Thread>,
    rests_until: Option<Instant>,
}

#[derive(Default)]
struct Pool {
    process: u32,
    /// The default number of threads. A forked worker may have been given fewer CPUs.
    cpus: usize,
    /// Locked by the one caller whose job the helpers may join.
    crew: Mutex<Crew>,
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
                let idle = idle_since.elapsed();
                if idle < WATCH / 20 {
                    (0..16).for_each(|_| std::hint::spin_loop());
                } else if idle < WATCH {
                    // BLAS's threads, or the caller itself, may be waiting for this CPU.
                    thread::yield_now();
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
    fn run(&'static self, sharing: Sharing<'_>, job: Job<'_>) {
        let Sharing { threads: seats, is_long, while_waiting, .. } = sharing;
        let start = Instant::now();
        let is_ready = |crew: &Crew| is_long || crew.rests_until.is_none_or(|end| end < start);
        let Some(mut crew) = self.crew.try_lock().ok().filter(|crew| is_ready(crew)) else {
            return job(0);
        };
        let helpers = &mut crew.helpers;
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
        let (done, mut wait) = (Instant::now(), Duration::ZERO);
        while self.door.load(Acquire) & INSIDE != 0 {
            if wait < PATIENCE {
                std::hint::spin_loop()
            } else {
                self.attempt(&|_| while_waiting(), 0);
                thread::sleep(PATIENCE / 10)
            }
            wait = done.elapsed();
        }
        if wait > STALL.max(done - start) {
            crew.rests_until = Some(done + (wait * REST.0).min(REST.1));
        }
        let panicked = self.panicked.swap(false, Relaxed);
        drop(crew);
        assert!(!panicked, "a thread of the pool panicked");
    }
}

/// The pieces that one thread starts on, on a cache line of their own.
#[repr(align(128))]
struct Share {
    next: AtomicUsize,
    end: usize,
}

/// How a job is shared.
#[derive(Clone, Copy)]
pub struct Sharing<'a> {
    /// The most threads that take part.
    pub threads: usize,
    /// How many pieces a thread draws at a time.
    pub batch: usize,
    /// Whether the job would gain from helpers even if one stalled.
    pub is_long: bool,
    /// What the caller does now and then, if it has to wait long for a helper.
    pub while_waiting: &'a (dyn Fn() + Sync),
}

/// Shares out the pieces `0..count`. Each thread that takes part runs `work` once with its seat,
/// which is 0 for the caller, and draws ranges of pieces until none is left. All of them round
/// and flush to zero as the caller does.
///
/// A thread begins with one contiguous share, which keeps to its own pages and its own cache from
/// one job to the next, and then takes from the others'.
pub fn share(
    count: usize,
    sharing: Sharing<'_>,
    work: impl Fn(usize, &mut dyn Iterator<Item = Range<usize>>) + Sync,
) {
    let Sharing { threads, batch, .. } = sharing;
    let bound = |seat: usize| (count as u128 * seat as u128 / threads as u128) as usize;
    let shares: SmallVec<[Share; 4]> =
        (0..threads).map(|seat| Share { next: bound(seat).into(), end: bound(seat + 1) }).collect();
    let (shares, mode) = (&shares[..], Mode::current());
    Pool::of_this_process().run(sharing, &|seat| {
        mode.adopt();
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
        share(
            count,
            Sharing { threads, batch, is_long: true, while_waiting: &|| () },
            |_, batches| {
                batches.flatten().for_each(|piece| _ = visits[piece].fetch_add(1, Relaxed));
            },
        );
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
    fn after_a_stall_only_a_long_job_is_shared() {
        let pool: &Pool = Box::leak(Box::default());
        let is_helped = |is_long, stall| {
            let (has_come, start) = (AtomicBool::new(false), Instant::now());
            let is_open = || pool.door.load(Acquire) & OPEN != 0;
            pool.run(Sharing { threads: 2, batch: 1, is_long, while_waiting: &|| () }, &|seat| {
                has_come.fetch_or(seat != 0, Relaxed);
                while !has_come.load(Relaxed) && is_open() {
                    thread::yield_now();
                }
                if seat != 0 {
                    thread::sleep(stall + start.elapsed() * 2);
                }
            });
            has_come.into_inner()
        };
        assert!(is_helped(false, Duration::from_millis(20)));
        assert!(!is_helped(false, Duration::ZERO));
        assert!(is_helped(true, Duration::ZERO));
    }

    #[test]
    fn a_panic_reaches_the_caller_and_the_pool_survives() {
        let outcome = catch_unwind(|| {
            share(
                8,
                Sharing { threads: 2, batch: 1, is_long: true, while_waiting: &|| () },
                |_, _| std::panic::resume_unwind(Box::new(())),
            )
        });
        assert!(outcome.is_err());
        assert_eq!(visits(50, 3, 2), [1; 50]);
    }
}
