//! The private thread pool.
//!
//! Its jobs last tens of microseconds, about as long as a sleeping thread takes to wake. So the
//! calling thread starts at once, helper threads join if they arrive in time, and the caller never
//! waits for one that has not begun. General-purpose pools wait for every task that they spawned.
//!
//! On a busy machine a helper can lose its CPU halfway through a piece, and the caller then waits
//! far longer than the job would have taken it alone. After such a stall the pool backs off: for a
//! while it shares only long jobs.
//!
//! A forked child has none of the threads. It sees that the pool has another process's id, leaks
//! that pool, and builds its own.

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
/// How long an idle helper spins for the next job before it sleeps.
const HELPER_SPIN: Duration = Duration::from_micros(200);

/// How long the caller spins for the last helper. It then sleeps, which frees its CPU for that one.
const CALLER_SPIN: Duration = Duration::from_micros(100);
/// A wait is a stall if it is longer than this, and than the caller's own part of the job.
const STALL: Duration = Duration::from_micros(300);
/// A backoff lasts this many times as long as its stall, up to this limit.
const BACKOFF: (u32, Duration) = (30, Duration::from_millis(250));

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

/// The fields of the pool's `state`, from the low bits up: how many helpers are running the job,
/// whether more may join, and the job's serial number.
const RUNNING: u64 = 0xffff;
const OPEN: u64 = RUNNING + 1;
const NEXT_JOB: u64 = 2 * OPEN;

#[derive(Default)]
struct Team {
    helpers: Vec<Thread>,
    backoff_until: Option<Instant>,
}

#[derive(Default)]
struct Pool {
    process: u32,
    /// The default number of threads. A forked worker may have been given fewer CPUs.
    cpus: usize,
    /// Locked by the one caller whose job the helpers may join.
    team: Mutex<Team>,
    state: AtomicU64,
    /// Points to the caller's `Job` while helpers may join or one is running it.
    job: AtomicPtr<()>,
    participants: AtomicUsize,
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

    fn help(&self, thread_index: usize) -> ! {
        let (mut last_job, mut idle_since) = (0, Instant::now());
        loop {
            let state = self.state.load(Acquire);
            if state & OPEN == 0 || state / NEXT_JOB == last_job {
                let idle = idle_since.elapsed();
                if idle < HELPER_SPIN / 20 {
                    (0..16).for_each(|_| std::hint::spin_loop());
                } else if idle < HELPER_SPIN {
                    // BLAS's threads, or the caller itself, may be waiting for this CPU.
                    thread::yield_now();
                } else {
                    thread::park();
                    idle_since = Instant::now();
                }
            } else if self.state.compare_exchange(state, state + 1, AcqRel, Relaxed).is_ok() {
                last_job = state / NEXT_JOB;
                if thread_index < self.participants.load(Relaxed) {
                    // SAFETY: the caller keeps the job alive until no helper is running it.
                    let job = unsafe { *self.job.load(Relaxed).cast::<Job<'_>>() };
                    self.run_catching(job, thread_index);
                    idle_since = Instant::now();
                }
                self.state.fetch_sub(1, Release);
            }
        }
    }

    fn run_catching(&self, job: Job<'_>, thread_index: usize) {
        if catch_unwind(AssertUnwindSafe(|| job(thread_index))).is_err() {
            self.panicked.store(true, Relaxed);
        }
    }

    /// Runs `job(0)` here, and `job(thread_index)` on each helper below `participants` that arrives
    /// meanwhile.
    fn run(&'static self, sharing: Sharing<'_>, job: Job<'_>) {
        let Sharing { threads: participants, is_long, while_waiting, .. } = sharing;
        let start = Instant::now();
        let is_ready = |team: &Team| is_long || team.backoff_until.is_none_or(|end| end < start);
        let Some(mut team) = self.team.try_lock().ok().filter(|team| is_ready(team)) else {
            return job(0);
        };
        let helpers = &mut team.helpers;
        for thread_index in helpers.len() + 1..participants {
            let helper = thread::Builder::new().name(format!("anyshape-{thread_index}"));
            let Ok(helper) = helper.spawn(move || self.help(thread_index)) else { break };
            helpers.push(helper.thread().clone());
        }
        self.job.store(std::ptr::from_ref(&job).cast_mut().cast(), Relaxed);
        self.participants.store(participants, Relaxed);
        self.state.fetch_add(NEXT_JOB + OPEN, Release);
        helpers.iter().take(participants - 1).for_each(Thread::unpark);
        self.run_catching(job, 0);
        self.state.fetch_sub(OPEN, Relaxed);
        let (done, mut wait) = (Instant::now(), Duration::ZERO);
        while self.state.load(Acquire) & RUNNING != 0 {
            if wait < CALLER_SPIN {
                std::hint::spin_loop()
            } else {
                self.run_catching(&|_| while_waiting(), 0);
                thread::sleep(CALLER_SPIN / 10)
            }
            wait = done.elapsed();
        }
        if wait > STALL.max(done - start) {
            team.backoff_until = Some(done + (wait * BACKOFF.0).min(BACKOFF.1));
        }
        let panicked = self.panicked.swap(false, Relaxed);
        drop(team);
        assert!(!panicked, "a thread of the pool panicked");
    }
}

/// The pieces that one thread starts on, on a cache line of their own.
#[repr(align(128))]
struct Partition {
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

/// Shares out the pieces `0..count`. Each thread that takes part runs `work` once with its index,
/// which is 0 for the caller, and draws ranges of pieces until none is left. All of them round and
/// flush to zero as the caller does.
///
/// A thread begins with one contiguous partition, which keeps it to its own pages and its own cache
/// from one job to the next, and then steals from the others'.
pub fn share(
    count: usize,
    sharing: Sharing<'_>,
    work: impl Fn(usize, &mut dyn Iterator<Item = Range<usize>>) + Sync,
) {
    let Sharing { threads, batch, .. } = sharing;
    let bound =
        |thread_index: usize| (count as u128 * thread_index as u128 / threads as u128) as usize;
    let partitions: SmallVec<[Partition; 4]> = (0..threads)
        .map(|thread_index| Partition {
            next: bound(thread_index).into(),
            end: bound(thread_index + 1),
        })
        .collect();
    let (partitions, mode) = (&partitions[..], Mode::current());
    Pool::of_this_process().run(sharing, &|thread_index| {
        mode.adopt();
        let mut batches = partitions[thread_index..]
            .iter()
            .chain(&partitions[..thread_index])
            .flat_map(|share| {
                std::iter::from_fn(|| {
                    let start = share.next.fetch_add(batch, Relaxed);
                    (start < share.end).then(|| start..share.end.min(start + batch))
                })
            });
        work(thread_index, &mut batches);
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
            let is_open = || pool.state.load(Acquire) & OPEN != 0;
            pool.run(
                Sharing { threads: 2, batch: 1, is_long, while_waiting: &|| () },
                &|thread_index| {
                    has_come.fetch_or(thread_index != 0, Relaxed);
                    while !has_come.load(Relaxed) && is_open() {
                        thread::yield_now();
                    }
                    if thread_index != 0 {
                        thread::sleep(stall + start.elapsed() * 2);
                    }
                },
            );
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
