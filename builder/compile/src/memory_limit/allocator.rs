//! The global allocator, which counts what the running template holds.

use super::MAX_TEMPLATE_BYTES;
use mimalloc::MiMalloc;
use std::alloc::{GlobalAlloc, Layout};
use std::cell::Cell;
use std::sync::Arc;

const UNLIMITED: isize = isize::MAX;

/// mimalloc, with a meter. A program must make it the global allocator for the limit to hold.
///
/// A build is mostly small allocations on several threads, where mimalloc is much faster than the
/// system's allocator.
pub struct MeteredAllocator;

/// Is given the name of the template that passed the limit. It must not panic.
type OverrunHandler = Box<dyn FnOnce(Arc<str>)>;

thread_local! {
    static BYTES_LEFT: Cell<isize> = const { Cell::new(UNLIMITED) };
    static TEMPLATE: Cell<Option<Arc<str>>> = const { Cell::new(None) };
    static HANDLER: Cell<Option<OverrunHandler>> = const { Cell::new(None) };
}

/// Sets what this thread does last, if a template on it passes the limit.
pub(super) fn on_overrun(handler: Option<OverrunHandler>) {
    HANDLER.set(handler);
}

/// Runs `work` within the limit for one template. The limit holds only inside
/// [`super::Overruns::supervise`].
pub(crate) fn with_limit<T>(template: &Arc<str>, work: impl FnOnce() -> T) -> T {
    let outer = TEMPLATE.replace(Some(template.clone()));
    let result = with_budget(MAX_TEMPLATE_BYTES.cast_signed(), work);
    TEMPLATE.set(outer);
    result
}

/// Runs `work` without counting its memory against the template that asked for it.
pub(crate) fn without_limit<T>(work: impl FnOnce() -> T) -> T {
    with_budget(UNLIMITED, work)
}

fn with_budget<T>(bytes: isize, work: impl FnOnce() -> T) -> T {
    let outer = BYTES_LEFT.replace(bytes);
    let result = work();
    BYTES_LEFT.set(outer);
    result
}

#[inline]
fn count(taken: usize, freed: usize) {
    let left = BYTES_LEFT
        .get()
        .saturating_add_unsigned(freed)
        .saturating_sub_unsigned(taken);
    BYTES_LEFT.set(left);
    if left < 0 {
        stop_thread();
    }
}

/// Runs before mimalloc is entered, so the thread sleeps without any of mimalloc's locks.
#[cold]
fn stop_thread() {
    BYTES_LEFT.set(UNLIMITED);
    let template = TEMPLATE.try_with(Cell::take);
    let handler = HANDLER.try_with(Cell::take);
    if let (Ok(Some(template)), Ok(Some(handler))) = (template, handler) {
        handler(template);
        loop {
            std::thread::park();
        }
    }
}

// SAFETY: every call either goes on to mimalloc unchanged or never returns, and none unwinds.
unsafe impl GlobalAlloc for MeteredAllocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        count(layout.size(), 0);
        // SAFETY: the caller keeps this same contract.
        unsafe { MiMalloc.alloc(layout) }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        count(layout.size(), 0);
        // SAFETY: the caller keeps this same contract.
        unsafe { MiMalloc.alloc_zeroed(layout) }
    }

    unsafe fn realloc(&self, pointer: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        count(size, layout.size());
        // SAFETY: the caller keeps this same contract.
        unsafe { MiMalloc.realloc(pointer, layout, size) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        count(0, layout.size());
        // SAFETY: the caller keeps this same contract.
        unsafe { MiMalloc.dealloc(pointer, layout) }
    }
}
