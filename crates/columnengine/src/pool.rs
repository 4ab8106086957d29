//! The threads that help statements with their morsels.
//!
//! A statement's own thread always works too, so it makes progress however busy the pool is and a
//! small job is done before a helper has woken. Helpers run at a lower priority than transactions.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};
use twill_types::{Error, Interrupt, Result};

/// A statement's steps follow each other faster than a thread can sleep and wake.
const SPIN: Duration = Duration::from_micros(150);
/// Workers offer their cores this often. A transaction wakes many times, and could otherwise wait for a
/// whole time slice at each.
const TURN: Duration = Duration::from_micros(100);
const HELPER_STACK_BYTES: usize = 64 << 20;

pub struct Pool {
    shared: Arc<Shared>,
    threads: usize,
}

#[derive(Default)]
struct Shared {
    queue: Mutex<Queue>,
    /// The length of the queue, for helpers to watch without the lock.
    waiting_jobs: AtomicUsize,
    job_added: Condvar,
    helper_left: Condvar,
}

#[derive(Default)]
struct Queue {
    jobs: Vec<Arc<Job>>,
    is_closed: bool,
}

struct Job {
    /// Takes the worker's number, and returns when no tasks are left. It does not unwind.
    work: &'static (dyn Fn(usize) + Sync),
    /// Changed only under the queue's lock.
    helpers: AtomicUsize,
}

impl Pool {
    /// `threads` counts the caller's.
    pub fn new(threads: usize) -> Self {
        let shared = Arc::new(Shared::default());
        for worker in 1..threads {
            let shared = shared.clone();
            let thread =
                std::thread::Builder::new().name("column worker".into()).stack_size(HELPER_STACK_BYTES);
            // A helper that cannot start only makes queries slower.
            let _ = thread.spawn(move || shared.help(worker));
        }
        Self { shared, threads }
    }

    pub fn threads(&self) -> usize {
        self.threads
    }

    /// Calls `task(worker, number)` for each number below `count`, starting them in order. The error
    /// is that of the lowest number that failed.
    pub fn for_each(
        &self,
        count: usize,
        interrupt: &Interrupt,
        task: &(dyn Fn(usize, usize) -> Result<()> + Sync),
    ) -> Result<()> {
        let (next, failure) = (AtomicUsize::new(0), Mutex::new(None::<(usize, Error)>));
        let work = |worker| {
            let numbers = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
            let mut turn = Instant::now();
            for number in numbers.take_while(|&number| number < count) {
                if turn.elapsed() > TURN {
                    std::thread::yield_now();
                    turn = Instant::now();
                }
                let attempt = AssertUnwindSafe(|| interrupt.check().and_then(|()| task(worker, number)));
                if let Err(error) = catch_unwind(attempt).unwrap_or_else(|panic| Err(panic_error(&*panic))) {
                    next.store(count, Ordering::Relaxed);
                    let mut failure = failure.lock();
                    if failure.as_ref().is_none_or(|(first, _)| number < *first) {
                        *failure = Some((number, error));
                    }
                }
            }
        };
        if count > 1 && self.threads > 1 {
            self.share(&work)
        } else {
            work(0)
        }
        failure.into_inner().map_or(Ok(()), |(_, error)| Err(error))
    }

    fn share(&self, work: &(dyn Fn(usize) + Sync)) {
        // SAFETY: a helper uses `work` only while it is counted in `helpers`, and joins only a job that
        // is in the queue. This function takes the job out, then waits for the count to be zero, and
        // nothing before that unwinds.
        let work =
            unsafe { std::mem::transmute::<&(dyn Fn(usize) + Sync), &'static (dyn Fn(usize) + Sync)>(work) };
        let (shared, job) = (&*self.shared, Arc::new(Job { work, helpers: AtomicUsize::new(0) }));
        shared.change_queue(|jobs| jobs.push(job.clone()));
        shared.job_added.notify_all();
        work(0);
        shared.withdraw(&job);
        let is_helped = || job.helpers.load(Ordering::Acquire) > 0;
        spin_while(is_helped);
        shared.helper_left.wait_while(&mut shared.queue.lock(), |_| is_helped());
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        self.shared.queue.lock().is_closed = true;
        self.shared.job_added.notify_all();
    }
}

impl Shared {
    fn change_queue(&self, change: impl FnOnce(&mut Vec<Arc<Job>>)) {
        let jobs = &mut self.queue.lock().jobs;
        change(jobs);
        self.waiting_jobs.store(jobs.len(), Ordering::Relaxed);
    }

    fn withdraw(&self, job: &Arc<Job>) {
        self.change_queue(|jobs| jobs.retain(|other| !Arc::ptr_eq(other, job)));
    }

    fn help(&self, worker: usize) {
        yield_to_transactions();
        loop {
            let mut queue = self.queue.lock();
            self.job_added.wait_while(&mut queue, |queue| queue.jobs.is_empty() && !queue.is_closed);
            let Some(job) = queue.jobs.iter().min_by_key(|job| job.helpers.load(Ordering::Relaxed)).cloned()
            else {
                return;
            };
            job.helpers.fetch_add(1, Ordering::Relaxed);
            drop(queue);
            (job.work)(worker);
            self.withdraw(&job);
            self.change_queue(|_| _ = job.helpers.fetch_sub(1, Ordering::Release));
            self.helper_left.notify_all();
            spin_while(|| self.waiting_jobs.load(Ordering::Relaxed) == 0);
        }
    }
}

fn spin_while(condition: impl Fn() -> bool) {
    let start = Instant::now();
    while condition() && start.elapsed() < SPIN {
        std::hint::spin_loop();
    }
}

fn panic_error(panic: &(dyn std::any::Any + Send)) -> Error {
    let text =
        panic.downcast_ref::<String>().map(String::as_str).or_else(|| panic.downcast_ref::<&str>().copied());
    Error::internal(format!("the column engine failed: {}", text.unwrap_or("unknown cause")))
}

/// Only Linux gives each thread a niceness of its own.
fn yield_to_transactions() {
    #[cfg(target_os = "linux")]
    // SAFETY: the call takes no pointers. If it fails, the thread keeps its priority.
    unsafe {
        libc::nice(5);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_task_runs_once_and_a_panic_becomes_the_error() {
        let (pool, interrupt, total) = (Pool::new(3), Interrupt::default(), AtomicUsize::new(0));
        let add = |_, number| {
            total.fetch_add(number, Ordering::Relaxed);
            Ok(())
        };
        pool.for_each(1000, &interrupt, &add).unwrap();
        assert_eq!(total.load(Ordering::Relaxed), 999 * 1000 / 2);

        let fail = |_, number| if number < 500 { Ok(()) } else { panic!("task {number}") };
        assert!(pool.for_each(1000, &interrupt, &fail).unwrap_err().message.ends_with("task 500"));

        interrupt.cancel();
        assert!(pool.for_each(1000, &interrupt, &add).is_err());
    }
}
