//! The allocator, with a meter for templates.
//!
//! The template engine bounds its steps but not its strings, and forty doublings would take all of a
//! machine's memory. An allocator cannot fail gently, so going over ends the program, with a proper message.

use mimalloc::MiMalloc;
use std::alloc::{GlobalAlloc, Layout};
use std::cell::Cell;
use std::sync::Arc;

const MAX_TEMPLATE_BYTES: isize = 256 << 20;

/// A build is mostly small allocations on several threads, where mimalloc is much the faster.
pub struct Metered;

thread_local! {
    static LEFT: Cell<isize> = const { Cell::new(isize::MAX) };
    static TEMPLATE: Cell<Option<Arc<str>>> = const { Cell::new(None) };
}

/// Runs `work` within the limit for one template, or without any limit.
pub(crate) fn metered<T>(template: Option<&Arc<str>>, work: impl FnOnce() -> T) -> T {
    let outer = (
        TEMPLATE.replace(template.cloned()),
        LEFT.replace(template.map_or(isize::MAX, |_| MAX_TEMPLATE_BYTES)),
    );
    let result = work();
    LEFT.set(outer.1);
    TEMPLATE.set(outer.0);
    result
}

#[inline]
fn count(taken: usize, given_back: usize) {
    LEFT.set(
        LEFT.get()
            .saturating_add_unsigned(given_back)
            .saturating_sub_unsigned(taken),
    );
    if LEFT.get() < 0 {
        give_up();
    }
}

#[cold]
fn give_up() {
    LEFT.set(isize::MAX);
    if let Some(template) = TEMPLATE.take() {
        anstream::eprintln!(
            "error: {template}: the template takes more than the limit of {} MiB of memory",
            MAX_TEMPLATE_BYTES >> 20
        );
        std::process::exit(1);
    }
}

// SAFETY: every call goes on to mimalloc unchanged, and counting neither allocates nor unwinds.
unsafe impl GlobalAlloc for Metered {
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
