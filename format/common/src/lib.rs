//! What `imprint` and `fetch` both need, and that is not part of the wire format.

pub mod diff;
pub mod process;
pub mod prometheus;
