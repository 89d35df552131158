//! Work that mostly waits, for a server or a disk, spread over a few threads.

use std::sync::atomic::{AtomicUsize, Ordering};

/// Does two things at once, or one after the other if no thread can be started.
pub fn both<A: Send, B>(aside: impl Fn() -> A + Sync, here: impl FnOnce() -> B) -> (A, B) {
    std::thread::scope(|scope| {
        let helper = std::thread::Builder::new().spawn_scoped(scope, &aside);
        let own = here();
        (helper.map_or_else(|_| aside(), join), own)
    })
}

fn join<T>(helper: std::thread::ScopedJoinHandle<'_, T>) -> T {
    helper.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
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
        let spawn = |_| std::thread::Builder::new().spawn_scoped(scope, worker).ok();
        let helpers: Vec<_> = (1..threads.min(items.len())).filter_map(spawn).collect();
        let own = worker();
        helpers.into_iter().map(join).fold(own, Result::and)
    })
}
