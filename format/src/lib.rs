//! The wire format of an imprint mirror, as `SPEC.md` describes it.
//!
//! ```text
//! head -> release -> index shard -> bundle -> packs
//! ```
//!
//! Nothing here touches a file, the network or the clock. Bytes become an [`Object`] only by
//! matching a [`Link`], and a [`TrustedHead`] only by passing [`Trust::accept`].
//!
//! What a host calls to read or write JSON is `#[inline]`, so that it is compiled as part of
//! `fetch`, for size, and shares that program's own serde code.

pub mod action;
pub mod bundle;
mod bundle_versions;
pub mod catalogue;
pub mod checkin;
pub mod compress;
pub mod due;
mod encoding;
pub mod entry;
pub mod envelope;
mod error;
pub mod head;
pub mod id;
pub mod keys;
pub mod maintenance;
pub mod pack;
pub mod package_version;
pub mod path;
pub mod release;
pub mod seal;
pub mod token;
pub mod trust;
pub mod window;

pub use encoding::is_default;
pub use error::{FormatError, Refusal};
pub use id::{BundleId, Digest, Link, Locator, Object, PackId};
pub use path::HostPath;
pub use trust::{Trust, TrustedHead};

/// The format of everything below `head`, and its key in [`head::Head::releases`].
pub const FORMAT: u32 = 1;
