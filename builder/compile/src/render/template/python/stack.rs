//! Keeps a value that is nested without end from overflowing the stack.
//!
//! The engine prints, compares and drops values by recursion, and a template can nest them in a
//! loop or put a list into itself. Every such value passes through a type of `mutable`, which asks
//! here before it hands out its items.

use crate::render::template::objects::Render;
use imprint_data::diagnostic::Diagnostic;
use std::cell::Cell;

/// The thread that runs templates has 8 MiB.
const MAX_STACK_BYTES: usize = 6 << 20;

thread_local! {
    static BASE: Cell<usize> = const { Cell::new(0) };
    static HAS_OVERFLOWED: Cell<bool> = const { Cell::new(false) };
}

/// Call it before a render.
pub(crate) fn start() {
    BASE.set(position());
    HAS_OVERFLOWED.set(false);
}

/// Whether it is safe to go deeper. Once it is not, the render has failed, and the answer stays no.
pub(super) fn may_descend() -> bool {
    if is_deep() && !HAS_OVERFLOWED.replace(true) {
        Render::fail_plainly(Diagnostic::error(
            "a value is nested too deeply, or holds itself",
        ));
    }
    !HAS_OVERFLOWED.get()
}

pub(super) fn is_deep() -> bool {
    BASE.get().saturating_sub(position()) > MAX_STACK_BYTES
}

/// The stack grows downwards on every platform that imprint builds for.
fn position() -> usize {
    let marker = 0_u8;
    std::ptr::from_ref(std::hint::black_box(&marker)).addr()
}
