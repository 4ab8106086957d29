//! Stacks that are deep enough for any statement that the parser accepts.
//!
//! A connection borrows one only while it works. So an idle one reserves no address space, and keeps none
//! of the pages that a deep statement touched.

use corosensei::stack::DefaultStack;
use parking_lot::Mutex;
use twill_types::{Result, error};

const STACK_BYTES: usize = 64 << 20;
const POOLS: usize = 64;

#[repr(align(64))]
struct Pool(Mutex<Vec<DefaultStack>>);

/// One for each core, so that borrowing contends with nobody and finds the stack in that core's cache.
static SPARE: [Pool; POOLS] = [const { Pool(Mutex::new(Vec::new())) }; POOLS];

#[cfg(target_os = "linux")]
fn own_pool() -> usize {
    // SAFETY: the call takes no arguments, and any result is made a valid place.
    unsafe { libc::sched_getcpu() as usize % POOLS }
}

#[cfg(not(target_os = "linux"))]
fn own_pool() -> usize {
    0
}

pub(crate) fn borrow() -> Result<DefaultStack> {
    let first = own_pool();
    let spare = (0..POOLS).find_map(|step| SPARE[(first + step) % POOLS].0.lock().pop());
    let stack = spare.map_or_else(|| DefaultStack::new(STACK_BYTES), Ok);
    stack.map_err(|cause| error!(OUT_OF_MEMORY, "could not allocate a stack for the statement: {cause}"))
}

pub(crate) fn give_back(stack: DefaultStack) {
    SPARE[own_pool()].0.lock().push(stack);
}

/// Everything that parses, runs or drops statements must be inside this.
#[inline]
pub fn on_deep_stack<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    let mut stack = borrow()?;
    let outcome = corosensei::on_stack(&mut stack, work);
    give_back(stack);
    outcome
}
