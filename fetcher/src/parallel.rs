//! Work spread over a few threads.

use crate::sys;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread::{Builder, Scope, ScopedJoinHandle};

/// Does two things at once, or one after the other if no thread can be started.
pub fn both<A: Send, B>(aside: impl Fn() -> A + Sync, here: impl FnOnce() -> B) -> (A, B) {
    std::thread::scope(|scope| {
        let helper = start(scope, 1, &aside);
        let own = here();
        (helper.map_or_else(&aside, join), own)
    })
}

/// Does `work` for each item, in no fixed order, and stops at the first error.
pub fn try_each<T: Sync, E: Send>(
    items: &[T],
    threads: usize,
    work: impl Fn(&T) -> Result<(), E> + Sync,
) -> Result<(), E> {
    let next = AtomicUsize::new(0);
    let worker = || {
        while let Some(item) = items.get(next.fetch_add(1, Ordering::Relaxed)) {
            work(item).inspect_err(|_| next.store(items.len(), Ordering::Relaxed))?;
        }
        Ok(())
    };
    std::thread::scope(|scope| {
        // A thread that cannot be started leaves its share to the others.
        let helpers: Vec<_> = (1..threads.min(items.len()))
            .filter_map(|number| start(scope, number, &worker))
            .collect();
        let own = worker();
        helpers.into_iter().map(join).fold(own, Result::and)
    })
}

/// A new thread may be left to wait on its parent's processor for longer than a whole switch takes. So the
/// parent lets it run at once, and it moves itself.
fn start<'s, T: Send + 's>(
    scope: &'s Scope<'s, '_>,
    number: usize,
    work: &'s (dyn Fn() -> T + Sync),
) -> Option<ScopedJoinHandle<'s, T>> {
    let parents = sys::processor();
    let helper = Builder::new().spawn_scoped(scope, move || {
        sys::move_to_processor_after(parents, number);
        work()
    });
    std::thread::yield_now();
    helper.ok()
}

pub fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn join<T>(helper: ScopedJoinHandle<'_, T>) -> T {
    helper
        .join()
        .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}
